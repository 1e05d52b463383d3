import math
from itertools import pairwise

import pytest

from foretell.costgraph.analysis import analyze
from foretell.costgraph.graph import CostGraph
from foretell.costgraph.schedule import schedule
from foretell.errors import UsageError
from tests.support.cost_graphs import (
    SEEDS,
    alias,
    diamond,
    graph,
    handle,
    op,
    random_graph,
    two_partitions,
)


@pytest.mark.parametrize(
    ("link", "latency", "makespan", "moved"),
    [(math.inf, 0, 13, 130), (1e8, 0, 13, 130), (1e8, 3, 15, 130), (1e3, 0, 17, 0)],
)
def test_diamond(link, latency, makespan, moved):
    found = schedule(diamond(), 2, link, latency)
    assert (found.makespan_us, found.lower_bound_us) == (makespan, 13)
    assert found.speedup == 17 / makespan
    assert found.bytes_moved == moved


def test_an_empty_graph():
    assert schedule(CostGraph(), 2, 1e9).speedup == 1


def test_old_transfers_cost_nothing():
    found = schedule(two_partitions(), 2, 1.0)
    assert (found.makespan_us, found.bytes_moved) == (12, 0)


@pytest.mark.parametrize(("shared", "output"), [(handle(), 8), (8, alias(8))])
def test_nodes_that_share_storage_stay_together(shared, output):
    ops = [op("a", out=[shared]), op("b", 10, "a", [output]), op("c", 10, "a", [output])]
    assert schedule(graph(*ops), 2, math.inf).makespan_us == 20


def test_work_after_a_loop_waits_for_its_body():
    looped = graph(op("merge", 1, "body", [8]), op("after", 10, "merge"), op("body", 10, "merge"))
    assert schedule(looped, 2, math.inf).makespan_us == 21


@pytest.mark.parametrize("arguments", [(0, 1e9), (2, 0), (2, math.nan), (2, 1e9, -1)])
def test_bad_arguments(arguments):
    with pytest.raises(UsageError):
        schedule(diamond(), *arguments)


def _assert_valid(analysis, executions, delay):
    runs = {x.node: x for x in executions}
    assert [runs[node].duration_us for node in sorted(runs)] == analysis.costs
    for edge in analysis.structure.edges:
        before, after = runs[edge.source], runs[edge.target]
        wait = delay(edge) * (before.device != after.device)
        assert edge.is_back or after.start_us >= before.start_us + before.duration_us + wait
    busy = sorted((x.device, x.start_us, x.duration_us) for x in executions if x.duration_us)
    assert all(a[0] != b[0] or a[1] + a[2] <= b[1] for a, b in pairwise(busy))


@pytest.mark.parametrize("loops", [False, True])
@pytest.mark.parametrize("devices", [1, 2, 5])
def test_schedules_are_valid(devices, loops):
    for seed in SEEDS:
        analysis = analyze(random_graph(seed, loops=loops, devices="ab"))
        found = schedule(analysis, devices, 1e8, latency_us=1)
        _assert_valid(analysis, found.executions, lambda edge: 1 + edge.bytes / 100)
        _assert_valid(analysis, analysis.timeline, lambda edge: 0)
        assert found.makespan_us == max(x.start_us + x.duration_us for x in found.executions)
        assert found.lower_bound_us <= found.makespan_us <= analysis.work_us
        assert max(found.placement) < devices
        assert sum(analyze(found.placed_graph()).traffic.values()) == found.bytes_moved
