"""All that a back end needs to run an array plan on operands with certain strides."""

from __future__ import annotations

from collections.abc import Container, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from foretell.ir.info import CACHE_LINE_BYTES, DTYPE_BYTES, Info
from foretell.kernels.cplan import ArrayPlan
from foretell.kernels.loops import tasks
from foretell.kernels.loops.arranging import (
    Strides,
    by_falling_stride,
    collapsed,
    reaches,
    tabled,
    variants,
)
from foretell.kernels.loops.bodies import Box, OperandStride
from foretell.kernels.loops.indexes import unrolled_axes
from foretell.kernels.loops.lowering import Lowered, domain_of, long_axes, lowered
from foretell.kernels.loops.nest import Form, Nest, UnfitError
from foretell.kernels.loops.plans import shape_of
from foretell.kernels.loops.scheduling import NestPricing
from foretell.support.lazy import cached_property, np

_CONSTANT_BYTES = 16
_MOST_PLANS_CACHED = 256


class Sweep(NamedTuple):
    """One nest, and its tasks."""

    nest: Nest
    tasks: Any
    flops: float
    copies: int | None = None
    """The operand that it only copies, each element to the same position of the result."""


class Launch(NamedTuple):
    sweeps: list[Sweep]
    constants: Any
    """The table of constants, as bytes."""
    strides: list[tuple[int, ...]]
    """By result."""
    overwritable: list[list[int]]
    """By result, the operands that it may overwrite."""
    parts: int
    """If over 1, each result is written as this many partial results, which must be combined."""
    joins: list[str]
    """By result, the function that combines its parts."""
    traffic: float
    """The bytes read and written."""
    scratch: int
    """The bytes that each thread needs for itself."""

    @property
    def flops(self) -> float:
        return sum(x.flops for x in self.sweeps)

    @property
    def nests(self) -> list[Nest]:
        return [*dict.fromkeys(x.nest for x in self.sweeps)]


def taken_operands(overwritable: Sequence[Sequence[int]], spent: Container[int]) -> dict[int, int]:
    """By result, the operand that it overwrites. Those in `spent` are no longer needed."""
    taken: dict[int, int] = {}
    for at, fitting in enumerate(overwritable):
        if free := [x for x in fitting if x in spent and x not in taken.values()]:
            taken[at] = free[0]
    return taken


def packed_strides(array: Info, order: Sequence[int] = ()) -> tuple[int, ...]:
    """Contiguous strides. `order` permutes the first axes that are over 1 long, outermost first."""
    shape = shape_of(array)
    axes = [*range(len(shape))]
    long = [axis for axis in axes if shape[axis] > 1]
    for place, chosen in zip(long, order, strict=False):
        axes[place] = long[chosen]
    strides, size = [0] * len(shape), DTYPE_BYTES[array.dtype]
    for axis in reversed(axes):
        strides[axis], size = size, size * shape[axis]
    return tuple(strides)


def expected_launch(plan: ArrayPlan) -> Launch:
    """The launch for row-major operands."""
    return launch_of(plan, tuple([packed_strides(x.info) for x in plan.operands]))


@lru_cache(_MOST_PLANS_CACHED)
def launch_of(plan: ArrayPlan, strides: tuple[tuple[int, ...], ...]) -> Launch:
    """Raises UnfitError if the plan cannot be one kernel, or an access would be out of bounds."""
    if any(0 in shape_of(node.info) for node in plan.nodes):
        raise UnfitError
    options, refusal = [], UnfitError()
    for unrolled in range(unrolled_axes(domain_of(plan.results) or ()) + 1):
        try:
            options.append(_Planner(plan, strides, _lowered(plan, unrolled)))
        except UnfitError as error:
            refusal = error
    if not options:
        raise UnfitError(refusal.node)
    return min(options, key=lambda x: sum(x.flops)).launch()


_lowered = lru_cache(16)(lowered)


class _Planner:
    def __init__(self, plan: ArrayPlan, strides: Strides, lowered: Lowered) -> None:
        self._plan, self._lowered, self._given = plan, lowered, strides
        self._operands = [x.info for x in plan.operands]
        groups: dict[object, list[Box]] = {}
        for box in lowered.boxes:
            groups.setdefault((box.body, box.scanned, self._copied(box)), []).append(box)
        order = self._loop_order()
        self._strides = self._all_strides(order)
        self._variants = [
            (nest, boxes, self._copied(group[0]))
            for group in groups.values()
            for nest, boxes in variants(
                collapsed(tabled(group, self._strides, _scan_last(order, group[0])))
            )
        ]
        self.flops = [
            sum(
                NestPricing(nest, x).flops(nest.body) * count
                for x, count in _counted(boxes.extents)
            )
            for nest, boxes, _ in self._variants
        ]

    def _copied(self, box: Box) -> int | None:
        (source, at), *others = box.elements
        is_copy = len(box.body.values) == len(others) == 1 and at == others[0].at
        return source if is_copy and 0 <= source < len(self._operands) else None

    def _all_strides(self, order: Sequence[int]) -> list[Sequence[int]]:
        is_changed = [*order] != sorted(order)
        results = [packed_strides(x, order if is_changed else ()) for x in self._plan.results]
        return [*self._given, *results, (_CONSTANT_BYTES,), (1,)]

    def _loop_order(self) -> list[int]:
        """Results follow their operands' order in memory, as in NumPy, where row-major is slow."""
        box = max(self._lowered.boxes, key=lambda x: np.prod([float(y.extent) for y in x.counters]))
        plain, results = [*range(len(box.starts))], self._plan.results
        if len(box.counters) > len(plain) or len(plain) == 1 or any(x.packed for x in results):
            return plain
        if len({len(long_axes(x)) for x in results}) > 1:
            return plain
        order = by_falling_stride(tabled([box], self._all_strides(plain), plain), plain)
        return plain if order[-1] == plain[-1] else order

    def launch(self) -> Launch:
        results, first = self._plan.results, len(self._operands)
        sweeps, parts, joins = [], 1, []
        for (nest, boxes, copied), flops in zip(self._variants, self.flops, strict=True):
            count, stores = tasks.tasks_worth(flops), boxes.body.stores
            is_whole, before = len(self._lowered.boxes) == 1, len(boxes.extents)
            elements = sum(x.elements for x in results)
            if is_whole and (split := tasks.in_parts(nest, boxes, count, elements)):
                boxes, numbers = split
                parts, joins = len(numbers), [nest.values[x.values[0]].function for x in stores]
                for store, result in zip(stores, results, strict=True):
                    boxes.offsets[:, store.access] += numbers * int(result.bytes)
            boxes = tasks.in_strips(nest, boxes) or boxes
            pieces = len(boxes.extents) // before
            boxes = tasks.shared_out(nest, boxes, max(1, count // pieces))
            if not tasks.lies_within(boxes, self._spans(parts)):
                raise UnfitError
            sweeps.append(Sweep(nest, tasks.table_of(boxes), flops, copied))
        strides = [tuple(x) for x in self._strides[first : first + len(results)]]
        overwritable = [
            [x for x in range(first) if parts == 1 and self._may_take(at, x)]
            for at in range(len(results))
        ]
        traffic = self._bytes_read() + (2 * parts - 1) * sum(x.bytes for x in results)
        return Launch(
            sweeps, self._constants(), strides, overwritable, parts, joins, traffic, self._scratch
        )

    def _spans(self, parts: int) -> list[tuple[int, int]]:
        spans = []
        for operand, strides in zip(self._operands, self._given, strict=True):
            ends = [(n - 1) * x for n, x in zip(shape_of(operand), strides, strict=True)]
            last = sum(x for x in ends if x > 0) + DTYPE_BYTES[operand.dtype]
            spans.append((sum(x for x in ends if x < 0), last))
        spans += [(0, parts * int(x.bytes)) for x in self._plan.results]
        return [*spans, (0, _CONSTANT_BYTES * len(self._lowered.constants)), (0, self._scratch)]

    @cached_property
    def _scratch(self) -> int:
        """The bytes of scratch that each thread needs. Scratch is the last of the arrays."""
        most = 0
        for _, boxes, _ in self._variants:
            _, after = reaches(boxes, range(boxes.extents.shape[1]))
            most = int(after[boxes.arrays == len(self._strides) - 1].max(initial=most))
        return most + -most % CACHE_LINE_BYTES

    def _may_take(self, result: int, operand: int) -> bool:
        new, old = self._plan.results[result], self._operands[operand]
        layouts = self._strides[len(self._operands) + result], self._given[operand]
        if (new.dims, new.dtype) != (old.dims, old.dtype):
            return False
        if any(a != b and n > 1 for a, b, n in zip(*layouts, shape_of(new), strict=True)):
            return False
        is_whole = len(self._lowered.boxes) == 1
        return all(
            # After a bad index, the reference kernels need the operands as they were.
            not any(x.form is Form.INDEX for x in nest.values)
            and tasks.may_share_memory(nest, boxes, operand, boxes.body.stores[result], is_whole)
            for nest, boxes, _ in self._variants
        )

    def _bytes_read(self) -> float:
        """Counts whole cache lines, and each only once, as a stencil's reads lie close together."""
        read = np.zeros(len(self._operands))
        for _, boxes, _ in self._variants:
            first, after = reaches(boxes, range(boxes.extents.shape[1]))
            iterations = np.where(boxes.strides, boxes.extents[:, None, :], 1).prod(
                axis=2, dtype=float
            )
            touched = np.minimum(after - first, iterations * CACHE_LINE_BYTES)
            for value in boxes.body.values:
                if value.form is Form.LOAD and value.inputs:
                    touched[:, value.access] = boxes.sizes * DTYPE_BYTES[value.dtype]
            for operand in range(len(read)):
                read[operand] += touched[boxes.arrays == operand].sum()
        spans = self._spans(1)[: len(read)]
        return float(np.minimum(read, [last - first for first, last in spans]).sum())

    def _constants(self) -> Any:
        table = np.zeros((len(self._lowered.constants) + 1, _CONSTANT_BYTES), np.uint8)
        for row, constant in zip(table, self._lowered.constants, strict=False):
            if isinstance(constant, OperandStride):
                constant = self._given[constant.operand][constant.axis]
            content = (np.int64(constant) if isinstance(constant, int) else constant).tobytes()
            row[: len(content)] = np.frombuffer(content, np.uint8)
        return table


def _scan_last(order: Sequence[int], box: Box) -> list[int]:
    return sorted(order, key=lambda counter: counter == box.scanned)


def _counted(rows: Any) -> list[tuple[tuple[int, ...], int]]:
    listed = [*map(tuple, rows.tolist())]
    return [(row, listed.count(row)) for row in dict.fromkeys(listed)]
