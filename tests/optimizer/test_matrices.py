"""The operators on matrices that are picked for steps on arrays."""

import numpy as np
import pytest
import scipy.sparse as sp

import foretell as ft
from foretell.ir.info import DTYPE_BYTES
from foretell.ops.core.elementwise import FUNCTIONS
from tests.frontends.arrays.agreement import SETTINGS, agrees, assert_like

REAL_DTYPES = [x for x in DTYPE_BYTES if x[0] != "c" and x != "float16"]
RANDOM = np.random.default_rng(0)
SIDE = 200_000
"""A dense square of this side fits in no memory."""


def runtime_text(*arrays, **settings):
    return str(ft.explain(*arrays, level="runtime", **settings))


ON_SPARSE = {
    "scalings": lambda s, v: (s * 2, s / 4, -s, abs(s), s * v, s + s.T, s.astype(np.float32)),
    "functions": lambda s, v: (np.log1p(abs(s)), np.sign(s), np.maximum(s, 0), s > 1, s**2),
    "products": lambda s, v: (s @ v, v @ s, s @ s.T, s.T @ (s @ v)),
    "folds": lambda s, v: (s.sum(), s.sum(0), s.mean(1), s.max(0), s.min(), s.any(1), s.all(0)),
    "spreads": lambda s, v: (s.var(), s.std(0), s.var(1, keepdims=True), np.nanmax(s, 1)),
    "places": lambda s, v: (s.argmax(1), s.argmin(0), np.nonzero(s), np.unique(s)),
    "ranges": lambda s, v: (s[1:], s[::-2, 1:], s[2], s[:, -1], s[1, 2], s[None, 0], s[:, 1, None]),
    "picks": lambda s, v: (s[v > 0], s[:, v > 0], s[v.argsort(kind="stable")], s[[0, 2], [1, 1]]),
    "joins": lambda s, v: (np.vstack([s, s]), np.hstack([s, v[:, None]]), np.roll(s, 1, 0)),
    "copies": lambda s, v: (np.tile(s, (2, 1)), np.repeat(s, 2, 1), np.pad(s, 1)),
    "triangles": lambda s, v: (np.tril(s), np.triu(s, 1), np.diag(s), np.trace(s)),
    "diagonals": lambda s, v: (np.diag(v) @ s @ v, (np.eye(len(v), like=v) * 2 - s) @ v),
    "a loop": lambda s, v: ft.fori_loop(0, 2, lambda _, x: x + x.T, s),
    "a branch": lambda s, v: ft.cond(v[0] > 0, lambda: s + s, lambda: s.T),
}


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "int8"])
@pytest.mark.parametrize("steps", ON_SPARSE)
def test_steps_on_sparse_data_give_numpys_values_and_are_never_dense(steps, dtype):
    elements = (RANDOM.integers(-99, 99, (6, 6)) * (RANDOM.random((6, 6)) < 0.2)).astype(dtype)
    vector = RANDOM.integers(-3, 4, 6).astype(dtype)
    (expected,) = ft.compute(ON_SPARSE[steps](elements, vector))
    for settings in SETTINGS[:2]:
        lazy = ON_SPARSE[steps](ft.asarray(sp.csr_array(elements)), ft.asarray(vector))
        (actual,) = ft.compute(lazy, settings=settings)
        actual = actual if type(actual) is tuple else [actual]
        found = [x.toarray() if sp.issparse(x) else x for x in actual]
        assert_like(found, expected if type(expected) is tuple else [expected])
    if steps == "places":  # what follows their counts is planned in the run
        return
    large = ft.placeholder((SIDE, SIDE), dtype, sparsity=1e-5), ft.placeholder(SIDE, dtype)
    assert ft.explain(ON_SPARSE[steps](*large), optimize=False).peak_bytes < SIDE**2 / 10


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_of_sparse_data_in_each_dtype(name):
    ufunc, cases = FUNCTIONS[name].ufunc, []
    for dtype in REAL_DTYPES:
        shape = ufunc.nin, 4, 5
        arrays = [*(RANDOM.integers(1, 12, shape) * (RANDOM.random(shape) < 0.3)).astype(dtype)]
        arrays[-1] = arrays[-1].astype(np.int32) if name == "ldexp" else arrays[-1]
        try:
            expected = ufunc(*arrays)
        except TypeError:
            continue
        lazy = ufunc(*[ft.asarray(sp.csr_array(x)) for x in arrays])
        if expected.dtype.kind == "f" or abs(expected.astype(float)).max() < 2**53:
            cases.append((expected, lazy.toarray()))
    expected, lazy = zip(*cases, strict=True)
    assert_like(ft.compute(*lazy), expected)


@pytest.mark.parametrize(
    "function",
    [
        lambda s: s * 2**20,
        lambda s: s @ s,
        lambda s: (s * 2**12).sum(),
        lambda s: (s * 1e9).astype(int),
    ],
)
def test_a_sparse_integer_that_float64_would_round_is_refused(function):
    wide = ft.asarray(sp.csr_array(np.eye(9, dtype=np.int64) * (2**40 + 1)))
    with pytest.raises(ft.ScriptError, match="convert to float first"):
        function(wide).compute()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "function",
    [
        lambda a, b, x: np.diag(a @ b),
        lambda a, b, x: np.trace(a @ b),
        lambda a, b, x: (a @ b) @ x,
        lambda a, b, x: x @ (a @ b),
        lambda a, b, x: (a @ b)[7],
        lambda a, b, x: (a @ b)[7, 9],
    ],
)
def test_a_product_of_which_little_is_used_is_not_computed_whole(function, dtype):
    shapes = [(SIDE, 3), (3, SIDE), (SIDE,)]
    assert ft.explain(function(*[ft.placeholder(x, dtype) for x in shapes])).peak_bytes < 1e9
    agrees(function, *[RANDOM.random(np.minimum(x, 300)).astype(dtype) for x in shapes])


@pytest.mark.parametrize(
    ("function", "step"),
    [
        (lambda x, v: x.T @ x, "tsmm"),
        (lambda x, v: np.linalg.inv(x) @ v, "solve"),
        (lambda x, v: (x @ x).sum(), "uack+"),
        (lambda x, v: np.diag(v) @ x, " * "),
    ],
)
def test_the_rewrites_serve_dense_arrays(function, step):
    assert step in runtime_text(function(ft.placeholder((900, 900)), ft.placeholder(900)))


@pytest.mark.parametrize(
    "function",
    [
        lambda u, v: (u @ u.T + 2 * np.eye(len(v), like=v)) @ v,
        lambda u, v: v @ (np.diag(v) - u @ u.T / 3).T,
        lambda u, v: np.trace(u @ u.T + np.diag(v)),
        lambda u, v: np.trace(u @ u.T - 2 * u @ (u + 1).T),
        lambda u, v: (u @ u.T - u @ (u + 1).T).sum(axis=0),
    ],
)
def test_a_sum_with_a_large_product_is_never_formed(function):
    assert ft.explain(function(ft.placeholder((SIDE, 3)), ft.placeholder(SIDE))).peak_bytes < 1e9
    agrees(function, RANDOM.random((600, 3)), RANDOM.random(600))


def test_an_identity_that_is_used_beside_such_a_sum_keeps_the_signs_of_its_zeros():
    def function(u, v):
        negative = -1 * np.eye(len(v), like=v)
        return (u @ u.T + negative) @ v, 1 / negative

    agrees(function, RANDOM.random((600, 3)), RANDOM.random(600))


def test_elementwise_code_and_all_dense_code_without_the_optimizer_stay_in_the_core():
    x = ft.placeholder((900, 900))
    assert "MATRIX" not in runtime_text((x - x.mean(0)).max(1))
    assert "MATRIX" not in runtime_text(np.exp(x @ x).sum(), optimize=False)


@pytest.mark.parametrize("side", [3, 300])
def test_zeros_keep_their_signs_around_a_product(side):
    def function(x, w):
        z = -(x @ w)
        signed = z * x
        return (
            (z + 0, 0 + z, 1 / z, z**3, z**-1, np.sign(z), z[0], np.floor(z[0]), np.sqrt(z[0])),
            (signed[0, 1], signed.max(), signed.min(1), signed.sum(0), np.diag(signed), -z.sum()),
            (signed + np.zeros_like(signed), np.where(x > 0, signed, z), np.sin(z), np.tanh(z)),
        )

    agrees(function, np.ones((side, side)), np.zeros(side), signed=True)


def test_the_state_of_a_python_loop_stays_sparse_when_it_is_kept():
    state = ft.asarray(sp.eye_array(SIDE, dtype=np.int32, format="csr"))
    for iteration in range(1, 4):
        state = state * 2
        assert state.sum().compute() == SIDE * 2**iteration
    assert (state.compute().dtype, state.compute().nnz) == (np.int32, SIDE)


def test_a_large_integer_is_rounded_where_it_meets_floats_beside_a_product():
    def function(x, k):
        return x @ x * k[0] + k + np.int64(2**60), np.arange(x[0, 0].astype(int), like=x)

    agrees(function, np.full((2, 2), 2.5), np.array([2**60 + 1, 3]))


def test_one_kernel_takes_a_product_with_labels_and_float32():
    x, w = ft.placeholder((10**5, 20), np.float32), ft.placeholder((20, 5))
    chosen = (x @ w).argmax(1)[:, None] == np.arange(5)
    assert "MATRIX" not in runtime_text(x.T @ (np.exp(x @ w) - chosen))


def test_a_diagonal_and_a_triangle_are_found_past_a_file_and_with_open_lengths(tmp_path):
    sp.save_npz(tmp_path / "s.npz", sp.eye_array(SIDE, format="csr"))
    np.save(tmp_path / "v.npy", np.arange(float(SIDE)))
    s, v = (ft.read(tmp_path / x) for x in ("s.npz", "v.npy"))
    results = (
        np.tril(s).sum(),
        (np.diag(v) @ v)[2],
        np.triu(s[v > 0]).sum(),
        np.diag(v[v > 0]) @ v[1:],
    )
    *numbers, squares = ft.compute(*results, memory="1GB")
    assert (numbers, squares[-1]) == ([SIDE, 4, SIDE - 1], (SIDE - 1) ** 2)
