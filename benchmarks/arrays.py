"""Times functions on arrays under `ft.jit`, beside NumPy and JAX, and checks their results.

Usage: arrays.py [--seconds S] [WORKLOAD ...]. Each figure is the best of many calls, once all is
compiled. The systems take turns, so that a busy machine slows them alike.
"""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from array_workloads import WORKLOADS, Workload

import foretell as ft

_TURNS = 3
_PAUSE_SECONDS = 0.3
"""BLAS's threads spin for a while after a call."""


def _best(call: Callable[[], Any], seconds: float) -> float:
    time.sleep(_PAUSE_SECONDS)
    times: list[float] = []
    while len(times) < 2 or sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def measured(workload: Workload, seconds: float) -> dict[str, float]:
    inputs = workload.inputs(np.random.default_rng(0))
    on_device = [jnp.asarray(x) for x in inputs]
    plain, ours = workload.function(np), ft.jit(workload.function(np))
    theirs = jax.jit(workload.function(jnp))
    calls = {
        "numpy": lambda: plain(*inputs),
        "jax": lambda: theirs(*on_device).block_until_ready(),
        "foretell": lambda: ours(*inputs),
    }
    best = dict.fromkeys(calls, float("inf"))
    for _ in range(_TURNS):
        for name, call in calls.items():
            best[name] = min(best[name], _best(call, seconds / _TURNS))
    expected = plain(*inputs)
    allowed = workload.tolerance * float(abs(expected).max())
    np.testing.assert_allclose(ours(*inputs), expected, 0, allowed, strict=True)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--seconds", type=float, default=3, help="for each system and workload")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    print(f"{'workload':12}{'NumPy':>10}{'JAX':>10}{'foretell':>10}   against the faster")
    ratios = []
    for name in options.workloads or WORKLOADS:
        best = measured(WORKLOADS[name], options.seconds)
        ratios.append(min(best["numpy"], best["jax"]) / best["foretell"])
        figures = "".join(f"{1e3 * x:7.1f} ms" for x in best.values())
        print(f"{name:12}{figures}   {ratios[-1]:.2f}x", flush=True)
    print(f"geometric mean: {statistics.geometric_mean(ratios):.2f}x")


if __name__ == "__main__":
    main()
