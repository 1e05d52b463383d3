"""Indented lines, which all of the levels are made of."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TypeVar

from foretell.reports.units import printable
from foretell.reports.views.parts import CNodeView, HopView

Line = tuple[int, str]
"""A level of indentation, and the text."""

_Node = TypeVar("_Node", HopView, CNodeView)


def indentation(level: int) -> str:
    """The prefix of a line at this depth."""
    return "--" * level


def indented(lines: Iterable[Line], levels: int) -> Iterator[Line]:
    return ((level + levels, text) for level, text in lines)


def rendered(lines: Iterable[Line], level: int = 0) -> str:
    return "\n".join(indentation(level + depth) + printable(text) for depth, text in lines)


def inputs_first(roots: Iterable[_Node]) -> list[_Node]:
    """The roots and all that they depend on, each once."""
    order: dict[_Node, None] = {}
    pending: list[tuple[_Node, bool]] = [(root, False) for root in reversed(list(roots))]
    node: _Node
    while pending:
        node, expanded = pending.pop()
        if expanded:
            order[node] = None
        elif node not in order:
            pending.append((node, True))
            pending += [(x, False) for x in node.inputs[::-1]]
    return list(order)
