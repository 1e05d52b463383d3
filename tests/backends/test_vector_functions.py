import math

import mpmath
import numpy as np
import pytest

from tests.backends.plans import element_kernel
from tests.backends.test_element_math import EDGES, any_doubles, worst_ulps

MOST_ULPS = {"sin": 3, "cos": 3, "atan": 2.5, "sinh": 2.5, "cosh": 2, "tanh": 3}


@pytest.mark.parametrize(("op", "most"), MOST_ULPS.items())
def test_error_in_ulps(op, most):
    rng = np.random.default_rng(1)
    samples = [rng.uniform(-size, size, 800) for size in (1e-310, 1e-4, 0.5, 3, 25, 710)]
    if op not in ("sinh", "cosh"):
        near_zeros = np.floor(2 ** rng.uniform(0, 32, 1500)) * (math.pi / 2)
        samples += [near_zeros, any_doubles(rng, 300)]
    x = np.concatenate(samples)
    x = x[np.isfinite(x)]
    assert worst_ulps(getattr(mpmath, op), x, element_kernel(op)(x)) < most


@pytest.mark.parametrize("op", MOST_ULPS)
def test_an_element_does_not_depend_on_its_neighbours(op):
    rng = np.random.default_rng(2)
    x = rng.permutation(np.concatenate([EDGES, rng.uniform(-9, 9, 100)]))
    kernel = element_kernel(op)
    np.testing.assert_array_equal(kernel(x), [kernel(np.full(8, element))[0] for element in x])


def test_landmarks_are_exact():
    assert element_kernel("cos")(np.array([0.0, math.pi, 2 * math.pi])).tolist() == [1, -1, 1]
    assert element_kernel("sin")(np.array([0.0, math.pi / 2, -math.pi / 2])).tolist() == [0, 1, -1]
    assert element_kernel("tanh")(np.array([0.0, 30.0, -math.inf])).tolist() == [0, 1, -1]
    assert element_kernel("atan")(np.array([1.0, math.inf])).tolist() == [math.pi / 4, math.pi / 2]


def test_pow_is_within_one_ulp():
    rng = np.random.default_rng(3)
    x = np.concatenate([rng.uniform(0, 4, 4000), 10 ** rng.uniform(-300, 300, 1500)])
    x = np.concatenate([x, 1 + rng.uniform(-1e-3, 1e-3, 1500)])
    y = rng.uniform(-1, 1, len(x)) * rng.choice([1, 20, 700], len(x)) / np.log(x)
    with mpmath.workprec(120):
        cases = zip(x.tolist(), y.tolist(), element_kernel("^", 2)(x, y).tolist(), strict=True)
        assert max(abs(mpmath.mpf(a) ** b - c) / math.ulp(c) for a, b, c in cases) < 1


def test_powers_that_fit_are_exact():
    bases = [*range(-40, 3000), 10**6, 10**15]
    cases = [(x, y, x**y) for x in bases for y in range(54) if abs(x**y) <= 2**53]
    cases += [(2, y, 2.0**y) for y in range(-1074, 1024)] + [(x * x, 0.5, abs(x)) for x in bases]
    x, y, exact = np.array(cases, dtype=float).T.copy()
    np.testing.assert_array_equal(element_kernel("^", 2)(x, y), exact)
