"""A runtime program as one list of steps over numbered matrices, in the order in which they run.

Throughout placement, an array or a frame counts as a matrix.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from foretell.backends.blocks.strategies.mirrors import is_deferred
from foretell.backends.blocks.strategies.strategy import Operation
from foretell.ir.blocks import Body, Call, For, If, While
from foretell.ir.info import UNKNOWN, Info
from foretell.ir.program import Function, Program
from foretell.ops.language.lists import EVAL, EVAL_LIST
from foretell.optimizer.frequencies import GUESSED_ITERATIONS, MOST_RUNS
from foretell.planner.live_values import LiveValues
from foretell.runtime.allocations import reads_no_elements
from foretell.runtime.instructions import CodeBlock, Instruction, Operand, Place
from foretell.runtime.native_loops import changed_by
from foretell.runtime.placement import Home

_SHARE_OF_A_RARE_BRANCH = 0.001
_Names = dict[str, int]


class FlowNode(NamedTuple):
    instruction: Instruction
    runs: float
    operands: tuple[int | None, ...]
    results: tuple[int | None, ...]
    """Operands and results are the numbers of matrices, or None for other values."""
    carried: frozenset[int] = frozenset()
    """The matrices that enclosing loops replace in each iteration, as they were on entry."""

    @property
    def has_matrices(self) -> bool:
        return any(x is not None for x in (*self.operands, *self.results))


class Join(NamedTuple):
    """Two matrices that one variable may hold, after a branch or in successive iterations. It is
    cheapest if both are in the same place."""

    values: tuple[int, int]
    runs: float
    ends_an_iteration: bool = False


class Repeats(NamedTuple):
    """How often a program is called, or a block of a loop that is planned by itself."""

    runs: float = 1.0
    steady: Collection[str] = ()
    """The inputs that are the same in each run, or that the program itself replaces."""
    delivers: bool = True
    """Whether the outputs must be handed to a caller."""


ONCE = Repeats()


class Flow(LiveValues[int]):
    def __init__(
        self,
        plan: Program,
        inputs: Mapping[str, Info],
        remote: Mapping[str, Home],
        repeats: Repeats = ONCE,
    ) -> None:
        """`remote` has the inputs that are outside this process. A function is walked only at its
        first call."""
        super().__init__(plan)
        self.events: list[FlowNode | Join] = []
        self.infos: list[Info] = []
        self.repeats = repeats
        self.made: list[float] = []
        """For each matrix, how often it is computed."""
        self.born: list[int] = []
        self.last_read: list[int] = []
        """For each matrix, the position of the event after which its memory is free."""
        self.last_named: list[int] = []
        self.reads: Counter[int] = Counter()
        self.runs_of_readers: defaultdict[int, float] = defaultdict(float)
        self.stored: set[int] = set()
        """The matrices that outlive their basic block."""
        self.transposed: set[int] = set()
        """The results of transposes. On blocks, a transpose is deferred until something reads
        it."""
        self.hidden: set[int] = set()
        """The matrices whose readers are not all counted, as they go into a list or a later
        call."""
        self.written: list[Info] = []
        """The paths that may be written to."""
        self._runs = repeats.runs
        """How often the code that is being walked runs."""
        self._results: dict[str, dict[str, Info]] = {}
        self._loops: list[tuple[int, set[int]]] = []
        self.viewed: dict[int, int] = {}
        names = {
            name: self._new(info, 1.0 if name in repeats.steady else repeats.runs)
            for name, info in inputs.items()
            if info.has_elements
        }
        steady = {name: value for name, value in names.items() if name in repeats.steady}
        self._carried = frozenset(steady.values())
        self.remote_inputs = {names[x]: home for x, home in remote.items() if x in names}
        self.stored.update(names.values())
        self._body(plan.main.body, names)
        for name, first in steady.items():
            self._join(Join((first, names.get(name, first)), repeats.runs, ends_an_iteration=True))
        self.outputs = {names[x] for x in plan.main.results if x in names}
        for value in self.outputs:
            self._read(value)

    def _new(self, info: Info, runs: float) -> int:
        self.infos.append(info)
        self.made.append(runs)
        for positions in (self.born, self.last_read, self.last_named):
            positions.append(len(self.events))
        return len(self.infos) - 1

    def _read(self, value: int) -> None:
        self.last_read[value] = self.last_named[value] = len(self.events)
        for start, outer in self._loops:
            if self.born[value] < start:
                outer.add(value)
        if value in self.viewed:
            self._read(self.viewed[value])

    def _value_of(self, operand: Operand, names: _Names) -> int | None:
        if (
            operand.place is Place.VARIABLE
            and operand.name not in names
            and operand.info.has_elements
        ):
            names[operand.name] = self._new(operand.info, self._runs)
            self.stored.add(names[operand.name])
        return super()._value_of(operand, names)

    def _code(self, block: CodeBlock, names: _Names) -> None:
        super()._code(block, names)
        self.stored.update(names[name] for name, _ in block.stores if name in names)

    def _instruction(self, instruction: Instruction, names: _Names) -> None:
        operands = tuple([self._value_of(x, names) for x in instruction.operands])
        read = [x for x in operands if x is not None]
        for value in read:
            self._read(value)
        self.reads.update(read)
        if reads_no_elements(instruction):
            result = instruction.results[0]
            is_same = result.info == instruction.operands[0].info
            self._bind(names, result.name, operands[0] if is_same else None)
            if not result.info.is_scalar:
                self.stored.update(read)
                self.hidden.update(() if is_same else read)
            return
        if instruction.opcode in ("write", EVAL.name, EVAL_LIST.name):
            is_write = instruction.opcode == "write"
            self.written.append(instruction.operands[1].info if is_write else UNKNOWN)
        is_view = instruction.opcode == "<view>"
        for value in {*read, *[self.viewed.get(x, x) for x in read]}:
            self.runs_of_readers[value] += self._runs * (not is_view)
        results = tuple(
            self._new(x.info, self._runs) if x.info.has_elements else None
            for x in instruction.results
        )
        for result, made in zip(instruction.results, results, strict=True):
            self._bind(names, result.name, made)
        if is_view and results[0] is not None and operands[0] is not None:
            self.viewed[results[0]] = operands[0]
            self.stored.add(operands[0])
        if is_deferred(operation_for(instruction)) and operands[0] not in self.transposed:
            self.transposed.update(x for x in results if x is not None)
        self.events.append(FlowNode(instruction, self._runs, operands, results, self._carried))

    def _function(self, call: Call, function: Function, names: _Names) -> None:
        if call.function not in self._results:
            self._results[call.function] = {}
            self._body(function.body, names)
            made = [x for x in function.results if x in names]
            self._results[call.function] = {x: self.infos[names[x]] for x in made}
            return
        for value in names.values():
            self._read(value)
            self.hidden.add(value)
        names.clear()
        for name, info in self._results[call.function].items():
            names[name] = self._new(info, self._runs)

    def _branch(self, branch: If, names: _Names) -> None:
        taken = dict(names)
        share = _SHARE_OF_A_RARE_BRANCH if branch.is_rare else 0.5
        self._repeated(branch.then, taken, self._runs * share)
        self._repeated(branch.otherwise, names, self._runs * (1 - share))
        for name, value in taken.items():
            if name not in branch.dead:
                self._join(Join((names.setdefault(name, value), value), self._runs * share))

    def _loop(self, loop: For | While, names: _Names) -> None:
        iterations = (
            GUESSED_ITERATIONS if loop.iterations.times is None else max(1, loop.iterations.times)
        )
        changed, runs = changed_by(loop), min(self._runs * iterations, MOST_RUNS)
        carried = {name: value for name, value in names.items() if name in changed}
        self._loops.append((len(self.events), outer := set[int]()))
        around, self._carried = self._carried, self._carried.union(carried.values())
        for body in loop.bodies:
            self._repeated(body, names, runs)
        self._carried = around
        self._loops.pop()
        for value in outer - set(carried.values()):  # the next iteration needs it too
            self._read(value)
        for name, first in carried.items():
            if first in outer and name in names:
                self._read(names[name])
                self._join(Join((first, names[name]), runs, ends_an_iteration=True))

    def _repeated(self, body: Body, names: _Names, runs: float) -> None:
        outside, self._runs = self._runs, runs
        self._body(body, names)
        self._runs = outside

    def _join(self, join: Join) -> None:
        first, second = join.values
        if first != second:
            self.last_named[first] = self.last_named[second] = len(self.events)
            self.events.append(join)


def operation_for(instruction: Instruction) -> Operation:
    return Operation(
        instruction.opcode,
        [x.info for x in instruction.operands],
        [x.info for x in instruction.results],
        instruction.fusion and instruction.fusion.cplan,
    )
