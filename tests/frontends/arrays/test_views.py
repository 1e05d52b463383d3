"""A change shows in the arrays where NumPy would show it, or else using them is an error."""

import os
import re

import numpy as np
import pytest
import scipy.sparse as sp

import foretell as ft
from tests.frontends.arrays.agreement import agrees, assert_like

A = np.arange(24.0).reshape(4, 6)
PROGRAMS = 40_000 if os.environ.get("HYPOTHESIS_PROFILE") == "long" else 300
STEPS = """
    x.T | x[1:] | x[::2] | x[::-1] | x[::-1, ::-1] | x[:, ::2] | x[:, 1:] | x[:, :1] | x[:1] | x[1]
    x[:, 1] | x[None] | x[:, None] | x[1, None] | x[1, 1, ...] | np.flip(x) | np.squeeze(x, 0)
    x.reshape(-1) | x.reshape(2, -1) | x.reshape(-1, 1) | x.reshape(-1, 2, order='F') | x.ravel()
    x.ravel('F') | x.flatten() | np.atleast_2d(x) | np.atleast_2d(x, x)[1] | np.diag(x) | x.conj()
    x.diagonal() | np.broadcast_to(x, (2, len(x))) | np.einsum('ij->ji', x) | np.einsum('ii->i', x)
    np.einsum('ij->i', x) | np.diff(x, 0) | np.diff(x) | np.linalg.matrix_power(x, 1) | x.real
    x.astype(float, copy=False) | x.astype(float) | x.copy() | x.copy('F') | np.copy(x) | x + 1
    np.copy(x, 'F') | x + x[::-1] | x + x.copy() | x + x[:1] | x @ x.T | x[[0, 1]] | x[:, [0, 1]]
    x[[0, 1], 1:] | x[x[:, 0] >= 0] | x[:, x[0] >= x[:, :1].min()] | x[np.array([[0, 1], [1, 0]]).T]
    np.sort(x, 0) | np.cumsum(x, 0) | np.where(x > 3, x, 0) | np.zeros_like(x, np.float64)
    np.clip(x, 1, 9)
    np.concatenate([x, x]) | np.hstack([x, x]) | np.stack([x, x], 1) | np.column_stack([x, x])
    np.tile(x, 2) | np.roll(x, 1, 0) | np.repeat(x, 2, -1) | np.take(x, [0, 1], -1) | np.pad(x, 1)
    np.triu(x) | np.outer(x, x[0]) | np.kron(x, x[:2]) | np.round(x) | np.split(x, 2, -1)[1]
    np.cov(x) * 0 | np.quantile(x, [0, 1], 0) | np.tensordot(x, x.T, 1) | x.dot(x.T) | x.dot(2)
    np.moveaxis(x, 0, -1) | np.rollaxis(x, -1) | np.rot90(x) | np.atleast_3d(x) | x.swapaxes(0, -1)
    x.reshape(2, -1, 2) | x[..., [0, 1]] | x[[0, 1], ..., 0] | x[..., ::2] | x.sum(1) | x.ravel('K')
    x.max(-1, keepdims=True) - x | np.ascontiguousarray(x, like=x) | x.view() | np.delete(x, 0, -1)
    np.delete(x, [0, 1], -1) | np.insert(x, 1, 0, 0) | np.dstack([x, x]) | np.copy(x, 'A') | x.imag
    np.lib.stride_tricks.sliding_window_view(x, 2, 0) | np.argwhere(x) * 1.0 | np.unique(x, axis=-1)
"""
STEPS = [x.strip() for line in STEPS.strip().splitlines() for x in line.split("|")]
RESHAPES = ["x.ravel()", "x.reshape(-1)", "x.reshape(2, -1)", "x.ravel('F')"]
INPUTS = [A, A[:, :4].copy(), np.asfortranarray(A), A[::2, ::2], A[0]]
INPUTS += [A.reshape(2, 3, 4), np.asfortranarray(A.reshape(4, 3, 2), np.complex64)]


def run(steps, changed, array):
    arrays = [array]
    for step in steps:
        arrays.append(eval(step, {"np": np, "x": arrays[-1]}))
    arrays[changed][...] = -1 - arrays[changed]
    return arrays


def like(array):
    return np.zeros_like(A)[::2, ::2].__iadd__(array) if array is INPUTS[3] else array.copy("K")


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.slow
def test_generated_chains_of_views_agree_with_numpy():
    rng, compared, in_doubt = np.random.default_rng(0), 0, 0
    for _ in range(PROGRAMS):
        steps = [*rng.choice(STEPS, rng.integers(1, 4)), rng.choice(RESHAPES)]
        changed = rng.choice([rng.integers(len(steps)), -1])
        array = INPUTS[rng.integers(len(INPUTS))]
        try:
            expected = run(steps, changed, like(array))
        except (ValueError, IndexError, TypeError, np.linalg.LinAlgError, Warning):
            continue
        if any(not isinstance(x, np.ndarray) or x.size > 999 for x in expected):
            continue
        try:
            arrays = run(steps, changed, ft.asarray(array))
        except ft.UnsupportedError as error:  # it needs a layout or a length that is not known
            if not re.search("order='K'|depends on data", error.message):
                raise
            in_doubt += 1
            continue
        for lazy, theirs in zip(arrays, expected, strict=True):
            if lazy._why_invalid or (lazy._owner is not None and lazy._owner._why_invalid):
                in_doubt += 1
                continue
            ours = lazy.compute(optimize=False)
            np.testing.assert_allclose(ours, theirs, 1e-5, err_msg=f"{steps}, {changed}, {array}")
            compared += 1
    assert compared > max(PROGRAMS, 5 * in_doubt)


@pytest.mark.parametrize("array", INPUTS[:3], ids=["rows", "square", "columns"])
def test_common_reshapes_are_never_in_doubt(array):
    def change(a):
        gram, column, doubled = a.T @ a, a[:, 0], a * 2
        for view in (gram.ravel(), column.ravel(), doubled.reshape(-1), a[:, ::2].reshape(-1)):
            view += 1
        return gram, column, doubled, a

    expected = change(array.copy("K"))
    assert_like(ft.compute(*change(ft.asarray(array))), expected)
    assert_like(ft.jit(change)(array.copy("K")), expected)


def test_jit_tells_the_orders_of_its_arguments_apart():
    @ft.jit
    def zeroed(a):
        doubled = a * 2
        doubled.ravel()[0] = -1
        return doubled

    for array in [A, np.asfortranarray(A), A.astype("f4"), A.astype("f4", order="F")] * 3:
        assert_like(zeroed(array), zeroed.__wrapped__(array))


def test_only_the_array_in_doubt_is_refused():
    base = np.round(ft.asarray(A).T)
    flat = base.ravel()
    flat += 1
    assert_like(flat.compute(), A.T.ravel() + 1)
    with pytest.raises(ft.UnsupportedError, match=r"whether NumPy would share.*\.copy\(\)"):
        base[0]


@pytest.mark.parametrize("view", [np.diag, np.diagonal, lambda x: np.broadcast_to(x[0], (2, 6))])
def test_a_read_only_view_follows_its_base_and_refuses_a_change(view):
    def change(a):
        seen = view(a)
        a += 1
        return seen

    agrees(change, A)
    with pytest.raises(ValueError, match="read-only"):
        view(ft.asarray(A))[0] = 1


def test_a_slice_of_a_sparse_array_is_a_copy():
    def change(s):
        rows = s[1:3]
        rows *= 2
        return s, rows

    agrees(change, sp.csr_array(A))


def test_a_long_chain_of_views_stays_one():
    whole = rest = ft.asarray(np.arange(1500.0))
    for _ in range(1200):
        rest = rest[1:]
    whole += 1
    assert rest[0].compute() == 1201


@pytest.mark.parametrize(
    "control",
    [lambda f: ft.fori_loop(0, 5, lambda i, _: f(), 0), lambda f: ft.cond(False, f, lambda: 1)],
)
def test_a_body_cannot_change_an_array_from_outside(control):
    outside = ft.asarray(np.zeros(2))
    with pytest.raises(ft.UnsupportedError, match="from outside"):
        control(lambda: outside[:1].fill(1) or 0)
    assert outside.tolist() == [0, 0]
