"""Runs the command line as a process of its own, and measures it from outside."""

import json
import subprocess
import sys
from typing import NamedTuple

# A child's peak starts from its parent's, so a small process stands between it and the tests.
_WATCH = """
import json, os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print(json.dumps([os.waitstatus_to_exitcode(status), usage.ru_maxrss * 1024]))
"""


class Finished(NamedTuple):
    status: int
    peak_bytes: int
    printed: list[str]
    errors: str

    @property
    def numbers(self):
        assert self.status == 0, self.errors
        return [float(line) for line in self.printed]


def foretell(*arguments, **options):
    return python("-m", "foretell", *arguments, **options)


def python(*arguments, **options):
    command = [sys.executable, "-S", "-c", _WATCH, sys.executable]
    done = subprocess.run(
        [*command, *map(str, arguments)], capture_output=True, text=True, **options
    )
    *printed, figures = done.stdout.splitlines()
    return Finished(*json.loads(figures), printed, done.stderr)
