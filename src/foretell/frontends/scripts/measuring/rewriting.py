"""Adds probes to a syntax tree, which record the running statement and count its runs.

Probes are plain stores and never calls of Python functions, so they add no frames. They hold no
reference to a value of the script, so arrays are freed at the usual time.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from copy import copy, deepcopy
from typing import Any

from foretell.frontends.scripts.measuring.board import Statement

NOW, COUNTS, RETURNING = "__foretell_now__", "__foretell_counts__", "__foretell_returning__"
"""The built-in names of the board's two parts, and of a context manager that restores the first."""
_CALLER = "__foretell_caller__"

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Loop = ast.For | ast.AsyncFor | ast.While
_OwnScope = ast.Lambda | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_Plain = ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Expr | ast.Delete | ast.Pass
_Instant = ast.Pass | ast.Break | ast.Continue | ast.Global | ast.Nonlocal
_MayNotComeBack = ast.Call | ast.Yield | ast.YieldFrom | ast.Await
_SEE_LOCALS = frozenset({"locals", "vars", "dir", "eval", "exec"})


class Rewriter:
    """Rewrites one module, and leaves the given tree unchanged."""

    def __init__(self, new_counter: Callable[[], int]) -> None:
        self.statements: list[Statement] = []
        self._new_counter = new_counter
        self._loop = 0
        """The enclosing loop, if advancing that loop takes time of its own."""
        self._knows_caller = False

    def module(self, tree: ast.Module) -> ast.Module:
        head, body = _split_head(tree.body)
        return ast.Module([*head, *_returning(self._block(body))], [])

    def _block(self, body: list[ast.stmt]) -> list[ast.stmt]:
        rewritten: list[ast.stmt] = []
        follows = 0
        for node in body:
            number = self._new_counter()
            if not follows:
                rewritten.append(_count(number, node))
            if not isinstance(node, _Instant):
                rewritten.append(_mark(number, node))
            elif isinstance(node, ast.Continue) and self._loop:
                rewritten.append(_mark(self._loop, node))
            position = len(self.statements)
            new = self._statement(node, number)
            # Counting costs more than a small statement, but a handler costs nothing until it runs.
            errors = self._new_counter() if node is not body[-1] and _is_plain(node) else 0
            if errors:
                handling = [_count(errors, node), _at(ast.Raise(), node)]
                new = _at(ast.Try([new], [ast.ExceptHandler(None, None, handling)], [], []), node)
            rewritten.append(new)
            first = self.statements[position].number if isinstance(node, _Loop) else 0
            self.statements.insert(position, Statement(number, node.lineno, follows, errors, first))
            follows = number if errors else 0
        return rewritten

    def _statement(self, node: ast.stmt, number: int) -> ast.stmt:
        if not hasattr(node, "body") and not isinstance(node, ast.Match):
            yields = self._knows_caller and any(type(x) is ast.Yield for x in ast.walk(node))
            return _Yields(number).visit(deepcopy(node)) if yields else node
        new: Any = copy(node)
        outer = self._loop, self._knows_caller
        if isinstance(node, _Function):
            new.body = self._function_body(node)
        elif isinstance(node, ast.ClassDef):
            head, body = _split_head(node.body)
            new.body = head + self._block(body)
        elif isinstance(node, _Loop):
            self._loop = 0 if _is_counted(node) else number
            new.body = self._block(node.body) + [_mark(number, node)] * bool(self._loop)
        elif isinstance(node, ast.With | ast.AsyncWith):
            new.body = [*self._block(node.body), _mark(number, node)]
        elif hasattr(node, "body"):
            new.body = self._block(node.body)
        self._loop, self._knows_caller = outer
        for field in ("handlers", "cases"):
            if hasattr(node, field):
                setattr(new, field, [*map(copy, getattr(node, field))])
                for part in getattr(new, field):
                    part.body = self._block(part.body)
        for field in ("orelse", "finalbody"):
            if hasattr(node, field):
                setattr(new, field, self._block(getattr(node, field)))
        return new  # type: ignore[no-any-return]

    def _function_body(self, node: _Function) -> list[ast.stmt]:
        """Rewrites a body so that, when the function ends, time is charged to its caller again."""
        head, body = _split_head(node.body)
        names = (x.id for x in ast.walk(node) if isinstance(x, ast.Name))
        self._knows_caller = _SEE_LOCALS.isdisjoint(names)  # or it would see our variable
        if not (body and self._knows_caller):
            return head + _returning(self._block(body))
        note = ast.Assign([ast.Name(_CALLER, ast.Store())], _item(NOW, 0, ast.Load()))
        restore = ast.Assign([_item(NOW, 0, ast.Store())], ast.Name(_CALLER, ast.Load()))
        guarded = ast.Try(self._block(body), [], [], [_at(restore, body[-1])])
        return [*head, _at(note, body[0]), _at(guarded, body[0])]


class _Yields(ast.NodeTransformer):
    """Charges the time while a generator is suspended to the statement that last resumed it."""

    def __init__(self, number: int) -> None:
        self._number = number

    def visit(self, node: ast.AST) -> Any:
        return node if isinstance(node, _OwnScope) else super().visit(node)

    def visit_Yield(self, node: ast.Yield) -> ast.expr:
        value = self.visit(node.value) if node.value else ast.Constant(None)
        node.value = _then(value, f"{NOW}.__setitem__(0, {_CALLER}),", node)
        return _then(node, f"({_CALLER} := {NOW}[0]), {NOW}.__setitem__(0, {self._number})", node)


def _then(value: ast.expr, effects: str, place: ast.expr) -> ast.expr:
    later: Any = ast.parse(effects, mode="eval").body
    for node in ast.walk(later):
        ast.copy_location(node, place)
    both = ast.Tuple([value, *later.elts], ast.Load())
    return _at(ast.Subscript(both, ast.Constant(0), ast.Load()), place)  # type: ignore[no-any-return]


def _split_head(body: list[ast.stmt]) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """A docstring and imports from `__future__` must stay first."""
    first = body[0].value if body and isinstance(body[0], ast.Expr) else None
    length = int(isinstance(first, ast.Constant) and isinstance(first.value, str))
    while length < len(body) and getattr(body[length], "module", None) == "__future__":
        length += 1
    return body[:length], body[length:]


def _is_plain(node: ast.stmt) -> bool:
    return isinstance(node, _Plain) and not any(
        isinstance(x, _MayNotComeBack) for x in ast.walk(node)
    )


def _is_counted(loop: _Loop) -> bool:
    source = getattr(loop, "iter", None)
    return isinstance(source, ast.Call) and getattr(source.func, "id", None) == "range"


def _returning(body: list[ast.stmt]) -> list[ast.stmt]:
    context = ast.withitem(ast.Call(ast.Name(RETURNING, ast.Load()), [], []))
    return [_at(ast.With([context], body), body[0])] if body else []


def _mark(number: int, place: ast.stmt) -> Any:
    return _at(ast.Assign([_item(NOW, 0, ast.Store())], ast.Constant(number)), place)


def _count(counter: int, place: ast.stmt) -> Any:
    return _at(
        ast.AugAssign(_item(COUNTS, counter, ast.Store()), ast.Add(), ast.Constant(1)), place
    )


def _item(name: str, index: int, use: ast.expr_context) -> ast.Subscript:
    return ast.Subscript(ast.Name(name, ast.Load()), ast.Constant(index), use)


def _at(node: ast.AST, place: ast.AST) -> Any:
    for part in _without_place(node):
        ast.copy_location(part, place)
    return node


def _without_place(node: ast.AST) -> Iterator[ast.AST]:
    if not hasattr(node, "lineno"):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _without_place(child)
