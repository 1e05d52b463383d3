import re

import pytest

import foretell as ft

SCRIPT = """half = function(matrix[double] A) return (matrix[double] B) { B = A[1:10, ] }
X = rand(rows=20000, cols=100, seed=1)
G = t(X) %*% X
if (sum(G) > 0) {
  print(sum(exp(X) * X) + "\x1b[2J")
}
print(half(X))
"""


def report(level):
    settings = ft.Settings(fusion="always", threads=2, disable={"inlining"})
    return str(ft.compile(SCRIPT, settings=settings).explain(level))


def test_the_plan_leads_with_the_answer_and_quotes_source_lines():
    first, _, headings, *rows = report("plan").splitlines()
    assert re.match(r"<script>.*: about ", first)
    assert re.search(r"MB at peak.*, all local", first)
    assert headings.split() == ["line", "code", "runs", "time", "memory", "how"]
    assert any(row.split()[:2] == ["2", "X"] and "16 MB" in row for row in rows)
    assert any("≤ 1" in row and "fused over elements of 20,000 x 100" in row for row in rows)


def test_hops_show_sizes_and_structure():
    text = report("hops")
    assert "dg(rand) [20000,100,-1," in text
    assert "----IF (lines 4-6)" in text
    assert "------MAIN PROGRAM\n--------half\n" in text


def test_runtime_shows_instructions_and_releases():
    text = report("runtime")
    assert "CP rightIndex A.MATRIX.FP64 1 10 - - " in text
    assert "CP rmvar A" in text


def test_codegen_shows_each_kernel_and_its_call():
    text = report("codegen")
    (name,) = re.findall(r"CPLAN: SPOOF CELL (kernel\d+) \[<script>:5\]", text)
    assert "u(exp) (0) [rows x 1]  # exp(X)" in text
    assert "x double>" in text
    assert f"CP spoof LLVM {name} X.MATRIX.FP64" in text


@pytest.mark.parametrize("level", ["plan", "hops", "runtime", "codegen"])
def test_control_characters_do_not_reach_the_terminal(level):
    assert "\x1b" not in report(level)
