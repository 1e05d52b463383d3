"""Finds a function's syntax tree, and compiles changed ones in its place."""

from __future__ import annotations
import __future__

import ast
import linecache
from collections.abc import Sequence
from copy import deepcopy
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

from foretell.frontends.python.source.bytecode import nested_code
from foretell.support.silencing import ignoring_warnings

_Function = ast.FunctionDef | ast.Lambda
_NAME = "_foretell_function"
_MOST_NODES = 20_000
_made: WeakKeyDictionary[CodeType, ast.FunctionDef] = WeakKeyDictionary()


def definition_of(code: CodeType, namespace: dict[str, object]) -> ast.FunctionDef | None:
    """The code's syntax tree, or None unless its source still compiles to exactly this code."""
    if code in _made:
        return deepcopy(_made[code])
    text = "".join(linecache.getlines(code.co_filename, namespace))
    try:
        with ignoring_warnings():
            module = ast.parse(text)
            for statement in module.body:
                found = [x for x in ast.walk(statement) if _defines(x, code)]
                # A notebook compiles statements one by one, which can give other instructions.
                if found and any(_gives(x, code) for x in ([statement], module.body)):
                    return _as_definition(found[-1]) if _is_movable(found[-1]) else None
    except (SyntaxError, ValueError, RecursionError):
        pass
    return None


def _is_movable(function: ast.AST) -> bool:
    """Whether a function can move out of its class, where `__name` would be mangled."""
    nodes = [*ast.walk(function)]
    words = [getattr(x, field, None) for x in nodes for field in ("id", "attr", "arg", "name")]
    is_mangled = any(str(x).startswith("__") and not str(x).endswith("__") for x in words)
    return not is_mangled and len(nodes) <= _MOST_NODES


def _defines(node: ast.AST, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first = min(x.lineno for x in [node, *node.decorator_list])  # type: ignore[attr-defined]
        return (node.name, first) == (code.co_name, code.co_firstlineno)
    if not (isinstance(node, ast.Lambda) and code.co_name == "<lambda>"):
        return False
    body = node.body
    place = body.lineno, body.end_lineno, body.col_offset, body.end_col_offset
    return node.lineno == code.co_firstlineno and place in code.co_positions()


def _gives(statements: list[ast.stmt], code: CodeType) -> bool:
    return code in nested_code(_compiled(statements, code))


def _compiled(statements: list[ast.stmt], like: CodeType) -> CodeType:
    flags = like.co_flags & __future__.annotations.compiler_flag
    module = ast.fix_missing_locations(ast.Module(statements, []))
    code: CodeType = compile(module, like.co_filename, "exec", flags, dont_inherit=True)
    return code


def _as_definition(node: ast.AST) -> ast.FunctionDef:
    assert isinstance(node, _Function)
    if isinstance(node, ast.FunctionDef):
        return node
    return definition(node.args, [ast.copy_location(ast.Return(node.body), node.body)], node)


def parameters(names: Sequence[str]) -> ast.arguments:
    return ast.arguments([], [ast.arg(x) for x in names], None, [], [], None, [])


def definition(arguments: ast.arguments, body: list[ast.stmt], place: ast.AST) -> ast.FunctionDef:
    (made,) = ast.parse(f"def {_NAME}(): pass").body
    assert isinstance(made, ast.FunctionDef)
    made.args, made.body = arguments, body
    return ast.copy_location(made, place)


def compiled_like(function: ast.FunctionDef, free_names: Sequence[str], like: CodeType) -> CodeType:
    """Compiles a function with the names and file of `like`, so that tracebacks are unchanged."""
    inner = definition(function.args, function.body, function)
    outer = definition(parameters(free_names), [inner], function)
    with ignoring_warnings():
        module = _compiled([outer], like)
    code = [x for x in nested_code(module) if x.co_name == _NAME][1]
    return _renamed(code, code.co_qualname, like.co_qualname).replace(co_name=like.co_name)


def outlined(function: ast.FunctionDef, like: CodeType) -> CodeType:
    """Compiles a function that is in no file, so that `definition_of` finds it too."""
    code = compiled_like(function, (), like)
    _made[code] = function
    return code


def statements(text: str, place: ast.AST, **parts: Any) -> list[ast.stmt]:
    """Parses code located at `place`, with expressions or bodies substituted for some names."""
    module = ast.parse(text)
    for node in ast.walk(module):
        ast.copy_location(node, place)
    body: list[ast.stmt] = _Filling(parts).visit(module).body
    return body


def filled(text: str, place: ast.AST, **parts: Any) -> ast.expr:
    """Like `statements`, for an expression."""
    (statement,) = statements(f"_ = {text}", place, **parts)
    assert isinstance(statement, ast.Assign)
    return statement.value


class _Filling(ast.NodeTransformer):
    def __init__(self, parts: dict[str, Any]) -> None:
        self._parts = parts

    def visit_Name(self, node: ast.Name) -> Any:
        return self._parts.get(node.id, node)

    def visit_Expr(self, node: ast.Expr) -> Any:
        if isinstance(node.value, ast.Name) and node.value.id in self._parts:
            return self._parts[node.value.id] or ast.copy_location(ast.Pass(), node)
        return self.generic_visit(node)


def _renamed(code: CodeType, old: str, new: str) -> CodeType:
    constants = [_renamed(x, old, new) if isinstance(x, CodeType) else x for x in code.co_consts]
    return code.replace(co_consts=tuple(constants), co_qualname=code.co_qualname.replace(old, new))
