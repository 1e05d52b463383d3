"""A scheduled CPlan as one LLVM function: `void kernel(ptr arguments, ptr scratch)`.

Every thread calls it with the same arguments and its own scratch, and claims chunks of rows from
a shared counter until none is left. Each chunk has its own partial totals, so it makes no
difference which thread takes it.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator

from foretell.backends.cpu.assembly import Assembly, Index, Source
from foretell.backends.cpu.blocks import Block, shared_prefetches
from foretell.backends.cpu.folds import Fold
from foretell.backends.cpu.plane_loops import PlaneLoops, mark_rows
from foretell.backends.cpu.products import write_panels, write_product
from foretell.backends.cpu.schedule import CELLS_IN_A_LINE, Schedule
from foretell.backends.cpu.stage_loops import StageLoops
from foretell.backends.cpu.transposition import Transposition
from foretell.kernels.cplan import CONSTANT, Layout

KERNEL_NAME = "kernel"

_HEADER = {"rows": "i64", "chunk_rows": "i64", "next_chunk": "ptr", "partials": "ptr"}


def argument_block(schedule: Schedule) -> struct.Struct:
    """The header, each operand's number or address, and each result's address: 8 bytes each."""
    nodes = schedule.cplan.nodes
    slots = ["d" if nodes[at].layout is Layout.SCALAR else "Q" for at in _in_arguments(schedule)]
    return struct.Struct("=" + "Q" * len(_HEADER) + "".join(slots))


def generate(schedule: Schedule) -> Source:
    code = Assembly()
    rows, chunk_rows, next_chunk, partials = (
        code.value(f"load {kind}, ptr {code.advance('%arguments', slot)}")
        for slot, kind in enumerate(_HEADER.values())
    )
    pointers = {at: code.advance("%scratch", offset) for at, offset in schedule.scratch.items()}
    for slot, at in enumerate(_in_arguments(schedule), len(_HEADER)):
        pointers[at] = code.advance("%arguments", slot)
        if schedule.cplan.nodes[at].layout is not Layout.SCALAR:
            pointers[at] = code.value(f"load ptr, ptr {pointers[at]}")
    for at in schedule.panels:
        write_panels(code, schedule, at, pointers[schedule.cplan.nodes[at].inputs[1]])

    claim, work, done = code.labels("claim", "chunk", "done")
    code.jump(claim)
    code.start_block(claim)
    chunk = code.value(f"atomicrmw add ptr {next_chunk}, i64 1 monotonic")
    start = code.multiply(chunk, chunk_rows)
    code.branch(code.value(f"icmp slt i64 {start}, {rows}"), work, done)

    code.start_block(work)
    totals = code.advance(partials, code.multiply(chunk, schedule.total_cells))
    for at, offset in schedule.totals.items():
        pointers[at] = code.advance(totals, offset)
        _clear_total(code, schedule, at, pointers[at])
    _blocks(code, schedule, pointers, start, code.minimum(code.add(start, chunk_rows), rows))
    code.jump(claim)

    code.start_block(done)
    return code.source(KERNEL_NAME, "ptr %arguments, ptr %scratch", _heading(schedule))


def _in_arguments(schedule: Schedule) -> tuple[int, ...]:
    return schedule.operands + schedule.results


def _clear_total(code: Assembly, schedule: Schedule, at: int, pointer: str) -> None:
    """A total takes whole cache lines."""
    node = schedule.cplan.nodes[at]
    line = Fold(code, node).identity(CELLS_IN_A_LINE)
    if node.width <= CELLS_IN_A_LINE:
        line.store(pointer)
        return
    with code.loop("clear", 0, node.width + CELLS_IN_A_LINE - 1, CELLS_IN_A_LINE) as column:
        line.store(code.advance(pointer, column))


def _blocks(
    code: Assembly, schedule: Schedule, pointers: dict[int, str], start: Index, stop: Index
) -> None:
    nodes, height = schedule.cplan.nodes, schedule.block_rows
    with code.loop("blocks", start, code.add(stop, height - 1), height) as first:
        moved = {
            at: code.advance(pointers[at], code.multiply(first, nodes[at].pitch))
            for at in _in_arguments(schedule)
            if nodes[at].layout is Layout.ROWS
        }
        rows = code.minimum(code.value(f"sub nsw i64 {stop}, {first}"), height)
        planes = {at: code.advance("%scratch", offset) for at, offset in schedule.planes.items()}
        _stages(code, schedule, Block(rows, pointers | moved, planes))


def _stages(code: Assembly, schedule: Schedule, block: Block) -> None:
    for at in schedule.operands:
        if at in block.planes:
            Transposition(code, schedule, block, at).into_planes()
    if block.planes and schedule.totals:
        mark_rows(code, schedule, block.rows)
    prefetches = shared_prefetches(code, schedule, block)
    for number, (stage, prefetch) in enumerate(zip(schedule.stages, prefetches, strict=True), 1):
        code.do(f"; stage {number}")
        if stage.is_product:
            write_product(code, schedule, stage.steps[0], block, prefetch)
        elif block.planes:
            PlaneLoops(code, schedule, stage, block, prefetch).write()
        else:
            StageLoops(code, schedule, stage, block).write()
        for at in sorted(stage.stores):
            if at in block.planes and at in block.pointers:
                Transposition(code, schedule, block, at).into_rows()


def _heading(schedule: Schedule) -> Iterator[str]:
    cplan = schedule.cplan
    blocks = "transposed blocks" if schedule.planes else "blocks"
    yield f"{cplan.template.value} template, in {blocks} of {schedule.block_rows} rows"
    for at, node in enumerate(cplan.nodes):
        what = repr(node.value) if node.op == CONSTANT else node.op
        inputs = "".join(f" n{source}" for source in node.inputs)
        output = ", output" if at in cplan.outputs else ""
        yield f"  n{at} = {what}{inputs} ({node.layout.value}, width {node.width}{output})"
    for number, stage in enumerate(schedule.stages, 1):
        steps = " ".join(f"n{at}" for at in stage.steps)
        tiles = "registers" if stage.is_product else f"{stage.tile_rows} x {stage.lanes} cells"
        yield f"stage {number}: {steps}, in tiles of {tiles}"
