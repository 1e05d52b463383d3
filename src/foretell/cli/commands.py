"""Runs a command, and turns each kind of failure into a message and an exit status."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Sequence

from foretell.cli.interrupts import keeping_interrupts
from foretell.cli.options import parse_command_line
from foretell.cli.output import warn
from foretell.cli.request import (
    Calibration,
    DryRun,
    GraphCommand,
    LineageCommand,
    ModelForecast,
    Request,
    WorkerCommand,
)
from foretell.cli.scripts import Script
from foretell.errors import ForetellError, UsageError

_FAILED, _WRONG_USAGE, _INTERRUPTED, _PIPE_CLOSED = 1, 2, 130, 141
_Command = (
    Request | DryRun | ModelForecast | Calibration | GraphCommand | LineageCommand | WorkerCommand
)


def run_command(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace", line_buffering=True)
    try:
        with keeping_interrupts():
            if request := _parse(sys.argv[1:] if argv is None else argv):
                _execute(request)
    except ForetellError as error:
        print(error if error.location else f"foretell: {error}", file=sys.stderr)
        return _WRONG_USAGE if isinstance(error, UsageError) else _FAILED
    except KeyboardInterrupt:
        print("foretell: interrupted", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return _PIPE_CLOSED
    except OSError as error:
        print(f"foretell: error: {error.filename or 'output'}: {error.strerror}", file=sys.stderr)
        return _FAILED
    return 0


def _parse(argv: Sequence[str]) -> _Command | None:
    first = argv[0] if argv else "help"
    if first in ("help", "-help"):
        return _parse([*argv[1:2], "--help"] if first == "help" else ["--help"])
    if first == "lineage":
        from foretell.cli.lineage import parse_lineage_line

        return parse_lineage_line(argv[1:])
    if first.endswith((".py", ".onnx")):
        raise UsageError(f"to forecast {first}, write: foretell explain {first}")
    if first.endswith(".dml") or (first.startswith("-") and not first.startswith(("--", "-h"))):
        from foretell.cli.systemds import parse_systemds_line

        return parse_systemds_line(argv)
    return parse_command_line(argv)


def _execute(request: _Command) -> None:
    if isinstance(request, WorkerCommand):
        from foretell.cli.serving import serve

        serve(request)
    elif isinstance(request, LineageCommand):
        from foretell.cli.lineage import run_lineage

        run_lineage(request)
    elif isinstance(request, DryRun):
        from foretell.cli.python_scripts import explain_python

        explain_python(request)
    elif isinstance(request, ModelForecast):
        from foretell.cli.models import explain_model_file

        explain_model_file(request)
    elif isinstance(request, GraphCommand):
        from foretell.cli.graphing import graph

        graph(request)
    elif isinstance(request, Calibration):
        from foretell.cli.explaining import calibrate_machine

        calibrate_machine(request)
    else:
        _execute_script(request)


def _execute_script(request: Request) -> None:
    script = Script(request)
    script.warn_of_unused_arguments()
    if request.settings.memory is not None:
        _warn_if_below_the_libraries(request.settings.memory)
    if request.explain is not None:
        from foretell.cli.explaining import explain

        explain(request, script)
    elif request.systemds_level is not None or request.heavy_hitters is not None:
        from foretell.cli.systemds_run import run_for_systemds

        run_for_systemds(script.compiled(), request.systemds_level, request.heavy_hitters)
    elif sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        from foretell.cli.progress import run_with_progress

        run_with_progress(script.compiled())
    else:
        script.compiled().run()


def _warn_if_below_the_libraries(budget: float) -> None:
    from foretell.cost.machine import Machine
    from foretell.reports.units import memory

    usual = Machine(threads=1)
    if budget < (floor := usual.interpreter.bytes + usual.dense_library.bytes):
        warn(f"--memory is {memory(budget)}, but Python and NumPy alone take about {memory(floor)}")
