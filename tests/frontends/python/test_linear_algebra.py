"""Under `jit`, factorizations, products and transforms give NumPy's classes, layouts and errors."""

import numpy as np
import pytest

import foretell as ft
from tests.frontends.python.outcomes import assert_same, outcome, plans_of

la, fft = np.linalg, np.fft
CALLS = {
    "solve": lambda x: la.solve(x, x + 1),
    "solve with a vector": lambda x: la.solve(x, np.ones(3)),
    "inv": la.inv,
    "det": la.det,
    "slogdet": la.slogdet,
    "cholesky": lambda x: la.cholesky(x, upper=True),
    "eigh": la.eigh,
    "svd": la.svd,
    "qr": la.qr,
    "pinv": la.pinv,
    "lstsq": lambda x: la.lstsq(x, x + 1),
    "matrix_rank": la.matrix_rank,
    "power 0": lambda x: la.matrix_power(x, 0),
    "power 1": lambda x: la.matrix_power(x, 1),
    "power -2": lambda x: la.matrix_power(x, -2),
    "norm": lambda x: la.norm(x, 1, 0, True),
    "matrix_norm": lambda x: la.matrix_norm(x, ord=2),
    "dot": lambda x: np.dot(x, x),
    "inner": lambda x: np.inner(x, x),
    "vdot": lambda x: np.vdot(x, x),
    "vecdot": lambda x: np.vecdot(x, x),
    "kron": lambda x: np.kron(x, x),
    "cross": lambda x: np.cross(x, x[::-1]),
    "cross along the first": lambda x: np.cross(x, x[::-1], axis=0),
    "tensordot": lambda x: np.tensordot(x, x, (0, -1)),
    "tensordot of all": lambda x: np.tensordot(x, x, x.ndim),
    "einsum": lambda x: np.einsum("...ij,...kj->...ki", x, x),
    "einsum of cells": lambda x: np.einsum("...ij,...ij->...ji", x, x),
    "planned einsum": lambda x: np.einsum("...ij,...jk,...kl->...li", x, x, x, optimize=True),
    "einsum as a view": lambda x: np.einsum("ii...->i...", x),
    "fft": lambda x: fft.fft(x, 4, 0),
    "irfftn": fft.irfftn,
    "fftshift": fft.fftshift,
}


def layouts_of(result):
    arrays = result if isinstance(result, tuple) else [result]
    return [np.argsort(x.strides).tolist() for x in arrays if np.ndim(x) and 1 not in x.shape]


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.slow
def test_does_what_the_function_does(name):
    def function(x):
        return CALLS[name](x * 2)

    jitted = ft.jit(function, threads=1)
    for shape, dtype in [((3, 3), float), ((3, 3), np.complex64), ((3, 3, 3, 3), np.float32)]:
        regular = np.random.default_rng(0).integers(-1, 2, shape) + 9 * np.eye(3)
        for x in (regular.astype(dtype), regular.astype(dtype, "F"), np.zeros(shape, dtype)):
            (actual, *_), (expected, *_) = outcome(jitted, x), outcome(function, x)
            assert_same(actual, expected)
            assert layouts_of(actual) == layouts_of(expected), (shape, x.strides)
    assert plans_of(jitted)


@pytest.mark.parametrize(
    "text",
    [
        "np.einsum('ijkl,kl->ij', windows(a, (2, 3)), a[:2, :3])",
        "np.einsum('ijkl,kl->ji', windows(a, (2, 3)), a[:2, :3])",
        "np.einsum('ijkl,kl->ij', windows(a.T, (2, 3)), a[:2, :3])",
        "np.tensordot(windows(a, (2, 3)), a[:2, :3])",
        "np.einsum('ijk,k->ij', a.reshape(2, 3, 7).transpose(1, 0, 2), a[0])",
    ],
)
def test_a_sum_over_windows_has_numpys_layout(text):
    windows = np.lib.stride_tricks.sliding_window_view
    function = eval(f"lambda a: {text}", {"np": np, "windows": windows})
    jitted, a = ft.jit(function, threads=1), np.arange(42.0).reshape(6, 7)
    np.testing.assert_array_equal(jitted(a), function(a), strict=True)
    assert jitted(a).strides == function(a).strides
    assert plans_of(jitted)
