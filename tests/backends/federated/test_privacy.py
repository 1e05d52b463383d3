"""What a site's owner protects stays there, whatever a program or a bare request asks."""

import re

import numpy as np
import pytest

import foretell as ft
from foretell.backends.federated import wire
from foretell.backends.federated.work import permitted
from tests.backends.federated.raw import Raw, opening, ref, running
from tests.support.sites import federated_call

X = np.random.default_rng(0).normal(size=(45, 9))
WOULD_LEAVE, SINGLES_OUT, SLICES = "would leave", "could single out a row", "a slice of its rows"


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("print(toString(X))", WOULD_LEAVE),
        ("write(exp(X), 'never.csv')", WOULD_LEAVE),
        ("print(toString(rowSums(X)))", WOULD_LEAVE),
        ("print(toString(list(1, X)))", WOULD_LEAVE),
        ("if (total > 0) print(toString(t(X %*% matrix(1, 9, 1))))", WOULD_LEAVE),
        ("print(as.scalar(X[3, 2]))", SLICES),
        ("print(sum(X[3, ]))", SLICES),
        ("print(sum(X[8:30, ]))", SLICES),
        ("print(sum(X) - sum(X[2:45, ]))", SLICES),
        ("print(sum(t(X)[, 2:45]))", SLICES),
        ("print(sum(order(target=X, by=1)))", "cannot run at the sites"),
        (
            "print(sum(removeEmpty(target=X, margin='rows', select=X[, 1] > 1)))",
            "cannot run at the sites",
        ),
        ("print(quantile(X[, 1], 0.9))", "cannot run at the sites"),
        ("print(sum(table(ceil(abs(X[, 1])), 1, X[, 2], 9, 1)))", "cannot run at the sites"),
        ("for (i in 1:45) print(sum(X[i, ]))", SLICES),
        ("print(sum(t(seq(1, 45) == 7) %*% X))", SINGLES_OUT),
        ("print(sum(X * (seq(1, 45) == 7)))", SINGLES_OUT),
        ("print(sum(table(seq(1, 2), seq(1, 2), 2, 45) %*% X))", SINGLES_OUT),
        ("print(sum(cbind(X, seq(1, 45))))", SINGLES_OUT),
        ("print(max(X %*% t(X)))", WOULD_LEAVE),
        ("print(max(cumsum(X)))", "cannot run at the sites"),
        ("print(median(X[, 1]))", "cannot run at the sites"),
    ],
)
def test_a_program_is_refused_before_any_data_moves(sites, line, cause, optimize):
    text = f"X = {federated_call(sites, 'sums/P.npy', X)}\ntotal = sum(X)\nprint(total)\n{line}"
    before = len(sites[0].released)
    with pytest.raises(ft.ScriptError, match=cause) as raised:
        ft.compile(text, optimize=optimize).run()
    assert raised.value.location.line == 4
    assert f"sums/P.npy at {sites[0].address} allows only aggregates of 5 or" in str(raised.value)
    assert len(sites[0].released) == before


def test_one_private_part_stops_even_a_sum(sites):
    addresses = [sites[0].put("public/P.npy", X), sites[1].put("private/P.npy", X)]
    head = f"X = federated(list{tuple(addresses)})\nY = X * 2\n"
    assert ft.compile(head + "R = sum(Y[1:45, ]) + nrow(Y)", outputs="R").run()["R"] == (
        pytest.approx(2 * X.sum() + 90)
    )
    with pytest.raises(ft.ScriptError, match=f"3:7: .*P.npy at {sites[1].address} is private"):
        ft.compile(head + "print(sum(Y))")


def test_a_refusal_inside_the_library_points_at_the_call(sites):
    text = f"X = {federated_call(sites, 'sums/P.npy', X)}\nB = l2svm(X=X, Y=y > 0)"
    with pytest.raises(ft.ScriptError, match=f"^<script>:2:.*{SINGLES_OUT}"):
        ft.compile(text, inputs={"y": X[:, :1]}, outputs="B")


def test_a_split_by_columns_lets_out_what_folds_its_rows(sites):
    head = f"X = {federated_call(sites, 'sums/C.npy', X, axis=1)}\n"
    found = ft.compile(head + "R = colSds(X - colMeans(X)) + mean(X)", outputs="R").run()["R"]
    assert found.ravel() == pytest.approx(X.std(axis=0, ddof=1) + X.mean())
    for line in ("print(max(rowSums(X)))", "print(max(X %*% seq(1, 9)))", "print(sum(X[2, ]))"):
        with pytest.raises(ft.ScriptError, match=r"2:.*sums/C\.npy"):
            ft.compile(head + line, optimize=False)


def test_what_only_the_run_can_tell_is_refused_then(sites):
    text = f"X = {federated_call(sites, 'sums/P.npy', X)}\nprint(sum(X[1:ceil(mean(X ^ 2) * 6), ]))"
    program = ft.compile(text)
    with pytest.raises(ft.ScriptError, match=f"2:.*{SLICES}"):
        program.run()


def test_tracing_moves_no_rows(sites, tmp_path):
    remote, before = ft.federated(sites[0].put("sums/P.npy", X)), len(sites[0].released)
    text, given = "write(colSums(as.matrix(L[1]) + X), $out)", {"X": remote, "L": [remote]}
    ft.compile(text, args={"out": tmp_path / "R.npy"}, inputs=given, lineage=True).run()
    assert np.load(tmp_path / "R.npy")[0] == pytest.approx(2 * X.sum(axis=0))
    public = ft.federated(sites[0].put("public/P.npy", X))
    for trace in (tmp_path / "R.npy", public.sum().lineage()):
        with pytest.raises(ft.ScriptError, match="a federated matrix has no fingerprint"):
            ft.replay(trace)
    assert [x["shape"] for x in sites[0].released[before:]] == [[1, 9]]


ONE_HOT = {"dense": [45, 1]}
KERNEL = {
    "template": "row",
    "nodes": [
        ["<input>", "rows", 45, []],
        ["<input>", "shared", 45, []],
        ["%*%", "rows", 1, [0, 1]],
        ["+", "rows", 45, [0, 1]],
        ["colSums", "total", 45, [3]],
    ],
    "outputs": [4],
    "reassociates": False,
}
COLUMN = running("<index>", ref(1), None, None, 1, None, name=2)


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([{"get": 1}], WOULD_LEAVE),
        ([running("+", ref(1), 0.0)], WOULD_LEAVE),
        ([running("rowSums", ref(1), name=2), {"get": 2}], WOULD_LEAVE),
        ([running("sum", ref(1)), {"get": 1}], WOULD_LEAVE),
        ([running("<index>", ref(1), 3, 3, None, None, name=2)], SLICES),
        ([running("t%*%", ONE_HOT, ref(1))], SINGLES_OUT),
        ([running("%*%", {"dense": [1, 45]}, ref(1))], SINGLES_OUT),
        ([running("*", ONE_HOT, ref(1), name=2)], SINGLES_OUT),
        ([running("<group sum>", ref(1), ONE_HOT, 2)], SINGLES_OUT),
        ([running("<index>", ref(1), 1, 44, None, None, name=2)], SLICES),
        (
            [opening("sums/P.npy", 2, True), running("<index>", ref(2), None, None, 2, 45, name=3)],
            SLICES,
        ),
        ([running("<slice>", ref(1), 1, None, None, 0, name=2)], "neither an aggregate"),
        ([running("colMaxs", ref(1), name=2)], "share this value"),
        ([running("^", ref(1), 200.0, name=2), running("colSums", ref(2), name=3)], "contribute"),
        ([running("seq", 1, 45, None, name=2), running("t%*%", ref(2), ref(1))], SINGLES_OUT),
        (
            [
                opening("public/P.npy", 2),
                running("*", ref(2), ONE_HOT, name=3),
                running("t%*%", ref(3), ref(1)),
            ],
            SINGLES_OUT,
        ),
        ([running("%*%t", ref(1), ref(1), name=2)], "mix its rows"),
        ([opening("sums/P.npy", 2, turned=True), running("%*%", ref(2), ref(1))], None),
        ([opening("sums/P.npy", 2, turned=True), running("colSums", ref(2))], WOULD_LEAVE),
        ([COLUMN, running(KERNEL, {"fill": [45, 45, 0.0]}, ref(2))], "mix its rows"),
        ([running("t", ref(1), name=2)], "neither an aggregate"),
        ([running("rbind", ref(1), {"fill": [9, 9, 0.0]}, name=2)], "neither an aggregate"),
        ([running("lower.tri", ref(1), True, True, name=2)], "neither an aggregate"),
        ([running("<take>", ref(1), {"fill": [1, 1, 0.0]}, 0, name=2)], "neither an aggregate"),
        ([running("<cell>", ref(1), 1, 1)], "not an operator that a site runs"),
        ([opening("sums/few.npy", 2), running("sum", ref(2))], "it has only 4 rows"),
        ([opening("private/P.npy", 2), running("sum", ref(2))], "is private"),
        ([opening("private/P.npy", 2), running("t%*%", ref(1), ref(2))], "is private"),
    ],
)
def test_the_worker_enforces_the_rule_itself(sites, steps, cause):
    site, body = sites[0], []
    for name in ("sums/P.npy", "public/P.npy", "private/P.npy"):
        site.put(name, X)
    site.put("sums/few.npy", X[:4])
    wire.encoded(np.eye(45)[:, [7]], body)
    with Raw(site) as client:
        client.values(opening("sums/P.npy"))
        if cause is None:  # an aggregate, however it is spelt
            assert client.values(*steps)[-1] == pytest.approx(X.T @ X)
            return
        before = len(site.released)
        assert re.search(cause, client.refusal(*steps, body=body))
        assert len(site.released) == before
        assert client.values(running("sum", ref(1))) == [pytest.approx(X.sum())]


def test_errors_do_not_quote_protected_elements(sites):
    site = sites[0]
    site.put("sums/P.npy", X)
    (site.folder / "sums" / "text.csv").write_text("1,2\n3,Jane Doe\n")
    with Raw(site) as client:
        told = client.refusal(opening("sums/text.csv"))
        assert "Jane" not in told
        assert "Jane" in site.log[-1]["reason"]
        told = client.refusal(
            opening("sums/P.npy"), COLUMN, running("<group sum>", ref(1), ref(2), 2)
        )
        assert told == "the operator failed on protected values, so the details cannot be shown"


ON_ARRAYS = [
    lambda x: x.reshape(45, 3, 3).sum(),
    lambda x: x[:, :, None].max((0, 2)),
    lambda x: (x * np.ones((2, 1, 1), np.float32)).sum((0, 1)),
    lambda x: abs(x * 1j).sum(0),
    lambda x: np.stack([x, x])[1, 7],
]


@pytest.mark.parametrize("step", ON_ARRAYS)
@pytest.mark.parametrize("execution", ["hybrid", "streamed"])
def test_an_array_is_made_only_of_rows_that_may_leave(sites, tmp_path, step, execution):
    settings, before = ft.Settings(execution=execution), len(sites[0].released)
    private = ft.federated(sites[0].put("sums/P.npy", X))
    with pytest.raises(ft.ScriptError, match="leave"):
        step(private).compute(settings=settings)
    with pytest.raises(ft.ScriptError, match="leave"):
        ft.write(step(private), tmp_path / "never.npy", settings=settings)
    with pytest.raises(ft.ScriptError, match="leave"):
        ft.write(private[:, 0], tmp_path / "never.npy", settings=settings)
    assert not sites[0].released[before:]
    assert not [*tmp_path.iterdir()]
    public = ft.federated(sites[0].put("public/P.npy", X))
    assert step(public).compute(settings=settings) == pytest.approx(step(X))


def test_a_site_runs_no_operator_on_arrays():
    assert not [x.name for x in permitted().values() if x.role or x.name.startswith("np.")]
