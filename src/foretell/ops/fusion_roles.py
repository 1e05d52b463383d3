"""What a code generator needs to know about an operator."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple, Protocol, TypeAlias

Lanes: TypeAlias = Any
"""One or more elements in generated code. They support + - * / and unary minus, also with floats,
and the six comparisons, which follow IEEE 754 and give a Mask."""
Mask: TypeAlias = Any
"""One truth value for each lane. They support & | ^ and ~."""


class ElementMath(Protocol):
    """The functions that a code generator offers. A float may stand wherever Lanes do."""

    def select(self, mask: Mask, yes: Lanes, no: Lanes) -> Lanes: ...

    def call(self, function: str, *arguments: Lanes) -> Lanes:
        """A function of C's math library, by its name there: exp, fabs, fmod, trunc..."""


class Elementwise(NamedTuple):
    """Each element of the result depends only on the matching elements of the operands."""

    expression: Callable[..., Lanes]
    """Takes an ElementMath and then Lanes for each operand."""
    flops: float = 1
    """Vector instructions for each element, roughly."""


class Axis(Enum):
    ALL = "all"
    ROWS = "rows"
    """One result for each row."""
    COLUMNS = "columns"


class Reduce(NamedTuple):
    combine: str
    """The elementwise operator that joins two values: +, min or max."""
    identity: float
    axis: Axis
    averages: bool = False
    """Whether the result is divided by the number of values, as in a mean."""


class Product(NamedTuple):
    left_transposed: bool
    right_transposed: bool = False


FusionRole = Elementwise | Reduce | Product
