import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import root
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

from tests.frontends.dml.library.calls import call, features, labels, storages

X = features()
TWO, THREE = labels(X, 2), labels(X, 3)


def logistic(**options):
    return LogisticRegression(solver="newton-cg", tol=1e-12, **options)


def fit_logistic(data, classes, **options):
    return call("multiLogReg", X=data, Y=classes, tol=1e-12, verbose=False, **options)


@storages
@pytest.mark.parametrize("icpt", [0, 1, 2])
def test_binary_logistic_regression(icpt, store):
    spread = X.std(axis=0, ddof=1) if icpt == 2 else 1
    fit = logistic(C=0.25, fit_intercept=icpt > 0).fit(X / spread, TWO == 1)
    expected = np.append(fit.coef_ / spread, fit.intercept_ if icpt else [])
    assert_allclose(fit_logistic(store(X), TWO, icpt=icpt, reg=4.0).ravel(), expected, atol=1e-7)


@storages
def test_multinomial_probabilities(store):
    fit = logistic(C=1e14).fit(X, THREE)
    model = fit_logistic(store(X), THREE, reg=0.0, maxii=0)
    chances, guess, accuracy = call("multiLogRegPredict", 3, store(X), model, THREE)
    assert_allclose(chances, fit.predict_proba(X), atol=1e-7)
    assert_array_equal(guess.ravel(), fit.predict(X))
    assert accuracy == pytest.approx(100 * fit.score(X, THREE))


def test_the_multinomial_penalty_is_relative_to_the_last_class():
    def gradient(flat):
        weights = flat.reshape(-1, 2)
        chances = softmax(np.column_stack([X @ weights, np.zeros(len(X))]), axis=1)
        return (X.T @ (chances[:, :2] - (THREE[:, None] == [1, 2])) + 5 * weights).ravel()

    expected = root(gradient, np.zeros(12), tol=1e-12).x
    assert_allclose(fit_logistic(X, THREE, icpt=0, reg=5.0).ravel(), expected, atol=1e-7)


@pytest.mark.parametrize("baseline", [0.0, -1.0])
def test_labels_below_one_are_the_baseline(baseline):
    classes = np.where(TWO == 2, baseline, 1.0)
    model = fit_logistic(X, classes)
    assert_allclose(model, fit_logistic(X, TWO))
    _, guess, accuracy = call("multiLogRegPredict", 3, X, model, classes)
    assert accuracy == pytest.approx(100 * np.mean(guess.ravel() == TWO))


def test_separable_classes_and_large_scores_stay_finite():
    classes = (X[:, 0] > X[:, 1]) + 1.0
    model = fit_logistic(1e4 * X, classes, icpt=1, reg=0.0)
    chances, guess, accuracy = call("multiLogRegPredict", 3, 1e4 * X, model)
    assert_allclose(chances.sum(axis=1), 1)
    assert_array_equal(guess.ravel(), classes)
    assert np.isnan(accuracy)


@storages
@pytest.mark.parametrize(("intercept", "classes"), [(False, TWO), (True, 2 * TWO - 3)])
def test_support_vector_machine(intercept, classes, store):
    fit = LinearSVC(C=0.25, fit_intercept=intercept, dual=False, tol=1e-12).fit(X, classes)
    model = call("l2svm", 1, store(X), classes, intercept, 1e-16, 2.0, 500)
    expected = np.append(fit.coef_, fit.intercept_ if intercept else [])
    assert_allclose(model.ravel(), expected, atol=1e-6)
    scores, best = call("l2svmPredict", 2, store(X), np.hstack([-model, model]))
    assert_allclose(scores[:, 1], fit.decision_function(X), atol=1e-5)
    assert_array_equal(best.ravel() == 2, scores[:, 1] >= 0)


def test_support_vector_machine_separates_without_a_penalty():
    side = np.sign(X[:, 0] - X[:, 1] + 0.5)
    model = call("l2svm", X=X, Y=side, intercept=True, reg=0.0, epsilon=1e-9)
    assert_array_equal(np.sign(call("l2svmPredict", 1, X, model)).ravel(), side)


@storages
def test_naive_bayes(store, capsys):
    counts = np.round(abs(X))
    fit = MultinomialNB(alpha=0.5).fit(counts, THREE)
    prior, conditionals = call("naiveBayes", 2, store(counts), THREE, 0.5)
    assert_allclose(np.log(prior).ravel(), fit.class_log_prior_)
    assert_allclose(np.log(conditionals), fit.feature_log_prob_)
    assert float(capsys.readouterr().out.split()[-1]) == pytest.approx(
        100 * fit.score(counts, THREE)
    )
    scores, guess = call("naiveBayesPredict", 2, store(counts), prior, conditionals)
    assert_allclose(scores, fit.predict_joint_log_proba(counts))
    assert_array_equal(guess.ravel(), fit.predict(counts))


def test_naive_bayes_without_smoothing_rules_classes_out():
    model = call("naiveBayes", 2, np.eye(2), np.array([1.0, 3.0]), 0.0, False)
    scores, guess = call("naiveBayesPredict", 2, np.eye(2), *model)
    assert_allclose(np.exp(scores), [[0.5, 0, 0], [0, 0, 0.5]])
    assert_array_equal(guess, [[1], [3]])


def test_confusion_matrix():
    counts, shares = call("confusionMatrix", 2, P=THREE, Y=TWO)
    assert_array_equal(counts, confusion_matrix(TWO, THREE).T)
    assert_allclose(shares, confusion_matrix(TWO, THREE, normalize="true").T)
