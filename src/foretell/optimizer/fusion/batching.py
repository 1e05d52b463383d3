"""Lets several iterations of a loop share one pass over the large matrices that they all read.

In `for (k in 1:10) S[k, ] = colSums(X * (y == k))`, the kernel's operands in later iterations
follow from the counter alone. So it can do ten iterations' work on each block of `X` while that is
in the cache, and read `X` from memory once. Each total has the same bits as it would by itself.
"""

from __future__ import annotations

import math

from foretell.cost.estimates import kernel_estimate
from foretell.ir.blocks import BasicBlock, Repetition
from foretell.ir.hops import DEFINED, FUSED, VARIABLE, Hop, rebuild
from foretell.ir.info import Info
from foretell.ir.program import Program
from foretell.kernels.cplan import Batch, CPlan, Fusion, Layout
from foretell.ops.operator import Effect
from foretell.optimizer.deferred import ITERATION_BATCHING
from foretell.optimizer.driver import PassContext
from foretell.optimizer.effects import effect_of
from foretell.optimizer.prices import alone_seconds

_MOST_ITERATIONS = 16
_MOST_TOTALS_IN_A_BATCH = 4096
"""In numbers. Each chunk of rows has its own copy of them."""
_MOST_BYTES_OF_A_SMALL_VALUE = 2**15
_LEAST_GAIN = 1.2
_MOST_SECONDS_FOR_A_SMALL_VALUE = 2e-5
"""It is computed twice: ahead of time, and in its own iteration."""


def run(program: Program, context: PassContext) -> Program:
    return program.map_basic_blocks(
        lambda x: _with_batches(x, x.repetition, context) if x.repetition else x
    )


def _with_batches(block: BasicBlock, loop: Repetition, context: PassContext) -> BasicBlock:
    fixed: set[Hop] = set()
    foreseeable: set[Hop] = set()
    """Those that are cheap to compute for a later iteration."""
    batches: dict[Hop, Batch] = {}
    for hop in block.hops:
        if hop.op == FUSED and (batch := _batch_for(hop, loop, fixed, foreseeable, context)):
            batches[hop] = batch
        if hop.op in (VARIABLE, DEFINED):
            if hop.op == VARIABLE and hop.payload not in loop.changing:
                foreseeable.add(hop)
                fixed.update([hop] * (hop.payload != loop.counter))
        elif effect_of(hop) is Effect.NONE:
            fixed.update([hop] * fixed.issuperset(hop.inputs))
            if foreseeable.issuperset(hop.inputs) and _is_cheap(hop, context):
                foreseeable.add(hop)
    if not batches:
        return block
    marks = iter([batches.get(hop) for hop in block.hops])

    def marked(hop: Hop) -> Hop:
        if (batch := next(marks)) is None:
            return hop
        return Hop(hop.op, hop.inputs, hop.origin, hop.info, hop.payload._replace(batch=batch))

    return block.with_hops(rebuild(block.hops, marked))


def _is_cheap(hop: Hop, context: PassContext) -> bool:
    if hop.op == FUSED:
        return all(map(_is_small, [*[x.info for x in hop.inputs], *(hop.info.items or [hop.info])]))
    return _is_small(hop.info) and (
        hop.op == "<result>"
        or alone_seconds(context.machine, hop) < _MOST_SECONDS_FOR_A_SMALL_VALUE
    )


def _is_small(info: Info) -> bool:
    is_small_matrix = info.is_matrix and info.shape and info.bytes <= _MOST_BYTES_OF_A_SMALL_VALUE
    return info.is_scalar or info.is_absent or bool(is_small_matrix)


def _batch_for(
    kernel: Hop, loop: Repetition, fixed: set[Hop], foreseeable: set[Hop], context: PassContext
) -> Batch | None:
    fusion: Fusion = kernel.payload
    cplan, results, operands = fusion.cplan, kernel.info.items, [x.info for x in kernel.inputs]
    if not (isinstance(cplan, CPlan) and results) or cplan.sparse:
        return None
    if any(cplan.nodes[at].layout is not Layout.TOTAL for at in cplan.outputs):
        return None
    varying = tuple([at for at, x in enumerate(kernel.inputs) if x not in fixed])
    if not varying or any(
        kernel.inputs[at] not in foreseeable or cplan.operands[at].layout is Layout.ROWS
        for at in varying
    ):
        return None
    most = _MOST_TOTALS_IN_A_BATCH // sum(cplan.nodes[at].width for at in cplan.outputs)
    iterations = min(most, _MOST_ITERATIONS)
    if iterations and loop.iterations:  # in batches of equal size
        iterations = math.ceil(loop.iterations / math.ceil(loop.iterations / iterations))
    if iterations < 2:
        return None
    alone, together = (
        kernel_estimate(context.machine, cplan, results, operands, iterations=count).seconds
        for count in (1, iterations)
    )
    is_cached = sum(x.bytes for x in operands) <= context.machine.cache_bytes
    if (is_cached or alone < _LEAST_GAIN * together) and context.settings.fusion != "always":
        return None
    context.record(ITERATION_BATCHING.name, kernel.span, saving=alone - together)
    return Batch(loop.loop, iterations, varying)
