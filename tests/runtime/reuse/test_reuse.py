import json
from importlib.resources import files

import jsonschema
import numpy as np
import pyarrow as pa
import pytest

import foretell as ft
from foretell.cli.commands import run_command
from foretell.runtime.reuse import memo
from foretell.runtime.reuse.cache import CACHE, Cache, Entry
from tests.support.scripts import printed_with

SCHEMA = json.loads(files("foretell.reports").joinpath("json_plan.schema.json").read_text())
RANDOM = np.random.default_rng(0)
DATA = {"X": RANDOM.random((40, 5)), "y": RANDOM.random((40, 1))}
GRID = "s = 0\nfor (i in 1:4) s = s + sum(lmDS(X=X, y=y, reg=i %% 2 + 1, verbose=FALSE))"


def reused(text, **settings):
    """How often each thing came from the cache."""
    program = ft.compile(text, inputs=DATA, outputs="s", reuse=True, **settings)
    plan = json.loads(program.explain(analyze=True).to_json())
    jsonschema.validate(plan, SCHEMA)
    expected = ft.compile(text, inputs=DATA, outputs="s", optimize=False).run()["s"]
    np.testing.assert_allclose(program.run()["s"], expected)
    return {(x["kind"], x["code"]): x["times"] for x in plan["actual"]["reused"]}


@pytest.mark.parametrize("fusion", ["always", "never"])
def test_a_search_reuses_calls_and_what_they_share(fusion):
    found = reused(GRID, fusion=fusion)
    assert sum(n for (kind, code), n in found.items() if kind == "call" and "lmDS" in code) == 2
    assert any(kind == "result" and "t(X) %*%" in code for kind, code in found)


def test_stepwise_regression_multiplies_only_the_new_columns():
    text = """C = y; s = 0
    for (round in 1:3) {
      for (j in round:5) { J = cbind(C, X[, j]); s = s + sum(t(J) %*% J) }
      C = cbind(C, X[, round])
    }"""
    # Of three products for each of 12 models, the first round has 11 to do, and each later model
    # extends one of the round before.
    assert reused(text)["parts", "t(J) %*% J"] == 3 * 12 - 11


def test_cross_validation_multiplies_each_fold_once():
    text = """folds = list(X[1:10, ], X[11:20, ], X[21:30, ], X[31:40, ]); s = 0
    for (k in 1:4) { [rest, one] = remove(folds, k); J = rbind(rest); s = s + sum(t(J) %*% J) }"""
    assert reused(text)["parts", "t(J) %*% J"] == 4 * 3 - 4


def test_the_reports_say_what_was_saved(tmp_path, capsys):
    plan = ft.compile(GRID, inputs=DATA, outputs="s", reuse=True).explain(analyze=True)
    assert "; reuse saved " in str(plan)
    assert "reused   line 2: the call lmDS(" in str(plan)
    assert "nothing is reused" in str(plan)
    assert "the call lmDS(" in plan.to_html()
    script = f"X = rand(rows=40, cols=5); y = X[, 1]; {GRID}; print(s)"
    assert run_command(["-s", script, "-lineage", "reuse_hybrid", "-stats"]) == 0
    assert "Time saved by reuse:" in capsys.readouterr().out


def test_jit_and_lazy_arrays_reuse_across_calls_and_see_changes(monkeypatch):
    hits, get = [], CACHE.get
    monkeypatch.setattr(CACHE, "get", lambda key: hits.append(get(key)) or hits[-1])
    X, captured = DATA["X"].copy(), RANDOM.random((5, 5))
    ridge = lambda X, reg: np.linalg.solve(X.T @ X + reg * np.eye(5), captured)  # noqa: E731
    jitted = ft.jit(ridge, reuse=True, fusion="always")
    for reg in (1.0, 2.0, 2.0, 3.0):
        for result in (jitted(X, reg), ridge(ft.asarray(X), reg).compute(reuse=True)):
            np.testing.assert_allclose(result, ridge(X, reg))
            result[:] = 0
        X[0, 0] += reg == 2.0
    assert sum(map(bool, hits)) >= 4


def test_nothing_in_the_cache_shares_the_callers_memory():
    column = np.arange(50.0)
    program = ft.compile(
        "G = F[1:30, ]; V = X[1:30, ]",
        inputs={"F": pa.table({"a": column}), "X": column},
        outputs=["G", "V"],
        reuse=True,
    )
    program.run()
    same = column.copy()
    column[:] = -1
    again = program.run(F=pa.table({"a": same}), X=same)
    assert again["G"].column(0).to_pylist() == again["V"].ravel().tolist() == list(range(30))


def test_a_function_is_not_taken_for_one_of_another_program():
    text = "f = function(int n) return (double r) { r = $k; if (n > 0) r = f(n - 1) }\nprint(f(1))"
    reusing = ft.Settings(reuse=True)
    assert [printed_with(reusing, text, args={"k": k}) for k in (1.0, 2.0)] == [["1.0"], ["2.0"]]


def test_mismatched_parts_give_the_usual_error():
    text = "n = as.integer(sum(y > 2)) + 3\nJ = cbind(X, y)\nprint(sum(exp(J %*% matrix(1, n, 1))))"
    errors = []
    for reuse in (False, True):
        with pytest.raises(ft.ScriptError, match="cannot multiply") as caught:
            ft.compile(text, inputs=DATA, reuse=reuse).run()
        errors.append(str(caught.value))
    assert errors[0] == errors[1]


def test_a_parfor_stays_beside_the_cache_and_the_trace(cluster, tmp_path):
    text = "R = matrix(0, 4, 1)\nparfor (i in 1:4) R[i, 1] = i * sum(X)\nwrite(R, $out)"
    expected = np.arange(1, 5)[:, None] * DATA["X"].sum()
    given = {"args": {"out": tmp_path / "R.npy"}, "inputs": DATA, "outputs": "R"}
    for mode in ({"reuse": True}, {"lineage": True}):
        program = ft.compile(text, **given, execution="distributed", cluster=cluster, **mode)
        np.testing.assert_allclose(program.run()["R"], expected)
    np.testing.assert_allclose(ft.replay(tmp_path / "R.npy", [DATA["X"]]), expected)


def test_the_cache_keeps_to_a_quarter_of_the_budget():
    text = "s = 0\nfor (i in 1:60) s = s + median(rand(rows=1000, cols=250, seed=i)[, 1])"
    ft.compile(text, outputs="s", reuse=True, memory="300MB").run()
    assert 30e6 < CACHE.bytes <= 75e6


def test_what_is_cheap_for_its_size_is_kept_only_once_it_repeats(monkeypatch):
    monkeypatch.setattr(memo, "BYTES_A_SECOND_AT_FIRST", 0.0)
    program = ft.compile("s = rev(X)", inputs={"X": RANDOM.random((9, 9))}, outputs="s", reuse=True)
    sizes = [(program.run(), CACHE.bytes)[1] for _ in range(3)]
    assert 0 == sizes[0] < sizes[1] == sizes[2]


def test_eviction_goes_by_seconds_for_each_byte():
    cache = Cache()
    entries = {"dear": (4e6, 8.0), "large": (4e6, 0.1), "small": (1e3, 0.01), "new": (4e6, 1.0)}
    for key, (size, seconds) in entries.items():
        cache.put(key, Entry([], None, size, seconds), 1e7)
    assert [key for key in entries if cache.get(key)] == ["dear", "small", "new"]


def test_a_file_that_changes_through_a_memory_map_is_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr("foretell.lineage.fingerprints._SETTLED_AFTER_NANOSECONDS", -1e12)
    elements = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float64, (2, 2))
    args = {"x": f"file://{tmp_path}/x.npy"}
    program = ft.compile("s = sum(read($x))", args=args, outputs="s", reuse=True)
    for value in (1, 2, 3, 1):
        elements[:] = value
        assert program.run()["s"] == 4 * value


def test_a_parfor_fills_in_a_list(monkeypatch):
    monkeypatch.setattr("foretell.runtime.parfor_plan._SMALLEST_UNSIZED_BYTES", 0)
    monkeypatch.setattr("foretell.runtime.parfor_plan.IterationCost.pays_for_threads", lambda *_: 1)
    text = """L = list()
    for (i in 1:16) L = append(L, X)
    parfor (i in 1:16) L[i] = list(cumsum(rand(rows=20000, cols=5, seed=i))[1:40, ] + X)
    s = rbind(L)"""
    given = {"inputs": DATA, "outputs": "s", "threads": 2}
    expected, program = ft.compile(text, **given).run()["s"], ft.compile(text, **given, reuse=True)
    for _ in range(2):
        np.testing.assert_array_equal(program.run()["s"], expected)


def test_a_frame_in_the_cache_shares_nothing_with_an_output(monkeypatch):
    offer = memo.Memo.offer
    only_frames = lambda self, key, x, *rest: type(x[0]) is pa.Table and offer(self, key, x, *rest)  # noqa: E731
    monkeypatch.setattr(memo.Memo, "offer", only_frames)
    program = ft.compile("M = seq(1, 50); F = as.frame(M)", outputs=["M", "F"], reuse=True)
    program.run()["M"][:] = 0
    assert program.run()["F"].iloc[:, 0].tolist() == list(range(1, 51))


@pytest.mark.parametrize("seed", [-1, -1.0, -1.25])
def test_any_spelling_of_no_seed_draws_afresh(seed):
    text = """f = function(int n, double seed) return (double r) {
      r = sum(rand(seed=seed)); if (n > 0) r = f(n - 1, seed) }
    same = f(1, s) == f(1, s)"""
    assert not ft.compile(text, inputs={"s": seed}, outputs="same", reuse=True).run()["same"]
