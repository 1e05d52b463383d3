"""A kernel as CUDA C. The source holds only generated names and numbers.

Extents, offsets and strides are parameters, unless they are small. So one compiled kernel serves
most sizes, and all boxes with one body.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from foretell.backends.cuda.elementwise import FAILED, applied, cast, literal
from foretell.backends.cuda.schedule import (
    SHARED_BYTES,
    THREADS,
    Kernel,
    Loops,
    Schedule,
    accumulated_as,
)
from foretell.kernels.loops.functions import identity_of, kind_of
from foretell.kernels.loops.nest import Form, Store, UnfitError, Value
from foretell.support.lazy import np

KERNEL_NAME = "fused"
FAILURE_FLAG = -1
"""The array number of an int32 that a kernel sets where NumPy would raise an error."""

_LARGEST_SIZE_IN_THE_CODE = 16
_MOST_PARAMETERS = 2000
"""CUDA allows a kernel 32 kB of parameters."""


class Code(NamedTuple):
    source: str
    arguments: list[tuple[Any, ...]]
    """The arguments for each box. A Python int stands for the array or operand with that number."""
    may_fail: bool


def generate(schedule: Schedule, kernel: Kernel) -> Code:
    """Raises UnfitError for a function that has no code."""
    parameters = _Parameters(kernel)
    rows, tile = parameters.own("rows", kernel.rows), parameters.own("tile", [kernel.tile])
    stages = [_StageWriter(schedule, kernel, x, parameters).lines() for x in kernel.stages]
    waits = ["__syncthreads();"] * (len(stages) > 1)
    body = [f"__shared__ complex128 shared[{SHARED_BYTES // 16}];"] * bool(kernel.shared)
    body += _block(
        f"for (int64 first = blockIdx.x * {tile}; first < {rows}; first += gridDim.x * {tile})",
        f"const int64 last = first + {tile} < {rows} ? first + {tile} : {rows};",
        *[line for stage in stages for line in (*stage, *waits)],
    )
    if may_fail := any(FAILED in line for line in body):
        parameters.add("int32*", [FAILURE_FLAG], FAILED)
    if len(parameters.columns) > _MOST_PARAMETERS:
        raise UnfitError
    listed = ",\n".join(f"    {x}" for x in parameters.columns)
    head = f'extern "C" __global__ void __launch_bounds__(THREADS) {KERNEL_NAME}(\n{listed})'
    arguments = [*zip(*parameters.columns.values(), strict=True)]
    return Code("\n".join(_block(head, *body)) + "\n", arguments, may_fail)


def _block(head: str, *lines: str) -> list[str]:
    return [f"{head} {{", *[f"  {line}" for line in lines], "}"]


class _Parameters:
    """A kernel's parameters, with a value for each box. Those with equal values are merged."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._names: dict[object, str] = {}
        self.columns: dict[str, list[Any]] = {}
        """Each parameter's values, by its declaration."""

    def add(self, kind: str, values: Sequence[Any], name: str) -> str:
        self.columns[f"{kind} {name}"] = [*values] * (len(self._kernel.rows) // len(values))
        return name

    def _shared(self, kind: str, values: Sequence[Any], letter: str) -> str:
        key = kind, *[x if isinstance(x, int) else x.tobytes() for x in values]
        if key not in self._names:
            self._names[key] = self.add(kind, values, f"{letter}{len(self._names)}")
        return self._names[key]

    def own(self, name: str, sizes: Iterable[int]) -> str:
        return self.add("int64", [*map(np.int64, sizes)], name)

    def size(self, sizes: Iterable[int]) -> str:
        first, *others = values = [*map(np.int64, sizes)]
        if abs(first) <= _LARGEST_SIZE_IN_THE_CODE and all(x == first for x in others):
            return str(first)
        return self._shared("int64", values, "n")

    def number(self, dtype: str, sources: Sequence[Any]) -> str:
        return self._shared(dtype, sources, "k")

    def array(self, arrays: Sequence[int]) -> str:
        is_written = arrays[0] in self._kernel.outputs
        return self._shared("char*" if is_written else "const char* __restrict__", arrays, "a")


class _StageWriter:
    def __init__(
        self, schedule: Schedule, kernel: Kernel, loops: Loops, parameters: _Parameters
    ) -> None:
        self._schedule, self._kernel, self._loops = schedule, kernel, loops
        self._parameters, self._size = parameters, parameters.size
        self._boxes, self._body = loops.boxes, loops.boxes.body
        self._carried = {
            at: accumulated_as(x) if x.form is Form.REDUCE else x.dtype
            for at, x in enumerate(self._body.values)
            if x.form in (Form.REDUCE, Form.SCAN)
        }
        """The dtype of each value that is carried from one term to the next."""

    def lines(self) -> list[str]:
        loops, lanes, groups = self._loops, self._loops.lanes, THREADS // self._loops.lanes
        start, stop = self._range(loops.point_counts, is_tiled=not loops.is_total)
        values = [self._statement(at, x) for at, x in enumerate(self._body.values)]
        stores = [self._store(x) for x in self._body.stores]
        counters = self._counters("point", loops.points)
        if lanes == 1:
            inner = values + stores
            if loops.terms:
                inner = [*self._starts(), *self._over_terms(inner if loops.is_scan else values)]
                inner += stores * (not loops.is_scan)
            head = f"for (int64 point = {start} + threadIdx.x; point < {stop}; point += THREADS)"
            return _block(head, *counters, *inner)
        group, lane = f"threadIdx.x / {lanes}", f"threadIdx.x % {lanes}"
        if not loops.lanes_are_adjacent:
            group, lane = f"threadIdx.x % {groups}", f"threadIdx.x / {groups}"
        bits = f"1, {lanes}" if loops.lanes_are_adjacent else f"{groups}, THREADS"
        # Every thread runs every iteration, as lanes exchange values.
        return _block(
            f"for (int64 base = {start}; base < {stop}; base += {groups})",
            f"const int64 point = base + {group}, lane = {lane};",
            *counters,
            *self._starts(),
            *_block(f"if (point < {stop})", *self._over_terms(values)),
            *[f"v{at} = across_lanes<{bits}>(v{at}, join{at});" for at in self._carried],
            *_block(f"if (point < {stop} && lane == 0)", *stores),
        )

    def _range(self, counts: Any, *, is_tiled: bool) -> tuple[str, str]:
        if not is_tiled:
            return "0", self._size(counts)
        each = self._size(counts // self._kernel.rows)
        return _times("first", each), _times("last", each)

    def _counters(self, flat: str, counters: Sequence[int]) -> list[str]:
        """Lines that compute the counters from their flat, row-major position."""
        lines = []
        for counter in counters[:0:-1]:
            extent, rest = self._size(self._boxes.extents[:, counter]), f"above{counter}"
            lines.append(
                f"const int64 {rest} = {flat} / {extent}, c{counter} = {flat} - {rest} * {extent};"
            )
            flat = rest
        return lines + [f"const int64 c{counter} = {flat};" for counter in counters[:1]]

    def _starts(self) -> list[str]:
        lines = []
        for at, dtype in self._carried.items():
            value = self._body.values[at]
            start = identity_of(value.function, dtype) if value.form is Form.REDUCE else 0
            joined = applied(value.function, ["x", "y"], [dtype, dtype], dtype)
            lines.append(f"{dtype} v{at} = {literal(start, dtype)};")
            lines.append(f"const auto join{at} = []({dtype} x, {dtype} y) {{ return {joined}; }};")
        return lines

    def _over_terms(self, lines: Sequence[str]) -> list[str]:
        loops = self._loops
        start, stop = self._range(loops.term_counts, is_tiled=loops.is_total)
        start += " + lane" * (loops.lanes > 1)
        counters = [line for x in loops.terms for line in self._counters("term", x)]
        head = f"for (int64 term = {start}; term < {stop}; term += {loops.lanes})"
        return _block(head, *counters, *lines)

    def _statement(self, at: int, value: Value) -> str:
        names = [f"v{x}" for x in value.inputs]
        if value.form is Form.REDUCE:
            return f"v{at} = join{at}(v{at}, {cast(names[0], value.dtype, self._carried[at])});"
        if value.form is Form.SCAN:
            return f"v{at} = {names[1]} == 0 ? {names[0]} : join{at}(v{at}, {names[0]});"
        return f"const {value.dtype} v{at} = {self._expression(value, names)};"

    def _expression(self, value: Value, names: Sequence[str]) -> str:
        inputs = [self._body.values[x] for x in value.inputs]
        match value.form:
            case Form.LOAD if value.access is not None:
                sources = self._loops.sources[value.access]
                if not isinstance(sources[0], int) or sources[0] in self._schedule.numbers:
                    return self._parameters.number(value.dtype, sources)
                return f"*(const {value.dtype}*)({self._address(value.access, names)})"
            case Form.POSITION if value.access is not None:
                return self._offset(value.access)
            case Form.LITERAL:
                return literal(value.number, value.dtype)
            case Form.CAST:
                return cast(names[0], inputs[0].dtype, value.dtype)
            case Form.INDEX:
                return f"bytes_along({', '.join(names)}, {FAILED})"
            case Form.APPLY:
                return self._applied(value, inputs, names)
        raise UnfitError

    def _applied(self, value: Value, inputs: Sequence[Value], names: Sequence[str]) -> str:
        function, dtypes, last = value.function, [x.dtype for x in inputs], inputs[-1]
        if function == "power" and last.form is Form.LITERAL:
            if last.number in (0.5, 2):  # as in NumPy, where -0.0 and -inf show the difference
                function = "sqrt" if last.number == 0.5 else "square"
                return applied(function, names[:1], dtypes[:1], value.dtype)
            if kind_of(last.dtype) == "i":  # it is not negative, so nothing can fail
                return f"{value.dtype}(whole_power({', '.join(names)}))"
        return applied(function, names, dtypes, value.dtype)

    def _offset(self, access: int, others: Sequence[str] = ()) -> str:
        strides = self._boxes.strides[:, access].T
        terms = [_times(f"c{at}", self._size(x)) for at, x in enumerate(strides) if x.any()]
        terms += [*others, self._size(self._boxes.offsets[:, access])]
        return " + ".join(x for x in terms if x != "0") or "0"

    def _address(self, access: int, picks: Sequence[str] = ()) -> str:
        arrays, offset = self._loops.sources[access], self._offset(access, picks)
        if (start := self._kernel.shared.get(arrays[0])) is None:
            return f"{self._parameters.array(arrays)} + ({offset})"
        width = self._size(int(self._schedule.arrays[arrays[0]].bytes) // self._kernel.rows)
        return f"(char*)shared + ({self._size([start])} + {offset} - first * {width})"

    def _store(self, store: Store) -> str:
        (at,), array = store.values, self._loops.sources[store.access][0]
        given = self._carried.get(at, self._body.values[at].dtype)
        if not self._loops.is_total:
            wanted = self._schedule.arrays[array].dtype
            return f"*({wanted}*)({self._address(store.access)}) = {cast(f'v{at}', given, wanted)};"
        parts = self._parameters.array([self._kernel.parts[array]])
        points = self._size(self._loops.point_counts)
        part = f"(({given}*){parts})[int64(blockIdx.x) * {points} + point]"
        return f"{part} = first == blockIdx.x * tile ? v{at} : join{at}({part}, v{at});"


def _times(name: str, factor: str) -> str:
    return name if factor == "1" else f"{name} * {factor}"
