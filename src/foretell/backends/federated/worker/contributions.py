"""Whether enough rows contribute to a sum, given the term that each row adds to it.

A row contributes if its term is at least some share of the largest term. So a mask, a one-hot
vector, a sparse column and a steep weight all come to the same thing.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from foretell.backends.federated.worker.columns import (
    ROUNDING,
    Columns,
    ElementTest,
    Vector,
    batches,
    growing_blocks,
)
from foretell.backends.federated.worker.similarity import fewest_changes
from foretell.backends.federated.worker.values import Source
from foretell.ops.values import is_sparse
from foretell.support.lazy import cached_property, np

_USUAL_SHARE = 1e-3
_SHARES_TRIED = [_USUAL_SHARE * 2**power for power in range(8, -1, -1)]
_BEYOND_OWN_SKEW = 50
"""How many times more uneven than the squares of its data a sum may be."""


class Contributions:
    """The checks for the operands of one operator, which come from `sources`."""

    def __init__(self, min_rows: int, sources: Iterable[Source]) -> None:
        self.min_rows, self._sources = min_rows, list(sources)

    def are_few(self, counts: Vector, rows: int) -> Vector:
        """Whether each count of rows that differ from the others is a small minority."""
        return (counts > 0) & (counts < min(self.min_rows, rows // 2))

    def rests_on_few(self, terms: Columns, columns: Vector) -> bool:
        """Whether a few rows make up the sum of one of these columns."""
        return self._has_few_far(terms, columns, np.zeros(terms.width), self.min_rows)

    def is_even_but_for_few(self, terms: Columns, columns: Vector) -> bool:
        """Whether a column is constant but for a few rows, which subtracting would reveal."""
        centres = terms.typical(self.min_rows)
        varies = ~(terms.farthest_from(centres) <= ROUNDING * abs(centres))
        enough = min(self.min_rows, terms.rows // 2)
        return self._has_few_far(terms, columns[varies[columns]], centres, enough)

    def is_stored_but_for_few(self, terms: Columns, columns: Vector) -> bool:
        """Whether a column is a protected one, scaled or shifted, in all but a few rows."""
        protected = [x.columns for x in self._sources if not x.label.is_public]
        changes = fewest_changes(terms, columns, protected, self.min_rows)
        return bool(self.are_few(changes, terms.rows).any())

    def product_rests_on_few(self, left: Columns, right: Columns, i: Vector, j: Vector) -> bool:
        """Whether a few rows make up one of the elements (i, j) of `t(left) %*% right`."""
        for share in self._shares():
            is_doubtful = _large_in_both(left, right, i, j, share, self.min_rows) < self.min_rows
            i, j = i[is_doubtful], j[is_doubtful]
            if not len(i):
                return False
        is_doubtful = ~self._are_cross_counts(left, right, i, j)
        i, j = i[is_doubtful], j[is_doubtful]
        return any(self.rests_on_few(x, np.arange(x.width)) for x in _terms(left, right, i, j))

    def _are_cross_counts(self, left: Columns, right: Columns, i: Vector, j: Vector) -> Vector:
        """Which elements count the ones of a stored 0/1 column in a group. Zeros contribute too."""
        stored = [x.columns for x in self._sources]
        are_binary, is_stored = np.ones(len(i), bool), np.zeros(len(i), bool)
        for factor, elements in ((left, i), (right, j)):
            columns, places = np.unique(elements, return_inverse=True)
            are_binary &= factor.are_zero_or_one(columns)[places]
            is_stored |= (fewest_changes(factor, columns, stored, 1) == 0)[places]
        return are_binary & is_stored

    def _has_few_far(self, terms: Columns, columns: Vector, centres: Vector, enough: int) -> bool:
        for share in self._shares():
            columns = columns[terms.count(_is_far(terms, centres, share), columns, enough) < enough]
            if not len(columns):
                return False
        return True

    def _shares(self) -> Iterator[float]:
        """The shares to try. The second needs a scan of the data sets, which most sums can skip."""
        yield _USUAL_SHARE
        if self._share_for_skewed_data < _USUAL_SHARE:
            yield self._share_for_skewed_data

    @cached_property
    def _share_for_skewed_data(self) -> float:
        """A lower share, as skewed data has uneven sums of squares whatever the program does."""
        shares = [
            _evenness(stored, centres, self.min_rows)
            for _, stored in self._sources
            for centres in (np.zeros(stored.width), stored.typical(self.min_rows))
        ]
        return min(shares, default=1.0) ** 2 / _BEYOND_OWN_SKEW


def _is_far(terms: Columns, centres: Vector, share: float) -> ElementTest:
    limits = share * terms.farthest_from(centres)
    return lambda elements, columns: abs(elements - centres[columns]) > limits[columns]


def _evenness(stored: Columns, centres: Vector, rows: int) -> float:
    """The share of its largest element that `rows` rows reach, in the most skewed column.

    A column whose plain sum may not leave is left out, so that an outlier excuses nothing.
    """
    columns, least = np.flatnonzero(stored.farthest_from(centres) > 0), 1.0
    for share in _SHARES_TRIED:
        reaches = stored.count(_is_far(stored, centres, share), columns, rows) >= rows
        columns, least = columns[~reaches], share if reaches.any() else least
    return least


def _large_in_both(
    left: Columns, right: Columns, i: Vector, j: Vector, share: float, enough: int
) -> Vector:
    """For each element of a product, a lower bound on its contributing rows, by one product."""
    tests = [_is_far(x, np.zeros(x.width), share**0.5) for x in (left, right)]
    blocks = growing_blocks(left.rows, left.elements_in_a_row + right.elements_in_a_row)
    counts = np.zeros(len(i))
    for rows in [slice(None)] if is_sparse(left.matrix) and is_sparse(right.matrix) else blocks:
        if (counts >= enough).all():
            break
        both = left.marked(tests[0], rows).T @ right.marked(tests[1], rows)
        # Without sorted indices, SciPy would scan a whole row for each element.
        counts += (both if isinstance(both, np.ndarray) else both.tocsr().sorted_indices())[i, j]
    return counts


def _terms(left: Columns, right: Columns, i: Vector, j: Vector) -> Iterator[Columns]:
    """A column for each of these elements of a product, less the rows in which `left` is zero."""
    order = np.argsort(i, kind="stable")
    columns, starts = np.unique(i[order], return_index=True)
    for column, partners in zip(columns, np.split(j[order], starts)[1:], strict=True):
        factor = left.elements(slice(None), [column])
        rows = np.flatnonzero(factor)
        for batch in batches(partners, len(rows)):
            elements = right.elements(rows, batch)
            yield Columns(np.where(elements == 0, 0.0, factor[rows] * elements))
