"""Several iterations of a loop in one pass: when it is planned, and that it changes no bit."""

import numpy as np
import pytest
import scipy.sparse as sp

import foretell as ft
from foretell.backends.cpu.matrices import MatrixLauncher
from foretell.ir.info import matrix_info
from tests.support.scripts import FUSED, REFERENCE, compiled, fired

PASS = "iteration-batching"
LARGE = {"X": matrix_info(10**6, 20), "y": matrix_info(10**6, 1), "C": matrix_info(40, 20)}
BATCHED = [
    "for (k in 1:37) s = s + sum(abs(X - k / 10) * y)",
    "for (k in seq(3, 0, -0.25)) s = s / 2 + mean(X > k) + max(X * k)",
    "for (k in 1:9) s = s / 2 + colSums(X * (y == k))",
    "for (k in 1:40) s = s / 2 + sum(abs(X - C[k, ]))",
    "for (k in 1:20) s = s / 2 + sum(abs(X - as.scalar(C[k, 1]) * y))",
    "for (j in 1:3) { c = s / 1e6\nfor (k in 1:5) s = s + sum(abs(X * k - c)) }",
    "for (k in 1:18) { s = s + sum(abs(X - k))\nfor (j in 1:k) s = s / 2 + max(X * j) }",
]
NOT_BATCHED = [
    "for (k in 1:9) s = sum(abs(X - s / 1e9 - k))",
    "for (k in 1:9) { s = s + sum(abs(X - k))\nX = X / 2 }",
    "for (k in 1:9) { s = s + sum(abs(X - k)) + time() }",
    "for (k in 1:9) s = s + sum(abs(X - as.scalar(rand(rows=1, cols=1)) * k))",
    "for (k in 1:9) if (s < 5) s = s + sum(abs(X - k))",
    "for (k in 1:9) s = s / 2 + rowSums(abs(X - k))",
    "parfor (k in 1:9) s += sum(abs(X - k))",
]


def inputs(rows, seed=0):
    random = np.random.default_rng(seed)
    labels = random.integers(1, 10, (rows, 1)).astype(float)
    return {"X": random.normal(size=(rows, 20)), "y": labels, "C": random.normal(size=(40, 20))}


def result(loop, given, settings):
    program = ft.compile(f"s = 0\n{loop}", inputs=given, outputs=["s"], settings=settings)
    return program.run(**given)["s"]


@pytest.fixture
def batches(monkeypatch):
    sizes, in_one_pass = [], MatrixLauncher.in_one_pass

    def counted(self, calls):
        sizes.append(len(found := in_one_pass(self, calls)))
        return found

    monkeypatch.setattr(MatrixLauncher, "in_one_pass", counted)
    return sizes


@pytest.mark.parametrize("loop", BATCHED + NOT_BATCHED)
def test_where_it_is_planned(loop):
    plan = compiled(f"s = 0\n{loop}", ["s"], **LARGE)
    assert (PASS in fired(plan)) == (loop in BATCHED)


@pytest.mark.parametrize("rows", [7, 30_011])
@pytest.mark.parametrize("loop", BATCHED)
def test_it_changes_no_bit(loop, rows, batches):
    given = inputs(rows)
    together = result(loop, given, FUSED.replace(threads=2))
    assert max(batches) > 1
    np.testing.assert_array_equal(together, result(loop, given, FUSED.replace(disable={PASS})))
    np.testing.assert_allclose(together, result(loop, given, REFERENCE), rtol=1e-9, atol=1e-9)


def test_an_error_of_a_later_iteration_waits_for_its_turn(capsys, batches):
    loop = "for (k in 35:45) { s = sum(abs(X - as.scalar(C[k, 1])))\nprint(k + (s < 0)) }"
    with pytest.raises(ft.ScriptError, match="41"):
        result(loop, inputs(100), FUSED)
    assert capsys.readouterr().out.split() == [str(k) for k in range(35, 41)]
    assert batches == [6]


def test_operands_that_the_code_cannot_read_take_one_iteration_at_a_time():
    given = inputs(300)
    given["C"] = sp.random_array((40, 20), density=0.05, format="csr", rng=1)
    loop = "for (k in 1:40) s = s / 2 + sum(abs(X - C[k, ]))"
    assert result(loop, given, FUSED) == pytest.approx(result(loop, given, REFERENCE))


def test_a_block_that_is_planned_again_in_the_run(batches):
    loop = """X = removeEmpty(target=X, margin="rows", select=y > 3)
        for (k in 1:9) s = s / 2 + sum(abs(X - k))"""
    given = inputs(500)
    assert result(loop, given, FUSED) == pytest.approx(result(loop, given, REFERENCE))
    assert batches == [9]
