"""Ranges of rows and columns, to read and to assign."""

from __future__ import annotations

from collections.abc import Iterator

from foretell.backends.blocks.strategies.strategy import Job, Operation, Strategy, offers
from foretell.backends.blocks.strategies.tasks import is_at_hand, rows_of, run_each
from foretell.blocked.matrix import Blocked, joined, overlaps
from foretell.blocked.store import KEEP
from foretell.blocked.thunks import Call, Thunk, compact
from foretell.ir.info import Info, matrix_info
from foretell.ops.index_ranges import axis_slice
from foretell.ops.matrices.indexing import ASSIGN, SELECT, VIEW, assign_to_sparse
from foretell.ops.values import Matrix, Value, is_scalar, is_sparse

_RANGES = (False,) * 4


def _columns(block: Matrix, first: Value, last: Value, may_have_gaps: bool) -> Matrix:
    return (VIEW if may_have_gaps else SELECT).kernel(compact(block), None, None, first, last)


def cuts_within(source: Blocked, rows: slice) -> list[int]:
    inner = [x - rows.start for x in source.cuts if rows.start < x < rows.stop]
    return [0, *inner, rows.stop - rows.start] if source.cuts else []


def selected(matrix: Blocked, *ranges: Value, may_have_gaps: bool = False) -> Blocked:
    """The ranges are DML's. Nothing is copied until the result is read."""
    rows = axis_slice(ranges[0], ranges[1], matrix.shape[0])
    cols = axis_slice(ranges[2], ranges[3], matrix.shape[1])
    height, width = rows.stop - rows.start, cols.stop - cols.start
    is_as_wide = width == matrix.shape[1]

    def block(start: int, stop: int) -> Thunk:
        whole = matrix.rows(rows.start + start, rows.start + stop)
        return whole if is_as_wide else Call(_columns, whole, *ranges[2:], may_have_gaps)

    is_cheap = may_have_gaps or 2 * width >= matrix.shape[1]
    return Blocked(
        matrix.store,
        matrix_info(
            height, width, density=matrix.info.density, sparse=matrix.info.sparse and width > 1
        ),
        block,
        sources=[matrix],
        cuts=cuts_within(matrix, rows),
        is_stored=matrix.is_stored and (is_as_wide or may_have_gaps),
        is_cheap=is_cheap and is_at_hand(matrix),
    )


@offers("<index>", "<view>")
def select(operation: Operation) -> Iterator[Strategy]:
    def run(_: Job, matrix: Blocked, *ranges: Value) -> list[Value]:
        return [selected(matrix, *ranges, may_have_gaps=operation.opcode == "<view>")]

    matrix, result = operation.operands[0], operation.results[0]
    is_cheap = operation.opcode == "<view>" or 2 * result.max_cols >= matrix.max_cols
    share = result.max_rows / matrix.max_rows
    yield Strategy("", (True, *_RANGES), (True,), run, defers=True, is_cheap=is_cheap, passes=share)

    def from_source(_: Job, source: Blocked, *ranges: Value) -> list[Value]:
        return [selected(source, *ranges[2:], *ranges[:2])]

    if 0 in operation.deferred_transposes:
        split, share = (True, *_RANGES), result.max_cols / matrix.max_cols
        yield Strategy(
            "by-columns", split, (True,), from_source, True, passes=share, by_columns=(0, 5)
        )


@offers("<cell>")
def element(_: Operation) -> Iterator[Strategy]:
    def run(_: Job, matrix: Blocked, row: Value, col: Value) -> list[Value]:
        if matrix.transpose_of is not None:
            matrix, row, col = matrix.transpose_of, col, row
        alone = selected(matrix, row, None, col, None, may_have_gaps=True)
        return [float(alone.collected()[0, 0]) + 0.0]

    yield Strategy("", (True, False, False), (False,), run, passes=0, reads_either_way=True)


def _assigned(block: Matrix, new: Value, first: Value, last: Value, stays_sparse: bool) -> Matrix:
    # The usual kernel would treat the block as a whole matrix, and make a small one dense.
    kernel = assign_to_sparse if stays_sparse and is_sparse(block) else ASSIGN.kernel
    return kernel(compact(block), compact(new), None, None, first, last)


def _patched(old: Blocked, new: Blocked, rows: slice) -> Blocked:
    """`new`, reusing the stored blocks of `old` if `rows` touches at most half of them."""
    touched = [at for at, _ in overlaps(old.cuts, rows.start, rows.stop)] if old.pieces else []
    if not touched or 2 * len(touched) > len(old.pieces):
        return new
    top, bottom = old.cuts[touched[0]], old.cuts[touched[-1] + 1]
    changed = [x for x in new.ranges() if top <= x.start < bottom]
    made = run_each(old.store, [rows_of(new, x) for x in changed], KEEP)
    pieces = [*old.pieces[: touched[0]], *made, *old.pieces[touched[-1] + 1 :]]
    return Blocked.of_pieces(old.store, pieces)


@offers("<assign>", "<surround>")
def assign(operation: Operation) -> Iterator[Strategy]:
    def run(job: Job, matrix: Blocked, new: Value, *ranges: Value) -> list[Value]:
        rows = axis_slice(ranges[0], ranges[1], matrix.shape[0])

        def block(start: int, stop: int) -> Thunk:
            first, last = max(start, rows.start), min(stop, rows.stop)
            if first >= last:
                return matrix.rows(start, stop)
            elements = new if is_scalar(new) else new.rows(first - rows.start, last - rows.start)
            changed = Call(_assigned, matrix.rows(first, last), elements, *ranges[2:], info.sparse)
            above = [matrix.rows(start, first)] if start < first else []
            return joined([*above, changed, *([matrix.rows(last, stop)] if last < stop else [])])

        info: Info = job.operation.results[0]
        sources = [x for x in (matrix, new) if isinstance(x, Blocked)]
        result = Blocked(job.store, info, block, sources=sources, cuts=matrix.cuts)
        return [_patched(matrix, result, rows)]

    split = (True, operation.operands[1].is_matrix, *_RANGES)
    yield Strategy("", split, (True,), run, defers=True)
