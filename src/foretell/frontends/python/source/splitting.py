"""Rewrites a function so that its runs of statements, and its expressions, may be plans.

Each such *part* keeps its code, behind a test of whether a plan has given its values:

    if 0 in READY or ON[0] and RUN(0, lambda: (X, w)):
        (scores,) = READY.pop(0)
    else:
        scores = np.tanh(X @ w)

A plan that starts at one assignment may cover those after it too. The function itself runs on
real values throughout.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from copy import deepcopy
from types import CodeType
from typing import NamedTuple, TypeVar

from foretell.frontends.python.source import syntax
from foretell.frontends.python.source.bytecode import SUSPENDS, nested_code
from foretell.frontends.python.source.liveness import SCOPES, Liveness, assigned, own_nodes, reads

HOOKS = ON, READY, RUN, HELPER = tuple(f"_foretell_{x}" for x in ("on", "ready", "run", "helper"))
_RESULT = "_foretell_result"
_MOST_STATEMENTS = 48
_LEAST_OPERATIONS = 2
_SEES_VARIABLES = frozenset(("locals", "vars", "dir", "eval", "exec", "_getframe", "currentframe"))
_SEES_VARIABLES |= {"query", "breakpoint"}
_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.Subscript)
_NOT_IN_A_PLAN = (ast.Return, ast.Try, ast.TryStar, ast.Delete, ast.Import, ast.ImportFrom)
_NOT_IN_A_PLAN += (ast.FunctionDef, ast.ClassDef, ast.Match, ast.Global, ast.Nonlocal)  # type: ignore[assignment]
_Node = TypeVar("_Node", bound=ast.AST)


class Part(NamedTuple):
    statements: Sequence[ast.stmt]
    """The part's statement, and the next ones that its plan may cover, whose parts follow."""
    inputs: Sequence[Sequence[str]]
    """For each statement, the variables that it needs and no earlier one needed or assigned."""
    read_later: Sequence[frozenset[str]]
    """For each statement, the variables that may be read after it."""
    inner: range
    """The numbers of the parts nested in this one's statement or expression."""

    def outlined(self, count: int, like: CodeType) -> CodeType:
        """The first `count` statements as a function of their inputs. For each statement it returns
        a tuple of the values assigned there, with None for those that nothing reads."""
        statements = self.statements[:count]
        last = {name: at for at, x in enumerate(statements) for name in assigned(x)}
        kept = self.read_later[count - 1] | {_RESULT}
        rows = [
            "".join(f"{x if x in kept and last[x] == at else None}, " for x in assigned(statement))
            for at, statement in enumerate(statements)
        ]
        ending = _parsed(f"return [{', '.join(f'({x})' for x in rows)}]", statements[-1])
        names = [name for names in self.inputs[:count] for name in names]
        function = syntax.definition(syntax.parameters(names), [*statements, ending], statements[0])
        return syntax.outlined(function, like)


class Split(NamedTuple):
    code: CodeType
    """The rewritten code, whose free variables are the function's and the hooks."""
    parts: Sequence[Part | None]
    """None stands for a call of what may be a Python function, which is then split in turn."""


def split(code: CodeType, namespace: dict[str, object]) -> Split | None:
    names = {name for x in nested_code(code) for name in x.co_names}
    if code.co_flags & SUSPENDS or not names.isdisjoint(_SEES_VARIABLES):
        return None
    if (function := syntax.definition_of(code, namespace)) is None:
        return None
    try:
        splitter = _Splitter(function, code)
        function.body = splitter.block(function.body)
        changed = syntax.compiled_like(function, (*code.co_freevars, *HOOKS), code)
    except RecursionError:
        return None
    return Split(changed, splitter.parts)


def _parsed(text: str, place: ast.AST) -> ast.stmt:
    return syntax.statements(text, place)[0]


def _is_target(node: ast.AST) -> bool:
    return isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load)


def _can_move(node: ast.AST) -> bool:
    """Whether a node can move into a function of its own."""
    return not any(
        isinstance(x, ast.NamedExpr) or (isinstance(x, ast.Name) and x.id == "super")
        for x in ast.walk(node)
    )


class _Splitter:
    def __init__(self, function: ast.FunctionDef, code: CodeType) -> None:
        self.parts: list[Part | None] = []
        self._own = {*code.co_varnames, *code.co_cellvars}
        self._visible = {*self._own, *code.co_freevars}
        self._liveness = Liveness(function)

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        changed: list[ast.stmt] = []
        run: list[ast.stmt] = []
        for statement in statements:
            if not self._may_be_in_a_plan(statement):
                changed += [*self._run(run), self._within(statement)]
                run = []
                continue
            run.append(statement)
            # A function that was defined earlier would not see the new value before the plan ends.
            is_last = isinstance(statement, ast.Return) or self._liveness.captured & {
                *assigned(statement)
            }
            if is_last or len(run) == _MOST_STATEMENTS:
                changed += self._run(run)
                run = []
        return [*changed, *self._run(run)]

    def _may_be_in_a_plan(self, statement: ast.stmt) -> bool:
        if isinstance(statement, ast.For | ast.While | ast.If):
            return self._stands_alone(statement) and _can_move(statement)
        if isinstance(statement, ast.Expr):
            return isinstance(statement.value, ast.Call) and _can_move(statement)
        if not isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Return):
            return False
        if statement.value is None or not _can_move(statement):
            return False
        return isinstance(statement, ast.Return) or self._own.issuperset(assigned(statement))

    def _stands_alone(self, statement: ast.stmt) -> bool:
        """Whether a statement exits only at its end, and no other code sees its variables."""
        nodes, names = [*own_nodes(statement)], assigned(statement)
        loops = [x for x in nodes if isinstance(x, ast.For | ast.While)]
        within = {x for loop in loops for x in own_nodes(*loop.body)}
        jumps_out = any(isinstance(x, ast.Break | ast.Continue) and x not in within for x in nodes)
        is_seen = not (self._own.issuperset(names) and self._liveness.captured.isdisjoint(names))
        return not (jumps_out or is_seen or any(isinstance(x, _NOT_IN_A_PLAN) for x in nodes))

    def _run(self, run: list[ast.stmt]) -> list[ast.stmt]:
        copies = [
            _as_assignment(x.value, x) if isinstance(x, ast.Return) else deepcopy(x) for x in run
        ]
        read_later = [self._liveness.after[x] for x in run]
        all_inputs = [self._inputs(run[at:]) for at in range(len(run))]
        first = len(self.parts)
        self.parts += [None] * len(run)
        changed: list[ast.stmt] = []
        for at, statement in enumerate(run):
            number, inputs, inner = first + at, all_inputs[at], len(self.parts)
            values = f"{READY}.pop({number})"
            if isinstance(statement, ast.Return):
                taking = f"return {values}[0]"
            else:
                taking = f"[{', '.join(assigned(statement))}] = {values}"
            test = _parsed(
                f"if {number} in {READY} or {_test(number, inputs)}: {taking}", statement
            )
            assert isinstance(test, ast.If)
            test.orelse = [self._within(statement)]
            changed.append(test)
            inside = range(inner, len(self.parts))
            self.parts[number] = Part(copies[at:], inputs, read_later[at:], inside)
        return changed

    def _inputs(self, statements: Sequence[ast.stmt]) -> list[list[str]]:
        """Each statement's new inputs. These include a variable that only some paths assign."""
        inputs, known = [], set[str]()
        for statement in statements:
            live = self._liveness.before.get(statement)
            names = reads(statement)
            if live is not None and not isinstance(statement, ast.Assign | ast.AnnAssign):
                names = names.union(assigned(statement)) & live
            inputs.append(sorted((names & self._visible) - known))
            known.update(names, assigned(statement))
        return inputs

    def _within(self, node: _Node) -> _Node:
        if isinstance(node, SCOPES):
            return node
        for field, value in ast.iter_fields(node):
            if field in ("annotation", "pattern"):
                continue
            if isinstance(value, list) and value and isinstance(value[0], ast.stmt):
                setattr(node, field, self.block(value))
            elif isinstance(value, list):
                setattr(node, field, [self._child(x) for x in value])
            else:
                setattr(node, field, self._child(value))
        return node

    def _child(self, node: object) -> object:
        if not isinstance(node, ast.AST):
            return node
        operations = sum(isinstance(x, _OPERATIONS) for x in ast.walk(node))
        is_value = isinstance(node, _OPERATIONS) and not _is_target(node)
        if not (is_value and operations >= _LEAST_OPERATIONS and _can_move(node)):
            return self._with_helper(self._within(node))
        assert isinstance(node, ast.expr)
        statement, number = _as_assignment(node, node), len(self.parts)
        inputs = self._inputs([statement])
        self.parts.append(None)
        choice = _parsed(f"{READY}.pop({number})[0] if {_test(number, inputs)} else None", node)
        assert isinstance(choice, ast.Expr)
        assert isinstance(choice.value, ast.IfExp)
        choice.value.orelse = self._with_helper(self._within(node))
        inside = range(number + 1, len(self.parts))
        self.parts[number] = Part([statement], inputs, [frozenset()], inside)
        return choice.value

    def _with_helper(self, node: _Node) -> _Node:
        if not isinstance(node, ast.Call):
            return node
        root = node.func
        while isinstance(root, ast.Attribute):
            root = root.value
        if isinstance(root, ast.Name) and root.id != "super":
            number, callee = len(self.parts), ast.unparse(node.func)
            self.parts.append(None)
            choice = _parsed(
                f"{HELPER}({number}, {callee}) if {ON}[{number}] else {callee}", node.func
            )
            assert isinstance(choice, ast.Expr)
            node.func = choice.value
        return node


def _test(number: int, inputs: Sequence[Sequence[str]]) -> str:
    """The test that runs a part. Each statement's inputs are read only if the plan covers it."""
    readers = ["".join(f"{x}, " for x in names) for names in inputs]
    return f"{ON}[{number}] and {RUN}({number}, {', '.join(f'lambda: ({x})' for x in readers)})"


def _as_assignment(value: ast.expr | None, place: ast.AST) -> ast.stmt:
    statement = _parsed(f"{_RESULT} = None", place)
    assert isinstance(statement, ast.Assign)
    assert value is not None
    statement.value = deepcopy(value)
    return statement
