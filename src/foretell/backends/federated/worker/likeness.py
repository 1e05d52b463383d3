"""How nearly a computed column equals one that a data set stores."""

from __future__ import annotations

from collections.abc import Sequence

from foretell.backends.federated.worker.columns import Columns, Mask, Vector, count_rows
from foretell.lazy import np
from foretell.ops.values import is_sparse

_MOST_PAIRS = 2**14
"""Beyond it, a column is compared only with the one in the same place."""


def fewest_changes(
    terms: Columns, columns: Vector, stored: Sequence[Columns], enough: int
) -> Vector:
    """For each column, in how many rows it differs from the most similar one, up to `enough`."""
    if terms in stored:
        return np.zeros(len(columns), np.int64)
    fewest = np.full(len(columns), enough)
    for other in (x for x in stored if x.rows == terms.rows):
        # A column with missing cells has no sum to subtract from, and may be filled in.
        has_sum = np.isfinite(other.farthest_from(0.0))
        if len(columns) * other.width <= _MOST_PAIRS:
            places, theirs = np.divmod(np.arange(len(columns) * other.width), other.width)
            changes = _changes(terms, columns[places], other, theirs, enough)
        elif other.width == terms.width:
            places, theirs = np.arange(len(columns)), columns
            changes = _changes_in_place(terms, other, columns, enough)
        else:
            continue
        np.minimum.at(fewest, places, np.where(has_sum[theirs], changes, enough))
    return fewest


def _changes(terms: Columns, mine: Vector, stored: Columns, theirs: Vector, enough: int) -> Vector:
    def differs(rows: slice, cases: Vector) -> Mask:
        return terms.cells(rows, mine[cases]) != stored.cells(rows, theirs[cases])

    return count_rows(differs, terms.rows, len(mine), enough)


def _changes_in_place(terms: Columns, stored: Columns, columns: Vector, enough: int) -> Vector:
    if is_sparse(terms.matrix) and is_sparse(stored.matrix):
        return (terms.upright != stored.upright).sum(axis=0)[columns]
    return _changes(terms, columns, stored, columns, enough)
