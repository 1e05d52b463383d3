"""Under a budget smaller than the data, each construct gives the answer that it gives in memory."""

from importlib import import_module

import numpy as np
import pytest

import foretell as ft
from tests.support.processes import foretell

BUDGET = 110_000_000
ROWS = 120_000
SCRIPTS = {
    "function": """
f = function(matrix[double] A, int k) return (matrix[double] B) {
  B = A
  while (k > 0) { B = B * B + 1; k = k - 1 }
}
print(sum(f(X[1:10, ], 1)))
print(sum(f(X, 1)))""",
    "branch-and-list": """
if (sum(X) > 0) Y = X * 2 else Y = X[1:5, ]
L = list(a=X, b=Y)
while (FALSE) {}
print(sum(as.matrix(L["a"]) * as.matrix(L["b"])))""",
    "eval": """
g = function(matrix[double] A) return (matrix[double] B) { B = A + 1 }
name = ifelse(sum(X) > 0, "g", "h")
print(sum(eval(name, X)))""",
    "parfor": """
r = matrix(0, 2, 1)
parfor (i in 1:2) r[i, 1] = max(X / i)
print(sum(r))""",
    "remove-empty": """
Y = removeEmpty(target=X, margin="rows", select=X[, 1] > 0.05)
print(sum(Y * Y))""",
    "lm": "print(sum(lm(X=X[, 2:100], y=X[, 1], verbose=FALSE)))",
    "kmeans": "[C, Y] = kmeans(X=X, k=2, runs=1, max_iter=1, seed=1)\nprint(sum(C))",
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("placed") / "X.npy"
    np.save(path, np.random.default_rng(0).random((ROWS, 100)))
    yield path
    path.unlink()


def check(text, folder, capsys):
    script = folder / "job.dml"
    script.write_text(text)
    ft.compile(text, threads=1).run()
    expected = [float(line) for line in capsys.readouterr().out.split()]
    limited = foretell("run", script, "--memory", BUDGET, "--threads", 1)
    assert limited.numbers == pytest.approx(expected, rel=1e-8)
    assert limited.peak_bytes <= BUDGET


@pytest.mark.slow
@pytest.mark.parametrize("name", SCRIPTS)
def test_the_answer_and_the_budget_hold(name, data, tmp_path, capsys):
    check(f'X = read("{data}")\n{SCRIPTS[name]}', tmp_path, capsys)


def test_a_csv_without_metadata_is_placed_once_its_size_is_known(tmp_path, capsys):
    import_module("llvmlite.binding")  # as after an earlier run, whose memory is not this one's
    path = tmp_path / "X.csv"
    path.write_text((",".join("1234567890" * 10) + "\n") * ROWS)
    text = f'X = read("{path}", format="csv")\nprint(sum(X * X))'
    plan = ft.compile(text, memory=BUDGET, threads=1).explain("recompile_runtime")
    assert float(capsys.readouterr().err.split()[-1]) == ROWS * 2850
    assert "OOC" in str(plan).partition("EXPLAIN RECOMPILE")[2]


def test_numpy_code_streams_its_large_intermediate():
    def features(X, W):
        H = np.tanh(X @ W)
        return H.T @ H

    chance = np.random.default_rng(0)
    X, W = chance.random((100_000, 4)), chance.random((4, 100))
    limited = ft.jit(features, settings=ft.Settings(memory=BUDGET, threads=1))
    assert "streamed" in str(limited.explain(X, W)).splitlines()[0]
    np.testing.assert_allclose(limited(X, W), features(X, W))


def test_an_output_that_cannot_fit_is_not_blamed_on_its_operator():
    program = ft.compile("Y = rand(rows=2e5, cols=100)", outputs=["Y"], memory=BUDGET)
    with pytest.raises(ft.ScriptError, match=r"needs 16\d\.\d MB.*an output must fit in memory"):
        program.run()
