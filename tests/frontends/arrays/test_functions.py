"""What generated programs do not reach: plans, other libraries' habits, errors and views."""

import re
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import foretell as ft
from foretell.frontends.arrays import functions, implementations
from foretell.frontends.python.stand_ins import leaves
from foretell.ops.core.elementwise import FUNCTIONS
from tests.frontends.arrays.agreement import agrees, assert_like
from tests.frontends.python.outcomes import assert_same, outcome, plans_of

A, B = np.random.default_rng(0).normal(size=(2, 4, 4))
TALL, V = A[:, :3].copy(), B[0].copy()


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.linalg.eigh(x.T @ x + 0.5).eigenvalues,
        lambda x: [abs(y) for y in np.linalg.eigh(x[:3], "U")],
        lambda x: tuple(np.linalg.svd(x)),
        lambda x: tuple(np.linalg.svd(x, full_matrices=False)),
        lambda x: tuple(np.linalg.qr(x)),
        lambda x: tuple(np.linalg.qr(x, "complete")),
        lambda x: np.linalg.lstsq(x, V),
        lambda x: np.linalg.cholesky(x.T @ x, upper=True),
        lambda x: np.linalg.matrix_power(x[:3], -3),
        lambda x: np.inner(x[0, 0], x),
        lambda x: np.eye(2, 3, 1, like=x),
        lambda x: np.corrcoef(x, rowvar=False),
        lambda x: np.einsum("i,j,ij", V, x[0], x),
        lambda x: np.einsum("ij,jk", x, x[:1]),
        lambda x: np.block([[x, x], [x[:1], x[1:2]]]),
        lambda x: (np.select([x < 0, x < 1], [0, x], 7), np.argwhere(x > 0), np.astype(x, int)),
        lambda x: (np.delete(x, -1, 1), np.delete(x, [0, 5]), np.delete(x, x[:, 0] > 0, 0)),
        lambda x: (*np.hsplit(x, [1]), *np.vsplit(x, 2), x[np.triu_indices_from(x, k=1)]),
        lambda x: (*np.unravel_index(x.argmax(), x.shape), np.linalg.matrix_rank(x @ x.T)),
        lambda x: [np.pad(x, ((1, 6), (2, 0)), m) for m in ("edge", "reflect", "wrap")],
        lambda x: (np.partition(x, 1)[:, 1], np.argpartition(x, -1, None)[-1]),
        lambda x: (np.digitize(x, [-1, 0, x.max()]), np.digitize(x, [0, x.max()], right=True)),
        lambda x: [np.nanmedian(np.where(x > 0.3, x, np.nan), at) for at in (0, 1, None)],
        lambda x: (x.sum(0, where=x > 0), x.mean(where=x[0] > 0)),
        lambda x: np.divide(1, x.round(), out=np.ones_like(x), where=x.round() != 0),
        lambda x: (np.linspace(x.min(), 1, 5), *np.meshgrid(x[0], V), np.polyval([1, 2, 3], x)),
        lambda x: (np.diff(x, 2, 0, prepend=0), *np.gradient(x, 0.5), np.trapezoid(x, V, axis=0)),
        lambda x: np.interp(x, np.sort(x[0]), x[1], right=9),
        lambda x: [np.convolve(x.ravel(), V, mode) for mode in ("full", "same", "valid")],
    ],
)
@pytest.mark.filterwarnings("ignore:All-NaN")
def test_agrees_with_numpy(function):
    agrees(function, TALL)


def test_the_manual_lists_each_function():
    manual = (Path(__file__).parents[3] / "docs" / "arrays.md").read_text(encoding="utf-8")
    table = manual.partition("| Kind | `np.` |")[2].partition("\n\n")[0]
    names = " ".join(re.findall("`(.*)`", table)).split()
    listed = {attrgetter(x)(np) for x in names}
    for family in implementations._FAMILIES:
        import_module(f"{functions.__name__}.{family}")
    elementwise = {getattr(np, x) for x in FUNCTIONS if hasattr(np, x)}
    methods = {np.ufunc.reduce, np.ufunc.accumulate, np.ufunc.at, np.ndarray.view}
    assert listed == {*implementations._implementations, *elementwise} - methods


def test_methods_and_functions_that_write_in_place():
    def function(x):
        x = x.copy()
        x.sort(axis=0)
        np.fill_diagonal(x, [7, 8])
        x[0].fill(3)
        np.flip(x, 1)[1, 0] = 5
        x.T.ravel()[0] = 99  # a copy
        return x

    agrees(function, A)
    agrees(function, np.asfortranarray(A))


def test_a_value_does_not_widen_a_target_of_unknown_length():
    x = ft.asarray(np.array([1.0, -1.0]))
    positive = x[x > 0]
    positive += np.ones(3)
    with pytest.raises(ValueError, match="broadcast"):
        positive.compute()


def test_a_numpy_scalar_widens_a_narrow_sparse_matrix():
    narrow = ft.asarray(sp.csr_array(np.eye(2, dtype=np.uint8)))
    assert_like((narrow + np.int64(-4)).compute(), np.eye(2, dtype=int) - 4)


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csr_matrix, sp.coo_array])
def test_a_scipy_matrix_on_the_left_stays_lazy(kind):
    matrix = kind(np.triu(A))
    assert isinstance(matrix @ ft.placeholder(4), ft.Array)
    assert_like((matrix @ ft.asarray(V)).compute(), matrix @ V)
    product, expected = (matrix * ft.asarray(B)).compute(), matrix * B
    assert_like(sp.csr_array(product), sp.csr_array(expected))


def test_a_matrix_class_still_scales_and_multiplies_by_name():
    function = ft.jit(lambda m, b: (2 * m).multiply(b).sum() + (m @ b).sum(), threads=1)
    assert function(sp.csr_matrix(A), B) == pytest.approx((2 * A * B).sum() + (A @ B).sum())


def test_settings_may_be_keywords():
    assert "budget 8.0 GB" in str(ft.jit(lambda x: x + 1).explain(A, memory="8GB"))
    assert_like((ft.asarray(A) + 1).compute(threads=1), A + 1)


def test_a_url_is_read_lazily():
    with fsspec.open("memory://lazy.csv", "w") as stream:
        stream.write("1,2\n3,4\n")
    assert ft.read("memory://lazy.csv").sum().compute() == 10


def test_a_pandas_object_on_the_left_stays_lazy():
    assert_like((pd.DataFrame(A) - ft.asarray(B)).compute(), A - B)
    assert_like((pd.Series(V) * ft.asarray(V)).compute(), V * V)


@pytest.mark.parametrize(
    "function",
    [np.linalg.inv, np.linalg.cholesky, lambda x: np.linalg.solve(x[:, :2], np.ones(3))],
)
def test_a_failed_factorization_is_numpys_error_and_ours(function):
    with pytest.raises(np.linalg.LinAlgError) as caught:
        function(ft.asarray(np.ones((3, 3)))).compute()
    assert isinstance(caught.value, ft.ForetellError)


def test_a_power_of_constants_is_exact():
    assert (ft.asarray(3) ** 35).compute() == 3**35


def test_what_is_unsupported_is_refused_by_name():
    with pytest.raises(ft.ForetellError, match=r"np\.linalg\.tensorinv\b"):
        np.linalg.tensorinv(ft.asarray(A))
    with pytest.raises(ft.ForetellError, match="where"):
        np.nanmax(ft.asarray(A), where=A > 0)


@pytest.mark.parametrize("number", [-1, 256.0, np.inf, np.nan])
def test_an_assigned_python_number_does_not_wrap_round(number):
    with pytest.raises(ft.ForetellError, match="out of bounds for uint8"):
        ft.asarray(np.zeros(2, np.uint8))[0] = number


def test_jit_follows_the_dtype_of_a_bincount_of_nothing():
    def function(bins, weights):
        return np.bincount(bins[weights > 0], weights[weights > 0], 3)

    jitted, bins = ft.jit(function, verify=True), np.arange(300_000) % 3
    for sign in (1.0, -1.0, 1.0):
        assert_like(jitted(bins, np.full(300_000, sign)), function(bins, np.full(300_000, sign)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.roll(x, 1, 0) + np.roll(x, -1, 2),
        lambda x: np.pad(x, ((2, 0), (0, 0), (0, 0)))[:-2] + x,
        lambda x: np.pad(x, ((0, 0), (1, 1), (0, 0)), "reflect")[:, 2:] * x,
        lambda x: np.pad(x, ((0, 0), (1, 1), (0, 0)), "edge")[:, :-2] * x,
        lambda x: np.triu(x, 2) * np.tile(x[0], (len(x), 1, 1)),
    ],
)
def test_shifts_margins_and_triangles_need_no_copies(function):
    elements = ft.placeholder((500, 500, 500), np.float32)
    plan = ft.explain(function(elements), memory="20GB")
    assert plan.peak_bytes < 2.5 * elements.nbytes


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.argsort(x * 2, 1),
        lambda x: (np.argpartition(x * 2, -3), np.partition(x + 1, [2, 9], 0)),
        lambda x: (np.ascontiguousarray(np.moveaxis(x * 2, 0, -1)), np.ascontiguousarray(x)),
        lambda x: np.moveaxis(x, -1, 0)[:, [3, 1]].cumsum(1) * 2,
    ],
)
def test_jit_plans_it_with_numpys_ties_and_layouts(function):
    elements = np.random.default_rng(0).integers(9, size=(64, 80, 64)).astype(np.float32)
    jitted = ft.jit(function, verify=True)
    actual, expected = outcome(jitted, elements), outcome(function, elements)
    assert_same(actual, expected)
    assert [x.strides for x in leaves(actual)] == [x.strides for x in leaves(expected)]
    assert plans_of(jitted)


@pytest.mark.parametrize("optimize", [False, True])
def test_a_search_does_not_make_a_sparse_array_dense(optimize):
    side, rows, cols = 10**6, [0, 0, 7], [3, 9, 0]
    x = ft.asarray(sp.csr_array(([-2.0, 5.0, 5.0], (rows, cols)), shape=(side, side)))
    firsts = x.argmax(1)[:8], x.argmin(0)[:4]
    found = *firsts, *x.nonzero(), np.flatnonzero(x), np.unique(x), np.isin([0, 1], x)
    expected = (
        [9, *[0] * 7],
        [0] * 4,
        rows,
        cols,
        [3, 9, 7 * side],
        [-2.0, 0, 5],
        [True, False],
    )
    computed = ft.compute(*found, optimize=optimize, memory="1GB")
    assert [x.tolist() for x in computed] == [*expected]
