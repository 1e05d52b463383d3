"""The ways to run one step: in this process, or by each strategy, with results here or there."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from foretell.backends.blockwise.strategy import Operation, Strategy, fitting, strategies
from foretell.compiler.placement.flow import Flow, Step
from foretell.compiler.placement.pricing import Price, Pricing
from foretell.cost.estimates import instruction_estimate, reused_operands
from foretell.cost.machine import Machine
from foretell.errors import ScriptError
from foretell.ir.info import Info
from foretell.plan.instructions import Instruction
from foretell.plan.placement import Home

_SMALLEST_SPILLED_SHARE = 0.02
_MOST_RESULTS_WEIGHED = 3
_HANDICAP_OF_STREAMING = 1.1
"""So that a step streams for want of memory, and never for speed."""


class Option(NamedTuple):
    strategy: Strategy | None
    """None for this process."""
    remote: tuple[bool, ...]
    """For each result, whether it ends up in blocks."""
    price: Price
    """Of the instruction itself, for one run."""
    keeping: tuple[Price | None, ...]
    """For each result, that of a reblock or a checkpoint after it."""
    scratch: float
    """Bytes in this process beside its operands and results that lie there."""
    added: float
    """Those, and the results that need new memory there."""
    least_seconds: float = 0.0

    @property
    def total(self) -> Price:
        return self.price.plus(*filter(None, self.keeping))

    @property
    def weight(self) -> float:
        """The seconds that the search counts for one run."""
        return max(self.total.seconds, self.least_seconds)


class Options:
    def __init__(
        self, step: Step, flow: Flow, pricing: Pricing, machine: Machine, room: float
    ) -> None:
        self.step = step
        self._flow = flow
        self._pricing = pricing
        self._room = room
        instruction = step.instruction
        turned = tuple(at for at, x in enumerate(step.operands) if x in flow.turned)
        self.operation = operation_for(instruction)._replace(turned=turned)
        self._estimate = instruction_estimate(machine, instruction)
        self._known: dict[tuple[bool, ...], list[Option]] = {}
        self.is_open = has_open_sizes(self.operation)
        """It is placed when its block is recompiled, or else as it runs."""
        self.offered = offered_for(self.operation)
        self.strategies = fitting(self.offered, self.operation, pricing.capacity)

    def given(self, in_blocks: tuple[bool, ...]) -> list[Option]:
        """`in_blocks` tells where each operand lies. The first is wholly in this process."""
        if self.is_open and any(in_blocks):
            return [self._following()]
        if in_blocks not in self._known:
            remote = (y for x in self.strategies for y in self._remote(x, in_blocks))
            self._known[in_blocks] = [*self._local(in_blocks), *remote]
        return self._known[in_blocks]

    def _following(self) -> Option:
        """The runtime takes it to its operands, and brings back only a small result."""
        remote = tuple(
            x.is_matrix and (not x.is_bounded or x.bytes > self._pricing.capacity.block_bytes)
            for x in self.operation.results
        )
        price = Price(self._estimate.seconds if self._estimate else 0.0)
        least = price.seconds * _HANDICAP_OF_STREAMING
        return Option(None, remote, price, (None,) * len(remote), 0.0, 0.0, least)

    def _local(self, in_blocks: tuple[bool, ...]) -> Iterator[Option]:
        pricing, estimate, results = self._pricing, self._estimate, self.operation.results
        fetched = self._distinct(in_blocks)
        price = Price(estimate.seconds if estimate else 0.0).plus(*map(pricing.collecting, fetched))
        scratch = sum(x.bytes for x in fetched) + (estimate.scratch if estimate else 0.0)
        if fetched:
            scratch += pricing.driver_bytes(None, self.operation, max(x.bytes for x in fetched))
        reused = reused_operands(self.step.instruction)
        fresh = sum(x.bytes for at, x in enumerate(results) if at not in reused)
        added = scratch + fresh * (estimate is None or estimate.allocates)
        movable = [
            value is not None and x.shape is not None and x.bytes >= self._worth_moving
            for value, x in zip(self.step.results, results, strict=True)
        ]
        for remote in _choices(movable):
            keeping = tuple(
                pricing.scattering(x) if y else None for x, y in zip(results, remote, strict=True)
            )
            yield Option(None, remote, price, keeping, scratch, added)

    @property
    def _worth_moving(self) -> float:
        capacity = self._pricing.capacity
        return min(self._room * _SMALLEST_SPILLED_SHARE, 1e5 if capacity.slots > 1 else self._room)

    def _remote(self, strategy: Strategy, in_blocks: tuple[bool, ...]) -> Iterator[Option]:
        pricing, operation, step = self._pricing, self.operation, self.step
        price = pricing.running(step.instruction, operation, strategy)
        pairs = list(zip(in_blocks, strategy.split, strict=True))
        fetched = self._distinct(tuple(there and not split for there, split in pairs))
        sent = self._distinct(tuple(split and not there for there, split in pairs))
        read = self._distinct(
            tuple(
                all(x) and not self._is_piped(y) for x, y in zip(pairs, step.operands, strict=True)
            )
        )
        is_put_off = strategy.is_cheap and not self._is_piped(step.results[0])
        price = price.plus(
            *map(pricing.collecting, fetched),
            *map(pricing.slicing, sent),
        )
        reading = Price().plus(*[pricing.reading(x, strategy.passes) for x in read])
        largest = max(x.bytes for x in (*operation.operands, *operation.results))
        scratch = pricing.driver_bytes(strategy, operation, largest)
        alone = self._estimate.seconds if self._estimate else 0.0
        least = alone * _HANDICAP_OF_STREAMING * (pricing.site is Home.DISK)
        for remote in _choices(strategy.stacked, every=True):
            extra, keeping, local = Price(), [], 0.0
            for at, (info, stacked) in enumerate(
                zip(operation.results, strategy.stacked, strict=True)
            ):
                keeping.append(self._checkpoint(strategy, at) if remote[at] else None)
                if stacked and not strategy.defers:
                    extra = extra.plus(pricing.keeping(info))
                if stacked and not remote[at]:
                    extra = extra.plus(pricing.collecting(info))
                    local += info.bytes
            is_idle = strategy.defers and all(remote) and not any(keeping)
            own = self._put_off(price) if is_idle and is_put_off else price.plus(reading, extra)
            held = 0.0 if is_idle else scratch
            yield Option(strategy, remote, own, tuple(keeping), held, held + local, least)

    def _put_off(self, price: Price) -> Price:
        """Each reader computes the result again, and pays for reading and for the tasks itself."""
        value = self.step.results[0]
        again = 0.0 if value is None else self._flow.runs_of_readers[value] / self.step.runs
        return Price(price.compute * again)

    def _checkpoint(self, strategy: Strategy, position: int) -> Price | None:
        """None where the result is stored already, or goes straight into its only reader."""
        if not strategy.defers or self._is_piped(self.step.results[position]):
            return None
        result = self.operation.results[position]
        is_cheap = strategy.is_cheap and not any(map(self._is_piped, self.step.operands))
        if is_cheap and (
            result.bytes > self._pricing.capacity.cache_bytes or self.operation.opcode == "<view>"
        ):
            return None
        return self._pricing.checkpoint(result)

    def _is_piped(self, value: int | None) -> bool:
        return value is not None and self._flow.reads[value] <= 1 and value not in self._flow.stored

    def _distinct(self, chosen: tuple[bool, ...]) -> list[Info]:
        pairs = zip(self.step.operands, self.operation.operands, chosen, strict=True)
        return list({value: info for value, info, is_chosen in pairs if is_chosen}.values())


def operation_for(instruction: Instruction) -> Operation:
    return Operation(
        instruction.opcode,
        [x.info for x in instruction.operands],
        [x.info for x in instruction.results],
        instruction.fusion and instruction.fusion.cplan,
    )


def has_open_sizes(operation: Operation) -> bool:
    return not all(x.shape or not x.has_cells for x in operation.operands)


def offered_for(operation: Operation) -> list[Strategy]:
    if has_open_sizes(operation):
        return []
    try:
        return strategies(operation)
    except ScriptError:  # in a branch that fails if it is ever taken
        return []


def _choices(free: list[bool] | tuple[bool, ...], every: bool = False) -> list[tuple[bool, ...]]:
    """Which results end up in blocks: none of them first, or with `every`, all that can."""
    if sum(free) > _MOST_RESULTS_WEIGHED:
        found = [(False,) * len(free), tuple(free)]
    else:
        found = list(product(*[(False, True) if x else (False,) for x in free]))
    return found[::-1] if every else found
