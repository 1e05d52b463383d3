"""Replays a trace as programs with no loops or branches, through the optimizer."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from foretell import catalog
from foretell.api.inputs import info_of
from foretell.api.replay_inputs import Inputs
from foretell.execution.executable import Executable
from foretell.frontends.body_builder import BodyBuilder, must_end_block
from foretell.ir.hops import LITERAL, Hop, literal
from foretell.ir.program import Function, Program
from foretell.ir.spans import Origin, Span, span_of_text
from foretell.lineage.items import Items, opcode_of
from foretell.lineage.patches import ARRAY, READ, Node
from foretell.lineage.printing import place_of
from foretell.ops.values import Value
from foretell.settings import Settings

_MOST_ITEMS_IN_A_PLAN = 2000


def run_in_plans(
    items: Items,
    order: Sequence[int],
    inputs: Inputs,
    settings: Settings,
    write: Sequence[Any] | None,
) -> Value:
    """Computes the last item of `order`. With `write`, it goes to a file and is not returned."""
    result, values = order[-1], dict(inputs.arrays)
    if items.nodes[result].op == LITERAL:
        values[result] = items.nodes[result].value
    stretches = _stretches(items, [x for x in order if x not in values])
    last_stretch = {x: at for at, y in enumerate(stretches) for z in y for x in items.inputs[z]}
    last_stretch[result] = len(stretches) - bool(write)
    for at, numbers in enumerate(stretches):
        stretch = _Stretch(items, inputs.paths, span_of(items.nodes[result]))
        is_last = at == len(stretches) - 1
        read = {x for number in numbers for x in items.inputs[number]} | {result}
        later = [x for x in numbers if last_stretch.get(x, -1) > at]
        given = {x: values[x] for x in sorted(read & values.keys())}
        program = stretch.program(numbers, list(given), later, result, write if is_last else None)
        outputs = Executable(program, settings).run(
            [*map(info_of, given.values())], list(given.values()), sys.stderr
        )
        values = {x: value for x, value in values.items() if last_stretch.get(x, -1) > at}
        values.update((x, outputs[_name(x)]) for x in later)
    return values.get(result)


def _stretches(items: Items, order: Sequence[int]) -> list[list[int]]:
    """Splits the items into programs, keeping an operator's several results together."""
    stretches: list[list[int]] = [[]]
    readers: dict[int, list[int]] = {}
    for number in order:
        if items.nodes[number].op == "<result>":
            readers.setdefault(items.inputs[number][0], []).append(number)
    for number in order:
        if items.nodes[number].op not in (LITERAL, ARRAY, "<result>"):
            if len(stretches[-1]) >= _MOST_ITEMS_IN_A_PLAN:
                stretches.append([])
            stretches[-1] += [number, *readers.get(number, ())]
    return stretches


class _Stretch:
    def __init__(self, items: Items, paths: Mapping[int, str], span: Span) -> None:
        self._items = items
        self._paths = paths
        self._span = span
        self._several: dict[int, Hop] = {}

    def program(
        self,
        numbers: Sequence[int],
        given: Sequence[int],
        outputs: Sequence[int],
        result: int,
        write: Sequence[Any] | None,
    ) -> Program:
        parameters, span = tuple(map(_name, given)), self._span
        builder = BodyBuilder(parameters)

        def fill() -> None:
            for number in numbers:
                self._add(builder, number)
            if write:
                operands = [self._hop(builder, result, span), *[literal(x, span) for x in write]]
                builder.operation("write", tuple(operands), Origin(span))

        body = builder.collect(fill)
        return Program(Function("replay", parameters, tuple(map(_name, outputs)), body, span), {})

    def _add(self, builder: BodyBuilder, number: int) -> None:
        node = self._items.nodes[number]
        span = span_of(node)
        operands = [self._hop(builder, x, span) for x in self._items.inputs[number]]
        if node.op == READ:
            operands = [literal(self._paths[number], span), *operands[1:-1]]
        hop = builder.operation(node.op, tuple(operands), Origin(span))
        operator = catalog.operator(node.op)
        if operator.results > 1:
            self._several[number] = hop
            return
        builder.assign(_name(number), hop)
        if must_end_block(operator):
            builder.end_block()

    def _hop(self, builder: BodyBuilder, number: int, span: Span) -> Hop:
        node = self._items.nodes[number]
        if node.op == LITERAL:
            return literal(node.value, span)
        return self._several.get(number) or builder.value_of(_name(number), span)


def span_of(node: Node) -> Span:
    """A span for an error message. The script itself may have changed, or be gone."""
    return _span(f"{opcode_of(node.op)}, from {place_of(node) or 'no line'}")


@lru_cache(1024)
def _span(text: str) -> Span:
    return span_of_text("trace", text)


def _name(number: int) -> str:
    return f"item{number}"
