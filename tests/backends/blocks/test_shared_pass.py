"""Totals of the same blocks come from one pass, and are those of separate passes."""

import numpy as np
import pytest
import scipy.sparse as sp

import foretell as ft
from foretell.backends.blocks.disk import StreamingStore
from tests.support.operators import assert_same

NORMAL = "a = t(X) %*% X\nb = t(X) %*% y\n"
PROGRAMS = {
    "normal-equations": NORMAL,
    "aggregates": "a = colMaxs(X) + colMeans(X)\nb = min(X) + sum(X * y) + sum(t(X) %*% X)",
    "second-needs-first": "a = t(X) %*% y\nb = t(X) %*% (X %*% a)",
    "overwritten": NORMAL + "y[2, 1] = 7\na = a + t(X) %*% y",
    "loop": "a = 0; b = 0\nfor (i in 1:3) { y = y + a; a = max(t(X) %*% y) / 99; b = b + mean(X) }",
}


def run(text, is_sparse=False, **settings):
    rng = np.random.default_rng(0)
    elements = rng.random((20, 4)) * (rng.random((20, 4)) < 0.3)
    inputs = {"X": sp.csr_array(elements) if is_sparse else elements, "y": rng.random((20, 1))}
    return ft.compile(text, inputs=inputs, outputs=["a", "b"], **settings).run()


@pytest.fixture
def passes(monkeypatch):
    seen, original = [], StreamingStore.run

    def counted(store, tasks, outputs):
        seen.append(list(outputs))
        return original(store, tasks, outputs)

    monkeypatch.setattr(StreamingStore, "run", counted)
    return seen


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("fusion", ["never", "always"])
@pytest.mark.parametrize("text", PROGRAMS.values(), ids=PROGRAMS)
def test_the_results_stay(text, fusion, is_sparse):
    actual = run(text, is_sparse, execution="streamed", block_rows=3, fusion=fusion)
    for name, expected in run(text, optimize=False).items():
        assert_same(actual[name], expected, 1e-12)


def test_on_workers(cluster):
    actual = run(NORMAL, execution="distributed", cluster=cluster, block_rows=7)
    for name, expected in run(NORMAL, optimize=False).items():
        assert_same(actual[name], expected, 1e-12)


def test_the_normal_equations_take_one_pass(passes):
    run(NORMAL, execution="streamed", block_rows=3)
    assert passes == [["+", "+"]]


def test_no_work_moves_across_a_look_at_the_clock(passes):
    run(NORMAL.replace("\n", "\nprint(time())\n", 1), execution="streamed", block_rows=3)
    assert passes == [["+"], ["+"]]
