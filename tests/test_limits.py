"""Files that describe data, plans and machines are refused past their limits, unread."""

import gzip
import io

import pytest

from foretell.costgraph import reading, runs
from foretell.errors import ForetellError
from foretell.io.metadata import load_metadata
from foretell.lineage import files
from foretell.reports.summary.json_reading import read_plan
from foretell.support import limits
from tests.support.processes import foretell


def file_with_hole(path, size, start=b"{"):
    """It takes no room on the disk."""
    with open(path, "wb") as file:
        file.write(start)
        file.truncate(size)
    return str(path)


@pytest.mark.parametrize(
    ("name", "read", "limit"),
    [
        ("plan.json", read_plan, "64 MiB, which is the limit for a plan"),
        ("x.lineage", files.load, "256 MiB, which is the limit for a trace"),
        ("graph.pb", runs.read, "256 MiB, which is the limit for a cost graph"),
        ("x.mtd", lambda x: load_metadata(x[:-4]), "16 MiB, which is the limit for a .mtd"),
    ],
)
def test_a_huge_file_is_refused(tmp_path, name, read, limit):
    with pytest.raises(ForetellError, match=f"{name}.* is over {limit}"):
        read(file_with_hole(tmp_path / name, 2**34))


@pytest.mark.parametrize("flag", ["--learn-from", "--diff", "--machine"])
def test_the_command_line_refuses_a_huge_file_unread(tmp_path, flag):
    (tmp_path / "s.dml").write_text("print(1)")
    done = foretell(
        "explain", "s.dml", flag, file_with_hole(tmp_path / "x.json", 2**34), cwd=tmp_path
    )
    assert "which is the limit for" in done.errors
    assert "Traceback" not in done.errors
    assert done.peak_bytes < 200e6


def test_a_cost_graph_is_measured_as_it_unpacks(monkeypatch):
    monkeypatch.setattr(reading, "COST_GRAPH_BYTES", 2**20)
    with pytest.raises(ForetellError, match="it is over 1 MiB"):
        runs.parse(gzip.compress(b" " * 2**21))


def test_a_stream_may_reach_its_limit():
    assert limits.read_limited(io.BytesIO(b"abc"), 3, "a test") == b"abc"
    with pytest.raises(ValueError, match="the limit for a test"):
        limits.read_limited(io.BytesIO(b"abcd"), 3, "a test")
