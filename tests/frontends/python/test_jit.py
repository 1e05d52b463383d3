"""`jit(f)` does what `f` does, and uses plans where it can."""

import collections
import dataclasses
import enum
import functools
import json
import math
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.ndimage
import scipy.sparse as sp

import foretell as ft
from tests.frontends.arrays.agreement import assert_like
from tests.frontends.python.outcomes import assert_same, outcome, plans_of

RNG = np.random.default_rng(0)
X, Y, W = RNG.normal(size=(30, 4)), RNG.random(30), RNG.normal(size=4)
Pair = collections.namedtuple("Pair", "first second")
Mode = enum.Enum("Mode", "FAST SLOW")


def gradient(X, y, w):
    return X.T @ (1 / (1 + np.exp(-X @ w)) - y)


def plans_after_agreeing(function, *calls, **settings):
    """Each call is a function that makes fresh arguments."""
    jitted = ft.jit(function, **settings)
    for arguments in calls:
        with warnings.catch_warnings(action="ignore"):
            assert_same(outcome(jitted, *arguments()), outcome(function, *arguments()))
    return len(plans_of(jitted))


def test_a_number_is_a_constant_until_it_changes():
    def step(x, y, w, rate):
        return w - rate / 2 * math.sqrt(rate) * gradient(x, y, w) if rate > 0 else w

    calls = [lambda rate=rate: (X, Y, W, rate) for rate in (0.1, 0.2, 0.3, 0.4, 0.5)]
    assert plans_after_agreeing(step, *calls, lambda: (X, Y, W, -1.0)) == 2


def test_a_number_that_python_looks_at_gets_a_plan_for_each_value():
    def power(a, n, mode):
        result = np.eye(4)[0]
        for _ in range(n):
            result += a.T @ (a @ result) * 0.1
        return {"result": result if mode is Mode.FAST else -result, "mode": mode.name}

    calls = [(2, Mode.FAST), (3, Mode.FAST), (2, Mode.FAST), (2, Mode.SLOW), (3, Mode.FAST)]
    assert plans_after_agreeing(power, *[lambda x=x: (X, *x) for x in calls]) == 3


def test_batches_share_a_plan():
    calls = [lambda at=at: (X, at) for at in range(0, 25, 5)]
    assert plans_after_agreeing(lambda x, at: np.exp(x[at : at + 5]) @ W, *calls) == 2


class Base:
    __slots__ = ("rate", "weights")

    def scaled(self, x):
        return x * self.rate


class Layer(Base):
    __slots__ = ()

    def __init__(self, weights, rate):
        self.weights, self.rate = weights, rate

    def __call__(self, x):
        return x @ self.weights * self.rate

    def scaled(self, x):
        return super().scaled(x) + 1


def with_an_import(x):
    from numpy import linalg

    with np.errstate(divide="ignore"):
        return linalg.norm(np.log(abs(x)))


LAYER, JITTED_GRADIENT = Layer(W, 2.0), ft.jit(gradient)
PURE = [
    lambda x: (x, x.T, x[1:], x + 1),
    lambda x: (y := x * 2, y, y.T, y[0], np.split(y, 2)),
    lambda x: Pair([x.sum(), x.argmax()], {"size": x.size, "kind": x.dtype}),
    lambda x: np.where(x.sum() > 0, 1.0, 2.0),
    lambda x: (np.asarray(x), np.asarray(x, float), np.array(x), np.asarray(x.max())),
    lambda x: x * 2 if isinstance(x, np.ndarray) and type(x.sum()) is np.float64 else x,
    lambda x: x * 2 if x.dtype == float and np.isscalar(x[0, 0]) and not sp.issparse(x) else x,
    lambda x: x * getattr(LAYER, "absent", 3) * hasattr(x, "T") * callable(LAYER),
    lambda x: LAYER(LAYER.scaled(x)) + Layer(W + 1, 3)(x),
    lambda x: functools.partial(gradient, x)(Y, w=W) + JITTED_GRADIENT(x, Y, W),
    lambda x: np.maximum.accumulate(x) + np.add.outer(Y, W) * np.finfo(x.dtype).eps,
    lambda x: sum(np.float64(k) * row for k, row in zip(np.linspace(0, 1, 3), x, strict=False)),
    lambda x: x[x > 0].sum() / x[x > 0].shape[0],
    lambda x: (x.T * 2).ravel("F") + np.zeros(x.size, like=x),
    with_an_import,
]


@pytest.mark.parametrize("function", PURE)
def test_a_pure_function_is_one_plan(function):
    assert plans_after_agreeing(function, lambda: (X.copy(),), lambda: (X + 1,), threads=1) == 1


def test_a_function_with_no_source_is_a_plan_if_it_is_pure():
    assert plans_after_agreeing(eval("lambda x: x.T @ x @ W"), lambda: (X,)) == 1
    assert plans_after_agreeing(eval("lambda x: x.__iadd__(x * 2)"), lambda: (X.copy(),)) == 0


@dataclasses.dataclass
class Result:
    value: np.ndarray


class AtMostOne:
    def __get__(self, instance, owner=None):
        return self if instance is None else instance.stored

    def __set__(self, instance, value):
        instance.stored = min(value, 1.0)


class Options:
    rate = AtMostOne()

    def __init__(self, rate):
        self.rate = rate


def checked(x):
    try:
        np.linalg.cholesky(x.T @ x - 1000)
    except np.linalg.LinAlgError as error:
        return str(error)
    return True


def unused_but_failing(x):
    np.linalg.inv(x.T @ x * 0)
    return x + 1


def failing_halfway(x):
    x += 1
    y = np.linalg.solve(x.T @ x * 0, W)
    x += 1
    return y


def with_a_buffer(x):
    buffer = np.zeros(x.shape)
    total = x * 2 + buffer
    buffer.fill(1)
    return total + buffer


def with_a_closure(x):
    def late():
        return y + 1

    y = x * 2 + 1
    z = late() * 2
    y = z * z + 1
    return late()


def raising_on_overflow(x):
    with np.errstate(over="raise"):
        return np.exp(x * 1000) + 1


def warning_as_an_error(x):
    with warnings.catch_warnings(action="error"):
        return np.log(x * 2) + 1


@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize(
    "function",
    [
        *[checked, unused_but_failing, failing_halfway, with_a_buffer, with_a_closure],
        *[raising_on_overflow, warning_as_an_error],
        lambda x: Result(x * 2 + 1),
        lambda x: json.dumps([(x * 2).sum(), f"{(x * 2).max():.3f}"])[:9],
        lambda x: bytes(memoryview(x.T * 0 + 1)),
        lambda x: scipy.ndimage.median_filter(2 * x + 1, size=3) * 2 + 1,
        lambda x: (pd.DataFrame(x * 2 + 1).std(), np.fft.rfft(x * 2 + 1)[:, :, None]),
        lambda x: (np.argsort(np.repeat(Y * 0, 9) + 1), np.partition(x.ravel() * 2, 5)),
        lambda x: np.arctan2(-(x * 0), -1.0),
        lambda x: np.log(np.exp(x.astype(np.float32) * 100)) > 1e30,
        lambda x: np.allclose(x, x + 0) is True,
        lambda x: x * 2 * (1 / (len(x) - 30)),
        lambda x: x + x.T,
        lambda x: [1, 2] * (x > 2).sum(),
        lambda x: x * Options(5.0).rate + 1,
        lambda x: np.diag(np.ones(30)) @ np.where(x > 2, np.nan, x) + np.eye(30) @ (x / (x < 2)),
        lambda x: np.linalg.det(1 / (1.0 + np.add.outer(*[np.arange(14)] * 2)) + x[0, 0] * 0) == 0,
        lambda x: (x / (x > 0)) ** 0.5,
    ],
)
def test_what_a_plan_cannot_do_is_left_to_python(function):
    jitted = ft.jit(function)
    for _ in range(3):
        with np.errstate(all="warn"), warnings.catch_warnings(action="ignore"):
            assert_same(outcome(jitted, X.copy()), outcome(function, X.copy()))


def test_the_rest_of_a_function_with_effects_is_still_planned():
    log = []

    def corner(tall):
        log.append("called")
        product = tall @ tall.T + 1  # 80 GB
        return product[2, 2]

    def outer(tall, totals):
        totals[0] += corner(tall)
        print(end="")
        return scipy.ndimage.median_filter((tall @ tall.T)[:2, :2], size=1)

    totals = np.zeros(1)
    assert_like(ft.jit(outer)(np.ones((10**5, 2)), totals), np.full((2, 2), 2.0))
    assert (log, totals[0]) == (["called"], 3)


def test_a_long_loop_is_not_unrolled():
    def smooth(x):
        for iteration in range(600):
            x = np.tanh(x * 1.5 + 1 / (1 + iteration))
        return x

    jitted, x = ft.jit(smooth), RNG.random(2**17)
    assert_like(jitted(x), smooth(x))
    assert len(plans_of(jitted)) == 1


def test_an_edited_file_does_not_change_a_loaded_function(tmp_path, small_parts):
    text, path, scope = (
        "def f(x):\n    for _ in range(9000):\n        x += x * 2 % 3\n",
        tmp_path / "edited.py",
        {},
    )
    exec(compile(text, str(path), "exec"), scope)
    path.write_text(text.replace("* 2", "- 2"))
    assert plans_after_agreeing(scope["f"], lambda: (np.arange(9.0),)) == 0


def test_a_traceback_shows_the_function_as_written(small_parts):
    with pytest.raises(np.linalg.LinAlgError) as caught:
        ft.jit(failing_halfway)(X.copy())
    (entry,) = [x for x in caught.traceback if x.name == "failing_halfway"]
    assert "np.linalg.solve" in str(entry.statement)
    assert caught.value.__context__ is None


def test_one_changed_element_of_a_large_attribute_shows(small_parts):
    layer = Layer(np.ones((600, 600)), 1.0)
    jitted, x = ft.jit(layer), np.ones(600)
    assert jitted(x)[3] == 600
    layer.weights[7, 3] = 101
    assert jitted(x)[3] == 700
    assert len(plans_of(jitted)) == 1


def test_each_call_draws_afresh():
    noisy = ft.jit(lambda x, rng: x + rng.random(2))
    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    for _ in range(3):
        assert_like(noisy(np.zeros(2), ours), theirs.random(2))


def test_pandas_aligns_its_labels():
    a, b = pd.Series([1.0, 2], index=["x", "y"]), pd.Series([5.0, 1], index=["y", "x"])
    assert ft.jit(lambda a, b: a - b)(a, b).to_dict() == {"x": 0, "y": -3}


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_array, sp.coo_array, sp.csr_matrix])
@pytest.mark.parametrize(
    "function",
    [
        lambda s: (s.T, 2 * s, s.T @ s, s.sum(axis=0), s.max(axis=1), s - s.mean(axis=0)),
        lambda s: s.multiply(1 / s.sum(axis=1).reshape(-1, 1)),  # one row is empty
        lambda s: (s * np.inf, s / 0.0),
        lambda s: np.exp(s),
    ],
)
def test_sparse_results_are_scipys(kind, function):
    matrix = kind(np.triu(X[:5]))
    jitted = ft.jit(function, threads=1)
    with warnings.catch_warnings(action="ignore"):
        assert_same(outcome(jitted, matrix), outcome(function, matrix))


@pytest.mark.parametrize("zero", [0.0, 1.0])
def test_a_sparse_result_stores_the_elements_that_scipys_does(zero):
    matrix = sp.csr_array(np.triu(X))
    matrix.data[0] = zero
    for function in (lambda s: abs(s) * 2, lambda s: s.multiply(Y[:, None] * W), lambda s: s * 0):
        assert_like(ft.jit(function, threads=1)(matrix).data, function(matrix).data)


@pytest.mark.parametrize("array", [X, X.T, X[:, ::2], X.T[:, ::2]], ids=range(4))
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x * 2, x.T * 2, x[:, [1, 0]] * 2, x[[1, 0]] + 1, (x * 2)[::-1] + 1),
        lambda x: (np.where(x > 0, x, 0), np.zeros_like(x) + 1, np.cumsum(x, axis=0), np.sort(x)),
        lambda x: (np.concatenate([x, x]) * 2, np.roll(x, 1, 0), x @ x.T, x + x.copy()),
    ],
)
def test_a_result_has_numpys_order_in_memory(array, function):
    jitted = ft.jit(function, threads=1)
    assert [*map(np.isfortran, jitted(array))] == [*map(np.isfortran, function(array))]
    assert plans_of(jitted)


def test_effects_happen_beside_a_lazy_argument():
    def function(lazy, counts, log):
        counts += 1
        log.append("called")
        return lazy * 2

    counts, log = np.zeros(2), []
    assert_like(ft.jit(function)(ft.asarray(X), counts, log).compute(), X * 2)
    assert (counts.tolist(), log) == ([1, 1], ["called"])


def test_it_pickles_and_binds_like_a_function():
    class Model:
        @ft.jit
        def predict(self, x):
            """Doubles."""
            return x * 2

    assert_like(pickle.loads(pickle.dumps(JITTED_GRADIENT))(X, Y, W), gradient(X, Y, W))
    model = Model()
    assert (model.predict.__name__, model.predict.__doc__) == ("predict", "Doubles.")
    assert model.predict == model.predict != Model().predict


def test_a_planned_loop_may_index_the_arguments_of_a_function_with_effects():
    def total(x, log):
        log.append("called")
        return ft.fori_loop(0, len(x), lambda i, state: state + x[i], np.zeros(4))

    assert_same(ft.jit(total)(X, log := []), X.sum(axis=0))
    assert log == ["called"]


def test_a_plan_that_cannot_fit_is_not_left_to_numpy():
    inverse = ft.jit(lambda x: np.linalg.inv(x @ x.T), memory="300MB", execution="local")
    with pytest.raises(ft.ScriptError, match="budget"):
        inverse(np.ones((10**5, 2)))


def test_it_joins_the_plan_of_lazy_arguments_and_of_other_functions():
    inner = ft.jit(gradient)
    assert_like(inner(ft.asarray(X), Y, W).compute(), gradient(X, Y, W))
    assert_like(ft.jit(lambda w: 2 * inner(X, Y, w))(W), 2 * gradient(X, Y, W))
