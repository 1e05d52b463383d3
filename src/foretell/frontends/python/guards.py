"""Generates the function that checks whether a trace is valid for a call, and then makes it.

The source holds only generated names, identifiers and quoted names: all else comes in as globals.
"""

from __future__ import annotations

import keyword
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

MISS: Any = object()
DECLINED: Any = object()
"""Returned in place of a result if only NumPy can give the right one for these values."""
Version = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]
"""Takes the function and its arguments, and returns the result, or MISS if a guard fails."""


class Guards:
    """Lines of code that read what the trace read, in the same order, and compare it."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._globals: dict[str, Any] = {"MISS": MISS}
        self._constants: dict[int, str] = {}
        self._reads: dict[str, str] = {}
        self._read_names = (f"v{at}" for at in count())
        self._computed_names = (f"n{at}" for at in count())

    def constant(self, value: object) -> str:
        name = self._constants.setdefault(id(value), f"g{len(self._constants)}")
        self._globals[name] = value
        return name

    def read(self, expression: str) -> str:
        """The variable for an expression. Traces of one function give one value the same name."""
        if expression not in self._reads:
            self._reads[expression] = next(self._read_names)
            self._lines.append(f"{self._reads[expression]} = {expression}")
        return self._reads[expression]

    def attribute(self, variable: str, name: str) -> str:
        is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        return self.read(f"{variable}.{name}" if is_plain else f"getattr({variable}, {name!r})")

    def unpack(self, expression: str, length: int) -> list[str]:
        """Variables for the items of a sequence. Any other length is a miss."""
        names = [next(self._read_names) for _ in range(length)]
        self._lines.append(f"[{', '.join(names)}] = {expression}")
        return names

    def compute(self, expression: str) -> str:
        name = next(self._computed_names)
        self._lines.append(f"{name} = {expression}")
        return name

    def miss_if(self, condition: str) -> None:
        self._lines.append(f"if {condition}: return MISS")

    def require_type(self, variable: str, kind: type) -> None:
        self.miss_if(f"type({variable}) is not {self.constant(kind)}")

    def require_equal(self, variable: str, value: Any) -> None:
        """Guards an immutable value. Only `repr` tells -0.0 from 0.0, and matches NaN."""
        if value != value or (value == 0 and type(value) is not int):
            self.miss_if(f"repr({variable}) != {self.constant(repr(value))}")
        else:
            self.miss_if(f"{variable} != {self.constant(value)}")

    def finish(self, body: Sequence[str]) -> Version:
        lines = [
            "def version(function, args, kwargs):",
            " try:",
            *[f"  {line}" for line in dict.fromkeys(self._lines)],
            " except Exception:",
            "  return MISS",
            *[f" {line}" for line in body],
        ]
        exec(compile("\n".join(lines), "<foretell guards>", "exec"), self._globals)
        version: Version = self._globals.pop("version")
        return version
