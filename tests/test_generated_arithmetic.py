"""Optimized plans on hard numbers: none may be much less accurate than the written form."""

import numpy as np
import pytest

import foretell as ft
from tests.support.hard_numbers import FORMULAS, dml, in_extended_precision, inputs_for
from tests.support.operators import as_dense
from tests.support.scripts import compiled, fired
from tests.support.seeds import one_of, seeds

pytestmark = pytest.mark.skipif(
    np.finfo(np.longdouble).nmant < 63, reason="long double is no wider than double here"
)
_CASES = [(name, formula) for name, formulas in FORMULAS.items() for formula in formulas]
_REORDERING = (
    "chain-order",
    "common-factor",
    "aggregate-of-product",
    "product-of-sum",
    "aggregate-of-sum",
)
_PLANS = [{}, {"fusion": "always"}, {"execution": "streamed", "block_rows": 150}]


def error_of(text, inputs, truth, **plan):
    """In each element; infinite where one is finite and the other is not."""
    found = ft.compile(text, inputs=inputs, outputs="r", **plan).run()["r"]
    found = np.atleast_2d(as_dense(found))
    with np.errstate(all="ignore"):
        rounded = truth.astype(float)
        is_same = (found == rounded) | (np.isnan(found) & np.isnan(rounded))
        return np.where(is_same, 0, np.nan_to_num(abs(found - truth), nan=np.inf, posinf=np.inf))


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds(2 * len(_CASES)))
def test_a_rewritten_formula_keeps_the_digits_of_the_written_one(seed):
    name, formula = _CASES[seed % len(_CASES)]
    plan = _PLANS[1] if name == "fusion" else one_of(_PLANS, seed)
    text, inputs = f"r = {dml(formula)}", inputs_for(formula, np.random.default_rng(seed))
    assert name in fired(compiled(text, ["r"], ft.Settings(**plan), **inputs))

    truth = in_extended_precision(formula, inputs)
    # Blocks and kernels sum the written form in another order, which may be less lucky.
    unchanged = ({"optimize": False}, plan | {"strict_math": True})
    written = np.maximum(*[error_of(text, inputs, truth, **x) for x in unchanged])
    optimized = error_of(text, inputs, truth, verify=True, **plan)
    # Each column answers for itself, but products in a new order only for their largest element.
    axis = None if name in _REORDERING else 0
    is_sound = np.isfinite(written) & (abs(truth) < np.finfo(float).max)
    size, slack = (np.max(x, axis, initial=0, where=is_sound) for x in (abs(truth), written))
    allowed = 1e-9 * np.nan_to_num(size) + 100 * slack + 1e-300
    assert (optimized <= allowed)[is_sound].all(), f"{formula} with {plan}"
