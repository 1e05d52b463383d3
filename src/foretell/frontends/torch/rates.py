"""The speeds of PyTorch's kernels, and the time of a task on a CPU or on a GPU."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from foretell.cost.gpu import Gpu

if TYPE_CHECKING:
    from foretell.frontends.torch.tasks import Task

MEMORY, PAGES = "memory", "pages"
"""Two rates in bytes a second: for a pass over data beyond the cache, and for touching new
pages."""

_PRODUCTS = ("product", "convolution", "attention", "recurrence")
_CACHE_BYTES = 16e6
_SECONDS_FOR_A_THREAD = 1e-5
"""Work is split among only as many threads as each get this many seconds."""
_SCALING_BEYOND = 0.8
"""The scaling exponent for threads beyond those that were measured."""
_SECONDS_FOR_A_CARDS_KERNEL = 4e-6
_SHARE_OF_THE_DATA_SHEET = {"product": 0.8, "convolution": 0.6, "attention": 0.5, "recurrence": 0.3}
"""Each family's speed, as a share of the rate that a GPU's largest products reach."""
_WIDTHS = {"float16": 2, "bfloat16": 2, "float32": 4, "float64": 8}


class Rate(NamedTuple):
    steps: float
    """The steps a second on one thread."""
    scaling: float
    """With n threads, the kernel is `n ** scaling` times as fast."""


class Rates(NamedTuple):
    threads: int
    """The largest number of threads that was measured."""
    kernels: Mapping[str, Rate]
    """The rates by kernel. A product's name ends in its dtype, except for float32."""

    def seconds(self, task: Task, new_bytes: float, threads: int) -> float:
        """Returns a task's time on the CPU. `new_bytes` are the pages that the system must first
        map."""
        rate = self._rate(task)
        alone = task.steps / rate.steps
        sharing = min(threads, max(1.0, alone / _SECONDS_FOR_A_THREAD))
        within = min(sharing, self.threads)
        compute = alone / (within * (sharing / within) ** _SCALING_BEYOND) ** rate.scaling
        # More threads than were measured are not taken to get more from memory.
        memory, pages = (
            size / x.steps / within ** min(x.scaling, rate.scaling)
            for x, size in (
                (self.kernels[MEMORY], task.traffic * _share_beyond_cache(task.traffic)),
                (self.kernels[PAGES], new_bytes),
            )
        )
        return float(max(compute, memory) + pages)

    def _rate(self, task: Task) -> Rate:
        """Returns a task's rate. For a dtype that was not measured, scales float32's rate as for
        products."""
        if task.kernel not in self.kernels:
            return self.kernels["fill"]
        if (rate := self.kernels.get(f"{task.kernel} {task.dtype}")) is not None:
            return rate
        rate, other = self.kernels[task.kernel], self.kernels.get(f"product {task.dtype}")
        if other is None or family_of(task) is None:
            return rate
        return rate._replace(steps=rate.steps * min(other.steps / self.kernels["product"].steps, 2))

    def scaled(self, factor: float) -> Rates:
        """Returns the rates of a machine that is `factor` times as fast."""
        faster = {name: x._replace(steps=x.steps * factor) for name, x in self.kernels.items()}
        return self._replace(kernels=faster)


def _share_beyond_cache(size: float) -> float:
    return min(max(size / _CACHE_BYTES - 0.5, 0.0), 1.0)


def family_of(task: Task) -> str | None:
    """Returns the family of a kernel that multiplies matrices, or else None."""
    return next((x for x in _PRODUCTS if x in task.kernel), None)


def seconds_on_card(task: Task, card: Gpu, *, may_use_tf32: bool) -> float:
    if not task.traffic:
        return 0.0
    compute = 0.0
    if (family := family_of(task)) is not None:
        rate = card.product_flops(task.dtype, may_use_tf32=may_use_tf32)
        compute = task.flops / rate / _SHARE_OF_THE_DATA_SHEET[family]
    return _SECONDS_FOR_A_CARDS_KERNEL + max(compute, task.traffic / card.bandwidth)


def in_dtype(task: Task, dtype: str) -> Task:
    """Returns the task as it would be with floating-point numbers of that dtype."""
    if task.dtype not in _WIDTHS:
        return task
    return task._replace(dtype=dtype, traffic=task.traffic * _WIDTHS[dtype] / _WIDTHS[task.dtype])
