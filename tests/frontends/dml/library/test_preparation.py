import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA, TruncatedSVD

from tests.frontends.dml.library.calls import call, features, storages

X = features()
FAR = X + np.array([1e9, 0, 0, -1e8, 0, 0])


@storages
def test_scale_and_apply(store):
    scaled, centre, spread = call("scale", 3, store(X))
    assert_allclose(scaled, stats.zscore(X, ddof=1))
    assert_allclose(call("scaleApply", 1, store(X), centre, spread), scaled)


@storages
def test_scale_without_centring_divides_by_the_root_mean_square(store):
    scaled, centre, spread = call("scale", 3, store(X), False)
    assert centre.shape == (0, 0)
    assert_allclose(scaled, X / np.sqrt((X**2).sum(axis=0) / (len(X) - 1)))
    assert_allclose(call("scaleApply", 1, store(X), centre, spread), scaled)


def test_scale_zeroes_constant_columns_and_leaves_those_with_nan():
    data = np.array([[0.1, 1, 1], [0.1, np.nan, np.inf], [0.1, 5, 5]])
    assert_array_equal(call("scale", 1, data), data - [0.1, 0, 0])


@storages
@pytest.mark.parametrize("scale", [False, True])
def test_pca(scale, store):
    data = stats.zscore(X, ddof=1) if scale else X
    fit = PCA(3, svd_solver="full").fit(data)
    projected, components, centre, spread = call("pca", 4, store(X), 3, True, scale)
    assert_allclose(components, fit.components_.T, atol=1e-10)
    assert_allclose(projected, fit.transform(data), atol=1e-10)
    assert_allclose(centre.ravel(), X.mean(axis=0))
    assert_allclose(spread.ravel(), X.std(axis=0, ddof=1) if scale else [])


def test_pca_without_centring():
    projected, components = call("pca", 2, X=X, center=False, scale=False, onlyComponents=True)
    assert projected.shape == (0, 0)
    assert_allclose(components, TruncatedSVD(2, random_state=0).fit(X).components_.T, atol=1e-10)


def test_pca_gives_at_most_one_component_for_each_column(capsys):
    assert call("pca", X=X, K=9).shape == X.shape
    assert "K = 6" in capsys.readouterr().out


@storages
def test_correlation(store):
    assert_allclose(call("cor", 1, store(X)), np.corrcoef(X.T), atol=1e-12)


def test_a_constant_column_has_no_correlation():
    found = call("cor", 1, np.column_stack([np.full(len(X), 0.1), X[:, 0]]))
    assert_allclose(found, [[np.nan, np.nan], [np.nan, 1]])


@storages
def test_distances(store):
    found = call("dist", 1, store(X))
    assert_allclose(found, cdist(X, X), atol=1e-6)
    assert not found.diagonal().any()
    assert_array_equal(found, found.T)


@storages
def test_moments_are_accurate_far_from_the_origin(store):
    assert_allclose(call("cor", 1, store(FAR)), np.corrcoef(X.T), atol=1e-6)
    assert_allclose(call("dist", 1, store(FAR)), cdist(X, X), atol=1e-5)
    assert_allclose(call("pca", 1, store(FAR)), call("pca", 1, X), atol=1e-5)


@storages
@pytest.mark.parametrize("share", [0.0, 0.51, 1.0])
@pytest.mark.parametrize("contiguous", [True, False])
def test_split(contiguous, share, store):
    rows = np.arange(len(X))
    *parts, train, test = call("split", 4, store(X), rows, share, contiguous, 3)
    train, test = train.ravel().astype(int), test.ravel().astype(int)
    assert len(train) == int(share * len(X))
    assert_array_equal(test, np.setdiff1d(rows, train))
    assert_array_equal(parts[0], X[np.sort(train)])
    assert_array_equal(parts[1], X[test])
    assert np.array_equal(train, rows[: len(train)]) == (contiguous or share in (0, 1))
