import numpy as np
import pytest

import foretell as ft
from tests.arrays.agreement import assert_like

RNG = np.random.default_rng(0)
X, Y, W = RNG.normal(size=(30, 4)), RNG.random(30), RNG.normal(size=4)


def gradient(X, y, w):
    return X.T @ (1 / (1 + np.exp(-X @ w)) - y)


def counted(function):
    def traced(*args, **kwargs):
        jitted.traces += 1
        return function(*args, **kwargs)

    jitted = ft.jit(traced)
    jitted.traces = 0
    return jitted


def test_it_is_traced_once_for_each_set_of_shapes():
    jitted = counted(lambda x, y, w, rate: w - rate * gradient(x, y, w))
    for rows, rate in [(30, 0.1), (30, 0.2), (20, 0.3), (30, 0.4)]:
        expected = W - rate * gradient(X[:rows], Y[:rows], W)
        assert_like(jitted(X[:rows], Y[:rows], W, rate), expected)
    assert jitted.traces == 2


def test_a_number_that_python_looks_at_gets_a_trace_for_each_value():
    def power(a, n, scale=1.0, mode="sum"):
        result = np.eye(4)[0]
        for _ in range(n):
            result += a.T @ (a @ result) * scale
        return {"result": result if mode == "sum" else -result, "mode": mode}

    jitted = counted(power)
    for n, scale, mode in [(2, 0.1, "sum"), (3, 0.1, "sum"), (2, 0.5, "sum"), (2, 0.5, "other")]:
        actual, expected = (f(X, n, scale=scale, mode=mode) for f in (jitted, power))
        assert_like(actual["result"], expected["result"])
        assert actual["mode"] == mode
    assert jitted.traces == 3


def test_it_explains_without_data():
    plan = ft.jit(gradient).explain(
        ft.placeholder((10**8, 500), sparsity=0.01), ft.placeholder(10**8), np.ones(500)
    )
    assert 7e9 < plan.peak_bytes < 20e9
    assert 0.3 < plan.seconds < 60
    assert "measured" in str(ft.jit(gradient).explain(X, Y, W, analyze=True))


def test_it_joins_the_plan_of_lazy_arguments_and_of_other_functions():
    inner = ft.jit(gradient)
    assert_like(inner(ft.asarray(X), Y, W).compute(), gradient(X, Y, W))
    assert_like(ft.jit(lambda w: 2 * inner(X, Y, w))(W), 2 * gradient(X, Y, W))


def test_results_are_never_reused():
    jitted = ft.jit(lambda a: (a, a + 1, W))
    first, second = jitted(X), jitted(X)
    arrays = [*first, *second, X, W]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])


def test_a_branch_on_data_says_what_to_use():
    with pytest.raises(ft.NoValueError, match=r"argument a.*ft\.cond"):
        ft.jit(lambda a: a if a[0, 0] > 0 else -a)(X)
