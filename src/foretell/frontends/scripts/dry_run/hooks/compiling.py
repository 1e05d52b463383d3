"""Forecasts jitted functions as compiled, and notes the calls that could gain from `jit`."""

from __future__ import annotations

import copy
import gc
import sys
from collections.abc import Callable
from functools import cache, partial
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from foretell.forecast.external import Basis
from foretell.frontends.arrays.creation import placeholder
from foretell.frontends.scripts.dry_run.operations.simulator import Simulator
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.source.code_swapping import codes_of, names_in, swap
from foretell.frontends.scripts.dry_run.source.syntax import HOOKS
from foretell.frontends.scripts.dry_run.values.calls import Call, leaves, mapped
from foretell.frontends.scripts.dry_run.values.fake_arrays import FAKE_TYPES, FakeArray

_MOST_BYTES_KEPT = 2**12
"""A larger array is remembered as a placeholder."""


class Compiled(NamedTuple):
    first_seconds: float
    seconds: float
    seconds_without: float | None
    bytes: float
    """The bytes at the peak, beyond the operands."""


class Compiling:
    def __init__(self, run: Run, simulator: Simulator) -> None:
        self._run, self._simulator = run, simulator
        self.hooked: dict[Any, Any] = {}
        """Maps each function whose original code was restored to a copy with the rewritten code."""
        self.first_calls: dict[CodeType, tuple[Call, float]] = {}
        """Each function's first call, with placeholders as arguments, and the bytes held at that
        time."""
        self.callers: dict[CodeType, CodeType] = {}
        """The function that made each first call."""
        self._originals = cache(partial(codes_of, rewrite=None))
        self._known: dict[Any, Compiled | None] = {}

    def note_first_call(self, frame: FrameType) -> None:
        with self._run.bookkeeping():
            code, names = frame.f_code, frame.f_locals
            self.callers.update({code: frame.f_back.f_code} if frame.f_back else {})
            count = code.co_argcount + code.co_kwonlyargcount
            args = tuple(names.get(x) for x in code.co_varnames[: code.co_argcount])
            options = {x: names.get(x) for x in code.co_varnames[code.co_argcount : count]}
            if sys.version_info < (3, 13):
                names.clear()
            self.first_calls[code] = (
                self._with_placeholders(args, options),
                self._run.memory.held(),
            )

    def _with_placeholders(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        made: dict[int, Any] = {}
        return Call(None, args, kwargs).mapped(lambda x: made.setdefault(id(x), self._lazy(x)))

    def _lazy(self, value: Any, depth: int = 0) -> Any:
        kind = type(value)
        if kind is FakeArray and not value.shape:
            return value.sample_value
        if kind is FakeArray or (kind is np.ndarray and value.nbytes > _MOST_BYTES_KEPT):
            return placeholder(value.shape, value.dtype) if value.dtype.kind in "biufc" else None
        if issubclass(kind, int | float | str | np.generic | np.ndarray | FunctionType | type):
            return value
        module = sys.modules.get(type(value).__module__)
        if (
            depth < 2
            and self._run.is_own(getattr(module, "__file__", ""))
            and hasattr(value, "__dict__")
        ):
            twin = object.__new__(type(value)) if type(value).__base__ is object else None
            if twin is not None:
                vars(twin).update(mapped(lambda x: self._lazy(x, depth + 1), vars(value)))
            return twin
        return None  # so that it is not kept alive

    def restore(self, function: Any) -> None:
        """Restores the original code of a function and its callees, which a compiler is about to
        read."""
        function = function.__func__ if type(function) is MethodType else function
        if type(function) is not FunctionType or HOOKS not in function.__code__.co_names:
            return
        hooked = FunctionType(
            function.__code__,
            function.__globals__,
            None,
            function.__defaults__,
            function.__closure__,
        )
        hooked.__kwdefaults__ = copy.copy(function.__kwdefaults__)
        if not swap(function, self._originals(function.__code__.co_filename)):
            return
        self.hooked[function] = hooked
        self._restore_callees(function)

    def _restore_callees(self, function: FunctionType) -> None:
        names = names_in(function.__code__)
        reached = [function.__globals__.get(x) for x in names]
        reached += [x for cell in function.__closure__ or () for x in gc.get_referents(cell)]
        reached += [
            vars(x).get(name) for x in reached if type(x) in (ModuleType, type) for name in names
        ]
        for value in reached:
            self.restore(value)

    def with_originals(self, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with self._run.bookkeeping():
            for value in (*args, *kwargs.values()):
                self.restore(value)
        return call(*args, **kwargs)

    def jitted(self, function: Any) -> Any:
        is_method = isinstance(function, partial) and type(function) is not partial
        jitted = function.func if is_method else function
        if not hasattr(jitted, "_whole"):
            return function
        return partial(self._call, jitted, *(function.args if is_method else ()))

    def forecast(self, jitted: Any, call: Call) -> Compiled | None:
        """Forecasts a jitted call whose arrays are placeholders. Returns None if there is no
        total."""
        self.restore(jitted.__wrapped__)
        settings, machine = self._run.job.settings, self._run.machine
        chosen = {x: getattr(settings, x) for x in ("machine", "threads", "memory")}
        try:
            own = jitted._settings.replace(**{k: x for k, x in chosen.items() if x is not None})
            with self._run.unhooked():
                plan = jitted.explain(*call.args, **call.kwargs, settings=own)
        except Exception:  # jit would leave it to Python
            return None
        if None in (plan.seconds, plan.seconds_of_later_calls, plan.peak_bytes):
            return None
        operands = sum({id(x): getattr(x, "nbytes", 0) for x in call.leaves()}.values())
        loaded = sum(
            x.bytes for x in (machine.interpreter, machine.dense_library, machine.kernel_compiler)
        )
        extra = max(0.0, plan.peak_bytes - operands - loaded)
        return Compiled(plan.seconds, plan.seconds_of_later_calls, plan.seconds_without_jit, extra)

    def _call(self, jitted: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Runs the Python function for its results, but charges the compiled plan's time and
        memory."""
        run, ledger, memory = self._run, self._run.ledger, self._run.memory
        with run.bookkeeping():
            lazy = self._with_placeholders(args, kwargs)
            key = (
                jitted,
                *[
                    (x.shape, x.dtype) if hasattr(x, "shape") else x if type(x) is int else type(x)
                    for x in lazy.leaves()
                ],
            )
            if is_first := key not in self._known:
                self._known[key] = self.forecast(jitted, lazy)
            compiled, totals, was_muted = self._known[key], ledger.totals(), memory.is_muted
            ledger.irregular_steps += 1
        function = self.hooked.get(jitted.__wrapped__, jitted.__wrapped__)
        if compiled is None:
            run.assume(
                "jit",
                f"{jitted.__name__} cannot be forecast under jit, so it is counted as plain NumPy",
            )
            return function(*args, **kwargs)
        memory.is_muted, doubt = True, ledger.doubtful_seconds
        try:
            result = function(*args, **kwargs)
        finally:
            with run.bookkeeping():
                memory.is_muted, ledger.doubtful_seconds = was_muted, doubt
                ledger.add(-ledger.added_since(totals))
        with run.bookkeeping():
            entry = ledger.charge(
                jitted.__name__,
                Basis.COMPILED,
                compiled.first_seconds if is_first else compiled.seconds,
            )
            given = {id(x.buffer) for x in leaves((args, kwargs)) if type(x) in FAKE_TYPES}
            made = [
                x.buffer
                for x in leaves(result)
                if type(x) in FAKE_TYPES and id(x.buffer) not in given
            ]
            entry.results = tuple(x.result for x in made)
            entry.scratch_bytes = max(0.0, compiled.bytes - entry.result_bytes)
            memory.compiler_bytes = run.machine.kernel_compiler.bytes
            memory.observe(entry.scratch_bytes, jitted.__name__)
        return result
