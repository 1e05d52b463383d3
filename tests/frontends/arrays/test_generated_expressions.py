"""Generated programs give NumPy's shapes, dtypes and values, and fail where it does.

For a longer search, set HYPOTHESIS_PROFILE=long.
"""

import copy
import os
import re
import warnings

import numpy as np
import pytest
import scipy.sparse as sp

import foretell as ft
from tests.frontends.arrays.agreement import SETTINGS, assert_like
from tests.frontends.arrays.expressions import HELPERS, some_expression, some_input
from tests.frontends.python.outcomes import assert_same, outcome, plans_of

BATCHES = 300 if os.environ.get("HYPOTHESIS_PROFILE") == "long" else 8
PROGRAMS_IN_A_BATCH = 40
STEPS = 4
KNOWN_REFUSALS = ("squeeze where",)
REFUSALS_OF_SPARSE = ("beyond 2^53", "which is not an integer", "removeEmpty needs select")
SIGN_LEFT_OPEN = re.compile(
    "min|max|clip|sort|unique|median|linalg|einsum|dot|inner|cov|plain|regular"
)
"""NumPy's own choice between 0.0 and -0.0 depends on the processor, or on the order of a sum."""


def densified(value):
    if isinstance(value, tuple | list):
        return [densified(x) for x in value]
    return value.toarray() if sp.issparse(value) else value


def parts_of(value):
    return list(value) if isinstance(value, tuple | list) else [value]


def is_comparable(value):
    """Beyond this, float16 rounds each step."""
    return all(
        x.ndim <= 2
        and x.size < 200
        and x.dtype != np.float16
        and (x.dtype.kind in "iu" or not (abs(x[x - x == 0]) > 1e9).any())
        for x in (
            np.asarray(y) * np.uint8(1) for y in parts_of(value) if not isinstance(y, np.dtype)
        )
    )


def can_be_built_on(value, has_signs):
    """Rounding must not decide a later comparison, nor the sign of a zero that is left open."""
    if not isinstance(value, np.ndarray | np.generic):
        return False
    elements = np.asarray(value, float)
    elements = elements[np.isfinite(elements)]
    is_signed = (np.signbit(elements) & (elements == 0)).any()
    return (has_signs or not is_signed) and not (elements * 64 % 1).any()


def some_program(seed):
    """Its inputs, its lines, and NumPy's results. Only the last line may fail, with None."""
    rng = np.random.default_rng(seed)
    inputs = [some_input(rng) for _ in range(4)]
    values = {f"x{at}": densified(x) for at, x in enumerate(inputs)}
    is_thin = any(map(sp.issparse, inputs))
    if is_thin:  # an unstored zero times NaN is zero
        inputs = [
            x if sp.issparse(x) else np.array(np.nan_to_num(x, posinf=1, neginf=-1)) for x in inputs
        ]
        values = {f"x{at}": densified(x) for at, x in enumerate(inputs)}
    lines, results = [], []
    while len(lines) < STEPS:
        line = some_expression(rng, values)
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                result = eval(line, HELPERS | values)
                is_undefined = any("in cast" in str(x.message) for x in caught)
                if is_undefined or not is_comparable(result):
                    continue
        except (ValueError, IndexError, TypeError, OverflowError, ZeroDivisionError):
            if rng.random() < 0.2:
                return inputs, [*lines, line], [*results, None]
            continue
        is_rounded = any(x in line for x in ("linalg", "var", "std", "cov", "exp", "**"))
        if (
            can_be_built_on(result, not (is_thin or SIGN_LEFT_OPEN.search(line)))
            and not is_rounded
            and (not is_thin or np.isfinite(result).all())
        ):
            values[f"x{len(inputs) + len(lines)}"] = result
        lines.append(line)
        results.append(result)
    return inputs, lines, results


def function_of(lines):
    def function(*arrays):
        values = {f"x{at}": x for at, x in enumerate(arrays)}
        for line in lines:
            values[f"x{len(values)}"] = eval(line, HELPERS | values)
        return [*values.values()][len(arrays) :]

    return function


def check_jit(inputs, lines):
    """Here the oracle is the function itself, on SciPy's own classes. Tells if a plan ran."""
    names = [f"x{at}" for at in range(len(inputs) + len(lines))]
    body = "".join(f" {x} = {line}\n" for x, line in zip(names[len(inputs) :], lines, strict=True))
    scope = dict(HELPERS)
    exec(f"def f({', '.join(names[: len(inputs)])}):\n{body} return {', '.join(names)}", scope)
    jitted = ft.jit(scope["f"], settings=SETTINGS[1])
    with warnings.catch_warnings(action="ignore"):
        assert_same(*[outcome(f, *copy.deepcopy(inputs)) for f in (jitted, scope["f"])])
    return bool(plans_of(jitted))


def check(inputs, lines, expected):
    function = function_of(lines)
    ways = [
        lambda x=x: ft.compute(*function(*map(ft.asarray, inputs)), settings=x) for x in SETTINGS
    ]
    if expected[-1] is None:
        with pytest.raises((ft.ForetellError, ValueError, TypeError, IndexError)):
            ways[0]()
        return
    tolerance = 1e-5 if any(x.dtype == np.float32 for x in inputs) else 1e-9
    is_thin = any(map(sp.issparse, inputs))
    for way in ways:
        try:
            actual = way()
        except ft.ForetellError as error:
            if any(x in error.message for x in KNOWN_REFUSALS + REFUSALS_OF_SPARSE * is_thin):
                return
            raise
        signed = not is_thin
        for line, ours, theirs in zip(lines, actual, expected, strict=True):
            signed = signed and not SIGN_LEFT_OPEN.search(line)
            if isinstance(theirs, np.dtype):
                assert ours == theirs
            else:
                assert_like(densified(ours), theirs, tolerance, signed=signed)


@pytest.mark.slow
@pytest.mark.parametrize("batch", range(BATCHES))
def test_generated_programs_agree_with_numpy(batch):
    planned = 0
    for seed in range(batch * PROGRAMS_IN_A_BATCH, (batch + 1) * PROGRAMS_IN_A_BATCH):
        inputs, lines, expected = some_program(seed)
        try:
            check(inputs, lines, expected)
            planned += check_jit(inputs, lines)
        except BaseException as error:
            error.add_note(f"seed {seed}: {lines} on {[densified(x) for x in inputs]!r}")
            raise
    assert planned
