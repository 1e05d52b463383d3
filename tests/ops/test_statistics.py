import math

import numpy as np
import pytest

from foretell.errors import ScriptError
from tests.support.operators import assert_same, matrix, run, run_in_both_formats


def column(*elements):
    return matrix(elements).reshape(-1, 1)


X = column(8, 0, -4, 2, 32, 0, 64)
Y = column(1, 3, 0, 2, 5, 1, 0)
COUNTS = column(1, 2, 0, 3, 1, 1, 2)


def repeated(vector):
    return np.repeat(vector, COUNTS.ravel().astype(int), axis=0)


@pytest.mark.parametrize("order", [2, 3, 4])
def test_moments(order):
    assert_same(run_in_both_formats("moment", X, order), float(((X - X.mean()) ** order).mean()))


def test_covariance():
    assert_same(run_in_both_formats("cov", X, Y), float(np.cov(X.T, Y.T)[0, 1]))
    assert run("cov", 1e9 + column(1, 2, 3), column(3, 2, 1)) == -1
    assert run("cov", column(1), column(2)) == 0


@pytest.mark.parametrize(
    ("name", "others"),
    [
        ("moment", [3]),
        ("median", []),
        ("interQuartileMean", []),
        ("interQuantile", [0.2]),
        ("quantile", [column(0, 0.1, 0.35, 1)]),
        *[("quantile", [p]) for p in (0, 0.1, 0.3, 0.75, 1)],
    ],
)
def test_weights_are_repeat_counts(name, others):
    with_nan = np.where(COUNTS == 0, math.nan, X)
    weighted = run_in_both_formats(name, with_nan, *others, weights=COUNTS)
    assert_same(weighted, run(name, repeated(X), *others))


def test_weighted_mean_and_covariance():
    assert_same(run_in_both_formats("<weighted mean>", X, COUNTS), float(repeated(X).mean()))
    assert_same(run_in_both_formats("cov", X, Y, COUNTS), run("cov", repeated(X), repeated(Y)))


def test_only_a_scalar_quantile_of_an_even_count_averages():
    even = column(16, 1, 9, 4)
    assert [run("quantile", even, p) for p in (0, 0.25, 0.3, 1)] == [1, 2.5, 6.5, 16]
    assert_same(run("quantile", even, column(0, 0.25, 0.3, 1)), column(1, 1, 4, 16))
    assert run_in_both_formats("median", X) == 2
    assert run("median", even.T.copy()) == 6.5


def test_nan_ranks_last():
    assert run_in_both_formats("median", column(1, math.nan, 3)) == 3


def test_the_middle_half_counts_its_edges_in_part():
    assert run("interQuartileMean", column(5)) == 5
    assert_same(run("interQuartileMean", column(4, 1, 2)), 3.25 / 1.5)
    assert run("interQuartileMean", column(-math.inf, 1, 2, math.inf)) == 1.5


def test_inter_quantile_and_range():
    assert_same(run("interQuantile", column(4, 3, 2, 1), 0.25), column(2, 3))
    assert_same(run_in_both_formats("range", X), matrix([-4, 64]))


@pytest.mark.parametrize(
    ("name", "others"), [("median", []), ("interQuartileMean", []), ("moment", [2])]
)
def test_no_observations_give_nan(name, others):
    assert math.isnan(run(name, column(), *others))


@pytest.mark.parametrize(
    ("name", "operands", "message"),
    [
        ("moment", [X, 5], "order of 2, 3 or 4"),
        ("median", [np.ones((2, 2))], "needs a vector"),
        ("cov", [X, column(1, 2)], "same shape"),
        ("median", [column(1, 2), column(1, 0.5)], r"0.5 at \[2, 1\]"),
        ("median", [column(1, 2), column(-1, 1)], r"-1.0 at \[1, 1\]"),
        ("quantile", [X, 1.5], "from 0 to 1"),
        ("quantile", [X, column(0.5, math.nan)], r"NaN at \[2, 1\]"),
        ("interQuantile", [X, 0.6], "from 0 to 0.5"),
    ],
)
def test_faults(name, operands, message):
    with pytest.raises(ScriptError, match=message):
        run(name, *operands)
