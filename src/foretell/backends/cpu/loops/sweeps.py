"""Loop nests inside a native function. Each stores, reduces or scans a whole array."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

from foretell.backends.cpu.assembly import Index
from foretell.backends.cpu.loops.arrays import (
    Access,
    Array,
    Axis,
    Element,
    Shape,
    elements_of,
    given,
    in_memory_at,
    packed,
    positions,
    viewed,
)
from foretell.backends.cpu.loops.code import ONE, Extent, LoopCode, Touch, UnsupportedError
from foretell.backends.cpu.loops.linear import MOST
from foretell.backends.cpu.loops.sharing import in_parts
from foretell.backends.cpu.nests.memory import STAGING_BYTES, advanced
from foretell.backends.cpu.nests.numpy_loops import NumpyLoops
from foretell.backends.cpu.nests.vectors import Numbers
from foretell.backends.cpu.nests.writer import Sizes, Target, write_nest
from foretell.ir.info import DTYPE_BYTES
from foretell.kernels.loops.nest import Form, Loop, Nest, Steps, Store, Value, statements_in
from foretell.kernels.loops.scheduling import NEAR_STEPS, NestPricing, nested

_FLOPS_PER_NANOSECOND = 40
_USUAL_LENGTH = 16
"""The length assumed for choosing vectors, if unknown. Wider vectors lose in their remainders."""
_ENOUGH_ITERATIONS_TO_SHARE = 8


def target_of(code: LoopCode) -> Target:
    if code.target is None:
        with code.at_entry():
            staging = code.value(f"alloca [{STAGING_BYTES} x i8], align 64")
            loops = NumpyLoops(code, code.value("load ptr, ptr %frame"))
        loops.signatures = code.signatures
        code.target = Target(code, code.width, staging, loops, code.guard)
    return code.target


def note_touch(code: LoopCode, access: Access, dtype: str, shape: Shape, *, writes: bool) -> None:
    """Records an access, for deciding whether threads can share the iterations of a loop."""
    if code.team and access.base and not code.is_scratch(access.base):
        lasts = [code.linear(extent.size).shifted(-1) for extent in shape]
        reaches = [
            (x, y) for x, y in zip(access.strides, lasts, strict=False) if isinstance(x, int)
        ]
        known = tuple(reaches) if len(reaches) == len(access.strides) else None
        offset, facts = code.linear(access.offset), dict(code.known.facts)
        code.touches.append(Touch(access.base, offset, known, DTYPE_BYTES[dtype], writes, facts))


def buffer(code: LoopCode, dtype: str, shape: Shape, *, has_no_gaps: bool = False) -> Array:
    size, most = DTYPE_BYTES[dtype], math.prod(x.most for x in shape)
    fits = most * size <= code.room or all(x.is_fixed for x in shape)
    if fits and not has_no_gaps:
        return packed(code, code.temporary(most * size), dtype, shape)
    if most * size > MOST:
        raise UnsupportedError
    if not fits:
        code.require_below(code.elements(*shape).size, code.room // size + 1)
    base = code.temporary(most * size if fits else code.room)
    return in_memory_at(base, dtype, shape, strides_with_no_gaps(code, dtype, shape))


def strides_with_no_gaps(code: LoopCode, dtype: str, shape: Shape) -> tuple[Index, ...]:
    rests = [0 if x == ONE else code.elements(*shape[at + 1 :]).size for at, x in enumerate(shape)]
    return tuple([code.multiply(rest, DTYPE_BYTES[dtype]) for rest in rests])


def copied(code: LoopCode, array: Array) -> Array:
    """Evaluates an array into new row-major memory, or into a register if it is 0-d."""
    return _computed(code, array, len(array.shape))._replace(is_matrix=array.is_matrix)


def in_memory(code: LoopCode, array: Array) -> Array:
    return array if array.is_in_memory else copied(code, array)


def evaluated_if_0d(code: LoopCode, array: Array) -> Array:
    """The array, evaluated now if it is 0-d."""
    is_known = array.element.form in (Form.LITERAL, Form.GIVEN)
    return array if array.shape or is_known else copied(code, array)


def numbers_of(code: LoopCode, array: Array) -> Numbers:
    """The registers that hold a 0-d array."""
    return _Sweep(code, array, 0, None).write()


def address_of(code: LoopCode, array: Array) -> str:
    return advanced(code, array.access.base, array.access.offset)


def store(code: LoopCode, target: Array, array: Array) -> None:
    """Writes `array` into `target`, which has the same shape and dtype."""
    _Sweep(code, array._replace(shape=target.shape), len(target.shape), target.access).write()


def reduced_last_axes(
    code: LoopCode, function: str, dtype: str, rank: int, *inputs: Array
) -> Array:
    """Reduces all axes but the first `rank`. At least one must not be fixed at length 1."""
    reduction = Element(Form.REDUCE, dtype, tuple([x.element for x in inputs]), function)
    return _computed(code, Array(reduction, inputs[0].shape), rank)


def scanned(code: LoopCode, function: str, array: Array, axis: int) -> Array:
    if array.shape[axis] == ONE:
        return array
    inputs = array.element, positions(array.shape, axis).element
    result = buffer(code, array.dtype, array.shape)
    scan = Array(Element(Form.SCAN, array.dtype, inputs, function), array.shape)
    _Sweep(code, scan, len(array.shape), result.access, last=axis).write()
    return result


def _computed(code: LoopCode, array: Array, rank: int) -> Array:
    if not rank:
        return given(_Sweep(code, array, 0, None).write())
    result = buffer(code, array.dtype, array.shape[:rank])
    beside = [Axis(x, (at,) * (at < rank)) for at, x in enumerate(array.shape)]
    _Sweep(code, array, rank, viewed(code, result, beside).access).write()
    return result


class _Sweep:
    """Writes one nest. The first `rank` axes are the result's, and the root reduces any others."""

    def __init__(
        self, code: LoopCode, array: Array, rank: int, target: Access | None, last: int = -1
    ) -> None:
        self._code, self._root, self._target = code, array.element, target
        self._elements = elements_of([array.element])
        self._sizes = {_key(x): _size_of(x) for x in self._elements if x.access}
        self._stored = target or Access("", 0, (0,) * len(array.shape))
        self._accesses = [*[access for access, _ in self._sizes], self._stored]
        for access, dtype in self._sizes:
            note_touch(code, access, dtype, array.shape, writes=False)
        note_touch(code, self._stored, array.dtype, array.shape, writes=True)
        axes = [at for at, extent in enumerate(array.shape) if extent != ONE]
        own = sorted((x for x in axes if x < rank), key=lambda x: (x == last, self._nearness(x)))
        self._loops = self._joined(array.shape, own)
        self._rank = len(self._loops)
        self._loops += self._joined(array.shape, sorted({*axes} - {*own}, key=self._nearness))

    def _nearness(self, axis: int) -> tuple[float, int]:
        """A sort key that is higher for a smaller stride in the result, or else in the operands."""
        strides = [x.strides[axis] for x in reversed(self._accesses) if x.base]
        first = next(filter(None, strides), 0)
        return -abs(first) if isinstance(first, int) else -float("inf"), axis

    def _joined(self, shape: Shape, axes: Sequence[int]) -> list[tuple[int, Extent]]:
        """Each loop's axis and extent. Two merge if every access is contiguous across them."""
        loops = [(axis, shape[axis]) for axis in axes[:1]]
        for outer, inner in pairwise(axes):
            length, strides = shape[inner].size, [x.strides for x in self._accesses]
            if isinstance(length, int) and all(
                isinstance(x[inner], int) and x[outer] == x[inner] * length for x in strides
            ):
                size, most, _ = loops.pop()[1]
                loops.append((inner, Extent(self._code.multiply(size, length), most * length)))
            else:
                loops.append((inner, shape[inner]))
        return loops

    def _steps(self, access: Access, size: int, near: Sequence[int]) -> Steps:
        steps = {x * size: x for x in (0, *near)}
        strides = [access.strides[axis] for axis, _ in self._loops]
        return tuple([steps.get(x) if isinstance(x, int) else None for x in strides])

    def write(self) -> Numbers:
        """Writes the nest. If there is no target, it returns the root's value."""
        code, keys = self._code, {key: at for at, key in enumerate(self._sizes)}
        places = {element: at for at, element in enumerate(self._elements)}
        counters = tuple(range(self._rank, len(self._loops)))
        values = [
            Value(
                x.form,
                x.dtype,
                tuple([places[source] for source in x.inputs]),
                x.function,
                keys[_key(x)] if x.access else None,
                x.number if x.form is Form.LITERAL else 0,
                *((counters, 1) if x.form is Form.REDUCE else ()),
            )
            for x in self._elements
        ]
        steps = [self._steps(access, size, NEAR_STEPS) for (access, _), size in self._sizes.items()]
        # The store stays inside a loop of at most one iteration, although its address is fixed.
        stored = self._steps(self._stored, DTYPE_BYTES[self._root.dtype], (1,))
        steps.append(tuple([x or None if at < self._rank else 0 for at, x in enumerate(stored)]))
        root = places[self._root]
        nest = nested(values, [Store(len(keys), (root,))], steps, range(self._rank))
        nest = nest if self._target else nest._replace(body=nest.body[:-1])
        sizes = self._open_sizes({places[x]: x.number for x in places if x.form is Form.GIVEN})
        code.work += 1
        if self._loops:
            extents = [extent for _, extent in self._loops]
            usual = [x.most if x.is_fixed else min(x.most, _USUAL_LENGTH) for x in extents]
            nest = nest._replace(body=NestPricing(nest, usual).vectorized(nest.body))
            flops = NestPricing(nest, sizes.longest).flops(nest.body)
            each = flops / max(1, math.prod(sizes.longest)) / _FLOPS_PER_NANOSECOND
            code.spend(each, *extents)
            if (loop := self._loop_to_share(nest)) is not None:
                extents.insert(0, extents.pop(loop.counter))
                with in_parts(code, each, extents, loop.lanes) as part:
                    write_nest(target_of(code), nest, self._part(sizes, loop.counter, *part))
                return None  # type: ignore[return-value]
        return write_nest(target_of(code), nest, sizes).get(root)  # type: ignore[return-value]

    def _loop_to_share(self, nest: Nest) -> Loop | None:
        """The outermost loop over the result that is long enough to share among threads."""
        if any(x.form is Form.INDEX for x in nest.values):
            return None
        loops = [x for x in statements_in(nest.body) if isinstance(x, Loop) and not x.scans]
        return max(
            (x for x in loops if x.counter < self._rank),
            key=lambda x: min(
                self._loops[x.counter][1].most // x.lanes, _ENOUGH_ITERATIONS_TO_SHARE
            ),
            default=None,
        )

    def _part(self, sizes: Sizes, counter: int, start: Index, length: Index) -> Sizes:
        """The sizes for only some of the iterations of one loop."""
        code, places = self._code, dict[int, str]()
        for number, place in sizes.places.items():
            skipped = code.multiply(start, sizes.strides[number, counter])
            is_address = self._accesses[number].base
            places[number] = (
                advanced(code, place, skipped) if is_address else str(code.add(place, skipped))
            )
        extents = [length if at == counter else x for at, x in enumerate(sizes.extents)]
        return sizes._replace(extents=extents, places=places)

    def _open_sizes(self, known: dict[int, Numbers]) -> Sizes:
        places, strides = dict[int, str](), dict[tuple[int, int], Index]()
        for number, access in enumerate(self._accesses):
            base, offset, along = access
            places[number] = advanced(self._code, base, offset) if base else str(offset)
            strides |= {(number, at): along[axis] for at, (axis, _) in enumerate(self._loops)}
        longest = [extent.most for _, extent in self._loops]
        return Sizes([extent.size for _, extent in self._loops], places, strides, known, longest)


def _key(element: Element) -> tuple[Access, str]:
    assert element.access is not None
    return element.access, element.dtype


def _size_of(element: Element) -> int:
    return 1 if element.form is Form.POSITION else DTYPE_BYTES[element.dtype]
