"""A scheduled sparse CPlan as one LLVM function: `void kernel(ptr arguments, ptr scratch)`.

Every thread claims chunks of rows from a shared counter, and takes each chunk through all loops in
blocks that fit the cache. A chunk has its own part of each total and each COLUMNS result.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from foretell.backends.cpu.assembly import Assembly, Index, Source
from foretell.backends.cpu.lanes import Lanes
from foretell.backends.cpu.sparse.block import Block, Pattern, difference
from foretell.backends.cpu.sparse.map_loops import MapLoop
from foretell.backends.cpu.sparse.row_loops import RowLoops
from foretell.backends.cpu.sparse.steps import MAPPED, Schedule
from foretell.ir.info import ELEMENTS_IN_A_CACHE_LINE
from foretell.kernels.cplan import CONSTANT, Layout
from foretell.kernels.sparse_shapes import COLUMNS, ENTRIES, NUMBERS, ROWS

KERNEL_NAME = "kernel"
TOTAL_STRIDE = ELEMENTS_IN_A_CACHE_LINE
"""The chunks' totals lie a cache line apart."""

_MOST_ROWS_IN_A_BLOCK = 128
_MOST_ROW_ELEMENTS_IN_A_BLOCK = 2048
_ENTRIES_IN_A_NARROW_BLOCK = 2048
_ENTRIES_IN_A_WIDE_BLOCK = 256
"""Few enough that the dense rows which they pick are still cached for a later loop."""
_PADDING = 32
"""Loops over scratch work in whole vectors, and so run past its last element."""


class Target(NamedTuple):
    """What a kernel's code depends on, besides its schedule."""

    vector_width: int
    index_bits: int = 32


class Header(NamedTuple):
    """The start of the argument block. The operands and then the outputs follow."""

    chunks: Index
    chunk_starts: Index
    """Points to an array with each chunk's first row, and then the number of rows."""
    next_chunk: Index
    row_starts: Index
    entry_columns: Index
    entries: Index
    columns: Index
    scratch_stride: Index
    zeros: Index


_ADDRESSES = ("chunk_starts", "next_chunk", "row_starts", "entry_columns", "zeros")


def argument_block(schedule: Schedule) -> struct.Struct:
    layouts = [schedule.steps[at].node.layout for at in schedule.operands + schedule.outputs]
    slots = "".join("d" if layout in NUMBERS else "Q" for layout in layouts)
    return struct.Struct("=" + "Q" * len(Header._fields) + slots)


def scratch_stride(schedule: Schedule, longest_row: int) -> int:
    """The elements of scratch for each value. A block has at least one row, however long."""
    row_elements = _block_rows(schedule) * schedule.widest
    elements = max(longest_row, _block_entries(schedule), row_elements) + _PADDING
    return elements + -elements % TOTAL_STRIDE


def _block_rows(schedule: Schedule) -> int:
    return max(1, min(_MOST_ROWS_IN_A_BLOCK, _MOST_ROW_ELEMENTS_IN_A_BLOCK // schedule.widest))


def _block_entries(schedule: Schedule) -> int:
    return _ENTRIES_IN_A_NARROW_BLOCK if schedule.widest == 1 else _ENTRIES_IN_A_WIDE_BLOCK


def generate(schedule: Schedule, target: Target) -> Source:
    code, steps = Assembly(), schedule.steps

    def argument(slot: int, kind: str) -> str:
        return code.value(f"load {kind}, ptr {code.advance('%arguments', slot)}")

    kinds = ["ptr" if name in _ADDRESSES else "i64" for name in Header._fields]
    header = Header(*[argument(slot, kind) for slot, kind in enumerate(kinds)])
    pointers = {
        at: code.advance("%scratch", code.multiply(number, header.scratch_stride))
        for number, at in enumerate(schedule.scratch)
    }
    for slot, at in enumerate(schedule.operands + schedule.outputs, len(header)):
        is_number = steps[at].node.layout in NUMBERS
        pointers[at] = code.advance("%arguments", slot) if is_number else argument(slot, "ptr")

    claim, work, done = code.labels("claim", "chunk", "done")
    code.jump(claim)
    code.start_block(claim)
    chunk = code.value(f"atomicrmw add ptr {header.next_chunk}, i64 1 monotonic")
    code.branch(code.value(f"icmp slt i64 {chunk}, {header.chunks}"), work, done)

    code.start_block(work)
    for at in schedule.outputs:
        node = steps[at].node
        if node.layout is Layout.TOTAL:
            pointers[at] = code.advance(pointers[at], code.multiply(chunk, TOTAL_STRIDE))
        elif node.layout is COLUMNS:
            elements = code.multiply(header.columns, node.width)
            pointers[at] = code.advance(pointers[at], code.multiply(chunk, elements))
            _clear(code, pointers[at], elements)
    bounds = Pattern(code, "i64", str(header.chunk_starts), "")
    start, stop = bounds.start_of(chunk), bounds.start_of(code.add(chunk, 1))
    pattern = Pattern(
        code, f"i{target.index_bits}", str(header.row_starts), str(header.entry_columns)
    )
    _Blocks(schedule, header, pattern, pointers, target).write(start, stop)
    code.jump(claim)

    code.start_block(done)
    return code.source(KERNEL_NAME, "ptr %arguments, ptr %scratch", _heading(schedule))


def _clear(code: Assembly, pointer: str, elements: Index) -> None:
    start: Index = 0
    for count in (TOTAL_STRIDE, 1):
        with code.loop("clear", start, elements, count) as start:
            Lanes.constant(code, count, 0.0).store(code.advance(pointer, start))


class _Blocks(NamedTuple):
    schedule: Schedule
    header: Header
    pattern: Pattern
    pointers: dict[int, str]
    target: Target

    def write(self, start: str, stop: str) -> None:
        code = self.pattern.code
        head, body, again, end = code.labels("blocks", "block", "block.done", "blocks.end")
        before, following = code.block, f"%{head}.next"
        code.jump(head)
        code.start_block(head)
        first = code.value(f"phi i64 [{start}, %{before}], [{following}, %{again}]")
        code.branch(code.value(f"icmp slt i64 {first}, {stop}"), body, end)
        code.start_block(body)
        block = self._block(first, stop)
        self._loops(block)
        code.jump(again)
        code.start_block(again)
        code.do(f"{following} = add nsw i64 {first}, {block.rows}")
        code.jump(head)
        code.start_block(end)

    def _block(self, first: str, stop: str) -> Block:
        """The next block. Its rows are halved until their entries fit, or one row is left."""
        code, schedule = self.pattern.code, self.schedule
        first_entry = self.pattern.start_of(first)
        most = code.minimum(difference(code, stop, first), _block_rows(schedule))
        attempt, fitted = code.labels("halve", "fitted")
        before, half = code.block, f"%{attempt}.rows"
        code.jump(attempt)
        code.start_block(attempt)
        rows = code.value(f"phi i64 [{most}, %{before}], [{half}, %{attempt}]")
        code.do(f"{half} = lshr i64 {rows}, 1")
        entries = difference(code, self.pattern.start_of(code.add(first, rows)), first_entry)
        too_many = code.value(f"icmp sgt i64 {entries}, {_block_entries(schedule)}")
        several = code.value(f"icmp sgt i64 {rows}, 1")
        code.branch(code.value(f"and i1 {too_many}, {several}"), attempt, fitted)
        code.start_block(fitted)

        pointers = dict(self.pointers)
        for at in schedule.operands + schedule.outputs:
            node = schedule.steps[at].node
            if node.layout in (ENTRIES, ROWS):
                elements = (
                    first_entry if node.layout is ENTRIES else code.multiply(first, node.width)
                )
                pointers[at] = code.advance(pointers[at], elements)
        last_entry = code.add(difference(code, self.header.entries, first_entry), -1)
        moved, zeros = self.pattern.moved(first, first_entry), str(self.header.zeros)
        return Block(moved, rows, entries, first_entry, last_entry, zeros, pointers)

    def _loops(self, block: Block) -> None:
        lanes = self.target.vector_width
        row_loops = RowLoops(self.schedule, block, lanes)
        for number, loop in enumerate(self.schedule.loops, 1):
            self.pattern.code.do(f"; loop {number}")
            if self.schedule.steps[loop[0]].action in MAPPED:
                # Two registers' worth hide the latency of a chain of operations.
                MapLoop(self.schedule, loop, block, 2 * lanes).write()
            else:
                row_loops.write(loop[0])


def _heading(schedule: Schedule) -> Iterator[str]:
    yield f"sparse kernel, in blocks of up to {_block_entries(schedule)} entries"
    for at, (action, node) in enumerate(schedule.steps):
        what = repr(node.value) if node.op == CONSTANT else f"{action.value} {node.op}".strip()
        inputs = "".join(f" s{source}" for source in node.inputs)
        output = ", output" if at in schedule.outputs else ""
        yield f"  s{at} = {what}{inputs} ({node.layout.value}, width {node.width}{output})"
    for number, loop in enumerate(schedule.loops, 1):
        yield f"loop {number}: {' '.join(f's{at}' for at in loop)}"
