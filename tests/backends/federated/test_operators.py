"""Programs over federated matrices give what the reference path gives on local ones."""

import random

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import foretell as ft
from foretell.cost import network
from foretell.planner.placement import at_sites
from foretell.runtime.instructions import instructions_of
from foretell.runtime.placement import Home
from tests.support.sites import federated_call, spread

ROWS, COLS = 36, 9
_rng = np.random.default_rng(0)
DATA = {"X": _rng.normal(size=(ROWS, COLS)), "Y": _rng.normal(size=(ROWS, COLS))}
DATA["X"][_rng.random((ROWS, COLS)) < 0.3] = 0
TALL = {name: _rng.normal(size=(10 * ROWS, COLS)) for name in DATA}
"""With enough rows for aggregates to leave. It is cut at 80 and 200."""
LOCAL = {
    "L": _rng.normal(size=(ROWS, COLS)),
    "W": _rng.normal(size=(COLS, COLS)) / 3,
    "u": _rng.normal(size=(ROWS, 1)),
    "v": _rng.normal(size=(COLS, 1)),
}

EITHER_SPLIT = [
    *["X + Y * 2", "exp(X) / (1 + abs(Y))", "X - L", "X * u", "X / t(v)", "ifelse(X > 0, Y, 3)"],
    *["X / X", "t(X) * 2", "X %*% v", "X %*% W", "X %*% t(W)", "t(X) %*% u", "t(u) %*% X"],
    *["W %*% t(X)", "t(L) %*% X", "t(X) %*% (u * (X %*% v))", "bitwAnd(abs(X) * 9, 5)"],
    *[f"as.matrix({x}(X + 1))" for x in ("sum", "mean", "min", "max", "prod", "var", "sd")],
    *[
        f"{a}{b}(X)"
        for a in ("row", "col")
        for b in ("Sums", "Prods", "Means", "Mins", "Maxs", "Vars", "Sds")
    ],
    *["X[3:30, ]", "X[, 2:7]", "X[9:20, 3:4]", "X[12, ]", "as.matrix(as.scalar(X[20, 8]))"],
    *["cbind(X, Y)", "rbind(X, Y)", "cbind(X, u)", "rbind(X, t(v))"],
]
BY_ROWS = [
    *["t(X) %*% X", "t(X) %*% Y", "rowIndexMax(X)", "outer(rowIndexMin(Y), t(seq(1, 9)), '==')"],
    *[f"aggregate(target=X, groups=rowIndexMax(Y), fn='{x}', ngroups=9)" for x in ("sum", "count")],
]
COLLECTED = [
    "X %*% t(Y)",
    "cumsum(X)",
    "rev(X)",
    "order(target=X, by=2)",
    "as.matrix(median(X[, 1]))",
]


@pytest.fixture(autouse=True)
def _slow_network(monkeypatch):
    """So that plans keep even these small matrices at the sites."""
    monkeypatch.setattr(network, "LOOPBACK", network.Network(1.0, 0.0))


def assert_agree(head, lines, data=DATA, **settings):
    text = "\n".join(f"R{at} = {line}" for at, line in enumerate(lines))
    outputs = [f"R{at}" for at in range(len(lines))]
    expected = ft.compile(text, inputs=data | LOCAL, outputs=outputs, optimize=False).run()
    found = ft.compile(f"{head}\n{text}", inputs=LOCAL, outputs=outputs, **settings).run()
    for name, line in zip(outputs, lines, strict=True):
        pair = [x.toarray() if sp.issparse(x) else x for x in (found[name], expected[name])]
        assert_allclose(*pair, rtol=1e-9, atol=1e-11, err_msg=line, strict=True)


def opening(sites, folder, axes=(0, 0), data=DATA, ending="npy"):
    return "\n".join(
        f"{name} = {federated_call(sites, f'{folder}/{name}{axis}.{ending}', data[name], axis)}"
        for name, axis in zip(data, axes, strict=True)
    )


@pytest.fixture
def _never_collected(monkeypatch):
    """Every step that can run at the sites does, whatever the plan would rather."""
    monkeypatch.setattr(at_sites, "_pinned", lambda flow: set(range(len(flow.infos))))


@pytest.mark.usefixtures("_never_collected")
@pytest.mark.parametrize("axes", [(0, 0), (1, 1), (0, 1)], ids=["rows", "columns", "mixed"])
@pytest.mark.parametrize("settings", [{"optimize": False}, {"verify": True}], ids=str)
def test_each_operator(sites, axes, settings):
    assert_agree(opening(sites, "public", axes), EITHER_SPLIT + BY_ROWS + COLLECTED, **settings)


@pytest.mark.usefixtures("_never_collected")
@pytest.mark.parametrize("axis", [0, 1])
def test_sparse_data(sites, axis):
    data = {name: sp.csr_array(x * (abs(x) > 1.2)) for name, x in DATA.items()}
    head = opening(sites, "public", (axis, axis), data, "npz")
    assert_agree(head, EITHER_SPLIT + BY_ROWS, data)


@pytest.mark.parametrize(("axis", "lines"), [(0, EITHER_SPLIT + BY_ROWS), (1, EITHER_SPLIT)])
def test_these_have_a_form_at_the_sites(sites, axis, lines):
    local_rows = "rbind(X, t(v))" if axis == 0 else "cbind(X, u)"
    text = "\n".join(f"R{at} = {x}" for at, x in enumerate(lines) if x != local_rows)
    outputs = [line.split()[0] for line in text.splitlines()]
    head = opening(sites, "public", (axis, axis))
    program = ft.compile(f"{head}\n{text}", inputs=LOCAL, outputs=outputs, optimize=False)
    for step in instructions_of(program._executable.compiled_for(program._infos({})).plan):
        if (
            any(x.info.spread for x in step.operands)
            and step.placement
            and step.opcode != "as.scalar"
        ):
            assert Home.SITES in {x.runs_at for x in step.placement.candidates}, (
                step.origin.span.text()
            )


def test_assignments_and_slices_that_only_the_run_knows(sites):
    text = """
    M = matrix(0, nrow(X), 3)
    total = matrix(0, 1, ncol(X))
    ends = matrix("0 80 200 360", 4, 1)
    middle = as.scalar(ends[2, 1]) + 1
    for (j in 1:3) {
      M[, j] = X %*% W[, j]
      first = as.scalar(ends[j, 1]) + 1
      last = as.scalar(ends[j + 1, 1])
      total = total + colSums(X[first:last, ] * Y[first:last, ]) + colSums(X[middle:middle + 119, ])
    }
    X[, 2:3] = 7
    R = cbind(colSums(M * M), total, colSums(X))"""
    expected = ft.compile(text, inputs=TALL | LOCAL, outputs="R", optimize=False).run()["R"]
    found = ft.compile(f"{opening(sites, 'sums', data=TALL)}\n{text}", inputs=LOCAL, outputs="R")
    assert_allclose(found.run()["R"], expected)


@pytest.mark.usefixtures("_never_collected")
def test_rows_are_assigned_in_a_split_by_columns(sites):
    text = "X[2:3, ] = Y[5:6, ]\nX[9, ] = t(v)\nR = X"
    expected = ft.compile(text, inputs=DATA | LOCAL, outputs="R", optimize=False).run()["R"]
    found = ft.compile(f"{opening(sites, 'public', (1, 1))}\n{text}", inputs=LOCAL, outputs="R")
    assert_allclose(found.run()["R"], expected, rtol=0)
    assert sum(x.get("steps", []).count("<assign>") for x in sites[0].log[-3:]) == 2


FORMS = [
    *["{a} + {b}", "{a} * {b}", "tanh({a})", "{a} %*% W", "{a} - colMeans({b})", "{a} * 2 - t(v)"],
    *["{a} * rowSums({b})", "{a} %*% (t({b}) %*% {b}) / 99", "t(t({a}) * v)", "{a} / sum({b} ^ 2)"],
    *["({a} %*% v) %*% t(v)", "t(W %*% t({a}))", "{a} * (t(v) %*% W)", "cbind({a}, {b})[, 4:12]"],
]
ENDS = [
    *["colSums({a})", "t({a}) %*% {b}", "as.matrix(sum({a} * {b}))", "t({a}) %*% ({b} %*% v)"],
    *["diag(t({a}) %*% {b})", "as.matrix(trace(t({a}) %*% {b}))", "(t({a}) %*% {b})[2, 3]"],
    *["rowSums(t({a}) %*% {b})", "colVars({a})", "as.matrix(sum(t({a}) * t({b})))"],
    *["colMaxs(sign({a} %*% W))", "t(v) %*% t({a}) %*% {b} %*% W"],
]


def generated(seed):
    chance = random.Random(seed)

    def term(depth):
        if not depth:
            return chance.choice("XY")
        return f"({chance.choice(FORMS).format(a=term(depth - 1), b=term(depth // 2))})"

    return [chance.choice(ENDS).format(a=term(chance.randint(0, 2)), b=term(1)) for _ in range(4)]


@pytest.mark.parametrize("seed", range(6))
def test_rewrites_and_fusion_keep_a_program_legal_and_right(sites, seed):
    head = opening(sites, "sums", data=TALL)
    assert_agree(head, generated(seed), TALL, optimize=False)
    assert_agree(head, generated(seed), TALL, fusion="always" if seed % 2 else "auto")


def test_a_fused_kernel_runs_at_the_sites(sites):
    lines = ["t(X) %*% (exp(rowMeans(Y)) * (X %*% v))", "colMeans(X[, 2:5] * Y[, 3:6] + 0.5)"]
    assert_agree(opening(sites, "sums", data=TALL), lines, TALL, fusion="always")
    assert [x["result_of"] for x in sites[0].released[-2:]] == ["kernel", "kernel"]


def test_a_kernel_that_was_planned_without_knowing_the_sites_is_taken_apart(sites):
    addresses = spread(sites, "sums/wide.npy", DATA["X"], axis=1)
    wide = ft.federated(addresses, axis=1)
    text = f"""
    L = list()
    for (i in 1:2) L = append(L, X)
    Z = as.matrix(L[2])
    R = sum(Z * Z + exp(Z)) + {ROWS} * ncol(Z)"""
    found = ft.compile(text, inputs={"X": wide}, outputs="R", fusion="always").run()["R"]
    assert found == pytest.approx(np.sum(DATA["X"] ** 2 + np.exp(DATA["X"])) + ROWS * COLS)


def test_steps_wait_for_the_request_that_needs_an_answer(sites):
    text = f"{opening(sites, 'sums', data=TALL)}\nprint(sum(exp(X * 2 + Y)))"
    ft.compile(text, optimize=False).run()
    assert sites[1].log[-1]["steps"] == ["*", "+", "exp", "sum"]


def test_matrices_larger_than_one_buffer_cross_both_ways(sites):
    rng = np.random.default_rng(1)
    big, other = rng.normal(size=(2, 6000, 100))
    remote = ft.federated(sites[0].put("public/big.npy", big))
    assert_allclose(np.asarray(remote), big, rtol=0)
    assert float((remote * other).sum()) == pytest.approx((big * other).sum())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("list()", "at least one address"),
        ("list('X.csv')", 'such as "host:8001/X.csv", not "X.csv"'),
        ("list('{a}'), list(list(0, 0))", "two ranges for each address"),
        ("list('{a}'), list(list(1, 0), list(4, 2))", "without gaps or overlaps"),
        ("list('{a}', '{a}'), list(list(0, 0), list(3, 2), list(2, 0), list(5, 2))", "overlaps"),
        ("list('{a}'), list(list(0, 0), list(2.5, 2))", "whole numbers"),
        ("list('{a}'), list(list(0, 0), list(4, 2))", "is a 3 x 2 matrix, but its range is 4 x 2"),
        ("list('{a}', '{b}')", "the first site's part has 2 columns"),
        ("list('{a}'), type='frame'", "only a matrix can be federated"),
        ("list('{a}x')", 'there is no data set "public/a.npyx"'),
    ],
)
def test_a_wrong_call_is_an_error_at_its_line(sites, call, message):
    a, b = (sites[0].put(f"public/{x}.npy", np.ones((3, 2 + at))) for at, x in enumerate("ab"))
    with pytest.raises(ft.ScriptError, match=message) as raised:
        ft.compile(f"\nX = federated({call.format(a=a, b=b)})\nprint(sum(X))")
    assert raised.value.location.line == 2


def test_ranges_may_come_in_any_order_and_addresses_at_run_time(sites):
    a, b = sites[0].put("public/a.npy", [[1.0], [2]]), sites[1].put("public/b.npy", [[3.0]])
    text = f"""
    A = list()
    for (i in 1:2) A = append(A, ifelse(i == 1, "{b}", "{a}"))
    X = federated(addresses=A, ranges=list(list(2, 0), list(3, 1), list(0, 0), list(2, 1)))
    R = t(X) * 2"""
    assert ft.compile(text, outputs="R").run()["R"].tolist() == [[2, 4, 6]]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.argmax(1) == x.argmin(1) + 1,
        lambda x: np.sort(x, 1),
        lambda x: np.argsort(x, 1, stable=True),
        lambda x: np.searchsorted([-1.0, 0.5], x[:, 1]),
        lambda x: np.isin(np.sign(x), [1, 7]),
    ],
)
@pytest.mark.parametrize("optimize", [False, True])
def test_searches_within_rows_run_at_the_sites(sites, function, optimize):
    remote = ft.federated(spread(sites, "sums/searched.npy", TALL["X"]))
    found = function(remote).mean(0).compute(optimize=optimize)
    assert_allclose(found, function(TALL["X"]).mean(0))
