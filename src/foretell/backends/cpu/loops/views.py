"""Matrices in generated code: cells in memory, or a formula that is evaluated where it is used."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from foretell.backends.cpu.assembly import Index
from foretell.backends.cpu.cell_math import VectorMath
from foretell.backends.cpu.lanes import Lanes
from foretell.backends.cpu.loops.code import ONE, Extent, LoopCode
from foretell.backends.cpu.loops.numbers import Number, spread


class View(NamedTuple):
    base: str
    """The register that points to its memory. Views of different bases never overlap."""
    offset: Index
    rows: Extent
    cols: Extent
    row_stride: Index
    col_stride: Index

    @staticmethod
    def packed(base: str, rows: Extent, cols: Extent) -> View:
        return View(base, 0, rows, cols, cols.size if cols.pin else cols.most, 1)

    @property
    def flops(self) -> float:
        return 1

    def pinned(self, code: LoopCode) -> View:
        stride = self.cols.most if self.cols.pin else self.row_stride
        return self._replace(
            rows=code.pinned(self.rows), cols=code.pinned(self.cols), row_stride=stride
        )

    def address(self, code: LoopCode, row: Index, col: Index) -> str:
        return code.advance(self.base, self._offset_of(code, row, col))

    def window(self, code: LoopCode, row: Index, col: Index, rows: Extent, cols: Extent) -> View:
        return self._replace(offset=self._offset_of(code, row, col), rows=rows, cols=cols)

    def _offset_of(self, code: LoopCode, row: Index, col: Index) -> Index:
        """A single row or column repeats."""
        down = 0 if self.rows == ONE else code.multiply(row, self.row_stride)
        across = 0 if self.cols == ONE else code.multiply(col, self.col_stride)
        return code.add(code.add(self.offset, down), across)

    def at(self, code: LoopCode, row: Index, col: Index, count: int) -> Lanes:
        """`count` cells along a row."""
        first = self.address(code, row, col)
        if count == 1 or (self.col_stride == 1 and self.cols != ONE):
            return Lanes.load(code, count, first)
        if self.cols == ONE:
            return Lanes.broadcast(code, count, first)
        lanes = Lanes.constant(code, count, 0.0)
        for lane in range(count):
            pointer = code.advance(first, code.multiply(self.col_stride, lane))
            cell = code.value(f"load double, ptr {pointer}")
            lanes = lanes.derive(f"insertelement {lanes.typed}, double {cell}, i32 {lane}")
        return lanes

    def transposed(self) -> View:
        return View(self.base, self.offset, self.cols, self.rows, self.col_stride, self.row_stride)

    def as_one_row(self) -> View | None:
        """The same cells in row-major order, if one stride leads through them."""
        if ONE in (self.rows, self.cols):
            return self if self.rows == ONE else self.transposed()
        if self.rows.is_fixed and (self.row_stride, self.col_stride) == (self.cols.size, 1):
            cells = Extent.of(self.rows.most * self.cols.most)
            return self._replace(rows=ONE, cols=cells) if self.cols.is_fixed else None
        return None

    def views(self) -> Iterator[View]:
        yield self


class Formula(NamedTuple):
    expression: Callable[..., Lanes]
    """As in a Cell."""
    operands: tuple[View | Formula | Number, ...]
    rows: Extent
    cols: Extent
    flops: float = 1
    """For a cell, with those of the operands."""

    @staticmethod
    def filled(number: Number, rows: Extent, cols: Extent) -> Formula:
        return Formula(lambda _, x: x, (number,), rows, cols)

    def at(self, code: LoopCode, row: Index, col: Index, count: int) -> Lanes:
        lanes = [
            spread(code, x, count) if isinstance(x, Number) else x.at(code, row, col, count)
            for x in self.operands
        ]
        return self.expression(VectorMath(code, count), *lanes)

    def transposed(self) -> Formula:
        operands = tuple([x if isinstance(x, Number) else x.transposed() for x in self.operands])
        return self._replace(operands=operands, rows=self.cols, cols=self.rows)

    def as_one_row(self) -> Formula | None:
        if ONE in (self.rows, self.cols):
            return self if self.rows == ONE else self.transposed()
        operands: list[View | Formula | Number] = []
        for operand in self.operands:
            if isinstance(operand, Number) or operand.rows == operand.cols == ONE:
                operands.append(operand)
            elif ONE not in (operand.rows, operand.cols) and (row := operand.as_one_row()):
                operands.append(row)
            else:
                return None
        if not (self.rows.is_fixed and self.cols.is_fixed):
            return None
        cells = Extent.of(self.rows.most * self.cols.most)
        return self._replace(operands=tuple(operands), rows=ONE, cols=cells)

    def views(self) -> Iterator[View]:
        for operand in self.operands:
            if not isinstance(operand, Number):
                yield from operand.views()


Matrix = View | Formula


def reads(matrix: Matrix, base: str) -> bool:
    return any(view.base == base for view in matrix.views())


def can_overwrite(target: View, matrix: Matrix) -> bool:
    """Whether each cell of the target is read, if at all, only to compute that same cell."""
    return all(view == target or view.base != target.base for view in matrix.views())
