import numpy as np
import pytest
import scipy.sparse as sp

import foretell as ft
from foretell.ir.info import matrix_info
from foretell.kernels.cplan import Template
from foretell.runtime.instructions import instructions_of
from tests.support.operators import as_dense
from tests.support.scripts import FUSED, REFERENCE, compiled, kernels, opcodes
from tests.support.seeds import seeds
from tests.support.sparse_programs import SparseProgram, operands

N, M = 200_000, 50_000
LARGE = {
    "X": matrix_info(N, M, nnz=10**7, sparse=True),
    "Y": matrix_info(N, M, nnz=10**7, sparse=True),
    "U": matrix_info(N, 10),
    "V": matrix_info(M, 10),
    "H": matrix_info(10, M),
    "y": matrix_info(N, 1),
    "w": matrix_info(M, 1),
}
SMALL = operands(np.random.default_rng(1), 30, 20, 3)


def sparse_kernels(result):
    return [cplan for cplan in kernels(result) if cplan.sparse]


def largest_value(result):
    return max(x.info.bytes for step in instructions_of(result.plan) for x in step.results)


def run(text, inputs, settings, outputs=("Z",)):
    return ft.compile(text, inputs=inputs, outputs=outputs, settings=settings).run()


def assert_agrees(text, inputs, outputs=("Z",), settings=FUSED):
    expected, actual = (run(text, inputs, x, outputs) for x in (REFERENCE, settings))
    for name in outputs:
        wanted = as_dense(expected[name])
        scale = np.abs(np.nan_to_num(wanted, posinf=0, neginf=0)).max(initial=1)
        np.testing.assert_allclose(
            as_dense(actual[name]), wanted, rtol=1e-9, atol=1e-10 * scale, strict=True
        )


@pytest.mark.slow
@pytest.mark.parametrize("low_rank", [False, True], ids=["plain", "low-rank"])
@pytest.mark.parametrize("seed", seeds(100))
def test_generated_programs_agree_with_the_reference(low_rank, seed):
    program = SparseProgram(seed, low_rank=low_rank)
    assert_agrees(program.text, program.inputs, program.outputs)


@pytest.mark.parametrize(
    "expression",
    [
        "sum(X * log(U %*% t(V) + 1e-8))",
        "X / (U %*% H)",
        "t(U) %*% (X / (U %*% H + 1e-8))",
        "(X / (U %*% H + 1e-8)) %*% t(H)",
        "t(X * (1 / (U %*% t(V) + 1))) %*% U",
        "((X != 0) * (U %*% t(V) - X)) %*% V",
        "rowSums(Y * (X - U %*% H) ^ 2)",
        "colSums(X * log(X / (U %*% H)))",
        "sum(X * exp(-(y + t(w) - 2 * U %*% t(V))))",
        "sum(((X != 0) * (y %*% t(w)) - X) ^ 2)",
    ],
)
def test_a_masked_product_is_never_made(expression):
    result = compiled(f"Z = {expression}", ["Z"], **LARGE)
    assert [cplan.template for cplan in sparse_kernels(result)] == [Template.OUTER]
    assert largest_value(result) < 2 * LARGE["X"].bytes


def test_a_shared_product_is_never_made():
    text = """
    P = U %*% t(V)
    R = (X != 0) * (P - X)
    loss = sum(R ^ 2)
    GU = R %*% V
    GV = t(R) %*% U
    other = sum(Y * log(P / loss))
    """
    result = compiled(text, ["loss", "GU", "GV", "other"], **LARGE)
    assert [len(cplan.outputs) for cplan in sparse_kernels(result)] == [3, 1]
    assert largest_value(result) == LARGE["U"].bytes


@pytest.mark.parametrize(
    ("expression", "template"),
    [
        ("0.85 * (X %*% w) + 0.1", Template.ROW),
        ("t(X) %*% (y * (X %*% w) - y)", Template.ROW),
        ("t(X) %*% (1 / (1 + exp(-(X %*% w))) - y)", Template.ROW),
        ("t(U) %*% X", Template.ROW),
        ("sqrt(abs(X)) * y", Template.CELL),
        ("sum(exp(X) * 2)", Template.CELL),
        ("sum(X ^ 2) + max(abs(X))", Template.MULTI_AGGREGATE),
    ],
)
def test_work_on_one_sparse_matrix_is_one_pass(expression, template):
    result = compiled(f"Z = {expression}", ["Z"], FUSED, **LARGE)
    assert [cplan.template for cplan in sparse_kernels(result)] == [template]


@pytest.mark.parametrize(
    "expression", ["X + U %*% H", "(U %*% H) / X", "X * Y", "X %*% t(Y)", "X + 1", "rowMaxs(X)"]
)
def test_what_a_zero_does_not_annihilate_is_left_alone(expression):
    assert not sparse_kernels(compiled(f"Z = {expression}", ["Z"], FUSED, **LARGE))


@pytest.mark.parametrize("settings", [{"strict_math": True}, {"fusion": "never"}])
def test_the_outer_template_can_be_turned_off(settings):
    text = "Z = sum(X * log(U %*% H)) + X %*% w"
    assert not sparse_kernels(compiled(text, ["Z"], ft.Settings(**settings), **LARGE))


def test_a_product_is_compiled_only_if_it_runs_often_enough():
    step = "w = t(X) %*% (X %*% w)"
    assert not sparse_kernels(compiled(step, ["w"], **LARGE))
    assert sparse_kernels(compiled(f"for (i in 1:50) {step}", ["w"], **LARGE))


def test_small_work_is_declined_with_a_reason():
    result = compiled("Z = sum(X * (U %*% H))", ["Z"], **SMALL)
    assert "<fused>" not in opcodes(result)
    assert any(x.name == "sparse-fusion" and x.declined for x in result.firings)


def test_an_unstored_zero_hides_nan_only_in_the_outer_template():
    inputs = {"X": sp.csr_array(np.diag([2.0, 0, 0])), "u": np.array([[1.0], [-1], [0]])}
    text = "Z = sum(X * log(u %*% t(u) * 2))"
    assert run(text, inputs, FUSED)["Z"] == pytest.approx(2 * np.log(2))
    assert np.isnan(run(text, inputs, ft.Settings(fusion="always", strict_math=True))["Z"])


@pytest.mark.parametrize("text", ["M = X > 0", "M = X > 0\nif (time() < 0) M = X"])
def test_a_mask_hides_nan_whether_it_is_computed_or_stored(text):
    inputs = {"X": sp.csr_array(np.diag([2.0, -1, 0, 0])), "u": np.array([[2.0], [0], [1], [1]])}
    found = run(f"{text}\nZ = sum(M * log(u %*% t(u)))", inputs, FUSED)["Z"]
    assert found == pytest.approx(np.log(4))


@pytest.mark.parametrize(
    ("expression", "sparse"),
    [("X / D", True), ("X %% D", True), ("X / Y", False), ("X > D", False), ("D / X", False)],
)
def test_a_quotient_is_expected_to_be_sparse_only_over_a_dense_divisor(expression, sparse):
    (step,) = instructions_of(compiled(f"Z = {expression}", ["Z"], REFERENCE, **SMALL).plan)
    assert step.results[0].info.sparse is sparse


@pytest.mark.parametrize("call", ["pnmf(X=X, rnk=10)", "als(X=X, rank=10)"])
def test_the_factorizations_in_the_library_stay_sparse(call):
    result = compiled(f"[A, B] = {call}", ["A", "B"], X=LARGE["X"])
    assert largest_value(result) < 3 * LARGE["X"].bytes


@pytest.mark.parametrize("special", [np.nan, np.inf, 0.0, -1.0])
@pytest.mark.parametrize(
    "expression",
    ["X * s", "sum(X / s)", "min(X * r)", "rowSums(X / c)", "(X > s) %*% V", "mean(X ^ s)"],
)
def test_storage_does_not_change_an_elementwise_result(expression, special):
    inputs = SMALL | {"r": SMALL["r"].copy(), "c": SMALL["c"].copy(), "n": np.full((1, 1), special)}
    inputs["r"][3] = inputs["c"][0, 3] = special
    assert_agrees(f"s = as.scalar(n)\nZ = {expression}", inputs)


@pytest.mark.parametrize("product", ["E %*% V", "t(E) %*% U", "E %*% V[, 1]", "t(E) %*% U[, 1]"])
def test_a_computed_zero_does_not_meet_infinity_in_a_product(product):
    inputs = SMALL | {"U": SMALL["U"].copy(), "V": SMALL["V"].copy()}
    inputs["U"][::2] = inputs["V"][::2] = np.inf
    assert_agrees(f"E = X > 0.5\nZ = {product}", inputs)


def test_output_comes_before_a_later_error(capsys):
    text = "print(sum(X * 0))\nprint(sum(X * sum(inv(D %*% t(D) * 0))))"
    with pytest.raises(ft.ScriptError, match="singular"):
        ft.compile(text, inputs=SMALL, settings=FUSED).run()
    assert capsys.readouterr().out == "0.0\n"


def test_a_long_chain_is_cut_into_kernels():
    text = "Z = X\n" + "Z = abs(Z) * s\n" * 100
    assert 1 < len(sparse_kernels(compiled(text, ["Z"], FUSED, **SMALL))) < 10
    assert_agrees(text, SMALL)


def test_a_kernel_does_not_wait_for_a_dense_detour_from_its_own_result():
    S, V = sp.csr_array(np.diag([1.0, -2, 3, 0])), np.arange(8.0).reshape(4, 2)
    text = "R = S %*% (exp(-abs(S)) %*% V)"
    program = ft.compile(text, inputs={"S": S, "V": V}, outputs="R", fusion="always")
    np.testing.assert_allclose(program.run()["R"], S @ (np.exp(-abs(S.toarray())) @ V))
