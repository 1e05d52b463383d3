"""Writes one function of LLVM IR as text, which is much quicker than building llvmlite's tree."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

DOUBLE = "double"
WORD_BYTES = 8
LIBM_PREFIX = "libm."
"""Marks a call into C's math library, and keeps LLVM from rewriting it."""

Index = int | str
"""A 64-bit integer: a constant, or the name of a register."""


class Source(NamedTuple):
    text: str
    libm_functions: frozenset[str]


@dataclass
class Variable:
    """A value that a loop carries. `register` names its latest assignment."""

    type: str
    register: str


class Assembly:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._numbers = count()
        self._declarations: dict[str, str] = {}
        self._libm_functions: set[str] = set()
        self.block = ""
        """The label of the block being written."""
        self.start_block("entry")

    def source(self, name: str, parameters: str, heading: Iterable[str]) -> Source:
        lines = [
            *[f"; {line}" for line in heading],
            f"define void @{name}({parameters}) nounwind {{",
            *self._lines,
            "  ret void",
            "}",
            *self._declarations.values(),
        ]
        return Source("\n".join(lines) + "\n", frozenset(self._libm_functions))

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def value(self, instruction: str) -> str:
        register = f"%v{next(self._numbers)}"
        self._lines.append(f"  {register} = {instruction}")
        return register

    def call(self, result: str, function: str, *arguments: tuple[str, Index]) -> str:
        """Each argument is a type and a value."""
        types = ", ".join(kind for kind, _ in arguments)
        self._declarations[function] = f"declare {result} @{function}({types})"
        listed = ", ".join(f"{kind} {value}" for kind, value in arguments)
        if result != "void":
            return self.value(f"call {result} @{function}({listed})")
        self.do(f"call void @{function}({listed})")
        return ""

    def call_libm(self, function: str, *elements: str) -> str:
        self._libm_functions.add(function)
        return self.call(
            DOUBLE, LIBM_PREFIX + function, *[(DOUBLE, element) for element in elements]
        )

    # Indices and addresses

    def add(self, a: Index, b: Index) -> Index:
        if a == 0 or b == 0:
            return a or b
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        return self.value(f"add nsw i64 {a}, {b}")

    def multiply(self, a: Index, factor: Index) -> Index:
        if isinstance(a, int) and isinstance(factor, int):
            return a * factor
        if isinstance(a, int):
            a, factor = factor, a
        return 0 if factor == 0 else a if factor == 1 else self.value(f"mul nsw i64 {a}, {factor}")

    def minimum(self, a: Index, b: Index) -> Index:
        return self.call("i64", "llvm.smin.i64", ("i64", a), ("i64", b))

    def advance(self, pointer: str, elements: Index) -> str:
        if elements == 0:
            return pointer
        return self.value(f"getelementptr {DOUBLE}, ptr {pointer}, i64 {elements}")

    def prefetch(self, pointer: str) -> None:
        """A hint, which is harmless at any address."""
        read, every_cache, data = ("i32", 0), ("i32", 3), ("i32", 1)
        self.call("void", "llvm.prefetch.p0", ("ptr", pointer), read, every_cache, data)

    # Control flow

    def labels(self, *names: str) -> list[str]:
        number = next(self._numbers)
        return [f"{name}{number}" for name in names]

    def start_block(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self.block = label

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def branch(self, condition: str, yes: str, no: str) -> None:
        self.do(f"br i1 {condition}, label %{yes}, label %{no}")

    @contextmanager
    def loop(
        self, name: str, start: Index, stop: Index, step: int, carried: Iterable[Variable] = ()
    ) -> Iterator[str]:
        """A loop that runs while a whole step fits. Afterwards, its index starts the remainder."""
        head, body, end = self.labels(name, f"{name}.body", f"{name}.end")
        last = self.add(stop, -step)
        before = self.block
        self.jump(head)
        self.start_block(head)
        index = Variable("i64", str(start))
        phis = []
        for variable in (index, *carried):
            variable.register = self.value(f"phi {variable.type} [{variable.register}, %{before}]")
            phis.append((variable, variable.register, len(self._lines) - 1))
        self.branch(self.value(f"icmp sle i64 {index.register}, {last}"), body, end)
        self.start_block(body)
        yield index.register
        index.register = str(self.add(index.register, step))
        for variable, phi, line in phis:
            self._lines[line] += f", [{variable.register}, %{self.block}]"
            variable.register = phi
        self.jump(head)
        self.start_block(end)
