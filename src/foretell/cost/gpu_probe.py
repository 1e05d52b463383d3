"""Times the GPU that is present. It runs as a process of its own, and prints the figures."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from statistics import median
from time import perf_counter

from foretell.cost.gpu import CALIBRATED, Gpu, present_gpu

_LONGEST_SECONDS = 100
_ROUNDS = 7
_MOST_BYTES_SCANNED = 2e9
_BYTES_SENT = 2e8
_SIDE_OF_A_PRODUCT = 2048
_SMALL_CALLS = 200
_CACHE_FOLDERS = ("CUPY_CACHE_DIR", "FORETELL_CACHE_DIR")


def calibrated_gpu() -> Gpu | None:
    if find_spec("cupy") is None:
        return None
    try:
        with tempfile.TemporaryDirectory(prefix="foretell-") as cache:
            done = subprocess.run(
                [sys.executable, "-P", "-m", __name__],
                env=os.environ | dict.fromkeys(_CACHE_FOLDERS, cache) | {"CUDA_CACHE_DISABLE": "1"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_LONGEST_SECONDS,
                check=True,
            )
        figures = json.loads(done.stdout)
    except (OSError, ValueError, subprocess.SubprocessError):
        print("foretell: warning: the GPU could not be timed", file=sys.stderr)
        return None
    return figures and Gpu(*figures)


def _measured() -> Gpu | None:
    from foretell.runtime.resources import resident_bytes
    from foretell.support.lazy import np

    np.ones(1)
    start, before = perf_counter(), resident_bytes()
    if (gpu := present_gpu()) is None:
        return None
    from foretell.backends.cuda.fused import applied
    from foretell.backends.cuda.library import cp
    from foretell.backends.cuda.on_device import OnDevice

    def seconds(work: Callable[[], object], rounds: int = _ROUNDS, calls: int = 1) -> float:
        times = []
        for _ in range(rounds):
            cp.cuda.get_current_stream().synchronize()
            begun = perf_counter()
            for _ in range(calls):
                work()
            cp.cuda.get_current_stream().synchronize()
            times.append((perf_counter() - begun) / calls)
        return median(times)

    small = OnDevice(here=np.ones((8, 8))).on_device()
    applied("%*%", applied("+", small, 1.0), small).get()
    starting, host_bytes = perf_counter() - start, resident_bytes() - before
    compiling = median(seconds(partial(applied, x, small), 1) for x in ("sum", "exp", "rowMaxs"))

    rows = int(min(_MOST_BYTES_SCANNED, gpu.room() / 4) / 8)
    large = applied("rand", rows, 1, 0.0, 1.0, 1.0, "uniform", 1, 1.0)
    square = large[: _SIDE_OF_A_PRODUCT**2].reshape(_SIDE_OF_A_PRODUCT, -1)
    sent, kept = np.ones((int(_BYTES_SENT / 8), 1)), large[: int(_BYTES_SENT / 8)]
    return gpu._replace(
        bandwidth=large.nbytes / seconds(lambda: applied("sum", large)),
        blas_flops=2 * _SIDE_OF_A_PRODUCT**3 / seconds(lambda: square @ square),
        upload_bandwidth=sent.nbytes / seconds(lambda: OnDevice(here=sent).on_device()),
        download_bandwidth=kept.nbytes / seconds(lambda: OnDevice(there=kept).collected()),
        launch_seconds=seconds(lambda: applied("exp", small), calls=_SMALL_CALLS),
        wait_seconds=seconds(lambda: OnDevice(there=small).collected(), calls=_SMALL_CALLS),
        compile_seconds=compiling,
        start_seconds=starting,
        host_bytes=host_bytes,
        origin=CALIBRATED,
    )


if __name__ == "__main__":
    print(json.dumps(_measured()))
