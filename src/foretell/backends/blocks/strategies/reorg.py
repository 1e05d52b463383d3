"""Operators that rearrange rows. Each result is deferred: it only says where its rows come from."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate

from foretell.backends.blocks.strategies.indexing import selected
from foretell.backends.blocks.strategies.strategy import Job, Operation, Strategy, offers
from foretell.backends.blocks.strategies.tasks import applied, is_at_hand, rows_of
from foretell.blocked.matrix import Blocked, joined, overlaps, row_bytes
from foretell.blocked.thunks import Call, Thunk
from foretell.ir.info import Info, matrix_info
from foretell.ops.roles import Role
from foretell.ops.storage import dense, row_of_each_entry, valid_matrix
from foretell.ops.values import ArrayValue, Matrix, Value, is_array, is_sparse
from foretell.support.lazy import np, sp


def one_below_another(info: Info, parts: Sequence[Blocked]) -> Blocked:
    starts = list(accumulate((x.shape[0] for x in parts), initial=0))

    def rows(start: int, stop: int) -> Thunk:
        return joined([parts[at].rows(x.start, x.stop) for at, x in overlaps(starts, start, stop)])

    inner = {top + cut for top, x in zip(starts, parts, strict=False) for cut in x.cuts}
    whole = Blocked(parts[0].store, info, rows, sources=parts, cuts=sorted({*starts, *inner}))
    tops = zip(starts, parts, strict=False)
    whole.ready = [(top + first, piece) for top, x in tops for first, piece in x.ready]
    return whole


def stacks_rows(operation: Operation) -> bool:
    joins_arrays = operation.role is Role.CONCATENATE and operation.operands[0].value == 0
    return joins_arrays or operation.opcode == "rbind"


@offers("rbind", Role.CONCATENATE)
def rbind(operation: Operation) -> Iterator[Strategy]:
    def run(job: Job, *parts: Value) -> list[Value]:
        filled = [x for x in parts if isinstance(x, Blocked)]
        return [one_below_another(job.operation.results[0], filled)]

    if stacks_rows(operation) and (operation.role or all(x.is_matrix for x in operation.operands)):
        split = tuple(x.has_elements and x.max_rows > 0 for x in operation.operands)
        yield Strategy("", split, (True,), run, defers=True)


@offers("roll")
def roll(_: Operation) -> Iterator[Strategy]:
    def run(_: Job, matrix: Blocked, shift: int) -> list[Value]:
        height = matrix.shape[0]
        stay = height - shift % height
        if stay == height:
            return [matrix]
        ranges = ((stay + 1, height), (1, stay))
        return [one_below_another(matrix.info, [selected(matrix, *x, None, None) for x in ranges])]

    yield Strategy("", (True, False), (True,), run, defers=True)


@offers("rev")
def rev(_: Operation) -> Iterator[Strategy]:
    def run(job: Job, matrix: Blocked) -> list[Value]:
        height = matrix.shape[0]

        def rows(start: int, stop: int) -> Thunk:
            return applied("rev", rows_of(matrix, range(height - stop, height - start)))

        cuts = [height - x for x in reversed(matrix.cuts)]
        return [Blocked(job.store, matrix.info, rows, sources=[matrix], cuts=cuts)]

    yield Strategy("", (True,), (True,), run, defers=True)


def _diagonal_rows(column: Matrix, first: int, side: int, as_sparse: bool) -> Matrix:
    values = dense(column).ravel()
    own, shape = np.arange(len(values)), (len(values), side)
    if as_sparse:
        return valid_matrix(sp.coo_array((values, (own, own + first)), shape=shape))
    rows = np.zeros(shape)
    rows[own, own + first] = values
    return rows


def _diagonal_of(block: Matrix, first: int, *_: Value) -> Matrix:
    return np.array(block.diagonal(first)).reshape(-1, 1)


@offers("diag")
def diag(_: Operation) -> Iterator[Strategy]:
    def run(job: Job, matrix: Blocked) -> list[Value]:
        info, side = job.operation.results[0], matrix.shape[0]
        function = _diagonal_rows if matrix.shape[1] == 1 else _diagonal_of

        def rows(start: int, stop: int) -> Thunk:
            return Call(function, rows_of(matrix, range(start, stop)), start, side, info.sparse)

        return [Blocked(job.store, info, rows, sources=[matrix])]

    yield Strategy("", (True,), (True,), run, defers=True)


def _refilled(block: Value, skipped: int, shape: tuple[int, ...]) -> Value:
    if is_array(block):
        return ArrayValue(_refilled(block.array, skipped, shape))
    if not is_sparse(block):
        return block.reshape(-1)[skipped : skipped + math.prod(shape)].reshape(shape)
    rows, cols = shape
    places = row_of_each_entry(block).astype(np.int64) * block.shape[1] + block.indices - skipped
    inside = (places >= 0) & (places < rows * cols)
    entries = (block.data[inside], np.divmod(places[inside], cols))
    return valid_matrix(sp.coo_array(entries, shape=(rows, cols)))


def reshaped(source: Blocked, info: Info) -> Blocked:
    """`source` reshaped in row-major order."""
    cols, old = info.max_cols, source.info.max_cols

    def block(start: int, stop: int) -> Thunk:
        first, skipped = divmod(start * cols, old)
        elements = rows_of(source, range(first, -(-stop * cols // old)))
        return Call(_refilled, elements, skipped, (stop - start, *rest))

    assert info.lengths is not None
    rest = info.lengths[1:]
    cuts = sorted({x * old // cols for x in source.cuts}) if info.is_array else None
    is_cheap = info.is_array and is_at_hand(source)
    result = Blocked(source.store, info, block, sources=[source], cuts=cuts, is_cheap=is_cheap)
    # Each row needs `cols / old` rows of the source, with all their intermediates.
    result.row_bytes = max(1.0, row_bytes(info), source.row_bytes * cols / old)
    return result


@offers(Role.RESHAPE)
def reshape_array(operation: Operation) -> Iterator[Strategy]:
    def run(job: Job, array: Blocked, *_: Value) -> list[Value]:
        return [reshaped(array, job.operation.results[0])]

    split = (True, *[False] * (len(operation.operands) - 1))
    yield Strategy("", split, (True,), run, defers=True, is_cheap=True)


@offers("matrix")
def reshape(operation: Operation) -> Iterator[Strategy]:
    data, by_row = operation.operands[0], operation.operands[3].value
    if not data.is_matrix or by_row is None or operation.results[0].shape is None:
        return

    def run(job: Job, matrix: Blocked, rows: int, cols: int, *_: Value) -> list[Value]:
        rows, cols = (rows, cols) if by_row else (cols, rows)
        info = matrix_info(rows, cols, density=matrix.info.density, sparse=matrix.info.sparse)
        return [reshaped(matrix, info)]

    split, by_columns = (True, *[False] * 4), () if by_row else (0, 5)
    yield Strategy("", split, (True,), run, defers=True, by_columns=by_columns)
