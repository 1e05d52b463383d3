"""How nearly a computed column is one that a data set stores, perhaps scaled and shifted."""

from __future__ import annotations

from collections.abc import Sequence

from foretell.backends.federated.worker.columns import ROUNDING, Columns, Mask, Vector, count_rows
from foretell.ops.values import Dense, is_sparse
from foretell.support.lazy import np

_MOST_PAIRS = 2**14
"""With more pairs than this, a column is compared only with the one in the same place."""
_SAMPLED_ROWS = 128
_TOLERANCE = 1e-9


def fewest_changes(
    terms: Columns, columns: Vector, stored: Sequence[Columns], enough: int
) -> Vector:
    """For each column, in how many rows it differs from the most similar one, up to `enough`."""
    if terms in stored or terms.rows == 1:
        return np.zeros(len(columns), np.int64)
    fewest = np.full(len(columns), enough)
    for other in (x for x in stored if x.rows == terms.rows):
        if len(columns) * other.width <= _MOST_PAIRS:
            places, theirs = np.divmod(np.arange(len(columns) * other.width), other.width)
            changes = _changes(terms, columns[places], other, theirs, enough)
        elif other.width == terms.width:
            places, theirs = np.arange(len(columns)), columns
            changes = _changes_in_place(terms, other, columns, enough)
        else:
            continue
        np.minimum.at(
            fewest, places, np.where(_is_comparable(other, theirs, enough), changes, enough)
        )
    return fewest


def _is_comparable(stored: Columns, columns: Vector, enough: int) -> Vector:
    """Which stored columns can be compared. Those with missing elements may be filled in, and one
    that is nearly all 0 and 1 differs from its own square in a few rows, so both are left out."""
    columns, places = np.unique(columns, return_inverse=True)
    others = stored.count(lambda elements, _: (elements != 0) & (elements != 1), columns, enough)
    is_whole = np.isfinite(stored.farthest_from(0.0)[columns])
    return (is_whole & ((others == 0) | (others >= enough)))[places]


def _changes(terms: Columns, mine: Vector, stored: Columns, theirs: Vector, enough: int) -> Vector:
    spaced = slice(None, None, max(terms.rows // _SAMPLED_ROWS, 1))
    sample = terms.elements(spaced, mine)
    slopes, offsets = _lines(sample, stored.elements(spaced, theirs))
    centres = np.median(sample, axis=0)
    spreads = np.median(abs(sample - centres), axis=0)

    def differs(rows: slice, cases: Vector) -> Mask:
        found = terms.elements(rows, mine[cases])
        scaled = slopes[cases] * stored.elements(rows, theirs[cases])
        slack = _TOLERANCE * (spreads[cases] + abs(found - centres[cases]))
        slack += ROUNDING * (abs(found) + abs(scaled))
        return ~(abs(found - scaled - offsets[cases]) <= slack)

    return count_rows(differs, terms.rows, len(mine), enough)


def _lines(y: Dense, x: Dense) -> tuple[Vector, Vector]:
    """For each column, the slope and offset of the line that most points lie on.

    A few distinct values lie on a line by chance, so for those it is y = x.
    """
    half = len(x) // 2
    rise, run = y[:half] - y[half : 2 * half], x[:half] - x[half : 2 * half]
    slopes = np.sort(rise / np.where(run == 0, np.nan, run), axis=0)  # with NaN last
    slopes = slopes[np.count_nonzero(run, axis=0) // 2, np.arange(x.shape[1])]
    is_varied = np.count_nonzero(np.diff(np.sort(x, axis=0), axis=0), axis=0) > len(x) // 4 + 2
    is_fitted = is_varied & np.isfinite(slopes) & (slopes != 0)
    slopes = np.where(is_fitted, slopes, 1.0)
    return slopes, np.where(is_fitted, np.median(y - slopes * x, axis=0), 0.0)


def _changes_in_place(terms: Columns, stored: Columns, columns: Vector, enough: int) -> Vector:
    if is_sparse(terms.matrix) and is_sparse(stored.matrix):
        return (terms.upright != stored.upright).sum(axis=0)[columns]
    return _changes(terms, columns, stored, columns, enough)
