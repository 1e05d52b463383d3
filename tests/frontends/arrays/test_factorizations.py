"""`np.linalg` on stacks of matrices of every dtype, held against NumPy."""

import traceback

import numpy as np
import pytest
import scipy.sparse as sp

import foretell as ft
from tests.frontends.arrays.agreement import SETTINGS, agrees, assert_like
from tests.support.seeds import seeds

la = np.linalg
DTYPES = ("float32", "float64", "float64", "complex64", "complex128", "int16", "int64")
GRID = np.linspace(0, 5, 30)
ILL_CONDITIONED = np.exp(-((GRID[:, None] - GRID) ** 2))

OF_SQUARES = {
    "inv": la.inv,
    "det": la.det,
    "slogdet": la.slogdet,
    "solve": lambda x: la.solve(x, x[..., :2] + 1),
    "solve with a vector": lambda x: la.solve(x, np.ones(x.shape[-1], np.float32)),
    "solve with a stack": lambda x: la.solve(x, np.ones((2, 1, 1, x.shape[-1], 3))),
    "cholesky": lambda x: (la.cholesky(x), la.cholesky(x, upper=True)),
    "eigh": lambda x: (*la.eigh(x), *la.eigh(x, "U")),
    "eigvalsh": lambda x: (la.eigvalsh(x), la.eigvalsh(x, "U")),
    "eig": lambda x: (*la.eig(x + 0j), la.eigvals(x + 0j)),
    "matrix_power": lambda x: [la.matrix_power(x, n) for n in (-2, 0, 1, 3)],
    "hermitian": lambda x: (la.pinv(x, hermitian=True), la.matrix_rank(x, hermitian=True)),
}
OF_ANY = {
    "svd": lambda x: (*la.svd(x), *la.svd(x, False), la.svdvals(x), la.svd(x, compute_uv=False)),
    "qr": lambda x: (*la.qr(x), *la.qr(x, "complete"), la.qr(x, "r")),
    "pinv": lambda x: (
        la.pinv(x),
        la.pinv(x * 1.0, rtol=None),
        la.pinv(x, np.full(x.shape[:-2], 0.9)),
    ),
    "matrix_rank": lambda x: (
        la.matrix_rank(x),
        la.matrix_rank(x, rtol=0.9),
        la.matrix_rank(x, 20),
    ),
    "lstsq": lambda x: (*la.lstsq(x, x[..., :2] + 1), *la.lstsq(x, np.ones(x.shape[0]))),
    "matrix norms": lambda x: [la.matrix_norm(x, ord=n) for n in ("fro", "nuc", 1, 2, np.inf)],
    "least norms": lambda x: [la.norm(x, n, (-1, 0), True) for n in (-1, -2, -np.inf)],
    "vector norms": lambda x: [la.norm(x, n, -2) for n in (None, 0, 1, 3, np.inf)],
    "whole norms": lambda x: (la.norm(x), la.vector_norm(x, axis=(0, -1), keepdims=True, ord=3)),
}


def some_stack(random, is_square):
    """Either triangle of a square one makes a positive definite matrix."""
    lengths = [0, 1, 1, 2, 2, 3, 3, 4, 4, 5]
    stack, (rows, cols) = random.choice(lengths[:6], random.integers(3)), random.choice(lengths, 2)
    shape, dtype = (*stack, rows, rows if is_square else cols), np.dtype(random.choice(DTYPES))
    elements = random.integers(-2, 3, shape) + 20 * np.eye(*shape[-2:])
    if dtype.kind == "c":
        elements = elements + 1j * random.integers(-2, 3, shape) * (1 - np.eye(*shape[-2:]))
    return elements.astype(dtype, order=random.choice(["C", "F"]))


def agrees_or_fails_alike(function, *arrays):
    try:
        function(*arrays)
    except (ValueError, IndexError) as error:
        callers = [x.name for x in traceback.extract_tb(error.__traceback__)]
        if "matrix_rank" in callers and not arrays[0].size:
            return  # a fault of older NumPy, which has no rank for an empty matrix
        kind = la.LinAlgError if isinstance(error, la.LinAlgError) else (ValueError, IndexError)
        with pytest.raises(kind):
            ft.compute(function(*map(ft.asarray, arrays)))
        with pytest.raises(type(error)):
            ft.jit(function, threads=1)(*arrays)
    else:
        agrees(function, *arrays)


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds(2))
@pytest.mark.parametrize("name", [*OF_SQUARES, *OF_ANY])
def test_agrees_with_numpy(name, seed):
    random = np.random.default_rng([seed, *name.encode()])
    for _ in range(3):
        agrees_or_fails_alike((OF_SQUARES | OF_ANY)[name], some_stack(random, name in OF_SQUARES))


@pytest.mark.parametrize("function", [la.inv, la.det, lambda x: la.solve(x, x[0])])
@pytest.mark.parametrize(
    "matrix",
    [
        np.array([[1.0, 1], [1, 1 + 2**-52]]),
        np.arange(1.0, 10).reshape(3, 3) / 10,
        np.ones((3, 3)),
        np.array([[1, 0, 0], [0, 2, 0], [0, 0, np.inf]]),
        np.array([[1, 0, 0], [0, 2, 0], [0, np.nan, 1]]),
        np.ones((2, 3)),
        np.ones(3),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_fails_and_spreads_nan_only_as_numpy_does(function, matrix):
    agrees_or_fails_alike(function, matrix)


def test_dml_keeps_its_own_test_for_singular_matrices():
    with pytest.raises(ft.ScriptError, match="singular"):
        ft.compile("B = inv(A)", inputs={"A": ILL_CONDITIONED}, outputs=["B"]).run()
    assert_like(la.inv(ft.asarray(ILL_CONDITIONED)).compute(), la.inv(ILL_CONDITIONED))


@pytest.mark.parametrize("function", [lambda a, v: la.inv(a) @ v, lambda a, v: v[None] @ la.inv(a)])
def test_a_product_with_an_inverse_is_a_solve_that_fails_alike(function):
    plan = str(function(ft.placeholder((900, 900)), ft.placeholder(900)).explain("runtime"))
    assert "solve" in plan
    assert "inverse" not in plan
    agrees(function, np.array([[2.0, 1], [5, 7]]), np.ones(2))
    # Only one of this and its transpose has a pivot of exactly zero.
    uneven = np.array([[49.0, 1], [49, 1]])
    for matrix in (uneven, uneven.T.copy()):
        agrees_or_fails_alike(function, matrix, np.array([1.0, 2]))


def test_a_loop_of_small_systems_is_native_and_as_lenient():
    def run(matrix, iterations):
        def step(_, x):
            return la.solve(a, a @ x) * (la.det(a) * la.det(la.inv(a)))

        a = ft.asarray(matrix)
        return ft.fori_loop(0, iterations, step, ft.asarray([0.0, 1]))

    regular, nearly_singular = np.array([[1.0, 2], [0, 1]]), np.array([[1, 1], [1, 1 + 2**-26]])
    assert "native" in str(run(regular, 10**5).explain())
    assert_like(run(regular, 10**5).compute(), np.array([0.0, 1]))
    assert_like(run(nearly_singular, 20).compute(fusion="always"), np.array([0.0, 1]), 1e-5)


@pytest.mark.parametrize(
    "function", [la.inv, lambda a: la.solve(a, a[0]), lambda a: a[:1] @ la.inv(a)]
)
def test_large_systems_are_placed_on_a_gpu(function):
    plan = function(ft.placeholder((8000, 8000))).explain("runtime", gpu="a100", memory="9GB")
    assert "GPU solve" in str(plan) or "GPU inverse" in str(plan)


def test_a_large_sparse_system_stays_sparse():
    matrix = sp.diags_array([-1.0, 4, -1], offsets=[-1, 0, 1], shape=(10**5, 10**5)).tocsr()
    solution = la.solve(ft.asarray(matrix), np.ones(10**5)).compute()
    assert_like(matrix @ solution, np.ones(10**5))


def test_eigenvalues_are_complex_when_lazy_and_numpys_under_jit():
    for matrix in (np.array([[0.0, -1], [1, 0]]), np.array([[2.0, 1], [0, 3]])):
        expected = la.eig(matrix)
        assert_like(ft.compute(*la.eig(ft.asarray(matrix))), [x + 0j for x in expected])
        assert_like(ft.jit(lambda x: la.eig(x * 1), threads=1)(matrix), expected)


def test_lengths_that_depend_on_data():
    x = np.random.default_rng(0).random((5, 3, 3), np.float32)
    agrees(lambda x: (la.inv(x[x[:, 0, 0] > 0.3]), la.svdvals(x[0][x[0, 0] > 0.4])), x)
    lazy = ft.asarray(x)
    with pytest.raises(la.LinAlgError):
        la.det(lazy[:, lazy[0, 0] > 2]).compute(settings=SETTINGS[1])


@pytest.mark.parametrize("function", [la.svd, la.pinv, la.svdvals])
def test_an_svd_refuses_nan(function):
    with pytest.raises(la.LinAlgError, match="did not converge"):
        ft.compute(function(ft.asarray(np.full((2, 2, 2), np.nan))))
