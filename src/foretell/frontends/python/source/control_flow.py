"""Rewrites a function's control flow into calls of `hooks`, which may make it part of a plan.

A body stays where it is. The calls around it say whether it runs, and set the variables that it
assigns. `break`, `continue` and `return` become flags, which guard the statements after them.
"""

from __future__ import annotations

import ast
import dis
from collections.abc import Iterable, Sequence
from copy import deepcopy
from types import CodeType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from foretell.frontends.python.source import syntax
from foretell.frontends.python.source.bytecode import SUSPENDS, nested_code
from foretell.frontends.python.source.growing_lists import Comprehensions, growing_in
from foretell.frontends.python.source.liveness import Liveness, Names, assigned, own_nodes, reads
from foretell.frontends.python.source.syntax import filled, statements

HOOKS = "_foretell"
"""The global through which the rewritten code reaches the hooks."""
FLAGS = SKIPS, STOPS, RETURNED = "_foretell_skips", "_foretell_stops", "_foretell_returned"
"""Set when the rest of the iteration is skipped, the loop ends, or the function returns."""
RESULT = "_foretell_value"
_ITEM = "_foretell_item"
_COUNTING = ("range", "enumerate", "zip", "reversed", "ndindex", "product")
_NOT_REWRITTEN = (ast.Try, ast.TryStar, ast.Match, ast.Yield, ast.YieldFrom, ast.NamedExpr)
_JUMPS = (ast.Break, ast.Continue, ast.Return)


class ControlPoint(NamedTuple):
    """A loop or a branch in the source."""

    assigned: tuple[str, ...]
    live: Names
    """The variables that are live after it, or where one of its jumps leads."""
    mentioned: Names
    carried: Names = Names()
    """The variables in which an iteration may read what the previous one left."""
    replaced: Names = Names()
    """The variables that the loop assigns with `=`, and not only with `+=` and the like."""
    growing: Names = Names()
    """The variables whose lists the loop appends to, which may be replaced by stand-ins."""


class Rewritten(NamedTuple):
    code: CodeType
    points: Sequence[ControlPoint]


_rewritten: WeakKeyDictionary[CodeType, dict[object, Rewritten | None]] = WeakKeyDictionary()


def rewritten(
    code: CodeType, namespace: dict[str, object], *, without_try: bool = False
) -> Rewritten | None:
    """The rewritten code. None without control flow or source, or for a generator or coroutine."""
    by_file = _rewritten.setdefault(code, {})  # code objects compare equal across files
    if (key := (code.co_filename, without_try)) not in by_file:
        by_file[key] = _rewrite(code, namespace, without_try)
    return by_file[key]


class _WithoutTry(ast.NodeTransformer):
    def visit_Try(self, node: ast.Try) -> list[ast.stmt]:
        self.generic_visit(node)
        return [*node.body, *node.orelse, *node.finalbody]


def _rewrite(code: CodeType, namespace: dict[str, object], without_try: bool) -> Rewritten | None:
    names = (x.opname for inner in nested_code(code) for x in dis.get_instructions(inner))
    if code.co_flags & SUSPENDS or not any("JUMP" in x or x == "UNARY_NOT" for x in names):
        return None
    if (function := syntax.definition_of(code, namespace)) is None:
        return None
    points: list[ControlPoint] = []
    try:
        function = _WithoutTry().visit(function) if without_try else function
        changed = _Function(function, points).rewritten()
        return Rewritten(syntax.compiled_like(changed, code.co_freevars, code), points)
    except (RecursionError, SyntaxError):  # the code is nested too deeply
        return None


class _Function:
    def __init__(self, function: ast.FunctionDef, points: list[ControlPoint]) -> None:
        self._function, self._points = function, points
        nodes = [*own_nodes(*function.body)]
        self._is_followed = not any(isinstance(x, _NOT_REWRITTEN) for x in nodes)
        returns = [x for x in nodes if isinstance(x, ast.Return)]
        self._returns_early = any(x is not function.body[-1] for x in returns)
        self._has_result = self._returns_early and any(_gives_a_value(x) for x in returns)

    def rewritten(self) -> ast.FunctionDef:
        function = self._function
        if not self._is_followed:
            return function
        last = function.body[-1]
        if self._has_result and not (isinstance(last, ast.Return) or _never_ends(last)):
            function.body.append(ast.copy_location(ast.Return(None), last))
        self._liveness = Liveness(function)
        loops = [x for x in own_nodes(*function.body) if isinstance(x, ast.For | ast.While)]
        self._growing = {x: growing_in(x, function) - self._liveness.captured for x in loops}
        start = statements(f"{' = '.join(FLAGS)} = False", function.body[0])
        end = statements(f"return {HOOKS}.result({RESULT})" * self._has_result, last)
        function.body = [*start, *self._body(function.body), *end]
        return function

    def _body(self, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        changed: list[ast.stmt] = []
        for at, statement in enumerate(body):
            jumps, rest = self._jumps_out(statement), body[at + 1 :]
            changed += self._statement(statement)
            if jumps and rest and not isinstance(statement, _JUMPS):
                changed += self._unless(SKIPS, rest, self._live_after(rest[-1]))
            if jumps:
                break
        return changed

    def _jumps_out(self, statement: ast.stmt) -> bool:
        if isinstance(statement, ast.Return):
            return self._returns_early
        if isinstance(statement, ast.For | ast.While):
            returns = any(isinstance(x, ast.Return) for x in own_nodes(statement))
            return returns or any(map(self._jumps_out, statement.orelse))
        if isinstance(statement, ast.If | ast.With):
            return any(map(self._jumps_out, [*statement.body, *getattr(statement, "orelse", ())]))
        return isinstance(statement, _JUMPS)

    def _statement(self, statement: ast.stmt) -> list[ast.stmt]:
        match statement:
            case ast.If():
                return self._if(statement)
            case ast.For() | ast.While():
                return self._loop(statement)
            case ast.Assert(test, message):
                failure = ast.copy_location(ast.Assert(ast.Constant(False), message), statement)
                text = f"if __debug__ and not {HOOKS}.assumed(TEST, True): BODY"
                return statements(text, test, TEST=_test(test), BODY=[failure])
            case ast.With():
                statement.body = self._body(statement.body)
                return [statement]
            case ast.FunctionDef():
                return [_Function(statement, self._points).rewritten()]
            case ast.Return(value) if self._returns_early:
                text = f"{RESULT} = VALUE; " * self._has_result + f"{' = '.join(FLAGS)} = True"
                return self._simple(statements(text, statement, VALUE=value or ast.Constant(None)))
            case ast.Break():
                return statements(f"{SKIPS} = {STOPS} = True", statement)
            case ast.Continue():
                return statements(f"{SKIPS} = True", statement)
        return self._simple([statement])

    def _simple(self, given: Sequence[ast.stmt]) -> list[ast.stmt]:
        comprehensions = Comprehensions(HOOKS)
        changed = [_Expressions().visit(comprehensions.visit(x)) for x in given]
        return [
            *[_Function(x, self._points).rewritten() for x in comprehensions.functions],
            *changed,
        ]

    def _live_after(self, statement: ast.stmt) -> Names:
        return self._liveness.after[statement].union(*self._liveness.jumps[statement])

    def _point(
        self, parts: Sequence[ast.AST], live: Names, **others: Any
    ) -> tuple[str, ControlPoint]:
        """A new point and its number as text. Call this before the parts are rewritten."""
        names, nodes = assigned(*parts), [*own_nodes(*parts)]
        lists = [x for loop, x in self._growing.items() if loop in nodes]
        growing = Names().union(others.get("growing", ()), *lists)
        names += sorted(growing.difference(names))
        if any(isinstance(x, _JUMPS) for x in nodes):
            names += FLAGS
            names += [RESULT] * (self._has_result and ast.Return in map(type, nodes))
        point = ControlPoint(tuple(names), live.union(FLAGS, [RESULT]), reads(*parts), **others)
        self._points.append(point)
        return str(len(self._points) - 1), point

    def _if(self, branch: ast.If) -> list[ast.stmt]:
        arms = branch.body, branch.orelse
        for holds, arm in zip((False, True), arms, strict=True):
            if arm and isinstance(arm[-1], ast.Raise):  # the plan fails there, and Python raises
                text = f"if {HOOKS}.assumed(TEST, {holds}): THEN\nelse: ELSE"
                then, otherwise = map(self._body, arms)
                return statements(
                    text, branch.test, TEST=_test(branch.test), THEN=then, ELSE=otherwise
                )
        jumps = self._jumps_out(branch)
        live = self._live_after(branch) if jumps else self._liveness.after[branch]
        point = self._point([*branch.body, *branch.orelse], live)
        return _branch(*point, _test(branch.test), *map(self._body, arms))

    def _unless(self, flag: str, body: Sequence[ast.stmt], live: Names) -> list[ast.stmt]:
        point = self._point(body, live)
        return _branch(*point, filled(flag, body[0]), [], self._body(body))

    def _loop(self, loop: ast.For | ast.While) -> list[ast.stmt]:
        is_counted, liveness = isinstance(loop, ast.For), self._liveness
        head: ast.expr = loop.target if isinstance(loop, ast.For) else loop.test
        nodes = [*own_nodes(head, *loop.body)]
        added_to = {x.target for x in nodes if isinstance(x, ast.AugAssign)}
        carried = liveness.before[loop.body[0]].difference(assigned(head)) | reads(head)
        replaced = Names(assigned(*[x for x in nodes if type(x) is ast.Name and x not in added_to]))
        live = liveness.jumps[loop.body[0]].next_iteration | self._live_after(loop)
        number, point = self._point(
            [head, *loop.body],
            live,
            carried=carried,
            replaced=replaced,
            growing=self._growing[loop],
        )
        jumps = STOPS in point.assigned
        guard = self._point([head, *loop.body], live) if jumps and is_counted else None

        name, body = f"{HOOKS}_{number}", self._body(loop.body)
        body[:0] = statements(f"{SKIPS} = False" * jumps, head)
        if isinstance(loop, ast.For):
            body[:0] = statements(f"TARGET = {_ITEM}", head, TARGET=head)
            body = _branch(*guard, filled(STOPS, head), [], body) if guard else body
            start = f"{name} = {HOOKS}.for_loop({number}, SOURCE)"
            place, source = loop.iter, _counted(loop.iter)
        else:
            test = f"{HOOKS}.both({HOOKS}.negated({STOPS}), lambda: TEST)" if jumps else "TEST"
            body[:0] = statements(f"if not {name}.holds({test}): break", head, TEST=_test(head))
            start, place, source = f"{name} = {HOOKS}.while_loop({number})", head, head
        lines = [
            start,
            f"for {_ITEM} in {name}.iterations():",
            *[f" {line}" for line in _reloading(name, point.assigned)],
            " BODY",
            f"{name}.end()",
            *_reloading(name, point.assigned),
        ]
        changed = statements("\n".join(lines), place, SOURCE=source, BODY=body)
        ending = statements(f"{SKIPS} = {STOPS} = {RETURNED}" * jumps, place)
        if not loop.orelse:
            return changed + ending
        point_of_else = self._point([ast.Break(), *loop.orelse], self._live_after(loop))
        otherwise = deepcopy(ending) + self._body(loop.orelse)
        return changed + _branch(*point_of_else, filled(STOPS, place), ending, otherwise)


def _branch(
    number: str,
    point: ControlPoint,
    test: ast.expr,
    then: list[ast.stmt],
    otherwise: list[ast.stmt],
) -> list[ast.stmt]:
    name = f"{HOOKS}_{number}"
    reloading = [f" {line}" for line in _reloading(name, point.assigned)]
    lines = [
        f"{name} = {HOOKS}.branch({number}, TEST)",
        f"if {name}.takes_first: THEN",
        f"if {name}.takes_second():",
        *reloading,
        " ELSE",
        f"if {name}.joins():",
        *reloading,
    ]
    return statements("\n".join(lines), test, TEST=test, THEN=then, ELSE=otherwise)


def _reloading(source: str, names: Sequence[str]) -> list[str]:
    unbinding = [f"if {x} is {HOOKS}.UNBOUND: del {x}" for x in names if x not in (*FLAGS, RESULT)]
    return [f"[{', '.join(names)}] = {source}.values", *unbinding]


def _gives_a_value(ending: ast.Return) -> bool:
    return ending.value is not None and getattr(ending.value, "value", ...) is not None


def _never_ends(statement: ast.stmt) -> bool:
    if not (isinstance(statement, ast.While) and isinstance(statement.test, ast.Constant)):
        return False
    return bool(statement.test.value) and ast.Break not in map(type, own_nodes(statement))


def _counted(source: ast.expr) -> ast.expr:
    """Routes calls such as `zip(a, range(n))` to a hook, so that items can be taken by position."""
    callee = getattr(source, "func", None)
    name = getattr(callee, "id", None) or getattr(callee, "attr", None)
    if not (isinstance(source, ast.Call) and name in _COUNTING):
        return _Expressions().visit(source)  # type: ignore[no-any-return]
    source.args = [source.func, *map(_counted, source.args)]
    source.func = filled(f"{HOOKS}.counted", source)
    return source


def _test(test: ast.expr) -> ast.expr:
    """Rewrites an expression of which only the truth matters."""
    if isinstance(test, ast.BoolOp) and not _uses_its_frame([test]):
        parts = [filled(f"{HOOKS}.truth(X)", x, X=_test(x)) for x in test.values]
        return _in_turn(test, parts)
    return _Expressions().visit(test)  # type: ignore[no-any-return]


def _in_turn(whole: ast.BoolOp | ast.Compare, parts: Sequence[ast.expr]) -> ast.expr:
    hook = "either" if isinstance(getattr(whole, "op", None), ast.Or) else "both"
    result = parts[-1]
    for part in reversed(parts[:-1]):
        result = filled(f"{HOOKS}.{hook}(FIRST, lambda: REST)", whole, FIRST=part, REST=result)
    return result


def _uses_its_frame(nodes: Iterable[ast.AST]) -> bool:
    return "super" in reads(*nodes)


class _Expressions(ast.NodeTransformer):
    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        return node if _uses_its_frame([node]) else _in_turn(node, [*map(self.visit, node.values)])

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        is_one_index = not isinstance(node.slice, ast.Slice | ast.Tuple | ast.Starred)
        if not (is_one_index and isinstance(node.ctx, ast.Load)):
            return node
        return filled(f"{HOOKS}.item(TABLE, INDEX)", node, TABLE=node.value, INDEX=node.slice)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.value = node.value and self.visit(node.value)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if not isinstance(node.op, ast.Not):
            return self.generic_visit(node)
        return filled(f"{HOOKS}.negated(X)", node, X=_test(node.operand))

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if _uses_its_frame([node]):
            return node
        parts = {"TEST": _test(node.test), "YES": self.visit(node.body)}
        text = f"{HOOKS}.chosen(TEST, lambda: YES, lambda: NO)"
        return filled(text, node, NO=self.visit(node.orelse), **parts)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """`a < b < c` evaluates `b` once, and `c` only if it must."""
        if len(node.ops) == 1 or _uses_its_frame([node]):
            return self.generic_visit(node)
        left, middle = (filled(f"{HOOKS}_{x}", node) for x in ("left", "middle"))
        first = ast.copy_location(ast.Compare(left, node.ops[:1], [middle]), node)
        rest = ast.copy_location(ast.Compare(middle, node.ops[1:], node.comparators[1:]), node)
        both = _in_turn(node, [first, self.visit(rest)])
        text = f"(lambda {HOOKS}_left, {HOOKS}_middle: BOTH)(A, B)"
        return filled(
            text, node, BOTH=both, A=self.visit(node.left), B=self.visit(node.comparators[0])
        )
