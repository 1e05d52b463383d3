"""The state that all parts of one walk share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

from foretell.forecast.assumptions import Assumptions
from foretell.forecast.sketches.sketch import Sketch
from foretell.forecast.sketches.sketcher import Sketcher
from foretell.forecast.walk.periods import Stretch
from foretell.forecast.walk.records import Frame
from foretell.ir.blocks import Body
from foretell.ir.hops import Hop
from foretell.ir.program import Program
from foretell.ir.spans import Span

Link = Callable[[str, str, tuple[str | None, ...], Span], Program]
"""Gives the program that an `eval` runs, from its scope, function name, argument names and
place."""

MOST_EFFORT = 450_000
"""The walk's budget, which takes a few seconds to use up. A hop with the same operands as last time
costs 1."""


class Walk:
    def __init__(self, given: Assumptions, link: Link | None) -> None:
        self.given, self.link = given, link
        self.sketcher = Sketcher(given)
        self.stack: list[Frame] = []
        self.weight = 1.0
        """The number of runs that the present block stands for."""
        self.effort = 0
        self.most_effort: float = MOST_EFFORT
        """The effort after which the current loop walks no more iterations than it must."""
        self.stops = False
        """Whether the current path ends in an error."""
        self.undecided_branches = 0
        """The number of undecided branches around the present block."""
        self.open_loops = 0
        """The number of enclosing `while` loops that may end before their limits."""
        self.margins: dict[Hop, float] = {}
        """For each comparison, the last difference between its two operands."""
        self.lookups = 0
        """How often a known entry or element was taken by its position."""
        self.size_changes = 0
        """How often a block met new sizes, or a loop made another number of iterations."""
        self.last: dict[Hop, tuple[Sequence[Sketch], Sketch, bool]] = {}
        """For each hop, its last operands, its last result, and whether their sizes fitted."""


class Scope(Protocol):
    """One call of a function."""

    walk: Walk
    frame: Frame
    variables: dict[str, Sketch]
    sketches: dict[Hop, Sketch]
    """The sketches of the last basic block."""
    flags: dict[str, Sketch]
    """The variables that the enclosing `while` loops test, with their values when the tests last
    passed."""
    stretches: list[Stretch]

    def body(self, body: Body) -> None: ...
