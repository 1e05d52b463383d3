"""How fast ONNX Runtime's kernels are on this machine, and the time of a node at those rates."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from foretell.cost.machine import overlapped
from foretell.frontends.onnx.kernels import VIEW, Task

MEMORY, WEIGHTS = "memory", "weights"
"""The rates in bytes from beyond the cache: for a pass over data, and for the weights of a
product."""

_CACHE_BYTES = 16e6
_SLOWER_IN_A_GRAPH = 1.15
"""How much slower a node is than its probe, which finds its operands in the cache."""
_SECONDS_FOR_A_THREAD = 1e-5
"""Work is split among only as many threads as each get this much."""


class Rate(NamedTuple):
    steps: float
    """Steps a second, on one thread."""
    scaling: float
    """With n threads, the kernel is n to this power times as fast."""


class Rates(NamedTuple):
    threads: int
    """The most threads that were measured."""
    block: int
    """The channels in a block, or 1 if ONNX Runtime has no blocked kernels."""
    process_bytes: float
    """The memory of Python, NumPy and an empty session."""
    run_seconds: float
    node_seconds: float
    """The fixed overheads of a run and of a node."""
    kernels: Mapping[str, Rate]

    def seconds(self, task: Task, weight_bytes: float, all_weights: float, threads: int) -> float:
        """A model's weights stay in the cache from run to run only if all of them fit."""
        if task.kernel == VIEW:
            return self.node_seconds
        rate, traffic = self.kernels[task.kernel], task.work.bytes - weight_bytes
        alone = _SLOWER_IN_A_GRAPH * task.work.flops / rate.steps
        sharing = min(threads, max(1.0, alone / _SECONDS_FOR_A_THREAD))
        streams = (
            (self.kernels[MEMORY], traffic * _share_beyond_cache(traffic)),
            (self.kernels[WEIGHTS], weight_bytes * _share_beyond_cache(all_weights)),
        )
        # More threads than were measured are assumed to get no more memory bandwidth.
        readers = min(sharing, self.threads)
        memory = sum(
            size / x.steps / readers ** min(x.scaling, rate.scaling) for x, size in streams
        )
        compute = alone / sharing**rate.scaling
        is_product = task.kernel.endswith(("product", "convolution"))
        return float(self.node_seconds + (overlapped if is_product else max)(compute, memory))

    def scaled(self, compute: float, memory: float) -> Rates:
        """The rates for a machine whose arithmetic and memory are faster by these factors."""
        kernels = {
            name: x._replace(steps=x.steps * (memory if name in (MEMORY, WEIGHTS) else compute))
            for name, x in self.kernels.items()
        }
        return self._replace(kernels=kernels)


def _share_beyond_cache(size: float) -> float:
    return min(max(2 * size / _CACHE_BYTES - 1, 0.0) / 2, 1.0)
