"""A whole program on small dense inputs as one native function, with little Python around it.

The function is given NumPy's array objects and finds their elements itself, as asking Python for an
address takes longer than most such programs. It has no effects and writes to no input, so after a
side exit the caller can run the program from its start in the ordinary way.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import Any

from foretell.backends.cpu import jit
from foretell.backends.cpu.assembly import Source
from foretell.backends.cpu.loops import numbers
from foretell.backends.cpu.loops.bindings import Bindings, Home
from foretell.backends.cpu.loops.border import Border, home_for
from foretell.backends.cpu.loops.code import Extent, LoopCode, UnsupportedError
from foretell.backends.cpu.loops.control import NestWriter, until_settled
from foretell.backends.cpu.loops.frame import FUNCTION_NAME, Entry, NativeSource
from foretell.backends.cpu.loops.launch import (
    packing,
    table_for,
    threads_in,
    wants_a_team,
)
from foretell.backends.cpu.loops.looping import LoopHeads
from foretell.backends.cpu.loops.numbers import Number, Type
from foretell.ir.blocks import For, all_blocks
from foretell.ir.info import CACHE_LINE_BYTES, Info
from foretell.ir.program import Function
from foretell.ops.operator import Context
from foretell.runtime.instructions import CodeBlock
from foretell.runtime.native_loops import MOST_ELEMENTS, changed_by
from foretell.settings import visible_cpus
from foretell.support.lazy import np

NativeProgram = Callable[..., tuple[Any, ...] | None]
"""Takes scalars and NumPy's arrays, and gives new ones, or None after a side exit. It does not
check that each array has the planned dtype and number of elements."""

_ENTRY_NAME = "program"
_PROTOTYPE = ctypes.PYFUNCTYPE(None, ctypes.py_object)
_ELEMENTS_OFFSET = object.__basicsize__
"""The offset of the pointer that `PyArray_DATA` reads, which is part of NumPy's ABI."""
_MOST_PROGRAMS_CACHED = 128


def compile_whole(main: Function, infos: Sequence[Info], context: Context) -> NativeProgram | None:
    """`main` is lowered, and has no fused kernels. Only the executor limits BLAS's threads."""
    root = For(span=main.span, counter="", bounds=(), body=main.body)  # only to hold the body
    if not (_arrays_are_laid_out_as_expected() and changed_by(root).isdisjoint(main.parameters)):
        return None
    homes, threads = _result_homes(main), context.settings.thread_count

    def write(heads: LoopHeads) -> NativeSource:
        code = LoopCode(jit.vector_width(), may_guess=True, threads=threads_in(context))
        border = _ProgramBorder(code, root, calls=threads >= visible_cpus())
        bindings = border.enter(dict(zip(main.parameters, map(Entry, infos), strict=True)), ())
        for home in homes:
            border.add_result(home)
        return NestWriter(root, heads, code, border).write_once(bindings)

    native = until_settled(write)
    return native and _launcher(native, main, homes, context)


def _result_homes(main: Function) -> list[Home]:
    blocks = [x for x in all_blocks(main.body) if isinstance(x, CodeBlock)]
    last = {name: x.info for block in blocks for name, x in block.stores if name in main.results}
    return [home for name, info in last.items() if (home := home_for(name, info))]


class _ProgramBorder(Border):
    """The entry and exits of a whole program: shapes are fixed, and slots hold array objects."""

    resumes = False

    def add_result(self, home: Home) -> None:
        self.homes.provide(home, self._address(), self._extents(home, None), may_move=False)

    def enter(self, entry: Mapping[str, Entry], either: Container[str]) -> Bindings:
        bindings = super().enter(entry, either)
        if any(binding.value is None for binding in bindings.values()):
            raise UnsupportedError
        return bindings

    def number(self, sample: float) -> Number:
        return super().number(sample)._replace(samples=numbers.varying(self._code))

    def _address(self) -> str:
        field = self._code.value(
            f"getelementptr i8, ptr {self.input('ptr')}, i64 {_ELEMENTS_OFFSET}"
        )
        return self._code.value(f"load ptr, ptr {field}")

    def _extents(self, home: Home, planned: Info | None) -> tuple[Extent, ...]:
        return tuple(map(Extent.of, home.shape))


def _launcher(
    native: NativeSource, main: Function, homes: list[Home], context: Context
) -> NativeProgram | None:
    """Generates the Python caller. Each call has its own memory, so threads may share it."""
    results, table = _result_expressions(native, main, homes), table_for(native, context)
    if results is None or table is None:
        return None
    slots = max(map(len, [native.input_types, *[way_out.types for way_out in native.exits]]))
    words = slots + (CACHE_LINE_BYTES + native.home_bytes + native.scratch_bytes) // 8
    arrays = {f"x{at}": x for at, x in enumerate(native.given.values()) if isinstance(x, Home)}
    names = [f"x{at}" for at in range(len(native.given))]
    given = [f"id({x})" if x in arrays else x for x in names]
    given += [f"id(y{at})" for at in range(len(homes))]
    lines = [
        f"def launch({', '.join(names)}):",
        *[_in_row_order(name, home) for name, home in arrays.items() if home.shape],
        f"memory = empty({words})",
        *[f"y{at} = empty({home.shape}, {home.dtype})" for at, home in enumerate(homes)],
        f"pack(memory, 0, {', '.join([*map(str, table.slots), *given])})",
        "function(memory)",
        "slots = unpack(memory)",
        f"return ({', '.join(results)},) if slots[0] == {len(native.exits) - 1} else None",
    ]
    function, is_shared = _compiled(_with_entry(native, slots)), wants_a_team(native, 1)
    scope: dict[str, Any] = {
        **{home.dtype: np.dtype(home.dtype) for home in homes},
        "empty": np.empty,
        "contiguous": np.ascontiguousarray,
        "table": table,
        "function": partial(_on_a_team, function, native.threads) if is_shared else function,
        "pack": packing(native.input_types).pack_into,
        "unpack": packing(native.exits[-1].types).unpack_from,
    }
    exec(compile("\n ".join(lines), "<foretell launcher>", "exec"), scope)
    launch: NativeProgram = scope.pop("launch")
    return launch


def _on_a_team(function: Any, threads: int, memory: Any) -> None:
    from foretell.backends.cpu.loops.team import with_team

    with_team(threads, memory.view(np.int64), partial(function, memory))


def _in_row_order(name: str, home: Home) -> str:
    if math.prod(home.shape) <= MOST_ELEMENTS:
        return f"{name} = contiguous({name})"
    return f"if not {name}.flags.c_contiguous: return None"


def _result_expressions(
    native: NativeSource, main: Function, homes: list[Home]
) -> list[str] | None:
    expressions, at = {}, 1
    for name, (content, optional) in native.exits[-1].forms.items():
        if optional:
            pass
        elif content is Type.EITHER:
            expressions[name] = f"slots[{at + 1} if slots[{at + 2}] else {at}]"
        elif isinstance(content, Type):
            expressions[name] = f"slots[{at}]" + " != 0" * (content is Type.BOOLEAN)
        elif content in homes:
            expressions[name] = f"y{homes.index(content)}"
        at += native.exits[-1].forms[name].slots
    if not (main.results and expressions.keys() >= set(main.results)):
        return None
    return [expressions[name] for name in main.results]


def _with_entry(native: NativeSource, slots: int) -> Source:
    """Adds a function that divides one array into the frame, the homes and the scratch."""
    entry = f"""
define void @{_ENTRY_NAME}(ptr %array) nounwind {{
  %field = getelementptr i8, ptr %array, i64 {_ELEMENTS_OFFSET}
  %frame = load ptr, ptr %field
  %start = ptrtoint ptr %frame to i64
  %past = add i64 %start, {8 * slots + CACHE_LINE_BYTES - 1}
  %line = and i64 %past, -{CACHE_LINE_BYTES}
  %homes = inttoptr i64 %line to ptr
  %scratch = getelementptr i8, ptr %homes, i64 {native.home_bytes}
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
    return bool(
        ctypes.c_void_p.from_address(id(probe) + _ELEMENTS_OFFSET).value == probe.ctypes.data
    )
