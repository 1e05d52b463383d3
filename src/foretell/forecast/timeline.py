"""Adds up the time of a runtime program, instruction by instruction."""

from __future__ import annotations

import os
from collections.abc import Container, Mapping
from types import MappingProxyType

from foretell import catalog
from foretell.cost.estimates import instruction_estimate
from foretell.cost.machine import Machine
from foretell.cost.native_loops import native_cost
from foretell.forecast.assumptions import place_of
from foretell.forecast.branch_shares import share_taken
from foretell.forecast.calling import ONE_RUN, Calling
from foretell.forecast.tally import LoopCount, Step, Tally, Times
from foretell.ir.blocks import Block, Body, Call, For, If, While
from foretell.ir.info import results_info
from foretell.ir.program import Program
from foretell.ir.spans import Span
from foretell.runtime.instructions import CodeBlock, Instruction
from foretell.runtime.native_loops import changed_by

AT_ITS_LIMIT = "the loop runs to its limit"
COSTLIER_BRANCH = "the costlier branch is taken"

_NOTABLE_SECONDS = 1e-4
_CALLS_IN_A_BLOCK = 3
_CALLS_TO_FIND_A_PLAN = 20
"""These two are scalar calls."""
_WORTH_OF_A_FURTHER_WORKER = 0.7
"""Workers share Python's lock."""


class Timeline:
    def __init__(
        self,
        plan: Program,
        machine: Machine,
        copying: Container[int] = (),
        workers: Mapping[Block, int] = MappingProxyType({}),
        paces: Mapping[Block, float] = MappingProxyType({}),
        calling: Calling = ONE_RUN,
    ) -> None:
        """`copying` has the ids of the instructions that find the operand to overwrite shared,
        and `paces` the share of its time that each loop on a cluster takes."""
        self._plan = plan
        self._machine = machine
        self._copying = copying
        self._workers = workers
        self._paces = paces
        self._functions: dict[str, Tally | None] = {}
        self._recursive: set[Span] = set()
        self._counters: dict[str, range] = {}
        self._calling = calling
        self._runs = self._share = 1.0
        """The second is of those, after the branches around the present block."""
        self._in_native_loop = calling.native_compiling is not None
        self.loops: list[LoopCount] = []
        self.assumptions: dict[tuple[Span, str], None] = {}
        self.unknowns: dict[tuple[Span, str], None] = {}
        self.native_loops: list[For | While] = []
        """The outermost of those that are expected to be compiled."""
        self._once = Tally()
        self.tally = self._body(plan.main.body)
        self.tally.add(self._once, again=False)

    @property
    def times(self) -> Times:
        return self.tally.times()

    def _place(self, span: Span) -> str:
        return place_of(span, self._plan.main.span.source)

    def _body(self, body: Body) -> Tally:
        own, nested = Tally(), Tally()
        for before, block in zip((None, *body), body, strict=False):
            if isinstance(block, CodeBlock):
                calls = _CALLS_IN_A_BLOCK + _CALLS_TO_FIND_A_PLAN * bool(block.recompile)
                entering = calls * self._machine.scalar_call_seconds
                for at, instruction in enumerate(block.instructions):
                    is_once = instruction.placement and instruction.placement.is_once
                    (self._once if is_once else own).add_step(
                        self._step(instruction, 0 if at else entering)
                    )
            elif isinstance(block, Call):
                nested.add(self._call(block), again=True)
            elif isinstance(block, If):
                nested.add(self._branch(block, before), again=True)
            else:
                assert isinstance(block, For | While)
                nested.add(self._loop(block), again=True)
        own.add(nested, again=False)
        return own

    def _step(self, instruction: Instruction, entering: float) -> Step:
        if (seconds := self._calling.price(instruction)) is not None:
            return Step(instruction, 1, seconds)
        overwrites = id(instruction) not in self._copying
        estimate = instruction_estimate(self._machine, instruction, overwrites=overwrites)
        if estimate is None:
            self._note_unsized(instruction)
            return Step(instruction, 1, None)
        if self._in_native_loop and (seconds := self._native_seconds(instruction)) is not None:
            return Step(instruction, 1, seconds, native=True)
        return Step(instruction, 1, entering + estimate.seconds, memory_bound=estimate.memory_bound)

    def _note_unsized(self, instruction: Instruction) -> None:
        span = instruction.origin.span
        unsized = [x for x in instruction.operands if not x.info.is_bounded]
        if unsized and self.unknowns:
            return  # it follows from one that is listed
        cause = (
            unsized[0] if unsized else next(x for x in instruction.results if not x.info.is_bounded)
        )
        extents = {"rows": cause.info.rows, "cols": cause.info.cols}
        place = self._place(span)
        flags = " ".join(f"--assume {place}:{k}=N" for k, x in extents.items() if x.high is None)
        settles = cause.info.has_cells or instruction.opcode == "read"
        hint = f"; {flags} settles it" * settles
        path = instruction.operands[0].info.value if instruction.opcode == "read" else None
        if isinstance(path, str) and "://" not in path and not os.path.exists(path):
            hint = f", as there is no file {path}{hint}"
        self.unknowns[span, f"the size of {cause.origin.span.text()}{hint}"] = None

    def _native_seconds(self, instruction: Instruction) -> float | None:
        if instruction.fusion is not None:  # in a side exit
            return None
        operator, operands = catalog.operator(instruction.opcode), instruction.operands
        results = [x.info for x in instruction.results]
        result = results[0] if len(results) == 1 else results_info(*results)
        cost = native_cost(self._machine, operator, result, [x.info for x in operands])
        return cost and cost.seconds

    def _loop(self, loop: For | While) -> Tally:
        times, is_limit, _ = loop.trips
        if times == 0:
            return Tally()
        trip = self._trip(loop)
        if times is None:
            flag = f"--assume {self._place(loop.span)}:trips=N"
            self.unknowns[loop.span, f"the number of trips of the loop; {flag} settles it"] = None
            return trip.for_each_trip_of(loop.span)
        speed = 1 + (self._workers.get(loop, 1) - 1) * _WORTH_OF_A_FURTHER_WORKER
        tally = trip.repeated(times, at_most=is_limit, pace=self._paces.get(loop, 1 / speed))
        if is_limit:
            self.assumptions[loop.span, f"{AT_ITS_LIMIT} of {times:,} trips"] = None
            tally.low = trip.low
        return tally

    def _trip(self, loop: For | While) -> Tally:
        outer = self._in_native_loop, self._runs, self._counters, self._machine
        self._runs *= loop.trips.times or 1
        if not self._in_native_loop and self._is_hot(loop):
            self.native_loops.append(loop)
            self._in_native_loop = True
        self.loops.append(LoopCount(loop, outer[1] * self._share, self._in_native_loop))
        if isinstance(loop, For):
            self._counters = {k: x for k, x in self._counters.items() if k != loop.counter}
            if loop.counts and loop.counter not in changed_by(loop.replace(counter="")):
                self._counters[loop.counter] = loop.counts
        if (workers := self._workers.get(loop, 1)) > 1:
            self._machine = self._machine.shared_by(workers)
        tally = self._body(tuple(inner for body in loop.bodies for inner in body))
        self._in_native_loop, self._runs, self._counters, self._machine = outer
        return tally

    def _is_hot(self, loop: For | While) -> bool:
        # With unknown trips, the figure for a trip is that of a long run.
        native, is_open = loop.native, loop.trips.times is None
        runs = self._runs * self._calling.calls
        if native is None or not (is_open or runs * native.gain >= native.due):
            return False
        # It was marked on the chance that sizes which were then unknown would be small.
        blocks = [x for body in loop.bodies for x in body if isinstance(x, CodeBlock)]
        return all(
            self._native_seconds(x) is not None for block in blocks for x in block.instructions
        )

    def _branch(self, branch: If, before: Block | None) -> Tally:
        if branch.known is not None:
            return self._body(branch.then if branch.known else branch.otherwise)
        share = branch.taken
        if share is None and branch.is_rare:
            return self._body(branch.otherwise)
        if share is None and self._counters and isinstance(before, CodeBlock):
            share = share_taken(before, branch.condition, self._counters)
        shares = (1, 1) if share is None else (share, 1 - share)
        arms = [self._arm(*pair) for pair in zip(branch.bodies, shares, strict=True)]
        if share is not None:
            tally = arms[0].repeated(share)
            tally.add(arms[1].repeated(1 - share), again=True)
            return tally
        cheaper, dearer = sorted(arms, key=_weight)
        if _weight(dearer) != _weight(cheaper) and _weight(dearer) > (
            False,
            _NOTABLE_SECONDS / self._runs,
        ):
            self.assumptions[branch.span, COSTLIER_BRANCH] = None
        tally = dearer.repeated(1, at_most=True)
        tally.low = min(cheaper.low, dearer.low)
        tally.high = (
            None if cheaper.high is None or dearer.high is None else max(cheaper.high, dearer.high)
        )
        return tally

    def _arm(self, body: Body, share: float) -> Tally:
        outer, self._share = self._share, self._share * share
        tally = self._body(body)
        self._share = outer
        return tally

    def _call(self, call: Call) -> Tally:
        function = self._plan.functions[call.function]
        if call.function not in self._functions:
            self._functions[call.function] = None
            outer = self._in_native_loop, self._counters
            self._in_native_loop, self._counters = False, {}
            body = self._body(function.body)
            recurses = function.span in self._recursive
            self._functions[call.function] = body.uncounted() if recurses else body
            self._in_native_loop, self._counters = outer
        tally = self._functions[call.function]
        if tally is None:
            self._recursive.add(function.span)
            self.unknowns[call.span, f"how deep {function.name} recurses"] = None
            tally = Tally()
            tally.high, tally.is_complete = None, False
        return tally


def _weight(tally: Tally) -> tuple[bool, float]:
    return not tally.is_complete, tally.seconds
