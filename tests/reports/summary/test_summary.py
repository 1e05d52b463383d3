import json

import pytest

import foretell as ft

TWO = ft.Settings(threads=2)
SPARSE = "S = rand(rows=100000, cols=5000, sparsity=0.001)\n"


def report(text, **options):
    return str(ft.compile(text, settings=TWO, **options).explain())


def notes(text, label, **options):
    return [x[9:] for x in report(text, **options).splitlines() if x.startswith(label)]


def test_a_rewrite_is_shown_in_the_users_names_with_its_gain():
    text = "H = rand(rows=9000, cols=9000)\nx = rand(rows=9000, cols=1)\nprint(t(H) %*% H %*% x)"
    change = notes(text, "changed")[0]
    assert change.startswith("line 3: chain-order: t(H) %*% H %*% x → t(H) %*% (H %*% x), saves ")


LONG = "(cumsum(X) + exp(X) * 1.234567 + log(X) * 2.3456789 - sqrt(X) * 3.456789)"


@pytest.mark.parametrize(
    ("code", "after"),
    [
        ("t(X) %*% y", ["a product that does not copy the transpose"]),
        ("t(X) %*% X", ["a symmetric product, of which one triangle is computed"]),
        (f"{LONG} * 1", ["nothing, as it changes no value"]),
        (f"{LONG} ^ 2", []),
        ("X ^ 2.0", []),
        ("as.scalar(X[nrow(y) - 1, 2])", []),
        ("diag(y) %*% X", ["ifelse(y != 0, X, 0.0) * y"]),
    ],
)
def test_a_rewrite_that_would_read_as_before_is_put_in_words_or_left_out(code, after):
    text = f"X = rand(rows=900, cols=90)\ny = rand(rows=900, cols=1)\nprint({code})"
    changes = json.loads(ft.compile(text, fusion="never").explain().to_json())["changes"]
    assert [x["after"] for x in changes] == after


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            SPARSE + "print(cumsum(S + 1))",
            "line 2: S + 1 makes a sparse matrix dense, from 6.4 MB to 4.0 GB",
        ),
        (
            SPARSE + "for (i in 1:99) S[i, i] = i\nprint(S)",
            "S is copied on each of 99 runs, as it is sparse",
        ),
        (
            "R = matrix(0, 1, 999)\nfor (i in 1:9000) R = rbind(R, R[1, ] + i)\nprint(R)",
            "line 2: R is copied on each of 9,000 runs; make it full size once",
        ),
        ("X = rand(rows=1e6, cols=1e6)\nprint(inv(X))", "is over the budget"),
    ],
)
def test_advice(text, words):
    assert any(words in line for line in notes(text, "advice"))


def test_advice_on_a_slow_format(tmp_path):
    sizes = {"data_type": "matrix", "format": "csv", "rows": 10**6, "cols": 100}
    (tmp_path / "x.csv.mtd").write_text(json.dumps(sizes))
    (advice,) = notes("print(sum(read($f)))", "advice", args={"f": tmp_path / "x.csv"})
    assert "of the time is parsing; as .npy the read would take" in advice


def test_a_slow_product_brings_no_advice_to_fuse_the_small_steps_on_its_line():
    text = "X = rand(rows=1e7, cols=100)\nprint(toString(exp(t(X) %*% X / 7 - 1)))"
    assert notes(text, "advice") == []


def test_a_good_plan_gets_no_advice():
    assert notes("X = rand(rows=1e6, cols=50)\nfor (i in 1:99) print(sum(X * i))", "advice") == []


def test_a_library_function_is_charged_to_its_call():
    text = report("X = rand(rows=1e5, cols=50)\nB = lmDS(X=X, y=X[, 1], verbose=FALSE)\nprint(B)")
    table = text.split("\n\n")[1]
    assert any(
        row.split()[:2] == ["2", "B"] and "library function" in row for row in table.splitlines()
    )


def test_the_report_fits_a_terminal():
    text = (
        "X = rand(rows=1e6, cols=50)\ni = 0\nwhile (i < 99 & sum(X) > 0) { X = "
        + "X * 2 + " * 9
        + "X; i += 1 }"
    )
    plan = ft.compile(text, settings=TWO).explain()
    assert max(map(len, plan.to_text(80).splitlines())) <= 80


@pytest.mark.parametrize("width", [40, 60, 80, 100, 120])
def test_a_narrow_terminal_keeps_measured_figures_whole(width):
    text = "X = rand(rows=200, cols=20, min=1, max=2, seed=1234567)\nprint(sum(cumsum(X)))"
    table = ft.compile(text, settings=TWO).explain(analyze=True).to_text(width).split("\n\n")[1]
    assert max(map(len, table.splitlines())) <= width
    assert "32 kB, 200 x 20, 4,000 nnz" in table
    assert width < 60 or "actual" in table


def test_a_wrong_width_or_assumption_is_a_usage_error():
    program = ft.compile("print(1)", settings=TWO)
    with pytest.raises(ft.UsageError, match="width"):
        program.explain().to_text(0)
    with pytest.raises(ft.UsageError, match="PLACE:KEY=VALUE"):
        program.explain(assume=[3])


SETTLING = """f = function(Matrix[Double] z) return (Matrix[Double] p) {
  p = exp(-z) * 0.5 + 1
}
v = rand(rows=30000000, cols=1, seed=1)
CALLS
while (sd(v) > 1e-3) v = f(v)
print(sum(v))
"""


def test_the_gain_of_fusion_follows_the_assumed_iterations():
    program = ft.compile(SETTLING.replace("CALLS", ""), settings=TWO)

    def saved(iterations):
        changes = json.loads(program.explain(assume=[f"6:trips={iterations}"]).to_json())["changes"]
        return next(x["seconds_saved"] for x in changes if x["before"].startswith("exp(-z)"))

    assert saved(1000) == pytest.approx(100 * saved(10))
    assert saved(10) > 0


def test_a_function_that_is_called_in_an_open_loop_and_before_it():
    text = SETTLING.replace("CALLS", "for (i in 1:3) v = f(v)")
    assert " 3 + 1/iter " in report(text)
    assert sum("fusion: exp(-z)" in x for x in notes(text, "changed")) == 1


def test_an_assumed_size_is_not_taken_for_the_files(tmp_path):
    (path := tmp_path / "x.csv").write_text("1,2\n" * 7)
    program = ft.compile("X = read($path)\nprint(sum(X))", args={"path": path})
    text = str(program.explain(assume=["X:rows=1e6"]))
    assert "X has 1,000,000 rows, as given" in text
    assert "holds about 1,000,000" not in text
