"""A runtime program as one list of steps over numbered matrices, in the order in which they run.

Throughout placement, an array or a frame counts as a matrix.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import chain, repeat
from typing import NamedTuple

from foretell.backends.blocks.strategies.mirrors import is_put_off
from foretell.backends.blocks.strategies.strategy import Operation
from foretell.ir.blocks import Body, Call, For, If, While
from foretell.ir.info import UNKNOWN, Info
from foretell.ir.program import Program
from foretell.ops.language.lists import EVAL, EVAL_LIST
from foretell.optimizer.frequencies import GUESSED_TRIPS
from foretell.runtime.allocations import is_indifferent
from foretell.runtime.instructions import CodeBlock, Instruction, Operand, Place
from foretell.runtime.native_loops import changed_by
from foretell.runtime.placement import Home
from foretell.support.recursion import recursive

_MOST_RUNS = 1e15
_SHARE_OF_A_RARE_BRANCH = 0.001
_Names = dict[str, int]


class Step(NamedTuple):
    instruction: Instruction
    runs: float
    operands: tuple[int | None, ...]
    results: tuple[int | None, ...]
    """None for what is not a matrix."""
    carried: frozenset[int] = frozenset()
    """The matrices that the loops around it replace in each trip, as they were on entry."""

    @property
    def has_matrices(self) -> bool:
        return any(x is not None for x in (*self.operands, *self.results))


class Join(NamedTuple):
    """Two matrices take the place of one variable, in turn or by a branch, so should lie alike."""

    values: tuple[int, int]
    runs: float
    ends_a_trip: bool = False


class Repeats(NamedTuple):
    """For a program that is called many times, or a block of a loop that is planned by itself."""

    runs: float = 1.0
    steady: Collection[str] = ()
    """The inputs that are the same in each run, or that it replaces itself."""
    delivers: bool = True
    """Its outputs go to a caller."""


ONCE = Repeats()


class Flow:
    def __init__(
        self,
        plan: Program,
        inputs: Mapping[str, Info],
        remote: Mapping[str, Home],
        repeats: Repeats = ONCE,
    ) -> None:
        """`remote` has the inputs that lie elsewhere. A function is walked at its first call."""
        self.events: list[Step | Join] = []
        self.infos: list[Info] = []
        self.repeats = repeats
        self.made: list[float] = []
        """By matrix, how often it is made."""
        self.born: list[int] = []
        self.last_read: list[int] = []
        """By matrix, the position of the event after which it takes no more memory."""
        self.last_named: list[int] = []
        self.reads: Counter[int] = Counter()
        self.runs_of_readers: defaultdict[int, float] = defaultdict(float)
        self.stored: set[int] = set()
        """Those that outlive their block."""
        self.turned: set[int] = set()
        """Transposes, which on blocks are put off."""
        self.hidden: set[int] = set()
        """Those whose readers are not all counted: they go into a list, or a later call."""
        self.written: list[Info] = []
        """The paths that may be written to."""
        self._plan = plan
        self._results: dict[str, list[Info | None]] = {}
        self._loops: list[tuple[int, set[int]]] = []
        self.viewed: dict[int, int] = {}
        names = {
            name: self._new(info, 1.0 if name in repeats.steady else repeats.runs)
            for name, info in inputs.items()
            if info.has_cells
        }
        steady = {name: value for name, value in names.items() if name in repeats.steady}
        self._carried = frozenset(steady.values())
        self.remote_inputs = {names[x]: home for x, home in remote.items() if x in names}
        self.stored.update(names.values())
        self._body(plan.main.body, names, repeats.runs)
        for name, first in steady.items():
            self._join(Join((first, names.get(name, first)), repeats.runs, ends_a_trip=True))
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

    @recursive
    def _body(self, body: Body, names: _Names, runs: float) -> None:
        for block in body:
            if isinstance(block, CodeBlock):
                self._code(block, names, runs)
            elif isinstance(block, Call):
                self._call(block, names, runs)
            elif isinstance(block, If):
                self._branch(block, names, runs)
            elif isinstance(block, For | While):
                self._loop(block, names, runs)

    def _code(self, block: CodeBlock, names: _Names, runs: float) -> None:
        registers: dict[str, int | None] = {}

        def value_of(operand: Operand) -> int | None:
            if operand.place is not Place.VARIABLE:
                return registers.get(operand.name) if operand.place is Place.REGISTER else None
            if operand.name not in names and operand.info.has_cells:
                names[operand.name] = self._new(operand.info, runs)
                self.stored.add(names[operand.name])
            return names.get(operand.name)

        for instruction in block.instructions:
            operands = tuple(map(value_of, instruction.operands))
            for value in operands:
                if value is not None:
                    self._read(value)
                    self.reads[value] += 1
            if is_indifferent(instruction):
                is_same = instruction.results[0].info == instruction.operands[0].info
                registers[instruction.results[0].name] = operands[0] if is_same else None
                if not instruction.results[0].info.is_scalar:
                    self.stored.update(x for x in operands if x is not None)
                    self.hidden.update(x for x in operands if x is not None and not is_same)
                continue
            if instruction.opcode in ("write", EVAL.name, EVAL_LIST.name):
                is_write = instruction.opcode == "write"
                self.written.append(instruction.operands[1].info if is_write else UNKNOWN)
            read = {x for x in operands if x is not None}
            for value in read | {self.viewed.get(x, x) for x in read}:
                self.runs_of_readers[value] += runs * (instruction.opcode != "<view>")
            results = tuple(
                self._new(x.info, runs) if x.info.has_cells else None for x in instruction.results
            )
            registers.update(zip([x.name for x in instruction.results], results, strict=True))
            if (
                instruction.opcode == "<view>"
                and results[0] is not None
                and operands[0] is not None
            ):
                self.viewed[results[0]] = operands[0]
                self.stored.add(operands[0])
            if is_put_off(operation_for(instruction)) and operands[0] not in self.turned:
                self.turned.update(x for x in results if x is not None)
            self.events.append(Step(instruction, runs, operands, results, self._carried))
        for name, value in [(name, value_of(x)) for name, x in block.stores]:
            _bind(names, name, value)
            self.stored.update([] if value is None else [value])

    def _call(self, call: Call, names: _Names, runs: float) -> None:
        function = self._plan.functions[call.function]
        passed = zip(function.parameters, call.arguments, strict=True)
        inner = {name: names.pop(argument) for name, argument in passed if argument in names}
        if call.function in self._results:
            for value in inner.values():
                self._read(value)
                self.hidden.add(value)
            results = [
                None if x is None else self._new(x, runs) for x in self._results[call.function]
            ]
        else:
            self._results[call.function] = []
            self._body(function.body, inner, runs)
            results = [inner.get(name) for name in function.results]
            self._results[call.function] = [None if x is None else self.infos[x] for x in results]
        for name, result in zip(call.results, chain(results, repeat(None)), strict=False):
            _bind(names, name, result)

    def _branch(self, branch: If, names: _Names, runs: float) -> None:
        if branch.known is not None:
            self._body(branch.then if branch.known else branch.otherwise, names, runs)
            return
        taken = dict(names)
        share = _SHARE_OF_A_RARE_BRANCH if branch.is_rare else 0.5
        self._body(branch.then, taken, runs * share)
        self._body(branch.otherwise, names, runs * (1 - share))
        for name, value in taken.items():
            if name not in branch.dead:
                self._join(Join((names.setdefault(name, value), value), runs * share))

    def _loop(self, loop: For | While, names: _Names, runs: float) -> None:
        trips = GUESSED_TRIPS if loop.trips.times is None else max(1, loop.trips.times)
        changed, runs = changed_by(loop), min(runs * trips, _MOST_RUNS)
        carried = {name: value for name, value in names.items() if name in changed}
        self._loops.append((len(self.events), outer := set[int]()))
        around, self._carried = self._carried, self._carried.union(carried.values())
        for body in loop.bodies:
            self._body(body, names, runs)
        self._carried = around
        self._loops.pop()
        for value in outer - set(carried.values()):  # the next trip needs it too
            self._read(value)
        for name, first in carried.items():
            if first in outer and name in names:
                self._read(names[name])
                self._join(Join((first, names[name]), runs, ends_a_trip=True))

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


def _bind(names: _Names, name: str, value: int | None) -> None:
    if value is None:
        names.pop(name, None)
    else:
        names[name] = value
