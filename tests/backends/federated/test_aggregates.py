"""An aggregate leaves a site if enough rows weigh in it, and only then."""

import random

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import foretell as ft
from tests.support.sites import Site

ROWS, MIN_ROWS = 200, 12
X = np.random.default_rng(0).random((ROWS, 3))
WEIGH, APART, SHARE = (
    "too few of its rows contribute",
    "a few of its rows apart",
    "too few .* share",
)
PLANS = [{"optimize": False}, {}, {"fusion": "always"}]


@pytest.fixture(scope="module")
def site(tmp_path_factory, _temporary_cache):
    (folder := tmp_path_factory.mktemp("aggregates") / "site").mkdir()
    running = Site(folder, "--privacy", "aggregates", "--min-rows", MIN_ROWS)
    yield running
    running.stop()


def above(rows, elements=X):
    """A mask of the rows with the largest first elements."""
    return f"(X[, 1] > {float(np.sort(elements[:, 0])[-rows - 1])!r})"


def run(site, text, data, axis=0, **settings):
    """A split by columns needs two parts to be one."""
    inputs = {}
    for name, elements in data.items():
        parts = [elements[:, :2], elements[:, 2:]] if axis else [elements]
        ending = "npz" if sp.issparse(elements) else "npy"
        addresses = [site.put(f"{name}{at}.{ending}", x) for at, x in enumerate(parts)]
        inputs[name] = ft.federated(addresses, axis=axis)
    return ft.compile(text, inputs=inputs, outputs="R", **settings).run()["R"]


def assert_leaves(site, text, data, axis=0, **settings):
    expected = ft.compile(text, inputs=data, outputs="R", optimize=False).run()["R"]
    pair = run(site, text, data, axis, **settings), expected
    pair = [x.toarray() if sp.issparse(x) else x for x in pair]
    assert_allclose(*pair, rtol=1e-6, atol=1e-8, err_msg=text)


def assert_refused(site, text, data, cause, axis=0, **settings):
    def released():  # of the first part, as each part answers for itself
        return sum(x["from"][0].startswith("X0") for x in site.released)

    before = released()
    with pytest.raises(ft.ScriptError, match=f"only aggregates of {MIN_ROWS} or more .*{cause}"):
        run(site, text, data, axis, **settings)
    assert released() == before


MASKED = [
    *["colSums(X * {m})", "colMeans(ifelse({m}, X[, 2], 0))", "sum(X * {m})", "sum({m})"],
    *["t(X) %*% {m}", "t({m}) %*% X", "t({m}) %*% X[, 2]", "t(X * {m}) %*% (X * {m})"],
    *["colSums(X * ({m} + 1e-7))", "t(X) %*% ({m} * 1e6 + X[, 3])", "colSums(X * {m} + 5)"],
    *["colSums(X * (1 - {m}))", "t(X) %*% (1 - {m})", "colSums(X + X * {m})"],
    *[
        "t(X) %*% (1 + 50 * {m})",
        "colProds((1 + X) ^ {m})",
        "prod(1 + X * {m})",
        "colVars(X * {m})",
    ],
    *["aggregate(target=X, groups=1 + {m}, fn='sum', ngroups=2)"],
    *["aggregate(target=X, groups=1 + {m}, fn='sum', ngroups=1)"],
    *["aggregate(target=X[, 1], groups=2 - {m}, fn='count', ngroups=1)"],
    *["aggregate(target=X * {m}, groups=1 + (X[, 2] > 2), fn='sum', ngroups=2)"],
    *["max({m})", "colMins(1 - {m})", "contains(target={m}, pattern=1)"],
]


@pytest.mark.slow
@pytest.mark.parametrize("query", MASKED)
def test_a_mask_must_pick_enough_rows(site, query):
    for settings in PLANS:
        for rows in (1, MIN_ROWS - 1):
            text = "R = " + query.format(m=above(rows))
            assert_refused(site, text, {"X": X}, f"({WEIGH}|{APART}|{SHARE})", **settings)
        assert_leaves(site, "R = " + query.format(m=above(MIN_ROWS + 3)), {"X": X}, **settings)


def test_exactly_enough_rows_are_enough(site):
    assert_leaves(site, f"R = colSums(X * {above(MIN_ROWS)})", {"X": X})
    assert_leaves(site, "R = rbind(colSums(X), colVars(X), t(X) %*% X)", {"X": X[:MIN_ROWS]})


@pytest.mark.parametrize("settings", PLANS, ids=str)
@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("colSums(X ^ 400)", WEIGH),
        ("t(X) %*% exp(500 * X[, 1])", WEIGH),
        ("t(1 / (X[, 1] - 0.5) ^ 8) %*% X", WEIGH),
        ("t(X[, 1] > 0.5) %*% (X * (X[, 1] < 0.51))", WEIGH),
        ("aggregate(target=X, groups=ceil(X[, 1] * 150), fn='sum', ngroups=150)", WEIGH),
        ("colSums(max(X, 0.99))", APART),
        ("colSums(min(X, 0.99))", APART),
        ("colSums(X * ((X[, 1] > 0.99) + 0.01))", APART),
        ("colMeans((X - 0.5) / 3 * (X[, 1] < 0.99))", APART),
        ("sum(X[, 2] * (X[, 1] < 0.99))", APART),
        ("sum(ifelse(X[, 1] > 0.99, X[, 2], 1))", APART),
        ("colMaxs(X)", SHARE),
        ("min(X)", SHARE),
        ("max(X * (X < 0.5))", SHARE),
        ("max(X[, 1] + X * 0)", SHARE),
        (f"contains(target=X, pattern={float(X[7, 1])!r})", SHARE),
    ],
)
def test_other_ways_to_single_out_a_row(site, query, cause, settings):
    assert_refused(site, f"R = {query}", {"X": X}, cause, **settings)


@pytest.mark.parametrize(
    "query",
    [
        *["colMaxs(round(X * 3))", "min(X > 0.5)", "colSums(X * (X > 2))", "sum(X > 0.01)"],
        *["colSums(X ^ 4)", "t(X) %*% exp(5 * X[, 1])", "colSums(X * 0 + 2)", "sum(X / 0)"],
        *["max(sqrt(X - 0.01))", "contains(target=X, pattern=7)", "sum(X / rowSums(X))"],
        "sum((X[, 1] > 0.01) * (1e9 + X[, 2] * X[, 3]))",
    ],
)
def test_these_show_no_row(site, query):
    assert_leaves(site, f"R = {query}", {"X": X})


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("axis", [0, 1])
def test_each_column_needs_its_own_rows(site, storage, axis):
    elements = np.hstack([X, X[::-1]]) * (np.arange(ROWS) % 5 == 0)[:, None]
    for query in ("colSums(X)", "colMins(X)", "sum(X)", "colSums(X ^ 2)"):
        assert_leaves(site, f"R = {query}", {"X": storage(elements)}, axis)
    elements[15:, 0] = 0
    assert_refused(site, "R = colSums(X)", {"X": storage(elements)}, WEIGH, axis)
    assert_refused(site, "R = colMaxs(X)", {"X": storage(elements)}, SHARE, axis)
    assert_refused(site, "R = sum(X[, 1])", {"X": storage(elements)}, WEIGH, axis)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_each_element_of_a_product_needs_its_own_rows(site, storage):
    elements = np.zeros((ROWS, 3))
    elements[:40, 0], elements[40:80, 1], elements[80:120, 2] = X[:40].T
    assert_leaves(site, "R = t(X) %*% X", {"X": storage(elements)})
    elements[0, 1] = 0.5
    assert_refused(site, "R = t(X) %*% X", {"X": storage(elements)}, WEIGH)
    assert_leaves(site, "R = t(X) %*% X", {"X": storage(1.0 * (elements > 0))})


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_wide_data_is_held_to_the_same_rule(site, storage):
    rng = np.random.default_rng(0)
    elements = rng.random((1500, 150)) * (rng.random((1500, 150)) < 0.2)
    data, mask = {"X": storage(elements)}, above(1, elements)
    assert_leaves(site, "R = rbind(t(X) %*% X, colSums(X * 2), t(X[, 1] > 0.2) %*% X)", data)
    assert_refused(site, f"R = colSums(X * (1 - {mask}))", data, APART)
    assert_refused(site, f"R = t(X * {mask}) %*% X", data, WEIGH)


def test_an_outlier_does_not_leave_as_its_columns_sum(site):
    elements = X.copy()
    elements[5, 1] = 1e7
    assert_refused(site, "R = colSums(X)", {"X": elements}, WEIGH)
    assert_refused(site, f"R = t(X[, 1]) %*% ({above(1)} * 1e5 + X[, 3])", {"X": elements}, WEIGH)
    assert_leaves(site, "R = colSums(log(X))", {"X": elements})


def test_a_count_that_is_seldom_above_one_has_a_variance(site):
    elements = np.round(X)
    elements[:3, 0] = 2
    assert_leaves(site, "R = rbind(colSums(X ^ 2), colVars(X), cor(X))", {"X": elements})


def test_missing_elements_may_be_filled_in(site):
    elements = X.copy()
    elements[:2, 0] = np.nan
    assert_leaves(
        site, "R = colSums(replace(target=X, pattern=NaN, replacement=0))", {"X": elements}
    )
    grouped = "R = aggregate(target=X, groups=1 + (X[, 2] > X[, 3]), fn='sum', ngroups=2)"
    elements[:2, 1] = 2
    assert_leaves(site, grouped, {"X": elements})


def test_a_sum_over_generated_weights_is_refused_or_is_no_row(site):
    chance, outcomes = random.Random(0), []
    forms = [
        *[
            "{a} * {b}",
            "{a} + {b}",
            "{a} ^ {n}",
            "exp({n} * {a})",
            "({a} > {q})",
            "max({a} - {q}, 0)",
        ],
        *[
            "1 / (abs({a} - {q}) + 1e-9)",
            "(abs({a} - {q}) < 1 / {n})",
            "ifelse({a} > {q}, {n}, 1e-6)",
        ],
    ]

    def weight(depth):
        if not depth:
            return f"X[, {chance.randint(1, 3)}]"
        a, b, n = weight(depth - 1), weight(0), chance.choice([2, 9, 60, 300])
        return f"({chance.choice(forms).format(a=a, b=b, n=n, q=chance.choice([0.5, 0.9, 0.99]))})"

    for _ in range(60):
        head = f"w = {weight(chance.randint(1, 2))}\nR = "
        weights = ft.compile(head + "w", inputs={"X": X}, outputs="R").run()["R"]
        terms = np.sort(abs(weights * X), axis=0)
        if not (np.isfinite(terms.sum()) and terms.any()):
            continue
        text = head + chance.choice(["colSums(X * w)", "t(X) %*% w", "t(w) %*% X"])
        try:
            assert_leaves(site, text, {"X": X}, **chance.choice(PLANS))
            outcomes.append("left")
            assert (terms[-1] < 0.99 * terms.sum(axis=0)).all(), text
            assert ((terms > 0).sum(axis=0) >= MIN_ROWS).all(), text
        except ft.ScriptError:
            outcomes.append("refused")
            apart = abs(np.hstack([terms, weights - np.median(weights), weights - X]))
            apart.sort(axis=0)
            assert (apart[-MIN_ROWS] < apart[-1] / 100).any(), text
    assert min(map(outcomes.count, ("left", "refused"))) >= 10


def ordinary(kind):
    rng = np.random.default_rng(1)
    normal = rng.normal(size=(600, 4))
    if kind == "skewed":
        return np.column_stack([np.exp(2 * normal[:, :2]), rng.pareto(1.5, (600, 2))])
    if kind == "records":
        age, answers = rng.integers(18, 90, 600), rng.random((600, 2)) < 0.1
        return np.column_stack([age, np.exp(normal[:, 0]), answers, 1e4 + 10 * normal[:, 1]])
    return normal


CALLS = [
    "R = rbind(lm(X, y, 1, verbose=FALSE), lmCG(X, y, 2, tol=1e-14, verbose=FALSE))",
    "[Z, R] = pca(X=X, K=2)",
    "[Z, centre, factor] = scale(X)\nR = rbind(centre, factor, cor(X))",
    "R = multiLogReg(X=X, Y=1 + (y > -0.5) + (y > 0.5), tol=1e-10, verbose=FALSE)",
    "[Z, centre, factor] = scale(X)\nR = l2svm(X=Z, Y=y > 0, intercept=TRUE, epsilon=1e-12)",
]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["normal", "skewed", "records"])
def test_the_library_converges_on_ordinary_data(site, kind):
    elements = ordinary(kind)
    y = ((elements - elements.mean(axis=0)) / elements.std(axis=0)).mean(axis=1, keepdims=True)
    y += np.random.default_rng(2).normal(size=y.shape)
    for call in CALLS:
        assert_leaves(site, call, {"X": elements, "y": y})


def test_kmeans_runs_unless_a_cluster_is_too_small(site):
    elements = ordinary("normal") + np.arange(600)[:, None] % 3 * 8
    call = "[R, members] = kmeans(X=X, k=3, runs=2, seed=1)"
    assert_leaves(site, call, {"X": elements})
    elements[:2] = 200
    with pytest.raises(ft.ScriptError, match=WEIGH):
        run(site, call, {"X": elements})
