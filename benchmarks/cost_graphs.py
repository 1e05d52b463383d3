"""Time to read and analyse binary cost graphs, at two sizes ten times apart."""

import gc
import random
import tempfile
import time
from pathlib import Path

from foretell import costgraph
from foretell.costgraph import CostGraph, DataType, InputInfo, Node, OutputInfo, Shape
from foretell.costgraph.graph import write
from foretell.costgraph.schedule import schedule
from foretell.reports.cost_graphs.json_report import graph_json

SIZES = (10_000, 100_000)
# The ids that node `at` of `count` reads.
SHAPES = {
    "chain": lambda at, count, rng: [at - 1] * (at > 0),
    "fan": lambda at, count, rng: range(1, at) if at == count - 1 else [0] * (at > 0),
    "mesh": lambda at, count, rng: [rng.randrange(max(0, at - 500), at) for _ in range(min(at, 2))],
    "loop": lambda at, count, rng: [(at - 1) % count],
}


def generated(inputs, count):
    rng = random.Random(0)
    nodes = [
        Node(
            name=f"layer{at // 100}/op{at}",
            device=f"/device:CPU:{at % 2}",
            id=at,
            input_info=[InputInfo(source) for source in inputs(at, count, rng)],
            output_info=[OutputInfo(4096, shape=Shape.of(32, 32), dtype=DataType.FLOAT)],
            compute_cost=rng.randrange(100),
        )
        for at in range(count)
    ]
    return CostGraph(nodes)


def observe(path):
    """Seconds of processor time to read, to make the whole JSON report, and to schedule."""
    start = time.process_time()
    recording = costgraph.read(path)
    read = time.process_time()
    graph_json([recording])
    reported = time.process_time()
    schedule(recording, 8, 1e10)
    return read - start, reported - read, time.process_time() - reported


def main():
    gc.set_threshold(200_000)  # as the command line does
    print(f"{'shape':6} {'nodes':>8} {'read':>8} {'analyse':>8} {'schedule':>8} {'growth':>7}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "graph.pb")
        for name, inputs in SHAPES.items():
            smallest = None
            for count in SIZES:
                write(generated(inputs, count), path)
                seconds = observe(path)
                smallest = smallest or sum(seconds)
                figures = " ".join(f"{part:6.2f} s" for part in seconds)
                print(f"{name:6} {count:8,} {figures} {sum(seconds) / smallest:6.1f}x", flush=True)


if __name__ == "__main__":
    main()
