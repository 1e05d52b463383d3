"""A whole program on small dense inputs as one native function, with little Python around it.

The function is given NumPy's array objects and finds their cells itself, as asking Python for an
address takes longer than most such programs. It has no effects and writes to no input, so after a
side exit the caller can run the program from its start in the ordinary way.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

from foretell.backends.cpu import jit
from foretell.backends.cpu.assembly import Source
from foretell.backends.cpu.loops import numbers
from foretell.backends.cpu.loops.bindings import Binding, Bindings, Home
from foretell.backends.cpu.loops.border import Border
from foretell.backends.cpu.loops.code import Extent, LoopCode, UnsupportedError, in_whole_lines
from foretell.backends.cpu.loops.control import Learned, NestWriter, until_settled
from foretell.backends.cpu.loops.frame import FUNCTION_NAME, NativeSource
from foretell.backends.cpu.loops.launch import PYTHON_ADDRESSES, packing
from foretell.backends.cpu.loops.numbers import Number, Type
from foretell.backends.cpu.loops.views import View
from foretell.ir.blocks import For, all_blocks
from foretell.ir.info import Info
from foretell.ir.program import Function
from foretell.ops.values import Value
from foretell.runtime.instructions import CodeBlock
from foretell.runtime.native_loops import changed_by
from foretell.support.lazy import np

NativeProgram = Callable[..., tuple[Value, ...] | None]
"""Gives new values, or None after a side exit. It checks nothing: each matrix must be an aligned
C-contiguous float64 array with the planned number of cells."""

_ENTRY_NAME = "program"
_PROTOTYPE = ctypes.PYFUNCTYPE(None, ctypes.py_object)
_CELLS_OFFSET = object.__basicsize__
"""Of the pointer that `PyArray_DATA` reads, which is part of NumPy's binary interface."""
_LINE_BYTES = 64
_MOST_PROGRAMS_CACHED = 128

Shapes = Mapping[str, tuple[int, int]]


def compile_whole(main: Function, infos: Sequence[Info]) -> NativeProgram | None:
    """`main` is lowered, and has no fused kernels."""
    root = For(span=main.span, counter="", bounds=(), body=main.body)  # only to hold the body
    if not (_arrays_are_laid_out_as_expected() and changed_by(root).isdisjoint(main.parameters)):
        return None
    shapes = _result_shapes(main)

    def write(learned: Learned) -> NativeSource:
        code = LoopCode(jit.vector_width(), may_guess=True)
        border = _ProgramBorder(code, root)
        bindings = border.enter(dict(zip(main.parameters, infos, strict=True)), ())
        for name, shape in shapes.items():
            border.matrix(name, shape)
        return NestWriter(root, learned, code, border).write_once(bindings)

    native = until_settled(write)
    return native and _launcher(native, main, shapes)


def _result_shapes(main: Function) -> Shapes:
    blocks = [x for x in all_blocks(main.body) if isinstance(x, CodeBlock)]
    last = {name: x.info for block in blocks for name, x in block.stores if name in main.results}
    return {name: x.shape for name, x in last.items() if x.is_matrix and x.shape and x.cells}


class _ProgramBorder(Border):
    """Shapes are fixed, and a matrix's slot holds an array object."""

    def matrix(self, name: str, shape: tuple[int, int]) -> Home:
        field = self._code.value(f"getelementptr i8, ptr {self.input('ptr')}, i64 {_CELLS_OFFSET}")
        home = Home(name, shape)
        cells = self._code.value(f"load ptr, ptr {field}")
        self.homes.views[home] = View.packed(cells, *map(Extent.of, shape))
        return home

    def enter(self, entry: Mapping[str, Info], either: Container[str]) -> Bindings:
        bindings = super().enter(entry, either)
        if any(binding.value is None for binding in bindings.values()):
            raise UnsupportedError
        return bindings

    def _binding(self, name: str, actual: Info, planned: Info | None) -> Binding:
        if actual.is_matrix and not actual.sparse and actual.shape and actual.cells:
            return Binding(self.matrix(name, actual.shape))
        number = super()._binding(name, actual, planned).value
        if not isinstance(number, Number):
            return Binding(None)
        return Binding(number._replace(samples=numbers.varying(self._code)))


def _launcher(native: NativeSource, main: Function, shapes: Shapes) -> NativeProgram | None:
    """Each call has memory of its own, so threads may share it."""
    results = _result_expressions(native, main, shapes)
    if results is None:
        return None
    slots = max(map(len, [native.input_types, *[way_out.types for way_out in native.exits]]))
    cells = slots + _LINE_BYTES // 8 + in_whole_lines(native.home_cells) + native.scratch_cells
    given = [
        f"id(x{at})" if isinstance(content, Home) else f"x{at}"
        for at, content in enumerate(native.given.values())
    ]
    given += [f"id(y{at})" for at in range(len(shapes))]
    lines = [
        f"def launch({', '.join(f'x{at}' for at in range(len(native.given)))}):",
        f"memory = empty({cells})",
        *[f"y{at} = empty({shape})" for at, shape in enumerate(shapes.values())],
        f"pack(memory, 0, {', '.join([*map(str, PYTHON_ADDRESSES), *given])})",
        "function(memory)",
        "slots = unpack(memory)",
        f"return ({', '.join(results)},) if slots[0] == {len(native.exits) - 1} else None",
    ]
    scope: dict[str, Any] = {
        "empty": np.empty,
        "function": _compiled(_with_entry(native, slots)),
        "pack": packing(native.input_types).pack_into,
        "unpack": packing(native.exits[-1].types).unpack_from,
    }
    exec(compile("\n ".join(lines), "<foretell launcher>", "exec"), scope)
    launch: NativeProgram = scope.pop("launch")
    return launch


def _result_expressions(native: NativeSource, main: Function, shapes: Shapes) -> list[str] | None:
    expressions, at = {}, 1
    for name, form in native.exits[-1].forms.items():
        if form.optional:
            pass
        elif form.content is Type.EITHER:
            expressions[name] = f"slots[{at + 1} if slots[{at + 2}] else {at}]"
        elif isinstance(form.content, Type):
            expressions[name] = f"slots[{at}]" + " != 0" * (form.content is Type.BOOLEAN)
        elif name in shapes and form.content == Home(name, shapes[name]):
            expressions[name] = f"y{list(shapes).index(name)}"
        at += len(form.types)
    if not (main.results and expressions.keys() >= set(main.results)):
        return None
    return [expressions[name] for name in main.results]


def _with_entry(native: NativeSource, slots: int) -> Source:
    """Adds a function that divides one array into the frame, the homes and the scratch."""
    entry = f"""
define void @{_ENTRY_NAME}(ptr %array) nounwind {{
  %field = getelementptr i8, ptr %array, i64 {_CELLS_OFFSET}
  %frame = load ptr, ptr %field
  %start = ptrtoint ptr %frame to i64
  %past = add i64 %start, {8 * slots + _LINE_BYTES - 1}
  %line = and i64 %past, -{_LINE_BYTES}
  %homes = inttoptr i64 %line to ptr
  %scratch = getelementptr double, ptr %homes, i64 {in_whole_lines(native.home_cells)}
  call void @{FUNCTION_NAME}(ptr %frame, ptr %homes, ptr %scratch)
  ret void
}}
"""
    return native.source._replace(text=native.source.text + entry)


@lru_cache(_MOST_PROGRAMS_CACHED)
def _compiled(source: Source) -> Any:
    return jit.compile_function(source, _ENTRY_NAME, _PROTOTYPE)


@cache
def _arrays_are_laid_out_as_expected() -> bool:
    probe = np.empty(3)[1:]
    return bool(ctypes.c_void_p.from_address(id(probe) + _CELLS_OFFSET).value == probe.ctypes.data)
