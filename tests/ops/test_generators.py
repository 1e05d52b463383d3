import numpy as np
import pytest

from foretell import catalog
from foretell.errors import ScriptError
from foretell.ir.info import constant
from foretell.ops.values import ListValue, is_dense, is_sparse
from tests.support.operators import assert_same, csr, matrix, run, run_in_both_formats

A = matrix([[1, 0, 3], [0, 0, 6]])
COLUMN, ROW = matrix([[1], [0], [4]]), matrix([[0, 4]])


@pytest.mark.parametrize("name", ["matrix", "<matrix>"])
@pytest.mark.parametrize("number", [0, -1.5, True, np.nan])
def test_fill(name, number):
    assert_same(run(name, number, 3, 2.9), np.full((3, 2), float(number)))
    assert run(name, number, 0, 2).shape == (0, 2)


def test_only_huge_zeros_are_sparse():
    assert is_dense(run("matrix", 0, 600, 600))
    assert is_sparse(run("matrix", 0, 10**5, 10**6))


def test_text_and_lists_fill_by_row():
    expected = matrix([[100, -0.5], [np.nan, -np.inf]])
    assert_same(run("matrix", " 1e2 -.5\nNaN -Infinity", 2, 2), expected)
    assert_same(run("matrix", ListValue((1, 2.5, True, 0)), 2, 2), matrix([[1, 2.5], [1, 0]]))


def test_reshape():
    assert_same(run_in_both_formats("matrix", A, 3, 2), matrix([[1, 0], [3, 0], [0, 6]]))
    assert_same(run_in_both_formats("matrix", A, 3, 2, False), matrix([[1, 0], [0, 3], [0, 6]]))
    assert run_in_both_formats("matrix", np.zeros((0, 3)), 5, 0).shape == (5, 0)


def test_sparse_reshape_counts_elements_in_64_bits():
    identity = run("diag", np.ones((10**5, 1)))
    row = catalog.operator("matrix").kernel(identity, 1, 10**10, True, None)
    assert row.indices[-1] == 10**10 - 1


@pytest.mark.parametrize(
    ("operands", "expected"),
    [
        ((1, 4), [1, 2, 3, 4]),
        ((1, -1), [1, 0, -1]),
        ((3, 3, -2), [3]),
        ((10, 1, -4), [10, 6, 2]),
        ((0.5, 3), [0.5, 1.5, 2.5]),
        ((0, 1, 0.25), [0, 0.25, 0.5, 0.75, 1]),
    ],
)
def test_seq(operands, expected):
    assert_same(run("seq", *operands), matrix(expected).T.copy())


def test_seq_of_whole_numbers_has_an_exact_length():
    for first in range(30):
        operands = [constant(number) for number in (first, first + 21, 3)]
        assert catalog.operator("seq").infer(operands).shape == (8, 1)


@pytest.mark.parametrize(
    ("name", "function"),
    [("+", np.add), ("*", np.multiply), ("==", np.equal), ("<", np.less), ("min", np.minimum)],
)
def test_outer(name, function):
    assert_same(run_in_both_formats("outer", COLUMN, ROW, name), matrix(function(COLUMN, ROW)))


def test_outer_check_passes_the_column_on():
    assert run("<outer>", COLUMN, ROW, False) is COLUMN
    assert run("<outer>", COLUMN, np.ones((3, 2)), True) is COLUMN


def test_ppred():
    assert_same(run_in_both_formats("ppred", A, 3, ">="), matrix(A >= 3))
    assert_same(run_in_both_formats("ppred", A, 2 * A, "=="), matrix(A == 0))


@pytest.mark.parametrize("name", ["compress", "decompress"])
def test_storage_hints_change_nothing(name):
    sparse = csr(A)
    assert run(name, sparse) is sparse


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (("matrix", 0, -1, 2), "0 or more"),
        (("matrix", 0, 1e12, 1e12), "addressed"),
        (("matrix", 0, np.nan, 1), "finite"),
        (("matrix", A, 4, 2), "6 values"),
        (("matrix", "1 2 3", 2, 2), "3 values"),
        (("matrix", "1 x", 1, 2), 'read "x"'),
        (("matrix", ListValue(("a",)), 1, 1), "only numbers"),
        (("seq", 1, 5, -1), "cannot get"),
        (("seq", 1, 5, 0), "cannot get"),
        (("seq", 1, np.inf), "finite"),
        (("seq", 1, 2, 1e-320), "addressed"),
        (("outer", ROW, COLUMN, "+"), "column vector and a row"),
        (("<outer>", COLUMN, COLUMN, False), "column vector and a row"),
        (("outer", COLUMN, ROW, "plus"), "its operator"),
        (("ppred", A, 1, "+"), "its operator"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ScriptError, match=message):
        run(*call)
