import gc
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import foretell as ft
from foretell.execution import executable
from foretell.frontends.arrays.graph import Graph
from foretell.frontends.arrays.history import DEEPEST_HISTORY
from tests.frontends.arrays.agreement import assert_like

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(60, 4)), RNG.normal(size=60)


@pytest.fixture
def compilations(monkeypatch):
    made, real = [], executable.compile_program
    monkeypatch.setattr(
        executable, "compile_program", lambda *x, **options: made.append(x) or real(*x, **options)
    )
    return made


def descend(x, iterations, watch):
    w, losses = np.zeros(4), []
    for i in range(iterations):
        rows = slice(i % 6 * 10, i % 6 * 10 + 10)
        residual = x[rows] @ w - Y[rows]
        w = w - 0.05 / (1 + i) * (x[rows].T @ residual)
        if watch:
            losses.append(float(residual @ residual))
    return w, losses


@pytest.mark.parametrize("watch", [True, False])
def test_a_python_loop_neither_recompiles_nor_grows(compilations, watch):
    w, losses = descend(ft.asarray(X), 600, watch)
    assert len(compilations) <= 8
    assert len(Graph([w._foretell_term.node]).order) < 10 * DEEPEST_HISTORY
    assert_like([w.compute(), losses], descend(X, 600, watch))


def test_an_array_that_is_held_is_not_computed_unasked():
    tall = ft.asarray(np.ones((10**5, 2)))
    product = tall @ tall.T + 1  # 80 GB
    assert [product[i, i].compute() for i in range(4)] == [3] * 4


@pytest.mark.parametrize(
    "array", [X.copy(), np.asfortranarray(X), sp.csr_array(X), sp.csc_array(X)]
)
def test_asarray_shares_memory(array):
    lazy = ft.asarray(array)[3, 2] * 1
    array[3, 2] = 9
    assert lazy.compute() == 9


def test_a_small_operand_is_taken_as_it_is_then():
    buffer, total = np.zeros(3), ft.asarray(np.zeros(3))
    for i in range(4):
        buffer[:] = i
        total = total + buffer
    assert_like(total.compute(), np.full(3, 6.0))


def test_results_share_memory_with_nothing():
    x = ft.asarray(X)
    doubled = x * 2
    results = [*ft.compute(x, x[:50], doubled, doubled, doubled[1:]), doubled.compute(), X]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(results) for b in results[:i])


def test_a_plan_shows_the_python_line_and_needs_no_data():
    x = ft.placeholder((10**8, 500), sparsity=0.01)
    gradient = x.T @ np.tanh(x @ np.ones(500))
    plan = gradient.explain()
    assert "gradient = x.T @ np.tanh" in str(plan)
    assert "test_evaluation.py (" in str(plan)
    assert 6e9 < plan.peak_bytes < 10e9
    with pytest.raises(ft.NoValueError, match="placeholder"):
        gradient.compute()


def test_files_are_read_and_written(tmp_path):
    path = tmp_path / "x.csv"
    for scale in (1, 2):
        ft.write(ft.asarray(X[: 30 * scale]) * scale, path)
        assert_like((ft.read(path)[:, 1:] + 1).compute(), X[: 30 * scale, 1:] * scale + 1)
    with pytest.raises(ft.ScriptError, match="no such file"):
        ft.read(tmp_path / "y.csv")


def test_a_large_operand_of_which_one_element_has_changed_is_an_error():
    buffer = np.zeros(200_000)
    total = ft.asarray(buffer.copy()) + buffer
    assert total.sum().compute() == 0
    buffer[12_345] = 1
    with pytest.raises(ft.UsageError, match="operand was changed"):
        total.compute()


def test_slices_of_one_matrix_are_told_apart():
    parts = [ft.asarray(X[at : at + 2]) for at in (0, 2, 2, 4, 0)]
    assert len(Graph([x._foretell_term.node for x in parts]).values) == 3
    assert_like(ft.compute(*parts), [X[at : at + 2] for at in (0, 2, 2, 4, 0)])


def test_a_pickle_holds_the_value():
    arrays = ft.asarray(X) > 0, ft.asarray(sp.csr_array(X)) * 2, ft.asarray(Y).sum()
    assert_like(ft.compute(*pickle.loads(pickle.dumps(arrays))), ft.compute(*arrays))


def test_a_method_of_numpys_that_is_missing_says_so():
    lazy = ft.asarray(X)
    assert not hasattr(lazy, "flat")
    with pytest.raises(ft.ForetellError, match=r"does not support \.tobytes; call \.compute"):
        lazy.tobytes()


def fresh_expression(_):
    (ft.asarray(np.ones((60, 60))) @ Y)[3].compute()


def watched_step(w):
    w = (w - 0.001 * np.tanh(w))[::-1]
    float(w.sum())
    return w


def assignment(w):
    w[1:] += 0.001
    return w


@pytest.mark.slow
@pytest.mark.parametrize("iteration", [fresh_expression, watched_step, assignment])
def test_memory_stays_flat_over_many_iterations(iteration):
    """Each iteration makes arrays of 30 kB and several objects, so keeping either would show."""
    w, held = ft.asarray(np.ones(3600)), []
    tracemalloc.start()
    try:
        for _ in range(3):
            for _ in range(300):
                w = iteration(w)
            if w is not None:
                w.sum().compute()
            gc.collect()
            held.append((tracemalloc.get_traced_memory()[0], len(gc.get_objects())))
    finally:
        tracemalloc.stop()
    # A leak shows in every round, and loading the compiler in just one.
    more_bytes, more_objects = np.diff(held, axis=0).min(axis=0)
    assert more_bytes < 300 * 1000
    assert more_objects < 300 * 5
