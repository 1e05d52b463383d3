import itertools
import math
import platform
import subprocess
import sys
from pathlib import Path

import mpmath
import numpy as np
import pytest

from foretell.backends.reference import evaluate
from foretell.kernels.cplan import Template
from tests.backends.generated_plans import ELEMENT_OPERATORS
from tests.backends.plans import Plan, element_kernel, prepare
from tests.support.operators import RecordingContext

POSITIVE_EDGES = [0.0, 5e-324, sys.float_info.min, 0.1, 0.5, 1.0, 2.0, 2.5, 3.0, 709.78, 709.79]
POSITIVE_EDGES += [745.13, 745.14, 2.0**53, 1e300, sys.float_info.max, math.inf]
EDGES = [math.nan, *POSITIVE_EDGES, *[-x for x in POSITIVE_EDGES]]


def assert_matches_reference(cplan, operands, tolerance, vector_width=None):
    actual = prepare(cplan, vector_width)(*operands)
    for pair in zip(actual, evaluate(cplan, operands, RecordingContext()), strict=True):
        np.testing.assert_allclose(*pair, rtol=tolerance, atol=5e-324 if tolerance else 0)


def any_doubles(rng, count):
    return rng.integers(0, 2**64, count, dtype=np.uint64).view(np.float64)


def worst_ulps(function, inputs, outputs):
    with mpmath.workprec(120):
        exact = [function(mpmath.mpf(x)) for x in inputs.tolist()]
        pairs = zip(exact, outputs.tolist(), strict=True)
        return max(float(abs(x - y) / math.ulp(float(x))) for x, y in pairs)


@pytest.mark.parametrize(("op", "arity"), ELEMENT_OPERATORS.items())
def test_every_element_operator_on_edge_values(op, arity):
    columns = np.array([*itertools.product(EDGES, repeat=arity)]).T.copy()
    plan = Plan(Template.CELL)
    cplan = plan.giving(plan(op, *[plan.rows() for _ in range(arity)]))
    assert_matches_reference(cplan, [x.reshape(-1, 1) for x in columns], 1e-15)


@pytest.mark.parametrize("exponent", [2.0, 0.5, -1.0, 0.0, 3.0])
def test_constant_powers(exponent):
    plan = Plan(Template.CELL)
    cplan = plan.giving(plan("^", plan.rows(), exponent))
    assert_matches_reference(cplan, [np.array([EDGES])], 1e-15)


def test_exp_is_within_one_ulp():
    rng = np.random.default_rng(1)
    ranges = [(-745.2, 709.78), (-745.2, -707), (709, 709.78), (-2, 2), (-1e-9, 1e-9)]
    x = np.concatenate([rng.uniform(*bounds, 4000) for bounds in ranges])
    assert worst_ulps(mpmath.exp, x, element_kernel("exp")(x)) < 1


def test_log_is_within_one_ulp():
    rng = np.random.default_rng(2)
    ranges = [(0, 4), (0.69, 0.72), (1.4, 1.43), (1 - 1e-6, 1 + 1e-6), (0, 1e-308), (0, 1e-318)]
    x = np.concatenate([abs(any_doubles(rng, 5000)), *[rng.uniform(*r, 3000) for r in ranges]])
    x = x[np.isfinite(x) & (x > 0)]
    assert worst_ulps(mpmath.log, x, element_kernel("log")(x)) < 1


def test_exact_values_of_exp_and_log():
    assert element_kernel("exp")(np.array([0.0, 1.0, -math.inf])).tolist() == [1.0, math.e, 0.0]
    assert element_kernel("log")(np.array([1.0, math.e, -0.0])).tolist() == [0.0, 1.0, -math.inf]


@pytest.mark.parametrize("op", ["exp", "log"])
def test_an_element_does_not_depend_on_its_lane_or_the_vector_width(op):
    x = np.concatenate([EDGES, np.random.default_rng(3).uniform(-5, 50, 1000)])
    one_by_one = [element_kernel(op)(x[at : at + 1])[0] for at in range(len(x))]
    for vector_width in (2, 4, 8):
        np.testing.assert_array_equal(element_kernel(op, 1, vector_width)(x), one_by_one)


@pytest.mark.parametrize("vector_width", [2, 4, 8])
def test_remainder_is_exact(vector_width):
    rng, count = np.random.default_rng(4), 40_000
    divisors = rng.uniform(-9, 9, count) * 10.0 ** rng.integers(-320, 280, count)
    multiples = divisors * np.floor(2 ** rng.uniform(0, 54, count))
    dividends = [multiples, np.nextafter(multiples, 0), np.nextafter(multiples, math.inf)]
    dividends += [divisors * rng.uniform(-99, 99, count), any_doubles(rng, count)]
    kernel = element_kernel("%%", 2, vector_width)
    with np.errstate(all="ignore"):
        for x in dividends:
            np.testing.assert_array_equal(kernel(x, divisors), np.fmod(x, divisors))


def test_a_product_is_rounded_before_it_is_added():
    x, y = np.random.default_rng(5).random((2, 50, 21))
    plan = Plan(Template.CELL)
    cplan = plan.giving(plan("-", plan("*", plan.rows(), plan.rows()), plan.rows()))
    assert not prepare(cplan)(x, y, x * y)[0].any()


def test_constants_are_not_reassociated():
    plan = Plan(Template.CELL)
    x = plan.rows()
    shifted = plan("-", plan("+", x, 1e16), 1e16)
    cplan = plan.giving(shifted, plan("/", x, 3.0), plan("*", x, 0.0), plan("-", x, x))
    assert_matches_reference(cplan, [np.array([EDGES])], 0)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="compiles for an old x86 CPU")
def test_a_cpu_without_fma_or_rounding_instructions():
    # In a process of its own, since compiled kernels are cached.
    script = """
from foretell.backends.cpu import jit
from tests.backends import test_element_math as tests

jit._llvm().get_host_cpu_name = lambda: "x86-64"
jit._host_features = lambda: ""
for op in ("exp", "log", "floor", "ceil", "%/%"):
    tests.test_every_element_operator_on_edge_values(op, tests.ELEMENT_OPERATORS[op])
tests.test_remainder_is_exact(2)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])
