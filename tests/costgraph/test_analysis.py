from dataclasses import asdict
from itertools import pairwise

import pytest

from foretell.costgraph.analysis import analyze
from foretell.costgraph.difference import difference
from foretell.costgraph.graph import CostGraph, Execution, Recording
from foretell.costgraph.model import InputInfo
from foretell.costgraph.structure import Structure
from foretell.errors import ScriptError
from tests.support.cost_graphs import SEEDS, diamond, graph, op, random_graph, two_partitions


def test_diamond():
    analysis = analyze(diamond())
    assert (analysis.work_us, analysis.span_us, analysis.parallelism) == (17, 13, 17 / 13)
    assert analysis.critical_path == [0, 1, 3]
    assert analysis.earliest_start == [0, 1, 1, 11]
    assert analysis.slack == [0, 0, 6, 0]
    assert analysis.costliest(2) == [1, 2]
    assert analysis.timeline_is_simulated
    assert [x.start_us for x in analysis.timeline] == [0, 1, 11, 15]


def test_empty_graph():
    analysis = analyze(CostGraph())
    assert (analysis.figures.critical_path_us, analysis.figures.partitions) == (None, 0)
    assert (analysis.critical_path, analysis.memory, analysis.timeline) == ([], {}, [])


def test_send_and_receive_join_partitions():
    analysis = analyze(two_partitions())
    assert asdict(analysis.figures) == {
        "nodes": 6,
        "data_edges": 2,
        "control_edges": 2,
        "devices": 2,
        "total_compute_cost_us": 12,
        "total_output_bytes": 1008,
        "has_cycle": False,
        "top3_by_compute_cost": ["b", "a", "_SOURCE"],
        "top3_has_tie": True,
        "critical_path_us": 12,
        "critical_path_without_transfers_us": 7,
        "partitions": 2,
        "transfer_edges": 1,
        "back_edges": 0,
        "inaccurate_nodes": 0,
        "ids_unique": False,
    }
    assert analysis.traffic == {("/cpu:0", "/cpu:1"): 1000}
    assert analysis.time_by_device == {"/cpu:1": 7, "/cpu:0": 5}
    assert analysis.memory["/cpu:1"].peak_bytes == 1008


def test_what_a_container_records_leaves_the_figures_alone():
    renamed = two_partitions()
    renamed.nodes[1].name = "received"
    executions = [Execution(2, "/cpu:1", start, 6) for start in (10, 20, 30)]
    analysis = analyze(
        Recording(renamed, ops={2: "Mul"}, executions=executions, transfers=[(5, 1)])
    )
    assert (analysis.span_us, analysis.time_by_op) == (23, {"Mul": 18})
    assert (analysis.figures.critical_path_us, analysis.figures.transfer_edges) == (7, 0)
    assert analysis.timeline == executions


def test_a_tensor_crosses_once_for_each_destination():
    analysis = analyze(
        graph(
            op("split", out=[10, 300], device="/cpu:0"),
            op("Send", 0, "split", [300], device="Channel_from_0_to_1"),
            op("Recv", 0, "Send", [300], device="/cpu:1"),
            op("b", 0, "split:1 split:1", device="/cpu:1"),
            op("c", 0, "split:1", device="/device:CPU:1"),
            op("d", 0, "split:1 ^b", device="/cpu:2"),
        )
    )
    assert analysis.traffic == {("/cpu:0", "/cpu:1"): 300, ("/cpu:0", "/cpu:2"): 300}
    peaks = {device: use.peak_bytes for device, use in analysis.memory.items()}
    assert peaks == {"/cpu:0": 310, "/cpu:1": 300, "/cpu:2": 300}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda n: n[3].input_info.append(InputInfo(99)), "'d' has a dangling edge.*id 99"),
        (lambda n: n[3].control_input.append(-1), "control input names id -1"),
        (lambda n: n[3].input_info.append(InputInfo(n[0].id, 1)), "port 1 of 'a'"),
        (lambda n: setattr(n[3], "id", n[0].id), "'slow' has an ambiguous.*both 'a' and 'd'"),
        (lambda n: n[0].control_input.append(n[3].id), "'a' waits for 'd' waits for 'slow'"),
    ],
)
def test_bad_edges(damage, message):
    damaged = diamond()
    damage(damaged.nodes)
    with pytest.raises(ScriptError, match=f"g.pb: .*{message}"):
        Structure(Recording(damaged, file="g.pb"))


def _paths(edges, node):
    yield [node]
    for source, target in edges:
        if source == node:
            yield from ([node, *rest] for rest in _paths(edges, target))


@pytest.mark.parametrize("loops", [False, True])
def test_paths_against_brute_force(loops):
    for seed in SEEDS:
        analysis = analyze(random_graph(seed, loops=loops))
        edges, nodes = analysis.structure.edges, range(len(analysis.nodes))
        reach = {(x.source, x.target) for x in edges}
        for via in nodes:
            reach |= {(a, b) for a in nodes for b in nodes if {(a, via), (via, b)} <= reach}
        assert analysis.figures.has_cycle == any(a == b for a, b in reach)
        assert [x.is_back for x in edges] == [
            x.kind == "data" and x.source >= x.target and (x.target, x.source) in reach
            for x in edges
        ]
        forward = {(x.source, x.target) for x in edges if not x.is_back}
        paths = [path for node in nodes for path in _paths(forward, node)]
        lengths = [sum(analysis.costs[node] for node in path) for path in paths]
        assert analysis.span_us == analysis.figures.critical_path_us == max(lengths)
        assert lengths[paths.index(analysis.critical_path)] == max(lengths)
        for node in nodes:
            through = max(x for x, path in zip(lengths, paths, strict=True) if node in path)
            assert analysis.slack[node] == max(lengths) - through


def test_a_long_loop_needs_no_recursion():
    names = [f"n{at}" for at in range(5000)]
    ring = graph(*(op(name, 1, before, [8]) for before, name in pairwise([names[-1], *names])))
    analysis = analyze(ring)
    assert (analysis.span_us, analysis.figures.back_edges) == (5000, 1)
    assert analysis.memory[""].peak_bytes == 16


def test_difference():
    new = graph(op("a", 1, out=[100]), op("slow", 3, "a", [20]), op("d", 2, "slow", [5]), op("e"))
    found = difference(diamond(), new)
    assert (found.old.work_us, found.new.work_us, found.new.peak_bytes) == (17, 6, 120)
    assert [x.name for x in found.added + found.removed] == ["e", "fast"]
    assert [(x.name, x.delta_us, x.changed_fields) for x in found.changed] == [
        ("slow", -7, ["cost_us"]),
        ("d", 0, ["inputs"]),
    ]


def test_the_order_of_partitions_and_one_sided_executions_make_no_difference():
    swapped = two_partitions()
    swapped.nodes = swapped.nodes[3:] + swapped.nodes[:3]
    found = difference(two_partitions(), Recording(swapped, executions=[Execution(1, "", 0, 99)]))
    assert (found.added, found.removed, found.changed, found.old) == ([], [], [], found.new)
