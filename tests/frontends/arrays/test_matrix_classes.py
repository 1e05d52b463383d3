import numpy as np
import pytest
import scipy.sparse as sp

import foretell as ft
from tests.frontends.arrays.agreement import assert_like
from tests.frontends.python.outcomes import assert_same, outcome

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
A = np.triu(np.arange(1.0, 17).reshape(4, 4))
V = np.array([1.0, -2, 3, 5])
KINDS = [sp.csr_matrix, sp.csc_matrix, np.matrix]


def ways(line, matrix):
    function = eval(f"lambda m, a, v: {line}", {"np": np, "ft": ft})
    arrays = matrix, A.T.copy(), V
    lazily = lambda: function(*map(ft.asarray, arrays)).compute()  # noqa: E731
    return lambda: function(*arrays), lazily, lambda: ft.jit(function, verify=True)(*arrays)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "line",
    [
        *[
            "m * a",
            "a * (2 * m).T",
            "m[:, :] ** 2",
            "(m @ m) * a",
            "(m.T @ m) ** 2",
            "m.sum(0) * a",
        ],
        *["(m + a) * a", "m.astype('f4').copy() * a", "m.__ipow__(2)", "m[[0, 1], [1, 2]]"],
        *["np.concatenate([m, m])", "ft.fori_loop(0, 2, lambda _, x: x @ x, m) * a"],
    ],
)
def test_what_would_change_its_meaning_is_refused(kind, line):
    plainly, lazily, jitted = ways(line, kind(A))
    with pytest.raises(ft.UnsupportedError, match="matrix classes"):
        lazily()
    assert_same(outcome(jitted), outcome(plainly))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "line",
    [
        *["m.sum(axis=0)", "m - m.mean(axis=1)", "m[1]", "m[:, 2]", "m[1, [0, 3]]", "m[1, 2]"],
        *["2 * m.T @ m", "m.sum() * v", "np.ravel(m.sum(axis=1)) * v", "m.sum(axis=1).ravel()"],
        "np.linalg.solve(m.T @ m + a, v) * v",
    ],
)
def test_the_rest_keeps_its_meaning(kind, line):
    expected, lazy, jitted = (way() for way in ways(line, kind(A)))
    assert_like(*[x.toarray() if sp.issparse(x) else x for x in (lazy, expected)])
    assert_same(jitted, expected)


@pytest.mark.parametrize(
    "line", ["(m @ v) * v", "(a @ m) * a", "m.toarray() * a", "m.diagonal() * v"]
)
def test_where_scipy_gives_an_array_a_star_is_elementwise(line):
    expected, *others = (way() for way in ways(line, sp.csr_matrix(A)))
    assert_like(others, [expected] * 2)


def test_rows_are_scaled_as_in_scipy():
    expected, *others = (way() for way in ways("m.multiply(1 / m.sum(1))", sp.csr_matrix(A)))
    assert_like(others, [expected] * 2)
