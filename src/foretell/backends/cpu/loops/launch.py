"""Compiles a loop for the variables at hand, and moves them in and out of native code."""

from __future__ import annotations

import ctypes
import math
import os
import struct
from collections.abc import Mapping
from functools import lru_cache, partial
from importlib import import_module
from itertools import islice
from typing import Any, NamedTuple

from foretell.backends.cpu import jit
from foretell.backends.cpu.assembly import Source
from foretell.backends.cpu.loops.bindings import Home
from foretell.backends.cpu.loops.control import generate
from foretell.backends.cpu.loops.counting import LARGEST_BOUND
from foretell.backends.cpu.loops.frame import (
    FUNCTION_NAME,
    PAGE,
    PYTHON_FUNCTIONS,
    SLOT_FORMATS,
    Entry,
    NativeSource,
)
from foretell.backends.cpu.loops.numbers import TYPE_OF, Type
from foretell.ir.blocks import For, While
from foretell.ir.info import CACHE_LINE_BYTES, INTEGER, ElementType, Info
from foretell.ops.claims import NOTABLE_BYTES, has_room
from foretell.ops.language.loops import LoopRange
from foretell.ops.operator import Context
from foretell.ops.values import ArrayValue, Value, describe, is_array, is_dense
from foretell.runtime.backend import NativeLoop, Outcome
from foretell.runtime.buffers import is_exclusive
from foretell.runtime.crowding import on_free_cores
from foretell.runtime.native_loops import changed_by, read_by
from foretell.support.lazy import np

# This kind of call keeps the GIL, and raises an exception that the function leaves set.
_PROTOTYPE = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
_PYTHON_ADDRESSES = [
    ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value for name in PYTHON_FUNCTIONS
]
_MOST_LOOPS_CACHED = 128
_LEAST_WORK_FOR_A_TEAM = 200_000
"""In nanoseconds. Waking the threads and stopping them again takes part of that."""


def load_compiler(loop: For | While) -> None:
    jit.vector_width()
    if any(info.has_elements for info in read_by(loop).values()):
        import_module("foretell.backends.cpu.loops.array_steps")


def compile_loop(
    loop: For | While,
    variables: Mapping[str, Value],
    counted: LoopRange | None,
    may_guess: bool,
    context: Context,
) -> NativeLoop | None:
    names = sorted(changed_by(loop) | read_by(loop).keys())
    entry = {name: _entry_of(variables[name]) for name in names if name in variables}
    native = generate(loop, entry, counted, jit.vector_width(), may_guess, threads_in(context))
    table = native and table_for(native, context)
    if not (native and table):
        return None
    launcher = Launcher(native, table, names, counted)
    if PAGE not in native.given:
        return launcher
    from foretell.backends.cpu.loops.recording import RecordingLoop

    return RecordingLoop(launcher, native.layouts, context)


def threads_in(context: Context) -> int:
    """The threads that native code may use. A team waits with calls that only POSIX has."""
    return context.settings.thread_count if os.name == "posix" else 1


def wants_a_team(native: NativeSource, iterations: float) -> bool:
    return native.threads > 1 and native.iteration_work * iterations >= _LEAST_WORK_FOR_A_TEAM


def _entry_of(value: Value) -> Entry:
    if not is_array(value) or value.array.flags.c_contiguous:
        return Entry(describe(value))
    return Entry(describe(value), value.array.strides)


class Table(NamedTuple):
    """The addresses of what a native function calls."""

    slots: tuple[int | None, ...]
    """The first slots of its frame."""
    kept_alive: Any = None


def table_for(native: NativeSource, context: Context) -> Table | None:
    """The table, or None if NumPy lacks a loop or SciPy would raise where Python cannot see."""
    loops = answer = None
    if native.signatures:
        from foretell.backends.cpu.nests.numpy_loops import addresses_of, may_raise
        from foretell.kernels.loops.nest import UnfitError

        try:
            loops = np.array([*map(addresses_of, native.signatures)], np.uintp)
        except UnfitError:
            return None
        if may_raise(native.signatures):
            return None
    if native.calls:
        from foretell.backends.cpu.loops import calls

        operators = [x.operator for x in native.calls]
        kernels = [on_free_cores(x, x.bind(context), context.settings) for x in operators]
        answer = partial(calls.answer, native.calls, kernels)
    address = 0 if loops is None else _address(loops)
    return Table((address, 0, id(answer), *_PYTHON_ADDRESSES), (loops, answer))


def loop_source(loop: For | While) -> str | None:
    """The LLVM IR for the types and shapes that the plan expects, if it knows enough of them."""
    entry: dict[str, Info] = read_by(loop)
    counted = LoopRange(1, 1, 1) if isinstance(loop, For) else None
    for name, info in entry.items():
        if info.is_scalar and info.element_type is ElementType.UNKNOWN:
            entry[name] = INTEGER
    native = generate(loop, {x: Entry(y) for x, y in entry.items()}, counted, jit.vector_width())
    return native and native.source.text


@lru_cache(_MOST_LOOPS_CACHED)
def _compiled(source: Source) -> Any:
    return jit.compile_function(source, FUNCTION_NAME, _PROTOTYPE)


class Launcher:
    """Calls a native loop. It keeps no state between calls, so threads may share it."""

    def __init__(
        self,
        native: NativeSource,
        table: Table,
        names: list[str],
        counted: LoopRange | None,
    ) -> None:
        self._native, self._table = native, table
        self._absent = [name for name in names if name not in native.given]
        homes = [
            x for x in native.given.values() if isinstance(x, Home) and x.name in native.changed
        ]
        self._large = [x.name for x in homes if x.bytes >= NOTABLE_BYTES]
        self._counter_type = counted and type(counted.first)
        self._function = _compiled(native.source)
        self._inputs = packing(native.input_types)
        self._outputs = [packing(way_out.types) for way_out in native.exits]
        slots = max(x.size for x in (self._inputs, *self._outputs)) // 8
        self._frame_type = ctypes.c_int64 * slots

    def accepts(self, variables: Mapping[str, Value], counted: LoopRange | None) -> bool:
        if counted:
            if self._native.counted not in (None, counted):
                return False
            extent = abs(counted.first) + max(abs(counted.step), 1) * counted.iterations
            if type(counted.first) is not self._counter_type or extent > LARGEST_BOUND:
                return False
        for name, content in self._native.given.items():
            value = variables.get(name)
            if isinstance(content, Home):
                if not _suits(value, content, is_copied=name in self._native.changed):
                    return False
            elif content is Type.EITHER:
                if type(value) not in (int, float):
                    return False
            elif value is None or (content and TYPE_OF.get(type(value)) is not content):
                return False
        for name, axis in self._native.pins:
            home: Any = self._native.given[name]
            if variables[name].shape[axis] != home.shape[axis]:
                return False
        return variables.keys().isdisjoint(self._absent) and self._has_room(variables)

    def _has_room(self, variables: Any) -> bool:
        copied = [x for x in self._large if not _is_own(variables, x)]
        size = self._native.home_bytes + self._native.scratch_bytes
        size += sum(variables[x].nbytes for x in copied)
        return size < NOTABLE_BYTES or has_room(size)

    def __call__(
        self, variables: dict[str, Value], counted: LoopRange | None, iteration: int
    ) -> Outcome:
        native = self._native
        inputs: list[Any] = [*self._table.slots]
        inputs += (*counted, iteration) if counted else ()
        lent: dict[int, Value] = {}
        for name, content in native.given.items():
            if isinstance(content, Home):
                is_changed = content.shape and name in native.changed
                if is_changed and not _is_own(variables, name):
                    variables[name] = variables[name].copy()
                inputs.append(address := _address(_array_in(variables[name])))
                inputs += variables[name].shape
                if is_changed:
                    lent[address] = variables[name]
            elif content is Type.EITHER:
                integral = type(variables[name]) is int
                inputs += float(variables[name]), variables[name] if integral else 0, integral
            elif content is not None:
                inputs.append(variables[name])
        frame = self._frame_type()
        self._inputs.pack_into(frame, 0, *inputs)
        homes = _aligned(native.home_bytes)
        self._run(frame, homes[1], counted.iterations - iteration if counted else math.inf)

        way_out = native.exits[frame[0]]
        slots = iter(self._outputs[frame[0]].unpack_from(frame)[1:])
        progress = {}
        for loop, count in way_out.counting:
            reached, *fields = islice(slots, count)
            progress[loop] = (LoopRange(*fields) if fields else None, reached)
        held = {name: [*islice(slots, form.slots)] for name, form in way_out.forms.items()}
        for name in native.changed:
            if name not in held or way_out.forms[name].content is not None:
                variables.pop(name, None)
        # Buffers that no variable has any more are freed before the others are copied out.
        lent = {x[0]: lent[x[0]] for x in held.values() if x and x[0] in lent}
        for name, form in way_out.forms.items():
            if form.optional and not held[name][-1]:
                variables.pop(name, None)
            elif form.content is not None:
                variables[name] = _value_of(form.content, held[name], lent, *homes)
        return Outcome(way_out.block, progress)

    def _run(self, frame: Any, homes: int, iterations: float) -> None:
        _kept_alive, scratch = _aligned(self._native.scratch_bytes)
        if not wants_a_team(self._native, iterations):
            self._function(frame, homes, scratch)
            return
        from foretell.backends.cpu.loops.team import with_team

        with_team(self._native.threads, frame, partial(self._function, frame, homes, scratch))


def _value_of(
    content: Type | Home, held: list[Any], lent: Mapping[int, Value], homes: Any, start: int
) -> Value:
    if isinstance(content, Type):
        integral = content is Type.EITHER and held[2]
        return bool(held[0]) if content is Type.BOOLEAN else held[int(integral)]
    if held[0] not in lent:
        whole: Any = np.ndarray(content.shape, content.dtype, homes, held[0] - start)
    elif content.open_axes:
        whole = _array_in(lent[held[0]])
    else:
        return lent[held[0]]
    lengths = dict(zip(content.open_axes, held[1:], strict=False))
    array = whole[(*[slice(lengths.get(at)) for at in range(whole.ndim)], ...)].copy()
    return array if content.is_matrix else ArrayValue(array)


def packing(types: tuple[str, ...]) -> struct.Struct:
    return struct.Struct("=" + "".join(SLOT_FORMATS[kind] for kind in types))


def _array_in(value: Value) -> Any:
    return value.array if is_array(value) else value


def _suits(value: Value, home: Home, *, is_copied: bool) -> bool:
    """Whether a value fits a home, lengths aside. One that `is_copied` becomes row-major."""
    if home.is_matrix:
        return is_dense(value) and value.size > 0
    if not is_array(value):
        return False
    array = value.array
    if array.dtype != home.dtype or array.ndim != len(home.shape):
        return False
    if not array.size and 0 not in home.shape:
        return False
    return array.strides == home.strides if home.strides else is_copied or array.flags.c_contiguous


def _is_own(variables: dict[str, Value], name: str) -> bool:
    value = variables.pop(name)
    is_own: bool = is_exclusive(value) and _array_in(value).flags.c_contiguous
    variables[name] = value
    return is_own


def _address(array: Any) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def _aligned(size: int) -> tuple[Any, int]:
    """Bytes aligned to a cache line, and their address. For none, NumPy is not imported."""
    if not size:
        return None, 0
    memory = np.empty(size + CACHE_LINE_BYTES, np.uint8)
    address = _address(memory)
    skipped = -address % CACHE_LINE_BYTES
    return memory[skipped:], address + skipped
