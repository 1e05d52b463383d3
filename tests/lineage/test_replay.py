"""Traces give their values back, whatever plan made them."""

import re
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, note, settings
from hypothesis import strategies as st

import foretell as ft
from foretell.api import replay_plans, replaying
from foretell.reports import LineageItem
from foretell.runtime import parfor, parfor_plan
from tests.support.operators import as_dense
from tests.support.programs import ProgramMaker
from tests.support.scripts import compiled, opcodes, printed

ROOT = Path(__file__).parents[2]
NOISY = {
    "loop": """X = rand(rows=30, cols=4); R = sample(9, 4)
        while (sum(R) > 0.1) R = R / 2 + t(X) %*% rand(rows=30, cols=1) * 1e-5""",
    "branch": """R = rand(rows=3, cols=3)
        for (i in 1:9) if (sum(R) > 4.5) R = R * rand(rows=3, cols=3)
          else R[i %% 3 + 1, ] = R[1, ] + i""",
    "recursion": """f = function(int n) return (matrix[double] R, int count) {
          R = rand(rows=2, cols=2); count = 1
          if (n > 0) { [S, count] = f(n - 1); R = R %*% S + count; count = count + 1 } }
        [R, count] = f(4)""",
    "several results": """X = rand(rows=9, cols=3); [values, vectors] = eigen(t(X) %*% X)
        R = vectors %*% diag(values) %*% t(vectors)""",
    "parfor": """R = matrix(0, 6, 2); S = matrix(0, 6, 2)
        parfor (i in 6:1) { R[i, ] = rand(rows=1, cols=2) + i; S += rand(rows=6, cols=2) }
        R = R + S""",
    "parfor with an unused result": """R = matrix(0, 4, 1); U = matrix(0, 4, 1)
        parfor (i in 1:4) { r = rand(); R[i, ] = r; U[i, ] = r + 1; print(sum(U[i, ])) }""",
    "parfor in order": """R = rand(rows=5, cols=1); at = sample(5, 5)
        parfor (i in 1:5, check=0, par=1) R[as.scalar(at[i]), ] = sum(R)""",
    "parfor with an unset result": """R = rand(rows=2, cols=1); c = sum(R) > 2; if (c) U = R
        parfor (i in 1:2) { if (c) U[i, 1] = i; R[i, 1] = R[i, 1] * i }""",
    "nested parfor": """R = matrix(0, 3, 3)
        parfor (i in 1:3) parfor (j in 1:3) if (i != j) R[i, j] = sum(rand())""",
    "eval": """f = function(matrix[double] A, double k) return (matrix[double] B) {
          B = A * k + rand(rows=2, cols=2) }
        name = "f"; if (sum(rand()) > 2) name = "g"
        R = eval(name, list(rand(rows=2, cols=2), 3)); R = R + eval(name, R, sum(R))""",
    "lists and frames": """L = list(a=rand(rows=4, cols=1), b=as.frame(round(rand(rows=4, cols=1))))
        [E, M] = transformencode(target=as.frame(L["b"]), spec="{ids: true, dummycode: [1]}")
        R = cbind(as.matrix(L["a"]), E)""",
    "sizes from data": """X = rand(rows=40, cols=2)
        R = removeEmpty(target=X, margin="rows", select=X[, 1] > 0.5)
        R = R / nrow(R) + time() %% 7""",
    "library": """X = rand(rows=60, cols=3); [C, labels] = kmeans(X=X, k=2, runs=2, max_iter=4)
        R = C %*% lmCG(X=X, y=labels, verbose=FALSE)""",
    "scalar": "R = sum(rand(rows=3, cols=3)) + 1",
    "constant": "R = 2.5",
}


def traced(text, folder, **options):
    path = folder / "R"
    script = f'{text}\nwrite(R, "{path}", format="binary")'
    return ft.compile(script, outputs="R", lineage=True, **options).run()["R"], path


@pytest.fixture
def _threads_always_pay(monkeypatch):
    monkeypatch.setattr(parfor_plan.IterationCost, "pays_for_threads", lambda *_: True)


@pytest.mark.usefixtures("_threads_always_pay")
@pytest.mark.parametrize("name", NOISY)
def test_replay_gives_the_value_of_unseeded_rand(name, tmp_path, monkeypatch):
    value, path = traced(NOISY[name], tmp_path, threads=2)
    np.testing.assert_allclose(ft.replay(path), value, rtol=1e-9)
    monkeypatch.setattr(replay_plans, "_MOST_ITEMS_IN_A_PLAN", 2 if name != "library" else 50)
    np.testing.assert_allclose(ft.replay(path), value, rtol=1e-9)
    monkeypatch.setattr(replaying, "_MOST_ITEMS_PLANNED", 0)
    np.testing.assert_allclose(ft.replay(path), value, rtol=1e-9)


@pytest.mark.parametrize("name", ["loop", "branch", "recursion", "several results", "parfor"])
def test_the_dml_form_computes_the_value(name, tmp_path):
    value, path = traced(NOISY[name], tmp_path)
    text = LineageItem.load(path).to_dml()
    last = re.match(r"\w+", text.splitlines()[-1])[0]
    np.testing.assert_allclose(ft.compile(text, outputs=last).run()[last], value, rtol=1e-9)


@settings(max_examples=settings().max_examples // 4)
@given(seed=st.integers(0, 2**32))
def test_generated_programs_replay_and_have_one_trace_under_every_plan(tmp_path_factory, seed):
    special = seed % 2 == 0
    maker = ProgramMaker(Random(seed), special_values=special, sparse=seed % 3 == 0)
    text = maker.program()
    name, bound = list(maker.outputs.items())[-1]
    note(text := f"{text}R = {name}")
    folder, traces = tmp_path_factory.mktemp("traces"), set()
    plans = [{"fusion": "always"}, {"reuse": True}, {"execution": "streamed", "block_rows": 3}]
    for plan in ({"optimize": False}, plans[seed // 6 % 3]):
        value, path = traced(text, folder, inputs=maker.inputs, strict_math=special, **plan)
        traces.add(Path(f"{path}.lineage").read_text())
    assert len(traces) == 1
    again = ft.replay(path, [x for x in maker.inputs.values() if np.ndim(x)], strict_math=special)
    np.testing.assert_allclose(as_dense(again), as_dense(value), 1e-9, 1e-12 * max(bound, 1))


@pytest.mark.usefixtures("_threads_always_pay")
def test_a_trace_does_not_depend_on_threads_or_back_end(tmp_path, cluster, monkeypatch):
    splits, split = [], parfor.run_in_parallel
    monkeypatch.setattr(
        parfor, "run_in_parallel", lambda *x: splits.append(x[4].workers) or split(*x)
    )
    text = """X = rand(rows=20, cols=3, seed=1); R = matrix(0, 8, 3)
        parfor (i in 1:8) R[i, ] = colSums(t(X) %*% (X * i))"""
    distributed = {"execution": "distributed", "cluster": cluster, "block_rows": 7}
    plans = [{"threads": 1}, {"threads": 2}, {"threads": 4, "reuse": True}, distributed]
    paths = (traced(text, tmp_path, **plan)[1] for plan in plans)
    assert len({Path(f"{path}.lineage").read_text() for path in paths}) == 1
    assert splits == [2, 4]


def test_the_example_replays(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    text = (ROOT / "examples/ridge.dml").read_text() + "\nR = w + rand(rows=nrow(w), cols=1)"
    # Conjugate gradients magnify rounding, so the plans must be the same.
    value, path = traced(text, tmp_path, args={"features": 60}, optimize=False)
    monkeypatch.chdir(tmp_path)
    capsys.readouterr()
    np.testing.assert_array_equal(ft.replay(path, optimize=False), value)
    assert capsys.readouterr().out == ""


def test_a_loop_body_is_stored_once_for_each_path(tmp_path):
    text = (
        "R = rand(rows=2, cols=2)\nfor (i in 1:500) if (i %% 2 == 0) R = exp(-R) else R = t(R) / 2"
    )
    stored = Path(f"{traced(text, tmp_path)[1]}.lineage").read_text()
    assert (stored.count('"exp"'), stored.count('"patch"')) == (1, 3)
    assert len(stored) < 500 * 20


def test_a_plan_without_lineage_has_no_step_for_it():
    text = "R = rand(rows=2, cols=2)\nwrite(R, 'R')"
    assert not any("lineage" in x for x in opcodes(compiled(text)))
    assert "<lineage save>" in opcodes(compiled(text, settings=ft.Settings(lineage=True)))


def test_the_builtin_needs_no_flag():
    lines = printed("X = seq(1, 3)\nY = t(X) * 2\nprint(lineage(Y))")
    assert lines[1:4] == [
        "(1) (I) r' (0)  # <script>:2",
        "(2) (L) 2·SCALAR·INT64·true",
        "(3) (I) * (1) (2)  # Y, <script>:2",
    ]
    assert lines[0].startswith("(0) (C) CP°seq°1·SCALAR·INT64·true°3·SCALAR·INT64·true")


def test_inputs_from_python_must_be_given_unchanged(tmp_path):
    X, table = np.arange(6.0).reshape(3, 2), pd.DataFrame({"a": [1.0, 2, 3]})
    inputs = {"X": X, "F": table}
    value, path = traced("R = X * as.matrix(F[, 1]); names = colnames(F)", tmp_path, inputs=inputs)
    for same in (inputs, [table.copy(), X.copy()]):
        np.testing.assert_array_equal(ft.replay(path, same), value)
    with pytest.raises(ft.ScriptError, match="an array, X, which must be given"):
        ft.replay(path, {"F": table})
    with pytest.raises(ft.UsageError, match="has no input Z; it has F, X"):
        ft.replay(path, {"Z": X})
    X[0, 0] = 1
    with pytest.raises(ft.ScriptError, match="the array X has changed"):
        ft.replay(path, inputs)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sp.csr_array, sp.csc_array])
def test_a_lazy_array_has_a_lineage(form, tmp_path):
    X, v = form(np.random.default_rng(0).random((5, 3))), np.arange(3.0)
    A = ft.asarray(X)
    w = ft.while_loop(lambda w: w.sum() > 0.1, lambda w: A.T @ (A @ w) / 20, ft.asarray(v))
    item = w.lineage()
    assert item == w.lineage(optimize=False) != (w + 1).lineage()
    assert (item.opcode, item.place[0]) == ("/", __file__)
    np.testing.assert_allclose(ft.replay(item).ravel(), w.compute())
    item.save(tmp_path / "w.lineage")
    np.testing.assert_allclose(ft.replay(tmp_path / "w.lineage", [v, X]).ravel(), w.compute())


def test_a_lazy_array_names_its_file_however_often_it_was_read(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((3, 2)))
    x = ft.read(tmp_path / "x.npy")
    assert [float(x.sum()), float(x.max()), float(x.min())] == [6, 1, 1]
    assert str(tmp_path / "x.npy") in (x * 2).lineage().to_dml()
    for name, array in (("matrix.csv", x * 2), ("vector.npy", x.sum(axis=1))):
        ft.write(array, tmp_path / name, settings=ft.Settings(lineage=True))
        assert ft.replay(tmp_path / name).ravel().tolist() == [2] * array.size


@pytest.mark.usefixtures("_threads_always_pay")
def test_a_write_inside_a_parfor_has_a_trace(tmp_path):
    text = """R = matrix(1, 3, 2)
    parfor (i in 1:3) { R[i, ] = R[i, ] + sum(rand()); write(R[i, ], $folder + "/" + i) }"""
    given = {"args": {"folder": tmp_path}, "outputs": "R", "threads": 2}
    rows = ft.compile(text, **given, lineage=True).run()["R"]
    np.testing.assert_array_equal([ft.replay(tmp_path / x)[0] for x in "123"], rows)
