import json

import pytest

import foretell as ft
from foretell.forecast.assumptions import Assumptions
from foretell.forecast.walk.state import MOST_EFFORT
from foretell.forecast.walk.walker import walked

GIGABYTE = "X = rand(rows=1250000, cols=100)\n"


def plan_of(text, **settings):
    return ft.compile(text, settings=ft.Settings(threads=2, **settings)).explain()


def test_time_follows_the_iterations():
    few, many = (
        plan_of(GIGABYTE + f"for (i in 1:{n}) print(sum(X * i))").seconds for n in (1000, 10_000)
    )
    assert many / few == pytest.approx(10, rel=0.1)


@pytest.mark.parametrize(
    ("text", "settings", "gigabytes"),
    [
        ("print(sum(exp(X) * X))", {}, 1),
        ("print(sum(exp(X) * X))", {"fusion": "never"}, 2),
        ("print(sum(exp(X) * X))", {"optimize": False}, 3),
        ("Y = exp(X)\nZ = exp(Y)\nprint(sum(Z))", {"optimize": False}, 2),
        ("Y = X\nwhile (FALSE) {}\nprint(sum(X) + sum(Y))", {}, 1),
        ("for (i in 1:9) X[i, 1] = 0\nprint(sum(X))", {}, 1),
        ("f = function(matrix[double] A) { print(rev(A)) }\nf(X)\nprint(X)", {}, 2),
        ("if (time() > 0) print(rev(X))\nprint(X)", {}, 2),
    ],
)
def test_peak_memory_follows_liveness(text, settings, gigabytes):
    assert plan_of(GIGABYTE + text, **settings).peak_bytes / 1e9 == pytest.approx(
        gigabytes, abs=0.2
    )


def test_a_limit_is_a_stated_assumption():
    plan = plan_of(GIGABYTE + "i = 0\nwhile (i < 150 & sum(X) > 1) { X = X / 2; i += 1 }")
    assert (
        "assumed  line 3: the loop runs about 16 iterations, of at most 150; set it with assume="
        in str(plan)
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("while (sum(X) > 1) X = X / 2", "per iteration of the loop at line 2"),
        ("Y = table(cumsum(X[, 1]), 1)\nprint(sum(Y))", "unknown  line 2: the size of table("),
        ("f = function(int n) { if (time() > n) f(n + 1) }\nf(1)", "how deep f recurses"),
    ],
)
def test_what_cannot_be_known_is_not_guessed(text, words):
    plan = plan_of(GIGABYTE + text)
    assert plan.seconds is None
    assert words in str(plan)


def test_metadata_alone_is_enough(tmp_path):
    sizes = {"data_type": "matrix", "format": "csv", "rows": 10**9, "cols": 125}
    (tmp_path / "big.csv.mtd").write_text(json.dumps(sizes))
    plan = ft.compile("print(sum(read($f)))", args={"f": tmp_path / "big.csv"}).explain()
    assert plan.peak_bytes < 1e9  # it is streamed
    assert "1.0 TB streamed" in str(plan)
    assert plan.seconds > 60


@pytest.mark.parametrize(
    "loop",
    ["for (i in 1:100) {", "i = 0\nwhile (i < 100 & sum(Q) > 0) { i = i + 1;"],
)
def test_a_matrix_that_grows_for_a_limited_time_has_a_bound(loop):
    plan = plan_of("Q = rand(rows=1e6, cols=1)\n" + loop + " Q = cbind(Q, rowSums(Q)) }\nprint(Q)")
    assert 2 * 100 * 8e6 < plan.peak_bytes <= plan.peak_bytes_bound < 1.5 * plan.peak_bytes


def test_growth_with_no_limit_has_no_bound():
    text = "Q = rand(rows=1e6, cols=1)\nwhile (sum(Q) < 1e9) Q = cbind(Q, rowSums(Q))\nprint(Q)"
    assert plan_of(text).peak_bytes_bound is None


def test_a_sparse_random_matrix_is_not_bounded_as_if_dense():
    plan = plan_of("X = rand(rows=1e6, cols=1e6, sparsity=1e-4)\nprint(max(rowSums(X)))")
    assert 1.2e9 < plan.peak_bytes <= plan.peak_bytes_bound < 1.5 * plan.peak_bytes


def test_matrices_derived_from_one_sparse_matrix_share_its_entries():
    made = (
        "R = rand(rows=1e6, cols=1e6, sparsity=1e-4)\nS = rand(rows=1e6, cols=1e6, sparsity=1e-4)\n"
    )
    same, other = (
        plan_of(made + f"print(R ^ 2 - {x})\nprint(R)\nprint(S)", fusion="never") for x in "RS"
    )
    assert other.peak_bytes - same.peak_bytes > 1.2e9


def test_the_lines_of_a_recursion_are_not_counted():
    function = (
        "f = function(int n) return (int r) {\nif (n < 2) r = 1 else r = f(n - 1) + f(n - 2)\n}\n"
    )
    lines = json.loads(plan_of(function + "print(f(time() %% 9))").to_json())["lines"]
    assert [(x["runs"], x["seconds"]) for x in lines if x["line"] == 2] == [(None, None)]


def test_iterations_that_follow_from_a_bound_are_a_limit():
    text = (
        "K = removeEmpty(target=cumsum(X), margin='rows')\nfor (i in 1:nrow(K)) print(sum(K * i))"
    )
    assert "≤ 1,250,000" in str(plan_of(GIGABYTE + text))


def test_the_bound_counts_what_blas_packs_of_a_tall_factor():
    def bound(columns):
        program = ft.compile("Y = A %*% W", inputs={"A": tall, "W": columns}, outputs=["Y"])
        return program.explain(fusion="never", threads=2).peak_bytes_bound

    tall = ft.placeholder((40_000, 900))
    assert bound(ft.placeholder((900, 2))) - bound(ft.placeholder((900, 1))) > 6e7


def test_the_bound_counts_the_compiler_of_a_sparse_kernel():
    text = """X = rand(rows=20000, cols=2000, sparsity=0.02)
    for (i in 1:3000) print(sum((X * i) ^ 2))"""
    plan = plan_of(text)
    assert "compiles 1 kernel" in str(plan)
    assert plan.peak_bytes_bound > 1.1 * plan.peak_bytes


def nest_of(head, levels):
    heads = "".join(head.format(k=k) + "\n" for k in range(levels))
    return f"x = time()\n{heads}x = x + 1\n{'}' * levels}\nprint(x)"


@pytest.mark.parametrize(
    ("head", "runs"),
    [
        ("i{k} = 0\nwhile (i{k} < 2) {{\ni{k} = i{k} + 1", 2**12),
        ("for (i{k} in 1:3) {{", 3**12),
        ("while (x < time() + {k}) {{", 1),
    ],
)
def test_a_deep_nest_is_forecast_with_little_effort(head, runs):
    program = ft.compile(nest_of(head, 12), settings=ft.Settings(optimize=False))
    compiled = program._executable.compiled_for([])
    _, walk = walked(compiled.hops, {}, Assumptions((), compiled.plan.main.span.source))
    assert walk.effort < MOST_EFFORT / 10
    lines = json.loads(program.explain().to_json())["lines"]
    assert [x["runs"] for x in lines if x["code"] == "x = x + 1"] == [runs]
