import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import foretell as ft
from foretell import library
from foretell.frontends.scripts import sandbox

START = "n = ifdef($n, 100000)\nX = rand(rows=n, cols=10, seed=1)\n"
HALVING = "e = max(X)\nwhile (e > 0.01) {\n  X = X * 0.5\n  e = max(X)\n}\n"
IN_STEP = """X = read($X); y = read($y)
if (max(abs(X[, 1] - y)) > 0) stop("out of step")
if (nrow(X) < 50 | nrow(X) > 1500 | max(y) < 3000) stop("not a sample")
"""
RECURSIVE = """split = function(Matrix[Double] X) return (Double s) {
  s = sum(X)
  if (s > 200) {
    a = split(removeEmpty(target=X, margin="rows", select=X[, 1] > mean(X[, 1])))
    b = split(removeEmpty(target=X, margin="rows", select=X[, 1] <= mean(X[, 1])))
    s = a + b
  }
}
"""


def line(plan, number):
    return next(x for x in plan["lines"] if x["line"] == number)


@pytest.mark.slow
def test_a_pilot_settles_a_loop_and_says_what_it_ran(explain):
    script = START + HALVING + "print(e)"
    assert explain(script)[1]["forecast"]["seconds"] is None
    plan = explain(script, "--pilot", "n=10000")[1]
    forecast = plan["forecast"]
    assert forecast["seconds_low"] < forecast["seconds"] < forecast["seconds_high"]
    assert (line(plan, 5)["runs"], line(plan, 5)["bytes"]) == (7, 8e6)
    assert "line 4: the loop runs 7 iterations, as in the pilot" in forecast["assumptions"]
    assert sum(x["seconds"] for x in plan["lines"]) + forecast["startup_seconds"] == pytest.approx(
        forecast["seconds"]
    )
    assert "with n=10000" in [x["label"] for x in plan["pilot"]["runs"]]
    assert len(plan["pilot"]["runs"]) == 2
    assert "\npilot: ran with n=" in explain(script, "--pilot", "n=10000", format="text")[1]
    assert "n=10000" in explain(script, "--pilot", "n=10000", format="html")[1]


def test_a_matrix_that_is_sparse_by_measurement_can_be_reported(explain):
    script = "n = ifdef($n, 100000)\nX = rand(rows=n, cols=100, seed=1)\ne = max(X)\n"
    script += "while (e > 0.01) {\n  X = X * (X > 0.999 * e) / 2\n  e = max(X)\n}\nprint(e)"
    assert explain(script, "--pilot", "n=2000")[1]["pilot"]["runs"]


def test_iterations_and_sizes_grow_with_the_job(explain):
    script = START + "K = removeEmpty(target=X, margin='rows', select=X[, 1] < 0.3)\n"
    script += "U = unique(ceil(X[, 2] * 7))\ns = sum(K) + sum(U)\n"
    script += (
        "while (s > 0)\n  s = s - 100 * max(X[1, ] >= 0)\nfor (i in 1:n)\n  s = s + i\nprint(s)"
    )
    plan = explain(script, "--pilot", "n=5000")[1]
    assert line(plan, 3)["bytes"] == pytest.approx(2.4e6, rel=0.1)
    assert [x["rows"] for x in line(plan, 4)["operators"]][-1] == 7
    assert line(plan, 7)["runs"] == pytest.approx(1400, rel=0.15)
    assert line(plan, 9)["runs"] == 100_000


def test_the_iterations_before_a_loop_was_compiled_count_too(explain):
    script = "s = 0; k = 0\nwhile (s < $n) {\n  s = s + 0.5 + sin(k) ^ 2\n  k = k + 1\n}"
    plan = explain(script + "\nprint(k)", "n=500000", "--analyze")[1]
    assert "native loop" in line(plan, 2)["how"]
    assert plan["actual"]["facts"][0]["value"] == pytest.approx(500_000, abs=5)


def test_a_branch_on_the_size_is_not_learned(explain):
    script = START + "if (nrow(X) > 50000)\n  X = cumsum(X)\nelse\n  X = t(X)\nprint(max(X))"
    plan = explain(script, "--pilot", "n=1000")[1]
    assert line(plan, 4)["seconds"] > 0
    assert 6 not in [x["line"] for x in plan["lines"] if x["seconds"]]


def test_a_recursion_on_data_is_extrapolated(explain):
    script = RECURSIVE + START + "print(split(X))"
    assert explain(script, "n=200000")[1]["forecast"]["seconds"] is None
    plan = explain(script, "n=200000", "--pilot", "n=2000")[1]
    assert plan["forecast"]["seconds"]
    assert plan["forecast"]["peak_bytes"] > 16e6
    assert 3000 < line(plan, 2)["runs"] < 80_000
    assert "extrapolated from the pilot" in plan["forecast"]["assumptions"][0]


def test_an_assumption_goes_before_the_pilot(explain):
    plan = explain(START + HALVING + "print(e)", "--pilot", "n=1000", "--assume", "4:trips=70")[1]
    assert line(plan, 5)["runs"] == 70


def test_nothing_is_written_or_printed(explain):
    Path("old.csv").write_text("1\n")
    script = START + "write(X, 'old.csv', format='csv'); write(X, 'new.parquet'); print('ran')\n"
    script += "if (nrow(read('new.parquet')) != n) stop('lost')"
    status, _, errors = explain(script, "--pilot", "n=100", "--lineage")
    assert (status, errors) == (0, "")
    assert (sorted(os.listdir()), Path("old.csv").read_text()) == (["old.csv", "s.dml"], "1\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "is_large"),
    [(f"X.{x}", False) for x in ("csv", "npy", "npz", "parquet", "bin", "mtx")]
    + [("X.csv", True), ("X.npy", True)],
)
def test_files_of_one_height_are_sampled_in_step(explain, monkeypatch, name, is_large):
    if is_large:
        monkeypatch.setattr("foretell.execution.pilots.files._MOST_BYTES_READ_WHOLE", 0)
    X = np.arange(1.0, 4001)[:, None] * [1, 2, 3]
    inputs = {"X": X, "w": np.ones(3)}
    ft.compile(f"write(X, '{name}'); write(w, 'w.csv')", inputs=inputs).run()
    np.savetxt("y.csv", X[:, 0], header="label", comments="")
    script = IN_STEP + "print(sum(X %*% read('w.csv')))"
    status, plan, errors = explain(script, f"X={name}", "y=y.csv", "--pilot")
    assert (status, errors) == (0, "")
    assert "on 10% of the rows" in [x["label"] for x in plan["pilot"]["runs"]]
    assert line(plan, 1)["bytes"] == pytest.approx(X.nbytes, rel=0.1)


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.slow
def test_a_sampled_frame_keeps_its_names_and_its_records(explain, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr("foretell.execution.pilots.files._MOST_BYTES_READ_WHOLE", 0)
    rows = "".join(f'"town\n{k % 30}",{k}\n' for k in range(5000))
    Path("F.csv").write_text("town,size\n" + rows)
    script = 'F = read("F.csv", data_type="frame", header=TRUE, rows=5000, cols=2)\n'
    script += '[X, M] = transformencode(target=F, spec="{dummycode: [town]}")\n'
    script += "if (ncol(X) != 31 | nrow(X) > 2000) stop('wrong')"
    assert explain(script, "--pilot")[::2] == (0, "")


def test_a_smaller_file_sets_the_size(explain):
    for name, rows in {"small.npy": 1000, "large.npy": 50_000}.items():
        np.save(name, np.ones((rows, 4)))
    script = "X = read($X)\ns = sum(X)\nwhile (s > 0)\n  s = s - 40 * max(X[1, ])\nprint(s)"
    plan = explain(script, "X=large.npy", "--pilot", "X=small.npy")[1]
    assert [x["size"] for x in plan["pilot"]["runs"]] == [0.01, 0.02]
    assert line(plan, 4)["runs"] == pytest.approx(5000, rel=0.02)


@pytest.mark.parametrize(
    ("script", "words", "status", "message"),
    [
        (
            "print(sum(X[1:500, ]))",
            ["n=100"],
            1,
            "s.dml:3:12: error: the pilot with n=100 failed: X",
        ),
        ("while (max(X) > 0) X = X + 1", ["n=9", "--time-limit", "0.3"], 1, "within 0.3 s"),
        ("", ["m=100"], 2, "sets m, but the full job does not"),
        ("", ["100"], 2, "100 is not of the form NAME=VALUE"),
        ("", [], 2, "no input whose rows a pilot could sample"),
        ("k = ifdef($k, 2 * n)", ["k=3"], 2, "give its full value too"),
        ("", ["n=9", "--learn-from", "x.json"], 2, "not from both"),
    ],
)
def test_a_pilot_that_cannot_run_says_why(explain, script, words, status, message):
    found, _, errors = explain(START + script, "--pilot", *words)
    assert (found, message in errors) == (status, True), errors


@pytest.mark.slow
def test_a_second_size_may_fail(explain):
    script = START + "if (sum(X > -1) != 1000) stop('no')"
    status, text, _ = explain(script, "--pilot", "n=100", format="text")
    assert (status, "with no second size" in text) == (0, True)


def test_a_kernel_that_cannot_guard_is_refused(explain, monkeypatch):
    monkeypatch.setattr(sandbox, "missing_support", lambda: "it is old")
    status, _, errors = explain(START, "--pilot", "n=9")
    assert (status, "--unguarded" in errors) == (2, True)
    assert explain(START + "write(X, 'X.csv')", "--pilot", "n=9", "--unguarded")[0] == 0
    assert os.listdir() == ["s.dml"]


def test_a_program_samples_its_inputs_or_takes_smaller_ones():
    text = "if (nrow(F) != nrow(X) | ncol(G) != nrow(X)) stop('no')\n" + HALVING + "print(e)"
    X, G = np.ones((5000, 4)), scipy.sparse.eye_array(5000, format="csr")
    inputs = {"X": X, "F": pd.DataFrame({"a": ["x"] * 5000}), "G": G}
    assert "7 iterations, as in the pilot" in str(
        ft.compile(text, inputs=inputs).explain(pilot=True)
    )
    program = ft.compile(HALVING + "print(e)", inputs={"X": ft.placeholder((10**7, 4))})
    assert program.explain(pilot={"X": X}).peak_bytes > 3.2e8
    with pytest.raises(ft.UsageError, match="a pilot needs real data"):
        program.explain(pilot=True)


def test_a_library_function_has_a_pilot():
    X = np.random.default_rng(0).random((3000, 4))
    plan = library.kmeans.explain(X, k=3, runs=1, seed=1, pilot=True)
    assert "in the pilot" in str(plan)
    assert plan.seconds


def test_a_library_functions_checks_get_no_notes(explain):
    np.savetxt("D.csv", np.random.default_rng(0).random((3000, 4)), delimiter=",", fmt="%.4f")
    script = """D = read("D.csv", data_type="frame", header=FALSE)
    spec = "{ids: true, bin: [{id: 1, method: equi-width, numbins: 3}], dummycode: [1]}"
    [X, M] = transformencode(target=D, spec=spec)
    print(sum(lm(X, X[, 4], verbose=FALSE)))"""
    text = explain(script, "--pilot", format="text")[1]
    assert "pilot: ran" in text
    assert "check.dml" not in text


def test_an_earlier_run_teaches_ratios_and_no_sizes(explain):
    for name, rows in {"small.csv": 500, "large.csv": 10_000}.items():
        np.savetxt(name, np.random.default_rng(0).random((rows, 10)), delimiter=",", fmt="%.4f")
    script = "X = read($X)\nK = removeEmpty(target=X, margin='rows', select=X[, 1] < 0.3)\n"
    script += "for (i in 1:nrow(X))\n  print(sum(K[1, ]) * i)"
    Path("run.json").write_text(json.dumps(explain(script, "X=small.csv", "--analyze")[1]))
    plan = explain(script, "X=large.csv", "--learn-from", "run.json")[1]
    assert [line(plan, x)["bytes"] for x in (1, 2)] == pytest.approx([8e5, 2.4e5], rel=0.15)
    assert line(plan, 4)["runs"] == pytest.approx(10_000, rel=0.05)
