"""The placement pass: gives each instruction of a runtime program the place where it runs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from foretell.cost.machine import Machine
from foretell.ir.blocks import Block, For, While, all_blocks
from foretell.ir.info import Info
from foretell.ir.program import Program
from foretell.ops.claims import NOTABLE_BYTES
from foretell.ops.planning.placing import CHECKPOINT, REBLOCK
from foretell.planner.placement.flow import Flow, Repeats
from foretell.planner.placement.options import Platforms
from foretell.planner.placement.search import Choice, OptionWithMoves, Search
from foretell.planner.placement.shared_passes import with_shared_passes
from foretell.planner.placement.transfers import with_transfers
from foretell.runtime.instructions import CodeBlock, Instruction
from foretell.runtime.placement import Candidate, Home, Placement, Reason
from foretell.settings import Settings


def place(
    plan: Program,
    inputs: Mapping[str, Info],
    settings: Settings,
    machine: Machine,
    remote: Mapping[str, Home],
    repeats: Repeats,
) -> Program:
    """`remote` has the inputs that lie outside this process."""
    platforms = Platforms(machine, settings)
    platforms.add_sites(flow := Flow(plan, inputs, remote, repeats))
    choice = Search(flow, platforms).best().last
    placer, chosen = _Placer(platforms), {}
    while choice is not None:
        chosen[id(choice.options.step.instruction)] = choice
        choice = choice.earlier

    # A native loop fetches from the GPU what it reads, before it starts.
    loops = [x for x in plan.blocks() if isinstance(x, For | While) and x.native]
    untouched = {y for x in loops if _stays_here(x, chosen) for y in all_blocks((x,))}

    def placed(block: Block) -> list[Block]:
        if isinstance(block, For | While) and block.native and _is_placed(block):
            return [block.replace(native=None)]
        if not isinstance(block, CodeBlock) or block in untouched:
            return [block]
        made = [
            step
            for x in block.instructions
            for step in (placer.instructions(chosen[id(x)]) if id(x) in chosen else [x])
        ]
        made = with_shared_passes(made, platforms.blocks.pricing) if settings.optimize else made
        is_changed = any(x.placement for x in made)
        return [block.replace(instructions=tuple(made), unplaced=block) if is_changed else block]

    return plan.map_blocks(placed)


def _stays_here(loop: Block, chosen: Mapping[int, Choice]) -> bool:
    blocks = (x for x in all_blocks((loop,)) if isinstance(x, CodeBlock))
    choices = (chosen[id(x)] for block in blocks for x in block.instructions if id(x) in chosen)
    return all(map(_is_local, choices))


def _is_local(choice: Choice) -> bool:
    option = choice.way.option
    homes = ({*option.homes} - {Home.SITES}) | ({*choice.homes} - {Home.GPU})
    return {option.runs_at, *homes} == {Home.LOCAL}


def _is_placed(loop: Block) -> bool:
    return any(isinstance(x, CodeBlock) and x.unplaced for x in all_blocks((loop,)))


class _Placer:
    def __init__(self, platforms: Platforms) -> None:
        self._store_home = platforms.blocks.home
        self._room = platforms.room
        self._forced = platforms.forced
        self._has_gpu = platforms.gpu is not None

    def instructions(self, choice: Choice) -> Iterator[Instruction]:
        """A step's transfers, its instruction, and any reblocks or checkpoints of its results."""
        option = choice.way.option
        transfers, instruction = with_transfers(choice.options.step, choice.way.moves)
        yield from transfers
        is_plain = _is_local(choice) and not (transfers or self._passes_over_gpu(choice))
        if is_plain or (choice.options.is_open and self._store_home in choice.homes):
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
            in_place=instruction.in_place and option.runs_at is Home.LOCAL,
            placement=placement,
        )
        for draft, result, price in zip(drafts, instruction.results, option.keeping, strict=True):
            if price is not None:
                reason = placement.reason if option.strategy else self._reason_to_move()
                kept = Placement(self._store_home, "", (self._store_home,), reason, price.seconds)
                yield Instruction(
                    CHECKPOINT.name if option.strategy else REBLOCK.name,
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

    def _passes_over_gpu(self, choice: Choice) -> bool:
        """Whether a step that stays on the CPU is large enough for a user to wonder why."""
        instruction = choice.options.step.instruction
        sizes = [x.info.bytes for x in (*instruction.operands, *instruction.results)]
        return self._has_gpu and not choice.options.is_open and max(sizes) >= NOTABLE_BYTES

    def _reason_to_move(self) -> Reason:
        return Reason.MEMORY if self._store_home is Home.DISK else Reason.COST

    def _placement(self, choice: Choice) -> Placement:
        option, strategy = choice.way.option, choice.way.option.strategy
        needed = choice.held + choice.offered[0].option.added
        return Placement(
            runs_at=option.runs_at,
            strategy=option.name,
            homes=(Home.LOCAL,) * len(option.homes)
            if option.runs_at is Home.LOCAL
            else option.homes,
            reason=self._reason(choice, needed),
            seconds=option.price.seconds,
            driver_bytes=option.scratch,
            moved_bytes=option.price.moved,
            tasks=option.price.tasks,
            defers=bool(strategy and strategy.defers),
            collects=option.collects,
            needed_bytes=needed,
            candidates=tuple(self._candidate(choice, x) for x in choice.offered),
            split=strategy.split if strategy else (),
            gpu_bytes=max(x.gpu_bytes for x in choice.offered),
            traffic=option.traffic,
        )

    def _reason(self, choice: Choice, needed: float) -> Reason:
        home = choice.way.option.runs_at
        if home is Home.LOCAL and self._has_gpu and _is_local(choice):
            if Home.GPU not in choice.options.listers:
                return Reason.NO_GPU_FORM
            is_barred = any(x.option.rejection for x in choice.offered if x.gpu_bytes)
            return Reason.GPU_MEMORY if is_barred else Reason.COST
        if home is Home.LOCAL:
            return Reason.COST if choice.options.listers else Reason.NO_FORM
        if home is Home.SITES:
            is_bound = choice.offered[0].option.rejection is not None
            return Reason.PRIVACY if is_bound else Reason.INPUT
        if home in self._forced:
            return Reason.FORCED
        if home is Home.GPU:
            return Reason.COST
        if needed > self._room:
            return Reason.MEMORY
        return Reason.INPUT if home in choice.homes else self._reason_to_move()

    def _candidate(self, choice: Choice, way: OptionWithMoves) -> Candidate:
        option, runs, price = way.option, choice.options.step.runs, way.option.total
        rejection = None
        if way is not choice.way:
            rejection = _rejection(way, choice, choice.held + option.added > self._room)
        return Candidate(
            option.runs_at,
            option.name,
            option.homes,
            price.compute * runs + option.once_seconds,
            price.transfer * runs + way.moving_seconds,
            option.rejection or ("the mode is forced" if rejection and self._forced else rejection),
        )


def _rejection(way: OptionWithMoves, choice: Choice, is_too_large: bool) -> str:
    if is_too_large:
        return "over the budget"
    runs = choice.options.step.runs
    return (
        "costs more" if way.seconds(runs) >= choice.way.seconds(runs) else "worse for later steps"
    )
