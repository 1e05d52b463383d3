"""Linear sums of registers, and the bounds that follow from what is known of the registers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

LEAST, MOST = -(2**63), 2**63 - 1
_MOST_STEPS = 200
"""The limit for one search for a bound, which then returns the best so far."""


class Linear(NamedTuple):
    """A constant plus multiples of registers. It is exact, and never wraps around."""

    constant: int = 0
    terms: tuple[tuple[int, int], ...] = ()
    """The number of a register and its factor, in the order in which the registers were set."""

    def plus(self, other: Linear, factor: int = 1) -> Linear:
        terms = dict(self.terms)
        for register, own in other.terms:
            terms[register] = terms.get(register, 0) + own * factor
        kept = sorted([term for term in terms.items() if term[1]])
        return Linear(self.constant + other.constant * factor, tuple(kept))

    def times(self, factor: int) -> Linear:
        return self if factor == 1 else Linear().plus(self, factor)

    def shifted(self, amount: int) -> Linear:
        return Linear(self.constant + amount, self.terms)


Facts = Mapping[int, tuple[Linear, ...]]
"""Sums that are not negative, by their last register."""


def least(total: Linear, facts: Facts) -> int:
    """A lower bound, found by replacing each register by its bounds, the last one first."""
    steps = 0

    def bound(form: Linear) -> int:
        nonlocal steps
        if not form.terms:
            return form.constant
        (register, factor), found = form.terms[-1], list[int]()
        for fact in reversed(facts.get(register, ())):
            own = fact.terms[-1][1]
            if (own > 0) == (factor > 0) and (steps < _MOST_STEPS or not found):
                steps += 1
                rest = form.times(abs(own)).plus(fact, -abs(factor))
                found.append(-(-bound(rest) // abs(own)))
        if found:
            return max(found)
        return bound(Linear(form.constant, form.terms[:-1])) + min(factor * LEAST, factor * MOST)

    return bound(total)


def most(total: Linear, facts: Facts) -> int:
    return -least(total.times(-1), facts)
