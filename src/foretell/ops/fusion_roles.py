"""What a code generator needs to know about an operator."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple, Protocol, TypeAlias

Lanes: TypeAlias = Any
"""One or more cells in generated code. They support + - * / and unary minus, also with floats, and
the six comparisons, which follow IEEE 754 and give a Mask."""
Mask: TypeAlias = Any
"""One truth value for each lane. They support & | ^ and ~."""


class CellMath(Protocol):
    """The functions that a code generator offers. A float may stand wherever Lanes do."""

    def select(self, mask: Mask, yes: Lanes, no: Lanes) -> Lanes: ...

    def call(self, function: str, *arguments: Lanes) -> Lanes:
        """A function of C's math library, by its name there: exp, fabs, fmod, trunc..."""


class Cell(NamedTuple):
    """Each cell of the result depends on the matching cells of the operands."""

    expression: Callable[..., Lanes]
    """Takes a CellMath and then Lanes for each operand."""
    flops: float = 1
    """Vector instructions for each cell, roughly."""


class Axis(Enum):
    ALL = "all"
    ROWS = "rows"
    """One result for each row."""
    COLUMNS = "columns"


class Reduce(NamedTuple):
    fold: str
    """The cellwise operator that joins two values: +, min or max."""
    identity: float
    axis: Axis
    averages: bool = False
    """Divide by the number of values folded."""


class Product(NamedTuple):
    left_transposed: bool
    right_transposed: bool = False


FusionRole = Cell | Reduce | Product
