"""Rewrites the user's code so that the dry run sees its statements, calls, operators and loops.

Each function and each loop also keeps its original body, which runs at full speed while the hooks'
flag `runs_original` is set.
"""

from __future__ import annotations

import ast
import copy
import linecache
from collections.abc import Sequence
from typing import Any, TypeVar

from foretell.forecast.external import Place
from foretell.frontends.scripts.dry_run.accounts.ledger import Ledger, Statement
from foretell.frontends.scripts.dry_run.source import syntax
from foretell.frontends.scripts.dry_run.source.dependencies import (
    Dependencies,
    names_assigned,
    names_read,
)
from foretell.frontends.scripts.dry_run.source.syntax import HOOKS, Condition, LoopFacts, hook

_OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Mod: "mod",
    ast.FloorDiv: "floordiv", ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift",
    ast.RShift: "rshift", ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor", ast.Lt: "lt",
    ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne", ast.USub: "neg",
    ast.Invert: "invert",
}  # fmt: skip
_TEMPORARIES = (ast.BinOp, ast.UnaryOp, ast.Call, ast.Compare, ast.Subscript)
_HOOKED = (*_TEMPORARIES, ast.ListComp)
_LEFT_ALONE = ("annotation", "returns", "pattern", "type_params")
_REDUCTIONS = ("sum", "min", "max")
_COLLECTING = ("list", "tuple", "sorted", "join")
_LOOP, _CALLER = f"{HOOKS}_loop", f"{HOOKS}_caller"
_Node = TypeVar("_Node", bound=ast.AST)


class Program:
    """The facts that are known from the source of all rewritten modules."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.files: set[str] = set()
        self.loops: dict[int, LoopFacts] = {}
        self.conditions: list[Condition] = []
        self.counters: dict[str, bool] = {}
        """The names that are updated from their own value, and whether each is multiplied."""
        self.dependencies = Dependencies()

    def rewrite(self, tree: ast.Module, path: str) -> ast.Module:
        self.files.add(path)
        self.counters |= syntax.counters_in(tree)
        self.dependencies.add_module(tree)
        syntax.hoist_declarations(tree)
        preamble, rest = syntax.split_preamble(tree.body)
        body = preamble + _Rewriter(self, path).block(rest)
        return ast.fix_missing_locations(ast.Module(body, []))


class _Rewriter:
    """Builds new nodes and changes none, so that the original bodies can be reused."""

    def __init__(self, program: Program, path: str) -> None:
        self._program, self._path = program, path
        self._scope: tuple[str, ...] = ()
        self._loops: list[int] = []
        """The loops that enclose the current node, within the same function."""
        self._is_in_class = False

    def block(self, statements: Sequence[ast.stmt]) -> list[ast.stmt]:
        return [ast.copy_location(x, old) for old in statements for x in self._statement(old)]

    def _register(self, node: ast.stmt | ast.expr) -> int:
        place = Place(self._path, node.lineno)
        code = linecache.getline(*place).strip()
        is_import = isinstance(node, ast.Import | ast.ImportFrom)
        statement = Statement(place, code, self._scope, syntax.targets_of(node), is_import)
        hooks = 1 + sum(isinstance(x, _HOOKED) for x in syntax.own_expressions(node))
        return self._program.ledger.add_statement(statement, hooks)

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        if isinstance(node, ast.Pass | ast.Global | ast.Nonlocal):
            return [node]
        index = self._register(node)
        start = ast.Expr(hook("start", index))
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = tuple(syntax.imported_packages(node))
            begin, end = ast.Expr(hook("importing", names)), ast.Expr(hook("imported"))
            return [start, begin, ast.Try([node], [], [], [end])]
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return [start, self._definition(node)]
        if isinstance(node, ast.For | ast.While) and not self._is_in_class:
            return [start, *self._loop(node, index)]
        if isinstance(node, ast.Assert):
            return [start, _with(node, test=self._test(node.test, Condition(True, None)))]
        if isinstance(node, ast.If):
            wanted, leaves_loop = syntax.continuing_answer(node, is_in_loop=bool(self._loops))
            condition = Condition(
                wanted, self._loops[-1] if leaves_loop else None, decides=self._decided_by(node)
            )
            test = self._test(node.test, condition)
            body, orelse = self.block(node.body), self.block(node.orelse)
            return [start, _with(node, test=test, body=body, orelse=orelse)]
        if isinstance(node, ast.Assign) and isinstance(choice := node.value, ast.IfExp):
            made = self._choice(choice, frozenset(names_assigned([node])))
            targets = self._part(node.targets)
            return [start, _with(node, targets=targets, value=ast.copy_location(made, choice))]
        return [start, self._parts(node)]

    def _decided_by(self, branch: ast.If) -> frozenset[str]:
        """Returns the names that the branches assign, and the function's name if a branch
        returns."""
        returns = any(isinstance(x, ast.Return) for x in ast.walk(branch))
        return frozenset([*names_assigned([branch]), *self._scope[-1:] * returns])

    def _definition(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> ast.stmt:
        outer = self._scope, self._loops, self._is_in_class
        self._scope, self._loops = (*self._scope, node.name), []
        self._is_in_class = isinstance(node, ast.ClassDef)
        preamble, original = syntax.split_preamble(node.body)
        body = self.block(original)
        if original and not self._is_in_class:
            enter = ast.Assign([ast.Name(_CALLER, ast.Store())], hook("enter"))
            leave = ast.Expr(hook("leave", ast.Name(_CALLER, ast.Load())))
            body = [_either(original, [enter, ast.Try(body, [], [], [leave])])]
        self._scope, self._loops, self._is_in_class = outer
        decorators = [
            ast.copy_location(hook("callee", self._expression(x)), x) for x in node.decorator_list
        ]
        return _with(node, body=preamble + body, decorator_list=decorators)

    def _loop(self, node: ast.For | ast.While, index: int) -> list[ast.stmt]:
        self._program.loops[index] = syntax.loop_facts(node)
        name = f"{_LOOP}{index}"
        self._loops.append(index)
        original, body = node.body, self.block(node.body)
        if isinstance(node, ast.While):
            test = self._test(node.test, Condition(True, index, is_head=True))
            original, body = (
                [_ended_unless(node.test, name), *original],
                [_ended_unless(test, name), *body],
            )
        self._loops.pop()
        iterations, orelse = ast.Name(name, ast.Load()), self.block(node.orelse)
        if isinstance(node, ast.For):
            opening = hook("loop", index, self._expression(node.iter))
            loop, after = ast.For(node.target, iterations, [_either(original, body)], orelse), []
        else:
            opening = hook("loop", index)
            loop = ast.For(ast.Name(_LOOP, ast.Store()), iterations, [_either(original, body)], [])
            after = [ast.If(ast.Attribute(iterations, "is_over", ast.Load()), orelse, [])] * bool(
                orelse
            )
        return [ast.With([ast.withitem(opening, ast.Name(name, ast.Store()))], [loop]), *after]

    def _test(self, node: ast.expr, condition: Condition) -> ast.expr:
        if isinstance(node, ast.BoolOp):
            return _with(node, values=[self._test(x, condition) for x in node.values])
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            opposite = (
                condition
                if condition.wanted is None
                else condition._replace(wanted=not condition.wanted)
            )
            return _with(node, operand=self._test(node.operand, opposite))
        if isinstance(node, ast.Constant):
            return node
        number, leaves_loop = len(self._program.conditions), condition.loop is not None
        self._program.conditions.append(
            condition := condition._replace(reads=frozenset(names_read(node)))
        )
        if (periodic := syntax.periodic_parts(node)) is not None and not leaves_loop:
            made = hook("periodic", number, *map(self._expression, periodic[:3]), periodic[3])
        elif leaves_loop and isinstance(node, ast.Compare) and (name := _operator_of(node)):
            names = tuple(filter(None, map(syntax.name_of, syntax.operands_of(node))))
            self._program.conditions[number] = condition._replace(names=names)
            sides = map(self._expression, (node.left, node.comparators[0]))
            made = hook("limit", number, name, *sides)
        else:
            made = hook("truth", number, self._expression(node))
        return ast.copy_location(made, node)

    def _expression(self, node: ast.expr) -> ast.expr:
        return ast.copy_location(self._hooked(node), node)

    def _hooked(self, node: ast.expr) -> ast.expr:
        if name := _operator_of(node):
            operands = syntax.operands_of(node)
            temporary = tuple(at for at, x in enumerate(operands) if isinstance(x, _TEMPORARIES))
            return hook(
                "operate", name, temporary, ast.List([*map(self._expression, operands)], ast.Load())
            )
        if isinstance(node, ast.Call):
            return self._call(node)
        if isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Del):
            made = self._parts(node)
            return _with(made, value=hook("indexed", made.value))
        if isinstance(node, ast.ListComp) and syntax.can_move(node):
            return hook("collect", *self._comprehension(node), True)
        if isinstance(node, ast.Lambda):
            return _with(node, body=_either_value(node.body, self._expression(node.body)))
        if isinstance(node, ast.IfExp):
            return self._choice(node, frozenset())
        return self._parts(node)

    def _choice(self, node: ast.IfExp, assigned: frozenset[str]) -> ast.expr:
        body, orelse = self._expression(node.body), self._expression(node.orelse)
        return ast.IfExp(
            self._test(node.test, Condition(None, None, decides=assigned)), body, orelse
        )

    def _call(self, node: ast.Call) -> ast.expr:
        name = syntax.name_of(node.func)
        only = node.args[0] if len(node.args) == 1 else None
        if (
            name in _REDUCTIONS + _COLLECTING
            and isinstance(only, ast.GeneratorExp)
            and syntax.can_move(only)
        ):
            made = _with(
                node, args=[hook("collect", *self._comprehension(only), name in _COLLECTING)]
            )
        else:
            made = self._parts(node)
        return _with(made, func=hook("callee", made.func))

    def _comprehension(self, node: ast.ListComp | ast.GeneratorExp) -> tuple[Any, ...]:
        """Splits off a comprehension's first loop: its index, its iterable, and a function from
        that iterable to the items."""
        index = self._register(node)
        self._program.loops[index] = syntax.PLAIN_LOOP
        first, *others = map(self._parts, node.generators)
        tests = [_either_value(*x) for x in zip(node.generators[0].ifs, first.ifs, strict=True)]
        head = _with(first, iter=ast.Name(_LOOP, ast.Load()), ifs=tests)
        item = _either_value(node.elt, self._expression(node.elt))
        parameters = ast.arguments([], [ast.arg(_LOOP)], None, [], [], None, [])
        return index, first.iter, ast.Lambda(parameters, ast.GeneratorExp(item, [head, *others]))

    def _parts(self, node: _Node) -> _Node:
        changes = {k: self._part(x) for k, x in ast.iter_fields(node) if k not in _LEFT_ALONE}
        return _with(node, **changes)

    def _part(self, value: Any) -> Any:
        if isinstance(value, list):
            is_block = bool(value) and isinstance(value[0], ast.stmt)
            return self.block(value) if is_block else [*map(self._part, value)]
        if isinstance(value, ast.expr):
            return self._expression(value)
        return self._parts(value) if isinstance(value, ast.AST) and value._fields else value


def _operator_of(node: ast.expr) -> str | None:
    if isinstance(node, ast.Compare):
        return _OPERATORS.get(type(node.ops[0])) if len(node.ops) == 1 else None
    if isinstance(node, ast.UnaryOp) and not isinstance(node.operand, _TEMPORARIES):
        return None
    return _OPERATORS.get(type(node.op)) if isinstance(node, ast.BinOp | ast.UnaryOp) else None


def _with(node: _Node, **changes: Any) -> _Node:
    made = copy.copy(node)
    vars(made).update(changes)
    return made


def _runs_original() -> ast.expr:
    return ast.Attribute(ast.Name(HOOKS, ast.Load()), "runs_original", ast.Load())


def _either(original: list[ast.stmt], hooked: list[ast.stmt]) -> ast.stmt:
    return ast.If(_runs_original(), original, hooked)


def _either_value(original: ast.expr, hooked: ast.expr) -> ast.expr:
    return ast.IfExp(_runs_original(), original, hooked)


def _ended_unless(test: ast.expr, loop: str) -> ast.stmt:
    over = ast.Attribute(ast.Name(loop, ast.Load()), "is_over", ast.Store())
    ending = [ast.Assign([over], ast.Constant(True)), ast.Break()]
    return ast.copy_location(ast.If(ast.UnaryOp(ast.Not(), test), ending, []), test)
