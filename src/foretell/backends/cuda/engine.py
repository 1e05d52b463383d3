"""Runs instructions on the GPU, within a budget of its memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from threading import Lock
from weakref import WeakSet

from foretell import catalog
from foretell.backends.blocks.engine import operation_of
from foretell.backends.cuda.forms import Run, form_for
from foretell.backends.cuda.library import (
    DeclinedError,
    DeviceValue,
    cp,
    is_from_math_library,
    reporting_failures,
    require_gpu,
)
from foretell.backends.cuda.on_device import OnDevice, is_dense, packed
from foretell.errors import ScriptError
from foretell.ir.info import Info
from foretell.ops.values import Value, describe, is_scalar
from foretell.runtime.instructions import Instruction
from foretell.runtime.profiler import device_clock
from foretell.settings import Settings

_MOST_FORMS = 32
_MILLISECOND = 1e-3


class Engine:
    def __init__(self, settings: Settings) -> None:
        require_gpu()
        self._strict_math = settings.strict_math
        self._pool = cp.cuda.MemoryPool()
        # The default pool's limit is the user's, from CUPY_GPU_MEMORY_LIMIT. Zero means none.
        limits = settings.gpu_memory, cp.get_default_memory_pool().get_limit()
        self._pool.set_limit(size=min(filter(None, limits), default=0))
        self._residents: WeakSet[OnDevice] = WeakSet()
        self._lock = Lock()

    def mirrored(self, value: Value) -> OnDevice:
        return OnDevice(here=value)

    def forms_for(self, instruction: Instruction) -> Callable[[Sequence[Value]], Run | None]:
        operator = None if instruction.fusion else catalog.operator(instruction.opcode)
        if operator and not (operator.fusion or operator.role):
            return partial(self._kernel, instruction)
        known: dict[object, Run | None] = {}
        has_attributes = bool(operator and operator.role)

        def by_shapes(operands: Sequence[Value]) -> Run | None:
            key = tuple([_signature(x, has_attributes) for x in operands])
            try:
                return known[key]
            except KeyError:
                if len(known) >= _MOST_FORMS:
                    known.clear()
            run = known[key] = self._kernel(instruction, operands)
            return run

        return by_shapes

    def _kernel(self, instruction: Instruction, operands: Sequence[Value]) -> Run | None:
        try:
            operation = operation_of(instruction, [describe(x) for x in operands])
        except ScriptError:  # the CPU's kernel reports it
            return None
        run = form_for(operation, strict_math=self._strict_math)
        if run is None:
            return None
        operator = None if instruction.fusion else catalog.operator(instruction.opcode)

        def on_device(*given: Value) -> Value:
            values = [self._there(x) for x in given]
            if operator and not operator.self_checking:
                values = [operator.converted(at, x) for at, x in enumerate(values)]
            if isinstance(result := run(*values), tuple):
                return tuple(map(self._wrapped, result, operation.results))
            return self._wrapped(result, operation.results[0], instruction.opcode == "<view>")

        return partial(self._attempt, on_device)

    def uploaded(self, value: Value) -> Value:
        if isinstance(value, OnDevice) and value.there is None and value.info.elements:
            self._attempt(self._there, value)
        return value

    def _there(self, value: Value) -> DeviceValue:
        if not isinstance(value, OnDevice):
            return value
        if value.there is None:
            self._note(value)
        return value.on_device()

    def _wrapped(self, result: DeviceValue, info: Info, is_view: bool = False) -> Value:
        if is_scalar(result):
            return result
        is_packed = info.is_matrix and is_dense(result) and not is_view
        made = OnDevice(there=packed(result) if is_packed else result, is_array=info.is_array)
        self._note(made)
        return made

    def _note(self, resident: OnDevice) -> None:
        with self._lock:
            self._residents.add(resident)

    @reporting_failures()
    def _attempt(self, run: Run, *operands: Value) -> Value:
        """The result of `run`, or NotImplemented if the CPU must run it instead."""
        while True:
            try:
                with cp.cuda.using_allocator(self._pool.malloc):
                    return self._timed(run, operands) if device_clock.is_on else run(*operands)
            except DeclinedError:
                return NotImplemented
            except cp.cuda.memory.OutOfMemoryError:
                pass  # leave the handler, so that the traceback frees the attempt's arrays
            except RuntimeError as error:
                if is_from_math_library(error):
                    return NotImplemented
                raise
            with self._lock:
                idle = [x for x in self._residents if x.there is not None and x not in operands]
            if not idle:
                return NotImplemented
            max(idle, key=lambda x: (x.here is not None, x.info.bytes)).evict()

    def _timed(self, run: Run, operands: Sequence[Value]) -> Value:
        start, end = cp.cuda.Event(), cp.cuda.Event()
        start.record()
        result = run(*operands)
        end.record()
        end.synchronize()
        seconds = cp.cuda.get_elapsed_time(start, end) * _MILLISECOND
        device_clock.add(seconds, self._pool.used_bytes())
        return result

    @reporting_failures()
    def wait(self) -> None:
        cp.cuda.get_current_stream().synchronize()

    def release(self) -> None:
        self._pool.free_all_blocks()


def _signature(value: Value, is_attribute: bool) -> object:
    """All that a form depends on in an operand, as a cache key."""
    if isinstance(value, OnDevice):
        return value.shape, value.info.dtype, value.info.sparse
    if is_scalar(value):
        return type(value), value if is_attribute else None
    return type(value), getattr(value, "shape", None), getattr(value, "dtype", None)
