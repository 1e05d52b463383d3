"""Scans a function's bytecode for anything that would bypass the stand-ins."""

from __future__ import annotations

import dis
import inspect
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import NamedTuple

HANDLES = "it handles exceptions"
SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
"""The flags of code that may suspend: generators and coroutines."""
_HARMLESS_SPECIAL_NAMES = ("__init__", "__call__", "__name__")
_BYPASSING = ("tofile", "dump", "gi_frame", "cr_frame", "ag_frame")
"""Attributes of NumPy's scalars and of generators, which have no stand-ins in a trace."""
_STATEMENTS = {
    "STORE_GLOBAL": "it assigns a global variable",
    "DELETE_GLOBAL": "it deletes a global variable",
    "LOAD_BUILD_CLASS": "it defines a class",
    **dict.fromkeys(("MATCH_CLASS", "MATCH_MAPPING", "MATCH_SEQUENCE"), "it matches a pattern"),
}


class Obstacle(NamedTuple):
    code: CodeType
    offset: int
    reason: str


class CodeFacts(NamedTuple):
    global_names: tuple[str, ...]
    compares_identity: bool
    obstacles: tuple[Obstacle, ...]


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """The code object itself, and then all those nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def read_code(code: CodeType) -> CodeFacts:
    return _read(code, code.co_filename)  # code objects compare equal across files


@lru_cache(1024)
def _read(outermost: CodeType, _: str) -> CodeFacts:
    listings = [(code, [*dis.get_instructions(code)]) for code in nested_code(outermost)]
    everything = [x for _, listing in listings for x in listing]
    names = dict.fromkeys(x.argval for x in everything if x.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    compares_identity = any(
        step.opname == "IS_OP" and (before.opname, before.argval) != ("LOAD_CONST", None)
        for before, step in pairwise(everything)
    )
    obstacles = [
        Obstacle(code, step.offset, reason)
        for code, listing in listings
        for step in listing
        if (reason := _obstacle(step, outermost, compares_identity))
    ]
    if outermost.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        obstacles.append(Obstacle(outermost, 0, "it is asynchronous"))
    for code, listing in listings:
        counts = Counter(x.opname for x in listing)
        if counts["PUSH_EXC_INFO"] > counts["WITH_EXCEPT_START"]:  # a handler not from `with`
            handler = next(b for a, b in pairwise(listing) if a.opname == "PUSH_EXC_INFO")
            obstacles.append(Obstacle(code, handler.offset, HANDLES))
    return CodeFacts(tuple(names), compares_identity, tuple(obstacles))


def _obstacle(step: dis.Instruction, outermost: CodeType, compares_identity: bool) -> str | None:
    name = step.argval
    if step.opname in ("STORE_DEREF", "DELETE_DEREF") and name in outermost.co_freevars:
        return "it assigns a variable of an enclosing function"
    if step.opname.endswith(("_ATTR", "_METHOD")):
        is_class_of_dtype = name == "type" and compares_identity  # a real class, no stand-in
        if is_class_of_dtype or bypasses_stand_ins(name):
            return f"it uses .{name}"
    return _STATEMENTS.get(step.opname)


def bypasses_stand_ins(attribute: str) -> bool:
    is_special = attribute.startswith("__") and attribute not in _HARMLESS_SPECIAL_NAMES
    return is_special or attribute in _BYPASSING
