"""One run of a program: its output, its warnings, and the state of the libraries while it runs."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, TextIO

from foretell.errors import ForetellError, ScriptError
from foretell.ir.info import Kind
from foretell.ir.program import Program
from foretell.ops.claims import claim_handler
from foretell.ops.operator import Context
from foretell.ops.threads import sharer
from foretell.ops.values import ListValue, Value
from foretell.runtime.backend import Backend, Resources
from foretell.runtime.block_code import Variables
from foretell.runtime.buffers import Loan
from foretell.runtime.executor import Executor, Recompiler
from foretell.runtime.failures import release_values
from foretell.runtime.guard import Guard
from foretell.runtime.instructions import instructions_of
from foretell.runtime.observers import Observer
from foretell.runtime.parfor_plan import held_output
from foretell.settings import Settings, visible_cpus
from foretell.support import limits
from foretell.support.lazy import cached_property, np
from foretell.support.recursion import recursive

if TYPE_CHECKING:
    from foretell.runtime.lineage import RunLineage

_LONGEST_WRITE = 2**18
_nested_evals: ContextVar[int] = ContextVar("nested_evals", default=0)

_Main = Callable[[Variables], Variables]
"""Maps a program's inputs to its outputs."""


class RunContext:
    def __init__(
        self,
        settings: Settings,
        recompiler: Recompiler,
        make_backend: Callable[[Context], Backend],
        make_resources: Callable[[Context], Resources],
        output: TextIO,
        warnings: TextIO,
        observers: Sequence[Observer] = (),
    ) -> None:
        self.settings = settings
        self._recompiler = recompiler
        self._backend = make_backend(self)
        self._observers = observers
        self._guard = self._new_guard(make_resources(self))
        self._output = output
        self._warnings = warnings
        self._main: _Main | None = None
        self._warned: set[str] = set()
        self._linked: dict[object, tuple[Program, Executor]] = {}

    def run(self, plan: Program, inputs: Mapping[str, Value]) -> dict[str, Value]:
        if self._main is None:  # kept, for a program that is run again
            self._main = self._main_of(plan)
        outer, grant, share_out = sys.exception(), self._guard.memory.grant, self._backend.share_out
        granted, shared = claim_handler.set(grant), sharer.set(share_out)
        try:
            return self._main({x: y.taken() if type(y) is Loan else y for x, y in inputs.items()})
        except ScriptError as error:
            release_values(error, outer)
            raise
        finally:
            sharer.reset(shared)
            claim_handler.reset(granted)

    def _main_of(self, plan: Program) -> _Main:
        executor, guard = self._executor(plan, self._recompiler), self._guard

        def on_scalars(variables: Variables) -> Variables:
            guard.note_others()
            executor.run(variables)
            return _outputs(plan, variables)

        def on_arrays(variables: Variables) -> Variables:
            guard.begin(list(variables.values()))
            try:
                executor.run(variables)
                outputs = _outputs(plan, variables)
                delivered = {name: guard.delivered(x, [outputs]) for name, x in outputs.items()}
            except BaseException:
                guard.end(has_failed=True)
                raise
            guard.end()
            return delivered

        return self._with_library_state(on_arrays) if uses_arrays(plan) else on_scalars

    def _executor(self, plan: Program, recompiler: Recompiler) -> Executor:
        return Executor(plan, recompiler, self, self._backend, self._guard, self._observers)

    def _with_library_state(self, run: _Main) -> _Main:
        run = np.errstate(all="ignore")(run)
        if self.settings.threads is None and self.settings.thread_count >= visible_cpus():
            return run
        from foretell.runtime.blas_threads import BLAS_THREADS

        return BLAS_THREADS.at_most(self.settings.thread_count)(run)

    def _new_guard(self, resources: Resources) -> Guard:
        if not self.settings.reuse:
            return Guard(self.settings, resources)
        from foretell.runtime.profiler import Profiler
        from foretell.runtime.reuse.guard import ReusingGuard

        listeners = [x.reused for x in self._observers if isinstance(x, Profiler)]
        guard = ReusingGuard(self, resources, self._backend, listeners)
        self._backend = guard.backend
        return guard

    @cached_property
    def lineage(self) -> RunLineage:
        from foretell.runtime.lineage import RunLineage

        return RunLineage(merges_repeats=self.settings.reuse)

    def print(self, text: str) -> None:
        held, done = held_output.get(), 0
        if held is not None:
            held.append(text)
            return
        # In pieces, as a stream makes copies of what it is given.
        while len(text) - done > _LONGEST_WRITE:
            self._output.write(text[done : (done := done + _LONGEST_WRITE)])
        self._output.write(text[done:] + "\n")

    def warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._warnings.write(f"warning: {text}\n")

    def call(self, scope: str, name: str, arguments: ListValue) -> Value:
        return self.call_with_items(scope, name, arguments, None)[0]

    @recursive
    def call_with_items(
        self, scope: str, name: str, arguments: ListValue, items: Sequence[int] | None
    ) -> Sequence[Value]:
        key = scope, name, arguments.names or (None,) * len(arguments.items), items is not None
        if (depth := _nested_evals.get()) >= limits.CALL_DEPTH:
            raise ScriptError(f"calls are nested more than {depth:,} deep; does {name} ever stop?")
        nested = _nested_evals.set(depth + 1)
        try:
            if key not in self._linked:
                plan, recompiler = self._recompiler.link(*key)
                self._linked[key] = plan, self._executor(plan, recompiler)
            plan, executor = self._linked[key]
            variables = dict(
                zip(plan.main.parameters, (*arguments.items, *(items or ())), strict=True)
            )
            executor.run(variables)
        except ForetellError as error:
            if error.location and error.location.file == "eval":
                error.location = None  # the call of eval is the place to show
            raise error.with_traceback(None) from error.__cause__
        finally:
            _nested_evals.reset(nested)
        if not variables.keys() >= set(plan.main.results):
            raise ScriptError(f"{name} did not assign its result")
        return [variables[x] for x in plan.main.results]


def uses_arrays(plan: Program) -> bool:
    values = (x for step in instructions_of(plan) for x in (*step.operands, *step.results))
    return any(value.info.kind not in (Kind.SCALAR, Kind.NOTHING) for value in values)


def _outputs(plan: Program, variables: Mapping[str, Value]) -> dict[str, Value]:
    for name in plan.main.results:
        if name not in variables:
            raise ScriptError(f"the output {name} has no value: no assignment to it has run")
    return {name: variables[name] for name in plan.main.results}
