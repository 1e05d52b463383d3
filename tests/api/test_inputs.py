import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp

import foretell as ft
from foretell.execution import executable

ENCODE = '[X, M] = transformencode(target=F, spec="{recode: [kind]}")'


def outcome(text, **inputs):
    return ft.compile(text, inputs=inputs, outputs="R").run()["R"]


@pytest.fixture
def compilations(monkeypatch):
    seen, original = [], executable.compile_program

    def counted(*args, **options):
        seen.append(args)
        return original(*args, **options)

    monkeypatch.setattr(executable, "compile_program", counted)
    return seen


@pytest.mark.parametrize(
    "make",
    [
        sp.csr_matrix,
        sp.lil_matrix,
        sp.dok_array,
        pd.DataFrame,
        lambda x: pd.DataFrame(x).astype({0: "Int8", 1: "float32"}),
        lambda x: pa.table({"a": x[:, 0], "b": x[:, 1]}),
        lambda x: ft.asarray(x / 2) * 2,
        np.ndarray.tolist,
    ],
)
def test_whatever_holds_numbers_serves_as_a_matrix(make):
    x = np.array([[1, 0], [2, 3], [0, 4]])
    gram = outcome("R = t(X) %*% X", X=make(x))
    np.testing.assert_array_equal(sp.csr_array(gram).toarray(), x.T @ x)


def test_a_table_with_text_is_a_frame_and_comes_back_as_it_went():
    table = pd.DataFrame({"kind": ["fern", None], "count": pd.array([1, None], "Int64")})
    pd.testing.assert_frame_equal(outcome("R = F", F=table), table)
    assert outcome("R = F", F=pa.table({"kind": ["fern"]})).to_pydict() == {"kind": ["fern"]}


def test_frames_are_arrow_tables_without_pandas(monkeypatch):
    frame = pa.table({"a": [1]})
    monkeypatch.setitem(sys.modules, "pandas", None)
    assert ft.compile("R = as.frame(1)", outputs="R").run()["R"].shape == frame.shape


@pytest.mark.parametrize("kinds", [[7, 9, 7], pd.Categorical(["b", "a", "b"])])
def test_an_encoding_applies_again_after_passing_through_pandas(kinds):
    table = pd.DataFrame({"kind": kinds, "height": [0.5, 1, 2]})
    encoded = ft.compile(ENCODE, inputs={"F": table}, outputs=["X", "M"]).run()
    np.testing.assert_array_equal(encoded["X"], [[1, 0.5], [2, 1], [1, 2]])
    apply = 'R = transformapply(target=F, spec="{recode: [kind]}", meta=M)'
    np.testing.assert_array_equal(outcome(apply, F=table, M=encoded["M"]), encoded["X"])


def test_lists_and_dicts_are_lists_and_share_nothing_with_the_result():
    weights = np.ones((2, 2))
    result = outcome("R = L", L={"weights": weights, "sizes": [1, "two"]})
    assert result["sizes"] == [1, "two"]
    assert not np.shares_memory(result["weights"], weights)


def test_a_scalar_that_changes_compiles_once_more(compilations):
    inputs = {"X": np.ones(3), "k": 0.5, "L": {"n": 1}}
    program = ft.compile("R = sum(X) * k + as.scalar(L['n'])", inputs=inputs, outputs="R")
    found = [program.run(k=k / 2, L={"n": k})["R"] for k in range(1, 9)]
    assert found == [2.5 * k for k in range(1, 9)]
    assert len(compilations) == 2


def test_a_placeholder_is_explained_and_replaced_to_run():
    program = ft.compile("R = sum(X)", inputs={"X": ft.placeholder((10**6, 100))}, outputs="R")
    assert program.explain().peak_bytes > 8e8
    thin = ft.placeholder((10**6, 100), sparsity=0.01)
    assert program.explain(inputs={"X": thin}).peak_bytes < 2e8
    assert program.run(X=np.ones(4)) == {"R": 4}
    with pytest.raises(ft.NoValueError, match="X has no value"):
        program.run()


@pytest.mark.parametrize("make", [np.array, sp.csr_array, pd.DataFrame])
def test_integers_that_would_be_rounded_are_refused(make):
    with pytest.raises(ft.UnsupportedError, match=r"ids holds integers beyond 2\^53"):
        outcome("R = sum(ids)", ids=make([[2**53 + 1]]))


def test_a_placeholder_of_any_real_dtype_is_a_matrix():
    def explained(*shape, dtype):
        return ft.compile(
            "Y = t(X)", inputs={"X": ft.placeholder(shape, dtype)}, outputs="Y"
        ).explain()

    assert "20 x 1,000" in str(explained(1000, 20, dtype="float32"))
    assert "1 x 1,000" in str(explained(1000, dtype="int64"))
    with pytest.raises(ft.UsageError, match="not 3 dimensions of float32"):
        explained(10, 20, 30, dtype="float32")
