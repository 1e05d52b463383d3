"""Each function, cast and fold in a kernel, held against NumPy on ordinary and extreme values."""

import itertools

import numpy as np
import pytest
import scipy.special

import foretell as ft
from foretell.backends.cpu.nests.numpy_loops import addresses_of
from foretell.ir.info import DTYPE_BYTES
from foretell.kernels.loops import functions
from foretell.kernels.loops.nest import Form, Value
from foretell.ops.core.elementwise import FUNCTIONS, loop_of

pytestmark = pytest.mark.filterwarnings("ignore")

DTYPES = [x for x in DTYPE_BYTES if x != "float16"]
FLOATS = ["float32", "float64"]
OF_DOUBLES = ["log1p", "arctan", "sinh", "cosh"]
ALWAYS = ft.Settings(fusion="always", verify=True)


def fused(function, *arrays, **changes):
    """The arrays get three dimensions, so that none is taken for a matrix."""
    lazy = function(*[ft.asarray(x.reshape((1,) * (3 - x.ndim) + x.shape)) for x in arrays])
    return lazy.compute(settings=ALWAYS.replace(**changes))


def extremes(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        numbers = [least, least + 1, -7, -1, 0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 63, 64, 65, most]
        return np.array([x for x in numbers if x >= least], dtype)
    known = np.finfo(dtype)
    sizes = [0, known.smallest_subnormal, known.tiny, 0.5, 1, 2.5, 100, 1e6, known.max, np.inf]
    reals = np.array([*sizes, *[-float(x) for x in sizes], np.nan], known.dtype)
    if dtype.kind == "f":
        return reals
    pairs = np.array([*itertools.product(reals[::2], reals[[0, 4, 8, 9, 15, 20]])], known.dtype)
    return pairs.view(dtype).ravel()


def assert_agrees(actual, expected, name):
    actual = actual.reshape(expected.shape)
    if expected.dtype.kind not in "fc":
        np.testing.assert_array_equal(actual, expected, name, strict=True)
        return
    known = np.finfo(expected.dtype)
    np.testing.assert_allclose(
        actual, expected, 4 * known.eps, known.tiny, err_msg=name, strict=True
    )
    if expected.dtype.kind == "f" and name not in ("fmin", "fmax", "minimum", "maximum"):
        zeros = expected == 0
        assert np.array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros])), name


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(functions._INLINED.keys() & FUNCTIONS.keys()))
def test_a_function_on_extreme_values(name, launches):
    ufunc = FUNCTIONS[name].ufunc
    for dtype in DTYPES:
        operands = [x.ravel() for x in np.meshgrid(*[extremes(dtype)] * ufunc.nin)]
        try:
            expected = ufunc(*operands)
        except TypeError:
            continue
        # Whether NumPy's complex products overflow depends on the CPU's instructions.
        if "complex" in dtype and name in ("multiply", "square"):
            operands = [np.where(abs(x) < 1e7, x, 1) for x in operands]
            expected = ufunc(*operands)
        assert_agrees(fused(ufunc, *operands), expected, name)
    assert launches


def test_each_loop_of_each_function_can_be_called():
    for name, function in FUNCTIONS.items():
        for dtype in DTYPES:
            try:
                loop = loop_of(name, *[dtype] * function.arity)
            except ft.ScriptError:
                continue
            operands = [Value(Form.LOAD, x) for x in loop[:-1]]
            if "float16" not in loop and not functions.is_inlined(name, operands):
                assert addresses_of((name, *loop))[0], (name, loop)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["exp", "log", "tanh", "sin", "cos", "expit", "erf", *OF_DOUBLES])
def test_a_polynomial_is_within_a_few_ulps(name, dtype, launches):
    function, random = FUNCTIONS[name].ufunc, np.random.default_rng(0)
    anywhere = random.integers(0, 256, 2**20, np.uint8).view(dtype)
    spans = [random.uniform(-x, x, 50_000) for x in (0.01, 2, 20, 110, 40_000)]
    x = np.concatenate([anywhere, *spans, np.arange(20_000) * np.pi / 2]).astype(dtype)
    exact = function(x.astype(np.float64 if name == "erf" else np.longdouble))
    rounded, actual = exact.astype(dtype), fused(function, x).ravel()
    is_normal = np.isfinite(rounded) & (abs(rounded) > 4 * np.finfo(dtype).tiny)
    assert (abs(actual - exact) / np.spacing(abs(rounded)))[is_normal].max() < 3.5
    np.testing.assert_allclose(actual[~is_normal], rounded[~is_normal], 0, 4 * np.finfo(dtype).tiny)
    assert launches


def constant_or_not(x, copies):
    """A number is a constant of the plan until the same shape turns up with another number."""
    return np.tile(x, copies), x


@pytest.mark.parametrize("exponent", [-2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 2.3, 3, 4, 7])
def test_a_constant_power(exponent, launches):
    for dtype in (*FLOATS, *["int8", "uint64"] * (exponent in range(8))):
        for x in constant_or_not(extremes(dtype), int(10 * exponent) + 22):
            assert_agrees(fused(lambda y: np.power(y, exponent), x), np.power(x, exponent), "power")
    for x in constant_or_not(extremes("float64"), int(10 * exponent) + 22):
        actual = fused(lambda y: np.float_power(y, exponent), x)
        assert_agrees(actual, np.float_power(x, exponent), "float_power")
    assert launches


@pytest.mark.parametrize("number", [0, 1, 3, 8, 70, -1, -5])
@pytest.mark.slow
def test_integers_with_a_constant_divisor_or_count(number, launches):
    for function in (np.floor_divide, np.remainder, np.fmod, np.left_shift, np.right_shift):
        for dtype in ("int8", "int64", *["uint16"] * (number >= 0)):
            for x in constant_or_not(extremes(dtype), number + 7):
                actual = fused(lambda y, f=function: f(y, number), x)
                assert_agrees(actual, function(x, number), dtype)
    assert len(launches) >= 10


@pytest.mark.parametrize("number", [-129, -1, 7, 255, 256])
def test_narrow_integers_are_compared_with_any_number(number, launches):
    for dtype in ("int8", "uint8", "uint64"):
        x = np.tile(extremes(dtype), 2 + number % 11)
        assert_agrees(fused(lambda y: y >= number, x), x >= number, dtype)
    widest = {value.dtype for value in launches[1].nests[0].values} - {"bool"}
    assert (widest == {"uint8"}) == (0 <= number <= 255)


@pytest.mark.parametrize("source", DTYPES)
def test_each_cast(source, launches):
    x = extremes(source)
    for dtype in DTYPES:
        # NumPy leaves open what a float gives that an integer cannot hold.
        is_open = x.dtype.kind in "fc" and "int" in dtype
        given = x[(x.real >= -100 * ("u" not in dtype)) & (x.real <= 100)] if is_open else x
        assert_agrees(fused(lambda y, to=dtype: y.astype(to), given), given.astype(dtype), dtype)
    assert len(launches) >= len(DTYPES) - 1


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("length", [3, 20, 200])
@pytest.mark.parametrize("fold", [np.sum, np.max, np.min, np.argmax, np.argmin, np.fmax.reduce])
def test_a_fold_over_nan_infinity_and_zeros(fold, length, dtype, launches):
    random = np.random.default_rng(0)
    x = random.integers(-3, 4, (1, 70, length)).astype(dtype)
    for row, number in enumerate([np.nan, np.inf, -np.inf] * 10):
        x[0, row // 2, random.integers(length)] = number
    x[0, -4:] = np.array([np.nan, np.inf, -np.inf, -0.0])[:, None]
    for array, axis in ((x, 2), (x.transpose(0, 2, 1).copy(), 1)):
        name = "sum" if fold is np.sum else "maximum"
        assert_agrees(fused(lambda y, k=axis: fold(y, axis=k), array), fold(array, axis=axis), name)
    assert len(launches) == 2


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("axes", [(0, 1, 2), (2,), (1,), (0, 2)])
def test_sums_are_as_accurate_as_pairwise_ones_on_any_threads(axes, dtype, launches):
    x = np.random.default_rng(0).random((12, 500, 700)).astype(dtype)
    exact = x.astype(np.longdouble).sum(axes)
    totals = [fused(lambda y: y.sum(axes), x, threads=count) for count in (1, 2, 5)]
    assert all(np.array_equal(totals[0], total) for total in totals)
    lines = np.ascontiguousarray(np.moveaxis(x, axes, range(-len(axes), 0)))
    pairwise = lines.reshape(*exact.shape, -1).sum(-1)
    errors = [np.sqrt(np.mean((total / exact - 1) ** 2)) for total in (totals[0], pairwise)]
    assert errors[0] <= max(1.1 * errors[1], np.finfo(dtype).eps / 2)
    assert len(launches[0].sweeps[0].tasks) > 1


def test_a_function_with_no_code_of_its_own_is_fused_and_folds(launches):
    x = np.random.default_rng(0).uniform(-1, 1, (3, 50, 70))
    for given in (x, x.astype(np.float32)):
        actual = fused(lambda y: scipy.special.erfinv(y * 0.9) + y, given)
        np.testing.assert_array_equal(
            actual, scipy.special.erfinv(given * 0.9) + given, strict=True
        )
    assert len(launches) == 2
    actual = fused(lambda y: np.logaddexp.accumulate(np.logaddexp(y, 1), axis=1), x)
    np.testing.assert_array_equal(actual, np.logaddexp.accumulate(np.logaddexp(x, 1), axis=1))
    assert len(launches) == 3
    assert any(value.form is Form.SCAN for value in launches[-1].nests[0].values)
    for axis in (0, 2):
        actual = fused(lambda y, k=axis: np.logaddexp.reduce(y * 2, axis=k), x)
        np.testing.assert_allclose(actual, np.logaddexp.reduce(x * 2, axis=axis), 1e-14, 1e-15)
        assert launches[-1].nests[0].values[-1].function == "logaddexp"
