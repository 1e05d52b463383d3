"""What the body of a planned loop cannot run is refused at its line, with a remedy."""

import math

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import scipy.special

import foretell as ft
from tests.frontends.arrays.agreement import agrees

X = np.arange(6.0).reshape(3, 2)


def filled(a):
    totals = np.zeros(2)
    totals[0] = a.sum()


def sliced(a):
    np.zeros(3)[1:] = a[0]


@pytest.mark.parametrize(
    ("function", "remedy"),
    [
        (lambda a: a if a[0, 0] > 0 else -a, "ft.cond for `if`"),
        (lambda a: math.sqrt(a.sum()), "np.sqrt for math.sqrt"),
        (lambda a: a.sum().item(), "leave out float"),
        (lambda a: len(a[a > 0]), "x.shape[0]"),
        (lambda a: range(a.argmax()), "ft.fori_loop"),
        (lambda a: np.array([a.min(), a.max()]), "np.stack"),
        (lambda a: np.eye(3)[a.argmax(axis=0)], "ft.asarray(table)[x]"),
        (lambda a: np.c_[a, a], "np.column_stack"),
        (filled, "like=X"),
        (sliced, "like=X"),
        (lambda a: np.exp(a, out=np.empty((3, 2))), "like=X"),
        (lambda a: scipy.special.logsumexp(a), "SciPy needs values"),
        (lambda a: pd.DataFrame(a), "pandas needs values"),
        (lambda a: a.compute(), "leave out .compute()"),
        (lambda a: np.unwrap(a), "np.unwrap; do this step outside the function"),
        (lambda a: np.i0(a), "np.i0; do this step outside the function"),
        (lambda a: a.flat, ".flat; do this step outside the function"),
    ],
)
def test_the_refusal_names_the_line_and_a_remedy(function, remedy):
    with pytest.raises(ft.UsageError) as caught:
        ft.fori_loop(0, 2, lambda _, state: function(state), X)
    assert remedy in caught.value.message
    assert caught.value.location.line == max(x or 0 for *_, x in function.__code__.co_lines())


def test_the_remedies_work():
    def function(a):
        totals = np.zeros(2, like=a)
        totals[0] = a.sum() / a[a > 0].shape[0]
        return totals, np.stack([a.min(), a.max()])

    agrees(function, X)


def test_a_library_that_iterations_over_a_lazy_array_gets_a_note():
    with pytest.raises(TypeError, match="SciPy needs values"):
        ft.fori_loop(0, 2, lambda _, a: sp.linalg.norm(a), sp.csr_array(X))


def test_methods_of_sparse_arrays_work_or_are_refused():
    agrees(lambda s: (s.sqrt(), s.log1p()), sp.csr_array(X))
    for name, words in ("tocsr", "remove the"), ("nnz", "count_nonzero"), ("setdiag", "compute"):
        with pytest.raises(ft.UnknownFunctionError, match=words):
            getattr(ft.asarray(sp.csr_array(X)), name)
