import json
import subprocess
import sys

import pytest

from foretell.cli.commands import run_command
from foretell.cli.options import parse_command_line
from foretell.costgraph import CostGraph, InputInfo, Node
from tests.support.graph_files import chain, event_file, run_metadata

COMMAND = [sys.executable, "-m", "foretell", "graph"]


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chain(10, 20, 40).write("g.pb")
    (tmp_path / "log").write_bytes(event_file(early=chain(1), late=chain(2, 3)))
    (tmp_path / "bare.pb").write_bytes(run_metadata(CostGraph()))


@pytest.fixture
def graph(capsys):
    def run(*words):
        return (run_command(["graph", *words]), *capsys.readouterr())

    return run


@pytest.mark.parametrize("format", ["text", "json", "html", "dot", "trace", "pbtxt", "pbjson"])
def test_a_file_gets_what_standard_output_would(graph, tmp_path, format):
    status, out, err = graph("g.pb", "--format", format)
    assert (status, err) == (0, "")
    assert "n2" in out
    assert graph("g.pb", "--format", format, "-o", "out") == (0, "", "")
    assert (tmp_path / "out").read_text("utf-8") == out


def test_conversion_through_pipes():
    text = chain(1, 2).to_bytes("pbtxt")
    binary = subprocess.check_output([*COMMAND, "-", "--format", "pb"], input=text)
    assert binary == chain(1, 2).to_bytes()


def test_binary_is_kept_off_a_terminal(graph, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    status, out, err = graph("g.pb", "--format", "pb")
    assert (status, out) == (2, "")
    assert "-o FILE" in err


def test_tags(graph):
    report = json.loads(graph("log", "--format", "json")[1])
    assert (report["critical_path_us"], list(report["runs"])) == (5, ["early", "late"])
    assert json.loads(graph("log", "--format", "json", "--tag", "early")[1])["nodes"] == 1
    assert "has no tags" in graph("g.pb", "--tag", "early")[2]


def test_no_cost_graph(graph, tmp_path):
    status, out, err = graph("bare.pb")
    assert (status, out) == (1, "")
    assert "build_cost_model" in err
    status, out, err = graph("bare.pb", "--format", "json")
    assert (status, json.loads(out)["nodes"]) == (0, 0)
    assert "build_cost_model" in err
    (tmp_path / "log").write_bytes(event_file(full=chain(1), bare=CostGraph()))
    assert "choose with --tag from 'full'" in graph("log")[2]


def test_faults_in_files(graph):
    assert graph("absent") == (1, "", "foretell: error: absent: No such file or directory\n")
    assert "cannot write no/out" in graph("g.pb", "-o", "no/out")[2]
    CostGraph([Node("orphan", input_info=[InputInfo(9)])]).write("dangling.pb")
    status, _, err = graph("dangling.pb")
    assert status == 1
    assert "orphan" in err


def test_the_other_graph_is_the_earlier(graph):
    chain(10, 20).write("old.pb")
    assert "1 added, 0 removed" in graph("g.pb", "--diff", "old.pb")[1]


def test_a_schedule(graph):
    CostGraph([Node(f"n{i}", id=i, compute_cost=50) for i in range(4)]).write("wide.pb")
    words = ["wide.pb", "--devices", "2", "--link-speed", "1GB", "--latency", "5us"]
    simulated = json.loads(graph(*words, "--format", "json")[1])["schedule"]
    assert (simulated["devices"], simulated["latency_us"]) == (2, 5)
    placed = CostGraph.parse(graph(*words, "--format", "pbtxt")[1])
    assert len({node.device for node in placed.nodes}) == 2


@pytest.mark.parametrize(
    ("text", "speed"),
    [("8GB", 8e9), ("8GB/s", 8e9), ("8GBps", 8e9), ("8Gbit/s", 1e9), ("8Gbps", 1e9), ("8Gb", 1e9)],
)
def test_link_speeds(text, speed):
    assert parse_command_line(["graph", "g.pb", "--link-speed", text]).link_speed == speed


@pytest.mark.parametrize(
    "flags",
    [
        "--devices 2",
        "--latency 1ms",
        "--memory 1GB",
        "--diff g.pb --format dot",
        "--devices 2 --link-speed 1GB --format dot",
    ],
)
def test_no_option_is_ignored(graph, flags):
    status, out, err = graph("g.pb", *flags.split())
    assert (status, out) == (2, "")
    assert flags.split()[0] in err


def test_a_script_imports_none_of_this():
    argv = [sys.executable, "-X", "importtime", "-m", "foretell", "-s", 'print("hi")']
    run = subprocess.run(argv, capture_output=True, text=True, check=True)
    assert run.stdout == "hi\n"
    assert not [word for word in ("costgraph", "protobuf", "graphing") if word in run.stderr]
