"""Each function on arrays of every rank, dtype and layout, held against NumPy."""

import copy
import warnings
from zlib import crc32

import numpy as np
import pytest

import foretell as ft
from foretell.frontends.arrays import layouts
from foretell.frontends.python.stand_ins import leaves
from tests.frontends.arrays.agreement import SETTINGS
from tests.frontends.arrays.calls import CALLS, HELPERS, some_arguments, some_call
from tests.frontends.python.outcomes import outcome
from tests.support.seeds import seeds

FAULTS = (ValueError, IndexError, TypeError, OverflowError, ZeroDivisionError, AttributeError)
REFUSALS = (
    "squeeze where a length depends on data",
    "np.convolve where a length",
    "or an unknown number",
    "np.pad with mode",
    "an array with no dimensions",
    "at least two points",
    "np.interp of complex",
    "np.arange of complex numbers or booleans",
    "or with these dtypes",
    "a view with another item size",
    "a view of this array as bool",
    "cannot cast a result of int64 to bool",
    "for this array; say 'C' or 'F'",
    "np.insert where a length",
    "single numbers as keys",
    "np.nanquantile of an empty array, or with a two-dimensional q",
    "whether NumPy would share",
)
"""What the manual says that lazy arrays refuse."""


def function_of(call, at, names, order):
    """It first puts the axes of `x` in that order."""
    scope = {**HELPERS, "at": at}
    first = f"x = x.transpose({order})" if order else "pass"
    exec(f"def function({', '.join(names)}): {first}; return {call}", scope)
    return scope["function"]


def numpys(function, arrays):
    """Its result or its error. None where it leaves the result open."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result, *_ = outcome(lambda *x: [function(*x)], *arrays)
    if "newaxis)" in str(result)[-20:]:  # its quantiles iteration over some empty arrays
        return None
    signs = "in cast", "overflow", "deprecated", "discards the imaginary"
    return None if any(x in str(y.message) for x in signs for y in caught) else result


def assert_alike(actual, expected, tolerance):
    if isinstance(expected, tuple | list):
        assert type(actual) is type(expected)
        for pair in zip(actual, expected, strict=True):
            assert_alike(*pair, tolerance)
    elif (expected := np.asarray(expected)).dtype.kind in "fc":
        tolerance = max(tolerance, 16 * np.finfo(expected.dtype).eps)
        scale = abs(expected[np.isfinite(expected)]).max(initial=1).item()
        np.testing.assert_allclose(actual, expected, tolerance, tolerance * scale, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def with_open_length(array):
    """The same array, but only the run knows its first length."""
    lazy = ft.asarray(array)
    return lazy[ft.asarray(np.zeros(len(array))) == 0] if array.ndim else lazy


def axis_order(array):
    """Its long axes, from the slowest to the fastest. None where that means nothing."""
    if not isinstance(array, np.ndarray) or not array.size:
        return None
    steps = {at: abs(x) for at, x in enumerate(array.strides) if array.shape[at] > 1}
    is_strict = len({*steps.values()} - {0}) == len(steps)
    return sorted(steps, key=steps.get, reverse=True) if is_strict else None


def assert_layouts_are_numpys(lazy, expected):
    """Where a lazy array claims to know its layout, that decides which reshapes are views."""
    for ours, theirs in zip(leaves(lazy), leaves(expected), strict=True):
        if isinstance(ours, ft.Array) and axis_order(theirs) and None not in ours._term.shape:
            assert layouts.axis_order(ours._term) in (None, axis_order(theirs))
            is_copy = layouts.reshaped(ours._term, (theirs.size,), "C", needs_packed=True).is_copy
            assert is_copy in (None, not theirs.flags.c_contiguous)


def check_lazily(function, arrays, expected, tolerance, settings, wrap):
    try:
        (actual,) = ft.compute(lazy := function(*map(wrap, arrays)), settings=settings)
    except (ft.ForetellError, *FAULTS) as error:
        is_ours = isinstance(error, ft.ForetellError) and any(x in str(error) for x in REFUSALS)
        # NumPy does not look at all the positions that it would take from an empty array.
        is_ours |= isinstance(error, ft.IndexingError) and not arrays[0].size
        if isinstance(error, ft.InternalError) or not (is_ours or type(expected) is tuple):
            raise
        return False
    assert type(expected) is list, f"NumPy raises {expected}"
    assert_alike(actual, expected[0], tolerance)
    if settings is SETTINGS[1] and any(isinstance(x, ft.Array) for x in leaves(lazy)):
        assert "peak" in str(ft.explain(lazy))
    if wrap is ft.asarray and arrays[0].size:
        assert_layouts_are_numpys(lazy, expected)
    return True


def check_jit(function, arrays, expected, tolerance):
    actual, *_ = outcome(lambda *x: [ft.jit(function, verify=True)(*x)], *arrays)
    if type(expected) is tuple or type(actual) is tuple:
        assert actual == expected
        return
    assert_alike(actual, expected, tolerance)
    for ours, theirs in zip(leaves(actual), leaves(expected), strict=True):
        assert type(ours) is type(theirs)
        assert not arrays[0].size or axis_order(theirs) in (None, axis_order(ours))


def check(form, seed):
    """Tells whether values were compared."""
    random = np.random.default_rng([crc32(form.encode()), seed])
    call, (at, named) = some_call(random, form), some_arguments(random)
    order = random.permutation(named["x"].ndim).tolist() if random.random() < 0.3 else []
    if order:
        named["x"] = named["x"].transpose(np.argsort(order)).copy()
    wrap = with_open_length if random.random() < 0.3 else ft.asarray
    if wrap is with_open_length:  # NumPy gets the layout that a mask gives
        named = {k: x[np.ones(len(x), bool)] if x.ndim else x for k, x in named.items()}
    function, arrays = function_of(call, at, named, order), [*named.values()]
    before = copy.deepcopy(arrays)
    if (expected := numpys(function, arrays)) is None:
        return False
    tolerance = max([16 * np.finfo(x.dtype).eps for x in arrays if x.dtype.kind in "fc"] + [1e-12])
    settings = SETTINGS[seed % len(SETTINGS)]
    try:
        is_compared = check_lazily(function, arrays, expected, tolerance, settings, wrap)
        check_jit(function, arrays, expected, tolerance)
        assert_alike(arrays, before, 0)
    except Exception as error:
        error.add_note(f"seed {seed}: {call} with at = {at}, order {order}, by {wrap.__name__}")
        error.add_note("\n".join(f"{k} = {x!r}" for k, x in named.items() if k in call))
        raise
    return is_compared


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", CALLS)
def test_a_call_gives_what_numpy_gives_and_fails_where_it_does(form):
    compared = [check(form, seed) for seed in seeds(3)]
    # Some calls suit few arrays.
    assert any(compared) or any(check(form, seed) for seed in seeds(200))
