"""A runtime program as one list of steps, with each function at its first call."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import pairwise
from typing import NamedTuple

from foretell import catalog
from foretell.ir.blocks import Block, Body, Call, For, If, While
from foretell.ir.program import Program
from foretell.ir.spans import Span
from foretell.ops.operator import Effect
from foretell.reports.labels import function_names, is_typed_number
from foretell.reports.plan_graph.data_flow import FunctionEnd, Slot, data_edges
from foretell.runtime.instructions import CodeBlock, Instruction
from foretell.support.recursion import recursive

Port = tuple[int, int]
"""The position of a step in the outline, and that of one of its results."""


class Entry(NamedTuple):
    subject: Instruction | Block | str
    """A string names an input of the program."""
    span: Span
    scope: tuple[str, ...]
    parent: int | None
    """The position of the loop, branch or call that decides whether it runs."""
    replanned: bool = False


class Outline:
    def __init__(self, plan: Program) -> None:
        self.entries: list[Entry] = []
        self._plan = plan
        self._names = function_names(plan)
        self._positions: dict[Hashable, int] = {}
        self._calls: defaultdict[str, list[Call]] = defaultdict(list)
        self._reads: defaultdict[Hashable, list[tuple[int, Hashable, int]]] = defaultdict(list)
        self.entries += [Entry(x, plan.main.span, ("inputs",), None) for x in plan.main.parameters]
        self._body(plan.main.body, (), None)
        for key, function in ((None, plan.main), *plan.functions.items()):
            for edge in data_edges(function, key):
                self._reads[edge.consumer].append((edge.operand, edge.producer, edge.result))
        self._steps = {position: step for step, position in self._positions.items()}

    def inputs(self, position: int) -> list[tuple[int, Port]]:
        """Pairs each operand of a step with each result that it may read. Values pass straight
        through calls."""
        step = self._steps.get(position)
        reads = () if isinstance(step, Call) else self._reads.get(step, ())
        found = ((at, x) for at, source, result in reads for x in self._ports(source, result))
        return list(dict.fromkeys(found))

    def outputs(self) -> set[int]:
        reads = self._reads.get(FunctionEnd(None, is_exit=True), ())
        return {at for _, step, result in reads for at, _ in self._ports(step, result)}

    def predecessors(self) -> Iterator[tuple[int, int]]:
        """Pairs of steps whose order is visible, such as two that print."""
        ordered = [
            position
            for position, (subject, *_) in enumerate(self.entries)
            if isinstance(subject, Instruction) and subject.fusion is None
            if catalog.operator(subject.opcode).effect is Effect.ACTS
        ]
        yield from pairwise(ordered)

    def _ports(self, producer: Hashable, result: int) -> Iterator[Port]:
        pending, seen = [(producer, result)], set()
        while pending:
            step, at = value = pending.pop()
            if value in seen:
                continue
            seen.add(value)
            if isinstance(step, FunctionEnd) and step.function is None:
                yield at, 0
            elif isinstance(step, FunctionEnd | Call):
                assert step.function is not None
                is_result = isinstance(step, Call)
                givers = (
                    [FunctionEnd(step.function, True)] if is_result else self._calls[step.function]
                )
                reads = (x for giver in givers for x in self._reads.get(giver, ()))
                pending += [(source, port) for operand, source, port in reads if operand == at]
            elif step in self._positions:
                yield self._positions[step], at

    def _add(self, step: Hashable, entry: Entry) -> int:
        self._positions[step] = len(self.entries)
        self.entries.append(entry)
        return self._positions[step]

    @recursive
    def _body(self, body: Body, scope: tuple[str, ...], parent: int | None) -> None:
        for block in body:
            if isinstance(block, CodeBlock):
                keys = block.recompile
                replanned = keys is not None and bool(keys.sized or keys.valued)
                for position, step in enumerate(block.instructions):
                    if not is_typed_number(step):
                        entry = Entry(step, step.origin.span, scope, parent, replanned)
                        self._add(Slot(block, position), entry)
            elif isinstance(block, Call):
                self._call(block, scope, parent)
            else:
                inner = (*scope, f"{keyword(block)} at line {block.span.line}")
                self._body(block.test if isinstance(block, While) else (), inner, parent)
                head = self._add(block, Entry(block, block.span, inner, parent))
                for nested in block.bodies[isinstance(block, While) :]:
                    self._body(nested, inner, head)

    def _call(self, call: Call, scope: tuple[str, ...], parent: int | None) -> None:
        inner = (*scope, f"{self._names[call.function]}()")
        is_first = call.function not in self._calls
        self._calls[call.function].append(call)
        head = self._add(call, Entry(call, call.span, inner if is_first else scope, parent))
        if is_first:
            self._body(self._plan.functions[call.function].body, inner, head)


def keyword(block: Block) -> str:
    if isinstance(block, For):
        return "parfor" if block.parallel else "for"
    return {If: "if", While: "while", Call: "call"}[type(block)]
