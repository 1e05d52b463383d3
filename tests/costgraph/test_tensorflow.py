"""Holds our files against TensorFlow itself, where that is installed."""

import dataclasses
import importlib.util
import subprocess
import sys

import pytest

from foretell.costgraph import CostGraph, DataType, read, read_all
from foretell.costgraph.runs import parse
from foretell.costgraph.schema import new
from foretell.errors import ForetellError
from tests.support.graph_files import every_field

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="no TensorFlow")
RENAMED = {"nodes": "node", "costs": "cost", "dims": "dim"}


@pytest.fixture(scope="module")
def tf():
    return importlib.import_module("tensorflow")


@pytest.fixture(scope="module")
def runs(tf):
    """Three steps of a function with a loop, on two devices."""
    v1 = tf.compat.v1

    @tf.function
    def power(x):
        return tf.while_loop(lambda i, _: i < 5, lambda i, y: (i + 1, y @ x), [0, x])[1]

    with tf.Graph().as_default():
        with tf.device("/cpu:0"):
            x = v1.placeholder(tf.float32, [8, 8])
            y = power(x)
        with tf.device("/cpu:1"):
            total = tf.reduce_sum(tf.exp(y))
        config = v1.ConfigProto(device_count={"CPU": 2}, graph_options={"build_cost_model": 1})
        options = v1.RunOptions(trace_level="FULL_TRACE", output_partition_graphs=True)
        results = [v1.RunMetadata() for _ in range(3)]
        with v1.Session(config=config) as session:
            for metadata in results:
                session.run(total, {x: [[0.1] * 8] * 8}, options, metadata)
    return results


def encodings(message):
    from google.protobuf import json_format

    snake_case = json_format.MessageToJson(message, preserving_proto_field_name=True)
    text = [str(message), json_format.MessageToJson(message), snake_case]
    return [message.SerializeToString(), *text]


def assert_agrees(ours, theirs):
    names = {RENAMED.get(x.name, x.name): x.name for x in dataclasses.fields(ours)}
    assert names.keys() - {"unknown_fields"} == set(theirs.DESCRIPTOR.fields_by_name)
    for name in theirs.DESCRIPTOR.fields_by_name:
        value, other = getattr(ours, names[name]), getattr(theirs, name)
        if name == "shape":
            assert theirs.HasField(name) == (value is not None)
        if value is not None:
            pairs = zip(value, other, strict=True) if isinstance(value, list) else [(value, other)]
            for a, b in pairs:
                if dataclasses.is_dataclass(a):
                    assert_agrees(a, b)
                else:
                    assert a == b, name


def test_tensorflow_parses_what_we_write(tf):
    from google.protobuf import json_format, text_format
    from tensorflow.core.framework.cost_graph_pb2 import CostGraphDef

    graph = every_field()
    assert_agrees(graph, CostGraphDef.FromString(graph.to_bytes()))
    assert_agrees(graph, text_format.Parse(graph.to_text(), CostGraphDef()))
    assert_agrees(graph, json_format.Parse(graph.to_json(), CostGraphDef()))


def test_the_schemas_agree(tf):
    def outline(message):
        return {
            x.name: (x.number, x.type, x.is_repeated, x.message_type and outline(x.message_type))
            for x in message.fields
        }

    ours, theirs = new("RunMetadata"), tf.compat.v1.RunMetadata()
    assert outline(ours.cost_graph.DESCRIPTOR) == outline(theirs.cost_graph.DESCRIPTOR)
    assert outline(ours.step_stats.DESCRIPTOR) == outline(theirs.step_stats.DESCRIPTOR)
    for kind in DataType:
        if size := DataType.element_size(kind):
            assert tf.as_dtype(int(kind)).size == size


def test_we_read_what_tensorflow_writes(runs):
    for data in encodings(runs[0].cost_graph):
        assert_agrees(CostGraph.parse(data), runs[0].cost_graph)
    first, *others = map(parse, encodings(runs[0]))
    assert others == [first] * 3
    assert_agrees(first.graph, runs[0].cost_graph)
    assert {(first.ops[a], first.ops[b]) for a, b in first.transfers} == {("_Send", "_Recv")}
    assert sum("MatMul" in first.ops[x.node] for x in first.executions) == 5


def test_event_files_of_both_generations(tf, runs, tmp_path):
    from tensorflow.python.ops import summary_ops_v2

    with tf.Graph().as_default(), tf.compat.v1.summary.FileWriter(str(tmp_path / "v1")) as writer:
        for step, metadata in enumerate(runs):
            writer.add_run_metadata(metadata, f"step{step}", step)
    assert [x.tag for x in read_all(tmp_path)] == ["v1/step0", "v1/step1", "v1/step2"]
    assert_agrees(read(tmp_path / "v1", "step1").graph, runs[1].cost_graph)
    writer = tf.summary.create_file_writer(str(tmp_path / "v2"))
    with writer.as_default():
        summary_ops_v2.run_metadata("run", runs[2], step=7)
    writer.close()
    assert_agrees(read(tmp_path / "v2", "run@7").graph, runs[2].cost_graph)


def test_a_traced_function_has_no_cost_graph(tf):
    from tensorflow.python.eager import context

    with context.collect_graphs():
        tf.function(lambda x: x @ x)(tf.eye(2))
        metadata = context.export_run_metadata()
    for recording in map(parse, encodings(metadata)):
        assert (recording.message, recording.graph) == ("RunMetadata", CostGraph())


def test_models_are_named_as_such(tf, runs, tmp_path):
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    tf.saved_model.save(tf.Module(), str(tmp_path))
    with pytest.raises(ForetellError, match="a SavedModel"):
        read(tmp_path)
    saved = SavedModel.FromString((tmp_path / "saved_model.pb").read_bytes())
    for message in (saved, saved.meta_graphs[0], runs[0].partition_graphs[0], runs[0].step_stats):
        for data in encodings(message):
            with pytest.raises(ForetellError, match=f"is a {message.DESCRIPTOR.name}"):
                parse(data)


@pytest.mark.parametrize("order", [1, -1])
def test_either_may_be_imported_first(order):
    imports = ["import tensorflow as tf", "import foretell.costgraph as ours"][::order]
    run = "tf.compat.v1.RunMetadata(cost_graph={'node': [{'name': 'a'}]})"
    use = f"print(ours.CostGraph.parse({run}.SerializeToString()).nodes[0].name)"
    script = "\n".join([*imports, use])
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "a\n"
