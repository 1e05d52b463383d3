"""Queries on the syntax tree of the user's code."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

HOOKS = "_foretell"
"""The builtin name through which rewritten code reaches the hooks."""

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_QUITTING = ("exit", "quit", "_exit", "error")
_STEPS = {ast.Add: False, ast.Sub: False, ast.Mult: True, ast.Div: True}


class LoopFacts(NamedTuple):
    reset: frozenset[str]
    """The names that the body assigns afresh, which therefore are not counters."""
    yields: bool


PLAIN_LOOP = LoopFacts(frozenset(), yields=False)


class Condition(NamedTuple):
    """A part of a condition that has no `and`, `or` or `not` in it."""

    wanted: bool | None
    """The answer with which the loop, or the script, continues."""
    loop: int | None
    """The loop that the other answer ends."""
    is_head: bool = False
    """Whether the condition is in the head of a `while` loop."""
    names: tuple[str, ...] = ()
    """The variables and attributes that the condition compares."""
    reads: frozenset[str] = frozenset()
    decides: frozenset[str] = frozenset()
    """The names that are assigned in the branches which the condition chooses between."""


def hook(name: str, *arguments: Any) -> ast.expr:
    function = ast.Attribute(ast.Name(HOOKS, ast.Load()), name, ast.Load())
    given = [x if isinstance(x, ast.expr) else ast.Constant(x) for x in arguments]
    return ast.Call(function, given, [])


def _within(nodes: Iterable[ast.AST], borders: tuple[type, ...] = _SCOPES) -> Iterator[ast.AST]:
    pending = [*nodes]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, borders):
            pending += ast.iter_child_nodes(node)


def own_expressions(node: ast.AST) -> Iterator[ast.AST]:
    """Yields a statement's expressions, without those of the statements nested in it."""
    return _within(ast.iter_child_nodes(node), (ast.stmt, ast.Lambda))


def operands_of(node: ast.expr) -> list[ast.expr]:
    return [x for x in ast.iter_child_nodes(node) if isinstance(x, ast.expr)]


def targets_of(node: ast.AST) -> tuple[str, ...]:
    names = (x for x in own_expressions(node) if isinstance(x, ast.Name))
    return tuple(x.id for x in names if isinstance(x.ctx, ast.Store))


def imported_packages(node: ast.Import | ast.ImportFrom) -> list[str]:
    if isinstance(node, ast.Import):
        return [x.name.partition(".")[0] for x in node.names]
    return [(node.module or "").partition(".")[0]] * (not node.level)


def split_preamble(body: Sequence[ast.stmt]) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """Splits a body into the statements that must stay first, such as a docstring, and the rest."""

    def comes_first(node: ast.stmt) -> bool:
        if isinstance(node, ast.Expr):
            return isinstance(node.value, ast.Constant)
        is_future = isinstance(node, ast.ImportFrom) and node.module == "__future__"
        return is_future or isinstance(node, ast.Global | ast.Nonlocal)

    count = next((at for at, x in enumerate(body) if not comes_first(x)), len(body))
    return [*body[:count]], [*body[count:]]


def hoist_declarations(tree: ast.Module) -> None:
    """Moves `global` and `nonlocal` to the top. Python would refuse them in a body's second
    copy."""
    for scope in ast.walk(tree):
        if isinstance(scope, ast.Module | ast.FunctionDef | ast.AsyncFunctionDef):
            declarations = []
            for node in [scope, *(x for x in _within(scope.body) if not isinstance(x, _SCOPES))]:
                for block in (x for _, x in ast.iter_fields(node) if isinstance(x, list)):
                    for at, statement in enumerate(block):
                        if isinstance(statement, ast.Global | ast.Nonlocal):
                            declarations.append(statement)
                            block[at] = ast.copy_location(ast.Pass(), statement)
            preamble, rest = split_preamble(scope.body)
            scope.body = [*preamble, *declarations, *rest]


def name_of(node: ast.AST) -> str | None:
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else None


def _step_of(node: ast.AST) -> tuple[str, bool] | None:
    """For `x += 1` or `x = x * rate`, returns the name and whether the update multiplies."""
    if isinstance(node, ast.AugAssign):
        name, operator = name_of(node.target), node.op
    elif isinstance(node, ast.Assign) and isinstance(node.value, ast.BinOp):
        name, operator = name_of(node.targets[0]), node.value.op
        if name not in map(name_of, operands_of(node.value)):
            return None
    else:
        return None
    return (name, _STEPS[type(operator)]) if name and type(operator) in _STEPS else None


def counters_in(tree: ast.AST) -> dict[str, bool]:
    return dict(filter(None, map(_step_of, ast.walk(tree))))


def loop_facts(loop: ast.For | ast.While) -> LoopFacts:
    nodes = [*_within(loop.body)]
    resets = (x for x in nodes if isinstance(x, ast.Assign | ast.AugAssign) and not _step_of(x))
    stored = (y for x in resets for y in ast.walk(x) if type(getattr(y, "ctx", 0)) is ast.Store)
    return LoopFacts(
        frozenset(filter(None, map(name_of, stored))),
        yields=any(isinstance(x, ast.Yield | ast.YieldFrom | ast.Await) for x in nodes),
    )


def continuing_answer(branch: ast.If, *, is_in_loop: bool) -> tuple[bool | None, bool]:
    """Returns the answer that ends neither the script nor a loop, and whether the other ends a
    loop."""
    for answer, block in ((False, branch.body), (True, branch.orelse)):
        last = block[-1] if block else None
        if is_in_loop and isinstance(last, ast.Break | ast.Return):
            return answer, True
        call = last.value if isinstance(last, ast.Expr) else None
        quits = isinstance(call, ast.Call) and name_of(call.func) in _QUITTING
        if quits or isinstance(last, ast.Raise):
            return answer, False
    return None, False


def periodic_parts(test: ast.expr) -> tuple[ast.expr, ast.expr, ast.expr, bool] | None:
    """For `step % 10 == 0` or `step % 10`, returns the three numbers and whether the test is
    `==`."""
    remainder: ast.expr = ast.Constant(0)
    is_equality = False
    if isinstance(test, ast.Compare) and [*map(type, test.ops)] in ([ast.Eq], [ast.NotEq]):
        is_equality = isinstance(test.ops[0], ast.Eq)
        remainder, test = test.comparators[0], test.left
    if isinstance(test, ast.BinOp) and isinstance(test.op, ast.Mod):
        return test.left, test.right, remainder, is_equality
    return None


def can_move(comprehension: ast.ListComp | ast.GeneratorExp) -> bool:
    """Whether the comprehension keeps its meaning inside a lambda."""
    return not any(
        isinstance(x, ast.NamedExpr | ast.Await | ast.Yield | ast.YieldFrom)
        or (isinstance(x, ast.comprehension) and x.is_async)
        or name_of(x) in ("super", "locals", "eval", "vars")
        for x in ast.walk(comprehension)
    )
