"""What a walk saw at each block. A weight is a number of runs, as one walked iteration may stand
for many."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from foretell.forecast.sketches.sketch import Sketch
from foretell.ir.blocks import BasicBlock, Block, For, If, Iterations, While, all_blocks, usage_of
from foretell.ir.hops import Hop
from foretell.ir.info import Info
from foretell.ir.program import Function, Program
from foretell.support.lazy import cached_property

_MOST_USUAL_LEVELS = 7


@dataclass(eq=False)
class Visit:
    """The runs of a basic block that had the same sizes."""

    sketches: dict[Hop, Sketch]
    fits: bool
    """Whether its sizes are consistent with each other."""
    weight: float = 0.0


@dataclass
class BranchRuns:
    """The runs of a branch."""

    then: float = 0.0
    otherwise: float = 0.0
    undecided: float = 0.0


@dataclass
class LoopRuns:
    """The runs of a loop."""

    weight: float = 0.0
    iterations: float = 0.0
    most: float = 0.0
    """`iterations` and `most` are totals over all runs."""
    last: Iterations | None = None
    count: int = 0
    """How often the loop was walked."""
    is_limit: bool = False
    is_unknown: bool = False
    varies: bool = False

    def add(self, iterations: Iterations, weight: float) -> None:
        self.varies |= self.last is not None and self.last.times != iterations.times
        self.last, self.count, self.weight = iterations, self.count + 1, self.weight + weight
        self.iterations += (iterations.times or 0) * weight
        self.most += (iterations.most or iterations.times or 0) * weight
        self.is_limit |= iterations.is_limit
        self.is_unknown |= iterations.times is None

    def average(self) -> Iterations:
        if self.is_unknown:
            return Iterations()
        times, most = (max(bool(x), round(x / self.weight)) for x in (self.iterations, self.most))
        return Iterations(times, self.is_limit, self.varies, most if most > times else None)


@dataclass(eq=False)
class Frame:
    """A function, as it is reached by one chain of calls."""

    program: Program
    function: Function
    visits: defaultdict[BasicBlock, dict[object, Visit]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    branches: defaultdict[If, BranchRuns] = field(default_factory=lambda: defaultdict(BranchRuns))
    loops: defaultdict[Block, LoopRuns] = field(default_factory=lambda: defaultdict(LoopRuns))
    callees: defaultdict[Block, defaultdict[Frame, float]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(float))
    )
    """The weight of each callee, by the call or the basic block that holds an `eval`."""
    results: Sequence[Sketch] = ()
    stops: bool = False
    """`results` and `stops` are from the frame's last walk."""

    @cached_property
    def loop_flags(self) -> set[str]:
        """The variables that some `while` loop both sets and tests."""
        loops = [x for x in all_blocks(self.function.body) if isinstance(x, While)]
        return {name for x in loops for name in usage_of(x.test).reads & x.usage.writes}

    @cached_property
    def deep_nests(self) -> set[Block]:
        """The loops that head a nest of more than `_MOST_USUAL_LEVELS` levels."""
        loops: set[Block] = {
            x for x in all_blocks(self.function.body) if isinstance(x, For | While)
        }
        for _ in range(_MOST_USUAL_LEVELS):
            loops = {x for x in loops if any(y in loops and y is not x for y in all_blocks((x,)))}
        return loops


def outline(info: Info) -> object:
    """The parts of an info that affect cost."""
    if info.items is not None:
        return tuple(map(outline, info.items))
    if not info.has_elements:
        return info.kind
    fill = round(8 * math.log(info.density)) if info.sparse and info.density else None
    return info.rows.high, info.cols.high, info.sparse, fill, info.dims
