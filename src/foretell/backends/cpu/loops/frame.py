"""How native code and Python exchange variables: through a frame of 8-byte slots."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from foretell.backends.cpu.assembly import Source
from foretell.backends.cpu.loops.bindings import Form, Home
from foretell.backends.cpu.loops.numbers import Type
from foretell.ir.blocks import Block, For, While
from foretell.ir.info import Info
from foretell.ops.language.loops import LoopRange

FUNCTION_NAME = "loop"
PYTHON_FUNCTIONS = (
    "PyEval_SaveThread",
    "PyEval_RestoreThread",
    "PyErr_CheckSignals",
    "PyObject_CallFunction",
    "Py_DecRef",
)
"""The frame starts with the addresses of the table of NumPy's loops, the team, the function that
answers calls, and these."""
TEAM_SLOT = 1
PAGE = "<page>"
"""The variable that has the address at which a traced loop records its lineage."""
SLOT_FORMATS = {"i1": "q", "i64": "q", "double": "d", "ptr": "Q"}


class Entry(NamedTuple):
    """What a variable holds when the function is called. A scalar's value serves as a sample."""

    info: Info
    strides: tuple[int, ...] = ()
    """An array's strides, unless it is row-major."""


class Exit(NamedTuple):
    """An exit of the function. It puts its number in the first slot, and then its values."""

    block: Block | None
    """The block to continue with, or None if the loop has ended."""
    counting: tuple[tuple[For | While, int], ...]
    """The enclosing loops that report their iterations, and how many slots each fills."""
    forms: Mapping[str, Form]
    """The form of each variable that the loop may change and that may have a value."""
    types: tuple[str, ...]


class NativeSource(NamedTuple):
    source: Source
    given: Mapping[str, Type | Home | None]
    """The variables that have a value at entry, in the order of their slots."""
    changed: frozenset[str]
    pins: frozenset[tuple[str, int]]
    input_types: tuple[str, ...]
    exits: tuple[Exit, ...]
    home_bytes: int
    scratch_bytes: int
    signatures: tuple[tuple[str, ...], ...]
    """The NumPy loops that it expects in its table."""
    calls: tuple[Any, ...]
    threads: int
    """The number of threads that can share some of its work."""
    iteration_work: float
    """A rough bound on the nanoseconds of an iteration."""
    layouts: tuple[Any, ...]
    """The layouts of the lineage steps that it records."""
    counted: LoopRange | None = None
    """The only range that it is valid for, if it is specialized on one."""
