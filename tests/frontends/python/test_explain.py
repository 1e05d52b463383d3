"""`explain` of a jitted function computes nothing, changes nothing, and lists what Python runs."""

import functools
import json
import time

import numpy as np
import pytest
import scipy.ndimage

import foretell as ft
from tests.frontends.python.test_jit import W, X, Y, gradient


def left_to_python(plan):
    """But for the parts that are too small for a plan."""
    notes = json.loads(plan.to_json())["forecast"]["left_to_python"]
    return [x for x in notes if "would not be quicker" not in x]


def test_it_explains_without_data():
    plan = ft.jit(gradient).explain(
        ft.placeholder((10**8, 500), sparsity=0.01), ft.placeholder(10**8), np.ones(500)
    )
    assert 7e9 < plan.peak_bytes < 20e9
    assert 0.3 < plan.seconds < 60
    assert "measured" in str(ft.jit(gradient).explain(X, Y, W, analyze=True))


def test_explain_leaves_a_function_its_own_keywords():
    def function(scale, x, threads):
        memory = x * scale * threads
        return memory + 1

    plan = ft.jit(functools.partial(function, 2)).explain(np.ones(3), threads=0.5, memory="8GB")
    assert "budget 8.0 GB" in str(plan)


def test_a_method_is_explained_with_its_object():
    class Model:
        weights = np.ones((7, 3))

        @ft.jit
        def predict(self, x):
            return x @ self.weights

    assert "1,000 x 3" in str(Model().predict.explain(ft.placeholder((1000, 7))))


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: ft.explain(np.exp, np.ones(3)), r"ft.explain_call\(function"),
        (lambda: ft.placeholder(1000, 20), r"placeholder\(\(1000, 20\)\)"),
    ],
)
def test_a_usual_mistake_in_asking_is_set_right(mistake, words):
    with pytest.raises(ft.UsageError, match=words):
        mistake()


def test_an_array_that_the_function_makes_is_not_made():
    plan = ft.jit(lambda x: np.eye(len(x)) * x).explain(ft.placeholder(10**8))
    assert "100,000,000" in str(plan)


def test_a_function_that_returns_no_array_has_nothing_to_explain():
    with pytest.raises(ft.UsageError, match="returns no array"):
        ft.jit(lambda a: a.shape).explain(X)


def test_real_arrays_give_the_forecast_of_placeholders():
    @ft.jit
    def fit(X, y):
        w = np.zeros(4)
        for _ in range(60):
            w -= 0.01 * gradient(X, y, w)
        return w

    real, shapes = fit.explain(X, Y), fit.explain(ft.placeholder(X.shape), ft.placeholder(30))
    assert real.seconds == pytest.approx(shapes.seconds)


class Model:
    def __init__(self):
        self.w, self.losses, self.rng = np.zeros(4), [], np.random.default_rng(0)

    @ft.jit
    def step(self, x, y):
        start = time.perf_counter()
        x -= x.mean(axis=0)
        self.w = self.w - gradient(x + self.rng.normal(size=x.shape), y, self.w)
        self.losses.append(float(self.w @ self.w))
        print(f"{self.w} after {time.perf_counter() - start:.1f} s")


def test_effects_are_listed_and_do_not_happen(capsys):
    model, x = Model(), X.copy()
    plan = model.step.explain(x, Y)
    assert (model.w.any(), model.losses, (x == X).all()) == (False, [], True)
    assert (model.rng.random(), capsys.readouterr().out) == (Model().rng.random(), "")
    notes = "\n".join(left_to_python(plan))
    for reason in ("random numbers", "attribute w", "changes a list", "calls print"):
        assert reason in notes
    large = model.step.explain(ft.placeholder((10**8, 4)), ft.placeholder(10**8))
    assert large.seconds > 10 * plan.seconds
    assert large.peak_bytes > 6e9


def smoothed(x):
    scaled = np.exp(x) * 2
    return scipy.ndimage.median_filter(scaled, size=3) + 1


def padded(x):
    zeros = [0.0] * int(x.sum())
    return x, zeros


@pytest.mark.parametrize(
    ("function", "line", "reason"),
    [
        (smoothed, 2, "it calls median_filter"),
        (padded, 1, ", and the forecast ends here"),
        (lambda x: np.unwrap(x * 2), 0, "np.unwrap"),
        (lambda x: np.i0(x) * 2, 0, "np.i0"),
    ],
)
def test_a_step_of_unknown_cost_leaves_the_total_unknown(function, line, reason):
    for array in (X, ft.placeholder(X.shape)):
        plan = ft.jit(function).explain(array)
        (note,) = left_to_python(plan)
        assert note.startswith(f"line {function.__code__.co_firstlineno + line}: ")
        assert reason in note
        assert (plan.seconds, plan.peak_bytes, plan.peak_bytes_bound) == (None, None, None)
        assert "an unknown time" in str(plan).splitlines()[0]
        assert reason in str(plan)
        assert reason in plan.to_html()


def test_what_python_holds_between_two_plans_counts_towards_the_peak():
    def total(x, is_verbose):
        kernel = np.exp(-((x[:, None] - x) ** 2))
        if is_verbose:
            print("built")
        return kernel.sum()

    quiet, verbose = (ft.jit(total).explain(ft.placeholder(20_000), x) for x in (False, True))
    assert quiet.peak_bytes < 1e9 < 3.2e9 < verbose.peak_bytes < 4e9


@pytest.mark.parametrize("elements", [np.ones((4, 3, 2)), np.ones((4, 3), complex)])
def test_an_array_of_any_type_may_be_handed_to_python(elements):
    def noisy(x):
        doubled = x * 2
        return doubled + np.random.normal(size=x.shape)

    plan = ft.jit(noisy).explain(elements)
    (note,) = left_to_python(plan)
    assert "random numbers" in str(note)
    assert plan.seconds is not None


def test_uniform_draws_are_forecast_to_be_quicker_than_normal_ones():
    def seconds(draw):
        return ft.jit(lambda x: x + draw(size=x.shape)).explain(ft.placeholder(10**7)).seconds

    generator = np.random.default_rng(0)
    uniform = [generator.random, generator.uniform, np.random.random_sample]
    normal = [generator.normal, generator.standard_normal]
    assert max(map(seconds, uniform)) < min(map(seconds, normal))
