import os
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from foretell.backends.cpu.pool import POOL
from foretell.kernels.cplan import Template
from foretell.kernels.loops.rows.matrices import matrix_launch
from tests.backends.plans import Plan, prepare
from tests.support.operators import assert_same

TIMEOUT = 30
X = np.random.default_rng(0).normal(size=(30_011, 37))


def row_plan(width=37):
    plan = Plan()
    x = plan.rows(width)
    weights = plan("exp", x)
    totals = plan("rowSums", weights)
    shares = plan("/", weights, totals)
    return plan.giving(totals, plan("colMeans", shares), plan("t%*%", x, totals), plan("sum", x))


def element_plan():
    plan = Plan(Template.CELL)
    elements = plan("exp", plan.rows())
    return plan.giving(elements, plan("sum", elements), plan("max", elements))


def meet_a_worker():
    both = threading.Barrier(2, timeout=TIMEOUT)
    POOL.run(lambda _: both.wait(), 2)


@pytest.mark.parametrize("cplan", [row_plan(), element_plan()], ids=["row", "cell"])
def test_bits_do_not_depend_on_the_thread_count(cplan):
    alone = prepare(cplan)(X)
    for threads in (2, 3, 8):
        assert_same(prepare(cplan, threads=threads)(X), alone, 0)


def test_programs_in_several_threads_share_the_pool():
    expected = prepare(row_plan())(X)
    with ThreadPoolExecutor(3) as programs:
        for actual in programs.map(lambda _: prepare(row_plan(), threads=2)(X), range(24)):
            assert_same(actual, expected, 0)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_compiles_and_has_workers():
    expected = prepare(row_plan(), threads=2)(X)
    child = os.fork()
    if child == 0:
        status = 1
        try:
            signal.alarm(TIMEOUT)
            meet_a_worker()
            assert_same(prepare(row_plan(), vector_width=1, threads=2)(X), expected, 1e-9)
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def test_an_interrupted_caller_waits_for_its_workers():
    both, interrupted, finished = threading.Barrier(2, timeout=TIMEOUT), threading.Event(), []

    def job(thread):
        both.wait()
        if thread == 0:
            interrupted.set()
            raise KeyboardInterrupt
        interrupted.wait(TIMEOUT)
        finished.append(thread)

    with pytest.raises(KeyboardInterrupt):
        POOL.run(job, 2)
    assert finished == [1]
    meet_a_worker()


def test_nothing_keeps_a_matrix_after_the_call():
    operand = X.copy()
    kernel = prepare(element_plan(), threads=2)
    watched = [weakref.ref(operand), weakref.ref(kernel(operand)[0])]
    del operand
    assert [reference() for reference in watched] == [None, None]


@pytest.mark.parametrize("width", [2, 1000, 500_000])
def test_partial_totals_take_bounded_memory(width):
    launch, rows = matrix_launch(row_plan(width), 4), 10**12 // width
    chunks = rows / launch.rows_in_a_chunk(rows)
    assert 4 < chunks <= max(8, 2**23 / launch.schedule.partial_bytes)


def test_a_long_job_gets_help_even_after_a_worker_was_late(monkeypatch):
    monkeypatch.setattr(POOL, "_wary_seconds", 60.0)
    both, helpers = threading.Barrier(2, timeout=TIMEOUT), []
    POOL.run(lambda thread: helpers.append((both.wait(), thread)[1]), 2)
    assert sorted(helpers) == [0, 1]
