import numpy as np
import pytest

import foretell as ft
from tests.frontends.arrays.agreement import SETTINGS, assert_like

X = np.random.default_rng(0).normal(size=(40, 3))


@pytest.mark.parametrize("settings", SETTINGS)
def test_a_loop_over_batches(settings):
    def step(i, state):
        batch = x[i * 8 : (i + 1) * 8]
        assert batch.shape == (8, 3)
        w = state["w"] - 0.01 * batch.T @ (batch @ state["w"] - x[i, 0])
        return {"total": state["total"] + w @ w, "w": w}

    x, expected = X, {"w": np.ones(3), "total": 0}
    for i in range(5):
        expected = step(i, expected)
    x = ft.asarray(X)
    (actual,) = ft.compute(
        ft.fori_loop(0, 5, step, {"w": np.ones(3), "total": 0}), settings=settings
    )
    assert_like([actual["w"], actual["total"]], [expected["w"], expected["total"]])


@pytest.mark.parametrize("settings", SETTINGS)
def test_nested_loops_and_branches(settings):
    @ft.jit(settings=settings)
    def longest_collatz(n):
        def steps_from(start):
            def step(state):
                k, count = state
                return ft.cond(k % 2 == 0, lambda: k // 2, lambda: 3 * k + 1), count + 1

            return ft.while_loop(lambda state: state[0] != 1, step, (start, 0))[1]

        return ft.fori_loop(1, n, lambda i, most: np.maximum(most, steps_from(i)), 0)

    assert [longest_collatz(n) for n in (1, 10, 28)] == [0, 19, 111]


def test_the_state_may_swap_and_a_loop_may_be_empty():
    assert ft.compute(*ft.fori_loop(0, 10, lambda i, s: (s[1], s[0] + s[1]), (0, 1))) == (55, 89)
    assert ft.fori_loop(3, 2, lambda i, s: s + 1, 7).compute() == 7


def test_only_the_chosen_branch_runs():
    x = ft.asarray(X)
    pick = ft.jit(lambda i: ft.cond(i < 40, lambda: x[i, 0], lambda: -1.0))
    assert [pick(3), pick(99)] == [X[3, 0], -1]


def test_a_forecast_counts_the_iterations():
    x = ft.placeholder((10**6, 100))

    def power_method(iterations):
        return (
            ft.fori_loop(0, iterations, lambda i, v: x.T @ (x @ v), np.ones(100)).explain().seconds
        )

    assert power_method(10_000) / power_method(1000) == pytest.approx(10, rel=0.1)
    limited = ft.while_loop(
        lambda s: (s[0] < 70) & (s[1] @ s[1] > 1),
        lambda s: (s[0] + 1, x.T @ (x @ s[1])),
        (0, np.ones(100)),
    )
    assert "of at most 70" in str(limited[1].explain())


def test_misuse_is_named():
    with pytest.raises(ft.ShapeError, match=r"not array\(3,\) and array\(2,\)"):
        ft.fori_loop(0, 2, lambda i, v: v[1:], np.ones(3))
    with pytest.raises(ft.NoValueError, match=r"ft\.cond"):
        ft.fori_loop(0, 2, lambda i, v: v if i > 0 else -v, 1.0)
    leaked = []
    ft.fori_loop(0, 2, lambda i, v: leaked.append(v + 1) or v, 1.0)
    with pytest.raises(ft.UsageError, match="made inside a loop"):
        leaked[0] + 1


def test_a_power_of_the_negated_counter_is_a_float_as_in_python():
    assert ft.fori_loop(0, 3, lambda i, total: total + 2**-i, 0.0).compute() == 1.75


def in_python(body, state):
    return body(1, body(0, state))


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8", "int32", "bool", "complex64"])
@pytest.mark.parametrize("shape", [(), (5,), (5, 5), (2, 5, 5)])
def test_a_state_of_any_type_meets_float64(dtype, shape):
    def step(_, state):
        narrow, wide = state
        return (narrow * np.full(shape, 2.0)).astype(dtype), wide + abs(narrow)

    start = np.full(shape, 3).astype(dtype), np.ones(shape)
    for settings in SETTINGS:
        (actual,) = ft.compute(ft.fori_loop(0, 2, step, start), settings=settings)
        assert_like(actual, in_python(step, start))


@pytest.mark.parametrize("shape", [(4,), (300, 300)])
def test_integers_of_a_loop_may_pass_what_float64_holds(shape):
    def step(_, seeds):
        return (seeds * 1103515245 + 12345) % 2**31

    start = np.full(shape, 10**9)
    jitted = ft.jit(lambda seeds: ft.fori_loop(0, 2, step, seeds))
    assert_like(jitted(start), in_python(step, start))
    if len(shape) > 1:
        assert_like(ft.fori_loop(0, 2, step, start).compute(), in_python(step, start))
