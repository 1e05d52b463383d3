"""The operators that have NumPy's meaning: their values, size rules, costs and partition rules."""

import numpy as np
import pytest

from foretell.errors import ShapeError
from tests.support.operators import assert_same, matrix, run, run_in_both_formats

X = matrix([[0, 2, 2, -1], [0, 0, 0, 0], [-3, 0, 1, 1]])
WITH_NAN = matrix([[0, np.nan, 5], [-1, 0, np.nan], [2, 2, 0]])
DEFINITE = X @ X.T + np.eye(3)


@pytest.mark.parametrize("cells", [X, WITH_NAN])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("name", ["argmax", "argmin", "sort", "argsort"])
def test_along_an_axis(name, axis, cells):
    options = {"kind": "stable"} if "sort" in name else {"keepdims": True}
    expected = getattr(np, name)(cells, axis, **options).astype(float)
    assert_same(run_in_both_formats(f"<{name}>", cells, axis), expected)


@pytest.mark.parametrize(
    ("name", "operands", "expected"),
    [
        ("quantiles", (X, matrix([0.25, 1]), "linear"), np.quantile(X, [0.25, 1], 1).T),
        ("distinct", (X,), np.unique(X)[:, None]),
        ("nonzero", (X,), np.flatnonzero(X)[:, None]),
        ("searchsorted", (X, matrix([0, 1]), True), np.searchsorted([0, 1], X, "right")),
        ("isin", (WITH_NAN, matrix([0, np.nan])), WITH_NAN == 0),
        ("bincount", (matrix([2, 0, 2]), None, 4), [[1], [0], [2], [0]]),
        ("provided", (X, True, ""), X),
        ("cholesky", (DEFINITE,), np.linalg.cholesky(DEFINITE)),
        ("eigvalsh", (DEFINITE,), np.linalg.eigvalsh(DEFINITE)[:, None]),
        ("svdvals", (X,), np.linalg.svdvals(X)[:, None]),
        ("pinv", (X, 1e-15), np.linalg.pinv(X)),
    ],
)
def test_one_result(name, operands, expected):
    assert_same(run_in_both_formats(f"<{name}>", *operands), matrix(expected))


@pytest.mark.parametrize("full", [False, True])
def test_factors_multiply_back(full):
    left, values, right = run_in_both_formats("<svd>", X, full)
    assert_same(left * values.T @ right[:3], X)
    assert_same(np.matmul(*run_in_both_formats("<qr>", X.T.copy(), full)), X.T)


def test_several_results():
    values, vectors = run_in_both_formats("<eigh>", DEFINITE)
    assert_same(vectors * values.T @ vectors.T, DEFINITE)
    assert_same(run("<slogdet>", -DEFINITE), (-1.0, float(np.log(np.linalg.det(DEFINITE)))))
    solution, _, rank, _ = run_in_both_formats("<lstsq>", DEFINITE, X, 1e-15)
    assert_same((DEFINITE @ solution, rank), (X, 3.0))


def test_a_requirement_that_fails():
    with pytest.raises(ShapeError, match="too short"):
        run("<provided>", X, False, "too short")
