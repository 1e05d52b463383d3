import numpy as np
import pytest

import foretell as ft
from tests.support.operators import assert_same
from tests.support.scripts import (
    OPTIMIZED,
    REFERENCE,
    compiled,
    failure,
    fired,
    opcodes,
    printed,
    printed_with,
)

_random = np.random.default_rng(1)
INPUTS = {
    "X": _random.normal(size=(30, 6)),
    "W": _random.normal(size=(6, 6)),
    "r": np.zeros((30, 6)),
}


def fires(name, text):
    """Whether the pass changes the script, whose result must stay the same."""
    actual, expected = (
        ft.compile(text, inputs=INPUTS, outputs=["r"], settings=settings).run()["r"]
        for settings in (OPTIMIZED, REFERENCE)
    )
    assert_same(actual, expected, 1e-10)
    return name in fired(compiled(text, ["r"], **INPUTS))


@pytest.mark.parametrize(
    "text",
    [
        "for (i in 1:30) r[i, 2] = as.scalar(X[i, 1]) * 2 + i",
        "for (i in 2:29) r[i, ] = (X[i - 1, ] + X[i + 1, ]) / sum(X[i, ] ^ 2) - W[1, ]",
        "for (j in 1:6) r[, j] = X[, j] - mean(X[, j])",
        "for (i in 1:30) { row = X[i, ] %*% W; r[i, ] = r[i, ] + row }",
        "k = as.integer(sum(W)); for (i in 1:30) r[i, 1] = i > k",
        "r = 1.5; for (i in 1:30) r = r + as.scalar(X[i, 1]) ^ 2",
        "r = 0; for (i in 1:30) r = r + max(X[i, ])",
    ],
)
def test_simple_loops_are_vectorized(text):
    assert fires("vectorization", text)


@pytest.mark.parametrize(
    "text",
    [
        "for (i in 2:30) r[i, ] = r[i - 1, ] + X[i, ]",
        "for (i in 1:30) r[i, 1] = sum(r) + 1",
        "for (i in 1:6) r[i, i] = 1",
        "for (i in seq(1, 30, 2)) r[i, 1] = i",
        "for (i in 1:30) r[i, 1] = 1 / -as.scalar(r[i, 2])",
        "r = 1.0; for (i in 1:30) r = r + r * as.scalar(X[i, 1])",
        "for (i in 1:30) r = exists(i)",
        "r = ''; for (i in 1:30) r = r + as.scalar(X[i, 1])",
    ],
)
def test_other_loops_are_not(text):
    assert not fires("vectorization", text)


@pytest.mark.parametrize(
    ("loop", "matches"),
    [
        ("for (i in 1:5) s = s + as.double(i + 9007199254740990.0 == odd)", "0.0"),
        ("for (i in (odd - 3):(odd + 1)) s = s + as.double(i == odd)", "1.0"),
    ],
)
def test_a_loop_compares_large_integers_exactly(loop, matches):
    assert printed(f"odd = 9007199254740993; s = 0.0\n{loop}\nprint(s)") == [matches]


def test_a_bad_index_is_reported_as_the_loop_would():
    assert "no row i (6)" in failure("X = seq(1, 5)\nfor (i in 1:9) X[i, 1] = i\nprint(X)").message


@pytest.mark.parametrize(
    "text",
    [
        "for (i in 1:9) r = (r + X) %*% inv(W) / 9",
        "i = 0; while (sum(r) < 1e3 & i < 9) { r = r + rowSums(X ^ 2); i += 1 }",
        "while (sum(r) > 1) r = r - inv(matrix(0, 30, 30)) %*% r / sum(inv(matrix(0, 30, 30)))",
    ],
)
def test_invariant_work_moves_out(text):
    assert fires("invariant-motion", text)


@pytest.mark.parametrize(
    "text",
    [
        "for (i in 1:9) r = r * (X + 1)",
        "for (i in 1:9) { r = r + sum(W); W = W / 2 }",
        "for (i in 1:9) if (sum(r) > 1) r = r + sum(inv(W * 0))",
        "for (i in 1:9) { r = r + sum(exp(X)); start = time(); if (start < 0) stop() }",
    ],
)
def test_other_work_stays(text):
    assert not fires("invariant-motion", text)


def test_work_leaves_a_whole_nest():
    text = "for (i in 1:9) for (j in 1:9) r = r / 2 + det(W)"
    assert opcodes(compiled(text, ["r"], ft.Settings(fusion="never"), **INPUTS)) == [
        "det",
        "/",
        "+",
    ]


def test_an_error_does_not_overtake_the_scripts_own_check():
    text = "A = matrix(0, 2, 2)\nfor (i in 1:3) { if (det(A) == 0) stop('flat'); print(inv(A)) }"
    assert failure(text).message == "flat"


def test_random_numbers_are_drawn_on_each_iteration():
    assert len(set(printed_with(OPTIMIZED, "for (i in 1:3) print(sum(rand(rows=9, cols=9)))"))) == 3
