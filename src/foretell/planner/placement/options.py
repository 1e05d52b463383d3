"""The ways to run one step: in this process, or at each venue."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from foretell.cost.capacity import room
from foretell.cost.estimates import instruction_estimate, reused_operands
from foretell.cost.machine import Machine
from foretell.planner.placement.flow import Flow, Step, operation_for
from foretell.planner.placement.on_blocks import BlockVenue
from foretell.planner.placement.pricing import Price, Pricing
from foretell.planner.placement.venue import Homes, Option, Question, Venue, has_open_sizes
from foretell.runtime.placement import Home
from foretell.settings import Settings, forces_blocks

if TYPE_CHECKING:
    from foretell.planner.placement.at_sites import SiteVenue
    from foretell.planner.placement.on_gpu import GpuVenue


class Venues:
    """All that a run may use besides this process."""

    def __init__(self, machine: Machine, settings: Settings) -> None:
        self.machine = machine
        self.room = room(machine)
        """For matrices in this process."""
        self.blocks = BlockVenue(Pricing(machine, settings), self.room)
        self.at: dict[Home, Venue] = {self.blocks.home: self.blocks}
        self.forced = [self.blocks.home] * forces_blocks(settings)
        """Whatever can run at one of these does, at the first that it can."""
        self.gpu: GpuVenue | None = None
        if machine.gpu is not None:
            from foretell.planner.placement import on_gpu

            self.gpu = self.at[Home.GPU] = on_gpu.GpuVenue(machine.gpu, settings.strict_math)
            self.forced += [Home.GPU] * (settings.gpu == "force")
        self.sites: SiteVenue | None = None

    def add_sites(self, flow: Flow) -> None:
        """If the flow has federated matrices."""
        if any(x.spread for x in flow.infos):
            from foretell.planner.placement.at_sites import SiteVenue

            self.at[Home.SITES] = self.sites = SiteVenue(flow)


class Options:
    def __init__(self, step: Step, flow: Flow, venues: Venues) -> None:
        self.step = step
        self._venues = venues
        turned = tuple(at for at, x in enumerate(step.operands) if x in flow.turned)
        operation = operation_for(step.instruction)._replace(turned=turned)
        estimate = instruction_estimate(venues.machine, step.instruction)
        self._question = Question(step, flow, operation, estimate)
        self._known: dict[Homes, list[Option]] = {}
        self.is_open = has_open_sizes(operation)
        """It is placed when its block is recompiled, or else as it runs."""
        answers = {home: venue.answer(self._question) for home, venue in venues.at.items()}
        self.answers = {home: answer for home, answer in answers.items() if answer}
        """Of the venues where it has a form."""

    def given(self, homes: Homes) -> list[Option]:
        """`homes` tells where each operand lies. The first option is wholly in this process."""
        if self.is_open and self._venues.blocks.home in homes and Home.SITES not in self.answers:
            return [self._venues.blocks.following(self._question)]
        if homes not in self._known:
            elsewhere = (x for answer in self.answers.values() for x in answer(homes))
            self._known[homes] = [*self._local(homes), *elsewhere]
            if sites := self._venues.sites:
                self._known[homes] = sites.restricted(self._question, homes, self._known[homes])
        return self._known[homes]

    def _local(self, homes: Homes) -> Iterator[Option]:
        question = self._question
        estimate, results = question.estimate, question.operation.results
        fetched = [
            (venue, info)
            for home, venue in self._venues.at.items()
            for info in question.distinct(x is home for x in homes)
        ]
        price = Price(estimate.seconds if estimate else 0.0)
        price = price.plus(*[venue.collecting(x) for venue, x in fetched])
        scratch = sum(x.bytes for _, x in fetched) + (estimate.scratch if estimate else 0.0)
        scratch += max((venue.buffer_bytes(x) for venue, x in fetched), default=0.0)
        reused = reused_operands(self.step.instruction)
        fresh = sum(x.bytes for at, x in enumerate(results) if at not in reused)
        added = scratch + fresh * (estimate is None or estimate.allocates)
        here = (Home.LOCAL,) * len(results)
        local = Option(Home.LOCAL, here, price, (None,) * len(results), scratch, added)
        return self._venues.blocks.with_reblocks(question, local)
