import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import foretell as ft
from foretell.runtime.blas_threads import BLAS_THREADS
from tests.frontends.arrays.agreement import assert_like

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")

PRELUDE = """
import multiprocessing, os, signal, threading
import numpy as np, foretell as ft

@ft.jit
def total(x):
    return np.sum(x * x + 1)

def work(n):
    settings = ft.Settings(fusion="always", threads=2)
    lazy = np.sum(ft.asarray(np.ones(n)) * 2).compute(settings=settings)
    return bool(total(np.ones(n)) == lazy == 2 * n)

def works_in_a_child(*sizes):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(0 if all(map(work, sizes)) else 1)
    return os.waitpid(child, 0)[1] == 0
"""


def output_of(script, folder):
    path = folder / "script.py"
    path.write_text(PRELUDE + script)
    return subprocess.check_output([sys.executable, path], text=True, timeout=180).strip()


def blas_threads():
    return {x["filepath"]: x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"}


def gradient(X, w):
    return X.T @ np.tanh(X @ w)


@pytest.mark.parametrize("options", [{}, {"threads": 1}, {"threads": 2, "fusion": "always"}])
def test_threads_call_at_once(options):
    settings, before = ft.Settings(**options), blas_threads()
    jitted = ft.jit(gradient, settings=settings)
    inputs = {"X": np.ones((5, 4))}
    program = ft.compile("s = sum(X * X)", inputs=inputs, outputs=["s"], settings=settings)

    def work(seed):
        random = np.random.default_rng(seed)
        for rows in [5, 7, 20_000] * 6:
            X, w = random.normal(size=(rows, 4)), random.normal(size=4)
            assert_like(jitted(X, w), gradient(X, w))
            assert_like(gradient(ft.asarray(X), w).compute(settings=settings), gradient(X, w))
            assert_like(program.run(X=X)["s"], np.sum(X * X))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert blas_threads().items() >= before.items()


def test_limits_that_end_out_of_order_leave_blas_as_it_was():
    before = blas_threads()
    first, second = BLAS_THREADS.at_most(1), BLAS_THREADS.at_most(3)
    first.__enter__()
    second.__enter__()
    assert set(blas_threads().values()) <= {1}
    first.__exit__(None, None, None)
    assert set(blas_threads().values()) <= {3}
    second.__exit__(None, None, None)
    assert blas_threads() == before


@needs_fork
def test_a_fork_while_another_thread_imports_and_compiles(tmp_path):
    script = """
started, done = threading.Event(), threading.Event()

def keep_compiling():
    for n in range(2, 10**6):
        started.set()
        total(np.ones(n))
        if done.is_set():
            return

thread = threading.Thread(target=keep_compiling)
thread.start()
started.wait()
print(all([works_in_a_child(2, 3, 300_000) for _ in range(3)]))
done.set()
"""
    assert output_of(script, tmp_path) == "True"


@needs_fork
def test_a_fork_does_not_wait_for_a_call_in_another_thread(tmp_path):
    script = """
import sys, time
printing, done = threading.Event(), threading.Event()
program = ft.compile("print(1)")

class Stuck:
    def write(self, text):
        with program._executable._lock:
            printing.set()
            done.wait()

sys.stdout = Stuck()
threading.Thread(target=program.run).start()
printing.wait()
sys.stdout, sleep, naps = sys.__stdout__, time.sleep, []
time.sleep = lambda seconds: (naps.append(seconds), sleep(seconds))
if (child := os.fork()) == 0:
    signal.alarm(60)
    program.run()
    sys.stdout.flush()
    os._exit(0)
print(os.waitpid(child, 0)[1], len(naps), flush=True)
done.set()
"""
    assert output_of(script, tmp_path).split() == ["1", "0", "0"]


@needs_fork
def test_a_fork_while_another_thread_multiplies(tmp_path):
    script = """
signal.alarm(60)
program = ft.compile("Y = X %*% X", inputs={"X": np.ones((400, 400))}, outputs=["Y"], threads=2)
ran, done = threading.Event(), threading.Event()

def keep_multiplying():
    while not done.is_set():
        program.run()
        ran.set()

threading.Thread(target=keep_multiplying).start()
for _ in range(10):
    ran.clear()
    ran.wait()
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(int(program.run()["Y"][0, 0] != 400))
    print(os.waitpid(child, 0)[1], end="", flush=True)
done.set()
"""
    assert output_of(script, tmp_path) == "0" * 10


@needs_fork
def test_a_pool_of_processes(tmp_path):
    script = """
work(300_000)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(all(pool.map(work, [3, 300_000, 4, 300_000])), pool.map(total, [np.ones(2)])[0])
"""
    assert output_of(script, tmp_path) == "True 4.0"
