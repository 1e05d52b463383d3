"""The pass itself: from a runtime program to one whose instructions say where they run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from foretell.compiler.placement.flow import Flow
from foretell.compiler.placement.options import Venues
from foretell.compiler.placement.search import Choice, Search
from foretell.compiler.placement.venue import Option
from foretell.cost.machine import Machine
from foretell.ir.blocks import Block, For, While, all_blocks
from foretell.ir.info import Info
from foretell.ir.program import Program
from foretell.plan.instructions import CodeBlock, Instruction
from foretell.plan.placement import Candidate, Home, Placement, Reason
from foretell.settings import Settings


def place(
    plan: Program,
    inputs: Mapping[str, Info],
    settings: Settings,
    machine: Machine,
    remote: Mapping[str, Home],
) -> Program:
    """`remote` has the inputs that lie outside this process."""
    venues = Venues(machine, settings)
    choice = Search(Flow(plan, inputs, remote), venues).best().last
    placer, chosen = _Placer(venues), {}
    while choice is not None:
        chosen[id(choice.options.step.instruction)] = choice
        choice = choice.earlier

    def placed(block: Block) -> list[Block]:
        if isinstance(block, For | While) and block.native and _is_placed(block):
            return [block.replace(native=None)]
        if not isinstance(block, CodeBlock):
            return [block]
        made = [
            step
            for x in block.instructions
            for step in (placer.instructions(chosen[id(x)]) if id(x) in chosen else [x])
        ]
        is_changed = any(x.placement for x in made)
        return [block.replace(instructions=tuple(made), unplaced=block) if is_changed else block]

    return plan.map_blocks(placed)


def _is_placed(loop: Block) -> bool:
    return any(isinstance(x, CodeBlock) and x.unplaced for x in all_blocks((loop,)))


class _Placer:
    def __init__(self, venues: Venues) -> None:
        self._site = venues.blocks.home
        self._room = venues.room
        self._forced = venues.forced

    def instructions(self, choice: Choice) -> Iterator[Instruction]:
        """The instruction, and then a reblock or a checkpoint for each result that needs one."""
        option, instruction = choice.option, choice.options.step.instruction
        is_local = {option.site, *option.homes, *choice.homes} == {Home.LOCAL}
        if is_local or (choice.options.is_open and self._site in choice.homes):
            yield instruction
            return
        placement = self._placement(choice)
        drafts = [
            x._replace(name=f"{x.name}_") if keeping else x
            for x, keeping in zip(instruction.results, option.keeping, strict=True)
        ]
        later = {
            x.name
            for x, keeping in zip(instruction.results, option.keeping, strict=True)
            if keeping
        }
        yield instruction._replace(
            results=tuple(drafts),
            releases=tuple(x for x in instruction.releases if x not in later),
            in_place=instruction.in_place and option.site is Home.LOCAL,
            placement=placement,
        )
        for draft, result, price in zip(drafts, instruction.results, option.keeping, strict=True):
            if price is not None:
                reason = placement.reason if option.strategy else self._reason_to_move()
                kept = Placement(self._site, "", (self._site,), reason, price.seconds)
                yield Instruction(
                    "<checkpoint>" if option.strategy else "<reblock>",
                    (draft,),
                    (result,),
                    instruction.origin,
                    releases=(draft.name, *[result.name] * (result.name in instruction.releases)),
                    id=instruction.id,
                    placement=kept._replace(
                        driver_bytes=option.scratch * bool(option.strategy),
                        moved_bytes=price.moved,
                        tasks=price.tasks,
                        split=(True,),
                    ),
                )

    def _reason_to_move(self) -> Reason:
        return Reason.MEMORY if self._site is Home.DISK else Reason.COST

    def _placement(self, choice: Choice) -> Placement:
        option, strategy = choice.option, choice.option.strategy
        offered = choice.options.given(choice.homes)
        needed = choice.held + offered[0].added
        return Placement(
            site=option.site,
            strategy=option.name,
            homes=(Home.LOCAL,) * len(option.homes) if option.site is Home.LOCAL else option.homes,
            reason=self._reason(choice, needed),
            seconds=option.price.seconds,
            driver_bytes=option.scratch,
            moved_bytes=option.price.moved,
            tasks=option.price.tasks,
            defers=bool(strategy and strategy.defers),
            collects=option.collects,
            needed_bytes=needed,
            candidates=tuple(self._candidate(choice, x) for x in offered),
            split=strategy.split if strategy else (),
        )

    def _reason(self, choice: Choice, needed: float) -> Reason:
        site = choice.option.site
        if site is Home.LOCAL:
            return Reason.COST if choice.options.answers else Reason.NO_FORM
        if site in self._forced:
            return Reason.FORCED
        if needed > self._room:
            return Reason.MEMORY
        return Reason.INPUT if site in choice.homes else self._reason_to_move()

    def _candidate(self, choice: Choice, option: Option) -> Candidate:
        runs, price = choice.options.step.runs, option.total
        rejection = None
        if option is not choice.option:
            rejection = _rejection(option, choice, choice.held + option.added > self._room)
        return Candidate(
            option.site,
            option.name,
            option.homes,
            price.compute * runs,
            price.transfer * runs,
            option.rejection or ("the mode is forced" if rejection and self._forced else rejection),
        )


def _rejection(option: Option, choice: Choice, is_too_large: bool) -> str:
    if is_too_large:
        return "over the budget"
    return "costs more" if option.weight >= choice.option.weight else "worse for later steps"
