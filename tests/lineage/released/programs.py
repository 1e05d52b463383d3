"""The programs whose traces lie beside this file, as the first release wrote them."""

import numpy as np
import scipy.sparse as sp
from scipy import special

X = np.array([[0, 2.5, 2, -1], [4, 0, 0.25, 0], [-3, 7, 1, 1.5], [0.5, 0, 0, 6]])
PLACES = np.array([3, -1, 0, 2])
INPUTS = X, PLACES, sp.csr_array(X)
CONSTANTS = SHARES, EDGES, IDENTITY = np.array([0.25, 0.9]), np.arange(3.0), np.eye(4)


def _joined(*results):
    return np.concatenate([np.ravel(x) * 1.0 for x in results])


def functions(x, places, _sparse, _loop):
    unary = np.rint, np.trunc, np.expm1, np.log1p, np.log2, np.log10, np.exp2, np.cbrt
    unary += np.arcsinh, np.arctanh, special.erf, special.erfc
    binary = np.hypot, np.arctan2, np.remainder, np.floor_divide
    share, number = abs(x[:2]) / 8 + 0.1, abs(x).mean() / 8
    return _joined(
        *[f(y) for f in unary for y in (share, number)],
        *[f(*y) for f in binary for y in ((x[:2], share[0]), (x[0], number), (number, 0.1))],
        np.arccosh(share + 1),
        share.astype(np.float32) > 0.1,
        share.astype(np.float16).astype(float),
        (places * places) ** (places + 1),
        places @ places,
    )


def indexing(x, places, sparse, _loop):
    changed = x.copy()
    changed[places[1:], places[:3]] = x[0, 1:]
    changed[places[2:], 1] = 9
    changed[::2, ::3] = x[1, :2]
    picks = x[places], x[:, places], x[places, places[::-1]], x[places[1]], x[::-2, 1::2]
    return _joined(changed, *picks, sparse[places].toarray(), np.repeat(x[0], abs(places)))


def ordering(x, places, sparse, _loop):
    return _joined(
        *[f(x, axis) for f in (np.argmax, np.argmin, np.sort, np.median) for axis in (0, 1, None)],
        np.argsort(x, 0, kind="stable"),
        np.quantile(x, SHARES, 1),
        np.unique(x),
        *np.nonzero(x),
        *sparse.nonzero(),
        np.flatnonzero(x > 9),
        np.searchsorted(EDGES, x),
        np.isin(x, places),
        np.bincount(abs(places)),
        np.bincount(abs(places), x[0]),
    )


def factorizations(x, _places, _sparse, _loop):
    la, definite = np.linalg, x @ x.T
    values, vectors = la.eigh(definite)
    left, sizes, right = la.svd(x[:3], full_matrices=False)
    return _joined(
        *(la.cholesky(definite), la.eigvalsh(definite), la.svdvals(x), la.pinv(x[:3])),
        *(values, abs(vectors), left * sizes @ right, *map(abs, la.qr(x[:, :3]))),
        *(*la.slogdet(x), *la.lstsq(x[:, :2], x[:, 3]), la.det(x), la.inv(x), la.solve(x, x[0])),
    )


def loops(x, places, _sparse, loop):
    def step(i, state):
        elements, number = state
        factor, _ = np.linalg.qr(elements)
        sign, size = np.linalg.slogdet(elements)
        elements = (
            np.log1p(abs(factor))[places] + np.median(elements, 0) + IDENTITY + elements[i - 2]
        )
        return elements, np.hypot(number, size) % 3 + sign + np.unique(elements).sum() + i // 2

    return _joined(*loop(0, 3, step, (x, x.sum())))


PROGRAMS = functions, indexing, ordering, factorizations, loops
