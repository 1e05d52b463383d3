import numpy as np
import pytest
import scipy.sparse as sp

import foretell as ft
from tests.frontends.arrays.agreement import agrees, assert_like

A = np.arange(20.0).reshape(4, 5) - 6
V = np.array([3, -1, 4, 1, -5])
S = np.s_
KEYS = [
    *(S[1], S[-1], S[1, 2], S[-1, -2], S[:, 3], S[1:3], S[1:3, 2:], S[..., 0], S[:], S[...]),
    *(
        S[::2],
        S[::-1, 1],
        S[3:0:-2, ::3],
        S[2:2],
        S[2:99],
        S[-99:2, -2:],
        S[1, None],
        S[None, :, 1],
    ),
    *(S[[2, 0, -1]], S[:, [4, 0]], S[[0, 1], [2, -1]], S[[1, 3], 2], S[2, [1, 3]], S[1:3, [0, 4]]),
    *(S[[0, 3], ::2], np.ix_([0, 2], [1, 3, 4]), S[[]], S[[True, False, True, False]]),
    *(S[:, V > 0], S[A > 0], S[A > 99], S[[True, False, True, False], [0, 4]], S[1, V > 0]),
]
VECTOR_KEYS = [
    *(S[1], S[-1], S[1:4], S[::-2], S[:, None], S[None], S[None, 1:], S[[4, 0, 2]], S[V > 0]),
    *(S[np.array([[0, 1], [4, 2]])], S[5:], S[2, None], S[[0, 1], None]),
]


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_a_matrix_is_indexed_as_in_numpy(key):
    agrees(lambda a: a[key], A)


@pytest.mark.parametrize("key", VECTOR_KEYS, ids=str)
def test_a_vector_is_indexed_as_in_numpy_whether_it_is_a_row_or_a_column(key):
    agrees(lambda v, a: (v[key], a[1][key]), V, A)


@pytest.mark.parametrize(
    ("array", "key"), [*[(A, x) for x in KEYS], *[(V, x) for x in VECTOR_KEYS]], ids=str
)
def test_assignment_is_as_in_numpy(array, key):
    new = np.arange(array[key].size).reshape(array[key].shape) + 100.5

    def assign(a):
        whole, number, row = a.copy(), a.copy(), a.copy()
        whole[key], number[key] = new, 7.5
        row[key] = new[:1] if new.ndim and len(new) else 0
        a[key] += 1
        return whole, number, row, a

    agrees(assign, array)


def test_indices_may_be_lazy():
    def pick(a, v):
        last = v[3]
        return a[a > 0], a[:, v > 0], a[last], a[-last], a[last:], a[:, ::last], a[abs(v) % 4], v[v]

    agrees(pick, A, V)


def test_a_view_and_its_base_change_together():
    def change(a):
        row, flipped, kept = a[1], a.T, a[2].copy()
        row[2] = 50
        a[1, 0] = 60
        flipped[4] *= 2
        a[2][1] = 70
        alias = a
        alias -= 1
        return a, row, flipped, kept

    agrees(change, A)


def test_a_sparse_matrix_stays_sparse():
    matrix = sp.csr_array(np.where(A % 3 == 0, A, 0))
    agrees(lambda s: (s[1:3], s[:, [0, 3]], s[::2], s[1, 1], s.T, s[[0, 2], [0, 2]]), matrix)


@pytest.mark.parametrize(
    ("key", "words"),
    [
        (S[4], "index 4 is out of bounds for axis 0 with size 4"),
        (S[:, [0, -6]], "index -6 is out of bounds for axis 1 with size 5"),
        (S[0, 0, 0], "too many indices"),
        (S[1.0], "only integers"),
        (S[V > 0], r"boolean index of shape \(5,\) does not match \(4,\)"),
        (S[::0], "step cannot be zero"),
    ],
)
def test_a_bad_index_is_refused_at_once(key, words):
    with pytest.raises(IndexError, match=words):
        ft.asarray(A)[key]


def test_a_lazy_index_out_of_bounds_names_its_line():
    picked = ft.asarray(A)[ft.asarray(V) * 2]
    with pytest.raises(IndexError, match=r"(?s)out of bounds.*picked = ft\.asarray"):
        picked.compute()
    assert_like(ft.asarray(A)[ft.asarray(A) > 10].shape, (3,))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_key_that_picks_nothing_may_lie_out_of_bounds(form):
    assert ft.asarray(form(np.eye(3)))[[], [[0], [7]]].compute().shape == (2, 0)
