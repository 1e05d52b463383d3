"""The rules on arrays, held against NumPy."""

from pathlib import Path
from random import Random

import numpy as np
import pytest

import foretell as ft
from foretell.optimizer.rewrites import arrays
from foretell.optimizer.rewrites.engine import rules_on_arrays
from tests.frontends.python.outcomes import plans_of

RNG = np.random.default_rng(0)
GIVEN = {
    "x": RNG.normal(size=(5, 6, 30)),
    "w": RNG.normal(size=(30, 20)),
    "few": RNG.normal(size=(3, 9000)).astype("f4"),
    "large": RNG.normal(size=(9000, 250)).astype("f4"),
    "v": RNG.normal(size=70_000),
}
# For each rule: expressions on which it fires, and those on which it must not.
CASES = {
    "stack-as-one-product": (
        ["x @ w", "x[:, :, None] @ w", "(x * 1j) @ w"],
        ["x[:, ::2] @ w", "x @ w[:, 0]", "x.astype(int) @ w.astype(int)", "x @ np.stack([w] * 5)"],
    ),
    "few-rows-as-total": (
        ["np.maximum(few, 0) @ large"],
        ["few[0] @ large", "few[:, :99] @ large[:99]", "few @ large[:, ::-1]"],
    ),
    "histogram-as-count": (
        ["np.histogram(v, 50)[0]", "np.histogram(v, 7, (-1, 1), weights=v)[0]"],
        ["np.histogram(v, [0, 1, 3])[0]", "np.histogram(v[:99])[0]"],
    ),
}


def rules_fired(function, given, tolerance=1e-3, **settings):
    jitted = ft.jit(function, verify=True, **settings)
    np.testing.assert_allclose(jitted(*given), function(*given), 0, tolerance, strict=True)
    (plan,) = plans_of(jitted)
    return {x.name for x in plan._state[0].firings}


def function_of(text):
    return eval(f"lambda {', '.join(GIVEN)}: {text}", {"np": np})


def test_each_rule_has_cases():
    assert {rule.name for rule in rules_on_arrays()} == CASES.keys()


@pytest.mark.parametrize(
    ("name", "text", "fires"),
    [(name, text, not at) for name, both in CASES.items() for at in (0, 1) for text in both[at]],
)
def test_when_a_rule_fires_and_that_it_keeps_the_value(name, text, fires):
    assert (name in rules_fired(function_of(text), GIVEN.values())) == fires


@pytest.mark.parametrize("name", CASES)
def test_a_rule_is_in_the_manual_and_can_be_turned_off(name):
    manual = (Path(__file__).parents[2] / "docs" / "optimizer.md").read_text(encoding="utf-8")
    assert f"| `{name}` | ≈ |" in manual
    for settings in ({"strict_math": True}, {"disable": [name]}):
        assert name not in rules_fired(function_of(CASES[name][0][0]), GIVEN.values(), **settings)


@pytest.mark.parametrize("seed", range(12))
def test_generated_products_agree_with_numpy(seed, monkeypatch):
    monkeypatch.setattr(arrays, "_FEWEST_BYTES_OF_A_LARGE_FACTOR", 0)
    pick, numbers = Random(seed).choice, np.random.default_rng(seed)
    stack, inner = pick([(2,), (7,), (16,), (3, 1), (2, 3, 5)]), pick([17, 65, 300])
    x, w = (numbers.normal(size=y).astype("f4") for y in ((*stack, inner), (inner, pick([18, 99]))))
    fired = rules_fired(lambda x, w: np.abs(x) @ w + 1, (x, w), fusion="always")
    assert fired & CASES.keys()


@pytest.mark.parametrize("seed", range(24))
def test_generated_histograms_have_numpys_counts(seed, monkeypatch):
    """Most values lie on an edge, or next to one."""
    monkeypatch.setattr(arrays, "_FEWEST_VALUES_FOR_A_KERNEL", 1)
    pick, numbers = Random(seed).choice, np.random.default_rng(seed)
    span, bins = pick([(0, 1), (-0.3, 0.7), (0, 256), (1e9, 1e9 + 0.1)]), pick([1, 3, 10, 1000])
    edges = np.linspace(*span, bins + 1)
    x = np.r_[edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)]
    x = np.r_[x, numbers.uniform(*span, 99)].astype(pick(["f8", "f8", "i8"]))
    if span := pick([span, None]):
        x = np.r_[x, [np.nan, np.inf, -1e300] if x.dtype == "f8" else [-5]]
    weights = pick([None, numbers.random(len(x))])

    def function(x, weights):
        return np.histogram(x, bins, span, weights=weights)[0]

    assert "histogram-as-count" in rules_fired(function, (x, weights), 1e-9, fusion="always")
