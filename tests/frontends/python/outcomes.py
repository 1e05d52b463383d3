"""Holds what a jitted function does against what the function does."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from foretell.execution.prepared import Prepared


def outcome(function, *args, **kwargs):
    """Its result or its error, and its arguments afterwards."""
    try:
        result = function(*args, **kwargs)
    except Exception as error:
        result = type(error), str(error)
    return result, args, kwargs


def plans_of(jitted):
    """Of the whole function, and of its parts."""
    splits = filter(None, jitted._parts.functions.values()) if jitted._parts else ()
    versions = [jitted._whole]
    for split in splits:
        versions += [*[x._state[2] for x in split.plans.values()], *split.helpers.values()]
    names = [x.__globals__ for each in versions for x in each.versions]
    return [x for scope in names for x in scope.values() if isinstance(x, Prepared)]


def assert_same(actual, expected):
    """The same classes, dtypes and shapes, values to rounding, and the same shared memory."""
    pairs = []
    _compare(actual, expected, pairs)
    for at, (ours, theirs) in enumerate(pairs):
        for our_other, their_other in pairs[:at]:
            assert (ours is our_other) == (theirs is their_other)
            assert np.shares_memory(ours, our_other) == np.shares_memory(theirs, their_other)


def _compare(actual, expected, arrays):
    assert type(actual) is type(expected)
    if isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            _compare(*pair, arrays)
    elif isinstance(expected, dict):
        _compare([*actual.items()], [*expected.items()], arrays)
    elif isinstance(expected, pd.DataFrame | pd.Series):
        assert actual.equals(expected)
    elif sp.issparse(expected):
        _compare(actual.toarray(), expected.toarray(), [])
    elif isinstance(expected, np.ndarray | np.number | float):
        arrays += [(actual, expected)] * isinstance(expected, np.ndarray)
        actual, expected = np.asarray(actual), np.asarray(expected)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        if expected.dtype.kind in "fc":
            tolerance = max(1e-9, 100 * np.finfo(expected.dtype).eps)
            np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
        elif expected.dtype.kind != "O":
            np.testing.assert_array_equal(actual, expected)
    elif hasattr(expected, "__dict__") and not callable(expected):
        _compare(vars(actual), vars(expected), arrays)
    else:
        assert actual == expected
