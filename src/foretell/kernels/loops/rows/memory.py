"""Where each array lies while a block goes through its stages, and the copies that this takes.

Short rows would waste lanes, and pay for a reduction across lanes in every row. So they are kept in
*planes*, one for each column, where vectors run down the rows.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

from foretell.ir.info import CACHE_LINE_BYTES, DTYPE_BYTES
from foretell.kernels.cplan import INPUT
from foretell.kernels.loops.arranging import Strides
from foretell.kernels.loops.indexes import Affine, Index
from foretell.kernels.loops.nest import UnfitError
from foretell.kernels.loops.rows.schedule import Area, CopyStage, PerRow, Place, Stage, Total
from foretell.kernels.loops.rows.staging import Staging


class Memory:
    def __init__(
        self, staging: Staging, strides: Strides, block_rows: int, widest_in_planes: int
    ) -> None:
        """`strides` are those of the operands, and then those of the results."""
        self.staging, self.block_rows, self.widest_in_planes = staging, block_rows, widest_in_planes
        plan = staging.plan
        self.operands = [at for at, node in enumerate(plan.nodes) if node.op == INPUT]
        self.given = [Place(number, 0, tuple(x)) for number, x in enumerate(strides)]
        self.prologue: list[Stage] = []
        self.stages: list[Stage] = []
        self.totals: dict[int, Total] = {}
        self.used = {Area.SCRATCH: 0, Area.PARTIALS: 0}
        self.read_elsewhere: set[int] = set()
        """The operands that are also read outside the row that is being computed."""
        self._results = dict(zip(plan.outputs, self.given[len(self.operands) :], strict=True))
        self._forms = {at: [x] for at, x in zip(self.operands, self.given, strict=False)}

    def take(self, size: int, strides: Sequence[int], area: Area = Area.SCRATCH) -> Place:
        place = Place(area, self.used[area], tuple(strides))
        self.used[area] += size + -size % CACHE_LINE_BYTES
        return place

    def item_bytes(self, at: int) -> int:
        return int(self.staging.plan.nodes[at].info.element_bytes)

    def is_short(self, at: int) -> bool:
        return 1 < self.staging.width(at) <= self.widest_in_planes

    # Reading

    def holding(self, at: int, index: Index, tile: Sequence[Affine], *, in_planes: bool) -> Place:
        """The place of an operand or of an earlier stage's node, which is transposed if need be.

        `tile` has the positions of the rows that are being computed.
        """
        forms = self._forms[at]
        if not self._is_own_row(at, index, tile):
            if at not in self.operands:  # only the block's own rows are there to be read
                raise UnfitError(at)
            self.read_elsewhere.add(self.operands.index(at))
            return forms[0]
        if not self.is_short(at):
            return forms[0]
        found = next((x for x in forms if self._is_in_planes(at, x) == in_planes), None)
        if found is None and in_planes and self._as_a_matrix(at, forms[0]):
            forms.append(found := self._in_scratch(at, in_planes=True))
            self._copy(at, forms[0], found)
        return found or forms[0]

    def _is_own_row(self, at: int, index: Index, tile: Sequence[Affine]) -> bool:
        pairs, ((row, _),) = zip(index, self.staging.shape(at), strict=True), tile[0].terms
        return all(
            position in tile if length == self.staging.rows else row not in dict(position.terms)
            for position, length in pairs
        )

    # Writing

    def new(self, at: int, *, in_planes: bool, is_strict: bool = False) -> Place:
        """A place for a stage to write a node. With `is_strict`, `in_planes` must be honoured."""
        if at in self._forms:
            return self._forms[at][0]
        place = self._results.get(at)
        if place is not None:
            matrix = self._as_a_matrix(at, place)
            fits = matrix is not None and matrix.strides[not in_planes] == self.item_bytes(at)
            if not fits and (is_strict or (in_planes and matrix)):
                place = None
        self._forms[at] = [place or self._in_scratch(at, in_planes=in_planes)]
        return self._forms[at][0]

    def deliver(self, at: int) -> None:
        """Copies a result that its stage has left in scratch."""
        if at in self._results and at in self._forms and self._results[at] not in self._forms[at]:
            self._copy(at, self._forms[at][0], self._results[at])
            self._forms[at].append(self._results[at])

    def new_total(self, at: int, function: str, dtype: str, strides: Sequence[int]) -> Place:
        if at not in self.totals:
            shape, result = self.staging.shape(at), self.staging.plan.outputs.index(at)
            place = self.take(math.prod(shape) * DTYPE_BYTES[dtype], strides, Area.PARTIALS)
            self.totals[at] = Total(result, function, dtype, shape, place)
        return self.totals[at].place

    # Forms

    def _row_axis(self, at: int) -> int:
        return self.staging.shape(at).index(self.staging.rows)

    def _is_in_planes(self, at: int, place: Place) -> bool:
        return place.strides[self._row_axis(at)] == self.item_bytes(at)

    def _in_scratch(self, at: int, *, in_planes: bool) -> Place:
        shape, rows = [*self.staging.shape(at)], self._row_axis(at)
        shape[rows] = self.block_rows
        strides, size = [0] * len(shape), self.item_bytes(at)
        for axis in sorted(range(len(shape)), key=lambda x: ((x == rows) != in_planes, -x)):
            strides[axis], size = size, size * shape[axis]
        return self.take(size, strides)

    def _as_a_matrix(self, at: int, place: Place) -> Place | None:
        """The place with one stride down the rows and one along them, if its other axes merge."""
        rows, axes = self._row_axis(at), [*zip(self.staging.shape(at), place.strides, strict=True)]
        down = axes.pop(rows)[1]
        axes = [x for x in axes if x[0] > 1] or [(1, self.item_bytes(at))]
        if any(a[1] != b[0] * b[1] for a, b in pairwise(axes)):
            return None
        return accessed(place, 0, (down, axes[-1][1]), down)

    def _copy(self, at: int, source: Place, target: Place) -> None:
        first, second = (self._as_a_matrix(at, x) for x in (source, target))
        assert first is not None
        assert second is not None
        extents = PerRow(), self.staging.width(at)
        self.stages.append(CopyStage(self.item_bytes(at), first, second, extents))


def accessed(array: Place, offset: int, strides: Sequence[int], down: int) -> Place:
    """`down` is the stride from row to row. In scratch, each block starts at the same place."""
    pitch = 0 if array.array is Area.SCRATCH else down
    return Place(array.array, array.offset + offset, tuple(strides), pitch)
