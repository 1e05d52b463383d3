"""Chooses the replacement, if any, for each function that the user's code calls."""

from __future__ import annotations

import builtins
import sys
import time
from collections.abc import Callable, Iterator, Sized
from contextlib import suppress
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from foretell.forecast.external import Basis
from foretell.frontends.scripts.dry_run.hooks.compiling import Compiling
from foretell.frontends.scripts.dry_run.hooks.libraries import Libraries
from foretell.frontends.scripts.dry_run.hooks.pools import maker_for
from foretell.frontends.scripts.dry_run.loops.iterators import LENGTHS, Counted
from foretell.frontends.scripts.dry_run.operations.simulator import Simulator
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.values.calls import class_module
from foretell.frontends.scripts.dry_run.values.fake_arrays import FakeArray, FakeObject

_ON_NUMBERS = (float, int, complex, bool, min, max, sum, round, divmod, sorted, list, any, all)
_PARALLEL = {"multiprocessing": "Process", "threading": "Thread", "posix": "fork"}
_ASKING_OF_TYPES = (
    np.isscalar,
    np.iterable,
    np.ndim,
    np.shape,
    np.size,
    np.result_type,
    np.iscomplexobj,
    np.isrealobj,
)
_DRY_RUN = __name__.rsplit(".", 2)[0]
_TAKING_PLAIN_NUMBERS = (
    "json",
    "yaml",
    "statistics",
    "_struct",
    "datetime",
    "decimal",
    "fractions",
)
_PROGRESS_BARS = ("progressbar", "progress", "alive_progress", "fastprogress", "rich")
_COMPILERS = ("numba", "jax", "numexpr")
_INDEXERS = ("pandas", "h5py", "numpy")
_LONGEST_ITERATED = 4096


class Callees:
    def __init__(self, run: Run, simulator: Simulator, libraries: Libraries) -> None:
        self._run, self._simulator, self._libraries = run, simulator, libraries
        self.compiling = Compiling(run, simulator)
        self._packages: dict[str, str | None] = {}
        self._are_arrays: dict[type, bool] = {}
        self._special: dict[Any, Any] = {
            time.sleep: self._sleep,
            builtins.len: len,
            **{x: partial(self._on_numbers, x) for x in _ON_NUMBERS},
            **{x: partial(_counted, x) for x in LENGTHS},
            **{x: partial(_of_types, x) for x in _ASKING_OF_TYPES},
        }

    def resolved(self, function: Any) -> Any:
        kind = type(function)
        if kind is FunctionType and function.__code__.co_filename in self._run.program.files:
            return self.compiling.hooked.get(function, function)
        if kind in (type, BuiltinFunctionType) and (special := self._special.get(function)):
            return special
        self._run.ledger.pause()
        try:
            return self._other(function)
        finally:
            self._run.ledger.resume()

    def _other(self, function: Any) -> Any:
        with suppress(TypeError):
            if (special := self._special.get(function)) is not None:
                return special
        module = _module_of(function)
        top = module.partition(".")[0]
        name = getattr(function, "__name__", "") if top != "foretell" else ""
        if name == _PARALLEL.get(top):
            self._run.stop(
                f"it runs in parallel through {name}; a dry run supports only pools of workers"
            )
        if (pool := maker_for(self._run, top, name)) is not None:
            return pool
        if top in _PROGRESS_BARS:
            return partial(_with_length, function)
        if top in _TAKING_PLAIN_NUMBERS:
            return partial(_with_sample_values, function)
        if top in ("math", "cmath"):
            return partial(self._on_numbers, function)
        if module == "foretell.frontends.python.jit":
            return self.compiling.jitted(function)
        if self._run.tensors and (direct := self._run.tensors.callee(function, top)) is not None:
            return direct
        if (package := self._package(module)) is None or self._wraps_own(function):
            return function
        call = partial(self._libraries.call, package, function)
        return partial(self.compiling.with_originals, call) if package in _COMPILERS else call

    def _wraps_own(self, function: Any) -> bool:
        inner = (
            getattr(function, "__wrapped__", None)
            if type(function) in (FunctionType, MethodType)
            else None
        )
        return type(inner) is FunctionType and self._run.is_own(inner.__code__.co_filename)

    def _package(self, module: str) -> str | None:
        """Returns a module's package, or None for user code, the standard library and the dry
        run."""
        if module not in self._packages:
            top, file = module.partition(".")[0], getattr(sys.modules.get(module), "__file__", None)
            is_direct = top in (*sys.stdlib_module_names, "__main__", "") or self._run.is_own(
                file or ""
            )
            is_direct |= module.startswith(_DRY_RUN)
            self._packages[module] = None if is_direct else top
        return self._packages[module]

    def is_library_array(self, kind: type) -> bool:
        """Whether operators and indexing on objects of this type may produce something large."""
        if kind not in self._are_arrays:
            package = self._package(class_module(kind))
            has_elements = hasattr(kind, "shape") or package in _INDEXERS
            self._are_arrays[kind] = (
                package is not None
                and has_elements
                and not issubclass(kind, np.flatiter | np.dtype | np.nditer)
            )
        return self._are_arrays[kind]

    def _sleep(self, seconds: float) -> None:
        self._run.ledger.charge("time.sleep", Basis.MODELLED, float(seconds))
        self._run.ledger.irregular_steps += 1

    def _on_numbers(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Calls a built-in function of numbers. If an argument is fake, so is the result."""
        if self._run.tensors and function in (float, int, bool):
            args = (*map(self._run.tensors.number, args),)
        kinds = {*map(type, args)}
        if FakeArray not in kinds and FakeObject not in kinds:
            return function(*args, **kwargs)
        first = args[0]
        if type(first) is FakeArray and first.shape and function in (float, int, complex, bool):
            args = (first[(0,) * first.ndim], *args[1:]) if first.size == 1 else args
        elif function is list and (type(first) is FakeObject or len(first) <= _LONGEST_ITERATED):
            return function(*args, **kwargs)
        return self._simulator.simulate(function, *args, **kwargs)


def _module_of(function: Any) -> str:
    while type(function) is partial:
        function = function.func
    kind, owner = (
        type(function),
        getattr(function, "__self__", None) if type(function) is not FakeObject else None,
    )
    if kind is MethodType and type(function.__func__) is FunctionType:
        function, kind = function.__func__, FunctionType
    elif owner is not None and not isinstance(owner, ModuleType):
        return class_module(owner if isinstance(owner, type) else type(owner))
    if kind is FunctionType:
        return str(function.__globals__.get("__name__"))
    if (
        issubclass(kind, type)
        or kind is BuiltinFunctionType
        or class_module(kind).startswith(("builtins", "_cython"))
    ):
        return getattr(function, "__module__", None) or ""
    return class_module(kind)


def _with_sample_values(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*map(_sample_value, args), **{k: _sample_value(x) for k, x in kwargs.items()})


def _sample_value(value: Any) -> Any:
    if type(value) is FakeArray and not value.shape:
        return value.sample_value
    if type(value) is dict:
        return {k: _sample_value(x) for k, x in value.items()}
    return type(value)(map(_sample_value, value)) if type(value) in (list, tuple) else value


def _with_length(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls a progress bar, and gives its iterator the length of the wrapped iterable."""
    result = function(*args, **kwargs)
    is_wrapper = isinstance(result, Iterator) and args and isinstance(args[0], Sized)
    return Counted(iter(result), len(args[0])) if is_wrapper else result


def _counted(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    try:
        length = LENGTHS[function](*args, **kwargs)
    except TypeError:
        return function(*args, **kwargs)
    return Counted(function(*args, **kwargs), length)


def _of_types(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    def shell(value: Any) -> Any:
        if type(value) is not FakeArray:
            return value
        return (
            np.broadcast_to(value.elements[0], value.shape) if value.shape else value.sample_value
        )

    return function(*map(shell, args), **kwargs)
