"""The loop-nest IR: typed values of single elements, in a tree of counted loops.

A nest holds no size. Each *task* of a launch gives the extent of every loop and, for every access,
an array, an offset and a stride along every loop. So one compiled nest serves any sizes.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple


class UnfitError(Exception):
    """The plan cannot be one kernel. It might be, if `node` were computed separately."""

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
    """A byte offset along an axis. Its inputs are an index, which may be negative, the axis's
    length and its stride. An index out of bounds gives 0, and the launch fails."""
    KEEP = "keep"
    """Passes its input on, and also stores it at its access, in the thread's scratch."""
    RECALL = "recall"
    """Loads what a KEEP stored at its access. Its input is the reduction that did so."""
    SCAN = "scan"
    """Combines its input with its own previous value. The second input is the position along the
    scanned axis, whose loop is the innermost of the results' loops."""
    REDUCE = "reduce"
    """Reduces its input over its loops. argmin and argmax have the position as a second input."""
    PREFETCH = "prefetch"
    """A hint that `number` cache lines from its access on will be needed. It has no value."""


class Summing(Enum):
    """How a REDUCE adds floats."""

    COMPENSATED = "compensated"
    PLAIN = "plain"
    """For sums of so few terms that their rounding errors do not matter."""
    LOGS = "logs"
    """Sums the logarithms of its input, possibly as the logarithm of a product."""


class Value(NamedTuple):
    form: Form
    dtype: str
    inputs: tuple[int, ...] = ()
    """Positions of earlier values."""
    function: str = ""
    access: int | None = None
    number: float = 0
    """A LITERAL's value, or a PREFETCH's number of cache lines."""
    counters: tuple[int, ...] = ()
    """A REDUCE's loops, outermost first. Reductions that have the same ones run together. They are
    its own, or the last of the results' loops."""
    stage: int = 0
    """A REDUCE's stage is higher than that of each reduction that it depends on."""
    summing: Summing = Summing.COMPENSATED


Steps = tuple[int | None, ...]
"""One access's stride along each counter, in elements; None where the task gives it in bytes."""


class Store(NamedTuple):
    access: int
    values: tuple[int, ...]
    """The values, which are stored in adjacent elements."""


class Body(NamedTuple):
    """What a nest computes, before it has loops."""

    values: tuple[Value, ...]
    stores: tuple[Store, ...]


class Loop(NamedTuple):
    counter: int
    body: tuple[Statement, ...]
    lanes: int = 1
    """The vector width. Loops inside a vector loop have a width of 1."""
    totals: tuple[int, ...] = ()
    """The reductions that start before the loop and are complete after it."""
    adds: tuple[int, ...] = ()
    """The reductions that accumulate their input at the end of each iteration."""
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
        """Where the access's array number lies in a task. Its offset and its strides follow."""
        return self.counters + access * (2 + self.counters)


def statements_in(body: tuple[Statement, ...]) -> Iterator[Statement]:
    """All statements, including those in nested loops."""
    for statement in body:
        yield statement
        if isinstance(statement, Loop):
            yield from statements_in(statement.body)
