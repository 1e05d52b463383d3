"""Whole algorithms from SystemDS's library, on foretell and on SystemDS, with no kernels cached.

Needs systemds and Java 17. Each figure is the seconds of one whole process.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time

from compare import HERE, command

SCRIPTS = {path.stem: path for path in sorted(HERE.glob("forecast/algorithms/*.dml"))}
MOST_LEAD = 20
"""In the mean, so that no one algorithm can carry it."""


def seconds(system, script, limit):
    """None if it prints no result within the limit."""
    env = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    with tempfile.TemporaryDirectory() as env["FORETELL_CACHE_DIR"]:
        folder = env["FORETELL_CACHE_DIR"]
        argv = command(system, script.with_suffix(""), ["foretell"], folder)
        start = time.perf_counter()
        try:
            done = subprocess.run(argv, cwd=folder, env=env, capture_output=True, timeout=limit)
        except subprocess.TimeoutExpired:
            return None
        has_result = any(x.startswith(b"result ") for x in done.stdout.splitlines())
        return time.perf_counter() - start if has_result else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SCRIPTS))
    parser.add_argument("--limit", default=60, type=float, help="seconds a run may take")
    args = parser.parse_args()
    leads = []
    print(f"{'':18}{'foretell':>10}{'SystemDS':>10}{'lead':>8}")
    for name in args.names:
        ours, theirs = (seconds(x, SCRIPTS[name], args.limit) for x in ("foretell", "systemds"))
        cells = "".join(f"{x:10.2f}" if x else f"{'-':>10}" for x in (ours, theirs))
        if ours and theirs:
            leads.append(theirs / ours)
            cells += f"{leads[-1]:7.2f}x"
        print(f"{name:18}{cells}", flush=True)
    mean = statistics.geometric_mean(min(x, MOST_LEAD) for x in leads)
    print(f"geomean {mean:.2f}x, worst {min(leads):.2f}x, on {len(leads)}")


if __name__ == "__main__":
    main()
