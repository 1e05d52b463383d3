"""Finds the lists that a loop only appends to, and rewrites comprehensions as such loops."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from copy import deepcopy

from foretell.frontends.python.source.liveness import SCOPES, Names, assigned, own_nodes, reads
from foretell.frontends.python.source.syntax import filled, statements

_Comprehension = ast.ListComp | ast.GeneratorExp


def growing_in(loop: ast.For | ast.While, function: ast.FunctionDef) -> Names:
    """The variables whose lists the loop appends to, and that have no alias until it ends."""
    names = {x.id for x in _appended_to(loop)}.difference(assigned(loop))
    names -= {x.arg for x in ast.walk(function.args) if isinstance(x, ast.arg)}
    return Names(x for x in names if _has_one_name(x, loop, function))


def _appended_to(root: ast.AST) -> Iterator[ast.Name]:
    for node in own_nodes(*getattr(root, "body", ())):
        match node:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name() as name, "append"), [_], [])):
                yield name


def _given_a_list(target: ast.expr, value: ast.expr) -> Iterator[ast.Name]:
    match target, value:
        case ast.Name() as name, ast.List():
            yield name
        case ast.Tuple(targets), ast.Tuple(values) if len(targets) == len(values):
            if not any(isinstance(x, ast.Starred) for x in (*targets, *values)):
                for pair in zip(targets, values, strict=True):
                    yield from _given_a_list(*pair)


def _has_one_name(name: str, loop: ast.stmt, function: ast.FunctionDef) -> bool:
    nodes = [x for statement in function.body for x in ast.walk(statement)]
    uses = [x for x in nodes if isinstance(x, ast.Name) and x.id == name]
    harmless: set[ast.AST] = {*_appended_to(function)}
    starts = []
    for node in own_nodes(*function.body):
        match node:
            case ast.Assign([targets], values):
                for variable in _given_a_list(targets, values):
                    starts += [node] * (variable.id == name)
                    harmless.add(variable)
            case ast.Subscript(target, ctx=ast.Load()) | ast.Call(ast.Name("len"), [target]):
                harmless.add(target)
    if len(starts) != 1 or sum(not isinstance(x.ctx, ast.Load) for x in uses) != 1:
        return False
    loops = [x for x in own_nodes(*function.body) if isinstance(x, ast.For | ast.While)]
    around = [x for x in loops if loop in (inside := [*ast.walk(x)]) and starts[0] not in inside]
    order = {x: at for at, x in enumerate(own_nodes(*function.body))}
    end = max(order[x] for x in own_nodes(around[0]) if isinstance(x, ast.Name))
    return all(x in harmless or order.get(x, -1) > end for x in uses)


class Comprehensions(ast.NodeTransformer):
    """Turns each comprehension into a call of a function, to be defined before its statement."""

    def __init__(self, hooks: str) -> None:
        self._hooks = hooks
        self.functions: list[ast.FunctionDef] = []

    def visit(self, node: ast.AST) -> ast.AST:
        match node:
            case ast.Call(
                ast.Name("sum") as callee, [ast.GeneratorExp() | ast.ListComp() as parts], []
            ):
                if _can_move(parts):
                    total = self._called(parts, "0", "_foretell_all = _foretell_all + ITEM")
                    text = f"TOTAL if {self._hooks}.is_sum(CALLEE) else CALL"
                    return filled(text, node, TOTAL=total, CALLEE=callee, CALL=node)
            case ast.ListComp() if _can_move(node):
                return self._called(node, "[]", "_foretell_all.append(ITEM)")
        return node if isinstance(node, SCOPES) else self.generic_visit(node)

    def _called(self, whole: _Comprehension, start: str, step: str) -> ast.expr:
        whole = deepcopy(whole)
        body = statements(step, whole.elt, ITEM=whole.elt)
        for part in reversed(whole.generators):
            for test in reversed(part.ifs):
                body = statements("if TEST: BODY", test, TEST=test, BODY=body)
            text = "for TARGET in SOURCE: BODY"
            body = statements(text, part.iter, TARGET=part.target, SOURCE=part.iter, BODY=body)
        name = f"_foretell_list_{whole.lineno}_{whole.col_offset}"
        text = f"def {name}():\n _foretell_all = {start}\n BODY\n return _foretell_all"
        (function,) = statements(text, whole, BODY=body)
        assert isinstance(function, ast.FunctionDef)
        self.functions.append(function)
        return filled(f"{name}()", whole)


def _can_move(whole: _Comprehension) -> bool:
    """Whether a comprehension can become a function. Its first source must not be shadowed."""
    targets = assigned(*[x.target for x in whole.generators])
    has_own_meaning = any(isinstance(x, ast.NamedExpr | ast.Await) for x in ast.walk(whole))
    is_hidden = not reads(whole.generators[0].iter).isdisjoint(targets)
    return not (has_own_meaning or is_hidden or "super" in reads(whole))
