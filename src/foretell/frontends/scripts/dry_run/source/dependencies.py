"""Finds the variables that a branch influences, such as the counter of early stopping.

Variables, attributes and functions are all known by their bare names, in whichever scope they are.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator


class Dependencies:
    def __init__(self) -> None:
        self._dependents: defaultdict[str, set[str]] = defaultdict(set)

    def add_module(self, tree: ast.Module) -> None:
        for node in ast.walk(tree):
            if isinstance(node, ast.Assign):
                for target in node.targets:
                    self._add_assignment(target, node.value)
            elif isinstance(node, ast.ClassDef):
                self._add(["__call__"], [node.name])
            elif isinstance(node, ast.FunctionDef):
                for returned in ast.walk(node):
                    if isinstance(returned, ast.Return) and returned.value is not None:
                        self._add(names_read(returned.value), [node.name])

    def _add_assignment(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            for pair in zip(target.elts, value.elts, strict=False):
                self._add_assignment(*pair)
        else:
            self._add(names_read(value), names_read(target))

    def _add(self, sources: Iterable[str], targets: Iterable[str]) -> None:
        found = {*targets}
        for source in sources:
            self._dependents[source] |= found

    def computed_from(self, names: Iterable[str]) -> set[str]:
        """Returns the names themselves, and all names that are computed from them."""
        found, pending = set[str](), [*names]
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += self._dependents.get(name, ())
        return found


def names_read(node: ast.AST) -> Iterator[str]:
    """Yields the names in an expression, without the arguments of calls and the owners of
    attributes. So `len(x)` and `x.shape` do not count as depending on the values in `x`."""
    if isinstance(node, ast.Name):
        yield node.id
    elif isinstance(node, ast.Attribute):
        yield node.attr
    elif isinstance(node, ast.Call):
        yield from names_read(node.func)
    elif isinstance(node, ast.Subscript):
        key = getattr(node.slice, "value", None)
        yield from [key] if isinstance(key, str) else names_read(node.value)
    else:
        for child in ast.iter_child_nodes(node):
            yield from names_read(child)


def names_assigned(statements: Iterable[ast.stmt]) -> Iterator[str]:
    for statement in statements:
        for node in ast.walk(statement):
            if isinstance(getattr(node, "ctx", None), ast.Store):
                yield from names_read(node)
