"""Seconds and scratch for a kernel that passes over the entries of a sparse matrix."""

from __future__ import annotations

from collections.abc import Sequence

from foretell.cost.machine import Machine, overlapped
from foretell.ir.info import ELEMENT_BYTES, Info
from foretell.kernels.cplan import INPUT, CPlan
from foretell.kernels.shapes import role_of
from foretell.kernels.sparse_chunks import chunk_count, partial_width
from foretell.kernels.sparse_shapes import COLUMNS, DRIVER, ENTRIES, ROWS, transposed_nodes
from foretell.ops.fusion_roles import Elementwise
from foretell.ops.work import Pace

_CALLS_IN_A_LAUNCH = 8
"""Checking operands, cutting chunks and merging results take as long as this many dense calls."""
_STEPS_FOR_AN_ENTRY = 0.6
_STEPS_FOR_A_PICKED_ELEMENT = 0.2
_STEPS_FOR_A_ROW = 1.0
"""All three are steps at `Pace.IRREGULAR`, for each node that follows rows or columns."""
_STEPS_TO_SAMPLE_AN_ENTRY = 4


def sparse_kernel_seconds(
    machine: Machine, cplan: CPlan, results: Sequence[Info], operands: Sequence[Info]
) -> tuple[float, float, float]:
    """Seconds, bytes of scratch, and flops."""
    driver = operands[DRIVER]
    rows, columns, entries = driver.max_rows, driver.max_cols, driver.stored_elements
    flops = steps = 0.0
    for node in cplan.nodes:
        inputs = [cplan.nodes[at] for at in node.inputs]
        layouts = {x.layout for x in (node, *inputs)}
        width = max(x.width for x in (node, *inputs))
        if ENTRIES in layouts and layouts & {ROWS, COLUMNS}:
            steps += entries * (_STEPS_FOR_AN_ENTRY + width * _STEPS_FOR_A_PICKED_ELEMENT)
            steps += rows * _STEPS_FOR_A_ROW
        elif inputs:
            flops += 2 * (entries if ENTRIES in layouts else rows * width)
        if isinstance(role := role_of(node), Elementwise):
            flops += role.flops * (entries if node.layout is ENTRIES else rows * width)

    chunks = chunk_count(cplan, rows, columns, entries)
    threads = min(machine.threads, chunks)
    compute = (flops / machine.fused_rate + steps / machine.rate(Pace.IRREGULAR)) / threads
    traffic = sum(value.bytes for value in (*results, *operands))
    memory = traffic / machine.bandwidth(traffic, threaded=threads > 1)

    # The calling thread does the rest: it joins partial results, transposes, and samples.
    transposed = transposed_nodes(cplan)
    given = [at for at, node in enumerate(cplan.nodes) if node.op == INPUT]
    values = zip((*given, *cplan.outputs), (*operands, *results), strict=True)
    scratch = float(
        sum(x.bytes for at, x in values if at in transposed and cplan.nodes[at].width > 1)
    )
    scratch += (chunks > 1) * chunks * columns * partial_width(cplan) * ELEMENT_BYTES
    sampled = entries * sum(cplan.nodes[at].layout is ENTRIES for at in given if at != DRIVER)
    alone = 2 * scratch / machine.thread_bandwidth
    alone += sampled * _STEPS_TO_SAMPLE_AN_ENTRY / machine.rate(Pace.IRREGULAR)
    seconds = _CALLS_IN_A_LAUNCH * machine.kernel_call_seconds + overlapped(compute, memory) + alone
    return seconds, scratch + 2 * sampled * ELEMENT_BYTES, flops + steps
