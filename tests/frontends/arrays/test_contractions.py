"""Products of arrays of every rank and dtype, held against NumPy."""

import numpy as np
import pytest
import scipy.sparse as sp

import foretell as ft
from tests.frontends.arrays.agreement import agrees, assert_like
from tests.frontends.arrays.test_factorizations import agrees_or_fails_alike
from tests.support.seeds import seeds

DTYPES = ("bool", "uint8", "int32", "int64", "float32", "float64", "float64", "complex64")
LENGTHS = (0, 1, 2, 2, 2, 3, 3, 3, 3, 5, 5, 5)


def some_array(random, shape, dtype=None):
    """Whole numbers, so that sums in any order are the same."""
    elements, dtype = random.integers(-2, 3, (2, *shape)), np.dtype(dtype or random.choice(DTYPES))
    elements = elements[0] + 1j * elements[1] if dtype.kind == "c" else elements[0]
    return np.asarray(elements).astype(dtype, order=random.choice(["C", "F"]))


def some_formula(random):
    lengths = dict(zip("abcdE", random.choice(LENGTHS, 5), strict=True))
    dots, inputs, shapes = random.choice(LENGTHS, 2).tolist(), [], []
    is_dotted = random.random() < 0.4
    for _ in range(random.integers(1, 5)):
        labels = random.choice([*lengths], random.integers(4)).tolist()
        own = {x: n if random.random() < 0.9 else 1 for x, n in lengths.items()}
        at, shape = random.integers(len(labels) + 1), [own[x] for x in labels]
        if is_dotted:
            labels[at:at], shape[at:at] = ["..."], dots[random.integers(3) :]
        inputs.append("".join(labels))
        shapes.append(shape)
    used = random.permutation(sorted({*"".join(inputs)} - {"."}))
    output = "->" + "..." * is_dotted + "".join(x for x in used if random.random() < 0.6)
    return ",".join(inputs) + output * (random.random() < 0.8), shapes


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds(12))
def test_einsum(seed):
    random = np.random.default_rng(seed)
    for _ in range(8):
        (formula, shapes), dtype = some_formula(random), random.choice([None, *DTYPES])
        arrays = [some_array(random, x, dtype) for x in shapes]
        print(formula, [(x.shape, x.dtype) for x in arrays])
        agrees(lambda *x, formula=formula: np.einsum(formula, *x), *arrays)


PRODUCTS = {
    "dot": np.dot,
    "inner": np.inner,
    "outer": np.outer,
    "vdot": lambda a, b: np.vdot(a, a.T * 2),
    "vecdot": lambda a, b: (np.vecdot(a, b), np.linalg.vecdot(a, a, axis=0)),
    "kron": np.kron,
    "tensordot": lambda a, b: (np.tensordot(a, b, 0), np.tensordot(a, b, 1)),
    "tensordot of two axes": lambda a, b: np.linalg.tensordot(a, a, axes=([0, -1], [0, -1])),
    "cross": lambda a, b: (np.cross(a * 1, b * 1, axisc=0), np.linalg.cross(a * 1, b * 2)),
}


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds(2))
@pytest.mark.parametrize("name", PRODUCTS)
def test_products(name, seed):
    random = np.random.default_rng([seed, *name.encode()])
    for _ in range(5):
        shapes = [random.choice([0, 1, *[3] * 12], random.choice([0, 1, 2, 2, 3, 4])) for _ in "ab"]
        agrees_or_fails_alike(PRODUCTS[name], *[some_array(random, x) for x in shapes])


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "int32"])
@pytest.mark.parametrize("ends", [[(2, 3), (5, 2)], [(3,), (5, 2)], [(3,), (5,)]])
def test_multi_dot(ends, dtype):
    random = np.random.default_rng(0)
    arrays = [some_array(random, x, dtype) for x in (ends[0], (3, 4), (4, 5), ends[1])]
    agrees(lambda *x: np.linalg.multi_dot(x), *arrays)
    agrees_or_fails_alike(lambda *x: np.linalg.multi_dot(x), arrays[0][..., :1], *arrays[1:])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.einsum(x, [0, 1, ...], x, [2, 1, ...], [..., 2, 0]),
        lambda x: np.einsum(x, [30, 1, 2], x, [3, 1, 2]),
        lambda x: np.einsum("ijk,ijk->j", x, x, dtype=float),
        lambda x: np.einsum("ijk,ljk", x[x[:, 0, 0] > 0], x),
        lambda x: np.einsum("ijk,ilm,inp->jlnkmp", *[x[x[:, 0, 0] > 0]] * 3),
        lambda x: np.einsum("ij,jk", x, x),
        lambda x: np.einsum("i...->i", x),
        lambda x: np.einsum("iij", x),
        lambda x: np.einsum("ijk,jik", x, x),
        lambda x: np.einsum("ijk->ii", x),
    ],
)
def test_other_forms_of_einsum(function):
    agrees_or_fails_alike(function, np.arange(24, dtype=np.float32).reshape(2, 3, 4))


def test_large_steps_go_to_blas_in_a_good_order():
    q, k, v = [ft.placeholder((8, 10**5, 64), np.float32) for _ in "qkv"]
    product = np.einsum("bid,bjd,bje->bie", q, k, v)
    assert str(product.explain("runtime")).count("matmul") == 2
    assert product.explain().peak_bytes < 6 * q.nbytes


def test_sparse_operands():
    matrix, dense = sp.random_array((6, 5), density=0.3, rng=0).tocsr(), np.ones((5, 2))
    lazy = ft.asarray(matrix)
    assert_like(np.einsum("ij,jk,lk", lazy, dense, dense).compute(), matrix @ dense @ dense.T)
    assert_like(np.kron(lazy, lazy).toarray().compute(), sp.kron(matrix, matrix).toarray())
