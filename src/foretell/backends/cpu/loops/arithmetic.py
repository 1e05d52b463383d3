"""Arithmetic on indexes that knows their ranges, so that most checks and clamps need no code."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from foretell.backends.cpu.assembly import Assembly, Index, Variable
from foretell.backends.cpu.loops import linear
from foretell.backends.cpu.loops.linear import LEAST, MOST, Linear

TRUE, FALSE = "true", "false"


class Known(NamedTuple):
    """What is known at a point in the code, and at every point that it dominates."""

    registers: dict[Linear | str, str]
    """The register that holds each linear sum, or each other instruction's result."""
    facts: dict[int, tuple[Linear, ...]]

    def copy(self) -> Known:
        return Known(dict(self.registers), dict(self.facts))


class IndexCode(Assembly):
    """Code in which indexes that are provably equal share one register."""

    def __init__(self) -> None:
        super().__init__()
        self.known = Known({}, {})
        self._sums: dict[str, Linear] = {}

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Encloses code that may not run, so that what it proves is forgotten afterwards."""
        outer, self.known = self.known, self.known.copy()
        try:
            yield
        finally:
            self.known = outer

    @contextmanager
    def loop(
        self, name: str, start: Index, stop: Index, step: int, carried: Iterable[Variable] = ()
    ) -> Iterator[str]:
        with self.scope(), super().loop(name, start, stop, step, carried) as index:
            yield index

    # What is known

    def linear(self, index: Index) -> Linear:
        if isinstance(index, int) or index[0] != "%":
            return Linear(int(index))
        return self._sums.get(index) or Linear(0, ((int(index[2:]), 1),))

    def least(self, index: Index | Linear) -> int:
        total = index if isinstance(index, Linear) else self.linear(index)
        return linear.least(total, self.known.facts)

    def most(self, index: Index | Linear) -> int:
        total = index if isinstance(index, Linear) else self.linear(index)
        return linear.most(total, self.known.facts)

    def is_at_most(self, a: Index, b: Index, gap: int = 0) -> bool:
        """Whether `a + gap <= b` is certain."""
        return self.least(self.linear(b).plus(self.linear(a), -1)) >= gap

    def assume_at_most(self, a: Index, b: Index, gap: int = 0) -> None:
        fact = self.linear(b).plus(self.linear(a), -1).shifted(-gap)
        if fact.terms and self.least(fact) < 0:
            facts, last = self.known.facts, fact.terms[-1][0]
            facts[last] = (*[x for x in facts.get(last, ()) if x.terms != fact.terms], fact)

    def between(self, index: Index, least: Index, most: Index) -> Index:
        """Records that `index` is within these bounds, and returns it."""
        self.assume_at_most(least, index)
        self.assume_at_most(index, most)
        return index

    def fits(self, total: Linear) -> bool:
        return self.least(total) >= LEAST and self.most(total) <= MOST

    # Instructions

    def once(self, instruction: str) -> str:
        """Writes an instruction that depends only on its operands, or reuses its result."""
        if instruction not in self.known.registers:
            self.known.registers[instruction] = self.value(instruction)
        return self.known.registers[instruction]

    def exactly(self, total: Linear, instruction: str) -> Index:
        """The register for an instruction that computes `total` without wrapping around."""
        if not total.terms:
            return total.constant
        if not total.constant and len(total.terms) == 1 and total.terms[0][1] == 1:
            return f"%v{total.terms[0][0]}"
        if total not in self.known.registers:
            self.known.registers[total] = register = self.value(instruction)
            self._sums[register] = total
        return self.known.registers[total]

    def _computed(self, total: Linear, instruction: str) -> Index:
        return self.exactly(total, instruction) if self.fits(total) else self.once(instruction)

    def add(self, a: Index, b: Index) -> Index:
        if a == 0 or b == 0:
            return a or b
        return self._computed(self.linear(a).plus(self.linear(b)), f"add i64 {a}, {b}")

    def subtract(self, a: Index, b: Index) -> Index:
        """The difference may wrap around, and then fails the check that follows."""
        total = self.linear(a).plus(self.linear(b), -1)
        return a if b == 0 else self._computed(total, f"sub i64 {a}, {b}")

    def product(self, a: Index, b: Index) -> Linear | None:
        """The product as a linear sum. None unless one factor is a constant."""
        x, y = sorted((self.linear(a), self.linear(b)), key=lambda form: bool(form.terms))
        return None if x.terms else y.times(x.constant)

    def corners(self, a: Index, b: Index) -> list[int]:
        """The products of the factors' bounds, which include the product's own bounds."""
        return [x * y for x in (self.least(a), self.most(a)) for y in (self.least(b), self.most(b))]

    def multiply(self, a: Index, factor: Index) -> Index:
        if a == 1 or factor == 1:
            return factor if a == 1 else a
        instruction = f"mul i64 {a}, {factor}"
        if (total := self.product(a, factor)) is not None:
            return self._computed(total, instruction)
        corners, register = self.corners(a, factor), self.once(instruction)
        fits = min(corners) >= LEAST and max(corners) <= MOST
        return self.between(register, min(corners), max(corners)) if fits else register

    def quotient(self, a: Index, divisor: int) -> Index:
        """Integer division of non-negative numbers."""
        if isinstance(a, int) or divisor == 1:
            return a // divisor if isinstance(a, int) else a
        least, most = max(self.least(a), 0) // divisor, self.most(a) // divisor
        return self.between(self.once(f"udiv i64 {a}, {divisor}"), least, most)

    def minimum(self, a: Index, b: Index) -> Index:
        if (is_first := self.is_at_most(a, b)) or self.is_at_most(b, a):
            return a if is_first else b
        result = self.select("i64", self.once(f"icmp slt i64 {a}, {b}"), a, b)
        self.assume_at_most(result, a)
        return self.between(result, min(self.least(a), self.least(b)), b)

    def maximum(self, a: Index, b: Index) -> Index:
        if (is_first := self.is_at_most(b, a)) or self.is_at_most(a, b):
            return a if is_first else b
        result = self.select("i64", self.once(f"icmp sgt i64 {a}, {b}"), a, b)
        self.assume_at_most(a, result)
        return self.between(result, b, max(self.most(a), self.most(b)))

    def next_index(self, index: str) -> str:
        """Frozen, so that LLVM skips strength reduction: a third of its time, for no gain here."""
        return self.value(f"freeze i64 {self.value(f'add i64 {index}, 1')}")

    def both(self, a: str, b: str) -> str:
        return b if a == TRUE else a if b == TRUE else self.value(f"and i1 {a}, {b}")

    def select(self, kind: str, test: str, yes: Index, no: Index) -> str:
        return self.once(f"select i1 {test}, {kind} {yes}, {kind} {no}")
