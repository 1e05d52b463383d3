import numpy as np
import pytest

from foretell.errors import ScriptError
from foretell.ops.values import ListValue, is_sparse
from tests.support.operators import assert_same, csr, matrix, run, run_in_both_formats

A = matrix([[1, 0, 2], [0, 0, np.nan], [4, 0, 0], [0, 5, 0]])
SHAPES = [A, A[:1], A[:, :1].copy(), np.zeros((0, 3)), np.zeros((3, 0))]


@pytest.mark.parametrize("x", SHAPES)
def test_moving_elements(x):
    assert_same(run_in_both_formats("t", x), x.T)
    assert_same(run_in_both_formats("rev", x), x[::-1])
    for shift in (0, 1, -1, 7):
        assert_same(run_in_both_formats("roll", x, shift), np.roll(x, shift, axis=0))


@pytest.mark.parametrize("shape", [(300, 520), (30_000, 3), (3, 30_000)])
def test_transposing_in_tiles(shape):
    x = np.random.default_rng(0).random(shape)
    assert_same(run("t", x), x.T, 0)


def test_a_vector_is_transposed_without_a_copy():
    vector = np.ones((100_000, 1))
    assert np.shares_memory(run("t", vector), vector)


def test_diag():
    assert_same(run_in_both_formats("diag", A[:, :1].copy()), np.diag([1.0, 0, 4, 0]))
    assert_same(run_in_both_formats("diag", A[1:]), matrix([[0], [0], [0]]))
    column = np.arange(1000.0).reshape(-1, 1)
    large = run("diag", column)
    assert is_sparse(large)
    assert_same(run("diag", large), column)


@pytest.mark.parametrize("x", SHAPES)
@pytest.mark.parametrize("diag", [False, True])
@pytest.mark.parametrize("values", [False, True])
def test_triangles(x, diag, values):
    source = x if values else np.ones(x.shape)
    assert_same(run_in_both_formats("lower.tri", x, diag, values), np.tril(source, diag - 1))
    assert_same(run_in_both_formats("upper.tri", x, diag, values), np.triu(source, 1 - diag))


@pytest.mark.parametrize("x", SHAPES)
@pytest.mark.parametrize(("name", "axis"), [("rbind", 0), ("cbind", 1)])
def test_binding_matrices(name, axis, x):
    parts = (x, 2 * x, 0 * x)
    expected = np.concatenate(parts, axis)
    assert_same(run_in_both_formats(name, *parts), expected)
    assert_same(run(name, x, csr(2 * x), 0 * x), expected)
    assert_same(run(name, ListValue(parts)), expected)
    assert_same(run(name, ListValue(parts * 30)), np.concatenate(parts * 30, axis))


def test_strings_are_joined_as_lines():
    assert run("cbind", "a", "b") == "a\nb"


@pytest.mark.parametrize("name", ["rbind", "cbind"])
def test_appending_to_a_list(name):
    pair = ListValue((1, 2))
    assert run(name, pair, "x").items == (1, 2, "x")
    assert run(name, pair, pair).items == (1, 2, pair)
    assert run(name, pair, ListValue((7,))).items == (1, 2, 7)
    assert run(name, pair, ListValue((7,), ("b",))).names is None
    named = run(name, ListValue((1,), ("a",)), ListValue((2,), ("b",)))
    assert (named.items, named.names) == ((1, 2), ("a", "b"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (("t", 1.0), "needs a matrix"),
        (("diag", A), "column vector or a square"),
        (("cbind", A, A[:2]), "same number of rows"),
        (("rbind", A, A, A.T.copy()), "same number of columns"),
        (("rbind", ListValue((A,) * 70 + (A.T.copy(),))), "same number of columns"),
        (("rbind", ListValue((A, 1))), "needs matrices"),
        (("cbind", A, 1), "needs matrices"),
        (("cbind", "a", A), "cannot append"),
        (("cbind", ListValue((1,), ("a",)), 2), "names"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ScriptError, match=message):
        run(*call)
