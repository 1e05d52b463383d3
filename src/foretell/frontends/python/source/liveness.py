"""Which variables of a function may still be read, before and after each of its statements."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

Names = frozenset[str]
DEFERRED = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.GeneratorExp)
"""Nodes whose code may run at any later time."""
SCOPES = (*DEFERRED, ast.ListComp, ast.SetComp, ast.DictComp)
_NONE = Names()


def own_nodes(*roots: ast.AST) -> Iterator[ast.AST]:
    """All nodes under the roots, except those inside nested scopes."""
    pending = [*reversed(roots)]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, SCOPES):
            pending += reversed([*ast.iter_child_nodes(node)])


def reads(*roots: ast.AST) -> Names:
    names = set()
    for node in (x for root in roots for x in ast.walk(root)):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            names.add(node.target.id)
    return Names(names)


def assigned(*roots: ast.AST) -> list[str]:
    """The variables that the nodes may set or delete."""
    names: dict[str, None] = {}
    for node in own_nodes(*roots):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names[node.id] = None
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names[node.name] = None
        elif isinstance(node, ast.alias):
            names[node.asname or node.name.partition(".")[0]] = None
    return [*names]


class Jumps(NamedTuple):
    """What is live where `break` and `continue` lead."""

    after_loop: Names = _NONE
    next_iteration: Names = _NONE


class Liveness:
    """The live variables of each statement. It may name too many, but never too few."""

    def __init__(self, function: ast.FunctionDef) -> None:
        self.before: dict[ast.stmt, Names] = {}
        self.after: dict[ast.stmt, Names] = {}
        self.jumps: dict[ast.stmt, Jumps] = {}
        nodes = [x for statement in function.body for x in ast.walk(statement)]
        self.captured = reads(*[x for x in nodes if isinstance(x, DEFERRED)]).union(
            *[x.names for x in nodes if isinstance(x, ast.Nonlocal | ast.Global)]
        )
        """The variables that other code may read at any time."""
        self._always = self.captured
        self._is_recording = True
        self._body(function.body, _NONE, Jumps())

    def _body(self, body: Sequence[ast.stmt], live: Names, jumps: Jumps) -> Names:
        for statement in reversed(body):
            after, live = live | self._always, self._statement(statement, live, jumps)
            if self._is_recording:
                self.before[statement], self.after[statement] = live | self._always, after
                self.jumps[statement] = jumps
        return live

    def _statement(self, statement: ast.stmt, live: Names, jumps: Jumps) -> Names:
        match statement:
            case ast.If(test, body, orelse):
                return reads(test) | self._body(body, live, jumps) | self._body(orelse, live, jumps)
            case ast.For() | ast.While():
                return self._loop(statement, live, jumps)
            case ast.Break():
                return jumps.after_loop
            case ast.Continue():
                return jumps.next_iteration
            case ast.Return() | ast.Raise():
                return reads(statement)
            case ast.Assign(targets):
                return live.difference(assigned(*targets)) | reads(statement)
            case ast.AnnAssign(target, value=value) if value is not None:
                return live.difference(assigned(target)) | reads(statement)
        return self._anywhere(statement, live.union(reads(statement)), jumps)

    def _loop(self, loop: ast.For | ast.While, live: Names, jumps: Jumps) -> Names:
        was_recording, self._is_recording = self._is_recording, False
        first = self._body(loop.body, _NONE, Jumps(live))
        self._is_recording = was_recording
        head = self._body(loop.orelse, live, jumps)
        if isinstance(loop, ast.While):
            head |= first | reads(loop.test)
        else:
            head |= first.difference(assigned(loop.target)) | reads(loop.target)
        if was_recording:
            self._body(loop.body, head, Jumps(live, head))
        return head | reads(loop.iter) if isinstance(loop, ast.For) else head

    def _anywhere(self, statement: ast.stmt, live: Names, jumps: Jumps) -> Names:
        """Liveness for a statement whose body control may leave at any point, as in a `try`."""
        if not (bodies := [*_bodies(statement)]):
            return live
        live, always = live.union(*jumps), self._always
        self._always |= live
        for body in bodies:
            self._body(body, live, jumps)
        self._always = always
        return live


def _bodies(node: ast.AST) -> Iterable[list[ast.stmt]]:
    if isinstance(node, SCOPES):
        return
    for _, value in ast.iter_fields(node):
        if isinstance(value, list) and value and isinstance(value[0], ast.stmt):
            yield value
        elif isinstance(value, list):
            parts = (x for x in value if isinstance(x, ast.ExceptHandler | ast.match_case))
            yield from (x.body for x in parts)
