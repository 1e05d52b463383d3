"""Compiles a loop for the variables at hand, and moves them in and out of native code."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any

from foretell.backends.cpu import jit
from foretell.backends.cpu.assembly import Source
from foretell.backends.cpu.loops.bindings import Form, Home
from foretell.backends.cpu.loops.control import generate
from foretell.backends.cpu.loops.counting import LARGEST_BOUND
from foretell.backends.cpu.loops.frame import (
    FUNCTION_NAME,
    PYTHON_FUNCTIONS,
    SLOT_FORMATS,
    NativeSource,
    is_usable_matrix,
)
from foretell.backends.cpu.loops.numbers import TYPE_OF, Type
from foretell.ir.blocks import For, While
from foretell.ir.info import INTEGER, Element, Info
from foretell.ops.language.loops import LoopRange
from foretell.ops.values import Value, describe
from foretell.runtime.backend import Outcome
from foretell.runtime.buffers import is_exclusive
from foretell.runtime.native_loops import changed_by, read_by
from foretell.support.lazy import np

# This kind of call keeps the GIL, and raises an exception that the function leaves set.
_PROTOTYPE = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
PYTHON_ADDRESSES = [
    ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value for name in PYTHON_FUNCTIONS
]
_MOST_LOOPS_CACHED = 128
_CELLS_IN_A_LINE = 8


def load_compiler() -> None:
    jit.vector_width()


def compile_loop(
    loop: For | While, variables: Mapping[str, Value], counted: LoopRange | None, may_guess: bool
) -> Launcher | None:
    names = sorted(changed_by(loop) | read_by(loop).keys())
    entry = {name: describe(variables[name]) for name in names if name in variables}
    native = generate(loop, entry, counted, jit.vector_width(), may_guess)
    return native and Launcher(native, names, counted)


def loop_source(loop: For | While) -> str | None:
    """The LLVM IR for the types and shapes that the plan expects, if it knows enough of them."""
    entry: dict[str, Info] = read_by(loop)
    counted = LoopRange(1, 1, 1) if isinstance(loop, For) else None
    for name, info in entry.items():
        if info.is_scalar and info.element is Element.UNKNOWN:
            entry[name] = INTEGER
    native = generate(loop, entry, counted, jit.vector_width())
    return native and native.source.text


@lru_cache(_MOST_LOOPS_CACHED)
def _compiled(source: Source) -> Any:
    return jit.compile_function(source, FUNCTION_NAME, _PROTOTYPE)


class Launcher:
    """It keeps nothing of a call, so threads may share it."""

    def __init__(self, native: NativeSource, names: list[str], counted: LoopRange | None) -> None:
        self._native = native
        self._absent = [name for name in names if name not in native.given]
        self._counter_type = counted and type(counted.first)
        self._function = _compiled(native.source)
        self._inputs = packing(native.input_types)
        self._outputs = [packing(way_out.types) for way_out in native.exits]
        slots = max(x.size for x in (self._inputs, *self._outputs)) // 8
        self._frame_type = ctypes.c_int64 * slots

    def accepts(self, variables: Mapping[str, Value], counted: LoopRange | None) -> bool:
        if counted:
            extent = max(abs(counted.step), 1) * counted.trips
            if type(counted.first) is not self._counter_type or extent > LARGEST_BOUND:
                return False
        for name, content in self._native.given.items():
            value = variables.get(name)
            if isinstance(content, Home):
                if not is_usable_matrix(value):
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
        return variables.keys().isdisjoint(self._absent)

    def __call__(
        self, variables: dict[str, Value], counted: LoopRange | None, trip: int
    ) -> Outcome:
        native = self._native
        inputs: list[Any] = [*PYTHON_ADDRESSES, *((*counted, trip) if counted else ())]
        for name, content in native.given.items():
            if isinstance(content, Home):
                if name in native.changed:
                    _make_exclusive(variables, name)
                inputs += _address(variables[name]), *variables[name].shape
            elif content is Type.EITHER:
                integral = type(variables[name]) is int
                inputs += float(variables[name]), variables[name] if integral else 0, integral
            elif content is not None:
                inputs.append(variables[name])
        frame = self._frame_type()
        self._inputs.pack_into(frame, 0, *inputs)
        memory, homes = _aligned(native.home_cells + native.scratch_cells)
        self._function(frame, homes, homes + 8 * native.home_cells)

        way_out = native.exits[frame[0]]
        slots = iter(self._outputs[frame[0]].unpack_from(frame)[1:])
        progress = {}
        for loop, count in way_out.counting:
            reached, *fields = islice(slots, count)
            progress[loop] = (LoopRange(*fields) if fields else None, reached)
        for name in native.changed - way_out.forms.keys():
            variables.pop(name, None)
        for name, form in way_out.forms.items():
            self._restore(variables, name, form, slots, memory)
        return Outcome(way_out.block, progress)

    def _restore(
        self, variables: dict[str, Value], name: str, form: Form, slots: Iterator[Any], memory: Any
    ) -> None:
        held, content = list(islice(slots, len(form.types))), form.content
        if form.optional and not held[-1]:
            variables.pop(name, None)
        elif isinstance(content, Type):
            integral = content is Type.EITHER and held[2]
            variables[name] = bool(held[0]) if content is Type.BOOLEAN else held[int(integral)]
        elif content is not None and content in self._native.home_offsets:
            start, (rows, cols) = self._native.home_offsets[content], content.shape
            variables[name] = memory[start : start + rows * cols].reshape(rows, cols).copy()


def packing(types: tuple[str, ...]) -> struct.Struct:
    return struct.Struct("=" + "".join(SLOT_FORMATS[kind] for kind in types))


def _make_exclusive(variables: dict[str, Value], name: str) -> None:
    matrix = variables.pop(name)
    variables[name] = matrix if is_exclusive(matrix) else matrix.copy()


def _address(array: Any) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def _aligned(cells: int) -> tuple[Any, int]:
    """Memory that starts on a cache line, and its address. Scalar code needs none, nor NumPy."""
    if not cells:
        return None, 0
    memory = np.empty(cells + _CELLS_IN_A_LINE)
    address = _address(memory)
    skipped = -(address // 8) % _CELLS_IN_A_LINE
    return memory[skipped:], address + 8 * skipped
