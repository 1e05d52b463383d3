"""The platform of the run's one store of blocks: the cluster if there is one, and else the disk."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import partial

from foretell.backends.blocks.strategies.reorg import stacks_rows
from foretell.backends.blocks.strategies.strategy import Operation, Strategy, fitting, strategies
from foretell.cost.machine import Machine
from foretell.errors import ScriptError
from foretell.io.paths import is_url
from foretell.ir.info import Info
from foretell.planner.placement.flow import Flow, operation_for
from foretell.planner.placement.platform import (
    Homes,
    Option,
    OptionLister,
    StepToPlace,
    choices_of_results,
    has_open_sizes,
)
from foretell.planner.placement.pricing import BlockPricing, Price
from foretell.runtime.instructions import Instruction
from foretell.runtime.placement import Home
from foretell.settings import Settings

_SMALLEST_SPILLED_SHARE = 0.02
_LEAST_SHARE_STORED = 0.05
_HANDICAP_OF_STREAMING = 1.1
"""A penalty, so that a step is streamed only to save memory, and never for speed."""


class BlockPlatform:
    def __init__(self, pricing: BlockPricing, room: float) -> None:
        self.pricing = pricing
        self._room = room
        self.home = pricing.home
        self.start_seconds = pricing.start_seconds
        self.collecting = pricing.collecting
        self.scattering = pricing.scattering

    def buffer_bytes(self, info: Info) -> float:
        return self.pricing.driver_bytes(0.0, info.bytes, collects=True)

    def lister_for(self, request: StepToPlace) -> OptionLister | None:
        operation = request.operation
        usable = fitting(offered_for(operation), operation, self.pricing.capacity)
        return partial(self._options, request, usable) if usable else None

    def following(self, request: StepToPlace) -> Option:
        """The option for a step of unknown sizes: it runs where its operands are, and only a small
        result is fetched."""
        most = self.pricing.capacity.block_bytes
        remote = [
            x.has_elements and (not x.is_bounded or x.bytes > most)
            for x in request.operation.results
        ]
        price = Price(request.estimate.seconds if request.estimate else 0.0)
        least = price.seconds * _HANDICAP_OF_STREAMING
        return Option(
            Home.LOCAL, self._homes(remote), price, (None,) * len(remote), least_seconds=least
        )

    def with_reblocks(self, request: StepToPlace, local: Option) -> Iterator[Option]:
        """An option in this process, and the same with results that are then moved to blocks."""
        results, capacity = request.operation.results, self.pricing.capacity
        least = min(self._room * _SMALLEST_SPILLED_SHARE, 1e5 if capacity.slots > 1 else self._room)
        movable = [
            value is not None and x.shape is not None and x.bytes >= least
            for value, x in zip(request.step.results, results, strict=True)
        ]
        for remote in choices_of_results(movable):
            pairs = zip(results, remote, strict=True)
            keeping = tuple(self.scattering(x) if y else None for x, y in pairs)
            yield local._replace(homes=self._homes(remote), keeping=keeping)

    def _homes(self, remote: Sequence[bool]) -> Homes:
        return tuple(self.home if x else Home.LOCAL for x in remote)

    def _options(
        self, request: StepToPlace, usable: Sequence[Strategy], homes: Homes
    ) -> Iterator[Option]:
        if {*homes} <= {Home.LOCAL, self.home}:
            for strategy in usable:
                yield from self._by(strategy, request, [x is self.home for x in homes])

    def _by(
        self, strategy: Strategy, request: StepToPlace, in_blocks: Sequence[bool]
    ) -> Iterator[Option]:
        pricing, (step, flow, operation, estimate) = self.pricing, request
        price = pricing.running(step.instruction, operation, strategy)
        pairs = list(zip(in_blocks, strategy.split, strict=True))
        fetched = request.distinct(there and not split for there, split in pairs)
        sent = request.distinct(split and not there for there, split in pairs)
        read = request.distinct(
            all(x) and not _is_piped(flow, y) for x, y in zip(pairs, step.operands, strict=True)
        )
        is_deferred = strategy.is_cheap and not _is_piped(flow, step.results[0])
        price = price.plus(*map(pricing.collecting, fetched), *map(pricing.slicing, sent))
        price = price.plus(*self._shuffles(strategy, request, in_blocks))
        reading = Price().plus(*[pricing.reading(x, strategy.passes) for x in read])
        largest = max(x.bytes for x in (*operation.operands, *operation.results))
        scratch = pricing.driver_bytes(strategy.whole_bytes(operation), largest)
        alone = estimate.seconds if estimate else 0.0
        least = alone * _HANDICAP_OF_STREAMING * (self.home is Home.DISK)
        fresh = _share_to_store(request, in_blocks)
        for remote in choices_of_results(strategy.stacked)[::-1]:
            extra, keeping, local = Price(), [], 0.0
            for at, (info, stacked) in enumerate(
                zip(operation.results, strategy.stacked, strict=True)
            ):
                checkpoint = self._checkpoint(strategy, request, at) if remote[at] else None
                keeping.append(checkpoint and checkpoint.times(fresh))
                if stacked and not strategy.defers:
                    extra = extra.plus(pricing.keeping(info))
                if stacked and not remote[at]:
                    extra = extra.plus(pricing.collecting(info))
                    local += info.bytes
            is_idle = strategy.defers and all(remote) and not any(keeping)
            is_free = is_idle and is_deferred
            own = self._deferred(request, price) if is_free else price.plus(reading, extra)
            held, homes = 0.0 if is_idle else scratch, self._homes(remote)
            yield Option(self.home, homes, own, tuple(keeping), held, held + local, least, strategy)

    def _checkpoint(self, strategy: Strategy, request: StepToPlace, position: int) -> Price | None:
        """None where the result is stored already, or goes straight into its only reader."""
        step, flow, operation, _ = request
        if not strategy.defers or _is_piped(flow, step.results[position]):
            return None
        result = operation.results[position]
        is_cheap = strategy.is_cheap and not any(_is_piped(flow, x) for x in step.operands)
        if is_cheap and (
            result.bytes > self.pricing.capacity.cache_bytes or operation.opcode == "<view>"
        ):
            return None
        if not (is_cheap and operation.opcode == "read"):
            return self.pricing.checkpoint(result)
        path = operation.operands[0].value
        loading = self.pricing.loading(result, not is_url(str(path)))
        is_known = step.results[0] not in (*flow.outputs, *flow.hidden)
        may_change = any(x.value is None or _may_be_same(x.value, path) for x in flow.written)
        is_left = self._deferred(request, Price()).seconds <= loading.seconds
        return None if is_left and is_known and not may_change else loading

    def _deferred(self, request: StepToPlace, price: Price) -> Price:
        """A deferred result is computed again by each reader, which pays for the tasks and the
        disk."""
        step, flow, operation, _ = request
        value, result = step.results[0], operation.results[0]
        again = 0.0 if value is None else flow.runs_of_readers[value] / step.runs
        if operation.opcode == "read" and result.bytes <= self.pricing.capacity.cache_bytes:
            is_local = not is_url(str(operation.operands[0].value))
            return self.pricing.from_file(result, is_local).times(again)
        return Price(price.compute * again)

    def _shuffles(
        self, strategy: Strategy, request: StepToPlace, in_blocks: Sequence[bool]
    ) -> Iterator[Price]:
        """The price of the deferred transposes that the step reads by rows. Each is shuffled
        once."""
        step, flow, operation, _ = request
        for at in strategy.shuffled_to_rows(operation):
            value, info = step.operands[at], operation.operands[at]
            if value is not None and in_blocks[at]:
                share = min(1.0, flow.made[value] / step.runs)
                yield self.pricing.transposing(info).times(share)


def _share_to_store(request: StepToPlace, in_blocks: Sequence[bool]) -> float:
    """The share of the result that must be stored anew. `rbind` reuses its operands' stored
    blocks."""
    step, flow, operation, _ = request
    if not stacks_rows(operation):
        return 1.0
    parts = zip(step.operands, operation.operands, in_blocks, strict=True)
    kept = sum(x.bytes for value, x, there in parts if there and not _is_piped(flow, value))
    return max(_LEAST_SHARE_STORED, 1 - kept / max(1.0, operation.results[0].bytes))


def _may_be_same(written: object, read: object) -> bool:
    return read is None or os.path.basename(str(written)) == os.path.basename(str(read))


def _is_piped(flow: Flow, value: int | None) -> bool:
    return value is not None and flow.reads[value] <= 1 and value not in flow.stored


def offered_for(operation: Operation) -> list[Strategy]:
    if has_open_sizes(operation):
        return []
    try:
        return strategies(operation)
    except ScriptError:  # in a branch that fails if it is ever taken
        return []


def obstacle(instruction: Instruction, machine: Machine) -> str | None:
    """Why the instruction cannot run on blocks. None if it can, or if only the run will tell."""
    operation = operation_for(instruction)
    if has_open_sizes(operation):
        return None
    if not (offered := offered_for(operation)):
        name = f"`{instruction.opcode}`" if instruction.opcode.isidentifier() else "this operation"
        return f"{name} cannot be streamed: its input and result must fit in memory"
    capacity = BlockPricing(machine, Settings()).capacity
    if any(x.fits(operation, capacity) for x in offered):
        return None
    return "even if it is streamed, one row or a value that every block needs is too large"
