"""Holds a function of lazy arrays against the same function of NumPy arrays."""

import numpy as np
import scipy.sparse as sp

import foretell as ft

SETTINGS = [
    ft.Settings(optimize=False, verify=True),
    ft.Settings(verify=True),
    ft.Settings(fusion="always", verify=True),
]


def assert_like(actual, expected, tolerance=1e-10, *, signed=False):
    """With `signed`, a zero of a real dtype must have the sign that it has in NumPy."""
    if isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            assert_like(*pair, tolerance, signed=signed)
        return
    assert sp.issparse(actual) == sp.issparse(expected)
    actual, expected = (
        x.toarray() if sp.issparse(x) else np.asarray(x) for x in (actual, expected)
    )
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind in "fc":
        tolerance = max(tolerance, 100 * np.finfo(expected.dtype).eps)
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(actual, expected)
    if signed and expected.dtype.kind == "f":
        zeros = (actual == 0) & (expected == 0)
        np.testing.assert_array_equal(np.signbit(actual)[zeros], np.signbit(expected)[zeros])


def agrees(function, *arrays, signed=False):
    """Lazily under each of the settings, which must leave the inputs alone, and through `jit`."""
    before = [x.copy() for x in arrays]
    with np.errstate(all="ignore"):
        expected = function(*[x.copy() for x in arrays])
    for settings in SETTINGS:
        (actual,) = ft.compute(function(*map(ft.asarray, arrays)), settings=settings)
        assert_like(actual, expected, signed=signed)
    assert_like(arrays, before, 0)
    with np.errstate(all="ignore"):
        assert_like(ft.jit(function, settings=SETTINGS[1])(*before), expected, signed=signed)
