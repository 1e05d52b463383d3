"""A program that runs scikit-learn and SciPy on lazy arrays, and fails unless NumPy agrees."""

import numpy as np
import sklearn
from scipy import fft, special, stats
from scipy.cluster import vq
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge

import foretell as ft
from tests.frontends.arrays.agreement import assert_like


def pca(X, y, labels):
    fitted = [PCA(3, svd_solver=x).fit(X) for x in ("full", "covariance_eigh")]
    return [y for x in fitted for y in (x.components_, x.explained_variance_, x.transform(X))]


def ridge(X, y, labels):
    fitted = Ridge(0.5, solver="svd").fit(X, y)
    return fitted.coef_, fitted.intercept_, fitted.predict(X)


def discriminant(X, y, labels):
    fitted = LinearDiscriminantAnalysis().fit(X, labels)
    return fitted.coef_, fitted.predict(X), fitted.predict_proba(X)


def transforms(X, y, labels):
    return fft.irfft(fft.rfft(X)), fft.fftshift(fft.fft2(X)), fft.dct(y)


def special_functions(X, y, labels):
    return special.logsumexp(X, axis=1), special.softmax(X, axis=0), special.ndtr(y)


def statistics(X, y, labels):
    test = stats.ttest_ind(X[:, 0], y)
    return stats.zscore(X), stats.skew(X), stats.pearsonr(X[:, 0], y).statistic, test.pvalue


def clusters(X, y, labels):
    return vq.whiten(X), *vq.vq(X, X[:3, :])


def check(function, dtype):
    random = np.random.default_rng(0)
    labels = np.arange(60) % 3
    X = (random.normal(size=(60, 6)) * np.arange(1, 7) + labels[:, None]).astype(dtype)
    arrays = X, X.sum(axis=1) + random.random(60, dtype), labels
    with sklearn.config_context(array_api_dispatch=True):
        lazy = function(*map(ft.asarray, arrays))
    assert all(isinstance(x, ft.Array) for x in lazy), function
    assert_like(ft.compute(*lazy), function(*arrays), 1e-3 if dtype is np.float32 else 1e-9)


if __name__ == "__main__":
    for each in (pca, ridge, discriminant, transforms, special_functions, statistics, clusters):
        for precision in (np.float64, np.float32):
            check(each, precision)
