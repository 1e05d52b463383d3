"""Reads and compiles the script of a request."""

from __future__ import annotations

import re

from foretell.api.program import Program
from foretell.cli.output import warn
from foretell.cli.request import Request
from foretell.cost.machine import Machine
from foretell.errors import UsageError, suggestion
from foretell.frontends.dml.sources import read_source, text_source


class Script:
    """A request's DML script. It is read only once, as it may come through a pipe."""

    def __init__(self, request: Request) -> None:
        self._request, script = request, request.script
        if not request.inline and script.endswith(".py"):
            raise UsageError(
                f"{script} is not DML; forecast it with foretell explain, "
                "or run it with Python, where @foretell.jit speeds up a function"
            )
        if not request.inline and script.endswith(".ipynb"):
            raise UsageError(f"{script} is not DML; in a notebook, use foretell.explain_call")
        if not request.inline and script.endswith((".sh", ".slurm", ".sbatch")):
            raise UsageError(
                f"{script} is a shell script; give foretell the Python or DML script that it starts"
            )
        self._source = text_source("<script>", script) if request.inline else read_source(script)

    def compiled(self, machine: Machine | None = None) -> Program:
        request = self._request
        return Program(self._source, request.arguments, {}, (), request.settings, machine)

    def warn_of_unused_arguments(self) -> None:
        """With `ifdef`, a misspelt name would leave the default in force."""
        text, given = "\n".join(self._source.lines), self._request.arguments
        used = set(re.findall(r"\$(\w+)", text))
        may_pass_them_on = re.search(r"\bsource\s*\(", text)
        for name in (x for x in given if x not in used and not x.isdecimal()):
            hint = suggestion(name, used - given.keys())
            if hint or not may_pass_them_on:
                warn(f"{self._source.name} does not use the argument {name}{hint}")
