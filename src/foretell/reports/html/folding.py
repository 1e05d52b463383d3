"""The tree of groups that the page can collapse. No group is too wide to lay out at once."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from foretell.reports.html.page import Json
from foretell.reports.units import shortened
from foretell.support.recursion import recursive

MOST_CHILDREN = 32
_FEW_CHILDREN = 12
_DEEPEST = 24
_RUN = 16
_NUMBER = re.compile(r"_?\d+$| \(\d+\)$")


@dataclass(slots=True)
class _Item:
    label: str
    node: int | None = None
    scope: str | None = None
    """The full path, for a group that comes from a scope in the nodes' names."""
    children: list[_Item] = field(default_factory=list)
    ends: tuple[str, str] | None = None


def folding_tree(paths: Iterable[Sequence[str]], join: Callable[[str, str], str]) -> Json:
    """Each node has a path of scopes that ends in its own label.

    The result lists the nodes, then the root, then each group after its parent. A scope with one
    child is replaced by that child, and `join` combines their labels.
    """
    root, count = _nested(paths)
    root.children = _narrowed([_tidied(child, join) for child in root.children])
    parents, labels, scopes = [0] * count, [""] * count, []
    pending = [(root, count)]
    for item, parent in pending:
        if item.node is not None:
            parents[item.node], labels[item.node] = parent, item.label
            continue
        pending += [(child, len(parents)) for child in item.children]
        if item.scope is not None:
            scopes.append((len(parents), item.scope))
        parents.append(parent)
        labels.append(item.label)
    return {"parents": parents, "labels": labels, "scopes": scopes}


def _nested(paths: Iterable[Sequence[str]]) -> tuple[_Item, int]:
    root, count = _Item(""), 0
    groups: dict[tuple[int, str], _Item] = {}
    for *scopes, label in paths:
        group = root
        for depth, name in enumerate(scopes[:_DEEPEST]):
            if (key := (id(group), name)) not in groups:
                groups[key] = _Item(name, scope="/".join(scopes[: depth + 1]))
                group.children.append(groups[key])
            group = groups[key]
        group.children.append(_Item("/".join([*scopes[_DEEPEST:], label]), count))
        count += 1
    return root, count


@recursive
def _tidied(item: _Item, join: Callable[[str, str], str]) -> _Item:
    if item.node is not None:
        return item
    children = [_tidied(child, join) for child in item.children]
    if len(children) == 1:
        children[0].label = join(item.label, children[0].label)
        return children[0]
    item.children = _narrowed(children)
    return item


def _narrowed(items: list[_Item]) -> list[_Item]:
    if len(items) <= _FEW_CHILDREN:
        return items
    series: defaultdict[str, list[_Item]] = defaultdict(list)
    for item in items:
        series[_NUMBER.sub("", item.label.partition("/")[0])].append(item)
    least = 2 if len(items) > MOST_CHILDREN else 4
    grouped: list[_Item] = []
    for stem, members in series.items():
        if least <= len(members) < len(items):
            grouped.append(_Item(f"{stem}*", children=_in_runs(members)))
        else:
            grouped += members
    return _in_runs(grouped)


def _in_runs(items: list[_Item]) -> list[_Item]:
    """Groups consecutive items, as neighbours in the file tend to be neighbours in the graph."""
    while len(items) > MOST_CHILDREN:
        items = [_run(items[start : start + _RUN]) for start in range(0, len(items), _RUN)]
    return items


def _run(items: list[_Item]) -> _Item:
    if len(items) == 1:
        return items[0]
    first = items[0].ends[0] if items[0].ends else items[0].label
    last = items[-1].ends[1] if items[-1].ends else items[-1].label
    label = f"{shortened(first, 15)} … {shortened(last, 15)}"
    return _Item(label, children=items, ends=(first, last))
