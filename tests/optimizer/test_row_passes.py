"""Which programs on arrays pass once over their rows."""

import numpy as np
import pytest

import foretell as ft
from foretell.backends.cpu.nests import row_kernel, row_launch
from tests.optimizer.test_array_fusion import softmax, steps_of

RANDOM = np.random.default_rng(0)


def logistic(x, y, w):
    return (x.T @ (1 / (1 + np.exp(-(x @ w[:, 0]))) - y[:, 0]),)


def softmax_regression(x, y, w):
    scores = x @ w
    weights = np.exp(scores - scores.max(1, keepdims=True))
    shares = weights / weights.sum(1, keepdims=True)
    return x.T @ (shares - y), (y * np.log(shares)).sum()


def k_means(x, y, w):
    distances = ((x[:, None] - w.T) ** 2).sum(-1)
    members = (distances.argmin(1)[:, None] == np.arange(w.shape[1])).astype(x.dtype)
    return members.T @ x, members.sum(0), distances.min(1)


def margins(x, y, w):
    return x.sum(0), (x * x).sum(1), x.max()


def arrays(rows, make=lambda shape: RANDOM.integers(0, 17, shape).astype(np.float32) / 16):
    return [make(shape) for shape in ((rows, 30), (rows, 6), (30, 6))]


def placeholders(rows=10**8):
    return arrays(rows, lambda shape: ft.placeholder(shape, np.float32))


@pytest.mark.parametrize("function", [logistic, softmax_regression, k_means, margins])
def test_a_step_is_one_pass_and_the_same_on_any_threads(function):
    assert steps_of(function, *placeholders(), memory="200GB") == ["spoof"]
    given = arrays(50_003)
    alone, shared = (ft.jit(function, fusion="always", threads=x)(*given) for x in (1, 3))
    exact = function(*[x.astype(float) for x in given])
    for one, other, wanted in zip(alone, shared, exact, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)
        np.testing.assert_allclose(one, wanted, 1e-4, 1e-2)
        assert one.dtype == np.float32


def test_the_code_is_shown_and_serves_other_numbers_of_rows():
    compiled = ft.jit(softmax_regression, fusion="always")
    assert "a product, in tiles" in str(compiled.explain(*arrays(7001), level="codegen"))
    compiled(*arrays(7001))
    before = row_kernel._compiled.cache_info().misses
    compiled(*arrays(9002))
    assert row_kernel._compiled.cache_info().misses == before


def test_wide_products_and_small_arrays_stay_with_blas():
    x, w = (ft.placeholder(shape, np.float32) for shape in ((10**6, 300), (300, 200)))
    assert steps_of(lambda x, w: x.T @ np.tanh(x @ w), x, w).count("np.matmul") == 2
    assert "spoof" not in steps_of(logistic, *placeholders(500))


def test_a_total_that_the_rows_need_takes_a_second_pass():
    def centered(x, y, w):
        scores = x @ w
        return x.T @ (scores - scores.sum(0) * y)

    assert steps_of(centered, *placeholders(), memory="200GB") == ["spoof"] * 2
    given = arrays(1000)
    np.testing.assert_allclose(ft.jit(centered, fusion="always")(*given), centered(*given), 1e-4)


def test_a_result_takes_the_memory_of_a_spent_operand(monkeypatch):
    def scaled(x):
        shares = (x := np.sort(x, 1)) / x.sum(1, keepdims=True)
        return shares, shares.sum(0)

    monkeypatch.setattr(row_launch, "_new_result", lambda *_: pytest.fail("it was not taken"))
    x = RANDOM.random((70_000, 30), np.float32)
    assert steps_of(scaled, x, fusion="always").count("spoof") == 1
    for actual, wanted in zip(ft.jit(scaled, fusion="always")(x), scaled(x), strict=True):
        np.testing.assert_allclose(actual, wanted, 1e-4)


def test_an_index_out_of_bounds_is_an_error_even_where_it_is_not_used():
    def picked(x, picks, table):
        return x.T @ (x * table[picks][:, :1])

    x, picks = RANDOM.random((9000, 20), np.float32), np.zeros((9000, 20), np.int64)
    picks[-1, -1] = 5
    assert steps_of(picked, x, picks, x[0, :5], fusion="always") == ["spoof"]
    with pytest.raises(IndexError, match="index 5 is out of bounds"):
        ft.jit(picked, fusion="always")(x, picks, x[0, :5])


@pytest.mark.parametrize("function", [logistic, softmax_regression, k_means, margins])
@pytest.mark.parametrize("block_rows", [30, 2500])
def test_a_pass_runs_on_blocks(function, block_rows, monkeypatch):
    given = arrays(5001)
    compiled = ft.jit(function, fusion="always", execution="streamed", block_rows=block_rows)
    text = str(compiled.explain(*given, level="runtime"))
    assert text.count("spoof") == 1
    assert "CP spoof" not in text
    exact = function(*[x.astype(float) for x in given])
    for actual, wanted in zip(compiled(*given), exact, strict=True):
        np.testing.assert_allclose(actual, wanted, 1e-4, 1e-2)
    monkeypatch.setattr(row_launch.RowLauncher, "_run", lambda *_: None)
    for actual, wanted in zip(compiled(*given), exact, strict=True):
        np.testing.assert_allclose(actual, wanted, 1e-4, 1e-2)


def test_iterations_that_python_ran_share_the_time_to_compile():
    def descent(x, y, w):
        for _ in range(30):
            w = w - logistic(x, y, w)[0][:, None]
        return w

    assert steps_of(descent, *placeholders(3 * 10**6)).count("np.matmul") <= 2


def test_short_rows_and_sums_of_logarithms_take_a_pass():
    def code(function, shape, **settings):
        compiled = ft.jit(function, fusion="always", **settings)
        return str(compiled.explain(ft.placeholder(shape), level="codegen"))

    def loss(x):
        return np.log(1 + np.exp(x)).sum()

    assert "a transposition" in code(softmax, (10**6, 10))
    assert "in blocks of" not in code(softmax, (10**5, 1000))
    assert "logs.odd" in code(loss, (10**7,))
    assert "logs.odd" not in code(loss, (10**7,), strict_math=True)
    for x in (RANDOM.normal(size=300_001), np.full(300_001, -30.0)):
        assert ft.jit(loss, fusion="always")(x) == pytest.approx(loss(x), rel=1e-13, abs=0)


def test_a_total_of_float32_is_as_accurate_as_numpys():
    x = np.full((100_000, 30), 0.1, np.float32)
    compiled = ft.jit(lambda x: (x.sum(), x.sum(0), x.max(1)), fusion="always")
    assert "in blocks of" in str(compiled.explain(x, level="codegen"))
    whole, columns, _ = compiled(x)
    np.testing.assert_allclose([whole / 30, *columns], x[:, 0].sum(dtype=float), 3e-7)
