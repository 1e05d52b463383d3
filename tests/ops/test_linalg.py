import numpy as np
import pytest
import scipy.sparse as sp

from foretell.errors import ScriptError
from foretell.ops.linalg.solvers import solve
from tests.support.operators import assert_same, matrix, run, run_in_both_formats

RANDOM = np.random.default_rng(0)
SQUARE, TALL = RANDOM.normal(size=(5, 5)), RANDOM.normal(size=(7, 3))
DEFINITE = SQUARE @ SQUARE.T + np.eye(5)
NEARLY_SINGULAR = np.arange(1.0, 10).reshape(3, 3) / 10
"""Singular, but rounding leaves its last pivot above zero."""
WITH_NAN = matrix([[1, np.nan], [np.nan, 1]])


@pytest.mark.parametrize("left", [SQUARE, TALL])
def test_solve(left):
    right = np.arange(2.0 * len(left)).reshape(-1, 2)
    assert_same(run_in_both_formats("solve", left, right), np.linalg.lstsq(left, right)[0], 1e-10)


def test_a_large_sparse_system_stays_sparse():
    side = 100_000
    band = sp.diags_array([-1.0, 4, -1], offsets=[-1, 0, 1], shape=(side, side), format="csr")
    assert_same(solve(band, band @ np.ones((side, 1))), np.ones((side, 1)))


def test_bad_scaling_is_not_singularity():
    scales = matrix([1e-20, 1, 1e20, 1e5, 1])
    ones = np.ones((5, 1))
    assert_same(run("solve", SQUARE * scales, SQUARE @ ones) * scales.T, ones, 1e-10)
    scaled = DEFINITE * scales * scales.T
    assert_same(run("inv", scaled) * scales * scales.T, np.linalg.inv(DEFINITE), 1e-10)
    assert run("det", np.diag([1e200, 1e200, 1e-200, -1e-200])) == pytest.approx(-1)


def test_inverse_and_determinant():
    assert_same(run_in_both_formats("inv", SQUARE) @ SQUARE, np.eye(5))
    assert_same(run_in_both_formats("det", SQUARE), float(np.linalg.det(SQUARE)))
    assert run("det", np.diag(np.arange(1.0, 6))) == 120
    assert run("det", NEARLY_SINGULAR) == 0
    assert run("det", 1e200 * np.eye(2)) == np.inf


def test_nan_spreads_through_the_solvers():
    assert np.isnan(run("solve", WITH_NAN, np.ones((2, 1)))).all()
    assert np.isnan(run("solve", TALL, np.full((7, 1), np.nan))).all()
    assert np.isnan(run("inv", WITH_NAN)).all()
    assert np.isnan(run("det", WITH_NAN))


def test_roots():
    assert_same(run_in_both_formats("cholesky", DEFINITE), np.linalg.cholesky(DEFINITE))
    root = run_in_both_formats("sqrtMatrixJava", DEFINITE)
    assert_same(root @ root, DEFINITE)
    assert_same(root, root.T)


@pytest.mark.parametrize("x", [DEFINITE, matrix([[1, 2, 0], [0.5, 3, 1], [0, 0.2, 6]])])
def test_eigen(x):
    values, vectors = run_in_both_formats("eigen", x)
    assert_same(x @ vectors, vectors * values.T)
    assert_same(np.linalg.norm(vectors, axis=0), np.ones(len(x)))
    assert (np.diff(values.ravel()) > 0).all()
    assert (vectors.max(axis=0) == abs(vectors).max(axis=0)).all()


@pytest.mark.parametrize("x", [SQUARE, TALL, TALL.T.copy(), np.zeros((2, 3))])
def test_svd(x):
    left, values, right = run_in_both_formats("svd", x)
    assert_same(left @ values @ right.T, x)
    assert_same(values, np.diag(np.linalg.svd(x, compute_uv=False)))


@pytest.mark.parametrize("x", [SQUARE, TALL, TALL.T.copy(), np.eye(3), np.zeros((3, 2))])
def test_the_reflectors_of_qr_give_r(x):
    reflectors, triangular = run_in_both_formats("qr", x)
    for vector in reflectors.T[: min(x.shape)]:
        x = x - 2 * np.outer(vector, vector @ x) / (vector @ vector)
    assert_same(x, triangular)
    assert not np.tril(triangular, -1).any()


def test_qr_scales_its_reflectors_as_systemds_does():
    assert_same(run("qr", matrix([[3], [4]])), (matrix([[1.6], [0.8]]), matrix([[-5], [0]])))


@pytest.mark.parametrize("x", [SQUARE, np.zeros((2, 2)), RANDOM.normal(size=(410, 410))])
def test_lu(x):
    permutation, lower, upper = run("lu", x)
    assert_same(permutation @ x, lower @ upper, 1e-10)
    assert_same(np.triu(lower), np.eye(len(x)))
    assert not np.tril(upper, -1).any()


FACTORIZATIONS = ["cholesky", "sqrtMatrixJava", "eigen", "svd", "qr", "lu"]


@pytest.mark.parametrize("name", [*FACTORIZATIONS, "inv", "det"])
def test_empty_matrices(name):
    run(name, np.zeros((0, 0)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        *[((name, WITH_NAN), "finite") for name in FACTORIZATIONS],
        *[((name, TALL), "square") for name in ("inv", "det", "cholesky", "eigen", "lu")],
        (("solve", SQUARE, TALL), "same number of rows"),
        (("solve", TALL.T.copy(), np.ones((3, 1))), "at least as many rows"),
        (("solve", np.zeros((2, 2)), np.ones((2, 1))), "singular"),
        (("solve", NEARLY_SINGULAR, np.ones((3, 1))), "singular"),
        (("solve", TALL[:, [0, 1, 0]].copy(), np.ones((7, 1))), "singular"),
        (("inv", NEARLY_SINGULAR), "singular"),
        (("cholesky", SQUARE), "symmetric"),
        (("cholesky", -DEFINITE), "positive definite"),
        (("sqrtMatrixJava", -DEFINITE), "negative eigenvalue"),
        (("eigen", matrix([[1, -2], [2, 1]])), "complex"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ScriptError, match=message):
        run(*call)
