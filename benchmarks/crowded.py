"""Two threads against one, while four other processes keep the cores busy.

Each figure is the median of --repeat whole processes, which take turns. Linux only.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from compare import HERE

PROGRAMS = {
    "small products": """A = rand(rows=200, cols=200, seed=1); B = A
        for (i in 1:1500) { B = A %*% B; B = B / sum(B) }
        print(sum(B))""",
    "factorizations": """A = rand(rows=700, cols=700, seed=1); A = t(A) %*% A
        [d, V] = eigen(A); print(sum(d) + sum(inv(A)))""",
    "short kernels": """X = rand(rows=20000, cols=50, seed=1); w = matrix(0, 50, 1); y = X[, 1]
        for (i in 1:1500) w = w - 1e-6 * (t(X) %*% (1 / (1 + exp(-X %*% w)) - y))
        print(sum(w))""",
    "a native loop": """A = rand(rows=300, cols=300, seed=1)
        for (i in 1:6000) A[2:299, ] = 0.5 * (A[1:298, ] + A[3:300, ])
        print(sum(A))""",
    "long kernels": (HERE / "workloads" / "svm.dml").read_text(),
}


def seconds(script, threads):
    env = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(HERE / "workloads" / "data.dml", folder)
        Path(folder, "job.dml").write_text(script)
        argv = ["foretell", "run", "job.dml", "--threads", str(threads)]
        start = time.perf_counter()
        subprocess.run(argv, cwd=folder, env=env, check=True, capture_output=True)
        return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeat", default=3, type=int)
    repeat = parser.parse_args().repeat
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    busy = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(4)]
    try:
        print(f"{'':16}{'one':>7}{'two':>7}{'ratio':>7}")
        for name, script in PROGRAMS.items():
            pairs = [(seconds(script, 1), seconds(script, 2)) for _ in range(repeat)]
            one, two = map(statistics.median, zip(*pairs, strict=True))
            print(f"{name:16}{one:7.2f}{two:7.2f}{two / one:7.2f}", flush=True)
    finally:
        for process in busy:
            process.kill()


if __name__ == "__main__":
    main()
