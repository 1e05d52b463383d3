"""Whether a write may change what another access reads."""

from __future__ import annotations

from foretell.backends.cpu.loops.arrays import Access, Array, Element, Shape, elements_of
from foretell.backends.cpu.loops.code import LoopCode
from foretell.backends.cpu.loops.linear import Linear
from foretell.ir.info import DTYPE_BYTES


def overlapping_loads(code: LoopCode, target: Array, array: Array) -> list[Element]:
    """The loads of the array that may reach an element of the target."""
    base, size = target.access.base, DTYPE_BYTES[target.dtype]
    loads = [x for x in elements_of([array.element]) if x.access and x.access.base == base]
    written = target.access, target.shape
    return [
        x for x in loads if x.access and not _apart(code, size, written, (x.access, array.shape))
    ]


def conflicting_loads(code: LoopCode, target: Array, array: Array) -> list[Element]:
    """The `overlapping_loads` loads, except those that read just the element being computed."""
    return [x for x in overlapping_loads(code, target, array) if x.access != target.access]


def _apart(code: LoopCode, size: int, *pair: tuple[Access, Shape]) -> bool:
    """Whether two accesses provably do not overlap: their distance is never near a multiple of some
    stride, as for two columns, or never near 0, as for two rows."""
    steps = [
        (sign * stride, code.linear(extent.size).shifted(-1))
        for sign, (access, shape) in zip((1, -1), pair, strict=True)
        for stride, extent in zip(access.strides, shape, strict=True)
        if isinstance(stride, int)
    ]
    if len(steps) < sum(len(shape) for _, shape in pair):
        return False
    distance = code.linear(pair[0][0].offset).plus(code.linear(pair[1][0].offset), -1)
    for period in {0, *[abs(stride) for stride, _ in steps]} - {size}:
        kept = [term for term in distance.terms if not period or term[1] % period]
        low = high = Linear(distance.constant, tuple(kept))
        for stride, last in steps:
            if not period or stride % period:
                low, high = low.plus(last, min(stride, 0)), high.plus(last, max(stride, 0))
        first, last_byte = code.least(low) - size + 1, code.most(high) + size - 1
        if last_byte // period * period < first if period else first > 0 or last_byte < 0:
            return True
    return False
