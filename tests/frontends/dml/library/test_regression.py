import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score

from tests.frontends.dml.library.calls import call, features, storages

X = features()
Y = X @ np.arange(-2.0, 4) + 5 + np.random.default_rng(2).normal(size=len(X))


def ridge(data, responses, icpt, reg):
    spread = data.std(axis=0, ddof=1) if icpt == 2 else 1
    fit = Ridge(alpha=reg, fit_intercept=icpt > 0, solver="svd").fit(data / spread, responses)
    return np.append(fit.coef_ / spread, [fit.intercept_] if icpt else [])[:, None]


@storages
@pytest.mark.parametrize("icpt", [0, 1, 2])
@pytest.mark.parametrize("name", ["lmDS", "lmCG"])
def test_matches_ridge(name, icpt, store):
    model = call(name, X=store(X), y=Y, icpt=icpt, reg=3.0, tol=1e-12, verbose=False)
    assert_allclose(model, ridge(X, Y, icpt, 3.0), rtol=1e-8)


@pytest.mark.parametrize("cols", [6, 1025])
def test_lm_picks_the_solver_by_width(cols, capsys):
    data = features(cols=cols)
    model = call("lm", 1, data, Y, 1, 3.0, 1e-12)
    assert_allclose(model, ridge(data, Y, 1, 3.0), atol=1e-7)
    assert ("lmCG" in capsys.readouterr().out) == (cols > 1024)


def test_direct_solve_is_accurate_far_from_the_origin():
    far = X + np.array([1e9, 0, 0, -1e8, 0, 0])
    model = call("lmDS", X=far, y=Y, icpt=1, verbose=False)
    assert_allclose(model[:-1], ridge(X, Y, 1, 1e-7)[:-1], rtol=1e-6)


@pytest.mark.parametrize("name", ["lmDS", "lmCG"])
def test_a_constant_column_gets_no_weight(name):
    data = np.column_stack([np.full(len(X), 0.1), X])
    model = call(name, X=data, y=Y, icpt=2, verbose=False)
    assert_allclose(model, np.vstack([[0], ridge(X, Y, 2, 1e-7)]), rtol=1e-5)


def test_zero_responses_give_a_zero_model():
    assert not call("lmCG", X=X, y=0 * Y, verbose=False).any()


def test_the_iteration_limit_is_kept_and_reported(capsys):
    call("lmCG", X=X, y=Y, maxi=2)
    assert capsys.readouterr().out.splitlines()[2:] == ["lmCG: not converged after 2 iterations"]


@storages
@pytest.mark.parametrize("icpt", [0, 1])
def test_predictions(icpt, store, capsys):
    expected = Ridge(fit_intercept=icpt > 0).fit(X, Y).predict(X)
    found = call("lmPredict", 1, store(X), ridge(X, Y, icpt, 1.0), Y, icpt, True)
    assert_allclose(found.ravel(), expected)
    printed = dict(x.split(", ") for x in capsys.readouterr().out.splitlines() if ", " in x)
    assert float(printed["R2"]) == pytest.approx(r2_score(Y, expected))
