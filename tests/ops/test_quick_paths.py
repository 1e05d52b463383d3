"""Paths for large, ordered or sparse operands, against NumPy's plain forms."""

from fractions import Fraction

import numpy as np
import pytest

from foretell.ops import threads
from foretell.ops.matrices import binding, group_summaries
from foretell.ops.matrices.indexing import assign_to_sparse
from foretell.ops.sparse import products
from foretell.ops.taking import take
from foretell.ops.values import is_sparse
from tests.support.operators import as_dense, assert_same, csr, run
from tests.support.threads import on_threads

ODD_VALUES = [0.0, -0.0, 1.0, -2.5, np.inf, -np.inf, np.nan]


@pytest.fixture(params=range(6))
def rng(request, monkeypatch):
    monkeypatch.setattr(threads, "_FEWEST_ELEMENTS_IN_BANDS", 8)
    monkeypatch.setattr(threads, "_ELEMENTS_IN_A_BAND", 50)
    monkeypatch.setattr(binding, "_FEWEST_ELEMENTS_IN_A_PART", 1)
    monkeypatch.setattr(group_summaries, "_FEWEST_ELEMENTS_IN_A_PART", 300)
    monkeypatch.setattr(products, "_FEWEST_STEPS_IN_A_BAND", 100)
    with on_threads(3):
        yield np.random.default_rng(request.param)


def assert_valid(result, expected):
    assert_same(result, expected, 0)
    if is_sparse(result):
        result.check_format()
        assert result.indices.dtype == result.indptr.dtype == np.int32
        np.testing.assert_array_equal(result.indices, csr(expected).indices)


def thinned(rng, rows, cols):
    return np.where(rng.random((rows, cols)) < 0.2, rng.choice(ODD_VALUES, (rows, cols)), 0.0)


def test_copies_in_bands(rng):
    parts = [rng.choice(ODD_VALUES, (rows, 7)) for rows in rng.choice([0, 1, 6, 7, 30], 6)]
    assert_valid(run("rbind", *parts), np.vstack(parts))
    assert_valid(run("cbind", *[x.T.copy() for x in parts]), np.vstack(parts).T.copy())
    x = rng.choice(ODD_VALUES, (300, 270))
    assert_valid(run("t", x), x.T.copy())
    assert_valid(run("<index>", x, 3, 290, 5, 6), x[2:290, 4:6].copy())
    bias = rng.random((9, 1))
    assert_valid(run("bias_add", x, bias), x + bias.repeat(30))
    for axis in (0, 1):
        positions = rng.integers(-270, 270, 40)
        assert_valid(take(x, positions, axis), x.take(positions, axis))


@pytest.mark.parametrize("decreasing", [False, True])
def test_order_is_stable(rng, decreasing):
    rows = 1500
    columns = [rng.choice(ODD_VALUES, rows), rng.integers(0, 600, rows), rng.random(rows)]
    x = np.column_stack([*columns, np.sort(columns[1]), rng.choice(ODD_VALUES[:-1], rows)])
    for by in ([0], [1], [2], [3], [4], [0, 1], [4, 0, 2]):
        ranks = [np.unique(x[:, at], return_inverse=True)[1] for at in by[::-1]]
        expected = np.lexsort(np.array(ranks) * (-1 if decreasing else 1))
        assert_valid(
            run("order", x, np.array([by]) + 1.0, decreasing, True), expected[:, None] + 1.0
        )


def test_sparse_rows_transposes_and_scalars(rng):
    x = thinned(rng, 9, 30)
    for first, last in ((1, 1), (4, 4), (2, 7), (1, 9)):
        rows = x[first - 1 : last].copy()
        assert_valid(run("<index>", csr(x), first, last, None, None), rows)
        assert_valid(run("t", csr(rows)), rows.T.copy())
    assert_valid(run("t", csr(x[:0])), np.zeros((30, 0)))
    for name in ("*", "/", ">", "!=", "pmax", "^"):
        for number in (0.0, 2.0, np.nan, np.inf):
            assert_valid(run(name, csr(x), number), run(name, x, number))
            assert_valid(run(name, number, csr(x)), run(name, number, x))


@pytest.mark.parametrize("arrangement", ["one each", "sorted", "repeated", "shuffled"])
def test_a_sparse_table(rng, arrangement):
    rows, cols = 600, 500
    elements = np.sort(rng.choice(rows * cols, 700, replace=False))
    elements = {
        "one each": np.arange(rows) * cols + rng.integers(0, cols, rows),
        "sorted": elements,
        "repeated": np.sort(np.append(elements, elements[5])),
        "shuffled": rng.permutation(elements),
    }[arrangement]
    a, b = (x[:, None] + 1.0 for x in np.divmod(elements, cols))
    for weights in (1.0, 0.0, np.nan, rng.choice([0, 1, -2, np.inf, np.nan], a.shape)):
        counted = np.nan_to_num(np.broadcast_to(weights, a.shape).ravel(), posinf=np.inf)
        expected = np.bincount(elements, counted, rows * cols).reshape(rows, cols)
        assert_valid(run("table", a, b, weights, rows, cols), expected)


@pytest.mark.parametrize("fn", ["sum", "mean", "variance", "centralmoment"])
def test_groups_summed_by_products(rng, fn, monkeypatch):
    x, groups = rng.normal(size=(400, 5)), rng.choice([1.0, 2, 4], (400, 1))
    x[:, 0], x[7, 1], x[9, 2], groups[3] = 0.1, np.nan, np.inf, 5
    expected = run("aggregate", x, groups, fn, None, 6, 3)
    monkeypatch.setattr(group_summaries, "_FEWEST_ELEMENTS_FOR_A_PRODUCT", 1)
    assert_same(run("aggregate", x, groups, fn, None, 6, 3), expected)


@pytest.mark.parametrize("width", [0, 1, 70])
def test_sparse_by_dense(rng, width):
    picking = np.eye(30)[rng.integers(0, 30, 80)]
    uneven = picking.copy()
    uneven[0], uneven[1] = 0, np.arange(30) < 2
    right = rng.choice(ODD_VALUES, (30, width), p=[0.1, 0.1, 0.39, 0.38, 0.01, 0.01, 0.01])
    for left in map(csr, (picking, 2 * picking, uneven, thinned(rng, 80, 30))):
        assert_valid(run("%*%", left, right), left @ right)
        assert_valid(run("%*%t", left, right.T.copy()), left @ right)


def test_the_sum_of_a_product_is_exact(rng):
    a, b = (rng.normal(size=(n, 3)) * 10.0 ** rng.integers(-30, 30, (n, 1)) for n in (2100, 40))
    a, b = a - a.mean(0), np.vstack([b, -b[1:], [[5e-324] * 3]])
    sums = [[sum(map(Fraction, column)) for column in x.T] for x in (a, b)]
    assert run("<product-sum>", a, b) == float(sum(x * y for x, y in zip(*sums, strict=True)))
    for odd in (np.nan, np.inf, 1e306):
        a[5, 1], b = odd, abs(b) + 1e9
        with np.errstate(all="ignore"):
            assert_same(run("<product-sum>", a, b), float((a @ b.T).sum()))


def test_a_dense_factor_that_is_mostly_zeros(rng, monkeypatch):
    monkeypatch.setattr(products, "_FEWEST_ENTRIES_CUT", 1)
    left, right = rng.random((900, 20)) * (rng.random((900, 20)) < 0.3), np.zeros((20, 7))
    for filled, odd in (([], 1), ([4, 6], 1), ([19], np.nan), ([0, 19], 1)):
        right[:], right[filled], left[3, 0] = 0, rng.choice(ODD_VALUES, 7), odd
        assert_valid(run("%*%", csr(left), right), csr(left) @ right)


@pytest.mark.parametrize("odd", [1.0, np.inf])
def test_sparse_factors_made_dense_in_bands(rng, odd):
    left, right = (csr(rng.random((6000, n)) * (rng.random((6000, n)) < 0.2)) for n in (70, 30))
    left.data[0] = odd
    assert (products.by_dense_bands(left, right) is None) == (odd != 1)
    assert_same(run("t%*%", left, right), (left.T @ right).toarray())
    assert_same(run("<gram>", left), (left.T @ left).toarray())


def test_operands_with_different_patterns(rng):
    a, b, c = (thinned(rng, 12, 30) for _ in range(3))
    for name in ("+", "-", "*", "/", "pmax", "!="):
        assert_valid(run(name, csr(a), csr(b)), run(name, a, b))
    x, y, z = map(csr, (a, b, c))
    for operands in ((x, y, z), (x, y, y), (x, y, x), (x, x.copy(), z), (x, y, c[:1].copy())):
        assert_valid(run("ifelse", *operands), run("ifelse", *map(as_dense, operands)))


def test_sparse_assignments_and_reshapes(rng):
    x = thinned(rng, 12, 30)
    for top, bottom, left, right in ((1, 1, 1, 30), (12, 12, 1, 30), (3, 5, 2, 4), (1, 12, 30, 30)):
        block = thinned(rng, bottom - top + 1, right - left + 1)
        for new in (block, csr(block), 0.0, np.nan, True):
            expected = x.copy()
            expected[top - 1 : bottom, left - 1 : right] = as_dense(new)
            assert_valid(assign_to_sparse(csr(x), new, top, bottom, left, right), expected)
    for shape in ((40, 9), (1, 360), (360, 1)):
        for order in "CF":
            expected = x.reshape(shape, order=order).copy()
            assert_valid(run("matrix", csr(x), *shape, order == "C"), expected)
