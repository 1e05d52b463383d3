"""Times one operator for each of PyTorch's kernels, on one thread and on all.

As a program, it prints the rates as JSON.
"""

from __future__ import annotations

import ctypes
import json
import math
import mmap
import sys
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from time import perf_counter, thread_time
from typing import Any

import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from foretell.frontends.torch.kernels import task_of
from foretell.frontends.torch.rates import MEMORY, PAGES, Rate
from foretell.frontends.torch.tasks import Applied

_SECONDS_A_PROBE = 0.004
_ROUNDS = 3
"""One round is not enough, as a new pool's threads may share a core for a while."""
_MOST_SLOWED = 2
_MOST_KERNELS = 0.9
_USUAL_SCALING = {"normal": 0.0, "uniform": 0.0, "bernoulli": 0.0, "transpose": 0.0, MEMORY: 0.3}
"""The scaling to assume on a machine that has one thread, or is too busy to show any gain."""
_TRIM_THRESHOLD, _MMAP_MAX = -1, -4
"""Options of glibc's `mallopt`."""
_BYTES_STREAMED, _BYTES_MAPPED = 2**26, 2**24

Probe = tuple[Callable[[], object], float]
"""A call, and the number of steps that it takes."""


class _Recording(TorchDispatchMode):  # type: ignore[misc]
    """Keeps the call with the most steps for each kernel."""

    def __init__(self) -> None:
        super().__init__()
        self.probes: dict[str, Probe] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs := kwargs or {}))
        task = task_of(Applied.of(func, args, kwargs, result))
        if task.is_known and task.steps > self.probes.get(task.kernel, (None, 0))[1]:
            self.probes[task.kernel] = partial(func, *args, **kwargs), task.steps
        return result


def _elements(*shape: int, dtype: str = "float32") -> Any:
    return torch.rand(shape).to(getattr(torch, dtype)).requires_grad_()


def _examples() -> Iterator[tuple[str, Callable[[], Any]]]:
    """Yields each kernel's name, and code that uses the kernel."""
    rows, other, scale = _elements(1024, 512), _elements(1024, 512), _elements(512)
    plain, images, channels = rows.detach(), _elements(8, 32, 48, 48), _elements(32)
    picks, element_picks = torch.randint(1024, (1024,)), torch.randint(512, (1024, 512))
    heads, lstm = _elements(2, 4, 256, 64), torch.nn.LSTM(192, 192)
    yield "fill", lambda: torch.zeros(1024, 512)
    yield "copy", plain.clone
    yield "transpose", plain.T.contiguous
    yield "arithmetic", lambda: rows + other
    yield "choice", lambda: plain.masked_fill(element_picks > 99, 0)
    yield "root", plain.sqrt
    yield "function", plain.sigmoid
    yield "tanh", plain.tanh
    yield "gelu", lambda: functional.gelu(plain)
    yield "power", lambda: plain**1.7
    yield "reduce", lambda: plain.sum(1)
    yield "search", lambda: plain.argmax(1)
    yield "top k", lambda: plain.topk(5)
    yield "sort", plain[:64].sort
    yield "softmax, softmax backward", lambda: rows.softmax(1)
    yield "layer norm", lambda: functional.layer_norm(rows, [512], scale, scale)
    normalized = partial(functional.batch_norm, images, None, None, channels, channels, True)
    yield "batch norm, batch norm backward", normalized
    yield "max pool, max pool backward", lambda: functional.max_pool2d(images, 2)
    yield "average pool", lambda: functional.avg_pool2d(images, 2)
    yield "resize", lambda: functional.interpolate(images[:2], scale_factor=2)
    yield "normal", lambda: torch.randn(256, 512)
    yield "uniform", lambda: torch.rand(256, 512)
    yield "bernoulli", lambda: torch.empty(256, 512).bernoulli_(0.9)
    yield "gather", lambda: plain.index_select(0, picks)
    yield "pick", lambda: plain.gather(1, element_picks)
    yield "scatter", lambda: torch.zeros(1025, 512).index_add_(0, picks, plain)
    yield "update", partial(_fused_step, plain)
    yield "product", lambda: functional.linear(plain, other[:768])
    yield "stacked product", lambda: heads @ heads.mT
    for dtype, side in (("float64", 384), ("bfloat16", 512), ("float16", 128)):
        square = _elements(side, side, dtype=dtype)
        yield f"product {dtype}", partial(functional.linear, square, square)
    for suffix, dtype in (("", "float32"), (" bfloat16", "bfloat16")):
        operands = _elements(8, 64, 24, 24, dtype=dtype), _elements(96, 64, 3, 3, dtype=dtype)
        names = f"convolution{suffix}, convolution backward{suffix}"
        yield names, partial(functional.conv2d, *operands, padding=1)
    depthwise = partial(functional.conv2d, images, _elements(32, 1, 3, 3), padding=1, groups=32)
    yield "depthwise convolution, depthwise convolution backward", depthwise
    attend = partial(functional.scaled_dot_product_attention, heads, heads, heads)
    yield "attention, attention backward", attend
    yield "recurrence, recurrence backward", lambda: lstm(_elements(20, 32, 192))[0]


def _fused_step(like: Any) -> None:
    lists = [[like.clone()] for _ in range(4)]
    options = {"lr": 0.0, "beta1": 0.9, "beta2": 0.99, "weight_decay": 0.0, "eps": 1e-8}
    torch.ops.aten._fused_adam_(
        *lists, [], [torch.ones(())], **options, amsgrad=False, maximize=False
    )


def _probes() -> dict[str, Probe]:
    """Finds a call for each kernel. The plain product replaces a kernel that this build lacks."""
    probes: dict[str, Probe] = {}
    for names, example in _examples():
        with _Recording() as recording:
            result = example()
            if "backward" in names:
                (result * torch.ones_like(result)).sum().backward()
        for name in names.split(", "):
            kernel = name if name in recording.probes else name.rpartition(" ")[0]
            probes[name] = recording.probes.get(kernel) or probes["product"]
    large = torch.ones(2, _BYTES_STREAMED // 4)
    probes[MEMORY] = partial(torch.neg, large[0], out=large[1]), 2 * _BYTES_STREAMED
    probes[PAGES] = _touch_new_pages, _BYTES_MAPPED
    return probes


def _touch_new_pages() -> None:
    torch.frombuffer(mmap.mmap(-1, _BYTES_MAPPED, mmap.MAP_PRIVATE), dtype=torch.uint8).fill_(1)


def _seconds(call: Callable[[], object], clock: Callable[[], float]) -> float:
    times: list[float] = []
    while len(times) < 2 or sum(times) < _SECONDS_A_PROBE:
        start = clock()
        call()
        times.append(clock() - start)
    return median(times[1:])


def _round(probes: dict[str, Probe], threads: int, deadline: float) -> dict[str, float]:
    """Times each probe, or returns nothing after the deadline. One thread is timed in CPU time."""
    torch.set_num_threads(threads)
    times = {}
    for name, (call, _) in probes.items():
        with torch.set_grad_enabled(name.startswith("recurrence")):
            times[name] = _seconds(call, perf_counter if threads > 1 else thread_time)
        if perf_counter() > deadline:
            return {}
    return times


def calibrate(threads: int) -> dict[str, Rate]:
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # new pages have their own rate
        mallopt(_TRIM_THRESHOLD, 2**30)
        mallopt(_MMAP_MAX, 0)
    torch.set_num_threads(1)
    probes, lone, shared = _probes(), [], list[dict[str, float]]()
    for _ in range(_ROUNDS):
        lone.append(_round(probes, 1, math.inf))
        if threads > 1:
            # On a busy machine, threads mostly wait for each other.
            deadline = perf_counter() + _MOST_SLOWED * max(2 * sum(lone[-1].values()), 0.3)
            shared += filter(None, [_round(probes, threads, deadline)])
    rates = {}
    for name, (_, steps) in probes.items():
        alone, scaling = median(x[name] for x in lone), _USUAL_SCALING.get(name, _MOST_KERNELS)
        if len(shared) > _ROUNDS / 2:
            gain = alone / median(x[name] for x in shared)
            scaling = min(math.log(max(gain, 1.0), threads), 1.0)
        rates[name] = Rate(steps / alone, scaling)
    return rates


if __name__ == "__main__":
    print(json.dumps({name: x._asdict() for name, x in calibrate(int(sys.argv[1])).items()}))
