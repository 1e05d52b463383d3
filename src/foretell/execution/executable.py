"""A translated program, with its plans for each set of input sizes. Both front ends use it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TextIO

from foretell.backends.local import LocalBackend
from foretell.cost.machine import Machine
from foretell.cost.profiles import machine_for
from foretell.errors import InternalError
from foretell.execution.resources import MachineResources
from foretell.ir.info import Info
from foretell.ir.program import Program
from foretell.ops.values import Value
from foretell.planner.admission import admit
from foretell.planner.pipeline import Compiled, check_disabled_names, compile_program
from foretell.planner.recompiler import CallTranslator, Recompiler
from foretell.runtime.crowding import CROWD
from foretell.runtime.observers import Observer, SizeVerifier
from foretell.runtime.run_context import RunContext
from foretell.settings import Settings, uses_cluster
from foretell.support.forks import new_lock

_MOST_COMPILED = 16
_AMPLE_BYTES = 2e9
"""With a budget this large, the libraries fit in its safety margin."""


def no_calls(*_: object) -> Program:
    raise InternalError("this program has no functions to call by name")


def _resources(machine: Machine, settings: Settings) -> type[MachineResources]:
    if machine.cluster is None or not uses_cluster(settings):
        return MachineResources
    from foretell.execution.cluster import ClusterResources

    return ClusterResources


class Executable:
    """Infos and values are in the order of the program's inputs, and results of its outputs."""

    def __init__(
        self,
        program: Program,
        settings: Settings,
        machine: Machine | None = None,
        translate_call: CallTranslator = no_calls,
        *,
        in_process: bool = False,
    ) -> None:
        """With `in_process`, a forecast is for a call, in a process that has NumPy loaded."""
        check_disabled_names(settings)
        CROWD.watch()  # before compiling, so that the first large product knows the load
        self.program = program
        self.settings = settings
        self.machine = machine or machine_for(settings, may_calibrate=False)
        if self.machine.budget() < _AMPLE_BYTES or self.machine.cluster:
            from foretell.cost.capacity import affords_compiler, with_file_libraries

            self.machine = with_file_libraries(self.machine, program)
            if settings.fusion == "auto" and not affords_compiler(self.machine):
                self.settings = settings.replace(fusion="never")
        self.in_process = in_process
        self.setup_seconds = 0.0
        """Time that was spent before the run, and that a measurement of the run includes."""
        self.translate_call = translate_call
        self._lock = new_lock()
        self._compiled: dict[tuple[object, ...], Compiled] = {}

    def compiled_for(self, infos: Sequence[Info], runs: int = 1) -> Compiled:
        """`runs` is how often the program is expected to run."""
        key = runs, *infos
        with self._lock:
            compiled = self._compiled.pop(key, None)
            if compiled is None or not all(fact.still_holds() for fact in compiled.files):
                inputs = dict(zip(self.program.main.parameters, infos, strict=True))
                compiled = compile_program(
                    self.program, inputs, self.settings, self.machine, runs=runs
                )
            self._compiled[key] = compiled
            if len(self._compiled) > _MOST_COMPILED:
                del self._compiled[next(iter(self._compiled))]
        return compiled

    def context_for(
        self,
        compiled: Compiled,
        output: TextIO,
        observers: Sequence[Observer] = (),
        on_recompile: Callable[[Any], None] | None = None,
    ) -> RunContext:
        settings, machine = self.settings, self.machine
        admit(compiled, machine)
        recompiler = Recompiler(
            compiled, settings, machine, self.translate_call, on_recompile=on_recompile
        )
        observers = [*observers, *[SizeVerifier()] * settings.verify]
        return RunContext(
            settings,
            recompiler,
            LocalBackend,
            partial(_resources(machine, settings), machine),
            output,
            sys.stderr,
            observers,
        )

    def run(
        self,
        infos: Sequence[Info],
        values: Sequence[Value],
        output: TextIO,
        observers: Sequence[Observer] = (),
        on_recompile: Callable[[Any], None] | None = None,
    ) -> Mapping[str, Value]:
        compiled = self.compiled_for(infos)
        context = self.context_for(compiled, output, observers, on_recompile)
        inputs = dict(zip(self.program.main.parameters, values, strict=True))
        return context.run(compiled.plan, inputs)
