import json

import pytest

from foretell.cli.commands import run_command
from foretell.costgraph import CostGraph, Node, analyze, read
from foretell.costgraph.runs import parse
from foretell.errors import ForetellError
from foretell.reports.cost_graphs.text import graph_text
from tests.support.damage import damaged_text, search
from tests.support.graph_files import event_file

CPU, GPU = "/job:a/device:CPU:0", "/job:a/device:GPU:0"


def ran(label, start, time, *shape, address=0):
    dims, elements = "", 1
    for length in shape:
        dims, elements = f"{dims} dim {{ size: {length} }}", elements * length
    allocation = f"requested_bytes: {4 * elements} ptr: {address or 1000 + start}"
    tensor = f"dtype: DT_FLOAT shape {{ {dims} }} allocation_description {{ {allocation} }}"
    return f"""node_stats {{ node_name: "{label.split()[0]}" timeline_label: "[cpu 1MB] {label}"
        all_start_micros: {start} op_end_rel_micros: {time}
        {f"output {{ tensor_description {{ {tensor} }} }}" * bool(shape)} }}"""


def traced(devices, rest=""):
    stats = [f'dev_stats {{ device: "{k}" {" ".join(x)} }}' for k, x in devices.items()]
    return f"step_stats {{ {' '.join(stats)} }} {rest}"


LAYER = traced(
    {
        CPU: [
            ran("_SOURCE = NoOp()", 0, 1),
            ran("relu = Relu(product)", 60, 5, 8, 300, address=7),
            ran("w = Const()", 1, 2, 200, 300),
            ran("product = MatMul(_arg_x, w)", 10, 40, 8, 300, address=7),
            ran("done = NoOp(^relu, ^absent)", 70, 1),
        ]
    }
)


def names(recording, indexes):
    return [recording.graph.nodes[index].name for index in indexes]


def test_labels_give_the_edges_and_addresses_the_aliases():
    recording = parse(LAYER)
    analysis = analyze(recording)
    assert names(recording, analysis.critical_path) == ["w", "product", "relu", "done"]
    assert (analysis.work_us, len(recording.graph.nodes)) == (48, 5)
    memory = analysis.memory[CPU]
    assert (memory.persistent_bytes, memory.peak_bytes) == (240_000, 240_000 + 9_600)


def test_the_text_has_shapes_and_flops_and_says_where_the_graph_is_from():
    text = graph_text(parse(LAYER))
    [row] = [line for line in text.splitlines() if line.startswith("product")]
    assert row.split()[-7:] == ["MatMul", "8", "x", "300", "float32", "960.0", "k"]
    assert "built from its step_stats" in text


@pytest.mark.parametrize(
    ("label", "shape", "window", "flops"),
    [
        ("Conv2D(x, w)", (2, 5, 5, 8), (3, 3, 4, 8), 2 * 400 * 36),
        ("DepthwiseConv2dNative(x, w)", (2, 5, 5, 8), (3, 3, 4, 2), 2 * 400 * 9),
        ("Conv2DBackpropInput(sizes, w, x)", (2, 5, 5, 3), (3, 3, 3, 4), 2 * 200 * 27),
        ("Conv2DBackpropFilter(images, sizes, x)", (3, 3, 7, 4), (1,), 2 * 200 * 63),
        ("BatchMatMulV2(x, w)", (2, 5, 5, 9), (2, 5, 9, 4), 2 * 450 * 4),
        ("MatMul(a, b)", (5, 9), (1,), None),
    ],
)
def test_flops(label, shape, window, flops):
    operands = [ran("x = Const()", 1, 1, 2, 5, 5, 4), ran("w = Const()", 2, 1, *window)]
    assert (
        analyze(parse(traced({CPU: [*operands, ran(f"y = {label}", 3, 1, *shape)]}))).flops(2)
        == flops
    )


def test_a_loop_adds_up_its_iterations():
    iterations = [
        ran(label, 10 * iteration + at, 3, 4)
        for iteration in range(1, 4)
        for at, label in enumerate(["m = Merge(start, next)", "next = NextIteration(m)"])
    ]
    analysis = analyze(parse(traced({CPU: [ran("start = Const()", 1, 1, 4), *iterations]})))
    assert (analysis.costs, analysis.runs[1], analysis.figures.back_edges) == ([1, 9, 9], 3, 1)


@pytest.mark.parametrize("has_partitions", [False, True])
def test_an_edge_passes_over_a_transfer_and_a_gpu_takes_the_time_of_its_kernels(has_partitions):
    key = 'attr { key: "tensor_name" value { s: "edge_1_x" } }'
    partitions = f"""partition_graphs {{
        node {{ name: "x/_0" op: "_Send" input: "x" device: "{CPU}" {key} }}
        node {{ name: "x/_1" op: "_Recv" device: "{GPU}" {key} }}
        node {{ name: "y" op: "Exp" input: "x/_1" device: "{GPU}" }} }}"""
    kernels = [ran("y:Exp", 30, 70), ran("y:Exp", 100, 20)]
    devices = {
        CPU: [ran("x = Const()", 1, 2, 100)],
        GPU: [ran("x/_1 = _Recv(edge_1_x @cpu", 2, 900), ran("y = Exp(x/_1)", 20, 4, 100)],
        "/device:GPU:0/stream:all": kernels,
        "/device:GPU:0/stream:13": kernels,
    }
    analysis = analyze(parse(traced(devices, partitions * has_partitions)))
    assert (analysis.span_us, analysis.traffic) == (92, {(CPU, GPU): 400})


def test_the_command_reports_converts_and_keeps_the_keys_of_its_json(tmp_path, capsys):
    (run := tmp_path / "run.pbtxt").write_text(LAYER)
    assert run_command(["graph", str(run), "--format", "json"]) == 0
    out, err = capsys.readouterr()
    report = json.loads(out)
    assert (report["nodes"], report["from_step_stats"]["nodes"], err) == (0, 5, "")
    assert report["time"]["costliest"][0]["flops"] == 960_000
    for name in ("page.html", "g.dot", "g.pb"):
        assert run_command(["graph", str(run), "-o", str(tmp_path / name)]) == 0
    assert analyze(read(tmp_path / "g.pb")).span_us == 48


def test_a_log_folder_with_only_a_profile_names_it(tmp_path):
    (tmp_path / "events.out.tfevents.1.profile-empty").write_bytes(event_file())
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins/host.xplane.pb").touch()
    with pytest.raises(ForetellError, match=r"host\.xplane\.pb is an XSpace"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("labels", "line"),
    [
        ("Conv2D Conv2D_1 Relu_7 Relu_8 n3", "by name   Conv2D 9.0 µs (2 nodes), Relu 5.0 µs"),
        ("m/l1/a m/l2/a m/l2/b m/head/a m/x", "by scope  l* 12 µs (3 nodes), head 2.0 µs"),
    ],
)
def test_nodes_are_rolled_up_with_or_without_scopes(labels, line):
    nodes = [Node(name, id=at, compute_cost=5 - at) for at, name in enumerate(labels.split())]
    assert line in graph_text(analyze(CostGraph(nodes)), top=2)


def test_damaged_step_stats_are_used_or_refused():
    def trial(chance):
        try:
            report = graph_text(parse(damaged_text(LAYER, chance), "run.pbtxt"))
        except ForetellError as error:
            report = str(error)
        assert "run.pbtxt" in report

    search(trial, 200)
