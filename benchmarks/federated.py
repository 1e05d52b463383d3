"""The library's algorithms over three aggregates-only sites, with TLS and client certificates.

For each: the difference from the local result, the bytes that leave one site, the forecast of those
given the run's iterations, and the time against a local run. Needs the `dev` group, for trustme.

    python benchmarks/federated.py [ROWS ...]
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import trustme

import foretell as ft

COLUMNS, SITES = 20, 3
CALLS = {
    "lm": "R = lm(X=X, y=y, icpt=1, verbose=FALSE)",
    "l2svm": "R = l2svm(X=X, Y=y > 0, intercept=TRUE)",
    "multiLogReg": "R = multiLogReg(X=X, Y=c, verbose=FALSE)",
    "kmeans": "[R, members] = kmeans(X=X, k=4, runs=2, seed=1)",
    "pca": "[Z, R] = pca(X=X, K=3)",
}


def data(rows):
    rng = np.random.default_rng(0)
    centres, weights = rng.normal(size=(4, COLUMNS)) * 2, rng.normal(size=(COLUMNS, 1)) / 8
    X = centres[rng.integers(4, size=rows)] + rng.normal(size=(rows, COLUMNS))
    y = X @ weights + rng.normal(size=(rows, 1))
    return {"X": X, "y": y, "c": np.digitize(y, [-1, 1]) + 1.0}


def certified(authority, folder, name):
    issued = authority.issue_cert(name)
    issued.cert_chain_pems[0].write_to_path(cert := folder / f"{name}.pem")
    issued.private_key_pem.write_to_path(key := folder / f"{name}.key")
    return cert, key


def started(stack, folder, options):
    folder.mkdir()
    command = [sys.executable, "-m", "foretell", "worker", "--data", folder, "--port", "0"]
    command += ["--privacy", "aggregates", "--threads", "1", "--log", f"{folder}.log", *options]
    worker = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    stack.callback(worker.terminate)
    return re.search(r"127\.0\.0\.1:\d+", worker.stdout.readline())[0]


def timed(program):
    program.run()
    start = time.perf_counter()
    result = program.run()["R"]
    return result, time.perf_counter() - start


def compare(name, head, local, settings, root):
    program = ft.compile(head + CALLS[name], outputs="R", settings=settings)
    found, seconds = timed(program)
    expected, alone = timed(ft.compile(CALLS[name], inputs=local, outputs="R"))
    program.explain(analyze=True).save(root / "run.json")
    measured = json.loads((root / "run.json").read_text())["sites"][0]["actual"]
    forecast = json.loads(program.explain(learn_from=root / "run.json").to_json())["sites"][0]
    ratios = [forecast[x] / measured[x] for x in ("bytes_from", "bytes_to")]
    print(
        f"| `{name}` | {len(local['X']):,} | {abs(found - expected).max():.0e} "
        f"| {measured['requests']} | {measured['bytes_from']:,} | {ratios[0]:.2f} "
        f"| {measured['bytes_to']:,} | {ratios[1]:.2f} | {seconds:.2f} s | {alone:.2f} s |",
        flush=True,
    )


def main(sizes):
    with ExitStack() as stack:
        root, authority = Path(stack.enter_context(tempfile.TemporaryDirectory())), trustme.CA()
        authority.cert_pem.write_to_path(ca := root / "ca.pem")
        cert, key = certified(authority, root, "127.0.0.1")
        options = "--cert", cert, "--key", key, "--client-ca", ca
        sites = [started(stack, root / f"site{at}", options) for at in range(SITES)]
        cert, key = certified(authority, root, "analyst")
        settings = ft.Settings(site_ca=ca, site_cert=cert, site_key=key)
        print("| | Rows | Error | Requests | Out | Forecast | In | Forecast | Time | Local |")
        for rows in sizes:
            local, head = data(rows), ""
            for name, matrix in local.items():
                for at, part in enumerate(np.array_split(matrix, SITES)):
                    np.save(root / f"site{at}" / f"{name}.npy", part)
                head += f"{name} = federated(list{tuple(f'{x}/{name}.npy' for x in sites)})\n"
            for name in CALLS:
                compare(name, head, local, settings, root)


if __name__ == "__main__":
    main([int(x) for x in sys.argv[1:]] or [6_000, 600_000])
