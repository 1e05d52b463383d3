import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components
from scipy.special import kl_div
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.decomposition import NMF
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin

from tests.frontends.dml.library.calls import call, features, storages

X = features()


@storages
@pytest.mark.parametrize("offset", [0, 1e9])
def test_kmeans_finds_the_clusters(offset, store):
    points, _ = make_blobs(300, 4, centers=5, random_state=0)
    fit = KMeans(5, n_init=3, random_state=0).fit(points)
    centroids, member = call("kmeans", 2, X=store(points + offset), k=5, runs=4, seed=1)
    member = member.ravel().astype(int) - 1
    assert adjusted_rand_score(member, fit.labels_) == 1
    assert_allclose(centroids[member] - offset, fit.cluster_centers_[fit.labels_], atol=1e-6)


def test_kmeans_is_repeatable_and_agrees_with_its_predictions():
    first, second = (call("kmeans", 2, X, 4, 2, 2, 0.0, False, 5, 7) for _ in range(2))
    assert_array_equal(first[0], second[0])
    assert_array_equal(call("kmeansPredict", 1, X, first[0]), first[1])


@pytest.mark.parametrize("k", [3, 5])
def test_kmeans_restarts_centroids_that_have_no_points(k):
    points = np.array([0.0] * 200 + [5, 9])[:, None]
    options = {"runs": 1, "avg_sample_size_per_centroid": 1, "seed": 1}
    centroids, member = call("kmeans", 2, X=points, k=k, **options)
    assert_allclose(centroids[member.ravel().astype(int) - 1], points)


@storages
def test_nearest_centroids(store):
    centroids = features(4, seed=3)
    found = call("kmeansPredict", 1, store(X), centroids)
    assert_array_equal(found.ravel(), pairwise_distances_argmin(X, centroids) + 1)


@storages
def test_page_rank_solves_its_linear_system(store):
    links = abs(features(40, 40))
    links /= links.sum(axis=0)
    jump = np.arange(40) / np.arange(40).sum()
    ranks = call("pageRank", G=store(links), p=np.full(40, 1 / 40), e=jump, max_iter=200)
    assert_allclose(ranks.ravel(), np.linalg.solve(np.eye(40) - 0.85 * links, 0.15 * jump))


def test_page_rank_defaults():
    links = abs(features(5, 5)) / 10
    start = call("pageRank", G=links, max_iter=0, seed=4)
    expected = np.linalg.matrix_power(0.85 * links + 0.15, 20) @ start
    assert_allclose(call("pageRank", G=links, seed=4), expected)


@storages
def test_components(store):
    rng = np.random.default_rng(0)
    graph = rng.normal(size=(80, 80)) * (rng.random((80, 80)) < 0.008)
    _, group = connected_components(graph, directed=False)
    expected = [np.flatnonzero(group == x).max() + 1 for x in group]
    assert_array_equal(call("components", 1, store(graph + graph.T), 0, False).ravel(), expected)


@storages
def test_pnmf_takes_the_multiplicative_steps(store, capsys):
    counts = np.round(abs(X))
    left, right = call("pnmf", 2, store(counts), 2, 1e-12, 0, False, 5)
    # Transposed, as scikit-learn updates the left factor first.
    fit = NMF(2, init="custom", solver="mu", beta_loss="kullback-leibler", max_iter=20, tol=0)
    expected = fit.fit_transform(counts.T, W=right.T.copy(), H=left.T.copy()) @ fit.components_
    left, right = call("pnmf", 2, store(counts), 2, 1e-12, 20, True, 5)
    assert_allclose(left @ right, expected.T, atol=1e-6)
    losses = [float(x.rpartition("=")[2]) for x in capsys.readouterr().out.splitlines()]
    assert losses == sorted(losses, reverse=True)
    offset = (counts - counts * np.log(counts + (counts == 0))).sum()
    assert losses[-1] - offset == pytest.approx(kl_div(counts, left @ right).sum())


@storages
def test_als_completes_a_matrix(store):
    rng = np.random.default_rng(0)
    whole = rng.uniform(1, 2, (60, 2)) @ rng.normal(size=(2, 40))
    whole[7], whole[:, 9] = 0, 0
    seen = whole * (rng.random(whole.shape) < 0.35)
    left, right = call("als", 2, X=store(seen), rank=2, reg=0.0, maxi=100, verbose=False)
    assert_allclose(left @ right, whole, atol=1e-5)


def test_als_on_a_full_matrix_shrinks_the_singular_values():
    data = np.random.default_rng(0).normal(size=(20, 8))
    u, s, vt = np.linalg.svd(data, full_matrices=False)
    left, right = call("als", 2, data, 2, "L2", 2.0, 200, False, 0.0, 3, False)
    assert_allclose(left @ right, u[:, :2] * (s[:2] - 2) @ vt[:2], atol=1e-6)


def test_weighted_als_reaches_a_stationary_point():
    data = features(30, 20)
    left, right = call("als", 2, data, 2, "wL2", 0.5, 500, True, 1e-14, 3, False)
    seen = data != 0
    error = seen * (left @ right - data)
    assert_allclose(error @ right.T, -0.5 * seen.sum(axis=1)[:, None] * left, atol=1e-4)
    assert_allclose(left.T @ error, -0.5 * seen.sum(axis=0) * right, atol=1e-4)
