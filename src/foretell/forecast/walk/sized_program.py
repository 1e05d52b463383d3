"""Builds a program from what a walk saw, in which each block has the sizes of one of its runs."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from foretell import catalog
from foretell.cost.estimates import operator_estimate
from foretell.cost.machine import Machine
from foretell.errors import ScriptError
from foretell.forecast.walk.records import BranchRuns, Frame, Visit
from foretell.ir.blocks import BasicBlock, Block, Body, Call, For, If, Iterations, While, all_blocks
from foretell.ir.hops import LEAVES, LITERAL, VARIABLE, Hop
from foretell.ir.info import Info
from foretell.ir.program import Function, Program
from foretell.support.recursion import recursive

_NEGLIGIBLE_SHARE = 0.1
"""If a smaller share of a branch's runs is undecided, those are assumed to go like the others."""


class Choice(NamedTuple):
    """The run of a block that stands for all."""

    visit: Visit
    scale: float = 1.0
    """The time of the average run, relative to this one."""
    seconds: float = 0.0
    """The time of the average run, summed over its steps; 0 if all runs are alike."""
    sizes: int = 1
    """How many different sets of sizes the block sees."""


Planner = Callable[[BasicBlock, Choice], Block]


def typical(machine: Machine, visits: Sequence[Visit]) -> Choice:
    if len(visits) == 1:
        return Choice(visits[0])
    prices = [_seconds(machine, x) for x in visits]
    if math.inf in prices:
        return Choice(visits[prices.index(math.inf)])
    weights = [x.weight for x in visits]
    mean = math.fsum(map(math.prod, zip(prices, weights, strict=True))) / (sum(weights) or 1)
    if not mean:
        return Choice(visits[0])
    ranked = zip(visits, prices, strict=True)
    visit, price = min(ranked, key=lambda x: (not x[0].fits, abs(math.log(x[1] / mean))))
    return Choice(visit, mean / price, mean, len(visits))


def largest(machine: Machine, visits: Sequence[Visit]) -> Choice:
    def size(visit: Visit) -> float:
        return sum(x.info.bytes if x.info.is_bounded else math.inf for x in visit.sketches.values())

    visit = max(reversed(visits), key=size)
    return Choice(visit, 1.0, _seconds(machine, visit) if len(visits) > 1 else 0.0, len(visits))


def _seconds(machine: Machine, visit: Visit) -> float:
    sketches, seconds = visit.sketches, machine.scalar_call_seconds
    for hop, result in sketches.items():
        infos = [result.info, *[sketches[x].info for x in hop.inputs]]
        if not all(x.is_bounded for x in infos):
            return math.inf
        if hop.op not in LEAVES and any(x.has_elements for x in infos):
            try:
                estimate = operator_estimate(machine, catalog.operator(hop.op), infos[0], infos[1:])
            except ScriptError:
                continue
            seconds += estimate.seconds
    return seconds


def with_sizes(block: BasicBlock, visit: Visit, valued: Container[str] = ()) -> BasicBlock:
    """The block with its sizes as the recompiler sees them, which knows the values of only the
    `valued` variables."""
    made: dict[Hop, Hop] = {}
    for hop, sketch in visit.sketches.items():
        inputs = tuple([made[x] for x in hop.inputs])
        if hop.op == LITERAL or hop.info.value is not None:
            info = hop.info
        elif hop.op == VARIABLE:
            info = sketch.info if hop.payload in valued else _without_values(sketch.info)
        else:
            info = sketch.info if _folds(hop, inputs) else _without_values(sketch.info)
        made[hop] = Hop(hop.op, inputs, hop.origin, info, hop.payload)
    return block.with_hops(made)


def _folds(hop: Hop, inputs: Sequence[Hop]) -> bool:
    if hop.op in LEAVES:
        return False
    is_known = all(x.info.value is not None or x.info.is_absent for x in inputs)
    return is_known or catalog.operator(hop.op).gives_length


def _without_values(info: Info) -> Info:
    if info.items:
        return info._replace(items=tuple(map(_without_values, info.items)))
    return info if info.value is None else info._replace(value=None)


class SizedProgram:
    def __init__(
        self,
        main: Frame,
        choose: Callable[[Sequence[Visit]], Choice],
        plan: Planner,
        unwalked: Callable[[BasicBlock], Block] = lambda block: block,
    ) -> None:
        """`plan` gives the replacement for a basic block, and `unwalked` that for a block which the
        walk did not reach."""
        self._main, self._choose, self._plan, self._unwalked = main, choose, plan, unwalked
        self._keys: dict[Frame, str] = {}
        self._pending: list[Frame] = []
        spare = Frame(main.program, main.function)
        functions = {
            key: function._replace(body=self._body(spare, function.body))
            for key, function in main.program.functions.items()
        }
        whole = self._function(main)
        while self._pending:
            frame = self._pending.pop()
            functions[self._keys[frame]] = self._function(frame)
        self.program = _merged(Program(whole, functions).pruned())

    def _function(self, frame: Frame) -> Function:
        return frame.function._replace(body=self._body(frame, frame.function.body))

    @recursive
    def _body(self, frame: Frame, body: Body) -> Body:
        return tuple([made for block in body for made in self._block(frame, block)])

    def _block(self, frame: Frame, block: Block) -> Iterable[Block]:
        callees: Mapping[Frame, float] = frame.callees.get(block, {})
        if isinstance(block, Call):
            return self._calls(block, callees) or [block] * (frame.program is self._main.program)
        if isinstance(block, BasicBlock):
            if not (visits := [*frame.visits.get(block, {}).values()]):
                return [self._unwalked(block)]
            call = Call(span=block.span, function="", arguments=(), results=())
            return [*self._calls(call, callees), self._plan(block, self._choose(visits))]
        block_made = block.with_bodies(*[self._body(frame, body) for body in block.bodies])
        if isinstance(block, If) and block in frame.branches:
            return [block_made.replace(**_outcome(frame.branches[block]))]
        if isinstance(block, For | While) and block in frame.loops:
            iterations = frame.loops[block].average()
            ends_at_once = (
                {"never_runs": iterations == Iterations(0)} if isinstance(block, While) else {}
            )
            return [block_made.replace(iterations=iterations, **ends_at_once)]
        return [block_made]

    def _calls(self, call: Call, callees: Mapping[Frame, float]) -> Body:
        """One call for each callee's frame, nested in branches that are taken in proportion to the
        weights."""
        made: Body = ()
        total = 0.0
        for frame, weight in callees.items():
            if frame not in self._keys:
                self._keys[frame] = f"{frame.function.name}/{len(self._keys) + 1}"
                self._pending.append(frame)
            arguments = call.arguments or ("",) * len(frame.function.parameters)
            own = (call.replace(function=self._keys[frame], arguments=arguments),)
            total += weight
            share = weight / (total or 1)
            fork = If(
                span=call.span, dead=call.dead, condition="", then=own, otherwise=made, taken=share
            )
            made = (fork,) if made else own
        return made


def _merged(program: Program) -> Program:
    """Merges the copies of a function that behave alike in several chains of calls."""
    first_with: dict[object, str] = {}
    keys: dict[str, str] = {}

    def course(block: Block) -> object:
        if isinstance(block, Call):
            return keys.get(block.function, block.function)
        if isinstance(block, If):
            return block.known, block.taken
        return block.iterations if isinstance(block, For | While) else block

    for key, function in reversed(list(program.functions.items())):  # callees first
        alike = function.span, *map(course, all_blocks(function.body))
        keys[key] = first_with.setdefault(alike, key)
    renamed = program.map_blocks(
        lambda x: [x.replace(function=keys[x.function]) if isinstance(x, Call) else x]
    )
    return renamed.pruned()


def _outcome(shares: BranchRuns) -> dict[str, object]:
    decided = shares.then + shares.otherwise
    if shares.undecided > _NEGLIGIBLE_SHARE * decided or not decided:
        return {}
    if shares.then and shares.otherwise:
        return {"taken": shares.then / decided}
    return {"known": bool(shares.then)}
