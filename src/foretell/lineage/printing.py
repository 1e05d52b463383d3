"""A trace in SystemDS's line grammar, with the variable and the source line as a comment."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from foretell import catalog
from foretell.ir.hops import LITERAL
from foretell.ir.info import ELEMENT_TYPE_OF, Scalar
from foretell.lineage.items import Items, opcode_of
from foretell.lineage.patches import ARRAY, ITEM, READ, VALUE, Node, Patch
from foretell.lineage.trace import Output, Trace
from foretell.ops.number_text import format_scalar

_GENERATORS = ("rand", "seq", "sample", "<matrix>")


def trace_text(trace: Trace) -> str:
    items = Items()
    return "\n".join(item_lines(items, [items.add(trace)])) + "\n"


def item_lines(items: Items, roots: Sequence[int]) -> Iterator[str]:
    """A line for each item. A creation includes its literals, and an omitted operand shows as -."""
    order, shown = items.ancestry(roots), set(roots)
    created = {x for x in order if _is_creation(items, x)}
    shown.update(y for x in order if x not in created for y in items.inputs[x])
    ids: dict[int, str] = {}
    for number in order:
        node = items.nodes[number]
        if node.op == LITERAL and (node.value is None or number not in shown):
            continue
        ids[number] = own = f"({len(ids)})"
        if node.op == LITERAL:
            yield f"{own} (L) {_literal(node.value)}"
        elif number in created:
            yield f"{own} (C) {_creation(items, number)}{comment(node)}"
        else:
            operands = " ".join([ids.get(x, "-") for x in items.inputs[number]])
            yield f"{own} (I) {opcode_of(node.op)} {operands}{comment(node)}"


def _is_creation(items: Items, number: int) -> bool:
    is_source = items.nodes[number].op in (READ, ARRAY, *_GENERATORS)
    return is_source and all(items.nodes[x].op == LITERAL for x in items.inputs[number])


def _creation(items: Items, number: int) -> str:
    op, values = items.nodes[number].op, [items.nodes[x].value for x in items.inputs[number]]
    if (source := items.source_of(number)) is None:
        return "°".join(["CP", opcode_of(op), *[_literal(x) for x in values if x is not None]])
    names = [x.name for x in catalog.operator(READ).parameters[1:]] if op == READ else []
    given = zip(names, values[1:-1], strict=False)
    options = [f"{name}={_text(x)}" for name, x in given if x is not None]
    kind = "pREADxxx" if op == READ else "xxx"
    return "°".join(
        ["CP", "createvar", kind, _text(source[0]), *options, f"xxh3={_text(source[1])}"]
    )


def _literal(value: Scalar | None) -> str:
    return (
        "-" if value is None else f"{_text(value)}·SCALAR·{ELEMENT_TYPE_OF[type(value)].name}·true"
    )


def _text(value: Scalar) -> str:
    text = format_scalar(value)
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    )


def place_of(node: Node) -> str:
    return f"{_text(os.path.basename(node.file))}:{node.line}" if node.line else ""


def comment(node: Node) -> str:
    return (
        f"  # {', '.join(filter(None, [_text(node.variable), place_of(node)]))}"
        if node.line
        else ""
    )


def deduplicated_lines(trace: Trace) -> Iterator[str]:
    """A line for each step, and then each patch once. `(3.1)` is output 1 of step 3."""
    numbers: dict[Patch, int] = {}
    for at, (patch, arguments) in enumerate(trace.steps):
        operands = [_reference(x) if isinstance(x, Output) else _literal(x) for x in arguments]
        yield " ".join([f"({at}) (D) dedup_{numbers.setdefault(patch, len(numbers))}", *operands])
    yield f"result {_reference(trace.result)}"
    for patch, number in numbers.items():
        yield from ("", f"patch_{number} -> {' '.join(f'({x})' for x in patch.outputs)}")
        for at, node in enumerate(patch.nodes):
            if node.op in (ITEM, VALUE):
                yield f"({at}) (C) IN#{node.value}"
            elif node.op != LITERAL:
                inputs = [
                    "-" if patch.nodes[x][:3] == (LITERAL, (), None) else f"({x})"
                    for x in node.inputs
                ]
                yield f"({at}) (I) {opcode_of(node.op)} {' '.join(inputs)}{comment(node)}"
            elif node.value is not None:
                yield f"({at}) (L) {_literal(node.value)}"


def _reference(output: Output) -> str:
    return f"({output.step}.{output.position})" if output.position else f"({output.step})"
