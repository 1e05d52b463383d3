"""Sorts, quantiles and searches that threads share out give what NumPy gives."""

from random import Random

import numpy as np
import pytest

import foretell as ft
from foretell.backends.cpu.pool import POOL

CALLS = [
    lambda x, axis: np.sort(x, axis),
    lambda x, axis: np.argsort(x, axis, stable=True),
    lambda x, axis: np.partition(x, 3, axis),
    lambda x, axis: np.median(x, axis),
    lambda x, axis: np.quantile(x, [0.1, 0.7], axis),
    lambda x, axis: np.searchsorted(np.linspace(-99, 99, 50), x, "right" if axis else "left"),
]


@pytest.mark.parametrize("seed", range(18))
def test_pieces_give_the_whole(seed, monkeypatch):
    calls, run, pick = [], POOL.run, Random(seed).choice
    monkeypatch.setattr(POOL, "run", lambda *x: calls.append(x) or run(*x))
    shape = pick([(9, 130, 131), (20_001, 7), (301, 500)])
    x = np.random.default_rng(seed).normal(0, 40, shape).astype(pick(["f8", "f4", "i2"]))
    x.flat[::5001] = np.nan if x.dtype.kind == "f" else 0
    function, axis = CALLS[seed % len(CALLS)], pick(range(x.ndim))
    actual = function(ft.asarray(x), axis).compute(threads=3, fusion="never", verify=True)
    np.testing.assert_array_equal(actual, function(x, axis), strict=True)
    assert calls


def test_an_error_in_a_piece_is_that_of_the_whole():
    x, shares = ft.asarray(np.ones((500, 400))), ft.asarray(np.array([0.5, 2]))
    with pytest.raises(ValueError, match="quantiles must be in the range"):
        np.quantile(x, shares, 1).compute(threads=3)
