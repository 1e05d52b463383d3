import gzip
import os
import re
import stat
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foretell.costgraph import (
    AggregatedCost,
    CostGraph,
    DataType,
    Execution,
    InputInfo,
    Node,
    OutputInfo,
    Shape,
    read,
    read_all,
)
from foretell.costgraph.runs import parse
from foretell.errors import ForetellError
from tests.support.graph_files import (
    chain,
    event_file,
    every_field,
    execution,
    field,
    node_def,
    record,
    run_metadata,
)

FORMATS = ["pb", "pbtxt", "pbjson"]
INT32, INT64 = st.integers(-(2**31), 2**31 - 1), st.integers(-(2**63), 2**63 - 1)
SHAPES = st.none() | st.lists(INT64, max_size=3).map(lambda sizes: Shape.of(*sizes))
NODES = st.builds(
    Node,
    st.text(),
    st.text(),
    INT32,
    st.lists(st.builds(InputInfo, INT32, INT32), max_size=2),
    st.lists(st.builds(OutputInfo, INT64, INT64, SHAPES, st.integers(0, 140)), max_size=2),
    st.lists(INT32, max_size=2),
    INT64,
)
COSTS = st.builds(AggregatedCost, st.floats(-(2.0**100), 2.0**100, width=32), st.text())


@pytest.mark.parametrize("format", FORMATS)
def test_every_field_survives_whatever_the_file_is_called(tmp_path, format):
    every_field().write(tmp_path / "graph.json", format)
    recording = read(tmp_path / "graph.json")
    assert recording.graph == every_field()
    assert (recording.message, recording.tag, recording.transfers) == ("CostGraphDef", None, None)


@given(st.builds(CostGraph, st.lists(NODES, max_size=3), st.lists(COSTS, max_size=2)))
def test_generated_graphs_survive(graph):
    assert [CostGraph.parse(graph.to_bytes(x)) for x in FORMATS] == [graph] * 3


def test_unknown_fields_survive_at_every_depth():
    new = field(99, "new")
    output = field(5, field(3, field(2, field(1, 4), new), new), new)
    data = field(1, field(1, "a"), field(4, new), output, field(13, 5)) + field(2, new) + new
    assert CostGraph.parse(data).to_bytes() == data


def test_absent_fields_mean_zero():
    node = CostGraph.parse("node { input_info {} output_info {} }").nodes[0]
    assert node.input_info == [InputInfo(0, 0)]
    assert node.output_info == [OutputInfo(size=0, alias_input_port=0, shape=None)]
    assert "alias_input_port: -1" in CostGraph([Node(output_info=[OutputInfo()])]).to_text()


def test_costs_are_32_bit_floats():
    graph = CostGraph.parse(CostGraph(costs=[AggregatedCost(0.1)]).to_text())
    assert graph.costs[0].cost == struct.unpack("f", struct.pack("f", 0.1))[0]


def test_element_sizes():
    types = [DataType.HALF, DataType.DOUBLE + 100, DataType.STRING, 77]
    assert [DataType.element_size(x) for x in types] == [2, 8, None, None]
    assert [DataType.label(x) for x in types] == ["half", "double_ref", "string", "type 77"]


def test_binary_that_starts_like_json():
    graph = CostGraph([Node("x" * 121)])
    assert graph.to_bytes().startswith(b"\n{")
    assert CostGraph.parse(graph.to_bytes()) == graph


@pytest.mark.parametrize("format", ["pbtxt", "pbjson"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_text_as_editors_save_it(format, encoding, newline):
    text = "# a remark {\n" * (format == "pbtxt") + every_field().to_bytes(format).decode()
    assert CostGraph.parse(text.replace("\n", newline).encode(encoding)) == every_field()


@pytest.mark.parametrize("data", [chain(1).to_bytes(x) for x in FORMATS] + [event_file(a=chain(1))])
def test_gzip(data):
    assert CostGraph.parse(gzip.compress(data)) == chain(1)


@pytest.mark.parametrize(
    "data",
    [
        field(2, every_field().to_bytes()),
        f"cost_graph {{\n{every_field().to_text()}}}",
        f'partition_graphs {{ library {{}} }}, cost_graph: <{every_field().to_text()}> # the "end',
        f'{{"costGraph": {every_field().to_json()}, "partitionGraphs": [{{"library": {{}}}}]}}',
        f'{{"cost_graph": {every_field().to_json()}}}',
    ],
)
def test_run_metadata(data):
    recording = parse(data)
    assert (recording.message, recording.graph) == ("RunMetadata", every_field())


def test_executions_and_transfers_find_their_nodes():
    placed = [
        ("_SOURCE", ""),
        ("a", "/cpu:0"),
        ("out", "/cpu:0"),
        ("_SOURCE", ""),
        ("in", "/cpu:1"),
    ]
    graph = CostGraph([Node(name, device, is_final=name == "out") for name, device in placed])
    key = {"tensor_name": "edge_1", "send_device": "/cpu:0", "recv_device": "/cpu:1"}
    iterations = execution("a", 10, 2, "MatMul") + execution("a", 20, 3) + execution("gone", 1, 1)
    steps = field(1, field(1, "/device:CPU:0"), iterations)
    steps += field(1, field(1, "/cpu:1"), execution("_SOURCE", 5, 1, "NoOp"))
    steps += field(1, field(1, "/device:GPU:0/stream:all"), iterations)
    data = field(1, steps) + field(2, graph.to_bytes())
    assert parse(data).transfers is None
    data += field(3, node_def("in", "_HostRecv", "/cpu:1", **key))
    assert parse(data).transfers is None  # the Send's partition is missing
    recording = parse(data + field(3, node_def("out", "_Send", **key)))
    assert recording.transfers == [(2, 4)]
    assert recording.ops == {1: "MatMul", 2: "_Send", 3: "NoOp", 4: "_HostRecv"}
    assert recording.executions == [
        Execution(1, "/device:CPU:0", 10, 2),
        Execution(1, "/device:CPU:0", 20, 3),
        Execution(3, "/cpu:1", 5, 1),
    ]


def test_tags(tmp_path):
    path = tmp_path / "log"
    path.write_bytes(event_file(early=chain(1), late=chain(2)))
    assert [(x.tag, x.graph) for x in read_all(path)] == [("early", chain(1)), ("late", chain(2))]
    assert read(path).tag == "late"
    assert CostGraph.read(path, "early") == chain(1)
    with pytest.raises(ForetellError, match="no tag 'lat', only 'early', 'late'; did you mean"):
        read(path, "lat")


def test_run_metadata_in_a_summary():
    plugin = field(9, field(1, field(1, "graph_run_metadata")))
    value = field(1, field(1, "trace"), field(8, field(8, run_metadata(chain(4)))), plugin)
    recording = parse(event_file() + record(field(2, 3) + field(5, value)))
    assert (recording.tag, recording.graph) == ("trace@3", chain(4))


def test_a_log_folder(tmp_path):
    with pytest.raises(ForetellError, match="no event files"):
        read(tmp_path)
    (tmp_path / "train").mkdir()
    (tmp_path / "events.out.tfevents.2").write_bytes(event_file(step=chain(2)))
    (tmp_path / "events.out.tfevents.3").write_bytes(b"")
    (tmp_path / "events.out.tfevents.4").write_bytes(event_file())
    (tmp_path / "train/events.out.tfevents.1").write_bytes(event_file(step=chain(1)))
    assert [x.tag for x in read_all(tmp_path)] == ["train/step", "step"]


@pytest.mark.parametrize(
    ("name", "start"), [("g", b"\n"), ("g.pbtxt", b"node {"), ("g.JSON", b'{\n  "node"')]
)
def test_the_suffix_chooses_the_format(tmp_path, name, start):
    chain(1).write(tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_a_write_keeps_links_and_permissions(tmp_path):
    target, link = tmp_path / "g.pb", tmp_path / "link.pb"
    target.touch(0o600)
    link.symlink_to(target)
    chain(1).write(link)
    assert link.is_symlink()
    assert CostGraph.read(target) == chain(1)
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "g.pb"
    chain(1).write(path)
    with pytest.raises(ForetellError, match="node 'big' does not fit"):
        CostGraph([Node("big", id=2**31)]).write(path)
    monkeypatch.setattr(os, "replace", full)
    with pytest.raises(ForetellError, match=re.escape(f"cannot write {path}: No space")):
        chain(2).write(path)
    assert list(tmp_path.iterdir()) == [path]
    assert CostGraph.read(path) == chain(1)
