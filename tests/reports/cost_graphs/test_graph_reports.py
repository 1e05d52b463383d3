import json
import math
import shutil
import subprocess

import pytest

from foretell.costgraph.difference import difference
from foretell.costgraph.graph import CostGraph, Execution, Recording
from foretell.costgraph.model import AggregatedCost
from foretell.costgraph.schedule import schedule
from foretell.reports.cost_graphs.dot import graph_dot
from foretell.reports.cost_graphs.json_report import difference_json, graph_json
from foretell.reports.cost_graphs.text import difference_text, graph_text
from tests.support.cost_graphs import diamond, graph, op, two_partitions

HOSTILE = '"]; \\N <b>&lt;\x1b[2J\n'


def _hostile():
    nodes = graph(op(HOSTILE, 5, out=[8], device=HOSTILE), op("b" * 200, 1, device="other"))
    nodes.costs.append(AggregatedCost(math.nan, HOSTILE))
    return Recording(nodes, tag=HOSTILE, ops={0: HOSTILE}, file=HOSTILE)


def test_text():
    text = graph_text(Recording(diamond(), file="d.pb"), top=2)
    assert text.splitlines()[:9] == [
        "d.pb: 17 µs of work, 13 µs on the critical path (parallelism 1.3), 150 B at peak; 4 nodes",
        "",
        "node             time  share           slack  output",
        "slow            10 µs    59%  ████  critical    20 B",
        "fast           4.0 µs    24%  █       6.0 µs    30 B",
        "2 other nodes  3.0 µs    18%  █",
        "",
        "memory    150 B at fast",
        "  alive   a 100 B, fast 30 B, slow 20 B",
    ]


def test_text_names_the_source_of_its_times():
    recording = Recording(diamond(), executions=[Execution(1, "", 0, 50)] * 2)
    text = graph_text(recording, schedule=schedule(recording, 2, 1e9))
    assert "107 µs of work" in text
    assert "step_stats; by compute_cost, work is 17 µs" in text
    assert "2 devices linked at 1.0 GB/s: 103 µs" in text


def test_text_of_costs_without_nodes():
    text = graph_text(Recording(CostGraph(costs=[AggregatedCost(2.5, "flops")])))
    assert text == "cost graph: no nodes\n\ntotals    flops 2.5"


@pytest.mark.parametrize("width", [40, 80])
def test_hostile_names_are_printable_and_fit(width):
    texts = [
        graph_text(_hostile(), width=width),
        difference_text(difference(diamond(), _hostile()), width=width),
    ]
    lines = "\n".join(texts).split("\n")
    assert all(line.isprintable() and len(line) <= width for line in lines)


def test_json_of_an_event_file():
    runs = [
        Recording(nodes, "Event", tag, file="logs/run.tfevents")
        for tag, nodes in [("one", diamond()), ("two", two_partitions())]
    ]
    report = graph_json(runs, schedule(runs[-1], 2, math.inf))
    assert (report["file"], report["message"]) == ("run.tfevents", "Event records")
    assert [run["critical_path_us"] for run in report["runs"].values()] == [13, 12]
    assert report["runs"]["two"].items() <= report.items()
    assert report["time"]["critical_path"] == ["a", "a/_4", "a/_5", "b"]
    assert report["traffic"] == [{"from": "/cpu:0", "to": "/cpu:1", "bytes": 1000}]
    assert json.loads(json.dumps(report, allow_nan=False)) == report


def test_json_has_no_nan():
    assert graph_json([_hostile()])["aggregated_costs"] == [{"dimension": HOSTILE, "cost": None}]


def test_difference():
    faster = diamond()
    faster.nodes[1].compute_cost = 3
    found = difference(diamond(), faster)
    headline = "old → new: -7.0 µs of work; 1 node changed, 0 added, 0 removed"
    assert difference_text(found).splitlines()[0] == headline
    assert [(x["name"], x["delta_us"]) for x in difference_json(found)["changed"]] == [("slow", -7)]


def test_dot():
    text = graph_dot(Recording(two_partitions()))
    assert text.count("subgraph cluster_") == 2
    assert 'n5 -> n1 [style="dashed", color="#b2182b", penwidth=2.5, label=" 1.0 kB"];' in text
    assert "_SOURCE" not in text


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_reads_hostile_names_as_text():
    source = graph_dot(_hostile()).encode()
    drawn = subprocess.run(["dot", "-Tjson"], input=source, capture_output=True, check=True)
    objects = json.loads(drawn.stdout)["objects"]
    assert [x["name"] for x in objects] == ["cluster_0", "cluster_1", "n0", "n1"]
