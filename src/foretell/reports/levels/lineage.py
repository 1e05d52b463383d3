"""SystemDS's `Explain` for lineage items, and their graph."""

from __future__ import annotations

from collections.abc import Iterable

from foretell.errors import UsageError
from foretell.ir.hops import LITERAL
from foretell.lineage.as_dml import literal_text
from foretell.lineage.history import LineageItem
from foretell.lineage.items import Items, opcode_of
from foretell.lineage.printing import item_lines, place_of
from foretell.reports.graphviz import DEFAULTS, quoted
from foretell.reports.levels.lines import indentation
from foretell.reports.units import shortened

_LONGEST_LABEL = 60


def explain_lineage_items(items: Iterable[LineageItem], level: int = 0) -> str:
    """The traces of several values, inputs first. An item that they share appears once."""
    listed = list(items) if isinstance(items, Iterable) else [items]
    for item in listed:
        if not isinstance(item, LineageItem):
            raise UsageError(f"expected a LineageItem, not {type(item).__name__}")
    table = listed[0]._items if len(listed) == 1 else Items()
    roots = [table.adopt(item._items, item._number) for item in listed]
    return "\n".join(indentation(level) + line for line in item_lines(table, roots))


def lineage_dot(item: LineageItem) -> str:
    """A lineage graph for Graphviz. Literals are shown in the node of their operator."""
    items, lines = item._items, list(DEFAULTS)
    for number in items.ancestry([item._number]):
        node, inputs = items.nodes[number], items.inputs[number]
        if node.op == LITERAL and number != item._number:
            continue
        values = [node.value, *[items.nodes[x].value for x in inputs]]
        literals = ", ".join(literal_text(x) for x in values if x is not None)
        title = f"{node.variable} = " * bool(node.variable) + opcode_of(node.op)
        label = quoted(*filter(None, [title, shortened(literals, _LONGEST_LABEL), place_of(node)]))
        lines.append(f"n{number} [label={label}];")
        lines += [f"n{x} -> n{number};" for x in inputs if items.nodes[x].op != LITERAL]
    return "\n".join(["digraph lineage {", *(f"  {line}" for line in lines), "}"])
