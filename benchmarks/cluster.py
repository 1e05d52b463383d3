"""Ridge regression and k-means against dask.array on one cluster, and the forecast against fact.

    python benchmarks/cluster.py [--rows N] [--repeats N] [--cluster ADDRESS] [PART ...]

Both sides start from the same .npy file, keep it in the workers' memory, and are warmed by one run.
With --cluster, the workers must see the folder that TMPDIR names.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import dask
import dask.array as da
import numpy as np
from distributed import Client

import foretell as ft
from foretell.backends.blocks.dask.access import connect
from foretell.backends.blocks.dask.local import LocalCluster
from foretell.blocked.store import GATHER, Capacity
from foretell.blocked.thunks import Call, one_result

COLS, CENTRES, TRIPS, PENALTY = 100, 10, 10, 0.1
PEER_BLOCK_BYTES = (32e6, 128e6)
"""The peer gets the better of these."""

NORMAL = f"w = solve(t(X) %*% X + diag(matrix({PENALTY}, ncol(X), 1)), t(X) %*% y)"
GRADIENTS = f"""
r = t(X) %*% y; p = r; w = 0 * r; norm = sum(r ^ 2)
for (i in 1:{TRIPS}) {{
  q = t(X) %*% (X %*% p) + {PENALTY} * p
  step = norm / sum(p * q)
  w = w + step * p; r = r - step * q
  before = norm; norm = sum(r ^ 2)
  p = r + norm / before * p
}}"""
KMEANS = f"""
w = X[1:{CENTRES}, ]
for (i in 1:{TRIPS}) {{
  D = t(rowSums(w ^ 2)) - 2 * X %*% t(w)
  P = D <= rowMins(D)
  w = (t(P) %*% X) / t(colSums(P))
}}"""


def normal(x, y):
    gram, moments = dask.compute(x.T @ x, x.T @ y)
    return np.linalg.solve(gram + PENALTY * np.eye(COLS), moments)


def gradients(x, y):
    x = x.persist()
    p = r = (x.T @ y).compute()
    w, norm = 0 * r, (r**2).sum()
    for _ in range(TRIPS):
        q = (x.T @ (x @ p)).compute() + PENALTY * p
        step = norm / (p * q).sum()
        w, r = w + step * p, r - step * q
        before, norm = norm, (r**2).sum()
        p = r + norm / before * p
    return w


def kmeans(x, _):
    x = x.persist()
    w = x[:CENTRES].compute()
    for _ in range(TRIPS):
        distances = (w**2).sum(axis=1) - x @ (2 * w.T)
        members = (distances <= distances.min(axis=1, keepdims=True)).astype(float)
        sums, counts = dask.compute(members.T @ x, members.sum(axis=0))
        w = sums / counts[:, None]
    return w


WORK = {
    "ridge, normal equations": (NORMAL, normal),
    "ridge, conjugate gradients": (GRADIENTS, gradients),
    "k-means": (KMEANS, kmeans),
}


def make_data(folder, rows):
    for seed, (name, cols) in enumerate((("X", COLS), ("y", 1))):
        elements = np.lib.format.open_memmap(folder / f"{name}.npy", "w+", shape=(rows, cols))
        np.random.default_rng(seed).random(out=elements)


def script(folder, text):
    return f'X = read("{folder}/X.npy")\ny = read("{folder}/y.npy")\n{text}\n'


def lazily_read(path, block_bytes, slots):
    def block(start, stop):
        return np.array(np.load(path, mmap_mode="r")[start:stop])

    rows, cols = np.load(path, mmap_mode="r").shape
    count = slots * -(-rows * COLS * 8 // int(block_bytes * slots))
    cuts = [rows * at // count for at in range(count + 1)]
    heights = tuple(np.diff(cuts).tolist())
    return da.map_blocks(
        lambda block_id=None: block(*cuts[block_id[0] : block_id[0] + 2]),
        chunks=(heights, (cols,)),
        meta=np.empty((0, 0)),
    )


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def cpu_seconds():
    return time.process_time()


def tasks_so_far(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def cpu_so_far(client):
    """Of all processes. Unlike the wall time, it hardly grows with other load."""
    others = [client.run_on_scheduler(cpu_seconds), *client.run(cpu_seconds).values()]
    return cpu_seconds() + sum(others)


def speed(client, folder, options):
    slots = sum(client.nthreads().values())
    print("| | foretell | tasks | dask.array | tasks | ratio | ratio of CPU time |")
    print("|---" * 7 + "|")
    for name, (text, peer) in WORK.items():
        # X cannot fit on the driver. Forcing would also send each small vector to the workers.
        settings = {"cluster": client, "memory": options.rows * COLS * 8}
        program = ft.compile(script(folder, text), outputs=["w"], **settings)
        sides = [lambda program=program: program.run()["w"]]
        for size in PEER_BLOCK_BYTES:
            x, y = (lazily_read(folder / f"{n}.npy", size, slots) for n in "Xy")
            sides.append(partial(peer, x, y))
        expected, best = sides[0](), [(np.inf, 0, 0)] * len(sides)
        for _ in range(options.repeats):  # by turns, so that other load falls on both
            for at, side in enumerate(sides):
                before, cpu = tasks_so_far(client), cpu_so_far(client)
                seconds, result = timed(side)
                np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-9)
                used = tasks_so_far(client) - before, cpu_so_far(client) - cpu
                best[at] = min(best[at], (seconds, *used))
        (ours, our_tasks, our_cpu), (theirs, their_tasks, their_cpu) = best[0], min(best[1:])
        figures = f"{ours:.2f} s | {our_tasks} | {theirs:.2f} s | {their_tasks}"
        print(
            f"| {name} | {figures} | {theirs / ours:.1f} | {their_cpu / our_cpu:.1f} |", flush=True
        )


def overhead(client, *_):
    context = SimpleNamespace(settings=ft.Settings(cluster=client))
    store = connect(context, Capacity(1e8, 1e7))

    def best(count, repeats):
        tasks = [Call(one_result, 1.0)] * count
        return min(timed(partial(store.run, tasks, ["+"]))[0] for _ in range(repeats))

    few, many = best(2, 20), best(502, 2)
    blocks = [Call(one_result, Call(np.ones, (2000, 1000)))] * 8
    sending = min(timed(partial(store.run, blocks, [GATHER]))[0] for _ in range(2))
    print(f"round trip {few * 1e3:.1f} ms, a block {(many - few) / 500 * 1e3:.2f} ms,", end=" ")
    print(f"to the driver {0.128 / sending:.2f} GB/s")


# A child's peak starts from its parent's, so a small process stands between.
WATCH = "import os, subprocess, sys\nprint(os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)[2][2])"


def forecasts(client, folder, options):
    print("| | rows | forecast | fact | tasks | driver's peak |\n|---|---|---|---|---|---|")
    path, small = folder / "job.dml", folder / "small"
    small.mkdir()
    make_data(small, options.rows // 10)
    flags = [path, "--exec", "distributed", "--cluster", client.scheduler.address]
    output = partial(subprocess.check_output, text=True)
    for name, (text, _) in WORK.items():
        for data, rows in ((small, options.rows // 10), (folder, options.rows)):
            path.write_text(script(data, text) + "print(sum(w))")
            command = [sys.executable, "-m", "foretell"]
            plan = json.loads(output([*command, "explain", *flags, "--format", "json"]))
            before = tasks_so_far(client)
            watched = [sys.executable, "-S", "-c", WATCH, *command, "run", *flags]
            seconds, printed = timed(partial(output, watched))
            figures = f"{plan['forecast']['seconds']:.2f} s | {seconds:.2f} s"
            peak = int(printed.split()[1]) * 1024 / 1e6
            tasks = tasks_so_far(client) - before
            print(f"| {name} | {rows:,} | {figures} | {tasks} | {peak:.0f} MB |", flush=True)


def main():
    parts = {x.__name__: x for x in (overhead, speed, forecasts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cluster")
    options = parser.parse_args()
    if (address := options.cluster) is None:
        cluster = LocalCluster(workers=2, threads=1, memory=4_000_000_000)
        address = cluster.address
        os.environ.update(cluster.client_environment)
        dask.config.refresh()
    with tempfile.TemporaryDirectory() as folder, Client(address) as client:
        make_data(Path(folder), options.rows)
        for name in options.parts or parts:
            parts[name](client, Path(folder), options)


if __name__ == "__main__":
    main()
