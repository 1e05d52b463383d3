import json
import os
import tracemalloc

import numpy as np
import pytest

from foretell import explain_onnx
from foretell.cli.commands import run_command
from foretell.cost.machine import Machine
from foretell.cost.profiles import save_profile
from foretell.costgraph import CostGraph, analyze
from foretell.errors import ForetellError, UsageError
from tests.support.damage import damaged_bytes, search

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

NETWORK = """(float[batch, 3, 32, 32] x) => (y) {
    ["/stem/conv/Conv"] a = Conv<pads = [1, 1, 1, 1]>(x, w1)
    ["/stem/norm/BatchNormalization"] b = BatchNormalization(a, s, s, s, s)
    ["/stem/Relu"] c = Relu(b)
    ["/block/conv/Conv"] d = Conv<pads = [1, 1, 1, 1]>(c, w2)
    ["/block/Add"] e = Add(c, d)
    ["/pool/MaxPool"] f = MaxPool<kernel_shape = [8, 8], strides = [8, 8]>(e)
    ["/Flatten"] g = Flatten(f)
    ["/head/Gemm"] y = Gemm<transB = 1>(g, w3)
}"""
WEIGHTS = {"w1": (16, 3, 3, 3), "s": (16,), "w2": (16, 16, 3, 3), "w3": (10, 256)}
FLOPS_OF_AN_IMAGE = 2 * 32 * 32 * 16 * 9 * (3 + 16) + 2 * 256 * 10


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, weights=(), opset=17, name="m.onnx", **options):
    header = f'<ir_version: 9, opset_import: ["" : {opset}, "mine" : 1]>'
    model = onnx.parser.parse_model(f"{header} g {text}")
    for key, shape in dict(weights).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(shape, "f4"), key))
    onnx.save(model, name, **options)
    return name


def operators(plan):
    lines = json.loads(plan._formatted("json"))["lines"]
    return sorted((x for line in lines for x in line["operators"]), key=lambda x: x["id"])


def flops(plan):
    return sum(x["flops"] for x in operators(plan))


@pytest.fixture
def explain(capsys):
    return lambda *words: (run_command(["explain", *words]), *capsys.readouterr())


@pytest.mark.slow
def test_the_report_says_what_its_totals_are_of(explain):
    status, out, _ = explain(saved(NETWORK, WEIGHTS), "--shape", "batch=8")
    assert status == 0
    assert out.startswith("m.onnx, one inference on 8 x 3 x 32 x 32: about ")
    assert "stem/conv/Conv+BatchNormalization+Relu" in out
    assert "warm session" in out


@pytest.mark.slow
def test_an_input_or_a_dimension_settles_the_shapes():
    path = saved(NETWORK, WEIGHTS)
    by_name, by_input = explain_onnx(path, {"batch": 8}), explain_onnx(path, {"x": (8, 3, 32, 32)})
    assert operators(by_name) == operators(by_input)
    assert flops(by_name) == 8 * FLOPS_OF_AN_IMAGE
    large = explain_onnx(path, {"batch": 8000})
    assert large.seconds > 100 * by_name.seconds
    assert large.peak_bytes > 8000 * 4 * 32 * 32 * (3 + 16)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "the dimension batch of input x is open; give --shape batch=N"),
        (["--shape", "bacth=2"], "did you mean batch?"),
        (["--shape", "x=2x3"], "the input is batch x 3 x 32 x 32"),
        (["--shape", "batch=0"], "at least 1"),
        (["--shape", "batch"], "not of the form"),
        (["--shape", "batch=2", "--shape", "x=3x3x32x32"], "two lengths, 2 and 3"),
        (["batch=2"], "write --shape batch=2"),
        (["--shape", "batch=2", "--gpu", "h100"], "takes no --gpu"),
        (["--shape", "batch=2", "--level", "runtime"], "--level is for scripts"),
    ],
)
def test_wrong_usage(explain, words, cause):
    status, _, err = explain(saved(NETWORK, WEIGHTS), *words)
    assert status == 2
    assert cause in err


def test_a_dimension_with_no_name_is_named_by_its_axis():
    with pytest.raises(UsageError, match="axis 0 of input x is open; give --shape x=Nx4"):
        explain_onnx(saved("(float[?, 4] x) => (y) { y = Relu(x) }"))


def test_shapes_that_do_not_fit_name_the_node():
    with pytest.raises(ForetellError, match=r"the node y \(MatMul\) fails on \(2 x 4\), \(5 x 3\)"):
        explain_onnx(saved("(float[2, 4] x) => (y) { y = MatMul(x, w) }", {"w": (5, 3)}))


@pytest.mark.parametrize(
    ("node", "x", "w", "expected"),
    [
        ("MatMul(x, w)", "2, 5, 7", (7, 3), 2 * 2 * 5 * 7 * 3),
        ("MatMul(x, w)", "4, 1, 5, 7", (2, 7, 3), 2 * 8 * 5 * 7 * 3),
        ("MatMul(x, w)", "5, 7", (7,), 2 * 5 * 7),
        ("Gemm<transA = 1>(x, w, b)", "7, 5", (7, 6), 2 * 5 * 7 * 6),
        ("Conv<group = 2, strides = [2, 2]>(x, w, b)", "3, 8, 9, 9", (6, 4, 3, 3), 2 * 48 * 216),
        ("Conv(x, w)", "3, 4, 10", (6, 4, 3), 2 * 3 * 8 * 72),
        ("ConvTranspose<strides = [2, 2]>(x, w)", "3, 4, 5, 5", (4, 6, 2, 2), 2 * 75 * 96),
        ('Einsum<equation = "...ik,...jk->...ij">(x, w)', "4, 5, 7", (4, 3, 7), 2 * 4 * 5 * 7 * 3),
        ("Add(x, w)", "5, 7", (7,), 0),
    ],
)
def test_flops_are_two_for_each_multiply_add(node, x, w, expected):
    path = saved(f"(float[{x}] x) => (y) {{ y = {node} }}", {"w": w, "b": (6,)})
    assert flops(explain_onnx(path)) == expected


def test_shapes_that_the_graph_computes_agree_with_a_run():
    path = saved(
        """(float[batch, length, 12] x) => (y) <int64 one = {1}, int64 zero = {0},
            int64[1] start = {0}, int64[2] heads = {3, 4}> {
        shape = Shape(x)
        n = Gather(shape, one)
        end = Unsqueeze<axes = [0]>(n)
        front = Slice(table, start, end)
        placed = Add(x, front)
        rest = Constant<value = int64[1] {-1}>()
        target = Concat<axis = 0>(rest, end, heads)
        split = Reshape(placed, target)
        is_long = Greater(n, one)
        y = If(is_long) <
            then_branch = a () => (float t) { t = Transpose<perm = [0, 2, 1, 3]>(split) },
            else_branch = b () => (float e) { e = Neg(split) }>
        }""".replace("(float t)", "(t)").replace("(float e)", "(e)"),
        {"table": (512, 12)},
        opset=11,
    )
    for length in (1, 7):
        [real] = onnxruntime.InferenceSession(path).run(None, {"x": np.ones((2, length, 12), "f4")})
        plan = explain_onnx(path, {"batch": 2, "length": length})
        assert operators(plan)[-1]["shape"] == [*real.shape]
        assert plan.seconds > 0


def test_a_fixed_batch_can_be_changed_but_not_measured():
    text = "(float[1, 4, 6] x) => (y) <int64[2] s = {1, 24}> { r = Reshape(x, s) y = MatMul(r, w) }"
    path = saved(text, {"w": (24, 2)})
    plan = explain_onnx(path, {"x": (8, 4, 6)})
    assert flops(plan) == 2 * 8 * 24 * 2
    assert "the model fixes x as 1 x 4 x 6" in str(plan)
    with pytest.raises(UsageError, match="cannot be measured"):
        explain_onnx(path, {"x": (8, 4, 6)}, analyze=True)


@pytest.mark.parametrize("declared", ["<float[2, 4] a>", ""])
def test_an_unknown_operator_is_listed_and_leaves_no_total(explain, declared):
    path = saved(f"(float[2, 4] x) => (y) {declared} {{ a = mine.Odd(x) y = mine.Even(a) }}")
    plan = explain_onnx(path)
    assert plan.seconds is None
    assert "mine.Odd has no cost model" in str(plan)
    assert "mine.Even has no cost model" in str(plan)
    assert explain(path, "--max-seconds", "100")[0] == 1


def test_weights_are_not_read():
    text, weights = "(float[1, 2000] x) => (y) { y = MatMul(x, w) }", {"w": (2000, 2500)}
    apart = saved(text, weights, name="apart.onnx", save_as_external_data=True, location="w.bin")
    os.remove("w.bin")
    expected, embedded = explain_onnx(apart), saved(text, weights)
    tracemalloc.start()
    plan = explain_onnx(embedded)
    _, held = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 2e6
    assert plan.seconds == expected.seconds
    assert plan.peak_bytes > 2 * 20e6  # the matrix and its packed copy


def test_the_nodes_are_those_that_onnx_runtime_runs():
    path, options = saved(NETWORK, WEIGHTS), onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = "optimized.onnx", 3
    onnxruntime.InferenceSession(path, options)
    theirs = [x.op_type.removeprefix("Fused") for x in onnx.load("optimized.onnx").graph.node]
    ours = [x["opcode"].partition("+")[0] for x in operators(explain_onnx(path, {"batch": 2}))]
    assert ours[:1] + ours[-2:] == theirs[:1] + theirs[-2:]
    assert ours == theirs or "ReorderOutput" not in theirs


def test_analyze_measures_each_node_and_the_peak():
    plan = explain_onnx(saved(NETWORK, WEIGHTS), {"batch": 400}, analyze=True)
    report = json.loads(plan._formatted("json"))
    times = {line["code"]: line["actual"]["seconds"] for line in report["lines"]}
    assert all(seconds > 0 for code, seconds in times.items() if "Conv" in code)
    assert sum(times.values()) <= report["actual"]["seconds"] * 1.001
    assert plan.peak_bytes == pytest.approx(report["actual"]["peak_bytes"], rel=0.3)
    assert "measured: " in str(plan)


def test_analyze_measures_a_model_that_has_no_total():
    path = saved("(float[3, 4] x) => (y) { at = NonZero(x) y = Neg(at) }")
    report = str(explain_onnx(path, analyze=True))
    assert "the output shape of at (NonZero) depends on the data" in report
    assert "measured: " in report


def test_what_onnx_runtime_refuses_is_an_error():
    path = saved("(float[2] x) => (float[2] y) { y = mine.Odd(x) }")
    with pytest.raises(ForetellError, match=r"ONNX Runtime failed: .*Odd"):
        explain_onnx(path, analyze=True)


def test_every_report_and_limit(explain):
    model = [saved(NETWORK, WEIGHTS), "--shape", "batch=64"]
    for name in ("old.json", "g.pb", "page.html", "g.dot"):
        assert explain(*model, "-o", name)[0] == 0
    graph = CostGraph.read("g.pb")
    assert graph.nodes[analyze(graph).critical_path[-1]].name == "head/Gemm"
    assert {x.dimension: x.cost for x in graph.costs}["flops"] == 64 * FLOPS_OF_AN_IMAGE
    assert "block/conv/Conv" in explain(*model[:2], "batch=640", "--diff", "old.json")[1]
    assert "#SBATCH --cpus-per-task=3" in explain(*model, "--format", "slurm", "--threads", "3")[1]
    assert explain(*model, "--max-memory", "10MB")[0] == 1
    assert explain(*model, "--max-memory", "10GB")[0] == 0


def test_another_machine_scales_the_rates():
    path, usual = saved(NETWORK, WEIGHTS), Machine(threads=1, memory=1e10)
    slow = usual._replace(rates={pace: rate / 10 for pace, rate in usual.rates.items()})
    plans = [
        explain_onnx(path, {"batch": 16}, machine=save_profile(machine, "node.json"))
        for machine in (usual, slow)
    ]
    assert plans[1].seconds == pytest.approx(10 * plans[0].seconds, rel=0.1)


@pytest.mark.slow
def test_rates_are_kept_and_a_damaged_file_of_them_is_replaced(explain):
    model = [saved(NETWORK, WEIGHTS), "--shape", "batch=1"]
    first = explain(*model)[1]
    assert explain(*model) == (0, first, "")
    with open(path := os.path.join(os.environ["FORETELL_CACHE_DIR"], "onnxruntime.json")) as file:
        fields = json.load(file)
    fields["kernels"]["product"]["steps"] = 0
    with open(path, "w") as file:
        json.dump(fields, file)
    status, _, err = explain(*model)
    assert (status, "timing ONNX Runtime" in err) == (0, True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data[:-2000], "is damaged.*runs to byte"),
        (lambda data: b"", "it has no graph"),
        (lambda data: b"<html>" + data, "is not an ONNX model"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, change, cause):
    path = tmp_path / saved(NETWORK, WEIGHTS)
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(ForetellError, match=cause):
        explain_onnx(path, {"batch": 1})


def test_damaged_models_are_used_or_refused(tmp_path):
    path = tmp_path / saved(NETWORK, WEIGHTS)
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        tensor.ClearField("raw_data")
    data = model.SerializeToString()

    def trial(chance):
        at = chance.randrange(len(data))
        changed = data[:at] + chance.randbytes(1) + data[at + 1 :]
        path.write_bytes(damaged_bytes(data, chance) if chance.random() < 0.2 else changed)
        try:
            report = explain_onnx(path, {"batch": 2})._formatted("json")
        except ForetellError as error:
            report = error.message
        assert "m.onnx" in report or "--shape" in report

    search(trial, 300)
