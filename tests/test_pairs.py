"""Features two at a time. Each pair gives the reference result, or is refused with a reason."""

import json
import os
import re
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

import foretell as ft
from foretell.cli.commands import run_command
from foretell.frontends.scripts.sandbox import missing_support
from tests.support.gpus import needs_gpu
from tests.support.sites import federated_call

X = np.random.default_rng(0).random((90, 4))
WORK = """
moments = function(Matrix[Double] A, Integer k) return (Matrix[Double] M) {
  while (FALSE) {}
  M = t(A) %*% (A ^ k / rowSums(A))
}
R = matrix(0, 3, 1)
parfor (i in 1:3) R[i, 1] = sum(moments(X[, 1:(i + 1)], i)) + sum(moments(X, 2))
write(R, $out)
"""
FEATURES = {
    "fused": {"fusion": "always"},
    "unoptimized": {"optimize": False},
    "traced": {"lineage": True},
    "reusing": {"reuse": True},
    "streamed": {"execution": "streamed", "block_rows": 40},
    "distributed": {"execution": "distributed", "block_rows": 40},
    "federated": {},
    "analyzed": {},
    "gpu": {"gpu": "force"},
}
PAIRS = [x for x in combinations(FEATURES, 2) if x != ("streamed", "distributed")]


def expected():
    def total(A, k):
        return (A.T @ (A**k / A.sum(axis=1, keepdims=True))).sum()

    return [[total(X[:, : i + 1], i) + total(X, 2)] for i in (1, 2, 3)]


def check(pair, request, folder):
    settings = FEATURES[pair[0]] | FEATURES[pair[1]]
    if "distributed" in pair:
        settings["cluster"] = request.getfixturevalue("cluster")
    np.save(folder / "x.npy", X)
    source = f'read("{folder / "x.npy"}")'
    if "federated" in pair:
        source = federated_call(request.getfixturevalue("sites"), "sums/pairs.npy", X)
    program = ft.compile(f"X = {source}{WORK}", args={"out": str(folder / "r.npy")}, **settings)
    if "analyzed" in pair:
        plan = program.explain(analyze=True)
        assert json.loads(plan.to_json())["actual"]["seconds"] > 0
        assert "measured" in plan.to_text()
        assert len(plan.cost_graph().nodes) > 5
        assert "moments" in plan.to_html()
    else:
        program.run()
    np.testing.assert_allclose(np.load(folder / "r.npy"), expected(), rtol=1e-12)
    if pair == ("traced", "federated"):
        with pytest.raises(ft.ForetellError, match="federated"):
            ft.replay(folder / "r.npy.lineage")
    elif "traced" in pair:
        np.testing.assert_allclose(ft.replay(folder / "r.npy.lineage"), expected(), rtol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("pair", [x for x in PAIRS if "gpu" not in x], ids="-".join)
def test_a_pair_works(pair, request, tmp_path):
    check(pair, request, tmp_path)


@needs_gpu
@pytest.mark.parametrize("pair", [x for x in PAIRS if "gpu" in x], ids="-".join)
def test_a_pair_works_on_a_gpu(pair, request, tmp_path):
    if "distributed" in pair:
        pytest.importorskip("distributed")
    check(pair, request, tmp_path)


def test_jit_holds_to_a_small_budget():
    @ft.jit(memory="150MB")
    def closest(points):
        return np.sqrt(np.abs(points @ points.T)).sum(axis=0)

    points = np.random.default_rng(0).random((6000, 3))  # whose products take 288 MB
    assert closest.explain(points).peak_bytes <= 150e6
    some = np.sqrt(points @ points[:50].T).sum(axis=0)
    np.testing.assert_allclose(closest(points)[:50], some, rtol=1e-12)


def test_a_large_library_algorithm_has_a_report():
    pytest.importorskip("systemds")
    inputs = {"X": X, "y": X @ np.ones((4, 1))}
    plan = ft.compile("B = glm(X=X, Y=y)", inputs=inputs, outputs="B").explain(analyze=True)
    assert "glm" in plan.to_html()
    assert len(plan.cost_graph().nodes) > 200


def volume_statistics(V):
    centred = V - V.mean(axis=0)
    lengths = np.sqrt((centred * centred).sum(axis=(1, 2)))
    return lengths, np.cumsum(V, axis=0)[-1], (V[1:] - V[:-1]).max(axis=0)


@pytest.mark.parametrize("where", ["streamed in blocks", "on 2 workers"])
def test_a_float32_volume_is_computed_in_blocks(where, request, tmp_path):
    if "workers" in where:
        cluster = request.getfixturevalue("cluster")
        settings, side = {"execution": "distributed", "cluster": cluster, "block_rows": 120}, 8
    else:
        settings, side = {"memory": "80MB"}, 200  # a volume of 64 MB, and its centred copy
    V = np.random.default_rng(0).random((400, side, side), np.float32)
    np.save(tmp_path / "v.npy", V)
    lazy = volume_statistics(ft.read(tmp_path / "v.npy"))
    plan = ft.explain(*lazy, **settings)
    assert where in str(plan)
    assert "workers" in where or plan.peak_bytes < 80e6
    for result, wanted in zip(ft.compute(*lazy, **settings), volume_statistics(V), strict=True):
        assert result.dtype == np.float32
        np.testing.assert_allclose(result, wanted, rtol=1e-5)


def smoothed(x, sweeps):
    x = x.copy()
    for _ in range(sweeps):
        for i in range(1, len(x) - 1):
            if x[i] > 0.5:
                x[i] = (x[i - 1] + x[i + 1]) / 2
    return x


@pytest.mark.parametrize("setting", ["lineage", "reuse"])
def test_captured_loops_work_with_lineage_and_reuse(setting):
    jitted = ft.jit(smoothed, **{setting: True})
    for x in (X[:, 0].copy(), X[:, 0].copy(), X[:, 1].copy()):
        np.testing.assert_allclose(jitted(x, 3), smoothed(x, 3), rtol=1e-12)
    assert json.loads(jitted.explain(x, 3).to_json())["forecast"]["left_to_python"] == []


def test_the_trace_of_a_loop_in_a_jitted_function_is_replayed(tmp_path):
    @ft.jit
    def relaxed(x):
        for step in range(4):
            x = (x + np.roll(x, step)) / 2
        return x

    x = X[:, 0].copy()
    relaxed(ft.asarray(x)).lineage().save(tmp_path / "x.lineage")
    np.testing.assert_allclose(ft.replay(tmp_path / "x.lineage", [x]).ravel(), relaxed(x))


@pytest.fixture
def report_of(tmp_path, monkeypatch, capsys):
    """For commands that run code in the sandbox."""
    if missing_support() and not os.environ.get("CI"):
        pytest.skip(missing_support())
    monkeypatch.chdir(tmp_path)

    def explain(command):
        assert run_command(["explain", *command.split()]) == 0
        return capsys.readouterr().out

    return explain


def test_a_pilot_here_settles_a_loop_on_a_cluster(cluster, report_of):
    Path("job.dml").write_text(
        "X = rand(rows=$n, cols=20, seed=1)\nwhile (max(X) > 0.01) X = X / 2\nprint(sum(X))"
    )
    options = f"--exec distributed --cluster {cluster} --analyze --format json"
    plan = json.loads(report_of(f"job.dml n=20000 --pilot n=2000 {options}"))
    assert "line 2: the loop runs 7 iterations, as in the pilot" in plan["forecast"]["assumptions"]
    assert plan["machine"]["cluster"]["workers"] == 2
    assert plan["forecast"]["tasks"] > 7
    assert plan["actual"]["seconds"] > 0


def test_a_diff_follows_the_lines_of_an_edited_python_script(report_of):
    lines = ["import numpy as np", "x = np.ones((20_000, 20_000))", "print((x * x).sum())"]
    Path("job.py").write_text("\n".join(lines))
    report_of("job.py -o old.json")
    Path("job.py").write_text("\n".join([*lines[:2], "", "print(np.vdot(x, x))"]))
    changes = report_of("job.py --diff old.json")
    assert "peak memory 6.4 GB → 3.2 GB" in changes
    assert re.search(r"\n- +3  print\(\(x \* x\)", changes)
    assert re.search(r"\n\+ +4  print\(np.vdot", changes)
    assert "np.ones" not in changes
