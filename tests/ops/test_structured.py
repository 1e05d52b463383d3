"""Solves, inverses and products of matrices with structure agree with NumPy's general routines."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import foretell as ft
from foretell.cost.estimates import instruction_estimate
from foretell.cost.machine import Machine
from foretell.ir.info import matrix_info
from foretell.ops.structured import products, routines, systems
from foretell.ops.structured.finding import Band, band_of
from foretell.runtime.instructions import instructions_of
from tests.support.operators import run
from tests.support.scripts import compiled

N = 300
_random = np.random.default_rng(0)
FULL = _random.normal(size=(N, N))
SIDES = _random.normal(size=(N, 140))
HEAVY = FULL + 40 * np.eye(N)


def banded(matrix, below, above):
    return np.triu(np.tril(matrix, above), -below)


STRUCTURED = {
    "lower": np.tril(HEAVY),
    "upper": np.triu(HEAVY),
    "diagonal": banded(FULL, 0, 0),
    "bidiagonal": banded(HEAVY, 1, 0),
    "tridiagonal": banded(FULL, 1, 1),
    "band": banded(HEAVY, 2, 7),
    "band that needs pivoting": banded(FULL, 5, 5),
    "definite": FULL @ FULL.T + np.eye(N),
}
LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
]


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """The threads of NumPy's and SciPy's BLAS would wait for each other."""
    routines.of_scipy("dtrsm")
    with threadpool_limits(1):
        yield


each_structure = pytest.mark.parametrize("matrix", STRUCTURED.values(), ids=STRUCTURED)


def assert_close(found, expected, share=1e-9):
    assert found.dtype == expected.dtype
    assert found.flags.c_contiguous
    size = abs(expected).max(initial=0, where=np.isfinite(expected))
    assert_allclose(found, expected, rtol=0, atol=share * size)


def test_the_band_is_found_whichever_elements_fill_it():
    rng = np.random.default_rng(1)
    for _ in range(200):
        side = int(rng.integers(128, 260))
        matrix = -0.0 * np.ones((side, side))
        rows = rng.integers(side, size=rng.integers(5))
        cols = np.clip(
            rows + rng.integers(-1, 2, len(rows)) * rng.choice([3, 16, side]), 0, side - 1
        )
        matrix[rows, cols] = rng.choice([1.0, np.nan, 5e-324], len(rows))
        exact = Band((rows - cols).max(initial=0), (cols - rows).max(initial=0))
        assert band_of(sp.csr_array(matrix)) == exact
        found = band_of(LAYOUTS[rng.integers(4)](matrix))
        assert all(x >= y for x, y in zip(found, exact, strict=True))
        assert found.is_triangle == exact.is_triangle
        assert found == exact or not exact.is_narrow(side)


@each_structure
@pytest.mark.parametrize("source", [routines.routine, routines.of_scipy])
def test_each_structure_gets_its_routine(matrix, source, monkeypatch):
    for module in (systems, products):
        monkeypatch.setattr(module, "routine", source)
    for layout in LAYOUTS:
        given, untouched = layout(matrix.copy()), SIDES.copy()
        for right in (untouched[:, :1], untouched[:, :3], layout(untouched)):
            assert_close(systems.solution(given, right), np.linalg.solve(matrix, right))
        assert_close(systems.inverse(given), np.linalg.inv(matrix))
        assert_close(products.product(given, layout(untouched)), matrix @ SIDES)
        assert_close(products.product(layout(untouched.T), given), SIDES.T @ matrix)
        assert_array_equal(given, matrix)
        assert_array_equal(untouched, SIDES)


@each_structure
def test_single_precision_and_other_dtypes(matrix):
    for dtype in (np.float32, np.complex128):
        given, right = matrix.astype(dtype), SIDES.astype(dtype)
        assert_close(systems.solve(given, right), np.linalg.solve(given, right), 1e-6)
        assert_close(systems.invert(given), np.linalg.inv(given), 1e-6)
        assert_close(products.product(given, right), given @ right, 1e-5)


@each_structure
def test_sparse_systems_and_empty_right_sides(matrix):
    assert_close(run("solve", sp.csr_array(matrix), SIDES), np.linalg.solve(matrix, SIDES))
    assert run("solve", matrix, np.ones((N, 0))).shape == (N, 0)


def test_other_matrices_are_left_to_the_general_routine():
    nearly = STRUCTURED["definite"].copy()
    nearly[N - 2, 130] += 1e-9
    stray = STRUCTURED["lower"].copy()
    stray[200, 201] = 1
    indefinite = FULL + FULL.T + 10 * np.eye(N)
    for matrix in (FULL, nearly, stray, indefinite):
        assert systems.solution(matrix, SIDES) is None
        assert systems.inverse(matrix) is None
        assert_array_equal(products.product(matrix, SIDES), matrix @ SIDES)


def _singular_matrices():
    for matrix in STRUCTURED.values():
        emptied = matrix.copy()
        emptied[170] = emptied[:, 170] = 0
        yield emptied
    twins = FULL.copy()
    twins[200] = twins[3]
    yield twins @ twins.T
    for width in (1, 3):
        links = banded(np.ones((N, N)), width, width)
        yield np.diag(links.sum(axis=0)) - links


@pytest.mark.parametrize("matrix", [*_singular_matrices()])
def test_singular_matrices_keep_their_errors(matrix):
    assert systems.solution(matrix, SIDES) is None
    assert systems.inverse(matrix) is None
    for call in (("solve", matrix, SIDES), ("solve", sp.csr_array(matrix), SIDES), ("inv", matrix)):
        with pytest.raises(np.linalg.LinAlgError, match="singular"):
            run(*call)


@each_structure
@pytest.mark.parametrize("odd", [np.nan, np.inf])
@pytest.mark.parametrize("place", [(100, 100), (101, 100), (100, 101)])
def test_nan_and_infinity_go_where_numpy_puts_them(matrix, odd, place):
    def outcome(function, *operands):
        try:
            return function(*operands)
        except np.linalg.LinAlgError:
            return np.zeros(0)

    spoiled, right = matrix.copy(), SIDES.copy()
    spoiled[place] = right[place] = odd
    with np.errstate(all="ignore"):
        for pair in ((spoiled, SIDES), (matrix, right)):
            assert_close(*[outcome(x, *pair) for x in (systems.solve, np.linalg.solve)])
            assert_close(products.product(*pair), np.matmul(*pair))
        assert_close(*[outcome(x, spoiled) for x in (systems.invert, np.linalg.inv)])


def test_the_product_of_a_triangle_and_its_transpose_is_exactly_symmetric():
    square = products.product(STRUCTURED["lower"], STRUCTURED["lower"].T)
    assert_array_equal(square, square.T)


@pytest.mark.parametrize("function", [lambda a, b: np.linalg.solve(a, b), lambda a, b: a @ b])
def test_jit_keeps_a_step_that_may_find_structure(function, monkeypatch):
    tested = []
    for module in (systems, products):
        monkeypatch.setattr(module, "band_of", lambda x: tested.append(x) or band_of(x))
    lower, full = np.kron(np.tri(2), STRUCTURED["lower"]), np.kron(np.ones((2, 2)), FULL)
    assert_close(ft.jit(function)(lower, full), function(lower, full))
    assert tested


@pytest.mark.parametrize("use", ["solve({}, B[, 1])", "inv({})", "t({}) %*% B"])
@pytest.mark.parametrize("triangle", ["cholesky(A)", "lower.tri(target=A, diag=TRUE, values=TRUE)"])
def test_the_plan_expects_a_known_triangle_to_be_quicker(triangle, use):
    def seconds(factor):
        square = matrix_info(4000, 4000)
        plan = compiled(f"T = {triangle}; r = {use.format(factor)}", ["r"], A=square, B=square).plan
        return instruction_estimate(Machine(threads=2), [*instructions_of(plan)][-1]).seconds

    assert seconds("T") < 0.6 * seconds("A")
