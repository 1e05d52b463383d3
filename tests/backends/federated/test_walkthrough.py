"""The walk-through of docs/federated.md runs as written, but for its ports."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.test_manual import python_of

PAGE = Path(__file__).parents[3] / "docs" / "federated.md"


def free_ports():
    with socket.socket() as first, socket.socket() as second:
        first.bind(("127.0.0.1", 0))
        second.bind(("127.0.0.1", 0))
        return {"8001": str(first.getsockname()[1]), "8002": str(second.getsockname()[1])}


def test_the_walk_through_trains_a_model(tmp_path):
    ports = free_ports()

    def with_ports(text):
        return re.sub("8001|8002", lambda match: ports[match[0]], text)

    section = with_ports(PAGE.read_text()).split("\n## ")[1]
    *blocks, last = re.findall(r"(?ms)^```sh$(.*?)^```$", section)
    (tmp_path / "page.py").write_text(with_ports(python_of(PAGE)))
    script = "".join([*blocks, f"{shlex.quote(sys.executable)} page.py", last])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with subprocess.Popen(
        ["bash", "-ec", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as shell:
        try:
            printed, errors = shell.communicate(timeout=100)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert shell.returncode == 0, errors
    assert "here and at 2 sites" in printed
    assert "1.000 2.000 3.000 4.000 10.000" in printed
    assert re.search(r"\[\[ 1\. +2\. +3\. +4\. +10\.\]\]", printed)
    assert errors.startswith("peek.dml:6:7: error: the data set X.csv at localhost:")
    assert errors in with_ports(PAGE.read_text())
    assert '"released": [{"result_of": "<gram>"' in (tmp_path / "north.log").read_text()
