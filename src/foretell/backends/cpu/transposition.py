"""Copies a block between rows and planes, which hold one column each."""

from __future__ import annotations

from collections.abc import Callable

from foretell.backends.cpu.assembly import Assembly, Index
from foretell.backends.cpu.blocks import Block
from foretell.backends.cpu.lanes import Lanes
from foretell.backends.cpu.schedule import CELLS_IN_A_LINE, Schedule

_HEIGHT = CELLS_IN_A_LINE
# Two columns at a time need no shuffle to cross a 128-bit lane, which would be slow. Either order
# is its own inverse: it turns pairs from the even and the odd rows into columns, and back.
_UNPACKED = [[at - at % 2 + odd + _HEIGHT * (at % 2) for at in range(_HEIGHT)] for odd in (0, 1)]


class Transposition:
    def __init__(self, code: Assembly, schedule: Schedule, block: Block, at: int) -> None:
        self._code = code
        self._node = schedule.cplan.nodes[at]
        self._plane_cells = schedule.block_rows
        self._block = block
        self._at = at

    def into_planes(self) -> None:
        self._copy(self._pair_into_planes, self._column_into_plane)

    def into_rows(self) -> None:
        self._copy(self._pair_into_rows, self._column_into_rows)

    def _copy(
        self, pair: Callable[[str, str], None], column: Callable[[str, str, int], None]
    ) -> None:
        code, width, rows = self._code, self._node.width, self._block.rows
        with code.loop("transpose", 0, rows, _HEIGHT) as rest:
            if width > 1:
                with code.loop("pairs", 0, width, 2) as first:
                    pair(*self._addresses(rest, first))
            if width % 2:
                column(*self._addresses(rest, width - 1), _HEIGHT)
        with code.loop("rest", rest, rows, 1) as row, code.loop("cells", 0, width, 1) as first:
            column(*self._addresses(row, first), 1)

    def _addresses(self, row: Index, column: Index) -> tuple[str, str]:
        code = self._code
        in_rows = code.add(code.multiply(row, self._node.pitch), column)
        in_planes = code.add(code.multiply(column, self._plane_cells), row)
        return (
            code.advance(self._block.pointers[self._at], in_rows),
            code.advance(self._block.planes[self._at], in_planes),
        )

    def _pair_into_planes(self, rows: str, planes: str) -> None:
        code, pitch = self._code, self._node.pitch
        pairs = [Lanes.load(code, 2, code.advance(rows, row * pitch)) for row in range(_HEIGHT)]
        even, odd = Lanes.concatenated(pairs[::2]), Lanes.concatenated(pairs[1::2])
        for column, picks in enumerate(_UNPACKED):
            even.shuffled(picks, odd).store(code.advance(planes, column * self._plane_cells))

    def _pair_into_rows(self, rows: str, planes: str) -> None:
        code, pitch = self._code, self._node.pitch
        first = Lanes.load(code, _HEIGHT, planes)
        second = Lanes.load(code, _HEIGHT, code.advance(planes, self._plane_cells))
        halves = [first.shuffled(picks, second) for picks in _UNPACKED]
        for row in range(_HEIGHT):
            pair = halves[row % 2].shuffled([row & ~1, row | 1])
            pair.store(code.advance(rows, row * pitch))

    def _column_into_plane(self, rows: str, plane: str, count: int) -> None:
        Lanes.gather(self._code, count, rows, self._node.pitch).store(plane)

    def _column_into_rows(self, rows: str, plane: str, count: int) -> None:
        code, pitch = self._code, self._node.pitch
        piece = count if pitch == 1 else 1
        for row in range(0, count, piece):
            Lanes.load(code, piece, code.advance(plane, row)).store(code.advance(rows, row * pitch))
