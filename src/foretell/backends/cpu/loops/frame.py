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
"""The first slots have the addresses of the table of NumPy's loops, of a team, of the function
that answers calls, and of these."""
TEAM_SLOT = 1
PAGE = "<page>"
"""The variable that has the address at which a traced loop records its lineage."""
SLOT_FORMATS = {"i1": "q", "i64": "q", "double": "d", "ptr": "Q"}


class Entry(NamedTuple):
    """What a variable holds when the function is called. A scalar's value serves as a sample."""

    info: Info
    strides: tuple[int, ...] = ()
    """Of an array, unless it lies in row order."""


class Exit(NamedTuple):
    """A way out of the function. It leaves its number in the first slot, and then its values."""

    block: Block | None
    """The block to go on with; None if the loop has ended."""
    counting: tuple[tuple[For | While, int], ...]
    """The loops under way that report their iterations, and how many slots each fills."""
    forms: Mapping[str, Form]
    """Of the variables that the loop may change and that may have a value."""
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
    """Of the loops of NumPy that it expects in its table."""
    calls: tuple[Any, ...]
    threads: int
    """That can share some of its work."""
    iteration_work: float
    """About the most nanoseconds of an iteration."""
    layouts: tuple[Any, ...]
    """Of the steps of lineage that it records."""
    counted: LoopRange | None = None
    """If it serves only this range."""
