"""Finds the first operation at which two histories differ."""

from __future__ import annotations

from foretell import catalog
from foretell.ir.hops import LITERAL
from foretell.lineage.as_dml import expression, literal_text
from foretell.lineage.history import LineageItem
from foretell.lineage.items import Items
from foretell.lineage.printing import place_of
from foretell.ops.operator import Effect


def divergence_text(first: LineageItem, second: LineageItem) -> str:
    """Follows the earliest operand that differs, as long as the operators agree, to name the first
    cause and not a consequence."""
    both = Items()
    merged: list[dict[int, int]] = [{}, {}]
    for numbers, item in zip(merged, (first, second), strict=True):
        both.adopt(item._items, item._number, numbers)
    a, b, steps = first._number, second._number, 0
    if merged[0][a] == merged[1][b]:
        return _sameness(first._items, a)
    ours, theirs = first._items, second._items
    while ours.nodes[a].op == theirs.nodes[b].op and len(ours.inputs[a]) == len(theirs.inputs[b]):
        pairs = zip(ours.inputs[a], theirs.inputs[b], strict=True)
        deeper = [
            (x, y)
            for x, y in pairs
            if merged[0][x] != merged[1][y]
            and LITERAL not in (ours.nodes[x].op, theirs.nodes[y].op)
        ]
        if not deeper:
            break
        (a, b), steps = min(deeper), steps + 1
    distance = f", {steps:,} operation{'s' * (steps != 1)} before the result" * bool(steps)
    return "\n".join(
        [
            f"the histories first differ at {_cause(ours, a, theirs, b)}{distance}",
            f"< {_described(ours, a)}",
            f"> {_described(theirs, b)}",
        ]
    )


def _sameness(items: Items, root: int) -> str:
    unseen = next((x for x in items.ancestry([root]) if _has_no_fingerprint(items, x)), None)
    if unseen is None:
        return "the histories are the same"
    return (
        "the histories are the same, but an input has no fingerprint, and its contents may differ\n"
        f"= {_described(items, unseen)}"
    )


def _has_no_fingerprint(items: Items, number: int) -> bool:
    if source := items.source_of(number):
        return not source[1]
    operator = catalog.find_operator(items.nodes[number].op)
    return operator is not None and operator.effect is not Effect.NONE


def _cause(ours: Items, a: int, theirs: Items, b: int) -> str:
    sources = ours.source_of(a), theirs.source_of(b)
    if sources[0] and sources[1] and sources[0] != sources[1]:
        is_same = sources[0][1] == sources[1][1]
        return "the name of an input" if is_same else "the contents of an input"
    return "an operand" if ours.nodes[a].op == theirs.nodes[b].op else "an operator"


def _described(items: Items, number: int) -> str:
    node = items.nodes[number]
    if node.op == LITERAL:
        return literal_text(node.value)
    nodes = [items.nodes[x] for x in items.inputs[number]]
    operands = [literal_text(x.value) if x.op == LITERAL else x.variable or "..." for x in nodes]
    text = expression(node.op, operands)
    if (source := items.source_of(number)) and source[1]:
        text += f", with the fingerprint {source[1]}"
    line = ": ".join(
        filter(None, [place_of(node), f"{node.variable} = " * bool(node.variable) + text])
    )
    return "".join(c if c.isprintable() else " " for c in line)
