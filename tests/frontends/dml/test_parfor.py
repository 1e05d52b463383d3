import threading

import numpy as np
import pytest

import foretell as ft
from foretell.runtime import parfor
from tests.support.scripts import failure, printed

SETUP = "n = 8\nsize = 2\nR = matrix(1, 40, 40)\nx = 0\n"


def loop(body, header="i in 2:n"):
    return f"{SETUP}parfor ({header}) {{\n{body}\n}}\nprint(sum(R) + x)"


@pytest.mark.parametrize(
    "body",
    [
        "R[i, 1] = R[i, 2] + 1",
        "R[, i] = R[, i] * nrow(R)",
        "R[2 * i, 1] = R[2 * i + 3, 1]",
        "R[i, 1] = R[i - 1, 2]",
        "R[((i - 1) * size + 1):(i * size), ] = matrix(i, size, 40)",
        "first = (i - 1) * 3 + 1; R[first:(first + 2), 1] = seq(1, 3)",
        "for (j in 1:size) R[(i - 1) * size + j, 1] = j",
        "for (j in size:1) R[(i - 1) * size + j, 1] = j",
        "for (j in (i * 2):min(n, i * 2 + 1)) R[i, j] = j",
        "for (j in 1:i) R[i, j] = j",
        "R += matrix(i, 40, 40)",
        "n2 = i * 2; if (n2 > 4) R[n - i + 1, 1] = n2",
    ],
)
def test_independent_iterations(body, capsys):
    assert printed(loop(body)) == printed(loop(body).replace("parfor", "for"))
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (
            "R[i, 1] = R[i - 1, 1]",
            "R[i, 1] (line 6) writes an element that another iteration reads as R[i - 1, 1]",
        ),
        ("R[1, 1] = i", "another iteration writes as R[1, 1]"),
        ("R[i:(i + 1), 1] = seq(1, 2)", "another iteration writes"),
        ("R[i, 1] = sum(R)", "another iteration reads as R "),
        ("R[i, ] = R[2, ]", "another iteration reads as R[2, ]"),
        ("for (j in 3:1) R[j, 1] = i", "another iteration writes as R[j, 1]"),
        ("for (j in (i + 1):i) R[j, 1] = i", "another iteration writes as R[j, 1]"),
        ("for (j in 1:2) x = x + j", "each parfor iteration replaces x"),
        ("R = R + i", "R = R + i (line 6) changes R"),
        ("R += R", "changes R"),
        ("x = x + i", "changes x"),
        ("x += i", "add to the scalar x"),
        ("x = i", "each parfor iteration replaces x"),
    ],
)
def test_dependencies_are_named(body, words):
    error = failure(loop(body))
    assert words in error.message
    assert error.location.line == 5


@pytest.mark.parametrize(
    "body",
    [
        "R[i %% 2 + 1, 1] = i",
        "R[i + 3, 1] = R[i, 1] + i",
        "for (j in 1:3) R[j * 10 + i, 1] = j",
        "if (sum(R[i - 1, 1]) > 0) R[i, 1] = 0",
        "if (i == 2) first = i; R[i, 1] = first",
        "for (j in 1:2) size = j; R[i, 1] = size",
        "for (j in 2:size) R[i * size + j, 1] = j",
        "for (j in n:1) R[2, i] = R[j, i - 1] + 1",
    ],
)
def test_a_doubtful_loop_runs_in_order_and_says_so(body, capsys):
    assert printed(loop(body)) == printed(loop(body).replace("parfor", "for"))
    assert "this parfor runs sequentially" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("body", "header"),
    [
        ("z = i * 1.0; w = 3.0\n" + "z = z * z; w = w * w\n" * 60 + "R[i, 1] = z + w", "i in 1:2"),
        ("R[(i - 4e18 * 4):i, 1] = 0", "i in 1:2"),
        ("R[i, 1] = 0", "i in seq(1, n, 0)"),
    ],
    ids=["squares", "wide range", "no step"],
)
def test_extreme_indices_end_as_in_a_for_loop(body, header):
    def outcome(text):
        try:
            return printed(text)
        except ft.ScriptError as error:
            return error.message

    assert outcome(text := loop(body, header)) == outcome(text.replace("parfor", "for"))


def test_check_0_allows_anything():
    assert printed(loop("x = x + i", "i in 1:3, check=0")) == ["1606.0"]
    assert printed(loop("x = x + i", "i in 1:3, check=$1"), args=[0]) == ["1606.0"]


HEAVY = """
R = matrix(-1, 12, 2)
S = matrix(1, 1, 1)
L = list(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)
parfor (i in 1:12) {
  total = sum(sin(X * i))
  if (i == fails) stop("at " + i)
  print(i)
  if (i > 1) R[i, 1] = total
  R[i, 2] = ifelse(i == 5, NaN, 0)
  S += as.matrix(i)
  L[i] = i
}"""


@pytest.fixture
def workers(monkeypatch):
    started = []

    class CountedThread(threading.Thread):
        def start(self):
            started.append(self)
            super().start()

    monkeypatch.setattr(parfor, "Thread", CountedThread)
    return started


def heavy_program(threads, fails=0):
    inputs = {"X": np.linspace(0, 1, 400_000).reshape(-1, 100), "fails": fails}
    settings = ft.Settings(threads=threads, fusion="never")
    return ft.compile(HEAVY, inputs=inputs, outputs=["R", "S", "L"], settings=settings)


def test_threads_give_the_results_and_output_of_one(workers, capsys):
    expected, output = heavy_program(1).run(), capsys.readouterr().out
    assert not workers
    np.testing.assert_equal(heavy_program(3).run(), expected)
    assert capsys.readouterr().out == output
    assert len(workers) == 3


def test_an_error_in_a_worker_comes_after_the_earlier_output(workers, capsys):
    with pytest.raises(ft.ScriptError, match=r"<script>:7:\d+: error: at 4"):
        heavy_program(2, fails=4).run()
    assert capsys.readouterr().out.split() == ["1", "2", "3"]
    assert [worker.is_alive() for worker in workers] == [False, False]


def test_workers_are_limited_by_memory(workers, monkeypatch):
    monkeypatch.setattr("foretell.runtime.parfor_plan.available_bytes", lambda budget: 16e6)
    heavy_program(8).run()
    assert 2 <= len(workers) <= 5  # each holds at least one temporary of 3.2 MB


def test_light_iterations_stay_on_one_thread(workers):
    printed(loop("R[i, 1] = i"))
    assert not workers
