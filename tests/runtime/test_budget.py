"""The resident size of real processes stays within --memory, and the answers do not change."""

import gc
import json
import os
import signal
import subprocess
import sys
import weakref
from contextvars import copy_context

import numpy as np
import pytest

from foretell.io.parallel import ordered_map
from foretell.ops.claims import claim, claim_handler
from foretell.ops.values import ListValue
from foretell.runtime.spilling import replace_everywhere
from tests.support.processes import foretell

BUDGET = 200_000_000
RIDGE = """
D = read($data)
X = D[, 2:ncol(D)]
y = D[, 1]
w = solve(t(X) %*% X + diag(matrix(0.1, ncol(X), 1)), t(X) %*% y)
print(sum(w))
print(sum((X %*% w - y) ^ 2))
"""
KMEANS = """
X = read($data)
C = X[1:5, ]
for (i in 1:3) {
  D = t(rowSums(C ^ 2)) - 2 * X %*% t(C)
  P = D <= rowMins(D)
  C = (t(P) %*% X) / t(colSums(P))
}
print(sum(C))
"""
# Each matrix fits, and all four do not. They are made in a function, by a size that the plan lacks.
CROWD = """
make = function(int n, int seed) return (matrix[double] A) { A = rand(rows=n, cols=100, seed=seed) }
n = as.integer(sum(rand(rows=10, cols=1, seed=1) < 2) * 4000)
L = list()
for (i in 1:8) L = append(L, make(n, i))
for (i in 1:8) print(median(as.matrix(L[i])[, i]) + sum(rev(as.matrix(L[i]))[1:9, ]))
"""
WIDE_PIPELINE = """
X = rand(rows=300000, cols=10, seed=1)
H = tanh(X %*% rand(rows=10, cols=200, seed=2))
for (i in 1:2) H = H / (rowSums(H) + i)
print(sum(H * H) + max(rowIndexMax(H)))
"""
# Many matrices of 2.4 MB fill the budget, and `step` needs their room. The first line loads Arrow,
# for which room would otherwise be kept.
FILLED = """
write(matrix(1, 1, 1), "one.parquet")
middle = function(int n) return (double m) {{ m = median(rand(rows=n, cols=1, seed=1)) }}
n = as.integer(sum(rand(rows=10, cols=1, seed=1) < 2) * 300)
L = list()
for (i in 1:70) L = append(L, rand(rows=n, cols=100, seed=i))
{step}
for (i in 1:70) if (i %% 23 == 1) print(sum(as.matrix(L[i])))
"""
# An infinity fails the check on A %*% (B %*% v), so the 200 MB of A %*% B are computed after all.
FALLBACK = """
A = rand(rows=5000, cols=10, seed=1)
B = rand(rows=10, cols=5000, seed=2)
v = rand(rows=5000, cols=1, seed=3)
v[1, 1] = 1 / (sum(v) < 0)
print(sum(A %*% B %*% v > 0))
"""
EVAL = 'print(as.scalar(eval(ifelse(n > 0, "middle", "other"), list(2000000))))'


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "data.npy"
    elements = np.lib.format.open_memmap(path, "w+", shape=(2 * BUDGET // 800, 100))
    np.random.default_rng(0).random(out=elements)
    yield path
    path.unlink()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "plans"),
    [
        (RIDGE, [[], ["--no-optimize"]]),
        (KMEANS, [[]]),
        (CROWD, [[], ["--reuse"]]),
        (WIDE_PIPELINE, [[]]),
        (FILLED.format(step=FALLBACK), [["--fusion", "never"], ["--reuse"]]),
        (FILLED.format(step=EVAL), [[]]),
    ],
    ids=["ridge", "kmeans", "crowd", "wide-pipeline", "fallback", "eval"],
)
def test_the_budget_holds_and_the_answer_stays(text, plans, data, tmp_path):
    script = tmp_path / "job.dml"
    script.write_text(text)
    arguments = ["run", script, *[f"data={data}"] * ("$data" in text)]
    free = foretell(*arguments, "--threads", 1, cwd=tmp_path)
    for flags in plans:
        limited = foretell(*arguments, "--memory", BUDGET, *flags, cwd=tmp_path)
        assert limited.numbers == pytest.approx(free.numbers, rel=1e-8), flags
        assert limited.peak_bytes <= BUDGET < free.peak_bytes, flags


def test_a_fallback_that_is_taken_stays_under_the_bound(tmp_path):
    script = tmp_path / "job.dml"
    script.write_text(FALLBACK)
    report = foretell("explain", script, "--format", "json")
    forecast = json.loads("".join(report.printed))["forecast"]
    done = foretell("run", script)
    assert done.numbers == [5000]
    assert forecast["peak_bytes"] < BUDGET < done.peak_bytes <= forecast["peak_bytes_bound"]


def test_a_spilled_matrix_is_freed_at_once():
    frames = [{"L": ListValue((np.ones((2, 2)),))}]
    matrix = weakref.ref(frames[0]["L"].items[0])
    gc.disable()
    try:
        replace_everywhere(frames, matrix(), "on disk")
        assert matrix() is None
    finally:
        gc.enable()
    assert frames[0]["L"].items == ("on disk",)


def test_a_claim_counts_on_the_threads_that_read_a_file():
    claims = []
    context = copy_context()
    context.run(claim_handler.set, claims.append)
    context.run(lambda: list(ordered_map(claim, [1e6, 2e6], threads=2)))
    assert sorted(claims) == [1e6, 2e6]


def test_a_full_disk_is_named_and_nothing_is_left(tmp_path):
    import resource

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**24, 2**24))

    script, scratch = tmp_path / "job.dml", tmp_path / "scratch"
    script.write_text(WIDE_PIPELINE)
    scratch.mkdir()
    environment = {**os.environ, "TMPDIR": str(scratch)}
    done = foretell("run", script, "--memory", BUDGET, env=environment, preexec_fn=limit_files)
    assert done.status == 1
    assert (
        f"job.dml:3:5: error: cannot write temporary data to {scratch}: File too large"
        in done.errors
    )
    assert not list(scratch.iterdir())


@pytest.mark.slow
def test_nothing_is_left_after_an_interrupt(tmp_path):
    script, scratch = tmp_path / "job.dml", tmp_path / "scratch"
    script.write_text(WIDE_PIPELINE + "while (TRUE) { H = tanh(H)\nprint(sum(H)) }")
    scratch.mkdir()
    command = [sys.executable, "-m", "foretell", "run", script, "--memory", str(BUDGET)]
    environment = {**os.environ, "TMPDIR": str(scratch)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert not list(scratch.iterdir())
