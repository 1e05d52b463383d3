"""Matrix products. A strategy reads a factor by rows or by columns, transposed or not."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from foretell import catalog
from foretell.backends.blocks.strategies.product_rows import (
    as_column,
    by_left_columns,
    by_left_rows,
    entries_in_columns,
    may_overflow,
)
from foretell.backends.blocks.strategies.strategy import Job, Operation, Strategy, offers
from foretell.backends.blocks.strategies.tasks import (
    applied,
    block_calls,
    coarse_ranges,
    of_bands,
    rows_of,
    run_each,
)
from foretell.blocked.matrix import Blocked, joined, overlaps, row_bytes
from foretell.blocked.store import KEEP
from foretell.blocked.thunks import Given, Shared, Stored, Thunk, compact
from foretell.ir.info import ELEMENT_BYTES, matrix_info
from foretell.ops.fusion_roles import Product
from foretell.ops.linalg.products import LEFT_TRANSPOSED
from foretell.ops.operator import Context
from foretell.ops.storage import entries_in_lines, stays_sparse
from foretell.ops.values import Matrix, Value


def _mapped(job: Job, tall: Blocked, small: Matrix, is_transposed: bool) -> list[Value]:
    opcode = "%*%t" if is_transposed else "%*%"
    result, shared = job.operation.results[0], Shared(compact(small))
    width = small.shape[0 if is_transposed else 1]
    info = matrix_info(tall.shape[0], width, density=result.density, sparse=result.sparse)
    cuts = None
    if may_overflow(info, job.store):
        counted = by_left_rows(tall, as_column(entries_in_lines(small, is_transposed)), width)
        density, cuts = counted.entries / info.elements, [0, *[x.stop for x in counted.ranges]]
        info = info._replace(density=density, sparse=stays_sparse(density))

    def rows(start: int, stop: int) -> Thunk:
        return applied(opcode, rows_of(tall, range(start, stop)), shared)

    return [Blocked(job.store, info, rows, sources=[tall], cuts=cuts)]


def _share(_: range, context: Context, band: range, left: Matrix, right: Matrix | None) -> Matrix:
    """One block's contribution to the rows `band` of `t(left) %*% right` or `t(left) %*% left`."""
    columns = left if len(band) == left.shape[1] else left[:, band.start : band.stop]
    return LEFT_TRANSPOSED.kernel(context, columns, left if right is None else right)


def _summed(job: Job, band: range, left: Blocked, right: Blocked | None) -> Matrix:
    size = ELEMENT_BYTES * len(band) * (left if right is None else right).shape[1]
    return run_each(job.store, block_calls(_share, Given.CONTEXT, band, left, right), "+", size)


def _joined(job: Job, left: Blocked, right: Blocked | None = None) -> list[Value]:
    right = None if right is left else right
    if may_overflow(job.operation.results[0], job.store):
        return _banded(job, left, right)
    return [_summed(job, range(left.shape[1]), left, right)]


def _banded(job: Job, left: Blocked, right: Blocked | None = None) -> list[Value]:
    store, result = job.store, job.operation.results[0]
    if may_overflow(result, store):
        bands = by_left_columns(left, right).ranges
    else:
        bands = coarse_ranges(store, left.shape[1], row_bytes(result))
    return [of_bands(store, bands, lambda x: _summed(job, x, left, right))]


def _tiled(job: Job, left: Blocked, right: Blocked) -> list[Value]:
    """`left %*% t(right)`: a tile for each pair of blocks, and no sums between tasks."""
    store, result = job.store, job.operation.results[0]
    if may_overflow(result, store):
        down = by_left_rows(left, entries_in_columns(right), right.shape[0]).ranges
    else:
        down = coarse_ranges(store, left.shape[0], max(left.row_bytes, row_bytes(result)))
    across = coarse_ranges(store, right.shape[0], right.row_bytes)
    tasks = [applied("%*%t", rows_of(left, x), rows_of(right, y)) for x, y in product(down, across)]
    tiles, cuts = run_each(store, tasks, KEEP), [0, *[x.stop for x in down]]

    def band(at: int, own: slice) -> Thunk:
        beside = tiles[at * len(across) : (at + 1) * len(across)]
        return applied("cbind", *[Stored(x.handle, own) for x in beside])

    def rows(start: int, stop: int) -> Thunk:
        return joined([band(*x) for x in overlaps(cuts, start, stop)])

    density = sum(x.stored_elements for x in tiles) / result.elements
    info = matrix_info(result.rows, result.cols, density=density, sparse=stays_sparse(density))
    return [Blocked(store, info, rows, cuts=cuts, is_stored=True)]


@offers("%*%", "t%*%", "%*%t")
def multiply(operation: Operation) -> Iterator[Strategy]:
    role = catalog.operator(operation.opcode).fusion
    assert isinstance(role, Product)
    left_is_turned, right_is_turned = role
    # The operands to be read by columns, to get at the rows or the columns of each factor.
    left_rows, left_columns = (0,) * left_is_turned, (0,) * (not left_is_turned)
    right_rows, right_columns = (1,) * right_is_turned, (1,) * (not right_is_turned)
    both, (left, right) = (True, True), operation.operands

    def broadcast_right(job: Job, tall: Blocked, small: Matrix) -> list[Value]:
        return _mapped(job, tall, small, right_is_turned)

    def broadcast_left(job: Job, small: Matrix, wide: Blocked) -> list[Value]:
        return _mapped(job, wide, small, not left_is_turned)

    yield Strategy("mapmm", (True, False), (True,), broadcast_right, True, by_columns=left_rows)
    inner = (*left_columns, *right_rows)
    yield Strategy("cpmm", both, (False,), _joined, by_columns=inner)
    turned_result = (*right_columns, 2)
    yield Strategy(
        "mapmm-left", (False, True), (True,), broadcast_left, True, by_columns=turned_result
    )
    result = operation.results[0]
    yield Strategy(
        "rmm",
        both,
        (True,),
        _tiled,
        by_columns=(*left_rows, *right_columns),
        repeated_for=min(max(left.bytes, result.bytes), right.bytes),
    )
    yield Strategy(
        "cpmm-bands", both, (True,), _banded, by_columns=inner, repeated_for=result.bytes
    )


@offers("<gram>")
def gram(operation: Operation) -> Iterator[Strategy]:
    """Strategies besides that of the partition rule. `rmm` and `tsmm-bands` ignore the symmetry."""
    if operation.deferred_transposes:

        def run(job: Job, columns: Blocked) -> list[Value]:
            return _tiled(job, columns, columns)

        size = operation.operands[0].bytes
        yield Strategy("rmm", (True,), (True,), run, work=2, by_columns=(0,), repeated_for=size)
    if operation.results[0].sparse:  # in place of the partition rule's, which counts no entries
        yield Strategy("", (True,), (False,), _joined)
    size = operation.results[0].bytes
    yield Strategy("tsmm-bands", (True,), (True,), _banded, work=2, repeated_for=size)
