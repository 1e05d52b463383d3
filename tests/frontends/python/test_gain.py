"""NumPy keeps what it does as quickly as a plan."""

import numpy as np
import pytest

import foretell as ft
from foretell.frontends.python.plans import CompiledTrace
from tests.frontends.python.outcomes import plans_of

A = np.random.default_rng(0).random((600, 600))


def sorted_rows(a):
    total = np.zeros(1)
    for i in range(len(a)):
        total = np.unique(a[i, :9])[:1] + total
    return total


def by_segments(a):
    elements, sums = a.ravel(), np.zeros(20_000)
    ends = (elements[:20_001] * 5).astype(int).cumsum()
    for i in range(20_000):
        sums[i] = np.exp(elements[ends[i] : ends[i + 1]]).sum()
    return sums


def shrinking(a):
    left = a.ravel()
    for _ in range(20):
        left = left[left > 0.01] * 0.9
    return left.sum()


def printing(a):
    b = np.tanh(a) * a + 1
    print(end="")
    return b @ b @ a


@pytest.mark.parametrize(
    ("function", "plans"),
    [
        (lambda a: a @ a, 0),
        (lambda a: 2 * a @ a + a, 0),
        (lambda a: np.sort(a, axis=None), 0),
        (sorted_rows, 0),
        (shrinking, 0),
        (by_segments, 1),
        (lambda a: np.linalg.qr(a[:9, :3])[0] + 1, 0),
        (lambda a: np.einsum("ij,jk", a, a, optimize=True), 0),
        (lambda a: np.einsum("...j,jk", a, a), 1),
        (lambda a: np.dot(a[None, :99], a), 1),
        (lambda a: a @ a @ a[0], 1),
        (lambda a: (np.tanh(a) * a + 1).sum(), 1),
        (lambda a: a[0, :4] * 2 + 1, 1),
    ],
)
def test_a_plan_is_made_only_if_it_is_quicker(function, plans):
    jitted = ft.jit(function)
    np.testing.assert_allclose(jitted(A), function(A))
    assert len(plans_of(jitted)) == plans


def test_settings_of_the_users_always_get_a_plan():
    jitted = ft.jit(lambda a: a @ a, threads=1)
    jitted(A)
    assert plans_of(jitted)


def test_only_the_parts_that_gain_are_plans():
    jitted = ft.jit(printing)
    np.testing.assert_allclose(jitted(A), printing(A))
    (split,) = jitted._parts.functions.values()
    assert sum(len(x._state[2].versions) for x in split.plans.values()) == 1


def test_a_plan_that_keeps_failing_is_seldom_tried(monkeypatch):
    tried, plain = [], CompiledTrace.through_the_executor
    monkeypatch.setattr(
        CompiledTrace, "through_the_executor", lambda *x: tried.append(1) or plain(*x)
    )
    jitted = ft.jit(lambda a, at: a[at] * 2, fusion="never")
    for _ in range(200):
        with pytest.raises(IndexError):
            jitted(A, np.array([600]))
    assert len(tried) < 10
    for _ in range(200):
        assert jitted(A, np.array([1]))[0, 0] == 2 * A[1, 0]
    assert len(tried) > 50
