"""Tuples, lists and dicts of arrays, nested to any depth."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

Layout = tuple[Any, tuple[Any, ...], tuple["Layout", ...]] | None
"""A container's type, its keys and the layouts of its entries; None for anything else."""


def flatten(tree: Any) -> tuple[Layout, list[Any]]:
    leaves: list[Any] = []
    return _layout(tree, leaves), leaves


def _layout(tree: Any, leaves: list[Any]) -> Layout:
    kind = type(tree)
    if kind is dict:
        return kind, tuple(tree), tuple([_layout(x, leaves) for x in tree.values()])
    if kind is list or kind is tuple or (isinstance(tree, tuple) and hasattr(tree, "_fields")):
        return kind, (), tuple([_layout(x, leaves) for x in tree])
    leaves.append(tree)
    return None


def rebuilt(layout: Layout, leaves: Iterator[Any]) -> Any:
    if layout is None:
        return next(leaves)
    kind, keys, layouts = layout
    entries = [rebuilt(x, leaves) for x in layouts]
    if kind is dict:
        return dict(zip(keys, entries, strict=True))
    return kind(entries) if kind in (list, tuple) else kind(*entries)


def like(layout: Layout, tree: Any) -> Any:
    """The tree with its dicts in the order of the layout's, where they have the same keys."""
    if layout is None or type(tree) is not layout[0] or len(tree) != len(layout[2]):
        return tree
    if type(tree) is dict and tree.keys() != set(layout[1]):
        return tree
    entries = [tree[key] for key in layout[1]] if type(tree) is dict else tree
    ordered = map(like, layout[2], entries)
    return rebuilt((layout[0], layout[1], (None,) * len(tree)), ordered)
