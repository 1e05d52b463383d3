import pytest

from foretell.costgraph.analysis import analyze
from foretell.costgraph.graph import Execution, Recording
from foretell.costgraph.model import DataType, OutputInfo, Shape
from tests.support.cost_graphs import SEEDS, alias, diamond, graph, handle, op, random_graph


def test_diamond():
    use = analyze(diamond()).memory[""]
    assert (use.peak_bytes, use.peak_node, use.persistent_bytes) == (150, 2, 0)
    assert [(x.node, x.bytes) for x in use.alive] == [(0, 100), (2, 30), (1, 20)]
    assert use.curve == [(0, 100), (1, 120), (11, 150), (15, 55), (17, 0)]


def _floats(size, *dims):
    return OutputInfo(size, shape=Shape.of(*dims), dtype=DataType.FLOAT)


def _loop(body):
    return [
        op("start", out=[100]),
        op("merge", 0, "start next", [alias(100, 1)]),
        op("body", 0, "merge", [body]),
        op("next", 0, "body", [alias(100)]),
    ]


CASES = {
    "a chain of aliases": (
        [op("a", out=[100]), op("b", 0, "a", [alias(100)]), op("c", 0, "b", [alias(100)])],
        100,
    ),
    "a false alias": ([op("a", out=[100]), op("b", 0, "a", [alias(40)])], 140),
    "an alias of no input": ([op("a", out=[alias(100)])], 100),
    "a constant": ([op("c", out=[100], persistent_memory_size=100), op("b", 0, "c", [5])], 105),
    "sizes from shapes": ([op("a", out=[_floats(0, 2, 3), _floats(-1), _floats(-1, -1, 9)])], 28),
    "a final output": ([op("a", out=[100], is_final=True), op("b", out=[5])], 105),
    "a feed": ([op("a", out=[100]), op("_arg_x_0_0", out=[5])], 105),
    "a fetch": ([op("a", out=[100]), op("_retval_a", 0, "a"), op("b", out=[5])], 105),
    "scratch": ([op("a", out=[1], temporary_memory_size=50), op("b", 0, "a", [20])], 51),
    "a variable read twice": (
        [
            op("w", out=[handle()], persistent_memory_size=200),
            op("a/ReadVariableOp", 0, "w", [1000]),
            op("b/ReadVariableOp", 0, "w", [1000], persistent_memory_size=1000),
            op("later", out=[5]),
        ],
        1205,
    ),
    "a loop in place": (_loop(alias(100)), 100),
    "a loop that copies": (_loop(100), 200),
    "a loop whose first value is needed later": ([*_loop(100), op("z", 0, "start")], 300),
    "an invariant": (
        [
            op("X", out=[1000]),
            op("start", out=[1]),
            op("use", 0, "X start grow", [1]),
            op("grow", 0, "use", [1], temporary_memory_size=50),
        ],
        1052,
    ),
    "an invariant read off the cycle": (
        [
            op("X", out=[1000]),
            op("test", 0, "grow", [1]),
            op("print", 0, "X ^test"),
            op("grow", 0, "test", [1], temporary_memory_size=50),
        ],
        1052,
    ),
}


@pytest.mark.parametrize(("ops", "peak"), CASES.values(), ids=CASES)
def test_peak(ops, peak):
    use = analyze(graph(*ops)).memory[""]
    assert use.peak_bytes == sum(x.bytes for x in use.alive) == peak


def test_the_recorded_order_decides():
    pairs = graph(op("a", out=[100]), op("b", out=[100]), op("c", 0, "a"), op("d", 0, "b"))
    executions = [Execution(node, "", start, 1) for start, node in enumerate([0, 2, 1, 3])]
    assert analyze(pairs).memory[""].peak_bytes == 200
    assert analyze(Recording(pairs, executions=executions)).memory[""].peak_bytes == 100


def test_against_brute_force():
    for seed in SEEDS:
        analysis = analyze(random_graph(seed))
        nodes = [analysis.nodes[at] for at in analysis.memory_order]
        storage, peak = {}, 0
        for step, node in enumerate(nodes):
            inputs = [storage[x.preceding_node, x.preceding_port] for x in node.input_info]
            for port, output in enumerate(node.output_info):
                shared = dict(enumerate(inputs)).get(output.alias_input_port)
                is_alias = shared and shared[0] == output.size
                storage[node.id, port] = shared if is_alias else (output.size, node.id, port)
            needed = {
                (x.preceding_node, x.preceding_port) for y in nodes[step:] for x in y.input_info
            }
            needed |= {(x.id, port) for x in nodes for port in (0, 1) if x is node or x.is_final}
            held = {storage[tensor] for tensor in needed & storage.keys()}
            peak = max(peak, sum(x[0] for x in held) + node.temporary_memory_size)
        assert analysis.memory[""].peak_bytes == peak


def test_what_is_alive_adds_up_in_loops_across_devices():
    for seed in SEEDS:
        for use in analyze(random_graph(seed, loops=True, devices="ab")).memory.values():
            levels = [level for _, level in use.curve]
            assert use.peak_bytes == sum(x.bytes for x in use.alive) == max(levels)
            assert min(levels) == levels[-1] == 0
