"""Adds up the time of a runtime program, instruction by instruction."""

from __future__ import annotations

from collections.abc import Container, Mapping
from types import MappingProxyType

from foretell import catalog
from foretell.cost.estimates import instruction_estimate
from foretell.cost.machine import Machine
from foretell.cost.native_loops import native_cost
from foretell.forecast.assumptions import Notes, place_of
from foretell.forecast.calling import ONE_RUN, Calling
from foretell.forecast.tally import ExpectedRun, LoopCount, Scale, Tally, Times
from foretell.ir.blocks import Block, Body, Call, For, If, While
from foretell.ir.info import results_info
from foretell.ir.program import Program
from foretell.ir.spans import Span
from foretell.runtime.instructions import CodeBlock, Instruction
from foretell.support.recursion import recursive

AT_ITS_LIMIT = "the loop runs to its limit"
COSTLIER_BRANCH = "the slower branch is taken"

_NOTABLE_SECONDS = 1e-4
_CALLS_IN_A_BLOCK = 3
_CALLS_TO_FIND_A_PLAN = 20
"""The two constants above are in units of `Machine.scalar_call_seconds`."""
_CALLS_FOR_SCIPY = 16
_WORTH_OF_A_FURTHER_WORKER = 0.7
"""The speed-up that each further worker adds. It is less than 1, as workers share the GIL."""


class Timeline:
    def __init__(
        self,
        plan: Program,
        machine: Machine,
        copying: Container[int] = (),
        workers: Mapping[Block, int] = MappingProxyType({}),
        paces: Mapping[Block, float] = MappingProxyType({}),
        calling: Calling = ONE_RUN,
        scales: Mapping[Block, Scale] = MappingProxyType({}),
    ) -> None:
        """`copying` has the ids of the instructions that must copy a shared operand before they
        overwrite it. `paces` has the time of each loop on a cluster, as a share of its local
        time."""
        self._plan = plan
        self._machine = machine
        self._copying = copying
        self._workers = workers
        self._paces = paces
        self._functions: dict[str, Tally | None] = {}
        self._recursive: set[Span] = set()
        self._scales = scales
        self._calling = calling
        self._runs = self._share = 1.0
        """The runs of the current block by its loops, and the share of those that its branches let
        through."""
        self._in_native_loop = calling.native_compiling is not None
        self.loops: list[LoopCount] = []
        self.assumptions: Notes = {}
        self.unknowns: Notes = {}
        self.native_loops: list[For | While] = []
        """The outermost loops that are expected to be compiled."""
        self._once = Tally()
        self.tally = self._body(plan.main.body)
        self.tally.add(self._once, again=False)

    @property
    def times(self) -> Times:
        return self.tally.times()

    def _place(self, span: Span) -> str:
        return place_of(span, self._plan.main.span.source)

    @recursive
    def _body(self, body: Body) -> Tally:
        own, nested = Tally(), Tally()
        for block in body:
            if isinstance(block, CodeBlock):
                calls = _CALLS_IN_A_BLOCK + _CALLS_TO_FIND_A_PLAN * bool(block.recompile)
                entering = calls * self._machine.scalar_call_seconds
                average, least = self._scales.get(block.unplaced or block, Scale())
                for at, instruction in enumerate(block.instructions):
                    is_once = instruction.placement and instruction.placement.is_once
                    step = self._step(instruction, 0 if at else entering)
                    step = step._replace(seconds=step.seconds and step.seconds * average)
                    (self._once if is_once else own).add_step(step, least)
            elif isinstance(block, Call):
                nested.add(self._call(block), again=True)
            elif isinstance(block, If):
                nested.add(self._branch(block), again=True)
            else:
                assert isinstance(block, For | While)
                nested.add(self._loop(block), again=True)
        own.add(nested, again=False)
        return own

    def _step(self, instruction: Instruction, entering: float) -> ExpectedRun:
        if (seconds := self._calling.price(instruction)) is not None:
            return ExpectedRun(instruction, 1, seconds)
        overwrites = id(instruction) not in self._copying
        estimate = instruction_estimate(self._machine, instruction, overwrites=overwrites)
        if estimate is None:
            return ExpectedRun(instruction, 1, None)
        if self._in_native_loop and (seconds := self._native_seconds(instruction)) is not None:
            return ExpectedRun(instruction, 1, seconds, native=True)
        if any(x.info.sparse for x in (*instruction.operands, *instruction.results)):
            entering += _CALLS_FOR_SCIPY * self._machine.matrix_call_seconds
        return ExpectedRun(
            instruction, 1, entering + estimate.seconds, memory_bound=estimate.memory_bound
        )

    def _native_seconds(self, instruction: Instruction) -> float | None:
        if instruction.fusion is not None:  # in a side exit
            return None
        operator, operands = catalog.operator(instruction.opcode), instruction.operands
        results = [x.info for x in instruction.results]
        result = results[0] if len(results) == 1 else results_info(*results)
        cost = native_cost(self._machine, operator, result, [x.info for x in operands])
        return cost and cost.seconds

    def _loop(self, loop: For | While) -> Tally:
        times, is_limit, _, most = loop.iterations
        if times == 0:
            return Tally()
        iteration = self._iteration(loop)
        remedy = f"set it with --assume {self._place(loop.span)}:trips=N"
        if times is None:
            self.unknowns[loop.span, f"the number of iterations of this loop; {remedy}"] = None
            return iteration.for_each_iteration_of(loop.span)
        speed = 1 + (self._workers.get(loop, 1) - 1) * _WORTH_OF_A_FURTHER_WORKER
        tally = iteration.repeated(times, at_most=is_limit, pace=self._paces.get(loop, 1 / speed))
        if most is not None:
            text = f"the loop runs about {times:,} iterations, of at most {most:,}; {remedy}"
            self.assumptions[loop.span, text] = None
            # Loops inside each other hardly ever all run to their limits.
            tally.high = tally.high and max(tally.high, tally.seconds * most / times)
        elif is_limit:
            self.assumptions[loop.span, f"{AT_ITS_LIMIT} of {times:,} iterations"] = None
        if is_limit or most is not None:
            tally.low = min(tally.low, iteration.low)
        return tally

    def _iteration(self, loop: For | While) -> Tally:
        outer = self._in_native_loop, self._runs, self._machine
        self._runs *= loop.iterations.times or 1
        if not self._in_native_loop and self._is_hot(loop):
            self.native_loops.append(loop)
            self._in_native_loop = True
        self.loops.append(LoopCount(loop, outer[1] * self._share, self._in_native_loop))
        if (workers := self._workers.get(loop, 1)) > 1:
            self._machine = self._machine.shared_by(workers)
        tally = self._body(tuple(inner for body in loop.bodies for inner in body))
        self._in_native_loop, self._runs, self._machine = outer
        return tally

    def _is_hot(self, loop: For | While) -> bool:
        # If the iterations are unknown, the time of one iteration is that in a long run.
        native, is_open = loop.native, loop.iterations.times is None
        runs = self._runs * self._calling.calls
        if native is None or not (is_open or runs * native.gain >= native.due):
            return False
        # The loop was marked as native in the hope that sizes unknown at compile time would be
        # small.
        blocks = [x for body in loop.bodies for x in body if isinstance(x, CodeBlock)]
        return all(
            self._native_seconds(x) is not None for block in blocks for x in block.instructions
        )

    def _branch(self, branch: If) -> Tally:
        if branch.known is not None:
            return self._body(branch.then if branch.known else branch.otherwise)
        share = branch.taken
        if share is None and branch.is_rare:
            return self._body(branch.otherwise)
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
            outer, self._in_native_loop = self._in_native_loop, False
            body = self._body(function.body)
            recurses = function.span in self._recursive
            self._functions[call.function] = body.uncounted() if recurses else body
            self._in_native_loop = outer
        tally = self._functions[call.function]
        if tally is None:
            self._recursive.add(function.span)
            flag = f"--assume {self._place(function.span)}:depth=N"
            self.unknowns[call.span, f"how deep {function.name} recurses; set it with {flag}"] = (
                None
            )
            tally = Tally()
            tally.high, tally.is_complete = None, False
        return tally


def _weight(tally: Tally) -> tuple[bool, float]:
    return not tally.is_complete, tally.seconds
