"""`removeEmpty`, and the corner of a matrix or frame that is shown as text."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from foretell.backends.blocks.strategies.indexing import selected
from foretell.backends.blocks.strategies.strategy import Job, Operation, Strategy, offers
from foretell.backends.blocks.strategies.tasks import block_calls, rows_of, run_each
from foretell.blocked.matrix import Blocked, of_pieces
from foretell.blocked.store import KEEP
from foretell.blocked.thunks import Call, Shared, Thunk
from foretell.ir.info import Kind, matrix_info
from foretell.ops.frame_columns import make_frame
from foretell.ops.frames.selection import occupied_in_frame
from foretell.ops.language.output import PRINT, TO_STRING
from foretell.ops.language.value_text import TextStyle, frame_text
from foretell.ops.matrices.selection import REMOVE_EMPTY, occupied, selected_positions
from foretell.ops.storage import dense
from foretell.ops.taking import take
from foretell.ops.values import Matrix, Value, is_frame
from foretell.support.lazy import np


def _kept_rows(_: range, block: Value, select: Matrix | None, padded: bool = False) -> Value:
    operator = REMOVE_EMPTY.on_frames if is_frame(block) else REMOVE_EMPTY
    return operator.kernel(block, "rows", select, padded)


def _without_rows(job: Job, matrix: Blocked, _: str, select: Any, padded: bool) -> list[Value]:
    if select is not None and not isinstance(select, Blocked):
        selected_positions(select, matrix.shape[0], "rows")  # refuses one that goes past the end
        select = Blocked.of(job.store, dense(select).reshape(-1, 1))
    tasks = block_calls(_kept_rows, matrix, select)
    result = of_pieces(job.store, run_each(job.store, tasks, KEEP))
    return [result if result.shape[0] else _kept_rows(range(0), result, None, padded)]


def _used_columns(_: range, block: Value) -> Matrix:
    used = np.zeros((1, block.shape[1]))
    used[0, occupied_in_frame(block, "cols") if is_frame(block) else occupied(block, 1)] = 1
    return used


def _kept_columns(_: range, frame: Value, select: Matrix, padded: bool) -> Value:
    return REMOVE_EMPTY.on_frames.kernel(frame, "cols", select, padded)


def _without_columns(job: Job, matrix: Blocked, _: str, select: Any, padded: bool) -> list[Value]:
    (height, width), info = matrix.shape, matrix.info
    crowds = select is None
    if crowds:
        select = run_each(job.store, block_calls(_used_columns, matrix), "+")
    kept = selected_positions(select, width, "cols")
    if info.is_frame:
        if not (len(kept) or padded):
            return [make_frame([], height)]
        tasks = block_calls(_kept_columns, matrix, select, padded)
        return [of_pieces(job.store, run_each(job.store, tasks, KEEP))]
    if len(kept) in (0, width):
        return [matrix if len(kept) else np.zeros((height, int(padded)))]
    shared = Shared(kept)

    def rows(start: int, stop: int) -> Thunk:
        return Call(take, rows_of(matrix, range(start, stop)), shared, 1)

    density = info.density * (width / len(kept) if crowds else 1)
    narrower = matrix_info(height, len(kept), density=density, sparse=info.sparse)
    return [Blocked(job.store, narrower, rows, sources=[matrix])]


@offers("removeEmpty")
@offers("removeEmpty", on=Kind.FRAME)
def remove_empty(operation: Operation) -> Iterator[Strategy]:
    matrix, margin, select, _ = operation.operands
    if margin.value == "rows":
        is_aligned = select.is_matrix and select.shape == (matrix.max_rows, 1)
        yield Strategy("", (True, False, is_aligned, False), (True,), _without_rows)
    elif margin.value == "cols":
        split, passes = (True, False, False, False), 1 + select.is_absent
        yield Strategy("", split, (True,), _without_columns, passes=passes)


def _shown(value: Value, style: TextStyle) -> Value:
    """A small value in this process that prints as `value` does."""
    if not isinstance(value, Blocked):
        return value
    if value.info.is_frame:
        return frame_text(value.head(max(1, style.rows)), value.shape[0], style)
    return _corner(value, style.rows, style.cols)


def _corner(matrix: Blocked, rows: int, cols: int) -> Matrix:
    if matrix.transpose_of is not None:
        return dense(_corner(matrix.transpose_of, cols, rows).T)
    height, width = (max(1, min(x)) for x in zip((rows, cols), matrix.shape, strict=True))
    return selected(matrix, 1, height, 1, width).collected()


@offers("print", "toString")
@offers("print", "toString", on=Kind.FRAME)
def shown(operation: Operation) -> Iterator[Strategy]:
    def run(job: Job, *operands: Value) -> list[Value]:
        if operation.opcode == "toString":
            return [TO_STRING.kernel(_shown(operands[0], TextStyle(*operands[1:])), *operands[1:])]
        return [PRINT.kernel(job.context, *[_shown(x, TextStyle()) for x in operands])]

    split = tuple(x.has_elements for x in operation.operands)
    if any(split):
        yield Strategy("", split, (False,), run, passes=0, reads_either_way=True)
