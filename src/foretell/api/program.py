"""Compiles a script into a program that can be explained and run many times."""

from __future__ import annotations

import os
import sys
from _thread import allocate_lock
from collections.abc import Iterable, Mapping, Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any

from foretell.api.exchange import to_python, to_scalar, to_value
from foretell.api.executable import Executable
from foretell.cost.machine import Machine
from foretell.dml.sources import read_source, text_source
from foretell.dml.translate import Translator
from foretell.errors import UsageError, suggestion
from foretell.ir import program as ir
from foretell.ir.info import Info, constant
from foretell.ir.spans import Source
from foretell.limits import room_to_recurse
from foretell.ops.values import Value, describe, is_scalar
from foretell.settings import Settings

if TYPE_CHECKING:
    from foretell.api.plan import Plan
    from foretell.reports import ProgramView


def compile(
    script: str | os.PathLike[str],
    *,
    args: Mapping[str, Any] | Sequence[Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    outputs: Iterable[str] = (),
    settings: Settings | None = None,
) -> Program:
    """Compile DML, and raise ScriptError for any fault that is certain before it runs.

    Args:
        script: DML text, or the path of a file. A string is a path if it is one line that ends
            in ".dml".
        args: Values for `$name`, or as a list, for `$1`, `$2` and so on.
        inputs: Variables that have a value when the script starts: scalars, NumPy arrays (one
            dimension makes a column) or SciPy sparse matrices. They are never modified.
        outputs: The variables that `Program.run` returns.
    """
    if not isinstance(script, str) or (script.endswith(".dml") and "\n" not in script):
        source = read_source(script)
    else:
        source = text_source("<script>", script)
    if isinstance(args, str):
        raise UsageError("args must be a mapping or a list, not a string")
    named = args.items() if isinstance(args, Mapping) else enumerate(args or (), 1)
    arguments = {str(name): to_scalar(f"${name}", value) for name, value in named}
    names = [outputs] if isinstance(outputs, str) else list(outputs)
    return Program(source, arguments, inputs or {}, names, settings or Settings())


class Program:
    """A compiled script. Make one with `foretell.compile`."""

    def __init__(
        self,
        source: Source,
        arguments: Mapping[str, Any],
        inputs: Mapping[str, Any],
        outputs: Sequence[str],
        settings: Settings,
        machine: Machine | None = None,
    ) -> None:
        start = perf_counter()
        self._inputs = dict(inputs)
        self._lock = allocate_lock()
        with room_to_recurse():
            self._translator = Translator(source, arguments, settings.library)
            program = self._translator.script(list(inputs), outputs)
        self._executable = Executable(program, settings, machine, self._translate_call)
        self._executable.compiled_for(_infos(self._values({})))
        self._executable.setup_seconds = perf_counter() - start

    def run(self, /, **inputs: Any) -> dict[str, Any]:
        """Run it, with these inputs in place of those it was compiled with, and give its outputs.

        The script prints to `sys.stdout`. Inputs of other sizes get a plan of their own.
        """
        values = self._values(inputs)
        return to_python(self._executable.run(_infos(values), values, sys.stdout), values)

    def explain(
        self,
        level: str = "plan",
        *,
        inputs: Mapping[str, Any] | None = None,
        analyze: bool = False,
        assume: Iterable[str] = (),
        learn_from: str | os.PathLike[str] | None = None,
    ) -> Plan:
        """Say what `run` would do. Only `analyze` and the recompile levels run the script, writes
        and all, and they send what it prints to `sys.stderr`.

        Args:
            level: What `str` of the result shows: "plan", "hops", "runtime", "codegen",
                "recompile_hops", "recompile_runtime" or "codegen_recompile".
            inputs: As for `run`.
            analyze: Measure a run, and set that beside the forecast.
            assume: What cannot be known, such as "14:trips=200" or "X:rows=1e6".
            learn_from: The JSON of an earlier plan with `analyze`, to assume what happened then.
        """
        values = self._values(inputs or {})
        return self._executable.explain(
            level, _infos(values), values, analyze=analyze, assume=assume, learn_from=learn_from
        )

    @property
    def view(self) -> ProgramView:
        """The compiled program, read-only, for the functions of `foretell.reports`."""
        from foretell.reports import ProgramView

        compiled = self._executable.compiled_for(_infos(self._values({})))
        return ProgramView(compiled, self._executable.machine)

    def _values(self, given: Mapping[str, Any]) -> list[Value]:
        for name in given.keys() - self._inputs.keys():
            raise UsageError(f"the program has no input {name}{suggestion(name, self._inputs)}")
        return [to_value(name, given.get(name, x)) for name, x in self._inputs.items()]

    def _translate_call(self, scope: str, name: str, labels: Sequence[str | None]) -> ir.Program:
        with self._lock:
            return self._translator.call_by_name(scope, name, labels)


def _infos(values: Sequence[Value]) -> list[Info]:
    return [constant(x) if is_scalar(x) else describe(x) for x in values]
