"""What reuse gains, beside SystemDS, and what tracing costs.

  searches  each script of searches/ with and without reuse; needs systemds (with Java 17)
  overhead  workloads that also write their result, with and without --lineage
  long      a loop of a million iterations: traced, shown and replayed

Runs are interleaved, and the best of --repeat counts. The seconds are those between a script's two
time() calls and, in brackets, those of the whole process.
"""

import argparse
import math
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from compare import HERE, WORKLOADS, command, measure

SEARCHES = sorted(x.stem for x in (HERE / "searches").glob("*.dml"))
FLAGS = {
    "foretell": [],
    "foretell+reuse": ["--reuse"],
    "systemds": [],
    "systemds+reuse_hybrid": ["-lineage", "reuse_hybrid"],
    "systemds+reuse_multilevel": ["-lineage", "reuse_multilevel"],
}
LONG = 'x = matrix(1, 2, 1)\nfor (i in 1:1000000) x = x + i\nwrite(x, "x.csv")'


def best_of(commands, args):
    """For each, its least (timed, process) seconds, or why it has none. All results must agree."""
    runs = {name: [] for name in commands}
    for _ in range(args.repeat):
        for name, argv in commands.items():
            if not (runs[name] and isinstance(runs[name][-1], str)):
                runs[name].append(measure(argv, args.limit))
    results = [x[0] for tries in runs.values() for x in tries if not isinstance(x, str)]
    if not all(math.isclose(x, results[0], rel_tol=1e-6) for x in results):
        sys.exit(f"the results differ: {runs}")
    return {
        name: x[-1] if isinstance(x[-1], str) else [min(y[at] for y in x) for at in (1, 2)]
        for name, x in runs.items()
    }


def show(name, best):
    """Each with its ratio to the first."""
    first = next(iter(best.values()))
    for system, x in best.items():
        cell = x if isinstance(x, str) else f"{x[0]:7.2f} ({x[1]:.1f})"
        ratio = "" if str in (type(x), type(first)) else f"  {x[0] / first[0]:.3f}x"
        print(f"{name:18}{system:27}{cell:16}{ratio}", flush=True)


def searches(args, scratch):
    for name in args.names or SEARCHES:
        script = f"../searches/{name}"
        starts = {x: command(x.split("+")[0], script, args.foretell, scratch) for x in args.systems}
        show(name, best_of({x: [*argv, *FLAGS[x]] for x, argv in starts.items()}, args))


def overhead(args, scratch):
    for name in args.names or WORKLOADS:
        text = (HERE / "workloads" / f"{name}.dml").read_text()
        script = Path(scratch, f"{name}.dml")
        script.write_text(f'{text}write(result, "{scratch}/result")\n')
        run = [*args.foretell, "run", str(script)]
        show(name, best_of({"plain": run, "traced": [*run, "--lineage"]}, args))


def long(args, scratch):
    Path(scratch, "long.dml").write_text(LONG)
    shown = "lineage show x.csv -o shown.txt"
    for line in ("run long.dml", "run long.dml --lineage", shown, "lineage replay x.csv -o y.csv"):
        start = time.perf_counter()
        subprocess.run([*args.foretell, *line.split()], cwd=scratch, check=True)
        print(f"{line:34}{time.perf_counter() - start:6.1f} s", flush=True)
    assert Path(scratch, "x.csv").read_text() == Path(scratch, "y.csv").read_text()
    print(f"the trace has {Path(scratch, 'x.csv.lineage').stat().st_size / 1e6:.0f} MB")


def main():
    parts = {x.__name__: x for x in (searches, overhead, long)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("names", nargs="*", help="scripts; by default, all")
    parser.add_argument("--foretell", default="foretell", type=shlex.split, help="how to start it")
    parser.add_argument("--systems", default=",".join(FLAGS), type=lambda s: s.split(","))
    parser.add_argument("--repeat", default=3, type=int)
    parser.add_argument("--limit", default=120, type=float, help="seconds a run may take")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts[args.part](args, scratch)


if __name__ == "__main__":
    main()
