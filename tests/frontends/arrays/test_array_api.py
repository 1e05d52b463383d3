"""The array API namespace, and other libraries' code on it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy

import foretell as ft
import foretell.array_api as xp
from tests.frontends.arrays.agreement import assert_like

X = np.array([[3, 1, 3, 2], [0, 5, 5, 5], [7, 2, 2, 9]], np.float32)


def test_an_array_names_its_namespace():
    x = ft.asarray(X)
    assert x.__array_namespace__() is x.__array_namespace__(api_version="2023.12") is xp
    assert x.to_device(x.device) is x
    assert x.device == xp.__array_namespace_info__().default_device()
    for wrong in (lambda: x.__array_namespace__(api_version="1"), lambda: xp.ones(1, device="x")):
        with pytest.raises(ValueError, match=r"version|device"):
            wrong()


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x: (m.arange(2, 9, 3), m.linspace(0, 1, 4, dtype=m.float32), m.eye(2, 3, k=1)),
        lambda m, x: (m.full((2, 1, 2), 1j), m.zeros_like(x, dtype=m.uint8), m.ones(())),
        lambda m, x: (m.pow(x, 2), m.atan2(1, x), m.clip(x, max=4), m.where(x > 2, x, 0)),
        lambda m, x: (m.concat([x, x], axis=None), *m.unstack(x, axis=1), m.roll(x, 1)),
        lambda m, x: (m.permute_dims(m.reshape(x, (2, 3, 2)), (2, 0, 1)), m.tile(x, (2, 1, 1))),
        lambda m, x: (m.std(x, axis=0, correction=1), m.cumulative_sum(x[0], include_initial=True)),
        lambda m, x: (*m.unique_all(x), *m.nonzero(x), m.diff(x, axis=0, append=x)),
        lambda m, x: (m.linalg.pinv(x), m.linalg.trace(x, offset=1), m.vecdot(x, x, axis=0)),
        lambda m, x: (m.fft.irfftn(m.fft.rfftn(x)), m.fft.fftshift(x[None]), m.fft.fftfreq(5)),
    ],
)
def test_agrees_with_numpys_namespace(function):
    lazy = function(xp, xp.asarray(X))
    assert all(isinstance(x, ft.Array) for x in lazy)
    assert_like(ft.compute(*lazy), function(np, X))


def test_a_descending_sort_is_stable():
    x = xp.asarray(X)
    assert_like(xp.argsort(x, descending=True).compute(), np.argsort(-X, stable=True))
    assert_like(xp.sort(x, axis=0, descending=True).compute(), -np.sort(-X, axis=0))


def test_copies():
    data = np.zeros(3)
    copied, doubled = xp.asarray(data, copy=True), xp.asarray(data) * 2
    same, other = xp.asarray(copied), xp.asarray(copied, copy=True)
    data[0], same[1], other[2] = 1, 2, 3
    assert (copied.tolist(), doubled.tolist()) == ([0, 2, 0], [0, 0, 0])
    for given in (copied, data, [1.0]):
        with pytest.raises(ValueError, match="copy"):
            xp.asarray(given, dtype=xp.float32, copy=False)


def test_dlpack():
    assert_like(np.from_dlpack(xp.from_dlpack(X) + 1), X + 1)


def test_code_for_the_standard_is_forecast_with_no_data():
    x = ft.placeholder((10**6, 500), np.float32)
    values = xp.linalg.eigvalsh(xp.matrix_transpose(x) @ (x - xp.mean(x, axis=0)))
    assert x.nbytes < values.explain(memory="99GB").peak_bytes < 2.2 * x.nbytes


@pytest.mark.slow
@pytest.mark.skipif(
    np.lib.NumpyVersion(scipy.__version__) < "1.17.0", reason="older SciPy converts to NumPy more"
)
def test_scikit_learn_and_scipy():
    """In a process of its own, as SciPy reads its switch when it is imported."""
    command = [sys.executable, "-m", "tests.frontends.arrays.other_libraries"]
    done = subprocess.run(
        command,
        cwd=Path(__file__).parents[3],
        env=os.environ | {"SCIPY_ARRAY_API": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
