"""`foretell explain` of a Python script or module."""

from __future__ import annotations

import os

from foretell.cli.explaining import report_on
from foretell.cli.request import DryRun
from foretell.errors import ScriptError
from foretell.frontends.scripts.command import Command
from foretell.frontends.scripts.explaining import Options, explain_command

_OWN_OPTIONS = (
    "--analyze", "--assume", "--diff", "--format", "--gpu", "--machine", "--memory", "--pilot",
    "--threads", "--time-limit", "-o",
)  # fmt: skip
_ARGUMENTS_REFUSED = "exited with status 2"
"""argparse and click exit with this status when they refuse an argument."""


def explain_python(request: DryRun) -> None:
    asked = request.explain
    if not request.is_module and not os.path.isfile(request.target):
        raise ScriptError(f"cannot read {request.target}: there is no such file")
    command = Command(request.target, request.arguments, request.is_module, request.followed)
    options = Options(
        request.settings,
        asked.analyze,
        asked.assume,
        asked.learn_from,
        asked.time_limit,
        asked.unguarded,
    )
    try:
        report_on(asked, lambda: explain_command(command, options, asked.pilot))
    except ScriptError as error:
        misplaced = [x for x in request.arguments if x.partition("=")[0] in _OWN_OPTIONS]
        if misplaced and error.message.endswith(_ARGUMENTS_REFUSED):
            hint = f"if {misplaced[0]} is meant for foretell, put it before --"
            raise ScriptError(f"{error.message}; {hint}") from None
        raise
