"""Guards, whole programs as native code, and plans that are made again as calls add up."""

import gc
import tracemalloc
import weakref
from collections import namedtuple

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import foretell as ft
from foretell.frontends.arrays import evaluation
from foretell.frontends.python import versions
from foretell.runtime.instructions import instructions_of
from tests.frontends.arrays.agreement import assert_like
from tests.frontends.python.outcomes import assert_same, outcome, plans_of

RNG = np.random.default_rng(0)
A, B, V = RNG.normal(size=(3, 3)), RNG.normal(size=(3, 3)), RNG.normal(size=3)
REFERENCE = ft.Settings(optimize=False)
Pair = namedtuple("Pair", "first second")

STEPS = [
    lambda x, y, s: x + y,
    lambda x, y, s: x * y - s,
    lambda x, y, s: np.tanh(x) / (1 + y * y),
    lambda x, y, s: np.exp(-np.abs(x)),
    lambda x, y, s: np.maximum(x, y),
    lambda x, y, s: x.T,
    lambda x, y, s: x,
    lambda x, y, s: x @ y if x.ndim and y.ndim else x - y,
    lambda x, y, s: np.sum(x) * s,
    lambda x, y, s: np.mean(x, axis=0) if x.ndim else -x,
    lambda x, y, s: np.max(x, axis=-1) if x.ndim else -x,
    lambda x, y, s: x[1] if x.ndim else -x,
    lambda x, y, s: ft.fori_loop(0, 3, lambda _, z: np.sin(z) * s, x),
    lambda x, y, s: ft.cond(s > 0, lambda: x + 1, lambda: x * 2),
]


def runs_of(jitted):
    runs = plans_of(jitted)
    assert runs
    return runs


@pytest.mark.slow
@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.sampled_from(STEPS), *[st.integers(0, 20)] * 2), min_size=1, max_size=7),
    st.sampled_from([2, 5, 9]),
)
def test_native_programs_agree_with_the_reference_path(steps, side):
    def program(a, b, v, s):
        values = [a, b, v]
        for step, *picks in steps:
            values.append(step(*[values[at % len(values)] for at in picks], s))
        return tuple(values[-3:])

    native, reference = ft.jit(program), ft.jit(program, settings=REFERENCE)
    random = np.random.default_rng(side)
    for scale in (0.5, -0.7, 1.1):
        a, b = random.uniform(-1, 1, (2, side, side))
        arrays = a, b.T, random.uniform(-1, 1, side)
        before = [x.copy() for x in arrays]
        results = native(*arrays, scale)
        assert_like(results, reference(*arrays, scale))
        assert_like(arrays, before, 0)
    assert all(plan.native for plan in plans_of(native))


def test_a_version_takes_no_call_of_another_kind():
    def function(x, scale, mode="plus"):
        return Pair(x * scale + (1 if mode == "plus" else -1), {"flipped": x.T, "mode": mode})

    unaligned = np.frombuffer(b"\0" + A.tobytes(), offset=1).reshape(3, 3)
    wide = RNG.normal(size=(3, 6))
    arrays = [A, A.T, wide[:, ::2], A[::-1], unaligned, A.astype(">f8"), A.astype(np.float32)]
    arrays += [A > 0, np.arange(9).reshape(3, 3), A[:2], V, wide[0, ::2], np.array(2.0)]
    jitted = ft.jit(function)
    for array in arrays * 2:
        for scale, options in [(2.0, {}), (3, {}), (np.float32(2), {"mode": "minus"})] * 2:
            actual, expected = (f(array, scale, **options) for f in (jitted, function))
            assert_like(actual.first, expected.first)
            np.testing.assert_array_equal(actual.second["flipped"], array.T)
            assert actual.second["mode"] == expected.second["mode"]


def test_a_hot_call_leaves_to_numpy_what_a_plan_cannot_hold():
    def pick(x, at):
        return (x + 1)[at] * 2

    jitted, small = ft.jit(pick), np.arange(3)
    calls = [(small, x) for x in (0, 1, -1, 3, 2**70)] + [(np.array([0, 1, 2**53 + 1]), 2)]
    for arguments in calls:
        assert_same(outcome(jitted, *arguments), outcome(pick, *arguments))


def test_integers_beyond_float64_are_exact():
    square = ft.jit(lambda x: x * x)
    for value in (3, -(2**26), 2**30 + 1, 2**40 + 1, 5):
        assert_like(square(np.array([1, value])), np.array([1, value]) ** 2)


def test_a_side_exit_gives_numpys_error():
    solve = ft.jit(lambda a, b: np.linalg.solve(a, b))
    assert_like(solve(A, V), np.linalg.solve(A, V))
    assert all(run.native for run in runs_of(solve))
    singular = np.ones((3, 3))
    assert_same(outcome(solve, singular, V), outcome(np.linalg.solve, singular, V))


def test_a_later_call_leaves_earlier_results_alone():
    add = ft.jit(lambda x, y: x + y)
    assert_like([add(A, B * at) for at in range(4)], [A + B * at for at in range(4)])


def test_a_mid_sized_program_gets_kernels_once_they_pay(monkeypatch):
    monkeypatch.setattr(versions, "_EAGER_TRACES", -1)
    x = RNG.random(100_000)
    jitted = ft.jit(lambda x: np.sum(np.exp(x * x) * x + x))

    def has_kernels():
        return any(step.fusion for step in instructions_of(runs_of(jitted)[0]._state[0].plan))

    expected = jitted(x)
    assert not has_kernels()
    for _ in range(2000):
        if has_kernels():
            break
        jitted(x)
    assert has_kernels()
    assert_like(jitted(x), expected)


def test_a_repeated_compute_becomes_native(monkeypatch):
    monkeypatch.setattr(evaluation, "_entries", {})
    for _ in range(20_000):
        lazy = ft.asarray(vector := RNG.normal(size=3))
        had_native_code = any(entry.run.native for entry in evaluation._entries.values())
        result = (ft.asarray(A) @ lazy + np.tanh(lazy)).compute()
        if had_native_code:
            break
    assert had_native_code
    assert_like(result, A @ vector + np.tanh(vector))


@pytest.mark.parametrize("length", [4, 200_000])
def test_no_cache_keeps_an_argument_or_grows(length):
    jitted = ft.jit(lambda x: x * 2 + 1)

    def call():
        array = np.ones(length)
        results = jitted(array), (ft.asarray(array) * 2 + 1).compute()
        return [weakref.ref(x) for x in (array, *results)]

    references = [x for _ in range(3) for x in call()]
    gc.collect()
    assert [x() for x in references] == [None] * 9
    array = np.ones(4)
    jitted(array)
    tracemalloc.start()
    for _ in range(5000):
        jitted(array)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 5000 * 8


@pytest.mark.parametrize("function", [np.trace, np.diag])
def test_the_diagonal_of_a_large_product_needs_no_copy(function):
    a, b = RNG.normal(size=(300, 700)), RNG.normal(size=(700, 300))
    jitted = ft.jit(lambda a, b: function(a @ b))
    assert_like(jitted(a, b), function(a @ b))
    opcodes = {step.opcode for step in instructions_of(runs_of(jitted)[0]._state[0].plan)}
    assert opcodes - {"sum", "<as matrix>", "<as array>"} == {"<product-diagonal>"}


def in_a_loop(function):
    """Each iteration's result depends on the counter, so that it stays in the loop."""

    def looped(x, k, first):
        return ft.fori_loop(0, 2, lambda i, _: function(x * i, k * i), first)

    return ft.jit(looped, fusion="always")


def has_native_loops(jitted):
    plans = [run._state[0].plan for run in runs_of(jitted)]
    return all(any(getattr(x, "native", None) for x in plan.blocks()) for plan in plans)


GATHERS = [
    lambda x, k: (x[k], x[:, k], x.T[k], x[0][k], x[k[0]], x[:, k[1]] + 1),
    lambda x, k: (x[k, k[::-1]], x[k[:, None], k], x[k, 0], (x + 1)[np.arange(3, like=x) * 0, k]),
    lambda x, k: (x[::-1], x[:, ::2], x.T[::-2, ::-1], x[::99], np.tile(x, 2)),
    lambda x, k: (x.argmax(0), x.argmin(1), x.T.argmax(1), np.argmin(-x), x[0].argmax()),
    lambda x, k: (k.sum(), k @ k, np.average(x, 0, abs(k[0]) + np.ones(len(x)))),
]


@pytest.mark.parametrize("function", GATHERS)
@pytest.mark.parametrize("shape", [(1, 6), (7, 5)])
def test_native_indexing_agrees_with_numpy(function, shape):
    jitted, side = in_a_loop(function), min(shape)
    for _ in range(30):
        x = RNG.choice([-np.inf, -1, 0, 1, 2, np.inf, np.nan], shape)
        k = RNG.integers(-side, side, 3)
        with np.errstate(all="ignore"):
            assert_like(jitted(x, k, expected := function(x, k)), expected)
    assert has_native_loops(jitted)


@pytest.mark.parametrize("index", [3, -4, 2**40])
@pytest.mark.parametrize(
    "function", [lambda x, k: x[k], lambda x, k: x[k[1], k], lambda x, k: x[:, k[1]]]
)
def test_a_native_index_is_checked(function, index):
    jitted, expected = in_a_loop(function), function(A, np.array([0, -3]))
    assert_like(jitted(A, np.array([0, -3]), expected), expected)
    assert has_native_loops(jitted)
    with pytest.raises(IndexError, match=f"index {index} is out of bounds"):
        jitted(A, np.array([0, index]), expected)


def test_sums_of_integers_are_exact():
    total = ft.jit(lambda k: k.sum())
    assert total(np.array([1, 2, 3, 4, 5, 6])) == 21
    assert total(np.array([2**52, 2**52, 1, 0, -(2**52), -(2**52)])) == 1


def test_a_loop_follows_indices_natively():
    def walk(successors, weights):
        def step(_, state):
            return successors[state[0]], state[1] + weights[state[0]].argmax()

        return ft.fori_loop(0, 50, step, (0, 0))

    arrays = RNG.integers(-9, 9, 9), RNG.normal(size=(9, 4))
    jitted = ft.jit(walk, fusion="always")
    assert jitted(*arrays) == ft.jit(walk, settings=REFERENCE)(*arrays)
    assert has_native_loops(jitted)


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csr_matrix])
def test_a_version_takes_sparse_matrices(kind):
    jitted = ft.jit(lambda s, v: (s @ v, (s != 0).sum()), threads=1)
    repeated = kind(([1.0, -1, 0, 2], [1, 1, 2, 0], [0, 2, 3, 4]), shape=(3, 3))
    for matrix in [kind(A), kind(B), kind(np.eye(3)), repeated, kind(A[:2]), kind(A > 0)] * 2:
        dense = matrix.toarray()
        assert_like(jitted(matrix, V), (dense @ V, (dense != 0).sum()))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a @ b @ b[0],
        lambda a, b: a[0] @ (a.T @ b),
        lambda a, b: np.trace(a @ b),
        lambda a, b: np.diag(a @ b),
        lambda a, b: (a @ b)[2, 3],
    ],
)
def test_a_float32_product_is_not_computed_whole_for_a_part(function, small_parts):
    a, b = RNG.random((2, 400, 400), np.float32)
    jitted = ft.jit(function)
    assert_like(jitted(a, b), function(a, b))
    steps = instructions_of(runs_of(jitted)[0]._state[0].plan)
    products = [x for x in steps if x.opcode == "np.matmul" or "%*%" in x.opcode]
    assert all(x.results[0].info.elements < a.size for x in products)


def test_a_loop_on_a_small_float32_array_is_native():
    def settle(x):
        return ft.fori_loop(0, 20, lambda _, x: np.tanh(x) * 0.9 + 0.1, x)

    jitted, start = ft.jit(settle, fusion="always"), V.astype(np.float32)
    expected = start
    for _ in range(20):
        expected = np.tanh(expected) * 0.9 + 0.1
    assert_like(jitted(start), expected)
    assert has_native_loops(jitted)


@pytest.mark.parametrize("dtype", [int, bool, np.uint8])
def test_labels_join_the_kernel_of_a_matrix(dtype):
    X, y = ft.placeholder((10**6, 50)), ft.placeholder(10**6, dtype)
    plan = ft.explain(X.T @ (np.tanh(X @ np.ones(50)) - y), fusion="always")
    assert "fusion: X.T @ (np.tanh(X @ np.ones(50)) - y) → one pass" in str(plan)
    assert "np.subtract" not in plan.to_json()
