"""What the placement pass asks of a back end: ways to run a step, and the price of moves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import NamedTuple, Protocol

from foretell.backends.blocks.strategies.strategy import Operation, Strategy
from foretell.cost.estimates import Estimate
from foretell.ir.info import Info
from foretell.planner.placement.flow import Flow, FlowNode
from foretell.planner.placement.pricing import Price
from foretell.runtime.placement import Home, Traffic

Homes = tuple[Home, ...]
_MOST_RESULTS_WEIGHED = 3


class Option(NamedTuple):
    runs_at: Home
    homes: Homes
    """Where each result ends up."""
    price: Price
    """The price of one run of the instruction itself."""
    keeping: tuple[Price | None, ...]
    """For each result, the price of a reblock or a checkpoint after it."""
    scratch: float = 0.0
    """Bytes needed in this process, beside the local operands and results."""
    added: float = 0.0
    """`scratch`, plus the local results that need new memory."""
    least_seconds: float = 0.0
    strategy: Strategy | None = None
    """How it runs, if that is on blocks."""
    added_on_gpu: float = 0.0
    once_seconds: float = 0.0
    """The seconds to compile its kernels."""
    rejection: str | None = None
    """Why it may not be chosen. It is then only listed in the memo table."""
    traffic: tuple[Traffic, ...] = ()

    @property
    def name(self) -> str:
        return self.strategy.name if self.strategy else ""

    @property
    def collects(self) -> bool:
        """Whether results that come in blocks are gathered in this process."""
        remote = tuple(x is not Home.LOCAL for x in self.homes)
        return self.strategy is not None and remote != self.strategy.stacked

    @property
    def total(self) -> Price:
        return self.price.plus(*filter(None, self.keeping))

    @property
    def weight(self) -> float:
        """The seconds that the search counts for one run."""
        return max(self.total.seconds, self.least_seconds)


class StepToPlace(NamedTuple):
    """A step that is to be placed."""

    step: FlowNode
    flow: Flow
    operation: Operation
    estimate: Estimate | None
    """What it would cost in this process."""

    def distinct(self, chosen: Iterable[bool]) -> list[Info]:
        """The chosen operands, each matrix once."""
        pairs = zip(self.step.operands, self.operation.operands, chosen, strict=True)
        return list({value: info for value, info, is_chosen in pairs if is_chosen}.values())


OptionLister = Callable[[Homes], Iterable[Option]]
"""Lists a platform's options, given where the operands are. An operand on the GPU counts as local,
since the search prices its move."""


class Platform(Protocol):
    @property
    def home(self) -> Home: ...

    @property
    def start_seconds(self) -> float:
        """The start-up time, which the first step on this platform pays."""

    def lister_for(self, request: StepToPlace) -> OptionLister | None:
        """None if this platform cannot run the step."""

    def collecting(self, info: Info) -> Price:
        """The price of fetching a matrix from this platform into this process."""

    def scattering(self, info: Info) -> Price: ...

    def buffer_bytes(self, info: Info) -> float:
        """What this process holds beside a matrix while it collects that."""


def has_open_sizes(operation: Operation) -> bool:
    return not all(x.shape or not x.has_elements for x in operation.operands)


def choices_of_results(free: Sequence[bool]) -> list[tuple[bool, ...]]:
    """The choices of which results stay on a platform, from none to all that are `free` to."""
    if sum(free) > _MOST_RESULTS_WEIGHED:
        return [(False,) * len(free), tuple(free)]
    return list(product(*[(False, True) if x else (False,) for x in free]))
