"""Generated programs on arrays of every rank, dtype and layout, held against NumPy."""

import numpy as np
import pytest

import foretell as ft
from foretell.ir.info import DTYPE_BYTES
from foretell.ops.core.elementwise import FUNCTIONS
from tests.frontends.arrays.agreement import SETTINGS
from tests.support.seeds import seeds

DTYPES = [*DTYPE_BYTES, "float32", "float64", "float64", "int64"]
# These round once, so that any error in a long program shows in full.
UNARY = ("negative", "absolute", "square", "floor", "rint", "sign", "invert", "isnan", "signbit")
BINARY = (
    "add", "subtract", "multiply", "divide", "maximum", "fmin", "less", "equal", "logical_and",
    "bitwise_xor", "floor_divide", "remainder", "left_shift",
)  # fmt: skip
NUMBERS = (2, -3, 0, 200, 0.5, True, np.float32(1.5), np.uint8(7), np.int64(2**60), 1j)


def some_array(random, shape, dtype=None):
    """Its floats are small multiples of 1/4, so that sums in any order are the same."""
    dtype = np.dtype(random.choice(DTYPES) if dtype is None else dtype)
    larger = [2 * x for x in shape]
    elements = random.integers(-8, 9, larger)
    if dtype.kind in "fc":
        elements = elements / 4 + (random.integers(-3, 4, larger) * 1j if dtype.kind == "c" else 0)
    elif dtype.kind != "b" and random.random() < 0.4:
        elements = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, larger, dtype)
    elements = np.asarray(elements).astype(dtype)
    steps = [slice(None, None, random.choice([2, -2])) for _ in shape]
    gapped = elements[(*steps, ...)]
    return [gapped, gapped.copy(), gapped.copy(), gapped.copy("F")][random.integers(4)]


def some_axes(random, ndim):
    return tuple(int(x) for x in np.flatnonzero(random.random(ndim) < 0.5))


def some_key(random, shape):
    key, count = [], random.integers(1, 4)
    for length in shape[: random.integers(len(shape) + 1)]:
        entries = [slice(None), slice(1, None), slice(None, None, -2), slice(-2, 9)]
        entries.append(random.random(length) < 0.6)
        if length:
            entries += [int(random.integers(-length, length))] * 2
            entries += [random.integers(-length, length, x) for x in (count, (2, 1))]
        key += [entries[random.integers(len(entries))], None][: 1 + (random.random() < 0.15)]
    return tuple(key)


def assigned(x, key, value):
    changed = x.copy()
    changed[key] = value
    return changed


def some_step(random, values):
    """A function of the values so far."""
    at, other = random.integers(len(values), size=2)
    at = -1 if random.random() < 0.6 else at
    shape = np.shape(values[at])
    axis, axes = int(random.integers(max(len(shape), 1))), some_axes(random, len(shape))
    unary, binary = (getattr(np, random.choice(x)) for x in (UNARY, BINARY))
    fold = getattr(np, random.choice(["sum", "max", "min", "any", "all", "count_nonzero"]))
    key, order = some_key(random, shape), random.permutation(len(shape)).tolist()
    number, dtype = NUMBERS[random.integers(len(NUMBERS))], random.choice(DTYPES)
    keepdims = bool(random.integers(2))
    partner = some_array(random, [x if random.random() < 0.7 else 1 for x in shape[axis:]])
    factor = some_array(random, (*shape[-1:], 2))
    # NumPy leaves open what a float gives that an integer cannot hold.
    is_defined = values[at].dtype.kind in "biu" or np.dtype(dtype).kind in "bfc"
    steps = {
        f"{unary.__name__}": lambda x, y: unary(x),
        f"{binary.__name__} of two": lambda x, y: binary(x, y),
        f"{binary.__name__} with {partner!r}": lambda x, y: binary(x, partner),
        f"{binary.__name__} with {number!r}": lambda x, y: binary(x, number),
        f"{binary.__name__} of {number!r}": lambda x, y: binary(number, x),
        f"where {number!r}": lambda x, y: np.where(partner, x, number),
        f"astype {dtype}": lambda x, y: x.astype(dtype if is_defined else bool),
        f"{fold.__name__} {axes}": lambda x, y: fold(x, axis=axes, keepdims=keepdims),
        f"{fold.__name__}": lambda x, y: fold(x),
        f"argmax {axis}": lambda x, y: np.argmax(x, axis, keepdims=keepdims),
        f"cumsum {axis}": lambda x, y: np.cumsum(x, axis),
        f"running maximum {axis}": lambda x, y: np.maximum.accumulate(x, axis),
        f"index {key}": lambda x, y: x[key],
        f"index of the last axes {key}": lambda x, y: x[(..., *key)],
        "mask": lambda x, y: x[x != 0],
        f"assign {key}": lambda x, y: assigned(x, key, 3),
        f"update {key}": lambda x, y: assigned(x, key, np.flip(x)[key]),
        f"transpose {order}": lambda x, y: np.transpose(x, order),
        "flatten the first axes": lambda x, y: x.reshape(-1, shape[-1]),
        "reshape by column": lambda x, y: x.reshape((1, *shape[::-1]), order="F"),
        f"concatenate {axis}": lambda x, y: np.concatenate([x, x > 0, x], axis),
        f"stack {axis}": lambda x, y: np.stack([x, x], axis),
        f"matmul with {factor!r}": lambda x, y: x @ factor,
        "gram": lambda x, y: x @ x.mT,
    }
    name, step = [*steps.items()][random.integers(len(steps))]
    return f"{name} ({at}, {other})", lambda known: step(known[at], known[other])


def some_program(seed):
    random = np.random.default_rng(seed)
    shape = random.choice([0, 1, 2, 3, 4, 9], random.integers(6), p=[0.02, 0.13, *[0.25] * 3, 0.1])
    inputs = [some_array(random, shape), some_array(random, shape[random.integers(3) :])]
    values, steps = [*inputs], {}
    while len(steps) < 5:
        name, step = some_step(random, values)
        try:
            value = step(values)
        except (TypeError, ValueError, IndexError, OverflowError, AttributeError):
            continue
        if value.size < 20_000 and value.ndim < 8 and is_tame(value):
            step = unsigned(step) if is_left_open(name, value) else step
            values.append(step(values))
            steps[f"{len(steps)}: {name}"] = step

    def program(*known):
        for step in steps.values():
            known = *known, step(known)
        return known[-2:]

    return program, inputs, "\n".join([*map(repr, inputs), *steps])


def is_tame(value):
    """Later sums must not round."""
    if value.dtype.kind not in "fc":
        return True
    parts = np.array([value.real, value.imag], np.float64)
    return np.all((abs(parts) < 16) & (parts * 16 % 1 == 0))


def is_left_open(step, value):
    """Which of 0.0 and -0.0 is the greater depends on the processor, in NumPy too."""
    compares = step.startswith(("max", "min", "fmin", "running maximum"))
    return compares and value.dtype.kind == "f" and np.any(value == 0)


def unsigned(step):
    return lambda known: step(known) + 0


def assert_identical(actual, expected, story):
    for found, wanted in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(found, wanted, story, strict=True)
        if wanted.dtype.kind == "f":
            np.testing.assert_array_equal(np.signbit(found), np.signbit(wanted), story)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", seeds(150))
def test_a_generated_program_gives_what_numpy_gives(seed):
    program, inputs, story = some_program(seed)
    before, expected = [x.copy() for x in inputs], program(*inputs)
    for settings in SETTINGS:
        actual = ft.compute(*program(*map(ft.asarray, inputs)), settings=settings)
        assert_identical(actual, expected, story)
    jitted = ft.jit(program, verify=True)(*inputs)
    assert_identical(jitted, expected, story)
    orders = [[x.flags.c_contiguous for x in results] for results in (jitted, expected)]
    assert orders[0] >= orders[1], story
    assert_identical(inputs, before, story)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_elementwise_function_in_each_dtype(name):
    ufunc, random = FUNCTIONS[name].ufunc, np.random.default_rng(0)
    cases = []
    for dtype in DTYPE_BYTES:
        arrays = [some_array(random, (2, 3, 5), dtype) for _ in range(ufunc.nin)]
        arrays[-1] = arrays[-1].astype(np.int32) if name == "ldexp" else arrays[-1]
        if arrays[0].dtype.kind == "f":
            arrays[0][0, 0] = [0.0, -0.0, np.inf, -np.inf, np.nan]
        try:
            cases.append((ufunc(*arrays), ufunc(*map(ft.asarray, arrays))))
        except (TypeError, ValueError):
            continue
    assert cases
    for settings in SETTINGS:
        results = ft.compute(*[lazy for _, lazy in cases], settings=settings)
        for (expected, _), actual in zip(cases, results, strict=True):
            if expected.dtype.kind not in "fc":
                np.testing.assert_array_equal(actual, expected, strict=True)
                continue
            np.testing.assert_allclose(
                actual, expected, 8 * np.finfo(actual.dtype).eps, strict=True
            )
            zeros = (expected == 0) & (name not in ("fmin", "fmax", "minimum", "maximum"))
            assert np.array_equal(np.signbit(actual.real[zeros]), np.signbit(expected.real[zeros]))


def test_a_narrow_dtype_is_forecast_by_its_own_size():
    def peak(dtype):
        elements = ft.placeholder((10**4, 100, 100), dtype)
        return ft.explain(np.maximum(elements, 1).max(axis=1), memory="20GB").peak_bytes

    assert peak(np.uint8) < peak(np.float32) / 2 < 0.3 * peak(np.float64)


def test_an_array_is_updated_in_place_in_a_loop():
    def step(i, grid):
        grid[i + 1] = grid[i] * 2
        return grid

    start = np.ones((5, 2, 2), np.uint8) * 100
    looped = ft.fori_loop(0, 4, step, ft.asarray(start))
    assert looped.compute()[:, 0, 0].tolist() == [100, 200, 144, 32, 64]
    assert (start == 100).all()


def test_a_large_input_is_not_copied_and_must_not_change():
    elements = np.ones((100, 50, 60), np.float32)[:, ::-1, 1:]
    lazy = ft.asarray(elements)
    assert np.shares_memory(lazy._term.node.value.array, elements)
    assert lazy.sum().compute() == elements.size
    elements[-1, -1, -1] = 2
    with pytest.raises(ft.UsageError, match="was changed before this was computed"):
        lazy.sum().compute()


def test_a_scan_overwrites_an_operand_that_is_spent():
    elements = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    scanned = (ft.asarray(elements) + 1).cumsum(axis=1)
    np.testing.assert_array_equal(scanned.compute(fusion="never"), (elements + 1).cumsum(axis=1))
    large = (ft.placeholder((10**4, 100, 100), np.float32) + 1).cumsum(axis=1)
    assert ft.explain(large, fusion="never", memory="20GB").peak_bytes < 2.5 * large.nbytes
