"""The operators on frames that need more than a partition rule.

All blocks of a frame have the same columns, with the same names and types.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from foretell import catalog
from foretell.backends.blocks.strategies.indexing import cuts_within
from foretell.backends.blocks.strategies.reorg import one_below_another
from foretell.backends.blocks.strategies.strategy import Job, Operation, Strategy, offers
from foretell.backends.blocks.strategies.tasks import block_calls, run_each
from foretell.blocked.matrix import Blocked, of_pieces, overlaps
from foretell.blocked.store import GATHER, KEEP
from foretell.blocked.thunks import Call, Thunk
from foretell.ir.info import Kind
from foretell.ops.frame_columns import Frame, common_type, converted, make_frame
from foretell.ops.frame_schema import type_names
from foretell.ops.frames.elementwise import REPLACE
from foretell.ops.frames.indexing import SELECT, block_of
from foretell.ops.frames.reorg import RBIND, REV
from foretell.ops.values import Value, frame_info

_on_frames = partial(offers, on=Kind.FRAME)


def _rows_within(frame: Blocked, rows: range) -> Blocked:
    element_bytes = frame.info.element_bytes
    if frame.pieces:  # strings may be longer in these rows than on average
        met = [(frame.pieces[at], x) for at, x in overlaps(frame.cuts, rows.start, rows.stop)]
        size = sum(piece.bytes * (x.stop - x.start) / piece.shape[0] for piece, x in met)
        element_bytes = size / (len(rows) * frame.shape[1])
    return Blocked(
        frame.store,
        frame_info(len(rows), frame.shape[1], element_bytes=element_bytes),
        lambda start, stop: frame.rows(rows.start + start, rows.start + stop),
        sources=[frame],
        cuts=cuts_within(frame, slice(rows.start, rows.stop)),
        is_stored=frame.is_stored,
    )


def _columns(_: range, block: Frame, first: int, last: int) -> Frame:
    return SELECT.kernel(block, None, None, first, last)


@_on_frames("<index>")
def select(operation: Operation) -> Iterator[Strategy]:
    def run(job: Job, frame: Blocked, *ranges: Value) -> list[Value]:
        rows, cols = block_of(frame.first_row, frame.shape[0], ranges)
        band = _rows_within(frame, rows)
        if len(cols) == frame.shape[1]:
            return [band]
        # Stored at once, as only that tells how large these columns are.
        tasks = block_calls(_columns, band, cols.start + 1, cols.stop)
        return [of_pieces(job.store, run_each(job.store, tasks, KEEP))]

    frame, result = operation.operands[0], operation.results[0]
    if frame.is_frame and frame.max_rows:
        split, is_as_wide = (True, *[False] * 4), result.cols == frame.cols
        share = result.max_rows / frame.max_rows
        yield Strategy("", split, (True,), run, is_as_wide, is_cheap=is_as_wide, passes=share)


def _conformed(block: Frame, names: list[str], types: list[str]) -> Frame:
    return make_frame(list(map(converted, block.columns, types)), block.num_rows, names)


def _conforming(frame: Blocked, names: list[str], types: list[str]) -> Blocked:
    """The frame with these names and types. Each type must hold its column in every block."""

    def rows(start: int, stop: int) -> Thunk:
        return Call(_conformed, frame.rows(start, stop), names, types)

    return Blocked(frame.store, frame.info, rows, sources=[frame])


@_on_frames("rbind")
def rbind(operation: Operation) -> Iterator[Strategy]:
    def run(job: Job, *parts: Value) -> list[Value]:
        model = RBIND.kernel(*[x.first_row if x.shape[0] else x for x in parts])
        wanted = model.column_names, type_names(model)
        alike = [
            x if x.first_row.schema.equals(model.schema, True) else _conforming(x, *wanted)
            for x in parts
            if x.shape[0]
        ]
        return [one_below_another(job.operation.results[0], alike)]

    if all(x.is_frame for x in operation.operands):
        split = tuple(x.max_rows > 0 for x in operation.operands)
        yield Strategy("", split, (True,), run, defers=True)


def _reversed(block: Frame) -> Frame:
    return REV.kernel(block)


@_on_frames("rev")
def rev(_: Operation) -> Iterator[Strategy]:
    def run(job: Job, frame: Blocked) -> list[Value]:
        height = frame.shape[0]

        def rows(start: int, stop: int) -> Thunk:
            return Call(_reversed, frame.rows(height - stop, height - start))

        cuts = [height - x for x in reversed(frame.cuts)]
        return [Blocked(job.store, frame.info, rows, sources=[frame], cuts=cuts)]

    yield Strategy("", (True,), (True,), run, defers=True)


def _replaced(_: range, block: Frame, pattern: Value, new: Value) -> tuple[Frame, list[str]]:
    result = REPLACE.kernel(block, pattern, new)
    return result, type_names(result)


@_on_frames("replace")
def replace(_: Operation) -> Iterator[Strategy]:
    def run(job: Job, frame: Blocked, *scalars: Value) -> list[Value]:
        pieces, types = job.store.run(block_calls(_replaced, frame, *scalars), [KEEP, GATHER])
        result = Blocked.of_pieces(job.store, pieces)
        if all(x == types[0] for x in types):
            return [result]
        # A column was widened in just those blocks that had a match.
        widest = list(map(common_type, zip(*types, strict=True)))
        return [_conforming(result, frame.first_row.column_names, widest).kept()]

    yield Strategy("", (True, False, False), (True,), run)


@_on_frames("colnames", "typeof")
def of_columns(operation: Operation) -> Iterator[Strategy]:
    def run(_: Job, frame: Blocked) -> list[Value]:
        return [catalog.operator(operation.opcode).kernel(frame.first_row)]

    yield Strategy("", (True,), (False,), run, passes=0)
