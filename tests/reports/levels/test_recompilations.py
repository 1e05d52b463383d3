import re

import pytest

import foretell as ft
from foretell.planner import plan_cache

FILTERED = """X = matrix(1, 600, 500)
K = removeEmpty(target=X, margin="rows")
print(sum(exp(K) * K))
"""


def explained(text, level="recompile_runtime", fusion="always"):
    """The first plan, and the fragments."""
    program = ft.compile(text, settings=ft.Settings(fusion=fusion))
    first, *fragments = str(program.explain(level)).split("EXPLAIN RECOMPILE\n")
    return first, fragments


def test_a_fragment_has_its_cause_its_lines_and_the_real_sizes():
    first, (fragment,) = explained(FILTERED, "recompile_hops")
    assert "[-1,500,-1,-1]" in first
    cause, header, read, *_ = fragment.split("\n")
    assert cause == "# cause: _part1 became known: 600 x 500 matrix"
    assert header == "GENERIC (lines 3-3):"
    assert re.match(r"--\(\d+\) TRead _part1 \[600,500,", read)


def test_a_new_kernel_takes_the_id_of_the_step_whose_value_it_gives():
    first, (fragment,) = explained(FILTERED.replace("rows", "cols"))
    (before,) = re.findall(r"CP (?:uak\+|spoof) .*# \((\d+)\)", first)
    assert re.findall(r"CP spoof .*# \((\d+)\)", fragment) == [before]


@pytest.mark.parametrize(
    ("level", "has_code"), [("recompile_runtime", False), ("codegen_recompile", True)]
)
def test_kernels_are_shown_at_the_codegen_level(level, has_code):
    _, (fragment,) = explained(FILTERED, level)
    assert "--CP spoof LLVM kernel" in fragment
    assert ("CPLAN: SPOOF" in fragment) == ("define void" in fragment) == has_code


def test_a_size_that_changes():
    text = "X = matrix(1, 2, 3)\nfor (i in 1:2) { X = rbind(X, X); print(sum(X * i)) }"
    assert "# cause: X changed from 2 x 3 matrix to 4 x 3 matrix\n" in explained(text)[1][-1]


def test_a_loop_that_outlasts_its_guess(monkeypatch):
    monkeypatch.setattr(plan_cache, "_SECONDS_BEFORE_REVIEW", 0)
    text = """X = rand(rows=400, cols=300, seed=1)
    s = 0.0
    while (s < 100) { X = X * 0.5 + 0.5; s = s + mean(X * X) }
    print(s)"""
    _, (fragment, *_) = explained(text, fusion="never")
    assert re.match(r"# cause: the loop ran longer than assumed: after \d+ runs", fragment)


def test_functions_linked_by_eval_report_with_ids_of_their_own():
    text = """f = function(matrix[double] A) return (double s) { s = sum(exp(A) * A) }
    print(eval(ifelse(time() > 0, "f", "g"), matrix(1, 600, 500)))"""
    first, fragments = explained(text)
    (linked,) = [x for x in fragments if "spoof" in x]
    assert "line 1\n" in linked
    assert set(re.findall(r"# \(\d+\)", first)).isdisjoint(re.findall(r"# \(\d+\)", linked))
