"""Counts the rows of a matrix that pass a test, column by column, reading no more than it must."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from foretell.ops.fusion_roles import Axis
from foretell.ops.matrices.reductions import GREATEST, LEAST, Reducer, reduce_lines
from foretell.ops.storage import dense
from foretell.ops.values import Dense, Matrix, is_sparse
from foretell.support.lazy import cached_property, np

Vector: TypeAlias = Any
"""A flat array, with an entry for each column or case."""
Mask: TypeAlias = Any
ElementTest: TypeAlias = Callable[[Any, Vector], Mask]
"""Takes some elements and the numbers of their columns, which broadcast against them."""

ROUNDING = 2.0**-46
"""A difference below this share of a number may be an error of rounding."""
_MOST_ELEMENTS = 2**18
_FIRST_ROWS = 64


class Columns:
    """A dense or CSR matrix, in which the rows of its data set run along `axis`."""

    def __init__(self, matrix: Matrix, axis: int = 0) -> None:
        self.matrix, self.axis = matrix, axis
        self.rows, self.width = int(matrix.shape[axis]), int(matrix.shape[1 - axis])

    @cached_property
    def upright(self) -> Matrix:
        if not self.axis:
            return self.matrix
        return self.matrix.T.tocsr() if is_sparse(self.matrix) else self.matrix.T

    def elements(self, rows: slice | Vector, columns: Vector) -> Dense:
        if is_sparse(self.matrix) or isinstance(rows, slice):
            return dense(self.upright[rows][:, columns])
        return dense(self.upright[np.ix_(rows, columns)])

    def each_row(self, reducer: Reducer) -> Columns:
        """The reduction of each row, as one column."""
        if self.width == 1:
            return self
        lines = reduce_lines(reducer, self.matrix, Axis.COLUMNS if self.axis else Axis.ROWS)
        return Columns(lines[:, None])

    @cached_property
    def _bounds(self) -> tuple[Vector, Vector]:
        axis = Axis.ROWS if self.axis else Axis.COLUMNS
        return reduce_lines(LEAST, self.matrix, axis), reduce_lines(GREATEST, self.matrix, axis)

    def farthest_from(self, centres: Vector | float) -> Vector:
        """For each column, the largest distance of an element from its centre."""
        low, high = self._bounds
        return np.maximum(high - centres, centres - low)

    def typical(self, outliers: int) -> Vector:
        """For each column, the value that it holds in all rows but `outliers`, if there is one."""
        spaced = slice(None, None, max(self.rows // (2 * outliers + 1), 1))
        sample = np.sort(self.elements(spaced, np.arange(self.width)), axis=0)
        return sample[len(sample) // 2]

    def count(self, test: ElementTest, columns: Vector, enough: int) -> Vector:
        """For each of these columns, how many elements pass. It may stop at `enough`."""
        if not (is_sparse(self.matrix) and len(columns)):
            return count_rows(
                lambda rows, cases: test(self.elements(rows, columns[cases]), columns[cases]),
                self.rows,
                len(columns),
                enough,
            )
        places = self.upright.indices
        passed = np.bincount(places[test(self.upright.data, places)], minlength=self.width)
        zeros = self.rows - np.bincount(places, minlength=self.width)
        return passed[columns] + zeros[columns] * test(np.zeros(len(columns)), columns)

    def are_zero_or_one(self, columns: Vector) -> Vector:
        return self.count(lambda elements, _: (elements != 0) & (elements != 1), columns, 1) == 0

    def marked(self, test: ElementTest, rows: slice) -> Matrix:
        """1 for each element of these rows that passes `test`, else 0. Zeros must not pass."""
        block = self.upright[rows]
        if not is_sparse(block):
            return test(block, np.arange(self.width)).astype(np.float32)
        marks = block.astype(np.float32)
        marks.data = test(block.data, block.indices).astype(np.float32)
        return marks

    @property
    def elements_in_a_row(self) -> float:
        return self.matrix.nnz / self.rows if is_sparse(self.matrix) else self.width


def count_rows(test: Callable[[slice, Vector], Mask], rows: int, cases: int, enough: int) -> Vector:
    """For each case, how many rows pass. A case is left alone once it has `enough`.

    `test` takes some rows and some of the cases, and gives a column of truth values for each case.
    """
    counts = np.zeros(cases, np.int64)
    for undecided in batches(np.arange(cases), _FIRST_ROWS):
        for block in growing_blocks(rows, len(undecided)):
            counts[undecided] += test(block, undecided).sum(axis=0)
            if not len(undecided := undecided[counts[undecided] < enough]):
                break
    return counts


def growing_blocks(rows: int, elements_in_a_row: float) -> Iterator[slice]:
    start, tallest = 0, max(int(_MOST_ELEMENTS / max(elements_in_a_row, 1)), _FIRST_ROWS)
    while start < rows:
        yield slice(start, start := start + min(max(start, _FIRST_ROWS), tallest))


def batches(cases: Vector, rows: int) -> Iterator[Vector]:
    """Splits the cases into batches that are small enough to read in `rows` rows at once."""
    size = max(_MOST_ELEMENTS // max(rows, 1), 1)
    return (cases[start : start + size] for start in range(0, len(cases), size))
