"""The operators that sort, search, count and reinterpret arrays, and their rules."""

import numpy as np
import pytest

import foretell as ft
from foretell import catalog
from foretell.errors import ShapeError
from foretell.ir.info import constant
from foretell.ops.values import ArrayValue, describe

X = np.array(
    [[[3, 0, -1, 3], [0, 0, 2, 1]], [[3, 0, -1, 3], [0, 0, 2, 1]], [[7, 7, 0, 0]] * 2], "i2"
)
LINE = X.ravel()
GAPS = np.array([np.nan, 1, np.nan, 1], np.float32)


def results_of(name, *operands):
    """The kernel's arrays, which must be what the rule said they would be."""
    operator = catalog.operator(f"np.{name}")
    values = [ArrayValue(x) if isinstance(x, np.ndarray) else x for x in operands]
    promised = operator.infer(
        [describe(x) if type(x) is ArrayValue else constant(x) for x in values]
    )
    made = operator.kernel(*values)
    arrays = [x.array for x in (made if operator.results > 1 else [made])]
    for info, array in zip(promised.items or [promised], arrays, strict=True):
        assert array.dtype == info.dtype
        assert all(size.allows(x) for size, x in zip(info.dims, array.shape, strict=True))
        assert array.flags.c_contiguous or not info.packed
    return arrays


@pytest.mark.parametrize(
    ("name", "operands", "expected"),
    [
        ("sort", (X.T, 1, False), [np.sort(X.T, 1)]),
        ("argsort", (X, 0, True), [np.argsort(X, 0, "stable")]),
        ("partition", (X, 2, "0,1,-2"), [np.sort(X)]),
        ("argpartition", (np.array([5, 9, 1]), 0, "1"), [np.array([2, 0, 1])]),
        ("quantile", (X, 0, np.array(0.5), "median", True, "float64"), [np.median(X, 0)[None]]),
        ("quantile", (X, 1, np.array([0.0, 1]), "lower", False, "int16"), [np.sort(X, 1)]),
        ("searchsorted", (X.T, np.array([0.0, 2.5]), True), [(X.T >= 0) * 1 + (X.T > 2)]),
        ("isin", (X.T, np.array([7, -1])), [(X.T == 7) | (X.T == -1)]),
        ("nonzero", (X,), [np.argwhere(X).T]),
        ("nonzero", (LINE[:4],), [np.array([[0, 2, 3]])]),
        ("unique", (X, True), [X[1:]]),
        ("unique", (GAPS, False), [GAPS[[1, 0, 0]]]),
        ("unique_counts", (GAPS, True), [GAPS[[1, 0]], np.array([2, 2])]),
        ("unique_inverse", (X, True), [X[1:], np.array([0, 0, 1]), np.array([2, 1])]),
        ("unique_all", (LINE, True), np.unique_all(LINE)),
        ("bincount", (np.array([2, 0, 2]), None, 4), [np.array([1, 0, 2, 0])]),
        ("bincount", (np.array([2, 0, 2]), LINE[:3], 3), [np.array([0.0, 0, 2])]),
        ("ufunc.at", (LINE[:2], LINE[:1], "add", "a", np.array([1, 1])), [np.array([3, 6], "i2")]),
        ("ufunc.at", (LINE[:1], None, "negative", "a", np.zeros(3, int)), [-LINE[:1]]),
        ("histogram", (LINE, None, np.array([0, 2, 3]), False), [np.array([12, 6])]),
        ("histogram", (GAPS, GAPS * 2, np.array([-1.0, 0, 1]), True), [np.float32([0, 4])]),
        ("windows", (X, 0, 2), [np.stack([X[:2], X[1:]], -1)]),
        ("view_as", (X.T, "uint16"), [X.T.astype(np.uint16)]),
        ("view_as", (GAPS[::-1], "complex64"), [np.full(2, complex(1, np.nan), np.complex64)]),
    ],
)
def test_results(name, operands, expected):
    for pair in zip(results_of(name, *operands), expected, strict=True):
        np.testing.assert_array_equal(*pair, strict=True)


@pytest.mark.parametrize(
    ("name", "operands", "message"),
    [
        ("quantile", (X, 0, np.array(1.5), "linear", True, "float64"), "must be in the range"),
        ("bincount", (np.array([4]), None, 4), "beyond the 4 bins"),
        ("bincount", (np.array([-1]), None, 4), "negative"),
        ("windows", (X, 1, 3), "a window of 3 does not fit"),
        ("view_as", (X[..., :3], "int32"), "not hold a whole number"),
    ],
)
def test_bad_operands(name, operands, message):
    with pytest.raises(ShapeError, match=message):
        results_of(name, *operands)


def test_a_scatter_with_a_function_leaves_its_operand_alone():
    counts = np.zeros(3, np.int32)
    lazy = ft.asarray(counts)
    before = lazy.copy()
    np.add.at(lazy, [0, 0, 2], 1)
    assert [x.tolist() for x in ft.compute(before, lazy)] == [[0, 0, 0], [2, 0, 1]]
    assert not counts.any()
