"""Placement on a GPU that is only described."""

import json
import random
from importlib.resources import files
from itertools import product

import jsonschema
import numpy as np
import pytest

import foretell as ft
from foretell.cost.gpu import CARDS
from foretell.cost.machine import Machine
from foretell.planner.placement.flow import Flow, FlowNode
from foretell.planner.placement.options import Platforms
from foretell.planner.placement.search import Search
from foretell.runtime.instructions import instructions_of
from foretell.runtime.placement import Home, Reason
from tests.support.placed import planned

SCHEMA = files("foretell.reports") / "json_plan.schema.json"
WITH_GPU = Machine(threads=8, memory=200e9, gpu=CARDS["a100"])
FROM_THE_CPU = 'X = rand(rows=2e6, cols=100, pdf="normal", seed=1)\n'
DESCENT = """w = matrix(0, ncol(X), 1)
for (i in 1:100) w = w - 1e-9 * t(X) %*% (X %*% w - 1)
print(sum(w))"""


def steps(text, machine=WITH_GPU, gpu=True, **settings):
    return list(instructions_of(planned(text, machine, gpu=gpu, **settings).plan))


def runs_at(step):
    return step.placement.runs_at if step.placement else Home.LOCAL


def large_moves(plan):
    moves = [x for x in plan if x.opcode in ("<upload>", "<download>")]
    return [x for x in moves if x.results[0].info.bytes > 1e6]


def test_a_loop_runs_there_and_its_data_is_sent_once():
    plan = steps(FROM_THE_CPU + DESCENT)
    assert [runs_at(x) for x in plan if x.fusion] == [Home.GPU]
    (upload,) = large_moves(plan)
    assert (upload.opcode, upload.operands[0].name) == ("<upload>", "X")
    assert upload.placement.is_once
    assert upload.placement.moved_bytes == 1.6e9


def test_one_quick_pass_does_not_pay_for_the_transfer():
    plan = steps(FROM_THE_CPU + "print(sum(X))", fusion="always")
    assert {runs_at(x) for x in plan} == {Home.LOCAL}
    (total,) = [x.placement for x in plan if x.fusion]
    here, there = (x for x in total.candidates if x.runs_at is not Home.DISK)
    assert (here.rejection, there.rejection) == (None, "costs more")
    assert there.compute_seconds < here.compute_seconds < there.transfer_seconds


def test_what_is_made_there_is_never_moved():
    plan = steps("X = rand(rows=2e6, cols=100, seed=1)\n" + DESCENT)
    assert runs_at(plan[0]) is Home.GPU
    assert not large_moves(plan)


def test_a_large_matrix_that_a_loop_changes_stays_there():
    plan = steps(FROM_THE_CPU + "for (i in 1:50) X = tanh(X) + i\nprint(sum(X))")
    assert [x.placement.is_once for x in large_moves(plan)] == [True]


def test_a_step_with_no_form_there_fetches_its_operand():
    text = "X = rand(rows=2e6, cols=100, seed=1)\nprint(median(rowSums(exp(X))))"
    plan = steps(text)
    (download,) = large_moves(plan)
    assert (download.opcode, download.placement.moved_bytes) == ("<download>", 1.6e7)
    assert plan[plan.index(download) + 1].placement.reason is Reason.NO_GPU_FORM


@pytest.mark.parametrize("mode", [True, "force"])
def test_what_does_not_fit_runs_on_the_cpu(mode):
    small = WITH_GPU._replace(gpu=CARDS["a100"]._replace(budget=1e9))
    plan = steps(FROM_THE_CPU + DESCENT, small, mode)
    assert [x.placement.reason for x in plan if x.fusion] == [Reason.GPU_MEMORY]
    assert all(x.placement.gpu_bytes <= 1e9 for x in plan if runs_at(x) is Home.GPU)


def test_small_work_stays_here_and_its_loop_stays_native_unless_forced():
    text = "X = matrix(1, 5, 5)\nfor (i in 1:100000) X = X %*% X / 5\nprint(sum(X))"
    plan = planned(text, WITH_GPU, gpu=True).plan
    assert not any(x.placement for x in instructions_of(plan))
    assert any(getattr(block, "native", None) for block in plan.blocks())
    assert Home.GPU in {runs_at(x) for x in steps(text, gpu="force")}


def test_a_card_that_is_slow_at_float64_is_not_given_a_large_product():
    text = 'X = rand(rows=8000, cols=8000, pdf="normal", seed=1)\nprint(median((X %*% X)[, 1]))'
    for card, expected in (("h100", Home.GPU), ("t4", Home.LOCAL)):
        plan = steps(text, Machine(32, memory=200e9, gpu=CARDS[card]), disable="rewrites")
        assert [runs_at(x) for x in plan if x.opcode == "%*%"] == [expected]


def test_sparse_products_have_a_form_unless_zeros_must_meet_infinities():
    text = """G = rand(rows=1e6, cols=1e6, sparsity=2e-5, seed=1)
    p = matrix(1, 1e6, 1)
    for (i in 1:200) p = G %*% p
    print(sum(p))"""
    for strict_math, expected in ((False, Home.GPU), (True, Home.LOCAL)):
        plan = steps(text, strict_math=strict_math)
        assert [runs_at(x) for x in plan if x.fusion or x.opcode == "%*%"] == [expected]


@pytest.mark.parametrize("fusion", ["never", "always"])
@pytest.mark.parametrize("product", ["G %*% H", "t(G) %*% G", "G %*% t(H)", "t(G) %*% (H %*% G)"])
def test_a_product_of_two_sparse_matrices_stays_on_the_cpu(product, fusion):
    text = f"""G = rand(rows=1e5, cols=1e5, sparsity=1e-4, seed=1)
    H = rand(rows=1e5, cols=1e5, sparsity=1e-4, seed=2)
    write({product}, "unused")"""
    assert {runs_at(x) for x in steps(text, gpu="force", fusion=fusion)} == {Home.LOCAL}


def test_no_rounded_value_is_computed_twice():
    text = FROM_THE_CPU + "E = exp(X)\nprint(sum(E == max(E)))"
    kernels = [x.fusion.cplan for x in steps(text) if x.fusion]
    assert sum(node.op == "exp" for cplan in kernels for node in cplan.nodes) == 1


FORMS = ["{a} + {b}", "exp({a})", "{a} %*% (t({b}) %*% {b})", "{a} * median({b}[, 1])"]


def seconds_at(homes, flow, options, platforms):
    """With each step at the given site, and each matrix moved when a step first needs it."""
    copies, seconds = {}, 0.0
    for step, offered, where in zip(flow.events, options, homes, strict=True):
        (option,) = [x for x in offered if x.runs_at is where and not any(x.keeping)]
        seconds += option.weight + option.once_seconds
        for value in {x for x in step.operands if x is not None and where not in copies[x]}:
            move = platforms.gpu.scattering if where is Home.GPU else platforms.gpu.collecting
            seconds += move(flow.infos[value]).seconds
            copies[value].add(where)
        copies |= {x: {where} for x in step.results}
    return seconds


@pytest.mark.parametrize("seed", range(15))
def test_the_search_finds_what_trying_every_way_finds(seed):
    chance = random.Random(seed)
    rows, pdf = chance.choice([2e3, 2e4, 2e5, 2e6]), chance.choice(["normal", "uniform"])
    lines = [f'V0 = rand(rows={rows}, cols=100, pdf="{pdf}", seed=1)']
    for at in (1, 2, 3):
        lines.append(f"V{at} = " + chance.choice(FORMS).format(a=f"V{at - 1}", b=f"V{at // 2}"))
    plan = planned("\n".join([*lines, "print(max(V3))"]), Machine(8, memory=1e15), fusion="never")
    flow, platforms = Flow(plan.plan, {}, {}), Platforms(WITH_GPU, ft.Settings(gpu=True))
    flow_steps = [x for x in flow.events if isinstance(x, FlowNode) and x.has_matrices]
    search = Search(flow, platforms)
    found = search.best().seconds
    offered = [x.given((Home.LOCAL,) * len(x.step.operands)) for x in search.options if x]
    flow.events = flow_steps
    every = product(*[{x.runs_at for x in options} - {Home.DISK} for options in offered])
    assert found == pytest.approx(min(seconds_at(x, flow, offered, platforms) for x in every))


def profile(tmp_path, gpu):
    path = tmp_path / "machine.json"
    path.write_text(json.dumps({"foretell_profile": 1, "threads": 8, "memory": 2e11, "gpu": gpu}))
    return path


def explained(tmp_path, card, text=FROM_THE_CPU + DESCENT, level="plan", **settings):
    settings = {"gpu": True, "machine": profile(tmp_path, card), **settings}
    return ft.compile(text, **settings).explain(level)


def test_the_report_says_whether_it_pays_and_where_the_figures_come_from(tmp_path):
    plan = explained(tmp_path, {"card": "h100"})
    assert "gpu: H100 SXM (data-sheet figures, not measured); 1.6 GB at peak" in plan.to_text()
    assert "1.6 GB moved; it pays" in plan.to_text()
    figures = json.loads(plan.to_json())
    jsonschema.validate(figures, json.loads(SCHEMA.read_text()))
    without = explained(tmp_path, {"card": "h100"}, gpu=False)
    assert figures["forecast"]["gpu"]["seconds_without"] == without.seconds > plan.seconds
    assert figures["forecast"]["gpu"]["moved_bytes"] == pytest.approx(1.6e9, rel=1e-3)
    assert figures["counts"]["gpu"] >= 2
    assert "gpu:" not in without.to_text()
    small = explained(tmp_path, {"card": "h100"}, "print(sum(matrix(1, 9, 9)))").to_text()
    assert "unused, because no step would be faster; it does not pay" in small


def test_a_profile_can_describe_any_card(tmp_path):
    card = {"name": "<b>X9", "memory": 8e9, "bandwidth": 5e11, "flops": 1e12}
    plan = explained(tmp_path, card)
    assert "gpu: <b>X9 (as the profile describes it)" in plan.to_text()
    plan.save(tmp_path / "report.html")
    assert "<b>X9" not in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("gpu", "message"),
    [
        ({"card": "voodoo"}, '"gpu.card" must be one of a100'),
        ({"card": ["a100"]}, '"gpu.card" must be one of a100'),
        ({"memory": 1e9, "flops": 1e12}, '"gpu" has no "bandwidth"'),
        ({"card": "t4", "bandwidth": "fast"}, '"gpu.bandwidth" must be a positive number'),
        ("a100", '"gpu" must be an object'),
    ],
)
def test_a_bad_description_is_refused_by_name(tmp_path, gpu, message):
    with pytest.raises(ft.UsageError, match=message):
        explained(tmp_path, gpu)


def test_the_gpu_is_a_device_in_each_view(tmp_path):
    card = {"card": "a100"}
    devices = {node.device for node in explained(tmp_path, card).cost_graph().nodes}
    assert {x.rpartition("/")[2] for x in devices} == {"device:CPU:0", "device:GPU:0"}
    runtime = explained(tmp_path, card, level="runtime").to_text()
    assert "GPU h2d X.MATRIX.FP64 X@gpu.MATRIX.FP64" in runtime
    assert "GPU spoof CUDA" in runtime
    assert "__global__" in explained(tmp_path, card, level="codegen").to_text()


def on_arrays(result, level="plan", card="a100"):
    return result.explain(level, gpu=card, memory="200GB")


def layers(dtype, count=40):
    x = ft.placeholder((64, 4000, 512), dtype)
    weights = ft.placeholder((512, 512), dtype)
    for _ in range(count):
        x = np.tanh(x @ weights)
    return x.sum((1, 2))


@pytest.mark.slow
def test_arrays_are_sized_moved_and_priced_in_their_own_dtype():
    narrow, wide = (json.loads(on_arrays(layers(x)).to_json()) for x in ("float32", "float64"))
    size = 64 * 4000 * 512 * 4
    assert narrow["forecast"]["gpu"]["moved_bytes"] == pytest.approx(size, rel=0.01)
    for figure in ("moved_bytes", "peak_bytes"):
        ratio = wide["forecast"]["gpu"][figure] / narrow["forecast"]["gpu"][figure]
        assert ratio == pytest.approx(2, rel=0.01)
    narrow, wide = (on_arrays(layers(x), card="t4").seconds for x in ("float32", "float64"))
    assert wide > 4 * narrow


def test_a_view_of_an_array_takes_no_memory_there():
    x = ft.placeholder((64, 2000, 2000), "float32")
    plan = np.sort(x.transpose(0, 2, 1)[:, None, ::2][:1], 1)
    figures = json.loads(plan.explain(gpu="force", memory="200GB", fusion="never").to_json())
    assert figures["forecast"]["gpu"]["peak_bytes"] == pytest.approx(x.nbytes, rel=0.1)


def test_an_array_plan_shows_its_cuda_c():
    assert "float32(tanh(" in str(on_arrays(layers("float32", 3) * 2, "codegen", "force"))
