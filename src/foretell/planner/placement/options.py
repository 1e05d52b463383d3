"""The ways to run one step: in this process, or at each platform."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from foretell.cost.capacity import room
from foretell.cost.estimates import instruction_estimate, reused_operands
from foretell.cost.machine import Machine
from foretell.planner.placement.flow import Flow, FlowNode, operation_for
from foretell.planner.placement.on_blocks import BlockPlatform
from foretell.planner.placement.platform import Homes, Option, Platform, StepToPlace, has_open_sizes
from foretell.planner.placement.pricing import BlockPricing, Price
from foretell.runtime.placement import Home
from foretell.settings import Settings, forces_blocks

if TYPE_CHECKING:
    from foretell.planner.placement.at_sites import SitePlatform
    from foretell.planner.placement.on_gpu import GpuPlatform


class Platforms:
    """The platforms that a run may use besides this process."""

    def __init__(self, machine: Machine, settings: Settings) -> None:
        self.machine = machine
        self.room = room(machine)
        """The bytes that matrices may take in this process."""
        self.blocks = BlockPlatform(BlockPricing(machine, settings), self.room)
        self.at: dict[Home, Platform] = {self.blocks.home: self.blocks}
        self.forced = [self.blocks.home] * forces_blocks(settings)
        """A step that can run on one of these platforms must, on the first one that it can."""
        self.gpu: GpuPlatform | None = None
        if machine.gpu is not None:
            from foretell.planner.placement import on_gpu

            self.gpu = self.at[Home.GPU] = on_gpu.GpuPlatform(machine.gpu, settings.strict_math)
            self.forced += [Home.GPU] * (settings.gpu == "force")
        self.sites: SitePlatform | None = None

    def add_sites(self, flow: Flow) -> None:
        """Adds the federated sites, if the flow has federated matrices."""
        if any(x.spread for x in flow.infos):
            from foretell.planner.placement.at_sites import SitePlatform

            self.at[Home.SITES] = self.sites = SitePlatform(flow)


class Options:
    def __init__(self, step: FlowNode, flow: Flow, platforms: Platforms) -> None:
        self.step = step
        self._platforms = platforms
        transposed = tuple(at for at, x in enumerate(step.operands) if x in flow.transposed)
        operation = operation_for(step.instruction)._replace(deferred_transposes=transposed)
        estimate = instruction_estimate(platforms.machine, step.instruction)
        self._request = StepToPlace(step, flow, operation, estimate)
        self._known: dict[Homes, list[Option]] = {}
        self.is_open = has_open_sizes(operation)
        """Whether its sizes are unknown. It is then placed on recompilation, or else as it runs."""
        listers = {
            home: platform.lister_for(self._request) for home, platform in platforms.at.items()
        }
        self.listers = {home: lister for home, lister in listers.items() if lister}
        """For each platform that can run the step, the function that lists its options."""

    def given(self, homes: Homes) -> list[Option]:
        """`homes` tells where each operand lies. The first option is wholly in this process."""
        if self.is_open and self._platforms.blocks.home in homes and Home.SITES not in self.listers:
            return [self._platforms.blocks.following(self._request)]
        if homes not in self._known:
            elsewhere = (x for lister in self.listers.values() for x in lister(homes))
            self._known[homes] = [*self._local(homes), *elsewhere]
            if sites := self._platforms.sites:
                self._known[homes] = sites.restricted(self._request, homes, self._known[homes])
        return self._known[homes]

    def _local(self, homes: Homes) -> Iterator[Option]:
        request = self._request
        estimate, results = request.estimate, request.operation.results
        fetched = [
            (platform, info)
            for home, platform in self._platforms.at.items()
            for info in request.distinct(x is home for x in homes)
        ]
        price = Price(estimate.seconds if estimate else 0.0)
        price = price.plus(*[platform.collecting(x) for platform, x in fetched])
        scratch = sum(x.bytes for _, x in fetched) + (estimate.scratch if estimate else 0.0)
        scratch += max((platform.buffer_bytes(x) for platform, x in fetched), default=0.0)
        reused = reused_operands(self.step.instruction)
        fresh = sum(x.bytes for at, x in enumerate(results) if at not in reused)
        added = scratch + fresh * (estimate is None or estimate.allocates)
        here = (Home.LOCAL,) * len(results)
        local = Option(Home.LOCAL, here, price, (None,) * len(results), scratch, added)
        return self._platforms.blocks.with_reblocks(request, local)
