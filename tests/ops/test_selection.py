import numpy as np
import pytest

from foretell.errors import ScriptError
from tests.support.operators import assert_same, matrix, run, run_in_both_formats

KEYS = matrix([[3, 1], [np.nan, 0], [0, 2], [3, 0], [-np.inf, 0], [0, 0]])
GAPS = matrix([[1, 0, 0], [0, 0, 0], [0, 0, np.nan], [0, 0, 0]])


def column(*values):
    return matrix(values).reshape(-1, 1)


@pytest.mark.parametrize(
    ("by", "decreasing", "expected"),
    [
        (1, False, [5, 3, 6, 1, 4, 2]),
        (1, True, [2, 1, 4, 3, 6, 5]),
        (column(1, 2), False, [5, 6, 3, 4, 1, 2]),
        (matrix([2, 1]), True, [3, 1, 2, 4, 6, 5]),
    ],
)
def test_order_is_stable_with_nan_on_top(by, decreasing, expected):
    assert_same(run_in_both_formats("order", KEYS, by, decreasing, True), column(*expected))
    assert_same(run_in_both_formats("order", KEYS, by, decreasing), KEYS[np.array(expected) - 1])


def test_order_of_a_vector_and_of_nothing():
    assert_same(run("order", column(0, np.nan, 2), 1, True), column(np.nan, 2, 0))
    assert run_in_both_formats("order", np.zeros((0, 2))).shape == (0, 2)


@pytest.mark.parametrize("empty_return", [False, True])
def test_remove_empty(empty_return):
    def removed(target, margin, select=None):
        return run_in_both_formats("removeEmpty", target, margin, select, empty_return)

    assert_same(removed(GAPS, "rows"), GAPS[[0, 2]])
    assert_same(removed(GAPS, "cols"), GAPS[:, [0, 2]])
    assert_same(removed(GAPS, "rows", column(2, 1, 0, 0)), GAPS[:2])
    assert_same(removed(GAPS, "rows", column(0, 0, 1, 0, 0)), GAPS[2:3])
    assert_same(removed(GAPS, "cols", column(0, 1, 1)), GAPS[:, 1:])
    assert_same(removed(GAPS, "rows", column(0, 0, 0, 0)), np.zeros((int(empty_return), 3)))
    assert_same(removed(np.zeros((2, 3)), "cols"), np.zeros((2, int(empty_return))))
    assert_same(removed(np.zeros((0, 3)), "rows"), np.zeros((int(empty_return), 3)))


def test_unique():
    elements = matrix([[3, -1, 3, 3], [0, np.nan, np.nan, 0], [0, 0, -2, 5]])
    by_row = matrix([[-1, 3, 0], [0, np.nan, 0], [-2, 0, 5]])
    assert_same(run_in_both_formats("unique", elements), column(-2, -1, 0, 3, 5, np.nan))
    assert_same(run_in_both_formats("unique", elements, "r"), by_row)
    assert_same(run_in_both_formats("unique", elements.T.copy(), "c"), by_row.T)
    assert_same(run_in_both_formats("unique", matrix([2, 1])), column(1, 2))
    for direction in ("rc", "r", "c"):
        assert run_in_both_formats("unique", np.zeros((0, 2)), direction).size == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (("order", KEYS, 3), "a column of"),
        (("order", KEYS, np.nan), "a column of"),
        (("order", KEYS, column(1, 0)), "columns 1 to 2"),
        (("order", KEYS, np.ones((2, 2))), "vector"),
        (("removeEmpty", GAPS, "both"), '"rows" or "cols"'),
        (("removeEmpty", GAPS, "rows", column(1, 1)), "an entry for each"),
        (("removeEmpty", GAPS, "rows", column(0, 0, 0, 0, 1)), "too few rows"),
        (("unique", GAPS, "x"), "dir"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ScriptError, match=message):
        run(*call)
