"""Compiles a script into a program that can be explained and run many times."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any

from foretell.api.inputs import Kinds, Specializer, info_of, input_info, readings, to_input
from foretell.cost.machine import Machine
from foretell.errors import ScriptError, UsageError, suggestion
from foretell.execution.executable import Executable
from foretell.frontends.dml.sources import read_source, text_source
from foretell.frontends.dml.translate import Translator
from foretell.frontends.exchange import to_python, to_scalar
from foretell.frontends.tables import prefers_arrow
from foretell.ir import program as ir
from foretell.ir.info import Info
from foretell.ir.spans import Source
from foretell.ops.values import Value
from foretell.planner.recompiler import CallTranslator
from foretell.settings import Settings, configured
from foretell.support.forks import new_lock

if TYPE_CHECKING:
    from foretell.execution.pilots.trials import Pilot
    from foretell.reports import ProgramView
    from foretell.reports.plan import Plan


def compile(
    script: str | os.PathLike[str],
    *,
    args: Mapping[str, Any] | Sequence[Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    outputs: Iterable[str] = (),
    settings: Settings | None = None,
    **changes: Any,
) -> Program:
    """Compile DML, and raise ScriptError for any fault that is certain before it runs.

    Args:
        script: DML text, or the path of a file. A string is a path if it is one line that ends
            in ".dml".
        args: Values for `$name`, or as a list, for `$1`, `$2` and so on.
        inputs: Variables that have a value when the script starts: scalars, NumPy, SciPy or lazy
            arrays (one dimension makes a column), pandas or Arrow tables, lists and dicts. They
            are never modified. A placeholder stands for an input that `run` will be given.
        outputs: The variables that `Program.run` returns.
        settings: How to compile and run. Its fields are keywords too, as in `threads=1`.
    """
    if not isinstance(script, str | os.PathLike):
        raise UsageError(f"the script must be text or a path, not {type(script).__name__}")
    if not isinstance(inputs, Mapping | None):
        raise UsageError("inputs must map each name to a value, or to a placeholder")
    if not isinstance(script, str) or (script.endswith(".dml") and "\n" not in script):
        source = read_source(script)
    else:
        source = text_source("<script>", script)
    if isinstance(args, str):
        raise UsageError("args must be a mapping or a list, not a string")
    named = args.items() if isinstance(args, Mapping) else enumerate(args or (), 1)
    arguments = {str(k).removeprefix("$"): to_scalar(f"${k}", value) for k, value in named}
    names = [outputs] if isinstance(outputs, str) else list(outputs)
    settings = configured(settings, changes)
    return Program(source, arguments, inputs or {}, names, settings, in_process=True)


class Program:
    """A compiled script, to explain and run many times. Make one with `foretell.compile`."""

    def __init__(
        self,
        source: Source,
        arguments: Mapping[str, Any],
        inputs: Mapping[str, Any],
        outputs: Sequence[str],
        settings: Settings,
        machine: Machine | None = None,
        *,
        in_process: bool = False,
    ) -> None:
        start = perf_counter()
        self._inputs = dict(inputs)
        self._source, self._arguments, self._outputs = source, arguments, outputs
        translator = Translator(source, arguments, settings.library)
        program = translator.script(list(inputs), outputs)
        self._executable = Executable(
            program, settings, machine, eval_translator(translator), in_process=in_process
        )
        self._kinds: Kinds = {}
        self._settle_kinds()
        self._specializer = Specializer(self._infos({}))
        if not in_process:
            self._executable.setup_seconds = perf_counter() - start

    def run(self, /, **inputs: Any) -> dict[str, Any]:
        """Run the script and return its outputs. These inputs replace those it was compiled with.

        The script prints to `sys.stdout`. Inputs of other sizes get a plan of their own, and a
        scalar that changes is passed at run time from then on. Matrices come back with two
        dimensions, and frames as pandas DataFrames, or as Arrow tables if such were given.
        """
        values = self._values(inputs)
        outputs = self._executable.run(self._specializer.infos_for(values), values, sys.stdout)
        keep_arrow = prefers_arrow(self._given(inputs).values())
        return to_python(outputs, values, keep_arrow=keep_arrow)

    def explain(
        self,
        level: str = "plan",
        *,
        inputs: Mapping[str, Any] | None = None,
        analyze: bool = False,
        assume: Iterable[str] = (),
        learn_from: str | os.PathLike[str] | None = None,
        pilot: bool | Mapping[str, Any] = False,
        time_limit: float | None = None,
        unguarded: bool = False,
        settings: Settings | None = None,
        **changes: Any,
    ) -> Plan:
        """Say what `run` would do. Only `analyze` and the recompile levels run the script, writes
        and all, and they send what it prints to `sys.stderr`.

        Args:
            level: What `str` of the result shows: "plan", "hops", "runtime", "codegen",
                "recompile_hops", "recompile_runtime" or "codegen_recompile".
            inputs: As for `run`. They may be placeholders.
            analyze: Measure a run, and set that beside the forecast.
            assume: What cannot be known, such as "14:trips=200" or "X:rows=1e6".
            learn_from: The JSON of an earlier plan with `analyze`, to learn from as from a pilot.
            pilot: Run the script small, with nothing written, and learn what scales. True samples
                the rows of the inputs. A mapping gives smaller arguments or inputs by name.
            time_limit: The seconds that the pilot may take; by default 60.
            unguarded: Run the pilot although the system cannot keep it from writing files.
            settings: For this forecast only. Its fields are keywords too, as in `memory="8GB"`.
        """
        from foretell.reports.explaining import explain

        inputs = inputs or {}
        values = self._values(inputs) if analyze or "recompile" in level else []
        infos = [*map(info_of, values)] if values else self._infos(inputs)
        return explain(
            self._planned_with(settings, changes),
            level,
            infos,
            values,
            analyze=analyze,
            assume=assume,
            learn_from=learn_from,
            pilot=None if pilot is False else self._pilot(pilot, inputs, time_limit, unguarded),
        )

    @property
    def view(self) -> ProgramView:
        """The compiled program, read-only, for the functions of `foretell.reports`."""
        from foretell.reports import ProgramView

        return ProgramView(self._executable.compiled_for(self._infos({})), self._executable.machine)

    def _pilot(
        self, asked: object, inputs: Mapping[str, Any], time_limit: float | None, unguarded: bool
    ) -> Pilot:
        from foretell.api.pilots import arguments_in, pilot_for

        def program_for(values: Mapping[str, Value]) -> Executable:
            arguments = {k[1:]: x for k, x in values.items() if k.startswith("$")}
            settings = self._executable.settings
            translator = Translator(self._source, arguments, settings.library)
            program = translator.script(list(self._inputs), self._outputs)
            return Executable(program, settings, None, eval_translator(translator))

        given = self._given(inputs) | {f"${k}": x for k, x in self._arguments.items()}
        defaults = arguments_in(self._source)
        return pilot_for(asked, given, self._kinds, defaults, program_for, time_limit, unguarded)

    def _planned_with(self, settings: Settings | None, changes: Mapping[str, Any]) -> Executable:
        if self._executable.in_process:
            from foretell.reports.calibrating import calibrated

            self._executable = calibrated(self._executable)
        own = self._executable
        wanted = configured(settings or own.settings, changes)
        if wanted == own.settings:
            return own
        if wanted.library != own.settings.library:
            raise UsageError(
                "a program's library cannot change after ft.compile; pass library= there"
            )
        return Executable(own.program, wanted, None, own.translate_call, in_process=True)

    def _settle_kinds(self) -> None:
        """Reads each table or list of numbers as whichever kind lets the script compile."""
        faults: list[ScriptError] = []
        for kinds in readings(self._inputs):
            self._kinds = kinds
            try:
                self._executable.compiled_for(self._infos({}))
            except ScriptError as error:
                faults.append(error)
            else:
                return
        # The reading that got furthest is likeliest to be what was meant.
        raise max(faults, key=lambda fault: fault.location.line if fault.location else 0)

    def _given(self, given: Mapping[str, Any]) -> dict[str, Any]:
        for name in given.keys() - self._inputs.keys():
            raise UsageError(f"the program has no input {name}{suggestion(name, self._inputs)}")
        return self._inputs | dict(given)

    def _values(self, given: Mapping[str, Any]) -> list[Value]:
        return [to_input(k, x, self._kinds.get(k)) for k, x in self._given(given).items()]

    def _infos(self, given: Mapping[str, Any]) -> list[Info]:
        return [input_info(k, x, self._kinds.get(k)) for k, x in self._given(given).items()]


def eval_translator(translator: Translator) -> CallTranslator:
    """Translates the calls of `eval` under a lock, as several threads may reach it at once."""
    lock = new_lock()

    def translate(scope: str, name: str, labels: Sequence[str | None]) -> ir.Program:
        with lock:
            return translator.call_by_name(scope, name, labels)

    return translate
