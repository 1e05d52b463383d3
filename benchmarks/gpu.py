"""Times the dense workloads, with more rows, on foretell, CuPy and JAX on one GPU.

Needs the gpu extra and JAX for CUDA. Each system runs a workload several times in a process of its
own, with the inputs on the device. A cell gives the best seconds and, in brackets, those of the
first run, which compiles. Each result is checked against CuPy's.
"""

import argparse
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from foretell.runtime.resources import cache_folder

HERE = Path(__file__).parent.resolve()
ROWS = {
    "cell_logloss": 20000,
    "cell_sum": 20000,
    "kmeans": 400000,
    "linreg_cg": 200000,
    "linreg_direct": 40000,
    "multi_agg": 20000,
    "multinomial": 200000,
    "row_softmax": 200000,
    "svm": 2000000,
}
SYSTEMS = ["foretell", "cupy", "jax"]
RUN_SCRIPT = """
import sys, foretell
program = foretell.compile(sys.argv[1], gpu=True)
for _ in range(int(sys.argv[2])):
    program.run()
"""


def command(system, workload, scale, runs):
    if system != "foretell":
        return [sys.executable, str(HERE / "peers.py"), system, workload, str(scale), str(runs)]
    text = (HERE / "workloads" / f"{workload}.dml").read_text()
    scaled = re.sub(rf"\b{ROWS[workload]}\b", str(ROWS[workload] * scale), text)
    return [sys.executable, "-c", RUN_SCRIPT, scaled, str(runs)]


def measure(argv):
    """The result, and the seconds of each run."""
    with tempfile.TemporaryDirectory() as cache:
        for profile in Path(cache_folder()).glob("*.json"):  # so that only the kernels are new
            shutil.copy(profile, cache)
        env = os.environ | dict.fromkeys(("CUPY_CACHE_DIR", "FORETELL_CACHE_DIR"), cache)
        env["CUDA_CACHE_DISABLE"] = "1"
        done = subprocess.run(argv, cwd=HERE / "workloads", env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    lines = [line.split() for line in done.stdout.splitlines()]
    return float(lines[-2][1]), [float(x) for word, x in lines if word == "seconds"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(ROWS))
    parser.add_argument("--scale", type=int, default=25, help="times the usual rows")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--systems", type=lambda x: x.split(","), default=SYSTEMS)
    options = parser.parse_args()

    print(f"{'':14}" + "".join(f"{x:>20}" for x in options.systems))
    times = {system: [] for system in options.systems}
    for workload in options.workloads:
        results = {}
        for system, known in times.items():
            argv = command(system, workload, options.scale, options.runs)
            results[system], seconds = measure(argv)
            known.append((min(seconds), seconds[0]))
        cells = (f"{x[-1][0]:.3f} ({x[-1][1]:.2f})" for x in times.values())
        print(f"{workload:14}" + "".join(f"{x:>20}" for x in cells), flush=True)
        for system, result in results.items():
            if not math.isclose(result, results.get("cupy", result), rel_tol=1e-6):
                sys.exit(f"{workload}: {system} gives {result}, and CuPy {results['cupy']}")
    for peer in options.systems[1:]:
        pairs = list(zip(times[peer], times[options.systems[0]], strict=True))
        best, first = (statistics.geometric_mean(x[at] / y[at] for x, y in pairs) for at in (0, 1))
        print(f"geometric mean over {peer}: {best:.2f}x ({first:.2f}x)")


if __name__ == "__main__":
    main()
