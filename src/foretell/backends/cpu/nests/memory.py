"""Loads and stores of vectors. No lane beyond the end of a loop touches memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from foretell.backends.cpu.assembly import Assembly, Index
from foretell.backends.cpu.nests.vectors import (
    PART_OF,
    Numbers,
    Vector,
    concatenated,
    element_type,
    from_parts,
    interleaved,
)
from foretell.ir.info import CACHE_LINE_BYTES, DTYPE_BYTES

STAGING_BYTES = 64 * 16 * 16
"""Room for the widest vector loop's lanes, times the most values that one store has."""
_NARROWEST_REGISTER_BYTES = 16
_NARROWEST_MASKED_BYTES = {8: 1, 4: 4}
"""By the width of the vectors: AVX-512 masks any element, and AVX only the wide ones."""


class Iteration(NamedTuple):
    """One iteration of a vector loop."""

    code: Assembly
    lanes: int = 1
    active: Index | None = None
    """In the remainder of a loop, how many of the lanes are active."""
    staging: str = ""
    """STAGING_BYTES on the stack, for the elements that the CPU has no masks for."""
    vector_width: int = 0
    """The number of doubles in a register."""

    def masks(self, dtype: str) -> bool:
        return DTYPE_BYTES[dtype] >= _NARROWEST_MASKED_BYTES.get(self.vector_width, math.inf)

    def mask(self) -> Vector:
        return self.mask_for(range(self.lanes))

    def mask_for(self, owners: Sequence[int]) -> Vector:
        """A mask that is on for each active lane in `owners`, whose length is a power of two."""
        count = self.active if isinstance(self.active, int) else self.lanes
        possible = Vector.listing(self.code, "bool", [int(x < count) for x in owners])
        if not isinstance(self.active, str):
            return possible
        dtype = f"int{8 * min(8, max(1, _NARROWEST_REGISTER_BYTES // len(owners)))}"
        active = Vector.of_scalar(self.code, "int64", self.active)
        active = active if dtype == "int64" else active.converted("trunc", dtype)
        return (Vector.listing(self.code, dtype, owners) < active.spread(len(owners))) & possible

    def filling_registers(self, owners: Sequence[int], dtype: str) -> list[int]:
        """`owners`, padded to whole registers with lanes that are never on. When LLVM widens a
        masked access itself, it may turn the new lanes on."""
        count = max(len(owners), _NARROWEST_REGISTER_BYTES // DTYPE_BYTES[dtype])
        return [*owners, *[self.lanes] * ((1 << (count - 1).bit_length()) - len(owners))]

    def multiples(self, stride: Index) -> Vector:
        """The stride, times the number of each lane."""
        if isinstance(stride, int):
            return Vector.listing(self.code, "int64", [x * stride for x in range(self.lanes)])
        each = Vector.of_scalar(self.code, "int64", stride).spread(self.lanes)
        multiples: Vector = each * self.multiples(1)
        return multiples


def advanced(code: Assembly, pointer: str, size: Index) -> str:
    return pointer if size == 0 else code.value(f"getelementptr i8, ptr {pointer}, i64 {size}")


def prefetch(code: Assembly, pointer: str, lines: int) -> None:
    for line in range(lines):
        code.prefetch(advanced(code, pointer, line * CACHE_LINE_BYTES))


def _stored_as(dtype: str) -> tuple[str, int]:
    """The dtype of an element's parts in memory, and the number of parts."""
    return ("uint8", 1) if dtype == "bool" else (PART_OF.get(dtype, dtype), 1 + (dtype in PART_OF))


def _from_memory(dtype: str, parts: Sequence[Vector]) -> Numbers:
    return parts[0].differs(0) if dtype == "bool" else from_parts(parts)


def _for_memory(values: Sequence[Numbers]) -> list[Vector]:
    parts = [part for value in values for part in value.parts]
    return [x.converted("zext", "uint8") if x.dtype == "bool" else x for x in parts]


def load(iteration: Iteration, dtype: str, pointer: str, step: int = 1) -> Numbers:
    """Loads every `step`th element, by reading the gaps too. `step` is -1 or positive."""
    if isinstance(iteration.active, int):
        exact, last = (
            load(Iteration(iteration.code, iteration.active), dtype, pointer, step),
            iteration.active - 1,
        )
        return from_parts(
            [x.shuffled(min(at, last) for at in range(iteration.lanes)) for x in exact.parts]
        )
    code, lanes, (stored, width) = iteration.code, iteration.lanes, _stored_as(dtype)
    size, reach = DTYPE_BYTES[dtype], (lanes - 1) * abs(step) + 1
    first = (reach - 1) * (step < 0)
    pointer, places = (
        advanced(code, pointer, -first * size),
        range(first, first + lanes * step, step),
    )
    if iteration.active is not None and iteration.masks(stored):
        owners = [-(-at // abs(step)) for at in range(reach)][:: 1 if step > 0 else -1]
        whole = _masked_load(iteration, stored, pointer, [x for x in owners for _ in range(width)])
        found = [*places]
    else:
        pointer = pointer if iteration.active is None else _staged(iteration, pointer, size, step)
        # The last piece overlaps the one before, and so ends at the last element.
        starts = [min(at, reach - lanes) for at in range(0, reach, lanes)]
        model = Vector(code, stored, lanes * width, "")
        pieces = [advanced(code, pointer, at * size) for at in starts]
        whole = concatenated([model.derive(f"load {model.type}, ptr {x}, align 1") for x in pieces])
        found = [at // lanes * lanes + at - starts[at // lanes] for at in places]
    parts = [whole.shuffled([at * width + part for at in found]) for part in range(width)]
    return _from_memory(dtype, parts)


def _masked_load(iteration: Iteration, dtype: str, pointer: str, owners: Sequence[int]) -> Vector:
    mask = iteration.mask_for(iteration.filling_registers(owners, dtype))
    zero = Vector.constant(iteration.code, dtype, mask.count, 0)
    others = ("i32", 1), (mask.type, mask.register), (zero.type, zero.register)
    function = f"llvm.masked.load.{zero.suffix}.p0"
    return zero.named(iteration.code.call(zero.type, function, ("ptr", pointer), *others))


def _staged(iteration: Iteration, pointer: str, size: int, step: int) -> str:
    """The address of a copy of the remainder's elements, with zeros for the other lanes."""
    code, most = iteration.code, iteration.lanes * abs(step) * size
    assert iteration.active is not None
    code.do(f"store <{most} x i8> zeroinitializer, ptr {iteration.staging}, align 1")
    count = code.add(code.multiply(iteration.active, abs(step) * size), (1 - abs(step)) * size)
    skipped = code.value(f"sub i64 {most}, {count}") if step < 0 else 0
    _copy(code, advanced(code, iteration.staging, skipped), advanced(code, pointer, skipped), count)
    return iteration.staging


def _copy(code: Assembly, target: str, source: str, count: Index) -> None:
    arguments = ("ptr", target), ("ptr", source), ("i64", count), ("i1", "false")
    code.call("void", "llvm.memcpy.p0.p0.i64", *arguments)


def store(iteration: Iteration, values: Sequence[Numbers], pointer: str) -> None:
    """Stores each lane's values side by side, with no gap between lanes."""
    code, parts = iteration.code, _for_memory(values)
    if isinstance(iteration.active, int):
        parts = [x.shuffled(range(iteration.active)) for x in parts]
    whole = interleaved(parts)
    if not isinstance(iteration.active, str):
        code.do(f"store {whole.typed}, ptr {pointer}, align 1")
    elif iteration.masks(whole.dtype):
        owners = [lane for lane in range(iteration.lanes) for _ in parts]
        mask = iteration.mask_for(iteration.filling_registers(owners, whole.dtype))
        whole = whole.shuffled([min(at, whole.count - 1) for at in range(mask.count)])
        arguments = (whole.type, whole.register), ("ptr", pointer), ("i32", 1)
        function = f"llvm.masked.store.{whole.suffix}.p0"
        code.call("void", function, *arguments, (mask.type, mask.register))
    else:
        code.do(f"store {whole.typed}, ptr {iteration.staging}, align 1")
        count = code.multiply(iteration.active, len(parts) * DTYPE_BYTES[whole.dtype])
        _copy(code, pointer, iteration.staging, count)


def _pointers(pointer: str, offsets: Vector, shift: int) -> tuple[str, str]:
    start = advanced(offsets.code, pointer, shift)
    each = offsets.code.value(f"getelementptr i8, ptr {start}, {offsets.typed}")
    return f"<{offsets.count} x ptr>", each


def gather(iteration: Iteration, dtype: str, pointer: str, offsets: Vector) -> Numbers:
    """Loads from `offsets`, which are in bytes. Inactive lanes read the element at `pointer`."""
    stored, width = _stored_as(dtype)
    offsets = offsets if iteration.active is None else iteration.mask().select(offsets, 0)
    zero = Vector.constant(iteration.code, stored, iteration.lanes, 0)
    places = [_pointers(pointer, offsets, part * DTYPE_BYTES[stored]) for part in range(width)]
    return _from_memory(dtype, [_one_by_one(zero, x) for x in places])


def strided(iteration: Iteration, dtype: str, pointer: str, stride: Index) -> Numbers:
    """Loads elements that are `stride` bytes apart."""
    if iteration.active is not None:
        return gather(iteration, dtype, pointer, iteration.multiples(stride))
    code, (stored, width) = iteration.code, _stored_as(dtype)
    parts = [Vector.constant(code, stored, iteration.lanes, 0)] * width
    for lane in range(iteration.lanes):
        places = [advanced(code, pointer, at * DTYPE_BYTES[stored]) for at in range(width)]
        parts = [_with_lane(x, lane, place) for x, place in zip(parts, places, strict=True)]
        pointer = advanced(code, pointer, stride)
    return _from_memory(dtype, parts)


def _one_by_one(vector: Vector, pointers: tuple[str, str]) -> Vector:
    """Gathers by scalar loads: as quick as the instruction on most CPUs, far quicker on some."""
    for lane in range(vector.count):
        pointer = vector.code.value(f"extractelement {' '.join(pointers)}, i32 {lane}")
        vector = _with_lane(vector, lane, pointer)
    return vector


def _with_lane(vector: Vector, lane: int, pointer: str) -> Vector:
    kind = element_type(vector.dtype)
    element = vector.code.value(f"load {kind}, ptr {pointer}, align 1")
    return vector.derive(f"insertelement {vector.typed}, {kind} {element}, i32 {lane}")


def scatter(iteration: Iteration, values: Sequence[Numbers], pointer: str, offsets: Vector) -> None:
    mask = iteration.mask()
    for at, part in enumerate(_for_memory(values)):
        pointers = _pointers(pointer, offsets, at * DTYPE_BYTES[part.dtype])
        function = f"llvm.masked.scatter.{part.suffix}.v{iteration.lanes}p0"
        others = ("i32", 1), (mask.type, mask.register)
        iteration.code.call("void", function, (part.type, part.register), pointers, *others)
