"""Which kernels a program on arrays gets, what they may overwrite, and how they are reported."""

import json
import subprocess
import sys

import numpy as np
import pytest

import foretell as ft
from foretell.backends.cpu.nests import launch
from foretell.backends.cpu.pool import POOL
from foretell.kernels.loops import launches
from foretell.kernels.loops.nest import UnfitError
from tests.support.processes import python

RANDOM = np.random.default_rng(0)
CUBE = RANDOM.random((40, 50, 70), np.float32)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def layer_norm(x):
    centered = x - x.mean(-1, keepdims=True)
    return centered / np.sqrt((centered**2).mean(-1, keepdims=True) + 1e-5)


def forces(x):
    points = x[:, :, :3].reshape(-1, 3)[:300]
    apart = points[None] - points[:, None]
    return (apart / ((apart**2).sum(-1, keepdims=True) + 0.1) ** 1.5).sum(1)


def weighted(x):
    apart = x[:, None, :3, 0] - x[None, :, :3, 1]
    return np.einsum("ij,ijk->ik", np.exp(-(apart**2).sum(-1)), apart)


def periodic(x):
    return sum(np.roll(x, shift, axis) for axis in range(3) for shift in (1, -1)) - 6 * x


def padded(x):
    wide = np.pad(x, 1)
    return wide[2:, 1:-1, 1:-1] + wide[1:-1, :-2, 1:-1] + wide[1:-1, 1:-1, 2:]


def relaxed(x):
    new = x.copy()
    new[1:-1, 1:-1] = (x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2]) / 4
    return new


def moments(x):
    return x.sum(), (x * x).sum(), abs(x - 0.5).max()


def rotated(x):
    return np.tanh(x[..., :3] @ x[0, :3, :3])


def looked_up(x):
    return np.exp(x[(x[:, :, 0] * 39).astype(np.int32), 3]).sum(-1)


def steps_of(function, *arguments, **settings):
    """The opcodes of the plan, but for those that move no element here."""
    text = str(ft.jit(function, **settings).explain(*arguments, level="runtime"))
    opcodes = [line.split()[1] for line in text.splitlines() if line.lstrip("-").startswith("CP ")]
    idle = ("rmvar", "mvvar", "np.view", "np.reshape", "np.ascontiguousarray")
    return [x for x in opcodes if x not in idle]


@pytest.mark.parametrize(
    "function",
    [softmax, layer_norm, forces, weighted, periodic, padded, relaxed, moments, rotated, looked_up],
)
def test_a_whole_function_is_one_kernel(function):
    large = ft.placeholder((400, 500, 700), np.float32)
    assert steps_of(function, large, fusion="always") == ["spoof"]
    actual = ft.jit(function, fusion="always", verify=True)(CUBE)
    np.testing.assert_allclose(actual, function(CUBE), 1e-4, 1e-4, strict=True)


def test_cost_and_settings_decide():
    large = ft.placeholder((400, 500, 700), np.float32)
    assert steps_of(softmax, large) == ["spoof"]
    assert "spoof" not in steps_of(softmax, CUBE[:2, :3, :4].copy())
    assert "spoof" not in steps_of(softmax, large, fusion="never")
    assert "spoof" not in steps_of(softmax, large, disable=["array-fusion"])


def test_what_would_be_computed_again_and_again_is_stored():
    def centered(x):
        return x - x.mean(0)

    def twice(x):
        return periodic(periodic(x))

    for function in (centered, twice):
        assert steps_of(function, CUBE, fusion="always") == ["spoof"] * 2


def test_a_line_of_exponentials_is_computed_once():
    code = str(ft.jit(softmax, fusion="always").explain(CUBE, level="codegen"))
    assert code.count("define void") == 1
    # Its polynomial starts with a test for underflow: once for whole vectors, once for the rest.
    assert code.count("splat (float 0xC05A000000000000)") == 2


def test_a_large_product_stays_with_blas():
    assert "np.matmul" in steps_of(lambda x: x @ x.swapaxes(1, 2) + 1, CUBE, fusion="always")


@pytest.mark.parametrize("stacks", [((3, 1), (1, 5)), ((40,), ()), ((), (2, 7, 3))])
def test_a_stack_of_products_is_shared_out_among_threads(stacks, monkeypatch):
    calls, run = [], POOL.run
    monkeypatch.setattr(POOL, "run", lambda *x: calls.append(x) or run(*x))
    x = RANDOM.integers(-9, 9, (*stacks[0], 200, 130)).astype(np.float32)
    y = RANDOM.integers(-9, 9, (*stacks[1], 170, 130)).astype(np.float32).swapaxes(-1, -2)
    actual = (ft.asarray(x) @ ft.asarray(y)).compute(threads=3, disable=["stack-as-one-product"])
    np.testing.assert_array_equal(actual, x @ y, strict=True)
    assert [threads for _, threads in calls] == [3]


def test_a_value_equals_its_own_extreme():
    def is_extreme(x):
        y = np.exp(np.sin(x)).sum(-1)
        return (y == y.max()).sum(), (y == y.min(0)).sum()

    assert ft.jit(is_extreme, fusion="always")(CUBE) == (1, 50)


def test_float32_is_forecast_at_half_of_float64():
    def plan(dtype, rows=4000):
        elements = ft.placeholder((rows, 500, 700), dtype)
        return ft.jit(softmax, memory="200GB").explain(elements)

    narrow, wide = plan(np.float32), plan(np.float64)
    assert 0.45 < narrow.peak_bytes / wide.peak_bytes < 0.55
    assert 0.45 < narrow.seconds / wide.seconds < 0.65
    assert narrow.peak_bytes < 2.1 * 4 * 4000 * 500 * 700


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is measured as Linux counts it")
@pytest.mark.parametrize(
    "expression", ["np.exp(x - x.max(2, keepdims=True))", "np.roll(x, 1, 0) * x"]
)
def test_the_peak_is_as_forecast(expression, tmp_path):
    np.save(path := tmp_path / "x.npy", np.ones((200, 400, 400), np.float32))
    code = f"""
import numpy as np, foretell as ft
x = ft.read({str(path)!r})
y = {expression}
del x
plan = ft.explain(y, fusion="always")
print(plan.peak_bytes, plan.peak_bytes_bound, y.compute(fusion="always").size, sep="\\n")
"""
    run = python("-c", code)
    expected, bound, _ = run.numbers
    assert 0.85 * expected < run.peak_bytes < min(1.15 * expected, bound)


def test_a_result_takes_the_memory_of_a_spent_operand(monkeypatch):
    made, new_result = [], launch._new_result
    monkeypatch.setattr(launch, "_new_result", lambda *x: made.append(x) or new_result(*x))
    for function, fresh in ((softmax, 0), (layer_norm, 0), (periodic, 1), (relaxed, 1)):
        made.clear()
        actual = function(np.sort(ft.asarray(CUBE), 2)).compute(fusion="always")
        np.testing.assert_allclose(actual, function(np.sort(CUBE, 2)), 1e-4, 1e-4)
        assert len(made) == fresh, function


def test_one_nest_serves_other_sizes():
    ft.jit(periodic, fusion="always")(CUBE)
    before = launch._compiled.cache_info().misses
    other = RANDOM.random((33, 61, 90), np.float32)
    np.testing.assert_array_equal(ft.jit(periodic, fusion="always")(other), periodic(other))
    assert launch._compiled.cache_info().misses == before


def test_a_result_follows_the_order_of_its_operand():
    turned = np.asfortranarray(CUBE)
    assert ft.jit(lambda x: x * x + 1, fusion="always")(turned).flags.f_contiguous


@pytest.mark.parametrize("index", [40, -41, 2**40])
def test_an_index_out_of_bounds_is_numpys_error_on_its_own_line(index):
    picks = np.zeros((1, 9, 33), np.int64)
    picks[0, -1, -1] = index
    picked = ft.asarray(CUBE)[ft.asarray(picks) + 0, 0, 0]
    doubled = picked * 2
    with pytest.raises(IndexError, match=f"index {index} is out of bounds") as raised:
        doubled.compute(fusion="always")
    assert "picked = " in raised.value.location.text


def test_an_access_beyond_its_array_never_runs(monkeypatch):
    def shifted(boxes, *others):
        found = tabled(boxes, *others)
        return found._replace(offsets=found.offsets + 4)

    def refused(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(launches, "tabled", shifted)
            with pytest.raises(UnfitError) as raised:
                launches.launch_of.__wrapped__(*arguments)
        refusals.append(raised.value)
        raise raised.value

    tabled, refusals = launches.tabled, []
    monkeypatch.setattr(launch, "launch_of", refused)
    np.testing.assert_array_equal(ft.jit(layer_norm, fusion="always")(CUBE), layer_norm(CUBE))
    assert refusals


@pytest.mark.parametrize("function", [softmax, moments, periodic, looked_up])
def test_kernels_run_on_blocks_or_leave_that_to_their_operators(function):
    settings = {"fusion": "always", "execution": "streamed", "block_rows": 7, "verify": True}
    np.testing.assert_allclose(ft.jit(function, **settings)(CUBE), function(CUBE), 1e-4, 1e-4)
    text = str(ft.jit(function, **settings).explain(CUBE, level="runtime"))
    assert ("spoof" in text) == (function in (softmax, moments))
    assert "CP spoof" not in text


def test_a_kernel_runs_on_workers(cluster):
    settings = {
        "fusion": "always",
        "execution": "distributed",
        "cluster": cluster,
        "block_rows": 16,
    }
    for function in (softmax, moments):
        compiled = ft.jit(function, **settings)
        text = str(compiled.explain(CUBE, level="runtime"))
        assert "spoof" in text
        assert "CP spoof" not in text
        np.testing.assert_allclose(compiled(CUBE), function(CUBE), 1e-5)


def test_a_kernels_result_is_reused_and_replayed(monkeypatch):
    calls, run = [], launch.NestLauncher._run
    monkeypatch.setattr(launch.NestLauncher, "_run", lambda *x: calls.append(x) or run(*x))
    counts = []
    for scale in (2, 2, 3):
        actual = softmax(ft.asarray(CUBE) * scale).compute(fusion="always", reuse=True)
        np.testing.assert_allclose(actual, softmax(CUBE * scale), 1e-5)
        counts.append(len(calls))
    assert counts == [1, 1, 2]
    trace = periodic(ft.asarray(CUBE)).lineage()
    replayed = ft.replay(trace, settings=ft.Settings(fusion="always"))
    np.testing.assert_array_equal(replayed, periodic(CUBE))
    assert len(calls) == 3


def test_planning_a_program_on_matrices_loads_none_of_this():
    script = "X = rand(rows=500, cols=500, seed=1); print(sum(exp(X) * X))"
    code = (
        f"import sys, foretell as ft; ft.compile({script!r}, fusion='always').explain();"
        "print([x for x in sys.modules if '.loops.' in x or '.nests' in x or '.arrays' in x])"
    )
    printed = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert printed.stdout.splitlines()[-1] == "[]"


def test_every_report_shows_a_kernel():
    compiled = ft.jit(softmax, fusion="always")
    expected = {
        "hops": "spoof(nest)",
        "runtime": "spoof LLVM",
        "recompile_hops": "spoof(nest)",
        "recompile_runtime": "spoof LLVM",
        "codegen": "np.reduce['maximum', '2', 'float32', TRUE] (0) [40 x 50 x 1 float32 array]",
    }
    for level, text in expected.items():
        assert text in str(compiled.explain(CUBE, level=level))
    assert "define void @nest" in str(compiled.explain(CUBE, level="codegen"))
    plan = compiled.explain(CUBE, analyze=True)
    assert "fused over 40 x 50 x 70 float32" in plan.to_text(200)
    assert "array-fusion" in json.dumps(json.loads(plan.to_json()))
    assert "spoof nest" in plan.to_dot()
    assert "fused over" in plan.to_html()
    assert any("spoof" in node.name for node in plan.cost_graph().nodes)
