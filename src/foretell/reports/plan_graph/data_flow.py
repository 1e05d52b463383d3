"""Data flow in a function: which steps' results each step may read, through registers and
variables."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from foretell.ir.blocks import Body, Call, For, If, While
from foretell.ir.program import Function
from foretell.runtime.instructions import CodeBlock, Place
from foretell.runtime.native_loops import changed_by
from foretell.support.recursion import recursive

_MOST_CHOICES_REPEATED = 16


class Slot(NamedTuple):
    """An instruction, identified by its position in a block."""

    block: CodeBlock
    position: int


class Assignment(NamedTuple):
    """The assignment of a value that no instruction computes, such as a literal."""

    block: CodeBlock
    variable: str


class FunctionEnd(NamedTuple):
    """Where a function takes its parameters, or gives its results."""

    function: str | None
    """The function's key; None for the main program."""
    is_exit: bool = False


class Edge(NamedTuple):
    """Each end is a control block, a `Slot`, an `Assignment` or a `FunctionEnd`."""

    producer: Hashable
    result: int
    consumer: Hashable
    operand: int
    variable: str | None
    """None within a block."""


class _Result(NamedTuple):
    step: Hashable
    position: int = 0


class _Choice:
    """A value that comes from one of several paths. In a loop, the last option is added after the
    body."""

    def __init__(self, *options: _Result | _Choice | None) -> None:
        self.options = list(options)


_Variables = dict[str, _Result | _Choice]


def data_edges(function: Function, key: str | None) -> list[Edge]:
    flow, variables = _Flow(), _results_of(FunctionEnd(key), function.parameters)
    flow.body(function.body, variables)
    flow.read(function.results, FunctionEnd(key, is_exit=True), variables)
    linked: set[_Choice] = set()
    edges = (
        Edge(producer, result, consumer, operand, variable)
        for value, consumer, operand, variable in flow.reads
        for producer, result in _origins(value, linked)
    )
    return list(dict.fromkeys(edges))


def _results_of(step: Hashable, names: Sequence[str]) -> _Variables:
    return {name: _Result(step, position) for position, name in enumerate(names)}


class _Flow:
    def __init__(self) -> None:
        self.reads: list[tuple[_Result | _Choice, Hashable, int, str | None]] = []

    def read(self, names: Sequence[str], step: Hashable, variables: _Variables) -> None:
        self.reads += [(variables[x], step, at, x) for at, x in enumerate(names) if x in variables]

    @recursive
    def body(self, blocks: Body, variables: _Variables) -> None:
        for block in blocks:
            if isinstance(block, CodeBlock):
                self._basic(block, variables)
            elif isinstance(block, Call):
                self.read(block.arguments, block, variables)
                variables |= _results_of(block, block.results)
            elif isinstance(block, If):
                self._branch(block, variables)
            elif isinstance(block, For | While):
                self._loop(block, variables)

    def _basic(self, block: CodeBlock, variables: _Variables) -> None:
        registers: _Variables = {}
        for position, instruction in enumerate(block.instructions):
            slot = Slot(block, position)
            for at, operand in enumerate(instruction.operands):
                if operand.place is Place.REGISTER:
                    self.reads.append((registers[operand.name], slot, at, None))
                elif operand.name in variables:
                    self.reads.append((variables[operand.name], slot, at, operand.name))
            registers |= _results_of(slot, [x.name for x in instruction.results])
        sources = {Place.VARIABLE: variables, Place.REGISTER: registers}
        variables |= {
            name: sources.get(x.place, {}).get(x.name) or _Result(Assignment(block, name))
            for name, x in block.stores
        }

    def _branch(self, branch: If, variables: _Variables) -> None:
        self.read([branch.condition], branch, variables)
        taken = dict(variables)
        self.body(branch.then, taken)
        self.body(branch.otherwise, variables)
        for name, source in taken.items():
            if variables.get(name) is not source:
                variables[name] = _Choice(source, variables.get(name))

    def _loop(self, loop: For | While, variables: _Variables) -> None:
        if isinstance(loop, For):
            self.read(loop.bounds, loop, variables)
        carried = {name: _Choice(variables.get(name)) for name in sorted(changed_by(loop))}
        variables |= carried
        if isinstance(loop, While):
            self.body(loop.test, variables)
            self.read([loop.condition], loop, variables)
        inside = variables | _results_of(loop, [loop.counter] if isinstance(loop, For) else [])
        self.body(loop.body, inside)
        for name, choice in carried.items():
            choice.options.append(inside[name])


def _origins(value: _Result | _Choice, linked: set[_Choice]) -> Iterator[_Result]:
    """The results that a value may come from. Of the choices that earlier readers were `linked` to,
    only the nearest are followed.

    Otherwise a series of branches that may each change a variable would get quadratically many
    edges.
    """
    pending: list[_Result | _Choice | None] = [value]
    seen: set[_Choice] = set()
    repeats = 0
    while pending:
        source = pending.pop()
        if isinstance(source, _Result):
            yield source
        elif source is not None and source not in seen:
            repeats += source in linked
            if source not in linked or repeats <= _MOST_CHOICES_REPEATED:
                seen.add(source)
                pending += reversed(source.options)
    linked |= seen
