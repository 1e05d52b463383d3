"""Code common to iteration batching and time tiling, in which iterations share a pass."""

from __future__ import annotations

import math
from collections.abc import Mapping

from foretell.cost.estimates import kernel_estimate
from foretell.ir.blocks import BasicBlock, Repetition
from foretell.ir.hops import FUSED, Hop, rebuild
from foretell.ir.info import Info
from foretell.kernels.cplan import Fusion
from foretell.optimizer.driver import PassContext
from foretell.optimizer.prices import alone_seconds

_MOST_ITERATIONS = 16
_LEAST_GAIN = 1.2
_MOST_BYTES_OF_A_SMALL_VALUE = 2**15
_MOST_SECONDS_FOR_A_SMALL_VALUE = 2e-5


def iterations_in_a_pass(
    name: str, kernel: Hop, loop: Repetition, most: int, context: PassContext
) -> int:
    """How many iterations should share a pass. If over 1, records that the pass `name` fired."""
    results, operands = kernel.info.items, [x.info for x in kernel.inputs]
    iterations = min(most, _MOST_ITERATIONS)
    if iterations and loop.iterations:  # as many in each pass
        iterations = math.ceil(loop.iterations / math.ceil(loop.iterations / iterations))
    if iterations < 2 or not results:
        return 1
    alone, together = (
        kernel_estimate(
            context.machine, kernel.payload.cplan, results, operands, iterations=x
        ).seconds
        for x in (1, iterations)
    )
    is_cached = sum(x.bytes for x in operands) <= context.machine.cache_bytes
    if (is_cached or alone < _LEAST_GAIN * together) and context.settings.fusion != "always":
        return 1
    context.record(name, kernel.span, saving=alone - together)
    return iterations


def with_fusions(block: BasicBlock, fusions: Mapping[Hop, Fusion]) -> BasicBlock:
    """The block with new payloads for these kernels."""
    payloads = map(fusions.get, block.hops)

    def changed(hop: Hop) -> Hop:
        fusion = next(payloads)
        return Hop(hop.op, hop.inputs, hop.origin, hop.info, fusion) if fusion else hop

    return block.with_hops(rebuild(block.hops, changed)) if fusions else block


def is_cheap(hop: Hop, context: PassContext) -> bool:
    """Whether a hop is so small and quick that it may be computed early, ignoring the budget."""
    if hop.op == FUSED:
        return all(map(_is_small, [*[x.info for x in hop.inputs], *(hop.info.items or [hop.info])]))
    return _is_small(hop.info) and (
        hop.op == "<result>"
        or alone_seconds(context.machine, hop) < _MOST_SECONDS_FOR_A_SMALL_VALUE
    )


def _is_small(info: Info) -> bool:
    is_small_matrix = info.is_matrix and info.shape and info.bytes <= _MOST_BYTES_OF_A_SMALL_VALUE
    return info.is_scalar or info.is_absent or bool(is_small_matrix)
