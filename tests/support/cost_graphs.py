"""Cost graphs for tests: small ones written by name, and seeded random ones."""

import random

from foretell.costgraph.graph import CostGraph
from foretell.costgraph.model import DataType, InputInfo, Node, OutputInfo

SEEDS = range(60)


def op(name, cost=0, inputs="", out=(), **fields):
    """`inputs` is as in a GraphDef: `a b:1 ^c`. Each of `out` is bytes or an OutputInfo."""
    outputs = [OutputInfo(x) if isinstance(x, int) else x for x in out]
    return Node(name, compute_cost=cost, output_info=outputs, **fields), inputs.split()


def graph(*ops):
    """Ids are not indexes, and start again at each `_SOURCE`."""
    partitions = []
    for entry in ops:
        if not partitions or entry[0].name == "_SOURCE":
            partitions.append([])
        partitions[-1].append(entry)
    for partition in partitions:
        ids = {node.name: 3 * (len(partition) - at) for at, (node, _) in enumerate(partition)}
        for node, inputs in partition:
            node.id = ids[node.name]
            for name, _, port in (text.partition(":") for text in inputs):
                if name.startswith("^"):
                    node.control_input.append(ids[name[1:]])
                else:
                    node.input_info.append(InputInfo(ids[name], int(port or 0)))
    return CostGraph([node for node, _ in ops])


def alias(size, port=0):
    return OutputInfo(size, alias_input_port=port)


def handle():
    return OutputInfo(200, dtype=DataType.RESOURCE)


def diamond():
    return graph(
        op("a", 1, out=[100]),
        op("slow", 10, "a", [20]),
        op("fast", 4, "a", [30]),
        op("d", 2, "slow fast", [5]),
    )


def two_partitions():
    """The Recv's partition comes first, and ids repeat."""
    return graph(
        op("_SOURCE"),
        op("a/_5", 0, "^_SOURCE", [-1], device="/cpu:1"),
        op("b", 7, "a/_5", [8], device="/cpu:1"),
        op("_SOURCE"),
        op("a", 5, "^_SOURCE", [1000], device="/cpu:0"),
        op("a/_4", 0, "a", device="/cpu:0", is_final=True),
    )


def random_graph(seed, *, loops=False, devices=("",)):
    """Up to 12 nodes. Without loops it is acyclic, but need not be listed in order."""
    rng = random.Random(seed)
    ops = []
    count = rng.randint(1, 12)
    for at in range(count):
        sources = range(count if loops else at)
        inputs = [f"n{rng.choice(sources)}:{rng.randrange(2)}" for _ in sources[: rng.randrange(3)]]
        outputs = [alias(rng.choice([10, 10, 300]), rng.randint(-1, 1)) for _ in range(2)]
        if at and rng.random() < 0.3:
            inputs.append(f"^n{rng.randrange(at)}")
        fields = {
            "device": rng.choice(devices),
            "temporary_memory_size": rng.choice([0, 0, 7]),
            "is_final": rng.random() < 0.1,
        }
        ops.append(op(f"n{at}", rng.choice([0, 1, 5, 40]), " ".join(inputs), outputs, **fields))
    if not loops:
        rng.shuffle(ops)
    return graph(*ops)
