"""What the placement pass asks of a back end: ways to run a step, and the price of moves."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

from foretell.backends.blocks.strategies.strategy import Operation, Strategy
from foretell.cost.estimates import Estimate
from foretell.ir.info import Info
from foretell.planner.placement.flow import Flow, FlowNode
from foretell.planner.placement.pricing import Price
from foretell.runtime.placement import Home, Traffic

Homes = tuple[Home, ...]


class Option(NamedTuple):
    runs_at: Home
    homes: Homes
    """Of its results."""
    price: Price
    """Of the instruction itself, for one run."""
    keeping: tuple[Price | None, ...]
    """For each result, that of a reblock or a checkpoint after it."""
    scratch: float = 0.0
    """Bytes in this process beside its operands and results that lie there."""
    added: float = 0.0
    """Those, and the results that need new memory there."""
    least_seconds: float = 0.0
    strategy: Strategy | None = None
    """On blocks."""
    added_on_gpu: float = 0.0
    once_seconds: float = 0.0
    """To compile its kernels."""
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


class Question(NamedTuple):
    """A step that is to be placed."""

    step: FlowNode
    flow: Flow
    operation: Operation
    estimate: Estimate | None
    """In this process."""

    def distinct(self, chosen: Iterable[bool]) -> list[Info]:
        """The chosen operands, each matrix once."""
        pairs = zip(self.step.operands, self.operation.operands, chosen, strict=True)
        return list({value: info for value, info, is_chosen in pairs if is_chosen}.values())


Answer = Callable[[Homes], Iterable[Option]]
"""Takes the operands' homes. One that is on the GPU counts as here: the search prices its move."""


class Platform(Protocol):
    @property
    def home(self) -> Home: ...

    @property
    def start_seconds(self) -> float:
        """Paid by the first step that uses it."""

    def answer(self, question: Question) -> Answer | None:
        """None if the step has no form there."""

    def collecting(self, info: Info) -> Price:
        """A matrix that lies there, into this process."""

    def scattering(self, info: Info) -> Price: ...

    def buffer_bytes(self, info: Info) -> float:
        """What this process holds beside a matrix while it collects that."""


def has_open_sizes(operation: Operation) -> bool:
    return not all(x.shape or not x.has_cells for x in operation.operands)
