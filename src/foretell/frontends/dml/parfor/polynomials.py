"""Index expressions as polynomials in a loop's counter and its invariant values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Mapping
from typing import NamedTuple

from foretell.frontends.dml.syntax import (
    Call,
    Expression,
    Literal,
    Name,
    Operation,
    operands_of,
    subexpressions,
)
from foretell.ir.info import EXACT_INTEGERS

_MOST_TERMS = 32
_HIGHEST_DEGREE = 8
_NO_BOUND = "?"


class Polynomial:
    def __init__(self, terms: Mapping[tuple[str, ...], int]) -> None:
        self.terms = {symbols: factor for symbols, factor in terms.items() if factor}
        """The coefficient of each sorted product of symbols."""

    @staticmethod
    def of(value: int | str) -> Polynomial:
        return Polynomial({(): value} if isinstance(value, int) else {(value,): 1})

    @property
    def constant(self) -> int | None:
        return self.terms.get((), 0) if self.terms.keys() <= {()} else None

    def __add__(self, other: Polynomial) -> Polynomial:
        terms = Counter(self.terms)
        terms.update(other.terms)
        return Polynomial(terms)

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + other * Polynomial.of(-1)

    def __mul__(self, other: Polynomial) -> Polynomial:
        terms: Counter[tuple[str, ...]] = Counter()
        for mine, factor in self.terms.items():
            for theirs, other_factor in other.terms.items():
                terms[tuple(sorted(mine + theirs))] += factor * other_factor
        return Polynomial(terms)

    def linear_in(self, symbol: str) -> tuple[Polynomial, Polynomial] | None:
        """The slope and the offset."""
        if any(symbols.count(symbol) > 1 for symbols in self.terms):
            return None
        slope = {
            tuple(x for x in s if x != symbol): f for s, f in self.terms.items() if symbol in s
        }
        offset = {
            symbols: factor for symbols, factor in self.terms.items() if symbol not in symbols
        }
        return Polynomial(slope), Polynomial(offset)


def is_open(bound: Polynomial) -> bool:
    return any(_NO_BOUND in symbols for symbols in bound.terms)


class Interval(NamedTuple):
    """Bounds on a value."""

    low: Polynomial
    high: Polynomial

    @staticmethod
    def point(value: int | str) -> Interval:
        return Interval(Polynomial.of(value), Polynomial.of(value))

    @property
    def is_point(self) -> bool:
        return not (self.high - self.low).terms


def counted_interval(first: Interval, last: Interval) -> Interval | None:
    """The values that a loop counts through, up or down. Symbols are taken to be positive."""
    # A batch that ends at min(n, ...) is taken to end no earlier than it starts.
    if not first.is_point or not (last.is_point or is_open(last.low)):
        return None
    if _never_negative(last.high - first.low):
        return Interval(first.low, last.high)
    is_downward = last.is_point and _never_negative(first.low - last.high)
    return Interval(last.low, first.high) if is_downward else None


def _never_negative(value: Polynomial) -> bool:
    """Assumes that symbols are 1 or more, so 2:n may count down."""
    grows = all(factor > 0 for symbols, factor in value.terms.items() if symbols)
    return grows and sum(value.terms.values()) >= 0


def interval_of(
    expression: Expression, known: Mapping[str, Interval | None], changing: Container[str]
) -> Interval | None:
    """An expression's bounds, or None if it is no polynomial. Invariant parts are symbols."""
    stack: list[tuple[Interval | None, bool]] = []
    for part in subexpressions(expression):
        first = len(stack) - len(operands_of(part))
        operands, fixed = [x for x, _ in stack[first:]], all(x for _, x in stack[first:])
        value = None
        if isinstance(part, Name):
            fixed = part.name not in changing
            value = Interval.point(part.name) if fixed else known.get(part.name)
        elif isinstance(part, Literal):
            number = part.value
            whole = isinstance(number, int) or (isinstance(number, float) and number.is_integer())
            value = Interval.point(int(number or 0)) if whole else None
        elif isinstance(part, Operation) and None not in operands:
            value = _arithmetic(part.op, *filter(None, operands))
        elif isinstance(part, Call) and part.name == "as.integer" and len(operands) == 1:
            value = operands[0]
        elif isinstance(part, Call) and part.name == "min" and len(operands) == 2 and not fixed:
            # The usual end of a batch, min(n, i * size), is at most the operand that moves.
            moving = next(x for x, is_fixed in stack[first:] if not is_fixed)
            value = moving and Interval(Polynomial.of(_NO_BOUND), moving.high)
        if isinstance(part, Call):
            fixed &= part.name in ("nrow", "ncol", "length", "as.integer")
        if value is None and fixed and not isinstance(part, Literal | Operation):
            value = Interval.point(part.span.source.text[part.span.start : part.span.end])
        stack[first:] = [(value, fixed)]
    return stack[0][0]


def _is_too_large(value: Polynomial) -> bool:
    """Limits growth, as each `x = x * x` doubles the degree and the digits."""
    return len(value.terms) > _MOST_TERMS or any(
        len(symbols) > _HIGHEST_DEGREE or abs(factor) > EXACT_INTEGERS
        for symbols, factor in value.terms.items()
    )


def _arithmetic(op: str, *operands: Interval) -> Interval | None:
    if op == "<minus>":
        op, operands = "-", (Interval.point(0), *operands)
    ends = [end for operand in operands for end in operand]
    if len(operands) != 2 or any(_is_too_large(end) or is_open(end) for end in ends):
        return None
    a, b = operands
    if op == "+":
        return Interval(a.low + b.low, a.high + b.high)
    if op == "-":
        return Interval(a.low - b.high, a.high - b.low)
    if op != "*":
        return None
    span, factor = (a, b) if b.is_point else (b, a)
    if not factor.is_point or not (span.is_point or (factor.low.constant or 0) > 0):
        return None
    return Interval(span.low * factor.low, span.high * factor.low)
