"""Data far from the origin, or so large or small that their squares leave the range of doubles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import foretell as ft
from tests.frontends.dml.library.calls import call, features, labels, storages

X = np.round(features() * 64) / 64  # so that an offset of 2 ^ 40 rounds nothing
OFFSET = np.array([2.0**40, 0, 0, -(2.0**31), 0, 0])
SIDES = np.where(np.arange(len(X)) % 2, 1, -1)[:, None]
units = pytest.mark.parametrize("unit", [2.0**-700, 2.0**-530, 2.0**700])


@storages
@pytest.mark.parametrize("unit", [1, 2.0**-700, 2.0**-530, 2.0**700])
def test_distances_within_clusters_far_apart(store, unit):
    points = np.vstack([X + SIDES * OFFSET, np.zeros((3, 6)), X[:9]])
    assert_allclose(call("dist", 1, store(points * unit)), cdist(points, points) * unit, rtol=1e-11)


def test_distances_by_several_strips():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1100, 5)) + 1e9 * rng.integers(-5, 5, (1100, 1))
    assert_allclose(call("dist", 1, points), cdist(points, points), rtol=1e-11)


def test_nan_spoils_only_its_own_distances():
    points = np.array([[1e9, 0], [1e9 + 1, 0], [-1e9, 0], [np.nan, 0]])
    assert_allclose(call("dist", 1, points), cdist(points, points))


def test_distances_keep_wide_data_sparse():
    rows, cols = np.repeat([0, 1, 2], 2), [0, 5, 0, 7, 0, 9]
    points = sparse.csr_array(([1e9, 3, 1e9, 4, -1e9, 1], (rows, cols)), shape=(300, 10**6))
    assert call("dist", 1, points)[0, 1] == 5


@storages
@pytest.mark.parametrize("unit", [1, 2.0**-700, 2.0**700])
@pytest.mark.slow
def test_clusters_that_lie_close_together_far_from_the_origin(store, unit):
    centres = np.array([[1e12, 0, 0], [1e12 + 8, 0, 0], [-1e12, 0, 5], [-1e12, 8, 0]])
    member = np.arange(200) % 4
    points = centres[member] + [1, 0, 0] * np.random.default_rng(0).uniform(-1, 1, (200, 1))
    found = call("kmeansPredict", 1, store(points * unit), centres * unit)
    assert_array_equal(found.ravel(), member + 1)
    fitted, found = call("kmeans", 2, store(points * unit), 4, seed=1)
    assert_allclose(fitted[found.ravel().astype(int) - 1] / unit, centres[member], rtol=0, atol=0.5)


@storages
@units
def test_correlation_and_scaling_ignore_units(store, unit):
    scales = np.array([unit, 1, 1 / unit, 1, unit, 1])
    assert_allclose(call("cor", 1, store(X * scales)), np.corrcoef(X.T), atol=1e-14)
    scaled, _, divisor = call("scale", 3, store(X * scales))
    assert_allclose(scaled, (X - X.mean(0)) / X.std(0, ddof=1), atol=1e-14)
    assert_allclose(divisor.ravel(), X.std(0, ddof=1) * scales)


@units
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("scale", [True, False])
def test_components_ignore_units(unit, center, scale):
    found, plain = (call("pca", 4, x, 2, center, scale) for x in (X * unit, X))
    for mine, theirs, factor in zip(
        found, plain, [1 if scale else unit, 1, unit, unit], strict=True
    ):
        assert_allclose(mine / factor, theirs, atol=1e-11)


@pytest.mark.slow
@storages
@pytest.mark.parametrize("icpt", [1, 2])
@pytest.mark.parametrize("name", ["lmDS", "lmCG", "multiLogReg"])
def test_an_intercept_absorbs_any_offset(name, icpt, store):
    y = labels(X, 3)
    options = {"icpt": icpt, "tol": 1e-12, "verbose": False}
    lift = 0 if name == "multiLogReg" else 2.0**40
    found, plain = (
        call(name, 1, store(X + OFFSET), y + lift, **options),
        call(name, 1, X, y, **options),
    )
    assert_allclose(found[:-1], plain[:-1], rtol=1e-6)
    assert_allclose(found[-1], plain[-1] + lift - OFFSET @ plain[:-1], rtol=1e-6)


@units
@pytest.mark.parametrize("name", ["lmDS", "lmCG", "multiLogReg"])
@pytest.mark.slow
def test_standardising_absorbs_any_unit(name, unit):
    found, plain = (
        call(name, 1, x, labels(X, 3), 2, tol=1e-12, verbose=False) for x in (X * unit, X)
    )
    assert_allclose(found * np.c_[[unit] * 6 + [1]], plain, rtol=1e-7)


@units
def test_conjugate_gradients_with_an_extreme_response(unit):
    found, plain = (call("lmCG", 1, X, labels(X, 3) * x, verbose=False) for x in (unit, 1))
    assert_allclose(found / unit, plain, rtol=1e-7)


def test_a_forecast_leaves_out_the_branches_for_such_data():
    text = "X = rand(rows=3000, cols=50, seed=1); print(sum(dist(X)) + sum(cor(X)))"
    assert "branch" not in str(ft.compile(text).explain())
