import itertools

import numpy as np
import pytest
import scipy.sparse as sp

import foretell as ft
from foretell.ops.core.elementwise import FUNCTIONS
from tests.frontends.arrays.agreement import agrees

EDGES = np.array([0, 1, -1, 0.1, 0.5, 1.5, 2.5, -2.5, 7, -7, 1e-20, 1e300, np.inf, -np.inf, np.nan])
UFUNCS = [x.ufunc for x in FUNCTIONS.values() if f"{'d' * x.arity}->" in " ".join(x.ufunc.types)]


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda x: x.__name__)
@pytest.mark.slow
def test_each_ufunc_has_numpys_values_at_the_edges(ufunc):
    operands = np.array(list(itertools.product(EDGES, repeat=ufunc.nin))).T.copy()
    # The further step makes a kernel of it.
    agrees(lambda *x: (np.maximum(ufunc(*x), ufunc(*x) * 1), ufunc(*[y[5] for y in x])), *operands)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8, np.int32, np.int64, np.float32])
def test_dtypes_and_overflow_are_numpys(dtype):
    a = np.array([[0, 1, 100], [127, 3, 9]]).astype(dtype)

    def arithmetic(x, v):
        return (
            x + x,
            x * x,
            x / 2,
            x // v,
            x % v,
            x * 2,
            x + 0.5,
            x > v,
            np.power(x, 2),
            x @ v,
            v @ v,
            x[0, 2] + x[1, 0],
        )

    agrees(arithmetic, a, a[0])


def test_integers_and_bits():
    a, b = np.array([7, -7, 0, 12]), np.array([[2], [-3], [0]])
    agrees(lambda x, y: (x // y, x % y, np.fmod(x, y), x & y, x | y, x ^ y, ~x, -x, abs(x)), a, b)
    agrees(lambda x: (~(x > 0), (x > 0) & (x < 9), (x / 2).astype(int), x.astype(bool)), a)


def test_sparse_results_are_those_of_scipy():
    s, d = sp.csr_array(np.eye(3, 4) * 2), np.arange(12.0).reshape(3, 4)
    agrees(
        lambda s, d: (s * 2, s + s, s * d, s + d, s > 1, s @ d.T, s @ s.T, s @ d[0], abs(s)), s, d
    )


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: ft.asarray([1]) + 2**70, "integers beyond 64 bits"),
        (lambda: (2 ** ft.asarray([-1])).compute(), "negative integer powers"),
        (lambda: ft.asarray(["a"]), "strings"),
        (lambda: np.isnat(ft.asarray([1.0])), "np.isnat"),
        (lambda: np.i0(ft.asarray([1.0])), "np.i0"),
        (lambda: ft.asarray(np.ma.masked_equal([1, 2], 1)), "masked arrays"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(make, words):
    with pytest.raises(ft.ForetellError, match=words):
        make()


def test_a_shape_error_is_raised_at_its_line():
    a = ft.placeholder((3, 4))
    with pytest.raises(ValueError, match=r"shapes \(3, 4\) \(3,\)") as caught:
        a + np.ones(3)
    assert (caught.value.location.file, caught.value.location.text.strip()) == (
        __file__,
        "a + np.ones(3)",
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_astype_rounds_at_once(dtype):
    def narrowed(x):
        return x.astype(dtype).astype(float), x.astype(dtype) == x, x[0].astype(dtype) - x[0]

    agrees(narrowed, np.array([0.1, 0.5, -1 / 3, 0, 1e-50, np.nan]))


def test_a_python_integer_of_any_size_may_meet_floats():
    def function(x):
        changed = x.copy()
        changed[0] = 10**20
        return x / 10**18, x < 2**64, np.where(x > 0, x, -(10**20)), x[: 2**63 - 1], changed

    agrees(function, np.array([1.5, -2]))
    agrees(lambda k: (k + 2**60, k < 2**63, k.astype(np.uint64) * (2**64 - 1)), np.array([1, 2]))


def test_a_list_of_floats_and_large_integers_is_rounded_as_by_numpy():
    mixed = [0.5, 2**53 + 1, -(2**62) - 1]
    assert ft.asarray(mixed).tolist() == np.asarray(mixed).tolist()
    assert ft.asarray(mixed[1:]).tolist() == mixed[1:]


def test_a_python_integer_to_a_negative_power_is_a_float():
    assert ft.jit(lambda n: n**-2)(4) == 1 / 16
    power = ft.jit(lambda n: 10**-n)
    assert [power(n) for n in (2, -2, 0, 2)] == [0.01, 100, 1, 0.01]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_python_number_is_rounded_to_the_narrow_array_that_it_meets(dtype):
    def function(x):
        changed = x.copy()
        changed[2] = 0.7
        return (
            x == 0.1,
            x > 0.1,
            x[::-1] <= 0.3,
            x[0] != 0.1,
            x / 10 == 0.1,
            np.sign(x - 0.3),
            np.maximum(x, 0.3) == x[1],
            np.where(x > 0.5, 0.7, x) == x[3],
            np.full_like(x, 0.1) == x,
            changed == x[3],
            x < 1e300,
        )

    x = np.array([0.1, 0.3, 1, 0.7, 0], dtype)
    agrees(function, x)
    assert ft.jit(lambda x, limit: x > limit)(x, 0.1).tolist() == (x > 0.1).tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_narrow_result_is_rounded_before_a_step_that_its_last_bit_decides(dtype):
    def function(x):
        tens = x * 10
        return (
            tens == 7,
            tens > x[::-1] * 20,
            tens.astype(int),
            (np.floor(tens), np.ceil(tens), tens // 1, tens % 1 > 0.5, np.round(x, 1)),
            np.isinf(x * np.finfo(dtype).max * 2),
            (np.isin(tens, [7, 9]), np.searchsorted(np.arange(9, dtype=dtype), tens)),
            np.unique(x / 10**9 + 1),
        )

    agrees(function, np.array([0.1, 0.3, 0.45, 0.7, 0.35, 0.9], dtype))


def test_rounding_to_more_digits_than_there_are_gives_numpys_result():
    agrees(lambda x: (np.round(x, 22), np.round(x, 310)), np.array([0.5, -1 / 3]))


@pytest.mark.parametrize("shape", [4, (2, 2), (300, 400)])
def test_the_sign_of_a_zero_divisor_counts(shape):
    def function(x):
        return (
            1 / -x,
            x / (x * -2),
            (-x) ** -1,
            1 / (-x + 0),
            1 / (0 + -x),
            3 // -x,
            np.reciprocal(-x),
        )

    agrees(function, np.resize([0.0, -0.0, 2, -4], shape), signed=True)


def test_complex_powers_take_numpys_shortcuts():
    agrees(lambda z: (z**-1, z**2, z**0.5, np.power(z, 2)), np.array([complex(np.inf, 1), 1 - 2j]))


def test_a_python_integer_that_does_not_fit_overflows():
    with pytest.raises(OverflowError, match="256 out of bounds for uint8"):
        ft.asarray(np.ones(2, np.uint8)) * 256
