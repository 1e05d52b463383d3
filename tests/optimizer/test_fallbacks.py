"""Rewrites that would lose the answer give way to the form as written, wherever they run."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import foretell as ft
from foretell.planner import recompiler
from tests.support.gpus import needs_gpu
from tests.support.operators import as_dense
from tests.support.scripts import compiled, fired, opcodes

_random = np.random.default_rng(0)
N = 400
PLAIN = _random.normal(size=(N, N))
POSITIVE = _random.uniform(1, 2, (N, N))
COLUMN = _random.uniform(1, 2, (N, 1))
STEPS = np.eye(N) - np.roll(np.eye(N), 1, axis=0)
ONE_FAINT_ROW = POSITIVE * np.c_[[1e-315] + [1] * (N - 1)]
FAINT_FIRST = np.diag([1e-300] + [1] * (N - 1))
WHOLE = np.round(PLAIN * 1e6)
ONE_INFINITE = np.c_[[np.inf] + [1] * (N - 1)]
THIN = sp.random_array((2000, 2000), density=0.001, format="csr", rng=_random)

CASES = [
    ("chain-order", "A %*% B %*% v", PLAIN * 1e-200, PLAIN * 1e200, COLUMN * 1e200),
    ("chain-order", "A %*% B %*% v", PLAIN * 1e200, PLAIN * 1e-200, COLUMN * 1e-200),
    ("chain-order", "A %*% B %*% v", STEPS, PLAIN + 1e14, COLUMN),
    ("chain-order", "A %*% B %*% v", POSITIVE - 1.1, POSITIVE, ONE_INFINITE),
    ("chain-order", "(A %*% B %*% B %*% v)[3, 1]", STEPS, PLAIN + 1e14, COLUMN),
    ("common-factor", "A %*% B + A %*% t(B)", PLAIN * 1e-300, POSITIVE * 8e307, COLUMN),
    ("common-factor", "A %*% B + A %*% (B * 0 + v)", STEPS, 1e17 + 0 * PLAIN, COLUMN),
    ("product-of-sum", "(A - B %*% t(B)) %*% v", WHOLE @ WHOLE.T + STEPS, WHOLE, COLUMN),
    ("product-of-sum", "(A - B %*% B) %*% v", PLAIN, PLAIN * 1e-200, ONE_INFINITE),
    ("aggregate-of-sum", "rowSums(A - B %*% t(B))", WHOLE @ WHOLE.T + np.eye(N), WHOLE, COLUMN),
    ("product-into-solve", "solve(A, B) %*% v", PLAIN * 1e300, POSITIVE * 1e300, COLUMN * 1e9),
    ("product-into-solve", "solve(A, B) %*% v", PLAIN * 1e-300, POSITIVE * 1e-300, COLUMN * 1e-20),
    ("product-into-solve", "solve(A, B) %*% v", FAINT_FIRST, FAINT_FIRST, COLUMN * 1e-20),
    ("aggregate-of-product", "sum(A %*% B)", POSITIVE * 1e307, POSITIVE * 1e-300, COLUMN),
    ("aggregate-of-product", "rowSums(A %*% B)", STEPS, PLAIN + 1e14 * (-1) ** np.r_[:N], COLUMN),
    ("scale-outside-product", "t(A / rowSums(A)) %*% v", ONE_FAINT_ROW, PLAIN, COLUMN),
    ("scale-outside-product", "(A / rowSums(A)) %*% v", POSITIVE * 1e304, PLAIN, COLUMN * 1e3),
    ("scale-outside-product", "(A / rowSums(A)) %*% v", POSITIVE * 1e-300, PLAIN, COLUMN * 1e-30),
    ("scale-outside-product", "t(A / rowSums(A)) %*% v", POSITIVE * 1e300, PLAIN, COLUMN * 1e-30),
    ("shift-outside-product", "(A - 0.5) %*% v", THIN, PLAIN, np.c_[[np.inf] + [1] * 1999]),
    ("shift-outside-aggregate", "colSums(abs(A - 1 / v[1, 1]))", THIN, PLAIN, 0 * COLUMN),
    (
        "diagonal-of-product",
        "diag(A %*% B)",
        sp.random_array((2000, 2000), density=0.005, format="csr", rng=1),
        np.tile(POSITIVE * ONE_INFINITE, (5, 5)),
        COLUMN,
    ),
]
CANCELLING = {"A": STEPS, "B": PLAIN + 1e14, "v": COLUMN}


def result(text, inputs, **plan):
    return as_dense(ft.compile(text, inputs=inputs, outputs="r", **plan).run()["r"])


def assert_as_written(text, inputs, **plan):
    expected = result(text, inputs, optimize=False)
    size = np.max(np.abs(expected), initial=0, where=np.isfinite(expected))
    assert_allclose(result(text, inputs, **plan), expected, rtol=0, atol=1e-10 * size)


@pytest.fixture
def fallbacks(monkeypatch):
    """The formulas that have run as written."""
    seen, link = [], recompiler._as_written
    monkeypatch.setattr(recompiler, "_as_written", lambda *x: seen.append(x[0]) or link(*x))
    return seen


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[1])
@pytest.mark.parametrize(
    "plan", [{"verify": True}, {"fusion": "always"}, {"execution": "streamed", "block_rows": 150}]
)
def test_the_form_as_written_takes_over(case, plan, fallbacks):
    name, formula, *values = case
    text, inputs = f"r = {formula}", dict(zip("ABv", values, strict=True))
    assert name in fired(compiled(text, ["r"], **inputs))
    assert_as_written(text, inputs, **plan)
    assert fallbacks


@pytest.mark.parametrize(
    "formula",
    [
        "A %*% B %*% v",
        "A %*% B %*% (0 * v)",
        "t(A * t(v ^ 40)) %*% (A * t(v ^ 40)) %*% v ^ -40",
        "sum(A %*% B)",
        "(A - t(B) %*% B) %*% v",
        "t(B) %*% A %*% t(A) %*% B",
        "solve(A, B) %*% v",
        "solve(A, B) %*% (0 * v)",
        "t(A * (v > 1.5)) %*% v",
        "((S - colMeans(S)) / (1 + colSums(S))) %*% rowSums(S)",
        "t(S - colMeans(S)) %*% ((S - colMeans(S)) %*% rowSums(S))",
        "(S - colMeans(S)) %*% (0 * rowSums(S))",
    ],
)
def test_ordinary_numbers_keep_the_rewritten_form(formula, fallbacks):
    inputs = {"A": PLAIN, "B": POSITIVE, "v": COLUMN, "S": THIN}
    assert "<fallback>" in opcodes(compiled(f"r = {formula}", ["r"], **inputs))
    assert_as_written(f"r = {formula}", inputs)
    assert not fallbacks


@pytest.mark.parametrize("plan", [{"reuse": True}, {"lineage": True}, {"memory": "400MB"}])
@pytest.mark.parametrize("loop", ["for", "parfor"])
def test_a_fallback_in_some_iterations_of_a_loop(loop, plan, fallbacks):
    text = f"""r = matrix(0, nrow(A), 4)
    {loop} (i in 1:4) r[, i] = A %*% (B - 1e14 * (i %% 2)) %*% v"""
    assert_as_written(text, CANCELLING, **plan)
    assert fallbacks


def test_a_check_leaves_a_loop_without_its_expression_being_reported_as_moved():
    plan = compiled("r = v; for (i in 1:9) r = A %*% B %*% r", ["r"], **CANCELLING)
    before, inside = ({x.op for x in b.hops} for b in plan.blocks[-2:])
    assert "colMaxs" in before - inside
    assert "<fallback>" in inside
    assert "invariant-motion" not in fired(plan)


def test_a_native_loop_hands_back_for_a_fallback(fallbacks):
    inputs = {"A": STEPS[:256, :256], "B": PLAIN[:256, :256], "v": COLUMN[:256]}
    text = """r = 0 * v[2:256, ]
    for (i in 1:6) r = r + A[2:256, ] %*% (B + 1e14 * (i == 4)) %*% v"""
    plan = compiled(text, ["r"], ft.Settings(fusion="always"), **inputs)
    assert {"chain-order", "native-loops"} <= fired(plan)
    assert_as_written(text, inputs, fusion="always")
    assert fallbacks


def test_a_fallback_in_a_block_that_is_planned_again(fallbacks):
    assert_as_written('r = removeEmpty(target=A, margin="rows") %*% B %*% v', CANCELLING)
    assert fallbacks


@pytest.mark.parametrize(
    "text",
    [
        "r = A %*% B %*% v",
        "r = matrix(0, nrow(A), 4); parfor (i in 1:4) r[, i] = A %*% (B + i) %*% v",
    ],
)
def test_a_fallback_on_a_cluster(cluster, text):
    assert "<fallback>" in opcodes(compiled(text, ["r"], **CANCELLING))
    assert_as_written(text, CANCELLING, execution="distributed", cluster=cluster, block_rows=150)


@needs_gpu
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[1])
def test_a_fallback_on_a_gpu(case):
    assert_as_written(f"r = {case[1]}", dict(zip("ABv", case[2:], strict=True)), gpu="force")


def test_a_measured_run_reports_a_fallback_on_its_line(fallbacks):
    report = ft.compile("r = A %*% B %*% v", inputs=CANCELLING, outputs="r").explain(analyze=True)
    assert fallbacks
    assert "1  r = A %*% B %*% v" in str(report)
    assert '"%*%"' not in str(report)


@pytest.mark.parametrize("stored", [1, 0.999, 0.3])
@pytest.mark.parametrize("plan", [{}, {"execution": "streamed", "block_rows": 7000}])
def test_centring_timestamps_keeps_the_other_columns_sparse(stored, plan, fallbacks):
    rng, rows = np.random.default_rng(1), 20_000
    known = rng.random(rows) < stored
    times, weights = known * (1.7e9 + rng.normal(size=rows)), known * rng.normal(size=rows)
    rest = sp.random_array((rows, 200_000), density=1e-5, rng=rng)  # 32 GB, if it were dense
    inputs = {"S": sp.hstack([times[:, None], rest], format="csr"), "w": weights}
    text = "r = t(S - 1.7e9 * (t(seq(1, ncol(S))) == 1)) %*% w"
    found = result(text, inputs, **plan).ravel()
    assert_allclose(found, [(times - 1.7e9) @ weights, *(rest.T @ weights)], rtol=1e-12)
    assert not fallbacks


@pytest.mark.parametrize("by_row", [False, True])
def test_the_covariance_of_sparse_data_with_timestamps(by_row):
    times = 1.7e12 + np.random.default_rng(2).normal(size=(2000, 1))
    data = sp.hstack([times, THIN[:, :1500]], format="csr")
    text = (
        "C = S - rowMeans(S); r = C %*% t(C)" if by_row else "C = S - colMeans(S); r = t(C) %*% C"
    )
    inputs = {"S": data.T.tocsr() if by_row else data}
    assert "shift-outside-product" in fired(compiled(text, ["r"], **inputs))
    assert_allclose(result(text, inputs) / 1999, np.cov(data.toarray().T), rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize("formula", ["diag(mask) %*% X", "t(t(X) %*% diag(mask))"])
def test_a_large_diagonal_mask_hides_rows_of_nan(formula):
    inputs = {"X": np.c_[[np.nan] + [2] * 999] * np.ones(3), "mask": np.c_[[0] + [1.0] * 999]}
    assert "diagonal-as-scaling" in fired(compiled(f"r = {formula}", ["r"], **inputs))
    assert_allclose(result(f"r = {formula}", inputs), np.nan_to_num(inputs["X"]))


def test_an_inverse_times_an_infinity():
    inputs = {"A": np.array([[2.0, 1, 0], [1, 3, 1], [1, 1, 4]]), "b": np.c_[[np.inf, 1, 1]]}
    expected = np.linalg.inv(inputs["A"]) @ inputs["b"]
    assert_allclose(result("r = inv(A) %*% b", inputs), expected)


def test_an_inverse_of_equations_in_different_units():
    inputs = {"A": np.array([[3e20, 1e20], [1, 2]]), "b": np.array([0.0, 1])}
    assert "inverse-as-solve" in fired(
        compiled("r = inv(A) %*% b", ["r"], A=inputs["A"], b=COLUMN[:2])
    )
    assert_allclose(result("r = inv(A) %*% b", inputs).ravel(), [-0.2, 0.6])


@pytest.mark.parametrize("spread", [1e-15, 1e-9, 1e-3, 0.1])
@pytest.mark.parametrize("side", [1, -1])
def test_a_sum_of_logarithms_near_one(spread, side):
    elements = 1 + side * spread * np.random.default_rng(3).random(100_003)
    found = result("r = sum(log(p))", {"p": elements}, fusion="always")
    assert_allclose(found, np.log(elements).sum(), rtol=1e-13)


@pytest.mark.parametrize("first", [1e-300, 0])
@pytest.mark.parametrize("total", ["prod", "colProds"])
def test_a_product_on_blocks_overflows_only_where_the_running_one_does(total, first):
    inputs = {"x": np.array([first, 1, 1e200, 1e200])}
    found = result(f"r = {total}(x)", inputs, execution="streamed", block_rows=2)
    assert_allclose(found, first * 1e200 * 1e200)


def test_a_sum_of_centred_factors_never_stores_their_product(fallbacks):
    factor = np.tile([[1.0, 2], [-1, -2]], (150_000, 1))  # the product would take 720 GB
    factor[0, 0] += 2.0**-40
    assert result("r = sum(A %*% t(A))", {"A": factor}) == 2.0**-80
    assert fallbacks
