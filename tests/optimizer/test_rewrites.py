import re
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import foretell as ft
from foretell.cost.machine import Machine
from foretell.forecast.plain_numpy import with_runs
from foretell.ir.info import matrix_info
from foretell.optimizer.rewrites import chains
from foretell.optimizer.rewrites.engine import RULES
from foretell.reports.summary.changes import changes_of
from foretell.runtime.instructions import CodeBlock, instructions_of
from tests.support.operators import assert_same
from tests.support.scripts import OPTIMIZED, REFERENCE, compiled, failure, fired, opcodes, printed

_random = np.random.default_rng(0)
INPUTS = {
    "A": _random.normal(size=(40, 40)),
    "B": _random.normal(size=(40, 40)),
    "L": _random.normal(size=(200, 200)),
    "M": _random.normal(size=(200, 200)),
    "T": sp.random_array((300, 200), density=0.002, format="csr", rng=_random),
    "X": _random.normal(size=(40, 3)),
    "v": _random.normal(size=(40, 1)),
    "S": sp.random_array((40, 40), density=0.05, format="csr", rng=_random),
    "W": _random.normal(size=(300, 300)),
    # Large enough that a rule gains more than its checks cost.
    "P": _random.normal(size=(400, 400)),
    "Q": _random.normal(size=(400, 400)),
    "Y": _random.normal(size=(400, 3)),
    "u": _random.normal(size=(400, 1)),
    "R": sp.random_array((2000, 2000), density=0.001, format="csr", rng=_random),
    "z": _random.normal(size=(2000, 1)),
}
PRELUDE = """
k = as.integer(sum(v != 0) / 10)
whole = function(int n) return (int r) { r = n }
real = function(double x) return (double r) { r = x }
count = function(int n) return (double r) { r = n }
"""

# For each rule: scripts on which it fires, and scripts on which it must not.
CASES = {
    "type-as-declared": (["r = whole(k)"], ["r = whole(k / 3)"]),
    "double-result": (["r = real(k)"], ["r = count(k)"]),
    "boolean-condition": (["r = 0; if (k > 1) r = 1"], ["r = 0; if (k) r = 1"]),
    "square": (["r = X ^ 2", "r = S ^ 2.0"], ["r = X ^ 3", "r = 2 ^ X"]),
    "small-power": (["r = X ^ 3", "r = X ^ 4", "r = S ^ -1"], ["r = X ^ 5", "r = k ^ 3"]),
    "neutral-operand": (
        ["r = X * 1", "r = 0 + S", "r = X ^ 1"],
        ["r = 0 - X", "r = 1 / X", "r = X * 0"],
    ),
    "broadcast-operand": (
        [
            "r = matrix(k, 40, 3) / X",
            "r = X - v %*% matrix(1, 1, 3)",
            "r = matrix(1, 40, 1) %*% t(v) < A",
        ],
        ["r = v * matrix(2, 40, 3)", "r = X - v %*% matrix(2, 1, 3)"],
    ),
    "double-transpose": (["r = t(t(X))"], ["r = t(-t(X))"]),
    "aggregate-of-transpose": (
        ["r = max(t(X))", "r = rowMeans(t(X))"],
        ["r = rowSums(t(X)) * t(X)"],
    ),
    "symmetric-product": (
        ["r = t(X) %*% X", "r = t(S) %*% S"],
        ["r = t(A) %*% B", "r = t(v) %*% v"],
    ),
    "transpose-into-product": (
        ["r = t(X) %*% A", "r = A %*% t(S)", "r = t(X) %*% t(A)"],
        ["r = A %*% t(A[1, ])"],
    ),
    "transpose-into-sum": (
        ["r = rowSums(W * t(W + 1))", "r = sum(t(W) * W)"],
        ["r = rowSums(A * t(B))", "r = rowSums(W * t(W)) + t(W)", "r = sum(W * t(W[, 1]))"],
    ),
    "diagonal-as-scaling": (
        ["r = diag(v) %*% X", "r = A %*% diag(v)"],
        [
            "r = A %*% diag(B)",
            "r = diag(1 / rowSums(T)) %*% T",
            "r = T %*% diag(t(1 / colSums(T)))",
        ],
    ),
    "add-to-diagonal": (
        [
            "r = rand(rows=600, cols=600, seed=1) + diag(seq(1, 600))",
            "Z = rand(rows=600, cols=600, seed=1); r = (diag(1 / seq(0, 599)) + Z) - Z",
        ],
        [
            "r = A + diag(v)",
            "r = diag(seq(1, 600)) + seq(1, 600)",
            "r = diag(seq(1, 600)) + 1",
            "r = diag(seq(1, 600)) + rand(rows=600, cols=600, sparsity=0.01, seed=1)",
        ],
    ),
    "product-with-ones": (
        ["r = X %*% matrix(1, 3, 1)", "r = matrix(1, 1, 40) %*% S"],
        ["r = X %*% matrix(1, 3, 2)", "r = X %*% matrix(2, 3, 1)"],
    ),
    "inverse-as-solve": (
        [
            "r = inv(A) %*% X",
            "r = t(X) %*% inv(A)",
            "r = t(inv(A)) %*% X",
            "r = t(v) %*% t(inv(A))",
        ],
        ["r = inv(A) %*% v + inv(A)", "r = inv(A %*% B)", "r = inv(t(X) %*% X) %*% t(X)"],
    ),
    "product-into-solve": (
        [
            "r = solve(P, Q) %*% u",
            "r = t(Y) %*% solve(P, Q)",
            "r = t(solve(P, Q)) %*% Y",
            "r = t(u) %*% t(solve(P, Q))",
            "r = inv(P) %*% inv(Q) %*% u",
        ],
        ["r = solve(P, Q) %*% u + solve(P, Q)", "r = solve(P[, 1:300], Q) %*% u"],
    ),
    "product-of-sum": (
        [
            "r = (P - t(Q) %*% Q) %*% u",
            "r = t(u) %*% (P %*% Q / k - P + t(Q %*% Q))",
            "r = t(k * (P + Q %*% P) - Q) %*% Y",
            "r = (R %*% t(R) + z %*% t(z)) %*% z",
            "G = rand(rows=600, cols=600, seed=1); r = (G %*% G + diag(G[, 1])) %*% G[, 2]",
        ],
        ["r = (P + Q) %*% u", "r = (P - Q %*% Q) %*% P", "r = (P %*% Q + u) %*% u"],
    ),
    "aggregate-of-sum": (
        ["r = rowSums(P + P %*% Q)", "r = mean(P %*% Q / k)", "r = colMeans(-(P %*% Q) - Q)"],
        ["r = sum(P + Q)", "r = sum(P %*% u - u)", "r = sum(P * (P %*% Q))"],
    ),
    "diagonal-of-cells": (
        [
            "r = diag(L - t(M) %*% M)",
            "r = trace(L %*% M / k)",
            "r = diag(exp(P) * u / t(u))",
            "G = rand(rows=600, cols=600, seed=1); r = trace(G %*% G + diag(G[, 1]))",
        ],
        ["r = diag(exp(v))", "r = diag(cumsum(L))"],
    ),
    "common-factor": (
        ["r = P %*% Q + P %*% t(Q)", "r = t(Q) %*% P - t(Q + 1) %*% P"],
        [
            "r = P %*% Q + Q %*% P",
            "r = P %*% Q + P %*% u",
            "r = P %*% Q + P %*% P + sum(P %*% Q * P %*% P)",
        ],
    ),
    "scale-outside-product": (
        [
            "r = (P * k) %*% u",
            "r = (P / t(u)) %*% u",
            "r = t(u * P) %*% u",
            "r = t(u) %*% -P",
            "r = (P * u) %*% u",
        ],
        ["r = (P * Q) %*% u", "r = (1 / P) %*% u", "r = (P * 2) %*% u + P * 2"],
    ),
    "shift-outside-product": (
        [
            "r = (R - colMeans(R)) %*% z",
            "r = t(R - colMeans(R)) %*% z",
            "r = t(z) %*% (1 + R)",
            "r = ((R - colMeans(R)) / t(z)) %*% z",
        ],
        ["r = (P - colMeans(P)) %*% u", "r = (1 - R) %*% z", "r = (S - A) %*% v"],
    ),
    "aggregate-of-product": (
        [
            "r = sum(P %*% Q)",
            "r = rowSums(P %*% Q)",
            "r = colMeans(P %*% Q)",
            "r = mean(Y %*% t(Y))",
        ],
        ["r = max(P %*% Q)", "r = sum(P %*% u) + P %*% u"],
    ),
    "exact-sum-of-product": (
        ["r = sum(Y %*% t(Y))", "r = mean(u %*% t(u - mean(u)))"],
        ["r = sum(P %*% Q)", "r = rowSums(Y %*% t(Y))"],
    ),
    "shift-outside-aggregate": (
        [
            "r = sum((R - colMeans(R)) ^ 2)",
            "r = colMeans(abs(R - colMeans(R)))",
            "r = mean((R - rowMeans(R)) ^ 2)",
            "r = rowSums(k + R)",
            "r = colSums(((R - colMeans(R)) / t(z)) ^ 2)",
            "r = mean(abs(z * (R + k)))",
        ],
        ["r = sum((L - colMeans(L)) ^ 2)", "r = rowSums((R - colMeans(R)) ^ 2)"],
    ),
    "diagonal-of-product": (
        [
            "r = trace(L %*% M)",
            "r = diag(t(L) %*% M)",
            "r = diag(L %*% t(M))",
            "r = trace(L %*% t(L)) / 2",
        ],
        ["r = diag(A %*% v)", "r = trace(rev(L %*% M))"],
    ),
    "index-of-product": (
        [
            "r = (A %*% B)[2, k]",
            "r = (L %*% M)[2, 2] + (L %*% M)[3, 3]",
            "r = (A %*% B %*% A)[, 2:3]",
        ],
        ["r = (A %*% B)[1:39, ]", "r = (A %*% B)[1:9, ] %*% (A %*% B)"],
    ),
    "index-of-cells": (
        ["r = (exp(A) * v + t(v))[2:3, k]"],
        ["r = exp(A)[1:9, ] %*% exp(A)", "r = cumsum(A)[2, ]"],
    ),
    "index-of-transpose": (["r = t(X)[2, 3:9]"], ["r = t(X)[2, k]"]),
    "cell-as-scalar": (
        ["r = as.scalar(S[k, 2])", "r = as.scalar(v[k])"],
        ["r = as.scalar(A[k:k, 1])"],
    ),
    "chain-order": (
        [
            "r = P %*% Q %*% u",
            "r = t(P) %*% P %*% u",
            "r = t(u) %*% t(P %*% Q)",
            "r = Y %*% t(Y) %*% Q %*% u",
            "r = t(Q) %*% P %*% t(P) %*% Q",
            "r = P %*% Q %*% P %*% Q",
        ],
        ["r = t(u) %*% P %*% Q", "r = A %*% B %*% v", "r = P %*% Q %*% u + P %*% Q"],
    ),
}


def _settings_for(name):
    """One rule comes into play only where another has failed its check."""
    in_fallback = name == "exact-sum-of-product"
    return OPTIMIZED.replace(disable={"aggregate-of-product"}) if in_fallback else OPTIMIZED


def test_each_rule_has_cases():
    assert {rule.name for rule in RULES} == CASES.keys()


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_the_manual_and_the_report_describe_each_rule(rule):
    manual = (Path(__file__).parents[2] / "docs" / "optimizer.md").read_text(encoding="utf-8")
    table = manual.split("## Rules")[1].split("\n## ")[0]
    (row,) = [x for x in table.splitlines() if x.startswith("|") and f"`{rule.name}`" in x]
    marks = row.split("|")[2]
    assert [x in marks for x in "≈$✓"] == [rule.reassociates, rule.by_cost, rule.checked]
    text = PRELUDE + CASES[rule.name][0][0]
    firings = compiled(text, ["r"], _settings_for(rule.name), **INPUTS).firings
    for change in changes_of(firings, {}, Machine(threads=2)):
        assert not re.search("<[a-z]", change.after)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text", "fires"),
    [(name, text, not at) for name, both in CASES.items() for at in (0, 1) for text in both[at]],
)
def test_when_a_rule_fires_and_that_it_keeps_the_value(name, text, fires):
    assert (name in fired(compiled(PRELUDE + text, ["r"], _settings_for(name), **INPUTS))) == fires
    actual, expected = (
        ft.compile(PRELUDE + text, inputs=INPUTS, outputs=["r"], settings=settings).run()["r"]
        for settings in (_settings_for(name), REFERENCE)
    )
    assert_same(actual, expected, 1e-9)


@pytest.mark.parametrize("rule", [x for x in RULES if x.reassociates], ids=lambda rule: rule.name)
def test_strict_math_turns_off_what_reassociates(rule):
    text = PRELUDE + CASES[rule.name][0][0]
    assert rule.name not in fired(compiled(text, ["r"], ft.Settings(strict_math=True), **INPUTS))


@pytest.mark.parametrize(
    "use", ["sum(D %*% G)", "D %*% G %*% x", "trace(t(G) %*% D)", "rowSums(D %*% G)"]
)
@pytest.mark.parametrize("between", ["", "for (i in 1:2)"])
def test_empty_rows_stay_zero_when_a_sparse_matrix_is_normalized(between, use):
    graph = sp.random_array((900, 900), density=0.002, format="csr", rng=0)
    text = f"D = diag(1 / rowSums(G))\n{between} r = {use}"
    inputs = {"G": graph, "x": np.ones(900)}
    actual, expected = (
        ft.compile(text, inputs=inputs, outputs=["r"], settings=settings).run()["r"]
        for settings in (OPTIMIZED, REFERENCE)
    )
    assert np.isfinite(expected).all()
    assert_same(actual, expected, 1e-9)


@pytest.mark.parametrize("value", ["W %*% t(W)", "exp(W %*% t(W) / 300)"])
@pytest.mark.parametrize(
    "matches",
    [
        "r = sum(diag(D) == rowMaxs(D))",
        "r = sum(D == D[7, ])",
        "r = sum(D[, 7:8] == D[, 7])",
        "d = diag(D); top = rowMaxs(D); if (k > 0) r = sum(d == top)",
    ],
)
def test_the_elements_of_a_variable_equal_themselves(value, matches):
    assert printed(f"{PRELUDE}D = {value}\n{matches}\nprint(r)", inputs=INPUTS) == ["300.0"]


@pytest.mark.parametrize("product", ["E %*% (t(E) * d)", "(E / t(d)) %*% t(E)"])
def test_a_scaled_product_over_no_terms_is_zero(product):
    inputs = {"E": np.zeros((70, 0)), "d": np.zeros((0, 1))}
    assert printed(f"r = {product}\nprint(sum(r == 0))", inputs=inputs) == ["4900.0"]


def test_the_order_of_a_chain_follows_sparsity():
    full, thin = matrix_info(10**4, 10**4), matrix_info(10**4, 10**4, nnz=1000, sparse=True)
    thick = matrix_info(10**4, 10**4, nnz=10**6, sparse=True)
    settings = ft.Settings(fusion="never")
    plan = compiled("r = D %*% S %*% T", ["r"], settings, D=full, S=thick, T=thin).plan
    first = next(x for x in instructions_of(plan) if x.opcode == "%*%")
    assert [operand.name for operand in first.operands] == ["S", "T"]


@pytest.mark.parametrize("step", ["r = r %*% A", "r = t(r %*% X %*% t(X))"])
def test_a_long_chain_is_ordered_once_for_each_product(step, monkeypatch):
    searches, search = [], chains._best_plan
    monkeypatch.setattr(chains, "_best_plan", lambda *x: searches.append(x) or search(*x))
    compiled("r = B\n" + f"{step}\n" * 16, ["r"], **INPUTS)
    assert len(searches) <= 16 * step.count("%*%")


def test_chains_with_recurring_factors_keep_their_value_and_gain_no_product():
    rng = np.random.default_rng(4)
    for _ in range(25):
        factors = rng.choice(["P", "t(P)", "Q", "t(Q)"], rng.integers(3, 9))
        text = f"r = {' %*% '.join(factors)}"
        inputs = {x: INPUTS[x][:256, :256] for x in "PQ"}
        assert len(_products(compiled(text, ["r"], **inputs))) < len(factors)
        actual, expected = (
            ft.compile(text, inputs=inputs, outputs="r", settings=x).run()["r"]
            for x in (OPTIMIZED, REFERENCE)
        )
        np.testing.assert_allclose(actual, expected, atol=1e-12 * abs(expected).max())


def _products(result):
    return [x for x in opcodes(result) if "%*%" in x or x == "<gram>"]


@pytest.mark.parametrize(
    ("formula", "products"),
    [
        ("t(B) %*% A %*% t(A) %*% B", 2),
        ("t(B) %*% A %*% C %*% t(A) %*% B", 3),
        ("A %*% A %*% A %*% A %*% A %*% A %*% A %*% A", 3),
    ],
)
def test_a_factor_that_recurs_in_a_chain_is_computed_once(formula, products):
    squares = dict.fromkeys("ABC", matrix_info(3000, 3000))
    assert len(_products(compiled(f"r = {formula}", ["r"], **squares))) == products


STANDARDIZED = "Z = (S - colMeans(S)) / colSds(S)\n"
USES_OF_Z = [
    STANDARDIZED + "r = t(Z) %*% Z %*% x",
    STANDARDIZED + "r = colSums(Z ^ 2) + t(Z %*% x) %*% Z",
    STANDARDIZED + "r = x; for (i in 1:3) r = t(Z) %*% (Z %*% r) / nrow(Z)",
    STANDARDIZED + "S = 2 * S; r = x; while (sum(r ^ 2) < 1e9) r = t(Z) %*% (S %*% r)",
    "S = S - colMeans(S); r = x; parfor (i in 1:2) r[i, 1] = sum((S %*% (x + i)) ^ 2)",
    "r = x; for (i in 1:2) { Z = S - i; for (j in 1:2) r = t(Z) %*% (Z %*% r) }",
    "Z = scale(S); r = t(Z) %*% Z",
]


@pytest.mark.parametrize("text", USES_OF_Z)
def test_a_standardized_sparse_matrix_is_never_made_dense(text):
    data = sp.random_array((20_000, 200), density=0.005, format="csr", rng=5)
    inputs = {"S": data, "x": INPUTS["u"][:200]}
    plan = compiled(text, ["r"], **inputs).plan
    usual = [x for x, _ in with_runs(plan.main.body, {}) if isinstance(x, CodeBlock)]
    assert max(y.info.bytes for x in usual for step in x.instructions for y in step.results) < 2e6
    actual, expected = (
        ft.compile(text, inputs=inputs, outputs="r", settings=x).run()["r"]
        for x in (OPTIMIZED, REFERENCE)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-10 * abs(expected).max())


@pytest.mark.parametrize(
    "rest",
    [
        "for (i in 1:3) r = r + t(exp(Z)) %*% (Z %*% x)",
        "for (i in 1:3) { r = r + t(Z) %*% (Z %*% x); Z = Z * 2 }",
        "if (sum(x) > 0) Z = S; for (i in 1:3) r = r + t(Z) %*% (Z %*% x)",
        "for (i in 1:3) { Z[1, 1] = i; r = r + t(Z) %*% (Z %*% x) }",
    ],
)
def test_a_centred_matrix_that_changes_or_is_needed_whole_is_computed_once(rest):
    text, inputs = f"Z = S - colMeans(S); r = x\n{rest}", {"S": INPUTS["R"], "x": INPUTS["z"]}
    assert not any("_part" in x for b in compiled(text, ["r"], **inputs).blocks for x in b.assigned)
    actual, expected = (
        ft.compile(text, inputs=inputs, outputs="r", settings=x).run()["r"]
        for x in (OPTIMIZED, REFERENCE)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-10 * abs(expected).max())


def test_an_inverse_that_turns_out_not_square_is_no_least_squares_solve():
    text = """
    if (sum(v) == 0) W = A else W = X
    r = inv(W) %*% v"""
    assert "square" in failure(text, inputs=INPUTS, outputs=["r"]).message


def test_a_block_that_is_planned_again_gets_its_chain_ordered():
    text = """
    X = removeEmpty(target=rand(rows=20, cols=100000, seed=1), margin="cols")
    r = t(X) %*% X %*% t(X[1, ])"""  # as written, it needs 80 GB
    assert ft.compile(text, outputs=["r"]).run()["r"].shape == (100_000, 1)
