import math

import numpy as np
import pytest
import scipy.sparse as sp

from foretell import catalog
from foretell.errors import ScriptError
from foretell.ops.values import describe, is_sparse
from tests.support.operators import assert_same, matrix, run, run_in_both_formats

A = matrix([[1], [2], [2], [3.7]])
B = matrix([[2], [1], [1], [2]])
W = matrix([[0.5], [2], [-3], [0]])


@pytest.mark.parametrize(
    ("operands", "expected"),
    [
        ([A, B], [[0, 1], [2, 0], [0, 1]]),
        ([A, B.T.copy()], [[0, 1], [2, 0], [0, 1]]),
        ([A, B, W], [[0, 0.5], [-1, 0], [0, 0]]),
        ([A, B, math.inf], [[0, math.inf], [math.inf, 0], [0, math.inf]]),
        ([A, 2, W], [[0, 0.5], [0, -1], [0, 0]]),
        ([A, B, 3, 2, 3], [[0, 3, 0], [6, 0, 0]]),
        ([A, B, W, 4, 1], [[0], [-1], [0], [0]]),
        ([A, 2, 1, 1, 1], [[0]]),
        ([A, 1, 1, -1, -1], [[1], [2], [1]]),
        ([np.hstack([A, B]), 1], [[3], [4], [1]]),
        ([np.zeros((0, 1)), np.zeros((0, 1))], np.zeros((0, 0))),
        ([np.zeros((0, 1)), 1, 1, 2, 1], [[0], [0]]),
    ],
)
def test_the_forms_of_table(operands, expected):
    assert_same(run_in_both_formats("table", *operands), matrix(expected))


def test_table_leaves_out_missing_observations():
    gap = matrix([[1], [math.nan], [2], [2]])
    assert_same(run("table", A, gap), matrix([[1, 0], [0, 1], [0, 1]]))
    assert_same(run("table", A, 1, gap), matrix([[1], [2], [2]]))


@pytest.mark.parametrize("weighted", [False, True])
def test_a_large_table_with_few_entries_is_sparse(weighted):
    random = np.random.default_rng(2)
    a, b = random.integers(0, 60, (2, 3000)) * 10
    weights = random.integers(-1, 2, 3000) + 0.0 if weighted else np.ones(3000)
    expected = np.zeros((600, 600))
    np.add.at(expected, (a, b), weights)
    operands = [a[:, None] + 1.0, b[:, None] + 1.0, weights[:, None] if weighted else 1, 600, 600]
    table = run("table", *operands)
    assert is_sparse(table)
    assert_same(table, expected)
    inferred = catalog.operator("table").infer([describe(x) for x in [*operands, True]])
    assert (inferred.shape, inferred.sparse) == ((600, 600), True)


def by_group(function, target, groups, count):
    members = [target[groups[:, 0] == group + 1] for group in range(count)]
    with np.errstate(all="ignore"):
        return matrix([function(x) if len(x) else np.zeros(x.shape[1]) for x in members])


SUMMARIES = {
    "count": lambda x: np.full(x.shape[1], len(x)),
    "sum": lambda x: x.sum(0),
    "mean": lambda x: x.mean(0),
    "variance": lambda x: x.var(0, ddof=len(x) > 1),
    "centralmoment": lambda x: ((x - x.mean(0)) ** 3).mean(0),
    "min": lambda x: x.min(0),
    "max": lambda x: x.max(0),
}


@pytest.mark.parametrize("fn", SUMMARIES)
@pytest.mark.parametrize(("cols", "ngroups"), [(1, None), (4, 3), (4, 9), (600, 450)])
def test_each_summary_by_group(fn, cols, ngroups):
    random = np.random.default_rng(3)
    target = random.integers(-3, 4, (12, cols)) * (random.random((12, cols)) < 0.6) + 0.0
    target[0, 0], target[1, -1] = math.nan, math.inf
    groups = matrix([[1, 2, 5, 5, 2, 1, 5, 6, 7, 7, 7, 5]]).T.copy()
    result = run_in_both_formats("aggregate", target, groups, fn, ngroups=ngroups, order="3")
    assert_same(result, by_group(SUMMARIES[fn], target, groups, ngroups or 7))


@pytest.mark.parametrize("fn", SUMMARIES)
def test_weights_of_a_group_are_repeat_counts(fn):
    counts = [2, 1, 3, 1]
    weighted = run_in_both_formats("aggregate", W, B, fn, matrix(counts).T.copy(), order=3)
    target, groups = np.repeat(W, counts, 0), np.repeat(B, counts, 0)
    assert_same(weighted, by_group(SUMMARIES[fn], target, groups, 2))


def test_a_row_vector_is_grouped_like_a_column():
    assert_same(run_in_both_formats("aggregate", W.T.copy(), B, "sum"), matrix([[-1], [0.5]]))


def test_a_constant_group_has_no_variance():
    assert run("aggregate", np.full((777, 1), 0.1), np.ones((777, 1)), "variance") == 0


def test_many_sparse_groups_stay_sparse():
    target = sp.csr_array(sp.eye_array(600))
    assert is_sparse(run("aggregate", target, np.arange(1.0, 601)[:, None], "mean"))


@pytest.mark.parametrize(
    ("name", "operands", "message"),
    [
        ("table", [A, B - 1], r"1 or more, but \{1\} has 0.0 at \[2, 1\]"),
        ("table", [A * math.inf, B], r"Infinity at \[1, 1\]"),
        ("table", [A, 0], "1 or more"),
        ("table", [A, B[:3]], "same shape"),
        ("table", [A, B, W[:1]], "same shape"),
        ("aggregate", [A, -B, "sum"], r"-2.0 at \[1, 1\]"),
        ("aggregate", [A, B * math.nan, "sum"], r"NaN at \[1, 1\]"),
        ("aggregate", [A, B[:3], "sum"], "a group for each row"),
        ("aggregate", [A, B, "varience"], "did you mean variance"),
        ("aggregate", [A, B, "centralmoment"], "order of 2, 3 or 4"),
        ("aggregate", [np.hstack([A, A]), B, "sum", W], "only for a vector"),
    ],
)
def test_faults(name, operands, message):
    with pytest.raises(ScriptError, match=message):
        run(name, *operands)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_sums_by_group_of_a_large_matrix(store):
    rng = np.random.default_rng(0)
    elements, groups = rng.integers(-1, 2, size=(2**12, 2**6)) * 1.0, rng.integers(1, 6, (2**12, 1))
    elements[0, 0] = math.nan
    expected = [elements[groups.ravel() == group].sum(axis=0) for group in range(1, 5)]
    found = run("aggregate", store(elements), groups * 1.0, "sum", None, 4)
    assert_same(found, np.array(expected))
