import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import foretell as ft
from foretell.ir.info import matrix_info
from foretell.kernels.cplan import Layout, Template
from tests.support.scripts import FUSED, compiled, kernels, opcodes, printed_with

LARGE = {"X": matrix_info(10**6, 50), "y": matrix_info(10**6, 1), "w": matrix_info(50, 1)}


def test_an_elementwise_sum_is_one_element_kernel():
    result = compiled("s = sum(log(1 + exp(-X * 2)))", ["s"], **LARGE)
    assert opcodes(result) == ["<fused>"]
    assert kernels(result)[0].template is Template.CELL


def test_a_loss_and_its_gradient_share_one_pass():
    text = "for (i in 1:50) { r = X %*% w - y\nloss = sum(r ^ 2)\nw = t(X) %*% r }"
    (kernel,) = kernels(compiled(text, ["loss", "w"], **LARGE))
    assert (kernel.template, len(kernel.outputs)) == (Template.ROW, 2)


def test_a_total_ends_a_pass_and_cheap_work_waits_for_it():
    first, second = kernels(compiled("Z = exp(X) / sum(abs(X))", ["Z"], **LARGE))
    assert [node.op for node in first.nodes if node.inputs] == ["abs", "sum"]
    assert [node.op for node in second.nodes if node.inputs] == ["exp", "/"]


def test_small_work_is_declined_with_a_reason():
    result = compiled("s = sum(X * 2)", ["s"], X=np.ones((100, 10)))
    assert not kernels(result)
    assert "compiling would cost more" in result.firings[-1].declined


def test_fusion_can_be_forced_or_forbidden():
    assert kernels(compiled("s = sum(X * 2)", ["s"], FUSED, X=np.ones((2, 2))))
    assert not kernels(compiled("s = sum(exp(X) * 2)", ["s"], ft.Settings(fusion="never"), **LARGE))


def test_a_long_chain_is_cut_into_kernels():
    result = compiled("X = X * 2 + 1\n" * 200, ["X"], FUSED, X=np.ones((2, 2)))
    assert 1 < len(kernels(result)) < 30


def test_output_comes_before_a_later_error(capsys):
    text = "Y = X * 2\nprint(sum(Y))\nprint(sum(Y + inv(X)))"
    with pytest.raises(ft.ScriptError, match="singular"):
        ft.compile(text, inputs={"X": np.ones((2, 2))}, settings=FUSED).run()
    assert capsys.readouterr().out == "8.0\n"


def test_a_kernel_takes_an_operand_that_turns_out_sparse():
    text = "if (time() > 0) Y = S else Y = X\nprint(sum(Y * 2 + X))"
    inputs = {"S": sp.eye_array(9, format="csr"), "X": np.ones((9, 9))}
    assert printed_with(FUSED, text, inputs=inputs) == ["99.0"]


def test_a_string_is_not_taken_for_a_number():
    text = "s = ifelse(time() > 0, '3', 3)\nprint(sum(seq(1, 3) * s))"
    with pytest.raises(ft.ScriptError, match=r'needs a number.*\("3"\)'):
        printed_with(FUSED, text)


def operators_of(kernel):
    return [node.op for node in kernel.nodes if node.inputs]


def assert_as_unoptimized(text, outputs, **inputs):
    expected, actual = (
        ft.compile(text, inputs=inputs, outputs=outputs, settings=settings).run()
        for settings in (ft.Settings(optimize=False), ft.Settings(fusion="always", verify=True))
    )
    for name in outputs:
        np.testing.assert_allclose(
            actual[name], expected[name], rtol=1e-11, atol=1e-12, strict=True
        )


def random(rows, cols):
    return np.random.default_rng(rows * cols).normal(size=(rows, cols))


KMEANS = """for (i in 1:20) {
  D = -2 * (X %*% t(C)) + t(rowSums(C ^ 2))
  P = D <= rowMins(D)
  C = (t(P) %*% X) / (t(colSums(P)) + 1)
}"""


def test_skinny_products_share_a_pass_that_stores_no_rows():
    (kernel,) = kernels(compiled(KMEANS, ["C"], X=LARGE["X"], C=matrix_info(10, 50)))
    assert {"%*%t", "t%*%"} < set(operators_of(kernel))
    assert all(kernel.nodes[at].layout is Layout.TOTAL for at in kernel.outputs)
    assert_as_unoptimized(KMEANS, ["C"], X=random(301, 7), C=random(5, 7))


@pytest.mark.parametrize(("use", "times"), [("D == max(D)", 1), ("D / max(D)", 2)])
@pytest.mark.parametrize(("value", "step"), [("exp(X) * 2", "exp"), ("X %*% W", "%*%")])
def test_a_value_that_is_compared_with_itself_is_computed_once(value, step, use, times):
    inputs = {"X": matrix_info(10**7, 3), "W": matrix_info(3, 4)}
    result = compiled(f"D = {value}\nr = {use}", ["r"], FUSED, **inputs)
    assert [x for kernel in kernels(result) for x in operators_of(kernel)].count(step) == times


def test_a_large_product_stays_with_blas():
    inputs = {"X": matrix_info(10**5, 500), "B": matrix_info(500, 500)}
    assert "%*%" in opcodes(compiled("s = sum(exp(X %*% B))", ["s"], **inputs))


def test_an_outer_product_is_never_stored():
    inputs = {"u": matrix_info(10**5, 1), "v": matrix_info(1, 10**4)}
    assert opcodes(compiled("s = sum(exp(u %*% v))", ["s"], **inputs)) == ["<fused>"]


def test_one_matrix_serves_as_a_factor_both_ways():
    text = "A = exp(W / 9)\nZ = abs(abs(X %*% A) %*% t(A)) + abs(A %*% t(A))[1, ]"
    assert_as_unoptimized(text, ["Z"], X=random(37, 16), W=random(16, 24))


@pytest.mark.parametrize("shape", [(1, 1), (9, 1), (1, 7), (67, 3), (67, 40)])
def test_row_indices_pass_over_nan_and_take_the_last_of_equals(shape):
    elements = np.random.default_rng(1).choice([np.nan, -np.inf, np.inf, 0, 1, 1], shape)
    elements[0] = np.nan
    text = "a = rowIndexMax(X * 2)\nb = rowIndexMin(X * 2)"
    assert "rowIndexMax" not in opcodes(compiled(text, ["a", "b"], FUSED, X=elements))
    assert_as_unoptimized(text, ["a", "b"], X=elements)


def test_several_totals_make_a_multi_aggregate():
    (kernel,) = kernels(compiled("a = sum(exp(X))\nb = max(X * 2 + 1)", ["a", "b"], **LARGE))
    assert kernel.template is Template.MULTI_AGGREGATE


@pytest.mark.parametrize("between", ["", "print(s)"])
def test_a_cheap_shared_value_is_computed_twice(between):
    text = f"for (i in 1:9) {{ D = X - i\ns = max(D)\n{between}\nt = sum(abs(D / s))\nprint(t) }}"
    first, second = kernels(compiled(text, [], **LARGE))
    assert operators_of(first)[0] == operators_of(second)[0] == "-"
    assert len(first.outputs) == 1


def test_a_dear_shared_value_is_stored():
    text = "D = tan(X) ^ X\nZ = D / sum(D)"
    first, second = kernels(compiled(text, ["Z"], **LARGE))
    assert (len(first.outputs), operators_of(second)) == (2, ["/"])


def test_a_few_long_rows_are_not_given_to_one_thread():
    text = "for (i in 1:9) { E = tan(X * i)\nprint(sum(E) + max(rowSums(E))) }"
    result = compiled(text, [], ft.Settings(threads=8), X=matrix_info(2, 10**7))
    assert [kernel.template for kernel in kernels(result)] == [Template.CELL]
    assert any("slower than its parts" in (x.declined or "") for x in result.firings)


def test_one_plan_in_many_places_pays_for_one_compile():
    names = [f"X{at}" for at in range(150)]
    text = "\n".join(f"print(sum(exp({name}) * 2 + 1))" for name in names)
    inputs = dict.fromkeys(names, matrix_info(500, 500))
    assert len(kernels(compiled(text, [], **inputs))) == len(names)


STENCIL = """n = nrow(U)
m = ncol(U)
for (i in 1:3) {
  U[2:(n-1), 2:(m-1)] = 0.25 * (U[1:(n-2), 2:(m-1)] + U[3:n, 2:(m-1)]
                                + U[2:(n-1), 1:(m-2)] + U[2:(n-1), 3:m])
}"""


def test_a_stencil_copies_neither_its_operands_nor_its_result():
    found = opcodes(compiled(STENCIL, ["U"], U=matrix_info(4000, 4000)))
    assert found[-6:] == ["<view>"] * 4 + ["<fused>", "<surround>"]


@pytest.mark.parametrize("shape", [(3, 3), (40, 3), (3, 40), (45, 37)])
def test_a_stencil_gives_the_same_elements(shape):
    assert_as_unoptimized(STENCIL, ["U"], U=random(*shape))


@pytest.mark.parametrize(
    "text",
    [
        "U[2:40, ] = U[1:39, ] * 2 + 1",
        "U[, 1:8] = U[, 2:9] - rowSums(U)",
        "U[, 2:9] = abs(U %*% t(U[1:8, ]))",
        "U = U[1, ]\nU[1, 2:9] = U[1, 1:8] * U[1, 2:9]",
        "U = U[, 1]\nU[2:40, ] = U[1:39, ] * U[2:40, ]",
        "for (j in 1:9) U[, j] = exp(U[, j]) * U[, 10 - j] / 9",
        "for (j in 1:7) U = U + sum(abs(U[j:(j + 20), j:(j + 2)])) / 99",
    ],
)
def test_slices_give_the_same_elements(text):
    assert_as_unoptimized(text, ["U"], U=random(40, 9))


def test_a_bad_index_of_a_slice_gives_the_usual_error():
    text = "for (j in 1:4) print(sum(exp(X[, j]) * 2))"
    messages = set()
    for settings in (FUSED, ft.Settings(optimize=False)):
        with pytest.raises(ft.ScriptError, match="has no column j") as caught:
            printed_with(settings, text, inputs={"X": np.ones((5, 3))})
        messages.add(str(caught.value))
    assert len(messages) == 1


def test_an_update_takes_the_memory_of_the_value_that_it_replaces():
    text = "M = X + 1\nwhile (FALSE) {}\nfor (i in 1:4) M = 0.9 * M + X"
    elements = random(2000, 500)
    program = ft.compile(text, inputs={"X": elements}, outputs=["M"], settings=FUSED)
    program.run()
    tracemalloc.start()
    program.run()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.5 * elements.nbytes


def test_an_update_spares_what_another_name_still_holds():
    text = "for (i in 1:3) { X = X * 2 + 1\nif (i == 1) Y = X\nif (i == 2) Z = X[2:9, ] }"
    elements = random(9, 4)
    assert_as_unoptimized(text, ["X", "Y", "Z"], X=elements)
    np.testing.assert_array_equal(elements, random(9, 4))


def test_sparse_labels_do_not_break_a_dense_pass():
    text = "G = t(X) %*% (exp(X %*% B) - Y)"
    inputs = {"X": random(30, 6), "B": random(6, 9), "Y": sp.eye_array(30, 9, format="csr")}
    assert opcodes(compiled(text, ["G"], FUSED, **inputs)) == ["<dense>", "<fused>"]
    assert_as_unoptimized(text, ["G"], **inputs)
