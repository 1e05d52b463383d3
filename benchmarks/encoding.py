"""Reads and encodes a CSV file with categories, and fits a ridge regression, within a budget.

pandas with scikit-learn's OneHotEncoder reads and encodes the same file, with no budget. Each runs
in a process of its own. For a cluster, the peak is that of its largest process.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv

CATEGORIES = {"town": 200, "product": 40, "channel": 5}
ROWS_AT_A_TIME = 100_000

SCRIPT = """
start = time()
F = read($data, data_type="frame", header=TRUE)
[E, M] = transformencode(target=F, spec="{dummycode: [town, product, channel]}")
print((time() - start) / 1e9)
weights = lm(X=E[, 1:(ncol(E) - 1)], y=E[, ncol(E)], reg=1, verbose=FALSE)
for (i in 1:nrow(weights)) print(as.scalar(weights[i, 1]))
"""

PEER = """
import sys, time
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OneHotEncoder

start = time.perf_counter()
frame = pd.read_csv(sys.argv[1])
categories = ["town", "product", "channel"]
encoder = make_column_transformer((OneHotEncoder(), categories), remainder="passthrough")
encoded = encoder.fit_transform(frame)
print(time.perf_counter() - start)
"""


def generate(path, size):
    """Gives the number of rows."""
    rng, rows = np.random.default_rng(0), 0
    effects = {name: rng.normal(size=count) for name, count in CATEGORIES.items()}
    with open(path, "wb") as file:
        while file.tell() < size:
            columns, target = {}, rng.normal(size=ROWS_AT_A_TIME)
            for name, count in CATEGORIES.items():
                codes = rng.integers(0, count, ROWS_AT_A_TIME)
                columns[name] = pa.array([f"{name} {x}" for x in range(count)]).take(codes)
                target += effects[name][codes]
            for weight, name in enumerate("abcd", 1):
                columns[name] = rng.normal(size=ROWS_AT_A_TIME).round(9)
                target += weight * columns[name]
            options = pyarrow.csv.WriteOptions(include_header=not rows, quoting_style="none")
            pyarrow.csv.write_csv(pa.table({**columns, "target": target.round(9)}), file, options)
            rows += ROWS_AT_A_TIME
    return rows


def peak_of(process):
    with open(f"/proc/{process.pid}/status") as status:
        return next((int(x.split()[1]) * 1024 for x in status if x.startswith("VmHWM")), 0)


def observe(argv):
    """The numbers that it prints, its seconds, and its peak bytes."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as output:
        child = psutil.Popen([sys.executable, *argv], stdout=output)
        while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
            with suppress(OSError, psutil.Error):
                peak = max([peak, *map(peak_of, child.children(recursive=True))])
            time.sleep(0.1)
        _, status, usage = ended
        if status:
            raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), argv)
        output.seek(0)
        numbers = np.array(output.read().split(), float)
    return numbers, time.perf_counter() - start, max(peak, usage.ru_maxrss * 1024)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=2000, help="the size of the file")
    parser.add_argument("--memory", default="500MB", help="the budget of each process")
    arguments = parser.parse_args()
    budget = ["--memory", arguments.memory]
    plans = {
        "in memory": [],
        f"streamed, {arguments.memory}": budget,
        f"2 workers, {arguments.memory}": [*budget, "--cluster", "local", "--workers", "2"],
    }
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "sales.csv"), Path(folder, "fit.dml")
        rows = generate(data, arguments.megabytes * 1e6)
        script.write_text(SCRIPT)
        print(f"{data.stat().st_size / 1e6:,.0f} MB, {rows:,} rows")
        print(f"{'':28}read and encode   ratio  with the fit      peak  weights differ by")
        (peer,), _, peak = observe(["-c", PEER, data])
        print(f"{'pandas and scikit-learn':28}{peer:13.1f} s{'':22}{peak / 1e6:7,.0f} MB")
        expected = None
        for name, flags in plans.items():
            numbers, whole, peak = observe(
                ["-m", "foretell", "run", script, f"data={data}", *flags]
            )
            seconds, weights = numbers[0], numbers[1:]
            expected = weights if expected is None else expected
            difference = abs(weights - expected).max() / abs(expected).max()
            print(
                f"{'foretell, ' + name:28}{seconds:13.1f} s{seconds / peer:7.2f}x{whole:12.1f} s"
                f"{peak / 1e6:7,.0f} MB{difference:19.1e}",
                flush=True,
            )


if __name__ == "__main__":
    main()
