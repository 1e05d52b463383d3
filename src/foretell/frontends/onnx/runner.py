"""Runs models in ONNX Runtime and times them, in a process that holds nothing else.

It is started by its path, and imports nothing of foretell, whose memory is not the model's.
Jobs come as JSON on standard input, and what was measured goes to the file that is named.
"""

from __future__ import annotations

import json
import statistics
import sys
from collections import defaultdict
from contextlib import suppress
from time import perf_counter
from typing import Any

import numpy as np
import onnxruntime

_WARM_UPS = 2
"""The second run is the first with one block of memory for all its tensors."""
_FEWEST_RUNS, _MOST_RUNS = 3, 200
_ONLY_FATAL = 4
_SUFFIX = "_kernel_time"


def _peak_bytes() -> float:
    """Linux's `ru_maxrss` starts at the size of the parent."""
    with suppress(OSError), open("/proc/self/status") as status:
        return next(1024 * float(x.split()[1]) for x in status if x.startswith("VmHWM:"))
    if sys.platform == "win32":
        import psutil

        return float(psutil.Process().memory_info().peak_wset)
    import resource

    return float(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def _filled(shape: list[int], dtype: str) -> Any:
    """An input with no zeros. Integers are all 1, which is valid as a position, a mask and a
    length."""
    elements = np.ones(shape, dtype)
    if elements.dtype.kind == "f":
        line = elements.reshape(-1)
        for start in range(7):
            line[start::7] = 0.1 + start * 3 % 7 / 7
    return elements


def _kernel_times(path: str) -> list[tuple[str, str, float]]:
    """Name, operator and median seconds, in the order of a run."""
    with open(path, encoding="utf-8", errors="replace") as file:
        events = json.load(file, strict=False)
    times = defaultdict(list)
    for event in (x for x in events if x.get("cat") == "Node" and x["name"].endswith(_SUFFIX)):
        key = event["name"].removesuffix(_SUFFIX), event["args"]["op_name"]
        times[key].append(event["dur"] / 1e6)
    return [(*key, statistics.median(x[_WARM_UPS:] or x)) for key, x in times.items()]


def _run(job: dict[str, Any]) -> dict[str, Any]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ONLY_FATAL
    options.intra_op_num_threads = job["threads"]
    options.optimized_model_filepath = job["optimized"] or ""
    options.enable_profiling = bool(job["profile"])
    options.profile_file_prefix = job["profile"] or ""
    session = onnxruntime.InferenceSession(job["model"], options, ["CPUExecutionProvider"])
    feeds = {name: _filled(*described) for name, described in job["inputs"].items()}
    times: list[float] = []
    while len(warm := times[_WARM_UPS:]) < _FEWEST_RUNS or (
        sum(warm) < job["seconds"]
        and len(warm) < (_MOST_RUNS // 10 if job["profile"] else _MOST_RUNS)
    ):
        start = perf_counter()
        session.run(None, feeds)
        times.append(perf_counter() - start)
    return {
        "seconds": statistics.median(warm),
        "peak_bytes": _peak_bytes(),
        "kernels": _kernel_times(session.end_profiling()) if job["profile"] else [],
    }


if __name__ == "__main__":
    try:
        answer: Any = [_run(job) for job in json.load(sys.stdin)]
    except Exception as error:  # ONNX Runtime's errors have no base class of their own
        answer = str(error) or type(error).__name__
    with open(sys.argv[1], "w") as answers:
        json.dump(answer, answers)
