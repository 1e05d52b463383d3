"""The platform of federated sites. What their owners protect is never collected."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from foretell.backends.federated import simulation
from foretell.backends.federated.simulation import Outcome, refusal_to_collect, simulated
from foretell.backends.federated.traffic import summed
from foretell.cost.network import SECONDS_TO_CONNECT, transfer_seconds
from foretell.ir.info import Info
from foretell.ops.planning.federated import FEDERATED
from foretell.planner.placement.flow import Flow, FlowNode, Join
from foretell.planner.placement.platform import (
    Homes,
    Option,
    OptionLister,
    StepToPlace,
    choices_of_results,
)
from foretell.planner.placement.pricing import Price
from foretell.runtime.instructions import Instruction
from foretell.runtime.placement import Home, Traffic

_MEETS_PROTECTED_ROWS = "once downloaded, it could not be combined with protected rows"


class SitePlatform:
    home = Home.SITES
    start_seconds = SECONDS_TO_CONNECT

    def __init__(self, flow: Flow) -> None:
        steps = [x for x in flow.events if isinstance(x, FlowNode)]
        made = {value for step in steps for value in step.results}
        if flow.repeats.delivers:  # or else the run has said where the inputs lie
            given = [at for at, x in enumerate(flow.infos) if x.spread and at not in made]
            flow.remote_inputs |= dict.fromkeys(given, self.home)
        self._pinned = _pinned(flow)
        self._first_values = {
            value
            for step in steps
            for value, x in zip(step.operands, step.instruction.operands, strict=True)
            if value is not None and x.info.spread and flow.infos[value].uniform
        }
        """Constant matrices that a variable holds until it is given a federated one."""

    def collecting(self, info: Info) -> Price:
        return _price(0.0, simulation.collecting(info))

    scattering = collecting

    def buffer_bytes(self, info: Info) -> float:
        return info.bytes if info.spread else 0.0

    def lister_for(self, request: StepToPlace) -> OptionLister | None:
        instruction = request.step.instruction
        has_form = outcome_of(instruction, request.operation.operands).results
        return partial(self._options, request) if has_form else None

    def restricted(self, request: StepToPlace, homes: Homes, offered: list[Option]) -> list[Option]:
        """Adds to other platforms' options what they would fetch, or why they may not."""
        is_pinned = any(x.runs_at is self.home for x in offered)
        is_pinned &= not self._pinned.isdisjoint(request.step.results)
        return [y for x in offered for y in self._restricted(request, homes, x, is_pinned)]

    def _restricted(
        self, request: StepToPlace, homes: Homes, option: Option, is_pinned: bool
    ) -> Iterator[Option]:
        step = request.step
        if option.runs_at is self.home:
            yield option
            return
        fetched = request.distinct(x is self.home for x in homes)
        traffic = summed(x for info in fetched for x in simulation.collecting(info))
        option = option._replace(traffic=traffic)
        if step.instruction.opcode == FEDERATED.name and step.instruction.results[0].info.spread:
            return
        if refusal := refusal_to_collect(request.operation.operands):
            yield from [option._replace(rejection=refusal.brief)] * (option.runs_at is Home.LOCAL)
        elif is_pinned and fetched:
            yield option._replace(rejection=_MEETS_PROTECTED_ROWS)
        elif self._first_values.intersection(step.results) and option.runs_at is Home.LOCAL:
            # It is sent as one number, so it is as good as there.
            yield option
            yield option._replace(homes=(self.home,), keeping=(None,))
        else:
            yield option

    def _options(self, request: StepToPlace, homes: Homes) -> Iterator[Option]:
        step, estimate = request.step, request.estimate
        operands = [
            _as_it_lies(x, home is self.home)
            for x, home in zip(request.operation.operands, homes, strict=True)
        ]
        outcome = outcome_of(step.instruction, operands)
        if not outcome.results:
            return
        planned = request.operation.results
        pairs = zip(planned, outcome.results, strict=True)
        results = [x._replace(spread=y.spread) for x, y in pairs]
        compute = (estimate.seconds if estimate else 0.0) * outcome.largest_share
        # Later steps were planned for a result that lies as its info says.
        free = [bool(x.spread and y.spread) for x, y in zip(results, planned, strict=True)]
        for stays in choices_of_results(free)[::-1]:
            yield self._option(step, results, stays, compute, outcome.traffic)

    def _option(
        self,
        step: FlowNode,
        results: Sequence[Info],
        stays: Sequence[bool],
        compute: float,
        own: Sequence[Traffic],
    ) -> Option:
        leaving = [x for x, y in zip(results, stays, strict=True) if not y]
        traffic = summed([*own, *[x for info in leaving for x in simulation.collecting(info)]])
        rejection = None
        if refusal := refusal_to_collect(leaving):
            rejection = refusal.brief
        elif any(
            value in self._pinned and x.spread and not y
            for value, x, y in zip(step.results, results, stays, strict=True)
        ):
            rejection = _MEETS_PROTECTED_ROWS
        scratch = sum(x.bytes for x in leaving) + sum(x.sent for x in traffic)
        return Option(
            self.home,
            tuple(self.home if x else Home.LOCAL for x in stays),
            _price(compute, traffic),
            (None,) * len(results),
            scratch,
            scratch + sum(x.bytes for x in leaving),
            rejection=rejection,
            traffic=traffic,
        )


def outcome_of(instruction: Instruction, operands: Sequence[Info]) -> Outcome:
    result = instruction.results[0].info
    if not any(x.spread for x in operands):
        if result.spread is None or any(x.info.spread for x in instruction.operands):
            return Outcome(refusal=refusal_to_collect(operands))
        # It is opened, or taken out of a list.
        is_opened = instruction.opcode == FEDERATED.name
        return Outcome((result,), simulation.opening(result) if is_opened else ())
    work = instruction.fusion.on_matrices if instruction.fusion else instruction.opcode
    return simulated(work, tuple(operands), result)


def _as_it_lies(operand: Info, is_there: bool) -> Info:
    is_there |= operand.spread is not None and not operand.spread.is_public
    return operand if is_there else operand._replace(spread=None)


def _price(compute: float, traffic: Sequence[Traffic]) -> Price:
    return Price(compute, transfer_seconds(traffic), sum(x.sent + x.received for x in traffic))


def _pinned(flow: Flow) -> set[int | None]:
    """Public matrices that may flow into protected ones, and so must stay at their sites. If they
    were fetched and sent back, they would count as the client's."""
    unseen = flow.hidden | (set() if flow.repeats.delivers else flow.outputs)
    pinned: set[int | None] = {x for x in unseen if flow.infos[x].spread}
    while True:
        before = len(pinned)
        for event in reversed(flow.events):
            if isinstance(event, Join):
                pinned.update(event.values if pinned.intersection(event.values) else ())
                continue
            infos = [x.info for x in event.instruction.operands]
            if pinned.intersection(event.results) or refusal_to_collect(infos):
                pairs = zip(event.operands, infos, strict=True)
                pinned.update(value for value, x in pairs if x.spread and value is not None)
        if len(pinned) == before:
            return pinned
