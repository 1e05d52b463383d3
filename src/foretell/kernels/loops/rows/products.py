"""Products of a block of rows with a small matrix, or into one, in tiles of registers."""

from __future__ import annotations

from collections.abc import Sequence

from foretell.kernels.loops import indexes
from foretell.kernels.loops.indexes import Counter, Index, Read
from foretell.kernels.loops.nest import UnfitError
from foretell.kernels.loops.plans import role_of
from foretell.kernels.loops.rows.bodies import index_in
from foretell.kernels.loops.rows.memory import Memory, accessed
from foretell.kernels.loops.rows.schedule import Area, CopyStage, PerRow, Place, ProductStage
from foretell.kernels.loops.rows.staging import VIEW_ROLES
from foretell.kernels.loops.tiles import best_tile
from foretell.ops.roles import Role

_VECTORS_IN_A_PANEL = 3
_ROWS_IN_A_TILE = 4


class ProductWriter:
    def __init__(self, memory: Memory, at: int, register_bytes: int) -> None:
        self._memory, self._staging, self._at = memory, memory.staging, at
        staging, node = self._staging, self._staging.plan.nodes[at]
        self._dtype, self._size = node.info.dtype, memory.item_bytes(at)
        self._lanes = register_bytes // self._size
        self._loops = [Counter(k, x) for k, x in enumerate(staging.loops_of(at))]
        self._row = next(x for x in self._loops if x.extent == staging.rows)
        self._index = index_in(
            staging.shape(at), self._loops[:2], staging.rows, indexes.counting(self._row)
        )
        arguments, along = staging.plan.infos_for(node), (indexes.counting(self._loops[2]),)
        reads = indexes.reads_of_term(Role.MATMUL, arguments, node.info, self._index, along)
        self._factors = [self._followed(node.inputs[x.argument], x) for x in reads]
        """Each factor is a node and an index into it."""

    def _followed(self, at: int, read: Read) -> tuple[int, Index]:
        plan, index = self._staging.plan, read.at
        while role_of(node := plan.nodes[at]) in VIEW_ROLES and at not in self._staging.group_of:
            (read,) = indexes.reads(role_of(node), plan.infos_for(node), node.info, index)
            at, index = node.inputs[0], read.at
        if at not in self._staging.group_of and at not in self._memory.operands:
            raise UnfitError(at)
        return at, index

    def stage(self) -> ProductStage:
        if self._at in self._staging.totals:
            return self._into_a_total()
        _, column, depth = self._loops
        shape = self._staging.shape(self._at)
        rows, small = self._factors[:: 1 if shape[0] == self._staging.rows else -1]
        in_planes = max(column.extent, depth.extent) <= self._memory.widest_in_planes
        planes = self._matrix(rows, depth, self._row, in_planes=in_planes)
        if in_planes and planes.strides[1] == self._size:
            return self._down_planes(planes, self._matrix(small, column, depth))
        left = planes._replace(strides=planes.strides[::-1])
        result = self._memory.new(self._at, in_planes=False, is_strict=True)
        vectors = min(_VECTORS_IN_A_PANEL, -(-column.extent // self._lanes))
        return ProductStage(
            self._dtype,
            left,
            self._in_panels(self._matrix(small, depth, column), vectors * self._lanes),
            self._along(result, self._index, self._row, column),
            (PerRow(), depth.extent, column.extent),
            (
                _ROWS_IN_A_TILE * (2 if vectors == 1 and self._memory.block_rows % 8 == 0 else 1),
                vectors,
            ),
        )

    def _down_planes(self, planes: Place, small: Place) -> ProductStage:
        """A product on planes. Those in scratch are full length, and need no remainder loop."""
        (_, column, depth), height = self._loops, self._memory.block_rows
        result = self._memory.new(self._at, in_planes=True, is_strict=True)
        rows = height if planes.array is result.array is Area.SCRATCH else PerRow()
        result = self._along(result, self._index, column, self._row)
        tile = best_tile(column.extent, height, self._lanes)
        return ProductStage(
            self._dtype, small, planes, result, (column.extent, depth.extent, rows), tile
        )

    def _into_a_total(self) -> ProductStage:
        """A product summed over all rows. Vectors run along the wider side, so the partial results
        may be transposed."""
        order = 1 if self._loops[0].extent <= self._loops[1].extent else -1
        (narrow, wide), (first, second) = self._factors[::order], self._loops[:2][::order]
        right, strides = (
            self._matrix(wide, self._row, second),
            (second.extent * self._size, self._size),
        )
        if right.strides[1] != self._size:
            source, right = right, self._memory.take(self._memory.block_rows * strides[0], strides)
            self._memory.stages.append(
                CopyStage(self._size, source, right, (PerRow(), second.extent))
            )
        total = self._memory.new_total(self._at, "add", self._dtype, strides[::order])
        return ProductStage(
            self._dtype,
            self._matrix(narrow, first, self._row),
            right,
            total._replace(strides=strides),
            (first.extent, PerRow(), second.extent),
            best_tile(first.extent, second.extent, self._lanes),
            accumulates=True,
        )

    def _in_panels(self, small: Place, width: int) -> Place:
        """Packs the small matrix so that each tile reads one contiguous range."""
        _, column, depth = (x.extent for x in self._loops)
        (down, along), line = small.strides, width * self._size
        whole, rest = divmod(column, width)
        panels = self._memory.take((whole + 1) * depth * line, (line, depth * self._size))
        for first, extents in ((0, (whole, depth, width)), (whole, (1, depth, rest))):
            source = accessed(small, first * width * along, (width * along, down, along), 0)
            target = accessed(panels, first * depth * line, (depth * line, line, self._size), 0)
            if all(extents):
                self._memory.prologue.append(CopyStage(self._size, source, target, extents))
        return panels

    def _matrix(self, factor: tuple[int, Index], *loops: Counter, in_planes: bool = False) -> Place:
        array = self._memory.holding(*factor, [indexes.counting(self._row)], in_planes=in_planes)
        return self._along(array, factor[1], *loops)

    def _along(self, array: Place, index: Index, *loops: Counter) -> Place:
        pairs: Sequence[tuple[indexes.Affine, int]] = [*zip(index, array.strides, strict=True)]

        def stride(loop: Counter) -> int:
            return sum(k * size for x, size in pairs for counter, k in x.terms if counter == loop)

        offset = sum(x.offset * size for x, size in pairs)
        return accessed(array, offset, [*map(stride, loops)], stride(self._row))
