"""Runs an array plan on the GPU: its kernels in order, and the calls that it leaves to CuPy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from foretell.backends.cuda.codegen import FAILURE_FLAG, KERNEL_NAME, Code, generate
from foretell.backends.cuda.compiling import compiled
from foretell.backends.cuda.library import DeclinedError, DeviceValue, cp
from foretell.backends.cuda.on_device import is_dense, packed
from foretell.backends.cuda.schedule import THREADS, Kernel, Layouts, Schedule, schedule_of
from foretell.backends.cuda.stages import LibraryCall
from foretell.kernels.cplan import INPUT, ArrayPlan
from foretell.kernels.loops.launches import packed_strides
from foretell.kernels.loops.nest import UnfitError
from foretell.kernels.loops.plans import role_of, shape_of
from foretell.ops.roles import Role

_MOST_PLANS_CACHED = 512
_MOST_LAYOUTS_KEPT = 16


class Written(NamedTuple):
    schedule: Schedule
    codes: dict[int, Code]
    """Each kernel's code, by its position among the calls."""

    @property
    def sources(self) -> list[str]:
        return [*dict.fromkeys(x.source for x in self.codes.values())]


@lru_cache(_MOST_PLANS_CACHED)
def written(plan: ArrayPlan, layouts: Layouts) -> Written | None:
    """A plan's schedule and code, or None if the GPU cannot run it."""
    try:
        schedule = schedule_of(plan, layouts)
        kernels = {at: x for at, x in enumerate(schedule.calls) if isinstance(x, Kernel)}
        return Written(schedule, {at: generate(schedule, x) for at, x in kernels.items()})
    except UnfitError:
        return None


def expected(plan: ArrayPlan) -> Written | None:
    """The code for row-major operands, and numbers that come from this process."""
    return written(plan, tuple([packed_strides(x.info) or None for x in plan.operands]))


def layouts_of(operands: Sequence[DeviceValue]) -> Layouts:
    return tuple([x.strides if is_dense(x) else None for x in operands])


class Launcher:
    """Runs one array plan. The operands must have the plan's shapes and dtypes."""

    def __init__(self, plan: ArrayPlan) -> None:
        self._plan = plan
        self._operands = [at for at, node in enumerate(plan.nodes) if node.op == INPUT]
        self._known: dict[Layouts, Written | None] = {}

    def __call__(self, *operands: DeviceValue) -> list[DeviceValue]:
        layouts = layouts_of(operands)
        if (found := self._known.get(layouts)) is None:
            if len(self._known) >= _MOST_LAYOUTS_KEPT:
                self._known.clear()
            found = self._known[layouts] = written(self._plan, layouts)
        if found is None:
            raise DeclinedError
        schedule, arrays = found.schedule, dict(zip(self._operands, operands, strict=True))
        for at, call in enumerate(schedule.calls):
            if isinstance(call, LibraryCall):
                arrays[call.outputs[0]] = packed(self._by_cupy(call, arrays))
            else:
                _launch(schedule, call, found.codes[at], arrays)
            for spent in [*self._spent(schedule, at)]:
                del arrays[spent]
        if FAILURE_FLAG in arrays and arrays[FAILURE_FLAG].item():
            raise DeclinedError
        return [arrays[at] for at in self._plan.outputs]

    def _spent(self, schedule: Schedule, at: int) -> Iterator[int]:
        for array in set(schedule.calls[at].inputs).difference(self._plan.outputs):
            if not any(array in later.inputs for later in schedule.calls[at + 1 :]):
                yield array

    def _by_cupy(self, call: LibraryCall, arrays: dict[int, DeviceValue]) -> DeviceValue:
        node = self._plan.nodes[call.outputs[0]]
        given = [arrays[at].transpose(x) for at, x in zip(call.inputs, call.orders, strict=True)]
        if role_of(node) is Role.MATMUL:
            return cp.matmul(*given)
        return cp.cumsum(*given, self._plan.infos_for(node)[2].value, node.info.dtype)


def _launch(schedule: Schedule, kernel: Kernel, code: Code, arrays: dict[int, DeviceValue]) -> None:
    for at in kernel.outputs:
        if at not in arrays:  # another box's kernel may have allocated it
            arrays[at] = cp.empty(shape_of(schedule.arrays[at]), schedule.arrays[at].dtype)
    if code.may_fail and FAILURE_FLAG not in arrays:
        arrays[FAILURE_FLAG] = cp.zeros((), "int32")
    function = compiled(code.source, KERNEL_NAME)
    for blocks, arguments in zip(kernel.blocks.tolist(), code.arguments, strict=True):
        function((blocks,), (THREADS,), [arrays[x] if type(x) is int else x for x in arguments])
