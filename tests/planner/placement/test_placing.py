"""What the planner puts on blocks, and what it leaves alone."""

import subprocess
import sys

import numpy as np
import pytest

from foretell.ir.blocks import For
from foretell.runtime.instructions import instructions_of
from foretell.runtime.placement import Home, Reason
from tests.support.placed import SMALL, WITH_CLUSTER, lines_on_blocks, on_blocks, planned

BIG = "X = rand(rows=1e7, cols=100, seed=1)\n"


def test_a_plan_that_fits_is_untouched():
    text = (
        "X = rand(rows=1e5, cols=100)\nfor (i in 1:9) X = exp(-X) %*% t(X[1:100, ])\nprint(sum(X))"
    )
    assert not any(x.placement for x in instructions_of(planned(text).plan))


def test_a_plan_that_fits_does_not_load_the_planner():
    code = (
        "import sys, foretell as ft\n"
        "ft.compile('print(sum(rand(rows=1e4, cols=100) %*% rand(rows=100, cols=9)))').run()\n"
        "sys.exit(any('placement.search' in x or 'blockwise' in x for x in sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_only_what_must_stream_does():
    compiled = planned(
        BIG + "G = t(X) %*% X\n"
        "S = rand(rows=1e5, cols=100, seed=2)\n"
        "print(sum(solve(G, t(S) %*% S)))\n"
        "print(sum(exp(G)))"
    )
    assert lines_on_blocks(compiled) == {1, 2}
    for step in on_blocks(compiled):
        assert (step.placement.runs_at, step.placement.reason) == (Home.DISK, Reason.MEMORY)


def test_a_small_result_comes_back_and_its_followers_stay_local():
    compiled = planned(BIG + "m = colMeans(X)\nfor (i in 1:9) m = m / sum(m) + i\nprint(max(m))")
    assert lines_on_blocks(compiled) == {1, 2}


@pytest.mark.parametrize("machine", [SMALL, WITH_CLUSTER], ids=["disk", "cluster"])
def test_a_loop_invariant_is_checkpointed_once_before_its_loop(machine):
    compiled = planned(
        "X = tanh(rand(rows=3e7, cols=100, seed=1))\nv = rand(rows=100, cols=1)\n"
        "for (i in 1:20) v = t(X) %*% (X %*% v) / i\nprint(sum(v))",
        machine,
    )
    (checkpoint,) = [x for x in on_blocks(compiled) if x.opcode == "<checkpoint>"]
    assert checkpoint.origin.span.line == 1
    (loop,) = [x for x in compiled.plan.main.body if isinstance(x, For)]
    assert all(x is not checkpoint for block in loop.body for x in block.instructions)


def test_a_loop_carried_matrix_stays_in_blocks():
    compiled = planned(BIG + "for (i in 1:5) X = X / (rowSums(X) + i)\nprint(sum(X))")
    assert lines_on_blocks(compiled) == {1, 2, 3}
    assert not any(x.placement.collects for x in on_blocks(compiled))


def test_both_arms_of_a_branch_and_a_function_are_placed():
    compiled = planned(
        BIG + "f = function(matrix[double] A) return (double s) {\n"
        "s = 0\nwhile (s < 1) s = s + sum(A ^ s) }\n"
        "if (time() > 0) print(f(X))\nelse print(max(X))"
    )
    assert {1, 4, 6} <= lines_on_blocks(compiled)


def test_hybrid_keeps_cheap_work_and_sends_heavy_work_away():
    cheap = "X = rand(rows=1e4, cols=100)\nprint(sum(t(X) %*% X > 1))"
    assert not on_blocks(planned(cheap, WITH_CLUSTER))
    heavy = planned("X = rand(rows=1e5, cols=5000)\nprint(sum(t(X) %*% X > 1))", WITH_CLUSTER)
    (product,) = [x for x in on_blocks(heavy) if x.opcode == "<gram>"]
    assert (product.placement.runs_at, product.placement.reason) in {
        (Home.CLUSTER, Reason.COST),
        (Home.CLUSTER, Reason.INPUT),
    }
    assert [x.rejection for x in product.placement.candidates].count(None) == 1


def product_strategy(m, k, n):
    text = f"A = rand(rows={m}, cols={k})\nB = rand(rows={k}, cols={n})\nprint(max(A %*% B))"
    steps = on_blocks(planned(text, WITH_CLUSTER, fusion="never"))
    (product,) = [x for x in steps if x.opcode == "%*%"]
    return product.placement.strategy.partition("-")[0]


def test_the_strategy_of_a_product_follows_its_shapes():
    shapes = [(1e8, 1000, 10), (10, 1e7, 1000), (1e5, 1e5, 1e5)]
    assert [product_strategy(*x) for x in shapes] == ["mapmm", "cpmm", "rmm"]


def test_a_forced_mode_takes_even_small_work():
    compiled = planned("print(sum(rand(rows=9, cols=9) + 1))", execution="streamed")
    assert {x.placement.reason for x in on_blocks(compiled)} == {Reason.FORCED}


def opcodes_on_blocks(text, machine=SMALL):
    return [x.placement.strategy or x.opcode for x in on_blocks(planned(text, machine))]


@pytest.mark.parametrize(
    ("uses", "is_kept"),
    [
        ("print(max(t(X) %*% X))", False),
        ("for (i in 1:50) print(max(X %*% matrix(i, 1000, 1) - rowMaxs(X * i)))", True),
        ('write(X * 2, "X.npy")\nprint(max(X))', True),
    ],
    ids=["once", "often", "replaced"],
)
def test_workers_keep_a_file_only_if_they_need_to(uses, is_kept, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.lib.format.open_memmap("X.npy", "w+", shape=(250_000, 1000))
    steps = opcodes_on_blocks(f'X = read("X.npy")\n{uses}', WITH_CLUSTER._replace(memory=1e9))
    assert steps[0] == "rblk"
    assert (steps[1] == "<checkpoint>") == is_kept


def test_a_short_wide_factor_does_not_turn_a_tall_one():
    text = "M = rand(rows=4, cols=2e6)\nX = rand(rows=2e6, cols=200)\nprint(max(M %*% X))"
    assert "cpmm" in opcodes_on_blocks(text)


def test_small_batches_of_a_streamed_matrix_come_into_memory():
    text = """X = rand(rows=2e6, cols=200)\nw = matrix(1, 200, 1)
for (i in 1:300) { B = X[(i * 100):(i * 100 + 99), ]
  w = w - t(B) %*% (B %*% w) }\nprint(sum(w))"""
    assert 4 not in lines_on_blocks(planned(text))
