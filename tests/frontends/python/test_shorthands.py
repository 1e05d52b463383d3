"""Grids, `np.r_` and their kin are part of a plan, and give what NumPy gives."""

import numpy as np
import pytest

import foretell as ft
from tests.frontends.python.outcomes import assert_same, outcome, plans_of

A = np.random.default_rng(0).random((4, 5))
PLANNED = """
    np.mgrid[0:4, 0:5] * a
    np.mgrid[-1:7:2, n:0:-1][1] * a[0, 0]
    np.mgrid[0:1:4j, -1:1.5:0.5] * a
    np.mgrid[1:6] + np.ogrid[0:1:5j] * a
    np.mgrid[:2, :4, :5].T * a[0, 0]
    np.mgrid[0:3,] * a[0, 0]
    np.mgrid[0:2, 0:9000] + k[0]
    [x + k[0] for x in np.ogrid[:4, :n]]
    [x + k[0] for x in np.ogrid[:4, 0:1:3j]]
    np.indices(a.shape) + k[0]
    np.indices((2, n), np.uint8) * k.astype("u1")[0]
    [x + k[0] for x in np.indices([4, 5], sparse=True)]
    np.fromfunction(lambda i, j, by: i * by + j * a, a.shape, by=n)
    np.fromfunction(np.add, (4, 5), dtype=int) + k[0]
    a[np.ix_(k, [0, 4])]
    a[np.ix_(a[:, 0] > 0.5, k)].sum(0)
    np.r_[0, a[0], n, a.max()]
    np.r_[1.5, a[0].astype("f4"), 2]
    np.r_[k, 0:3, [7, 8], 0:1:3j]
    np.r_[k.astype("i1"), 3]
    np.r_[a, a * 2]
    np.r_[a.T, a.T]
    np.c_[np.ones(4), a, a[:, 0]]
    np.c_[a.T, a[0]]
    np.c_[k, k > 1]
    np.c_[n, a[0, 0]]
    np.ndarray((4, n), np.float32).size * a
"""
OTHERS = """
    np.mgrid[3:1, 0:2] * a[0, 0]
    np.mgrid[0:3:0] * a[0, 0]
    np.mgrid[0 : k[0], 0:2] * a[0, 0]
    np.ogrid[3:1, 0:2][0] * a[0, 0]
    np.indices((-1, 2)) * a[0, 0]
    np.indices(()) * a[0, 0]
    a[np.ix_([], k)] * 2
    a[np.ix_(a, k)] * 2
    np.r_["1,2", a[0], a[1]]
    np.r_[a, 1]
    np.r_[k.astype("u1"), 300]
    np.c_[a, a[0]]
    np.ndarray(5, float, a) * 2
"""


def lines(text):
    return [x.strip() for x in text.strip().splitlines()]


@pytest.mark.parametrize("text", lines(PLANNED) + lines(OTHERS))
def test_a_shorthand_gives_what_numpy_gives(text):
    function = eval(f"lambda a, k, n: {text}", {"np": np})
    jitted = ft.jit(function, verify=True)
    for n in (2, 3):
        assert_same(*[outcome(f, A * n, np.array([3, 0, n]), n) for f in (jitted, function)])
    assert plans_of(jitted) or text in lines(OTHERS)
