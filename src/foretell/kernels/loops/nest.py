"""The loop-nest IR: typed values of single elements, in a tree of counted loops.

A nest holds no size. Each *task* of a launch gives the extent of every loop and, for every access,
an array, an offset and a stride along every loop. So one compiled nest serves any sizes.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

CACHE_LINE_BYTES = 64


class UnfitError(Exception):
    """The plan cannot be one kernel. It might, were the result of `node` an operand."""

    def __init__(self, node: int | None = None) -> None:
        self.node = node


class Form(Enum):
    LOAD = "load"
    """The element at its access. Each input adds bytes to the address."""
    POSITION = "position"
    """What the offset and the strides of its access add up to, as an int64."""
    LITERAL = "literal"
    GIVEN = "given"
    """A number that the code around the nest has computed."""
    CAST = "cast"
    APPLY = "apply"
    """An elementwise function, of inputs that have the dtypes which NumPy's loop for it takes."""
    INDEX = "index"
    """Bytes along an axis, from a position that may count from the end, the axis's length and
    its stride. A position outside the axis gives 0, and the launch fails."""
    KEEP = "keep"
    """Its input, which it also writes at its access, in the thread's own scratch."""
    RECALL = "recall"
    """What was kept at its access, by the reduction that is its input."""
    SCAN = "scan"
    """Joins its input with its own last value. The second input is the position on the line,
    whose loop is the innermost of the results'."""
    REDUCE = "reduce"
    """Joins its input over its loops. An arg-reduction has the position as a second input."""
    PREFETCH = "prefetch"
    """A hint that `number` cache lines from its access on will be needed. It has no value."""


class Summing(Enum):
    """How a REDUCE adds floats."""

    COMPENSATED = "compensated"
    PLAIN = "plain"
    """It has so few terms that their rounding errors do not matter."""
    LOGS = "logs"
    """It adds the logarithms of its input, and may take them of a product."""


class Value(NamedTuple):
    form: Form
    dtype: str
    inputs: tuple[int, ...] = ()
    """Positions of earlier values."""
    function: str = ""
    access: int | None = None
    number: float = 0
    """Of a LITERAL."""
    counters: tuple[int, ...] = ()
    """A REDUCE's loops, outermost first. Reductions that have the same ones run together. They are
    its own, or the last of the results' loops."""
    stage: int = 0
    """A REDUCE's is above that of each reduction that it needs."""
    summing: Summing = Summing.COMPENSATED


Steps = tuple[int | None, ...]
"""Of one access, by counter: its stride in elements, or None where the task gives it in bytes."""


class Store(NamedTuple):
    access: int
    values: tuple[int, ...]
    """They lie side by side."""


class Body(NamedTuple):
    """What a nest computes, before it has loops."""

    values: tuple[Value, ...]
    stores: tuple[Store, ...]


class Loop(NamedTuple):
    counter: int
    body: tuple[Statement, ...]
    lanes: int = 1
    """Iterations that run at once. A loop inside one with several has one."""
    totals: tuple[int, ...] = ()
    """The reductions that start before it and are known after it."""
    adds: tuple[int, ...] = ()
    """The reductions that take in their input at the end of each iteration."""
    scans: tuple[int, ...] = ()
    """The values that each iteration hands to the next."""


Statement = int | Store | Loop
"""A number stands for computing that value."""


class Nest(NamedTuple):
    values: tuple[Value, ...]
    accesses: tuple[Steps, ...]
    body: tuple[Statement, ...]

    @property
    def counters(self) -> int:
        return len(self.accesses[0])

    @property
    def task_words(self) -> int:
        """A task is this many int64: the extents, and then each access."""
        return self.access_word(len(self.accesses))

    def access_word(self, access: int) -> int:
        """Where its array's number lies in a task. Its offset and its strides follow."""
        return self.counters + access * (2 + self.counters)


def statements_in(body: tuple[Statement, ...]) -> Iterator[Statement]:
    """At any depth."""
    for statement in body:
        yield statement
        if isinstance(statement, Loop):
            yield from statements_in(statement.body)
