"""The command that would be typed after `python`, and how to run it in this process."""

from __future__ import annotations

import ast
import os
import shlex
import sys
import sysconfig
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from foretell.errors import UsageError

Rewrite = Callable[[ast.Module, str], ast.Module]
"""Takes a module's syntax tree and the path of its file."""

_FORETELL = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_STANDARD_LIBRARY = tuple(sysconfig.get_path(x) + os.sep for x in ("stdlib", "platstdlib"))
_INSTALLED = ("site-packages", "dist-packages")
_THREAD_VARIABLES = (
    *(f"{x}_NUM_THREADS" for x in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA")),
    "VECLIB_MAXIMUM_THREADS",
)


class Command(NamedTuple):
    target: str
    """The path of a script, or the name of a module."""
    arguments: Sequence[str] = ()
    is_module: bool = False
    followed: Sequence[str] = ()
    """Installed packages that count as the user's own code."""

    def __str__(self) -> str:
        return shlex.join(["python", *["-m"] * self.is_module, self.target, *self.arguments])

    def owns(self, module: str, path: str) -> bool:
        """Whether a module is the user's own code, whose lines are followed and reported."""
        package = module.partition(".")[0]
        is_named = package in self.followed or (
            self.is_module and package == self.target.partition(".")[0]
        )
        return is_named or is_own_file(path)


def thread_variables(threads: int | None) -> dict[str, str]:
    """Returns the environment variables that make the numerical libraries use that many threads."""
    return dict.fromkeys(_THREAD_VARIABLES if threads else (), str(threads))


def is_own_file(path: str) -> bool:
    is_installed = any(x in _INSTALLED for x in path.split(os.sep))
    return not (is_installed or path.startswith((_FORETELL, *_STANDARD_LIBRARY, "<frozen")))


def run_as_main(command: Command, rewrite: Rewrite) -> None:
    """Runs the command as Python would, but rewrites the user's modules. Start Python with `-P`."""
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder(command, rewrite))
    main = ModuleType("__main__")
    if command.is_module:
        sys.path.insert(0, os.getcwd())
        sys.argv = ["-m", *command.arguments]
        spec = _runnable(command.target)
        path = sys.argv[0] = str(spec.origin)
        vars(main).update(__spec__=spec, __package__=spec.parent)
    else:
        path = os.path.abspath(command.target)
        sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
        sys.argv = [command.target, *command.arguments]
    loader = _Loader("__main__", path, rewrite)
    vars(main).update(__file__=path, __loader__=loader, __cached__=None)
    sys.modules["__main__"] = main
    exec(loader.get_code("__main__"), vars(main))


def _runnable(name: str) -> ModuleSpec:
    if package := name.rpartition(".")[0]:
        import_module(package)
    spec = find_spec(name)
    if spec is not None and spec.submodule_search_locations is not None:
        return _runnable(f"{name}.__main__")
    if spec is None or not str(spec.origin).endswith(".py"):
        raise UsageError(f"there is no Python module named {name}")
    return spec


class _Loader(SourceFileLoader):
    """Loads a module with its source rewritten, and neither reads nor writes cached bytecode."""

    def __init__(self, name: str, path: str, rewrite: Rewrite) -> None:
        super().__init__(name, path)
        self._rewrite = rewrite

    def get_code(self, fullname: str) -> CodeType:
        tree = ast.parse(self.get_data(self.path), self.path)
        return compile(self._rewrite(tree, self.path), self.path, "exec", dont_inherit=True)


class _Finder(NamedTuple):
    command: Command
    rewrite: Rewrite

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and type(spec.loader) is SourceFileLoader:
            file = spec.loader.path
            if self.command.owns(name, file):
                spec.loader = _Loader(name, file, self.rewrite)
        return spec
