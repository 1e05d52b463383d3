"""`np.fft` on lazy arrays and under `jit`."""

import numpy as np
import pytest

import foretell as ft
from tests.frontends.arrays.agreement import agrees, assert_like
from tests.frontends.arrays.test_generated_types import some_array
from tests.support.seeds import seeds

ALONG_ONE = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
ALONG_SEVERAL = [name + ending for name in ALONG_ONE[:4] for ending in "2n"]


def some_call(random, ndim):
    name = random.choice([*ALONG_ONE, *ALONG_SEVERAL])
    options = {"norm": random.choice([None, "backward", "ortho", "forward"])}
    axes = random.integers(-ndim, ndim, random.integers(1, 4)).tolist()
    points = random.choice([-1, 0, 1, 2, 3, 4, 5, 6, 7, 8], len(axes)).tolist()
    for key, value in (("axis", axes[0]), ("n", points[0])) if name in ALONG_ONE else ():
        options |= {key: value} if random.random() < 0.6 else {}
    if name not in ALONG_ONE and random.random() < 0.7:
        options |= {"axes": axes, "s": points if random.random() < 0.6 else None}
    return lambda x: getattr(np.fft, name)(x, **options)


@pytest.mark.parametrize("seed", seeds(8))
@pytest.mark.slow
def test_agrees_with_numpy(seed):
    random = np.random.default_rng(seed)
    for _ in range(25):
        shape = random.choice([1, 2, 3, 4, 5, 6], random.integers(1, 5))
        x, function = some_array(random, shape), some_call(random, len(shape))
        try:
            expected = function(x)
        except (ValueError, IndexError, TypeError):
            with pytest.raises((ValueError, IndexError, TypeError)):
                function(ft.asarray(x))
            continue
        precision = np.finfo(x.dtype if x.dtype.kind in "fc" else float).eps
        scale = max(1, abs(x.astype(complex)).max()) * x.size
        for actual in (function(ft.asarray(x)).compute(), ft.jit(function, threads=1)(x)):
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
            np.testing.assert_allclose(actual, expected, rtol=0, atol=20 * precision * scale)


def test_empty_axes():
    agrees(lambda x: (np.fft.fft(x), np.fft.rfft(x, 4, 0), np.fft.irfft(x)), np.ones((0, 3)))
    with pytest.raises(ValueError, match=r"data points \(0\)"):
        np.fft.fft(ft.asarray(np.ones((3, 0))))


def test_a_length_that_depends_on_data():
    x = np.arange(9.0)
    agrees(lambda x: np.fft.irfft(np.fft.rfft(x[x > 2])), x)
    lazy = ft.asarray(x)
    with pytest.raises(ValueError, match=r"data points \(0\)"):
        np.fft.fft(lazy[lazy > 9]).compute()


def test_shifts():
    x = np.arange(20.0).reshape(4, 5)
    agrees(lambda x: (np.fft.fftshift(x), np.fft.ifftshift(x), np.fft.fftshift(x, 1)), x)


@pytest.mark.parametrize("order", "CF")
def test_a_spectral_step_is_one_plan(order):
    def step(u):
        k = np.fft.fftfreq(u.shape[0])[:, None] ** 2 + np.fft.rfftfreq(u.shape[1]) ** 2
        return np.fft.irfft2(np.fft.rfft2(u) * np.exp(-k).astype(u.dtype), s=u.shape)

    u = np.asarray(np.random.default_rng(0).random((256, 256), np.float32), order=order)
    plan = ft.jit(step).explain(u)
    assert plan.seconds is not None
    assert "python " not in str(plan)
    assert_like(ft.jit(step)(u), step(u))
    assert ft.jit(lambda u: np.fft.rfft2(u * 2))(u).strides == np.fft.rfft2(u * 2).strides


def test_single_precision_is_forecast_at_half_the_memory():
    peaks = [
        np.fft.fft2(ft.placeholder((2**14, 2**14), dtype)).explain(memory="99GB").peak_bytes
        for dtype in (np.complex64, np.complex128)
    ]
    assert peaks[0] == pytest.approx(2 * 8 * 2**28, rel=0.1)
    assert peaks[1] == pytest.approx(2 * peaks[0], rel=0.1)
