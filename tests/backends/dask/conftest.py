import os
import subprocess
import sys

import pytest


@pytest.fixture
def spawn(tmp_path):
    """Starts Python with these arguments, and ends it with the test."""
    started = []

    def start(*arguments, env=(), **options):
        environment = {**os.environ, "TMPDIR": str(tmp_path), **dict(env)}
        command = [sys.executable, *map(str, arguments)]
        started.append(subprocess.Popen(command, env=environment, text=True, **options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
