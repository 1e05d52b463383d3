"""The operators that have NumPy's meaning: their values, size rules, costs and partition rules."""

import numpy as np
import pytest

from foretell.errors import ShapeError
from tests.support.operators import assert_same, matrix, run, run_in_both_formats

X = matrix([[0, 2, 2, -1], [0, 0, 0, 0], [-3, 0, 1, 1]])
WITH_NAN = matrix([[0, np.nan, 5], [-1, 0, np.nan], [2, 2, 0]])
DEFINITE = X @ X.T + np.eye(3)


@pytest.mark.parametrize("elements", [X, WITH_NAN])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("name", ["argmax", "argmin", "sort", "argsort"])
def test_along_an_axis(name, axis, elements):
    options = {"kind": "stable"} if "sort" in name else {"keepdims": True}
    expected = getattr(np, name)(elements, axis, **options).astype(float)
    assert_same(run_in_both_formats(f"<{name}>", elements, axis), expected)


@pytest.mark.parametrize(
    ("name", "operands", "expected"),
    [
        ("coordinates", (X,), np.nonzero(X)),
        ("searchsorted", (X, matrix([0, 1]), True), np.searchsorted([0, 1], X, "right")),
        ("isin", (WITH_NAN, matrix([0, np.nan])), WITH_NAN == 0),
        ("provided", (X, True, ""), X),
        ("inv", (DEFINITE,), np.linalg.inv(DEFINITE)),
        ("solve", (DEFINITE, X), np.linalg.solve(DEFINITE, X)),
    ],
)
def test_one_result(name, operands, expected):
    assert_same(run_in_both_formats(f"<{name}>", *operands), matrix(expected))


def test_a_requirement_that_fails():
    with pytest.raises(ShapeError, match="too short"):
        run("<provided>", X, False, "too short")
