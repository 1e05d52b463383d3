"""A parfor on workers gives what it gives here."""

import json

import pytest
from distributed import Client

import foretell as ft
from tests.support.scripts import REFERENCE, printed_with

SHIPPED = {
    "cells": """
X = rand(rows=300, cols=40, seed=1)
R = matrix(NaN, 20, 3)
parfor (i in 1:19) { R[i, 1] = sum(X[, i] ^ 2); R[i, 3] = -0.0 * i; print("trip " + i) }
print(toString(R))""",
    "sums": """
S = matrix(1, 3, 3)
parfor (i in seq(10, 1, -0.5)) S += matrix(i, 3, 3)
print(toString(S))""",
    "lists": """
L = list(1, 2, 3, "last")
parfor (i in 1:3) L[i] = list(matrix(i, 2, 2))
print(sum(as.matrix(L[3])) + " " + as.scalar(L[4]))""",
    "calls-and-unknown-sizes": """
f = function(matrix[double] A, int n) return (double s) {
  s = 0
  while (s < n) s = s + sum(removeEmpty(target=A * (A > 0.5), margin="rows")[1, ])
  if (n > 1) s = s + f(A, n - 1)
}
A = rand(rows=30, cols=2, seed=3)
R = matrix(0, 6, 2)
parfor (i in 1:6) parfor (j in 1:2) R[i, j] = f(A[1:(10 + i), ], i + j)
print(toString(R))""",
}
KEPT_HERE = """
g = function(double x) return (double y) { y = 2 * x }
R = matrix(0, 4, 1)
name = ifelse(sum(R) == 0, "g", "h")
parfor (i in 1:4) R[i, 1] = sum(eval(name, list(i)))
print(toString(R))"""
FAILING = """
parfor (i in 1:20) {
  print(i)
  if (i == 7 | i == 15) stop("at " + i)
}"""


@pytest.fixture
def loops_run(cluster):
    """Tells whether any worker has run iterations since the test began."""

    def count():
        from foretell.execution.remote_loops import _body

        return sum(_body.cache_info()[:2])

    with Client(cluster, set_as_default=False) as client:
        before = client.run(count)
        yield lambda: client.run(count) != before


@pytest.mark.parametrize("text", SHIPPED.values(), ids=SHIPPED)
def test_iterations_run_on_workers(text, cluster, loops_run):
    there = ft.Settings(execution="distributed", cluster=cluster)
    assert printed_with(there, text) == printed_with(REFERENCE, text)
    assert loops_run()


@pytest.mark.parametrize(
    ("text", "execution"), [(KEPT_HERE, "distributed"), (SHIPPED["cells"], "hybrid")]
)
def test_eval_and_short_loops_stay_here(text, execution, cluster, loops_run):
    there = ft.Settings(execution=execution, cluster=cluster)
    assert printed_with(there, text) == printed_with(REFERENCE, text)
    assert not loops_run()


def test_the_first_error_ends_the_output(cluster, loops_run, capsys):
    seen = []
    for settings in (REFERENCE, ft.Settings(execution="distributed", cluster=cluster)):
        with pytest.raises(ft.ScriptError, match="at 7") as caught:
            ft.compile(FAILING, settings=settings).run()
        seen.append((str(caught.value), capsys.readouterr().out))
    assert seen[0] == seen[1]
    assert loops_run()


@pytest.mark.parametrize(("text", "is_shipped"), [(SHIPPED["cells"], True), (KEPT_HERE, False)])
def test_explain_foresees_where_it_runs(text, is_shipped, cluster):
    report = str(ft.compile(text, execution="distributed", cluster=cluster).explain())
    assert ("parfor), " in report) == is_shipped


def test_analyze_measures_each_line(cluster):
    program = ft.compile(SHIPPED["cells"], execution="distributed", cluster=cluster)
    lines = json.loads(program.explain(analyze=True).to_json())["lines"]
    (line,) = (x for x in lines if x["line"] == 4)
    assert line["actual"]["seconds"] > 0
    assert max(x["actual"]["calls"] for x in line["operators"]) == 19
