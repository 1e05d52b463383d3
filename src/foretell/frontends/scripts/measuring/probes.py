"""Adds probes to code in the measured process, and removes them where they would do harm."""

from __future__ import annotations

import ast
import builtins
import gc
import os
import sys
import warnings
from _thread import allocate_lock
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from foretell.frontends.scripts.measuring.board import Board
from foretell.frontends.scripts.measuring.rewriting import COUNTS, NOW, RETURNING, Rewriter

Key = tuple[str, str, int]


class Probes:
    """A process has one instance, which is never removed."""

    def __init__(self, board: Board) -> None:
        self.board = board
        self.originals: dict[Key, CodeType] = {}
        self._lock = allocate_lock()  # threads may import at the same time
        # For the finalizers that run at exit, Python goes back to a copy of its built-in names.
        holders = [x for x in gc.get_referrers(builtins.__build_class__) if type(x) is dict]
        self._namespaces = [x for x in holders if x.get("__name__") == "builtins"]
        self._publish()
        os.register_at_fork(after_in_child=self._leave_board)

    def _publish(self) -> None:
        now = self.board.now

        class Returning:
            def __enter__(self) -> None:
                self._caller = now[0]

            def __exit__(self, *_: object) -> None:
                now[0] = self._caller

        for namespace in (vars(builtins), *self._namespaces):
            namespace.update({NOW: now, COUNTS: self.board.counts, RETURNING: Returning})

    def _leave_board(self) -> None:
        """Stops measuring in a forked worker, whose time is charged to the line that waits for
        it."""
        self.board, self._lock = Board(), allocate_lock()
        self._publish()

    def rewrite(self, tree: ast.Module, path: str, flags: int = 0) -> ast.Module:
        """Adds probes to a module, unless they would take it past one of Python's limits."""
        with self._lock:
            rewriter = Rewriter(self.board.new_counter)
            try:
                original = compiled(tree, path, flags)
                compiled(rewritten := rewriter.module(tree), path, flags)
            except (SyntaxError, RecursionError, OverflowError):
                return tree
            self.originals.update({key(x): x for x in nested(original)})
            self.board.post("statements", path, [tuple(x) for x in rewriter.statements])
        return rewritten

    def hide_from_compilers(self) -> None:
        """Removes a function's probes permanently as soon as a library asks for its code.

        So Numba, `jit` and cloudpickle get what the user wrote, however they obtained the function.
        The standard library asks only for signatures and names.
        """
        originals, get_frame = self.originals, sys._getframe
        harmless = sys.stdlib_module_names - {"dis"}
        own_globals = globals()

        def hook(event: str, args: tuple[Any, ...]) -> None:
            if event != "object.__getattr__" or type(function := args[0]) is not FunctionType:
                return
            asking = get_frame().f_back
            if args[1] != "__code__" or asking is None or asking.f_globals is own_globals:
                return
            package = str(asking.f_globals.get("__name__")).partition(".")[0]
            if package not in harmless and COUNTS in (code := function.__code__).co_names:
                function.__code__ = originals.get(key(code), code)

        sys.addaudithook(hook)


def compiled(tree: ast.Module, path: str, flags: int) -> CodeType:
    with warnings.catch_warnings(action="ignore"):  # the user sees them once, as ever
        code: CodeType = compile(tree, path, "exec", flags, dont_inherit=True)
    return code


def key(code: CodeType) -> Key:
    return code.co_filename, code.co_qualname, code.co_firstlineno


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)
