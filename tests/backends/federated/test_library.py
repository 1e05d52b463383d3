"""The library's algorithms over three sites that let only aggregates out."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import foretell as ft
from tests.support.sites import federated_call, spread

CALLS = {
    "lm": "R = lm(X=X, y=y, icpt=1, verbose=FALSE) + lmCG(X, y, 2, 0, 0, 4, FALSE)",
    "l2svm": "R = l2svm(X=X, Y=y > 0, intercept=TRUE, epsilon=0, maxIterations=3, maxii=1)",
    "multiLogReg": "R = multiLogReg(X=X, Y=c, tol=0, maxi=3, maxii=1, verbose=FALSE)",
    "kmeans": "[R, members] = kmeans(X=X, k=2, runs=1, max_iter=1, seed=1)",
    "pca": "[Z, R] = pca(X=X, K=2)",
}


def data(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 6)) + np.arange(6)
    y = (X - np.arange(6)) @ np.linspace(-1, 2, 6)[:, None] + rng.normal(size=(rows, 1))
    return {"X": X, "y": y, "c": np.digitize(y, [-1, 1]) + 1.0}


def program(sites, rows, call, **settings):
    head = [
        f"{k} = {federated_call(sites, f'sums/{k}{rows}.npy', x)}" for k, x in data(rows).items()
    ]
    return ft.compile("\n".join([*head, call]), outputs="R", **settings)


def bytes_out(site):
    return sum(entry.get("bytes_out", 0) for entry in site.log)


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS)
def test_results_are_the_local_ones_and_bytes_are_flat_and_as_forecast(sites, name, tmp_path):
    small, before = program(sites, 180, CALLS[name]), bytes_out(sites[2])
    found, left = small.run()["R"], bytes_out(sites[2]) - before
    local = ft.compile(CALLS[name], inputs=data(180), outputs="R", optimize=False).run()["R"]
    assert_allclose(found, local, rtol=1e-8, atol=1e-10)

    large, before = program(sites, 18_000, CALLS[name]), bytes_out(sites[2])
    large.explain(analyze=True).save(tmp_path / "run.json")
    # A number in a message's text may be a digit or two longer. Explaining asks once more for
    # each data set's shape.
    assert bytes_out(sites[2]) - before <= 1.03 * left + 3 * 160 < 10_000

    measured = json.loads((tmp_path / "run.json").read_text())["sites"]
    forecast = json.loads(large.explain(learn_from=tmp_path / "run.json").to_json())["sites"]
    assert len(forecast) == 3
    for expected, site in zip(forecast, measured, strict=True):
        for key in ("bytes_to", "bytes_from", "requests"):
            assert expected[key] == pytest.approx(site["actual"][key], rel=0.2, abs=1), key


def test_from_python_results_for_each_row_stay_at_the_sites(sites):
    local = data(180)
    X, y = (ft.federated(spread(sites, f"sums/{x}180.npy", local[x])) for x in "Xy")
    centroids, members = ft.library.kmeans(X[:, :4] * 2, k=2, runs=1, max_iter=2, seed=1)
    expected = ft.library.kmeans(local["X"][:, :4] * 2, k=2, runs=1, max_iter=2, seed=1)
    assert_allclose(centroids, expected.C)
    assert repr(members).startswith("<federated 180 x 1 matrix at 127.0.0.1:")
    assert int((ft.asarray(members) == 2).sum()) == (expected.Y == 2).sum()
    with pytest.raises(ft.ScriptError, match="a value for each of its rows would leave"):
        np.asarray(members)
    weights = ft.library.lm(X, y[:, 0], verbose=False)
    assert_allclose(weights, ft.library.lm(local["X"], local["y"], verbose=False))


def test_public_labels_stay_beside_protected_features(sites):
    local = data(180)
    X = ft.federated(spread(sites, "sums/X180.npy", local["X"]))
    y = ft.federated(spread(sites, "public/y180.npy", local["y"]))
    found = ft.library.l2svm(X, y > 0, maxIterations=2)
    assert_allclose(found, ft.library.l2svm(local["X"], local["y"] > 0, maxIterations=2))


def test_other_dtypes_stay_at_their_sites(sites):
    def totals(X):
        counts = (X > 0).sum(axis=1) * 3 - 1
        elements = counts // 2, counts % 4, X.argmax(axis=1) + 1, X.astype(np.float32) / 3, X % 2
        return [x.sum(axis=0) for x in (*elements, np.round(X), (X > 0).astype(np.int8) * 100 * 2)]

    local = data(180)["X"] - np.arange(6)
    X = ft.federated(spread(sites, "sums/Z180.npy", local))
    for optimize in (True, False):
        found = ft.compute(*totals(X), optimize=optimize)
        for mine, theirs in zip(found, totals(local), strict=True):
            assert_allclose(mine, theirs, rtol=1e-4, strict=True)
    # Whether it fails would tell of the largest element.
    with pytest.raises(ft.ScriptError, match=r"Z180\.npy"):
        (X * 1e15).astype(int).sum().compute()


def test_numpy_code_and_jit(sites):
    def descent(X, y):
        Z, w = (X - X.mean(axis=0)) / X.std(axis=0), np.zeros(6)
        for _ in range(3):
            w = w - 0.1 * Z.T @ (1 / (1 + np.exp(-Z @ w)) - (y[:, 0] > 0)) / len(X)
        return (
            w,
            np.linalg.solve(X.T @ X, X.T @ y),
            np.cov(X[40:], rowvar=False),  # the rows of the last two sites
            np.sign(X[-80:999, :2]).max(axis=0),
        )

    local = data(180)
    X, y = (ft.federated(spread(sites, f"sums/{x}180.npy", local[x])) for x in "Xy")
    expected = descent(local["X"], local["y"])
    for found in (descent(X, y), ft.jit(descent)(X, y)):
        for mine, theirs in zip(ft.compute(*found), expected, strict=True):
            assert_allclose(mine, theirs)
    before = len(sites[0].released)
    with pytest.raises(ft.ScriptError, match=r"test_library.py:\d+.*X180.npy"):
        np.asarray(X - X.mean())
    assert len(sites[0].released) == before
