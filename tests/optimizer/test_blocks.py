import numpy as np
import pytest

import foretell as ft
from foretell.ir.info import matrix_info
from foretell.runtime.instructions import CodeBlock, instructions_of
from tests.support.scripts import FUSED, compiled, failure, fired, kernels, printed, printed_with

SIGMOID = (
    "sigmoid = function(matrix[double] Z) return (matrix[double] P) { P = 1 / (1 + exp(-Z)) }\n"
)


def test_a_kernel_reaches_through_an_inlined_call():
    result = compiled(SIGMOID + "s = sum(sigmoid(X * 2) * X)", ["s"], X=matrix_info(10**6, 99))
    assert (len(kernels(result)), result.plan.functions) == (1, {})


@pytest.mark.parametrize(
    "body",
    [
        "r = 1; if (n > 1) r = f(n - 1)",
        "if (n == 1) kept = 5; r = as.integer(exists(kept))",
    ],
    ids=["recursion", "a local that may be unassigned"],
)
def test_what_is_not_inlined(body):
    text = f"f = function(int n) return (int r) {{ {body} }}\nfor (i in 1:2) print(f(i))"
    assert "inlining" not in fired(compiled(text))
    assert printed(text)[0] == "1"


def test_inlined_locals_and_swapped_results_stay_apart():
    text = """
    swap = function(int a, int b) return (int b, int a) { t = a; while (a < 0) a = a + 1 }
    t = 7; a = 1; b = 2
    for (i in 1:3) [a, b] = swap(a, b)
    print(a + " " + b + " " + t)"""
    assert "inlining" in fired(compiled(text))
    assert printed(text) == ["2 1 7"]


def test_an_inlined_error_keeps_its_call_stack():
    text = """check = function(double x) { if (x > 1) stop("too large") }
twice = function(double x) { check(2 * x) }
for (i in 0:1) twice(i)"""
    assert str(failure(text)).splitlines()[-2:] == [
        "  in check(), called from <script>:2:30",
        "  in twice(), called from <script>:3:16",
    ]


def test_a_slice_of_constant_length_has_a_known_size():
    text = "for (i in 0:9) { first = i %% 3 * 32 + 1; print(sum(X[first:(first + 31), ] ^ 2)) }"
    plan = compiled(text, settings=ft.Settings(fusion="never"), X=np.ones((96, 4))).plan
    assert [x.results[0].info.shape for x in instructions_of(plan) if x.opcode == "<index>"] == [
        (32, 4)
    ]
    assert not any(block.recompile for block in plan.blocks() if isinstance(block, CodeBlock))


BATCHES = """
for (first in seq(1, 10, 4)) {
  print(first)
  B = X[first:min(10, first + 3), ]
  X = X + sum(B * B) / 100
  print(nrow(B) + " " + sum(X))
}"""


def test_batches_of_varying_length_are_planned_by_shape():
    X = np.arange(20.0).reshape(10, 2)
    blocks = [x for x in compiled(BATCHES, X=X).plan.blocks() if isinstance(x, CodeBlock)]
    assert [(len(x.recompile.sized), x.recompile.valued) for x in blocks if x.recompile] == [
        (1, ())
    ]
    assert (
        printed_with(FUSED, BATCHES, inputs={"X": X})[:2] == printed(BATCHES, inputs={"X": X})[:2]
    )


def test_a_split_does_not_let_a_print_overtake_an_error(capsys):
    text = """
    y = solve(matrix(1, 2, 2), v)
    print("solved")
    Z = removeEmpty(target=v, margin="rows")
    r = sum(Z * Z) + sum(y)"""
    with pytest.raises(ft.ScriptError, match="singular"):
        ft.compile(text, inputs={"v": np.ones((2, 1))}, outputs=["r", "y"]).run()
    assert capsys.readouterr().out == ""
