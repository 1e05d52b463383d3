"""Sizes, iterations and branches that follow from data or from ordinary code."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import foretell as ft
from tests.support.forecasts import forecast_of, plan_of, with_remedies

X = "X = rand(rows=20000, cols=50, seed=1)\n"
LABELS = "y = ceil(rand(rows=20000, cols=1, min=0.01, max=7, seed=2))\n"
HIDDEN = "H = cumsum(rand(rows=20000, cols=2, seed=3))\n"


def result_of(text, opcode, **options):
    """The largest that an operator is expected to give."""
    forecast = forecast_of(text, fusion="never", **options)
    assert forecast.seconds, forecast.unknowns
    made = [x.results[0].info for x in forecast.instructions if x.opcode == opcode]
    return max(made, key=lambda x: x.elements)


def runs_of(text, opcode, **options):
    forecast = forecast_of(text, fusion="never", **options)
    assert forecast.seconds, forecast.unknowns
    return sum(x.runs for x in forecast.steps if x.instruction.opcode == opcode)


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("T = table(seq(1, nrow(y)), y)", (20000, 7)),
        ("T = matrix(1, 3, max(y) - 1)", (3, 6)),
        ("T = aggregate(target=X, groups=y, fn='sum')", (7, 50)),
        ("T = unique(y)", (7, 1)),
        ("T = removeEmpty(target=y[2:20000] != y[1:19999], margin='rows')", (19999, 1)),
        ("T = table(order(target=cbind(X, y))[, 51], 1)", (7, 1)),
        ("if (time() > 0) T = X[, 1:3] else T = matrix(-1, 9, 20000)", (20000, 3)),
        ("T = table(rowIndexMax(cumsum(X)), 1)", (50, 1)),
        ("T = table((cumsum(X[, 1]) > 9) + 1, y)", (2, 7)),
        ("if (time() > 0) y = y + 1\nT = table(y, 1)", (8, 1)),
        ("sizes = matrix('3 4 5', 3, 1)\nT = matrix(1, prod(sizes), sum(sizes))", (60, 12)),
        ("L = list(a=X, b=y)\nL['b'] = t(X)\nT = as.matrix(L['b'])", (50, 20000)),
        ("L = list()\nfor (i in 1:900) L = append(L, X[1:9, ])\nT = rbind(L)", (8100, 50)),
        ("T = eval('scale', list(X, TRUE, TRUE))", (20000, 50)),
    ],
)
def test_a_size_follows_from_labels_and_lists(text, shape):
    assert result_of(X + LABELS + text + "\nprint(cumprod(T))", "cumprod").shape == shape


def test_a_filter_keeps_the_share_that_a_sample_does():
    text = X + "print(rev(removeEmpty(target=X, margin='rows', select=X[, 1] < 0.3)))"
    assert result_of(text, "rev").max_rows == pytest.approx(6000, rel=0.25)
    assert result_of(text, "rev", assume=["2:rows=50"]).max_rows == 50


@pytest.mark.parametrize("name", ["D.csv", "D.npy"])
def test_classes_are_counted_in_a_sample_of_a_file(tmp_path, name):
    elements = np.column_stack([np.arange(30000) % 12 + 1, np.linspace(0, 1, 30000)])
    np.save(tmp_path / "D.npy", elements)
    np.savetxt(tmp_path / "D.csv", elements, "%.5g", ",")
    text = f'D = read("{tmp_path / name}")\nprint(rev(table(seq(1, nrow(D)), D[, 1])))'
    assert result_of(text, "rev").max_cols == 12


@pytest.mark.parametrize("towns", [30, 3000])
def test_categories_are_counted_in_a_sample_of_a_frame(tmp_path, towns):
    drawn = np.random.default_rng(0).integers(towns, size=60000)
    (tmp_path / "F.csv").write_text("town,k\n" + "".join(f"town {x},{x % 3}\n" for x in drawn))
    text = f"""F = read("{tmp_path / "F.csv"}", data_type="frame", header=TRUE)
    [X, M] = transformencode(target=F, spec="{{dummycode: [town]}}")
    print(rev(transformapply(target=F[1:99, ], spec="{{dummycode: [town]}}", meta=M)))"""
    assert result_of(text, "rev").max_cols == pytest.approx(towns + 1, rel=0.05)
    assert result_of(text, "rev", assume=["X:cols=777"]).max_cols == 777


@pytest.mark.parametrize(
    ("target", "others"),
    [
        ("F[, 2:3]", 1),
        ('F[, "town"]', 0),
        ("F[1:50, ]", 2),
        ("rbind(F, F)", 2),
        ("cbind(F[, 3], F[, 2])", 1),
    ],
)
def test_an_encoding_finds_its_columns_by_name_in_a_part_of_a_file(target, others, tmp_path):
    (tmp_path / "F.csv").write_text("i,town,k\n" + "".join(f"{x},t{x % 7},1\n" for x in range(99)))
    text = f"""F = read("{tmp_path / "F.csv"}", data_type="frame", header=TRUE)
    [X, M] = transformencode(target={target}, spec="{{dummycode: [town]}}")
    print(cumsum(X))"""
    assert result_of(text, "cumsum").max_cols == 7 + others


def test_each_layer_of_a_list_of_weights_has_its_own_size():
    text = """W = list(matrix(1, 50, 50), matrix(1, 50, 50), matrix(1, 50, 900), matrix(1, 900, 2))
    for (epoch in 1:1000) {
      A = X * epoch
      for (layer in 1:length(W)) A = tanh(A %*% as.matrix(W[layer]))
      print(sum(A))
    }"""
    assert runs_of(X + text, "%*%") == 4000
    assert 20000 * 900 * 8 < forecast_of(X + text).peak_bytes < 3.5 * 20000 * 900 * 8


def test_the_function_that_eval_names_is_counted():
    text = "f = function(matrix[double] A) return (matrix[double] B) { B = rev(A) }\n"
    text += X + "for (i in 1:40) X = eval('f', list(X))\nprint(sum(X))"
    assert runs_of(text, "rev") == 40


@pytest.mark.parametrize(
    "loop",
    [
        "for (i in 1:5000) {",
        "i = 0\nwhile (i < 5000) { i = i + 1;",
    ],
)
@pytest.mark.parametrize(
    "batch",
    [
        "last = min(first + 127, nrow(X)); print(rev(X[first:last, ]))\n"
        "first = last %% nrow(X) + 1",
        "last = first + 127\nif (last > nrow(X)) last = nrow(X)\nprint(rev(X[first:last, ]))\n"
        "first = ifelse(last == nrow(X), 1, last + 1)",
    ],
)
def test_a_batch_whose_ends_are_carried_has_its_size(loop, batch):
    text = f"{X}first = 1\n{loop}\n{batch}\n}}"
    assert (result_of(text, "rev").max_rows, runs_of(text, "rev")) == (128, 5000)


@pytest.mark.parametrize(
    "ending",
    [
        "if (e < 1e-9) done = TRUE\nif (i == 700) done = TRUE",
        "if (e < 1e-9) done = TRUE else if (i >= 700) done = TRUE",
        "done = e < 1e-9 | i > 699",
        "done = TRUE\nif (e > 1e-9 & i < 700) done = FALSE",
    ],
)
def test_the_limit_of_a_loop_is_the_top_of_its_range(ending):
    text = (
        X
        + f"i = 0; done = FALSE\nwhile (!done) {{\nX = cumsum(X); e = sum(X); i += 1\n{ending}\n}}"
    )
    open_ended, full = forecast_of(text), forecast_of(text, ["3:trips=700"])
    assert "of at most 700; " in " ".join(x for _, x in open_ended.assumptions)
    assert open_ended.seconds_high == pytest.approx(full.seconds_high, rel=0.05)
    assert open_ended.seconds_low < open_ended.seconds < full.seconds / 5


def test_a_queue_ends_at_its_greatest_depth():
    text = """queue = list(1)
    while (length(queue) > 0) {
      [queue, head] = remove(queue, 1)
      node = as.scalar(head)
      if (sum(cumsum(X * node)) > 0 & node < 16) {
        queue = append(append(queue, 2 * node), 2 * node + 1)
      }
    }"""
    assert runs_of(X + text, "cumsum") == 31


HALVING = """f = function(matrix[double] A, int depth) return (double s) {
  s = sum(cumsum(A))
  half = nrow(A) %%/%% 2
  if (%s) s = s + f(A[1:half, ], depth + 1) + f(A[half + 1:nrow(A), ], depth + 1)
}
"""


@pytest.mark.parametrize(
    ("condition", "assume", "calls"),
    [
        ("depth < 5", [], 31),
        ("nrow(A) > 100", [], 511),
        ("s > 9 & depth < 4", [], 15),
        ("s > 9", ["1:depth=6"], 63),
    ],
)
def test_a_bounded_recursion_is_counted(condition, assume, calls):
    assert runs_of(HALVING % condition + X + "print(f(X, 1))", "cumsum", assume=assume) == calls


def test_a_deep_recursion_is_counted():
    text = "f = function(int n) { print(rev(matrix(n, 2, 2))); if (n > 1) f(n - 1) }\nf(600)"
    assert runs_of(text, "rev") == 600


def test_a_sparse_matrix_fills_in_a_loop():
    text = "S = rand(rows=9000, cols=9000, sparsity=2e-4)\nfor (i in 1:N) S = S %*% S\nprint(S)"
    thin, full = (forecast_of(text.replace("N", iterations)).peak_bytes for iterations in "15")
    assert thin < 1e8 < 9000**2 * 8 < full


@pytest.mark.parametrize("from_file", [False, True])
def test_skewed_columns_fill_a_product(tmp_path, from_file):
    text = """rows = ceil(rand(rows=30000, cols=1, min=0.01, max=3000, seed=1))
    S = table(rows, ceil(rand(rows=30000, cols=1, min=0.01, seed=2) ^ 6 * 20000), 3000, 20000)\n"""
    real = scipy.sparse.coo_array(ft.compile(text, outputs=["S"]).run()["S"])
    if from_file:
        scipy.io.mmwrite(tmp_path / "S.mtx", real)
        text = f'S = read("{tmp_path / "S.mtx"}")\n'
    product = result_of(text + "print(rev(S %*% t(S)))", "rev")
    assert product.density > 0.5 * (real @ real.T).nnz / 3000**2 > 0.1


@pytest.mark.parametrize(
    "text",
    [
        "print(rev(table(H[, 1], H[, 2])))",
        "print(matrix(1, as.scalar(H[9, 1]), 2))",
        "while (sum(H) > 1) H = cbind(H, H[, 1])\nprint(H)",
        "for (i in 1:as.scalar(H[9, 1])) print(i)",
        "[E, M] = transformencode(target=as.frame(H), spec='{dummycode: [C1]}')\nprint(sum(E))",
        "[E, M] = transformencode(target=as.frame(H), spec='{bag_of_words: [C1]}')\nprint(sum(E))",
        "F = as.frame(H)\n[E, M] = transformencode(target=F, spec='{dummycode: [C1]}')\n"
        "print(sum(transformapply(target=F, spec='{dummycode: [C1]}', meta=M)))",
        "print(sum(read('missing.csv')))",
        "print(read('missing.csv', data_type='frame'))",
        "f = function(int n) { if (time() > n) f(n + 1) }\nf(1)",
        "print(rev(aggregate(target=H, groups=H[, 1], fn='sum')))",
    ],
)
def test_the_remedy_of_an_unknown_settles_the_forecast(text):
    program = ft.compile(HIDDEN + text)
    plan = program.explain()
    assert plan.seconds is None
    settled = with_remedies(plan, program.explain)
    assert settled.seconds_low < settled.seconds < settled.seconds_high
    assert settled.peak_bytes <= settled.peak_bytes_high


def test_with_nothing_assumed_the_range_spans_at_most_a_factor_of_two():
    plan = plan_of(X + "for (i in 1:999) X = sqrt(X) + i\nprint(sum(X))")
    assert "assumed" not in str(plan)
    assert plan.seconds_low < plan.seconds < plan.seconds_high <= 2 * plan.seconds_low


def test_following_a_script_writes_and_prints_nothing(tmp_path, capsys):
    path = tmp_path / "out.csv"
    text = f'write(seq(1, 9), "{path}")\nprint(rev(table(read("{path}"), 1)))\nprint("ran")'
    assert result_of(text, "rev").shape == (9, 1)
    assert (path.exists(), capsys.readouterr().out) == (False, "")
