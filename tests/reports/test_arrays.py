"""Every report shows an array by its shape and dtype."""

import json
from importlib.resources import files

import jsonschema
import numpy as np
import pytest

import foretell as ft
from foretell.costgraph.model import DataType
from tests.frontends.arrays.test_generated_types import some_program
from tests.support.seeds import seeds

SCHEMA = json.loads((files("foretell.reports") / "json_plan.schema.json").read_text())
LEVELS = ("hops", "runtime", "recompile_hops", "recompile_runtime", "codegen", "codegen_recompile")
UNFUSED = ft.Settings(fusion="never")
ELEMENTS = np.arange(6000, dtype=np.float32).reshape(10, 20, 30)


def scaled_maxima():
    scaled = ft.asarray(ELEMENTS) * 0.5
    return scaled.max(axis=1)


def operators(plan):
    report = json.loads(plan.to_json())
    jsonschema.validate(report, SCHEMA)
    return [x for line in report["lines"] for x in line["operators"]]


def test_the_text_has_shapes_and_no_conversions_of_literals():
    texts = {x: str(scaled_maxima().explain(x, settings=UNFUSED)) for x in ("plan", *LEVELS)}
    plan = scaled_maxima().explain(settings=UNFUSED)
    for text in (texts["plan"], texts["hops"], plan.to_dot(), plan.to_html()):
        assert "10 x 20 x 30 float32" in text
        assert "10 x 30 float32" in text
    assert "np.maximum.reduce" in texts["hops"]
    assert "np.multiply input1.ARRAY.FLOAT32 0.5 " in texts["runtime"]
    assert " asarray" not in "".join([*texts.values(), plan.to_dot()])


def test_json_and_cost_graphs_have_shapes_and_dtypes():
    plan = scaled_maxima().argmax(0).explain(settings=UNFUSED, analyze=True)
    sizes = [(x["shape"], x["dtype"], x["rows"], x["cols"]) for x in operators(plan)]
    assert sorted(sizes) == [
        ([10, 20, 30], "float32", 10, 600),
        ([10, 30], "float32", 10, 30),
        ([30], "int64", 30, 1),
    ]
    assert all(x["actual"]["shape"] == x["shape"] for x in operators(plan))
    assert "24 kB, 10 x 20 x 30 float32" in str(plan)
    outputs = [x for node in plan.cost_graph().nodes for x in node.output_info]
    found = {(tuple(y.size for y in x.shape.dims), x.dtype, x.size) for x in outputs if x.shape}
    assert found >= {((10, 20, 30), DataType.FLOAT, 24_000), ((30,), DataType.INT64, 240)}


def picked(axis):
    x = ft.asarray(ELEMENTS)
    kept = x[x[:, 0, 0] < 1500] if axis == 0 else x[:, x[0, :, 0] < 90]
    return np.sqrt(kept.transpose(0, 2, 1)).cumsum(1)


def last_shape(plan):
    return next(x["shape"] for x in operators(plan) if x["opcode"] == "np.accumulate")


@pytest.mark.parametrize(
    ("axis", "assumed", "bound", "real"),
    [(0, "rows=3", [10, 30, 20], [3, 30, 20]), (1, "cols=90", [10, 30, 20], [10, 30, 3])],
)
def test_a_length_that_depends_on_data(tmp_path, axis, assumed, bound, real):
    plan, line = picked(axis).explain(settings=UNFUSED), picked.__code__.co_firstlineno + 2
    assert last_shape(plan) == bound
    assert str(plan).count("as large as it can be") == 1
    assert last_shape(picked(axis).explain(settings=UNFUSED, assume=[f"{line}:{assumed}"])) == real
    (path := tmp_path / "run.json").write_text(picked(axis).explain(analyze=True).to_json())
    assert last_shape(picked(axis).explain(settings=UNFUSED, learn_from=path)) == real


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", seeds(24))
def test_a_generated_program_has_every_report(seed):
    program, inputs, story = some_program(seed)
    settings = ft.Settings(execution="streamed" if seed % 3 == 0 else "hybrid")
    results, level = program(*map(ft.asarray, inputs)), ("plan", *LEVELS)[seed % 7]
    plan = ft.explain(results, level=level, settings=settings, analyze=seed % 2 == 0)
    assert plan.seconds > 0, story
    assert plan.peak_bytes > 0, story
    assert all(x["dtype"] or x["shape"] is None for x in operators(plan)), story
    assert all([str(plan), plan.to_dot(), plan.to_html(), plan.cost_graph().nodes])
