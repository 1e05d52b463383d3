import json
import re
import shutil
import subprocess

import numpy as np
import pytest

import foretell as ft
from foretell.reports.plan_graph.dot import dot_report

AWKWARD = r'''"\"}\\N <b>&lt;|\\"'''
SCRIPT = f"""twice = function(matrix[double] A) return (matrix[double] B) {{ B = A * 2 }}
w = exp(X)
while (sum(w) < 1000) {{
  w = w + X
}}
if (max(X) > 0) w = sqrt(w)
Y = twice(t(w))
print({AWKWARD} + sum(Y))
"""


@pytest.fixture(scope="module")
def view():
    settings = ft.Settings(fusion="never", disable={"inlining"})
    return ft.compile(SCRIPT, inputs={"X": np.ones((3, 2))}, outputs=["Y"], settings=settings).view


def node(view, code):
    (number,) = [x.id for x in view.runtime.instructions if x.source.code == code]
    return f"i{number}"


def producers(view, code):
    return set(re.findall(rf"(i\d+) -> {node(view, code)}\b(?!.*back)", dot_report(view)))


def test_values_flow_through_variables_loops_and_branches(view):
    start, step, root = (node(view, x) for x in ("exp(X)", "w + X", "sqrt(w)"))
    assert producers(view, "sqrt(w)") == {start, step}
    assert producers(view, "t(w)") == {start, step, root}
    next_iteration = f'{node(view, "sum(w)")} -> {step} [label=" w", style="dashed", dir="back"];'
    assert next_iteration in dot_report(view)


def test_clusters_shapes_and_lines(view):
    text = dot_report(view)
    for label in ("MAIN PROGRAM", "FUNCTION twice", "WHILE (lines 3-5)", "IF (lines 6-6)"):
        assert f'label="{label}";' in text
    assert r"line 7: t(w)\n2 x 3 matrix" in text


def test_heat(view):
    first, second = view.runtime.instructions[:2]
    text = dot_report(view, {first.id: 2.0, second.id: 0.0})
    assert re.search(rf'i{first.id} .*2.0 s", fillcolor="#f46d43"', text)
    assert re.search(rf'i{second.id} .*fillcolor="#ffffff"', text)
    assert "#ffffff" in dot_report(view, {first.id: 0.0})


@pytest.mark.skipif(shutil.which("dot") is None, reason="needs Graphviz")
def test_graphviz_draws_the_users_text_as_it_is(view):
    done = subprocess.run(
        ["dot", "-Tjson"], input=dot_report(view), capture_output=True, text=True, check=True
    )
    assert not done.stderr
    objects = json.loads(done.stdout)["objects"]
    drawn = [step.get("text") for x in objects for step in x.get("_ldraw_", ())]
    assert f"line 8: {AWKWARD} + sum(Y)" in drawn
