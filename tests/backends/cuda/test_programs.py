"""Whole DML programs on a GPU or the emulator, and what `--gpu` says where there is none."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp

import foretell as ft
from foretell.cost.gpu_probe import calibrated_gpu
from tests.support.gpus import needs_gpu
from tests.support.operators import as_dense

CHANCE = np.random.default_rng(1)
INPUTS = {
    "X": CHANCE.random((33_000, 12)),
    "Tall": CHANCE.random((400_000, 12)),
    "A": CHANCE.random((30, 30)) + 30 * np.eye(30),
    "S": sp.random_array((2000, 300), density=0.01, format="csr", rng=CHANCE),
}
ON_THE_GPU = [
    "t(X) %*% X",
    "X %*% A[1:12, 1:5]",
    "t(X) %*% X[, 3]",
    "A %*% t(A[1:7, ])",
    "solve(A, A[, 1:2] + 1)",
    "inv(A)",
    "cholesky(A + t(A))",
    "S %*% X[1:300, 1]",
    "S %*% X[1:300, ]",
    "t(S) %*% X[1:2000, ]",
    "t(X[1:2000, 1]) %*% S",
    "rowMeans(t(X)) + rowMins(t(X))",
    "rowIndexMax(round(3 * X)) - rowIndexMin(X / (X > 0.3) * (X > 0.3))",
    "cbind(rbind(A, rev(A)), cumsum(X[1:60, ]))",
    "matrix(A, 10, 90, byrow=FALSE) + matrix(A, 10, 90)",
    "A + diag(diag(A))",
    "diag(A %*% t(A + 1))",
    "seq(10, 1, -0.5) * as.scalar(A[2, 3])",
]
EXACTLY = ["rand(rows=301, cols=703, seed=7)", "rand(rows=3, cols=3, min=-2, max=5, seed=-9)"]
DESCENT = """
w = matrix(0, ncol(Tall), 1)
for (i in 1:300) w = w - (t(Tall) %*% (Tall %*% w - 1)) / nrow(Tall) / 10
R = w
"""


def program(text, **settings):
    used = {name: x for name, x in INPUTS.items() if name in text}
    return ft.compile(text, inputs=used, outputs=["R"], **settings)


def result(text, **settings):
    return as_dense(program(text, **settings).run()["R"])


def measured(text, **settings):
    return json.loads(program(text, **settings).explain(analyze=True).to_json())


def operators(plan):
    return [x for line in plan["lines"] for x in line["operators"]]


def test_each_form_runs_there_and_gives_the_reference_result(device, outcomes):
    def check(expression, fusion):
        text, tolerance = f"R = {expression}", 1e-11 * (expression not in EXACTLY)
        outcomes.clear()
        actual = result(text, gpu="force", fusion=fusion, verify=True)
        assert {has_run for _, has_run in outcomes} == {True}, (expression, outcomes)
        np.testing.assert_allclose(actual, result(text, optimize=False), tolerance, tolerance / 100)

    device.check(partial(check, *x) for x in product(ON_THE_GPU + EXACTLY, ["never", "always"]))


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize(
    "text",
    [
        "R = solve(t(A[1:5, ]) %*% A[1:5, ], A[, 1])",
        "R = inv(cbind(A[, 1:29], A[, 1]))",
        "R = cholesky(A)",
        "R = cholesky(-A - t(A))",
        "R = A[as.scalar(A[1, 1]) + 5, ]",
    ],
)
def test_errors_are_those_of_the_cpu(text):
    with pytest.raises(ft.ScriptError) as expected:
        result(text)
    with pytest.raises(ft.ScriptError) as actual:
        result(text, gpu="force")
    assert str(actual.value) == str(expected.value)


@needs_gpu
def test_each_instruction_is_timed_there():
    steps = operators(measured("R = t(X) %*% exp(X)", gpu="force"))
    assert all(x["actual"]["gpu_seconds"] for x in steps if x["rows"] and x["opcode"] != "h2d")


@needs_gpu
@pytest.mark.parametrize("expression", ["D %*% S", "t(S) %*% t(D)", "D %*% t(S)"])
def test_a_sparse_product_with_over_a_million_dense_rows(expression):
    inputs = {"D": CHANCE.random((1_100_000, 20)), "S": sp.eye_array(20, k=1, format="csr")}
    actual, expected = (
        ft.compile(f"R = {expression}", inputs=inputs, outputs=["R"], **x).run()["R"]
        for x in ({"gpu": "force"}, {"optimize": False})
    )
    np.testing.assert_array_equal(as_dense(actual), as_dense(expected))


@needs_gpu
@pytest.mark.parametrize("fusion", ["never", "always"])
def test_a_product_of_sparse_matrices_with_over_2_to_the_31_terms(fusion):
    text = "Z = rand(rows=50000, cols=5000, sparsity=0.05, seed=1)\nR = colSums(sqrt(t(Z) %*% Z))"
    np.testing.assert_allclose(result(text, gpu="force", fusion=fusion), result(text), rtol=1e-11)


@needs_gpu
def test_the_limit_in_cupys_environment_variable_holds(tmp_path):
    script = tmp_path / "a.dml"
    script.write_text("X = rand(rows=100000, cols=100, seed=1)\nprint(sum(X %*% t(X[1:100, ])))")
    argv = [sys.executable, "-m", "foretell", "explain", script, "--analyze", "--format", "json"]
    argv += ["--output", tmp_path / "plan.json", "--gpu", "force"]
    subprocess.run(argv, env=os.environ | {"CUPY_GPU_MEMORY_LIMIT": "10000000"}, check=True)
    actual = json.loads((tmp_path / "plan.json").read_text())["actual"]
    assert (actual.get("gpu_peak_bytes") or 0) <= 10_000_000


@needs_gpu
def test_a_loop_sends_its_data_once():
    plan = measured(DESCENT, gpu=True)
    assert plan["counts"]["gpu"] > 0
    assert plan["actual"]["gpu_peak_bytes"] == pytest.approx(INPUTS["Tall"].nbytes, rel=0.1)
    assert 0 < plan["actual"]["gpu_seconds"] < plan["actual"]["seconds"]
    np.testing.assert_allclose(result(DESCENT, gpu=True), result(DESCENT), rtol=1e-9)


@needs_gpu
def test_the_budget_holds_where_the_plan_cannot_know_the_sizes():
    text = """
    L = list()
    Y = removeEmpty(target=X, margin="rows")
    for (i in 1:6) L = append(L, Y + i)
    R = Y
    for (i in 1:6) R = R * as.matrix(L[i])
    """
    budget = 3.5 * INPUTS["X"].nbytes
    assert 0 < measured(text, gpu="force", gpu_memory=budget)["actual"]["gpu_peak_bytes"] <= budget
    np.testing.assert_array_equal(result(text, gpu="force", gpu_memory=budget), result(text))


@pytest.mark.usefixtures("device")
def test_a_change_on_one_side_is_not_lost_on_the_other():
    text = """
    B = A + 0; C = B; R = B
    for (i in 1:30) {
      R = R + B %*% C
      B = order(target=B, by=i)
      B[i, i] = i
    }
    """
    for settings in ({}, {"gpu_memory": 20_000}):
        actual = result(text, gpu="force", **settings)
        np.testing.assert_allclose(actual, result(text, optimize=False), rtol=1e-12)


@needs_gpu
def test_a_native_loop_changes_a_matrix_that_is_on_both_sides():
    text = """
    Z = exp(X); W = Z; s = 0
    for (i in 1:nrow(Z)) for (j in 1:ncol(Z)) {
      s = s + as.scalar(Z[i, j])
      Z[i, j] = s
    }
    R = rbind(colSums(Z * Z), colSums(W * W))
    for (i in 1:400) R = R + colSums(tanh(Z / i) * W)
    """
    assert measured(text, gpu=True)["actual"]["gpu_seconds"] > 0
    np.testing.assert_allclose(result(text, gpu=True), result(text), rtol=1e-9)


@needs_gpu
def test_jit_sees_inputs_that_changed_and_serves_threads():
    norm = ft.jit(lambda x: np.sqrt((x * x).sum(axis=1)), gpu="force")

    def check(seed):
        x = np.random.default_rng(seed).random((500, 7))
        for _ in range(20):
            x += 1
            np.testing.assert_allclose(norm(x), np.linalg.norm(x, axis=1), rtol=1e-14)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(4)))


@needs_gpu
def test_calibration_measures_the_card():
    gpu = calibrated_gpu()
    assert gpu.origin == "calibrated"
    assert gpu.bandwidth > gpu.upload_bandwidth > 0


def test_a_run_with_no_device_says_why_and_explain_still_works(tmp_path):
    script = tmp_path / "a.dml"
    script.write_text('print("started")\nprint(sum(rand(rows=10, cols=10)))')

    def foretell(*words):
        env = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
        argv = [sys.executable, "-m", "foretell", *words]
        return subprocess.run(argv, env=env, capture_output=True, text=True, check=False)

    for done in (foretell("run", "--gpu", script), foretell("-f", script, "-gpu", "force")):
        assert (done.returncode, done.stdout) == (1, "")
        assert done.stderr.startswith("foretell: error: cannot run on a GPU: ")
    assert "data-sheet figures" in foretell("explain", script, "--gpu").stdout
