"""Times NPBench's NumPy kernels under `ft.jit`, unchanged, beside NumPy, and checks their results.

Usage: npbench.py FOLDER [--preset M] [KERNEL ...], where FOLDER is a clone of spcl/npbench. Each
kernel has a fresh process and an empty cache. Memory is what a later call allocates at its peak.
"""

from __future__ import annotations

import argparse
import json
import os
import runpy
import statistics
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_MOST_CALLS, _ENOUGH_SECONDS = 3, 0.5


class Figures(NamedTuple):
    agrees: bool
    numpy_seconds: float
    seconds: float
    first_seconds: float
    numpy_bytes: int
    jit_bytes: int


def _loaded(description: Path, preset: str) -> tuple[Callable[..., Any], list[Any]]:
    about = json.loads(description.read_text())["benchmark"]
    stem = description.parents[1] / "npbench" / "benchmarks" / about["relative_path"]
    stem /= about["module_name"]
    values = {**about["parameters"][preset]}
    if "init" in about:
        setup, names = about["init"], about["init"]["output_args"]
        made = runpy.run_path(f"{stem}.py")[setup["func_name"]](
            *map(values.get, setup["input_args"])
        )
        values |= dict(zip(names, [made] if len(names) == 1 else made, strict=True))
    kernel = runpy.run_path(f"{stem}_numpy.py")[about["func_name"]]
    return kernel, [values[name] for name in about["input_args"]]


def _timed(function: Callable[..., Any], inputs: list[Any]) -> tuple[float, list[Any]]:
    """Also gives the results, and the arguments as it left them."""
    arguments = deepcopy(inputs)
    start = time.perf_counter()
    result = function(*arguments)
    seconds = time.perf_counter() - start
    return seconds, [*(result if isinstance(result, tuple) else [result]), *arguments]


def _best(function: Callable[..., Any], inputs: list[Any], *earlier: float) -> float:
    times = [*earlier]
    while len(times) < _MOST_CALLS and sum(times) < _ENOUGH_SECONDS:
        times.append(_timed(function, inputs)[0])
    return min(times)


def _peak(function: Callable[..., Any], inputs: list[Any]) -> int:
    arguments = deepcopy(inputs)
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _agrees(ours: Any, theirs: Any) -> bool:
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return False
    if not np.issubdtype(theirs.dtype, np.inexact):
        return bool((ours == theirs).all())
    share = 1e-7 if np.finfo(theirs.dtype).eps < 1e-10 else 1e-4
    largest = abs(np.nan_to_num(theirs, posinf=0, neginf=0)).max(initial=0)
    return np.allclose(ours, theirs, share, share * largest, equal_nan=True)


def measured(description: Path, preset: str, *, with_memory: bool) -> Figures:
    import foretell as ft

    kernel, inputs = _loaded(description, preset)
    with tempfile.TemporaryDirectory() as cache, warnings.catch_warnings(action="ignore"):
        os.environ["FORETELL_CACHE_DIR"] = cache
        plain, expected = _timed(kernel, inputs)
        plain, jitted = _best(kernel, inputs, plain), ft.jit(kernel)
        first, actual = _timed(jitted, inputs)
        agrees = all(_agrees(*pair) for pair in zip(actual, expected, strict=True))
        del actual, expected
        later = _best(jitted, inputs)
        peaks = [_peak(x, inputs) if with_memory else 0 for x in (kernel, jitted)]
        return Figures(agrees, plain, later, first - later, *peaks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("kernels", nargs="*", metavar="KERNEL")
    parser.add_argument("--preset", default="S")
    parser.add_argument("--memory", action="store_true", help="also measure the peaks")
    options = parser.parse_args()
    found = []
    for description in sorted(options.folder.glob("bench_info/*.json")):
        if description.stem in (options.kernels or [description.stem]):
            with ProcessPoolExecutor(1) as process:
                job = process.submit(
                    measured, description, options.preset, with_memory=options.memory
                )
                found.append(x := job.result())
            line = f"{description.stem:26}{x.numpy_seconds * 1e3:9.1f} ms"
            line += f"{x.numpy_seconds / x.seconds:9.2f}x  first call +{x.first_seconds:.2f} s"
            line += (
                f"  {x.jit_bytes / 1e6:.1f} MB, NumPy {x.numpy_bytes / 1e6:.1f}" * options.memory
            )
            print(line, "" if x.agrees else "DIFFERS", flush=True)
    leads, firsts = [x.numpy_seconds / x.seconds for x in found], [x.first_seconds for x in found]
    print(
        f"{sum(x.agrees for x in found)} of {len(found)} agree.",
        f"Lead: geometric mean {statistics.geometric_mean(leads):.2f}x, least {min(leads):.2f}x.",
        f"First call: median +{statistics.median(firsts):.2f} s, most +{max(firsts):.2f} s.",
    )


if __name__ == "__main__":
    main()
