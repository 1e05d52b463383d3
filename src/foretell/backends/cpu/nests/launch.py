"""Runs an array plan: it plans a launch for the operands' strides, and calls the compiled nests."""

from __future__ import annotations

import ctypes
import struct
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar

from foretell.backends.cpu import jit
from foretell.backends.cpu.nests.calling import (
    Compiled,
    Shared,
    address_reader,
    compiled,
    join_into_first_row,
)
from foretell.backends.cpu.nests.codegen import generate
from foretell.backends.cpu.nests.numpy_loops import may_raise
from foretell.backends.cpu.pool import POOL
from foretell.backends.reference import evaluate_arrays
from foretell.errors import ScriptError
from foretell.ir.info import CACHE_LINE_BYTES, Info
from foretell.kernels.cplan import ArrayPlan
from foretell.kernels.loops.launches import (
    Launch,
    Sweep,
    expected_launch,
    launch_of,
    taken_operands,
)
from foretell.kernels.loops.nest import Nest, UnfitError
from foretell.kernels.loops.plans import resized, shape_of, with_rows_of
from foretell.kernels.loops.tasks import threads_worth
from foretell.ops.claims import NOTABLE_BYTES, claim
from foretell.ops.core.elementwise import FUNCTIONS
from foretell.ops.operator import Context
from foretell.ops.values import ArrayValue, Value, describe
from foretell.support.lazy import np

_MOST_NESTS_CACHED = 512
_MOST_LAYOUTS_KEPT = 16
Ready = TypeVar("Ready")


@lru_cache(_MOST_NESTS_CACHED)
def _compiled(nest: Nest) -> Compiled:
    return compiled(generate(nest, jit.vector_width()))


def nest_source(plan: ArrayPlan) -> str:
    """The LLVM IR for row-major operands."""
    nests = expected_launch(plan).nests
    return "\n".join(generate(nest, jit.vector_width()).source.text for nest in nests)


class _Ready(NamedTuple):
    launch: Launch
    results: list[tuple[tuple[int, ...], Any, tuple[int, ...]]]
    """The shape, the dtype and the strides of each result."""
    compiled: list[Compiled]
    """The code of each sweep."""


class ArrayLauncher(ABC, Generic[Ready]):
    """The FusedKernel for one array plan in one program."""

    def __init__(self, plan: ArrayPlan, context: Context) -> None:
        self._plan = plan
        self._context = context
        self._threads = context.settings.thread_count
        self._address = address_reader()
        self._layouts: dict[object, Ready | None] = {}

    def __call__(self, *operands: Value) -> tuple[Value, ...]:
        return self.overwriting(operands, ())

    def overwriting(self, operands: Sequence[Value], spent: Collection[int]) -> tuple[Value, ...]:
        ready = self._ready_for(operands)
        results = None if ready is None else self._run(ready, [x.array for x in operands], spent)
        if results is None:
            plan = with_rows_of(self._plan, [shape_of(describe(x)) for x in operands])
            return evaluate_arrays(plan, operands, self._context)
        return tuple(map(ArrayValue, results))

    def _ready_for(self, operands: Sequence[Value]) -> Ready | None:
        if not all(type(x) is ArrayValue and x.array.dtype.isnative for x in operands):
            return None
        key = tuple([(x.array.shape, x.array.strides, x.array.dtype) for x in operands])
        try:
            return self._layouts[key]
        except KeyError:
            if len(self._layouts) >= _MOST_LAYOUTS_KEPT:
                self._layouts.clear()
        try:
            ready = self._prepared(
                self._sized([*map(describe, operands)]), tuple([x[1] for x in key])
            )
        except (UnfitError, ScriptError, RecursionError):
            ready = None  # the reference kernels give the result, or the error
        self._layouts[key] = ready
        return ready

    def _sized(self, infos: Sequence[Info]) -> ArrayPlan:
        plan, expected = self._plan, [x.info for x in self._plan.operands]
        if [(len(shape_of(x)), x.dtype) for x in infos] != [
            (len(shape_of(x)), x.dtype) for x in expected
        ]:
            raise UnfitError
        if [x.dims for x in infos] != [x.dims for x in expected]:
            plan = resized(plan, infos)
        return plan

    @abstractmethod
    def _prepared(self, plan: ArrayPlan, strides: tuple[tuple[int, ...], ...]) -> Ready:
        """Compiles for these strides. `plan` has the operands' sizes. May raise UnfitError."""

    @abstractmethod
    def _run(self, ready: Ready, arrays: list[Any], spent: Collection[int]) -> list[Any] | None:
        """The results, or None if the reference kernels must run instead."""


class NestLauncher(ArrayLauncher[_Ready]):
    def __init__(self, plan: ArrayPlan, context: Context) -> None:
        super().__init__(plan, context)
        self._pack = struct.Struct(f"q{len(plan.operands) + len(plan.outputs) + 4}P").pack

    def _prepared(self, plan: ArrayPlan, strides: tuple[tuple[int, ...], ...]) -> _Ready:
        launch = launch_of(plan, strides)
        layouts = zip(plan.results, launch.strides, strict=True)
        results = [(shape_of(x), np.dtype(x.dtype), own) for x, own in layouts]
        return _Ready(launch, results, [_compiled(x.nest) for x in launch.sweeps])

    def _run(self, ready: _Ready, arrays: list[Any], spent: Collection[int]) -> list[Any] | None:
        launch = ready.launch
        if any(may_raise(x.signatures) for x in ready.compiled):
            return None
        taken = taken_operands(launch.overwritable, spent) if spent else {}
        results = [
            arrays[taken[at]] if at in taken else _new_result(*layout, launch.parts)
            for at, layout in enumerate(ready.results)
        ]
        claim_for([x for at, x in enumerate(results) if at not in taken])
        touched = [*arrays, *results, launch.constants]
        for sweep, code in zip(launch.sweeps, ready.compiled, strict=True):
            is_idle = sweep.copies is not None and sweep.copies == taken.get(0)
            if not (is_idle or self._sweep(sweep, code, touched, launch.scratch)):
                return None
        if launch.parts == 1:
            return results
        for function, parts in zip(launch.joins, results, strict=True):
            join_into_first_row(FUNCTIONS[function].ufunc, parts)
        return [parts[0, ...].copy() for parts in results]

    def _sweep(self, sweep: Sweep, code: Compiled, arrays: list[Any], own: int) -> bool:
        """Runs a sweep, with `own` bytes of scratch per thread. False on an out-of-bounds index."""
        tables = [code.loops, sweep.tasks, *arrays]
        words, shared = [len(sweep.tasks), *map(self._address, tables)], Shared()
        threads, first = min(self._threads, len(sweep.tasks), threads_worth(sweep.flops)), 0
        if own:
            tables.append(np.empty(threads * own + CACHE_LINE_BYTES, np.uint8))
            first = self._address(tables[-1]) + -self._address(tables[-1]) % CACHE_LINE_BYTES

        def job(thread: int, _kept_alive: object = tables) -> None:
            code.native(self._pack(*words, first + thread * own), ctypes.addressof(shared))

        if threads == 1:
            job(0)
        else:
            POOL.run(job, threads)
        return not shared[1]


def claim_for(results: Sequence[Any]) -> None:
    """Claims memory for results that were just allocated, and so have no resident pages yet."""
    if (size := sum([x.nbytes for x in results])) >= NOTABLE_BYTES:
        claim(size)


def _new_result(shape: tuple[int, ...], dtype: Any, strides: tuple[int, ...], parts: int) -> Any:
    if parts > 1:
        return np.empty((parts, *shape), dtype)
    return np.ndarray(shape, dtype, strides=strides) if shape else np.empty((), dtype)
