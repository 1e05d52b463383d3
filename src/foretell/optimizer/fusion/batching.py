"""Lets several iterations of a loop share one pass over the large matrices that they all read.

In `for (k in 1:10) S[k, ] = colSums(X * (y == k))`, the kernel's operands in later iterations
follow from the counter alone. So it can do ten iterations' work on each block of `X` while that is
in the cache, and read `X` from memory once. Each total has the same bits as it would by itself.
"""

from __future__ import annotations

from foretell.ir.blocks import BasicBlock, Repetition
from foretell.ir.hops import DEFINED, FUSED, VARIABLE, Hop
from foretell.ir.program import Program
from foretell.kernels.cplan import Batch, CPlan, Fusion, Layout
from foretell.ops.operator import Effect
from foretell.optimizer.deferred import ITERATION_BATCHING
from foretell.optimizer.driver import PassContext
from foretell.optimizer.effects import effect_of
from foretell.optimizer.fusion.shared_passes import is_cheap, iterations_in_a_pass, with_fusions

_MOST_TOTALS_IN_A_BATCH = 4096
"""Counted in elements. Each chunk of rows has its own copy of them."""


def run(program: Program, context: PassContext) -> Program:
    return program.map_basic_blocks(
        lambda x: _with_batches(x, x.repetition, context) if x.repetition else x
    )


def _with_batches(block: BasicBlock, loop: Repetition, context: PassContext) -> BasicBlock:
    fixed: set[Hop] = set()
    foreseeable: set[Hop] = set()
    """The hops that are cheap to compute for a later iteration."""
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
            if foreseeable.issuperset(hop.inputs) and is_cheap(hop, context):
                foreseeable.add(hop)
    return with_fusions(block, {x: x.payload._replace(batch=y) for x, y in batches.items()})


def _batch_for(
    kernel: Hop, loop: Repetition, fixed: set[Hop], foreseeable: set[Hop], context: PassContext
) -> Batch | None:
    fusion: Fusion = kernel.payload
    cplan = fusion.cplan
    if not isinstance(cplan, CPlan) or cplan.sparse:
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
    iterations = iterations_in_a_pass(ITERATION_BATCHING.name, kernel, loop, most, context)
    return Batch(iterations, varying) if iterations > 1 else None
