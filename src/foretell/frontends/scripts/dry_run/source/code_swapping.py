"""Gives an existing function its rewritten code, or its original code back."""

from __future__ import annotations

import ast
import linecache
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType

from foretell.frontends.scripts.dry_run.source.syntax import HOOKS

Codes = dict[tuple[str, int, tuple[str, ...]], CodeType]
"""Code objects, by qualified name, first line and free variables."""


def codes_of(path: str, rewrite: Callable[[ast.Module, str], ast.Module] | None) -> Codes:
    """Compiles a file's functions, if it has source. A notebook keeps its cells in `linecache`."""
    try:
        tree = ast.parse("".join(linecache.getlines(path)), path)
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        module = compile(rewrite(tree, path) if rewrite else tree, path, "exec", flags, True)
    except SyntaxError:
        return {}
    found = [x for x in _nested(module) if rewrite is None or HOOKS in x.co_names]
    keys = [*map(_key, found)]
    return {
        k: x
        for k, x in zip(keys, found, strict=True)
        if x.co_name != "<lambda>" or keys.count(k) == 1
    }


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)


def _key(code: CodeType) -> tuple[str, int, tuple[str, ...]]:
    return code.co_qualname, code.co_firstlineno, code.co_freevars


def swap(function: FunctionType, codes: Codes) -> bool:
    if (code := codes.get(_key(function.__code__))) is not None:
        function.__code__ = code
    return code is not None


def names_in(code: CodeType) -> set[str]:
    return {name for x in (code, *_nested(code)) for name in x.co_names}


def has_source(code: CodeType) -> bool:
    return _key(code) in codes_of(code.co_filename, None)
