"""BLAS's threads on a machine whose cores other processes keep busy."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import os, subprocess, sys, time
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
import numpy as np, foretell as ft
from threadpoolctl import threadpool_info

def threads():
    return max(x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas")

seen, eigh = [], np.linalg.eigh
np.linalg.eigh = lambda *x, **y: seen.append(threads()) or eigh(*x, **y)
X = np.random.default_rng(0).random((80, 80))
given = {"A": X + X.T}
programs = [
    ft.compile("[d, V] = eigen(A)", inputs=given, outputs=["d"], settings=ft.Settings(optimize=x))
    for x in (True, False)
]
busy = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(3)]
try:
    for _ in range(3):
        time.sleep(0.2)
        programs[0].run(**given)
    programs[1].run(**given)
finally:
    for process in busy:
        process.kill()
print(*seen[-2:], threads())
"""

LATE_IMPORT = """
import numpy as np
from threadpoolctl import threadpool_info
from foretell.runtime.blas_threads import BLAS_THREADS
from foretell.support.lazy import linalg

with BLAS_THREADS.at_most(1):
    linalg.lu_factor(np.eye(2))
    print(max(x["num_threads"] for x in threadpool_info()))
print(min(x["num_threads"] for x in threadpool_info()) > 1)
"""

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs two cores on Linux"
)


def printed_by(program):
    env = {x: y for x, y in os.environ.items() if not x.endswith("_NUM_THREADS")}
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_blas_has_one_thread_beside_busy_processes_except_on_the_reference_path():
    assert printed_by(PROGRAM) == ["1", "2", "2"]


def test_a_limit_reaches_a_blas_that_is_loaded_later():
    assert printed_by(LATE_IMPORT) == ["1", "True"]
