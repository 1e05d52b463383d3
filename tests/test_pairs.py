"""Features two at a time. Each pair gives the reference result, or is refused with a reason."""

import json
from itertools import combinations

import numpy as np
import pytest

import foretell as ft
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
