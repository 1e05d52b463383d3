import json
from pathlib import Path

import pytest

from foretell.cli.commands import run_command
from foretell.frontends.scripts.sandbox import missing_support


@pytest.fixture(autouse=True)
def _guarded_folder(tmp_path, monkeypatch):
    if reason := missing_support():
        pytest.skip(reason)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def explain(capsys):
    """Gives the status, the report (parsed, if it is JSON) and what went to standard error."""

    def command(script, *words, name="s.dml", format="json"):
        Path(name).write_text(script)
        status = run_command(["explain", name, "--format", format, *words])
        output, errors = capsys.readouterr()
        return status, json.loads(output) if output and format == "json" else output, errors

    return command
