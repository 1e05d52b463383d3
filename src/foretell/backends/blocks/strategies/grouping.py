"""`table` and `aggregate`. A first pass checks the labels and finds the size of the result."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from foretell.backends.blocks.strategies.strategy import Job, Operation, Strategy, offers
from foretell.backends.blocks.strategies.tasks import block_calls, in_bands, rows_of, run_each
from foretell.blocked.matrix import Blocked, row_bytes
from foretell.blocked.thunks import Call, Thunk
from foretell.ir.info import ELEMENT_BYTES, Info, matrix_info
from foretell.ops.matrices.group_summaries import Slots, dense_slots
from foretell.ops.matrices.grouping import ORDERS, TABLE, check_groups, check_labels
from foretell.ops.matrices.reductions import GREATEST, LEAST
from foretell.ops.storage import created_info, dense
from foretell.ops.values import Matrix, Value, is_scalar
from foretell.support.lazy import np, sp

_VECTORS_OF_SCRATCH = 4
_COPIES_OF_A_BAND = 4


def _elements(operand: Value) -> Any:
    return np.full((1, 1), float(operand)) if is_scalar(operand) else dense(operand)


def _is_a_row(operand: Info) -> bool:
    return operand.max_rows == 1 < operand.max_cols


def _survey_table(
    rows: range, a: Matrix, b: Value, are_rows: list[bool], *sizes: int | None
) -> tuple[int, int, int]:
    """The height and width that a block needs, and 1 unless `a` holds its own row numbers."""
    a = dense(a)
    height, _ = check_labels("table", a, 0, sizes[0], rows.start, are_rows[0])
    width, _ = check_labels("table", _elements(b), 1, sizes[1], rows.start, are_rows[1])
    counts_up = np.array_equal(a.ravel(), np.arange(rows.start, rows.stop) + 1)
    return height, width, int(not counts_up)


def _table_band(_: Any, band: range, width: int, as_sparse: bool, *observations: Value) -> Matrix:
    a, b, weights = np.broadcast_arrays(*map(_elements, observations))
    inside = (a >= band.start + 1) & (a < band.stop + 1)
    a, b, weights = (x[inside].reshape(-1, 1) for x in (a, b, weights))
    block = TABLE.kernel(a - band.start, b, weights, len(band), width, True)
    return sp.csr_array(block) if as_sparse else block


def _table(job: Job, a: Blocked, b: Value, weights: Value, *options: Value) -> list[Value]:
    store, scratch = job.store, _VECTORS_OF_SCRATCH * ELEMENT_BYTES * a.shape[1]
    are_rows = [_is_a_row(x) for x in job.operation.operands[:2]]
    tasks = block_calls(_survey_table, a, b, are_rows, *options[:2], widest=scratch)
    height, width, is_scattered = map(int, store.run(tasks, ["pmax"] * 3))
    if not (height and width):
        return [np.zeros((height, width))]
    info = created_info(height, width, nnz=min(a.info.elements, height * width))
    if is_scattered or height != a.shape[0]:

        def band(rows: range) -> Matrix:
            tasks = block_calls(
                _table_band, rows, width, info.sparse, a, b, weights, widest=scratch
            )
            return run_each(store, tasks, "+")

        return [in_bands(store, height, row_bytes(info), band)]

    def one_hot(start: int, stop: int) -> Thunk:
        own = range(start, stop)
        parts = [rows_of(x, own) if isinstance(x, Blocked) else x for x in (a, b, weights)]
        return Call(_table_band, None, own, width, info.sparse, *parts)

    sources = [x for x in (a, b, weights) if isinstance(x, Blocked)]
    result = Blocked(store, info, one_hot, sources=sources)
    result.row_bytes += scratch
    return [result.kept()]


@offers("table")
def table(operation: Operation) -> Iterator[Strategy]:
    split = tuple(x.is_matrix for x in operation.operands)
    rows = tuple(at for at, x in enumerate(operation.operands) if _is_a_row(x))
    yield Strategy("ctable-sized", split, (True,), _table, passes=2, by_columns=rows)


def _survey_groups(rows: range, groups: Matrix, size: int | None) -> int:
    return check_groups(dense(groups), size, rows.start)[0]


def _summed(slots: Slots) -> tuple[Any, ...]:
    return slots.mass, slots.sums(slots.values)


def _extremes(slots: Slots, is_least: bool) -> tuple[Any, ...]:
    reducer = LEAST if is_least else GREATEST
    return slots.members, np.where(slots.members == 0, reducer.identity, slots.extremes(reducer))


def _deviations(slots: Slots, means: Matrix, order: int) -> tuple[Any, ...]:
    return (slots.deviation_sums(means.ravel(), order),)


def _of_band(
    _: range, band: range, target: Matrix, groups: Matrix, weights: Matrix | None, *summary: Any
) -> tuple[Matrix, ...]:
    labels, (function, *arguments) = dense(groups).ravel(), summary
    inside = np.flatnonzero((labels >= band.start + 1) & (labels < band.stop + 1))
    if weights is not None:
        target, weights = dense(target), dense(weights).ravel()[inside]
    group_of_row = labels[inside].astype(np.intp) - band.start - 1
    slots = dense_slots(target[inside], group_of_row, len(band), weights)
    return tuple([x.reshape(len(band), -1) for x in function(slots, *arguments)])


def _summary(over_blocks: Callable[..., list[Matrix]], fn: str, order: int) -> Matrix:
    if fn in ("min", "max"):
        members, extremes = over_blocks(["+", f"p{fn}"], _extremes, fn == "min")
        return np.where(members == 0, 0.0, extremes)
    mass, sums = over_blocks(["+", "+"], _summed)
    if fn in ("count", "sum"):
        return mass if fn == "count" else sums
    per_mass = Slots(None, None, None, None, mass).per_mass
    means = per_mass(sums)
    if fn == "mean":
        return means
    means = means + per_mass(*over_blocks(["+"], _deviations, means, 1))
    (powers,) = over_blocks(["+"], _deviations, means, 2 if fn == "variance" else order)
    return per_mass(powers, fewer=fn == "variance")


def _aggregate(
    job: Job, target: Blocked, groups: Blocked, fn: str, weights: Value, size: Value, order: Value
) -> list[Value]:
    store, width = job.store, target.shape[1]
    count = int(run_each(store, block_calls(_survey_groups, groups, size), "pmax"))
    if not count:
        return [np.zeros((0, width))]

    def band(rows: range) -> Matrix:
        def over_blocks(outputs: list[str], *summary: Any) -> list[Matrix]:
            operands, scratch = (rows, target, groups, weights, *summary), 2 * target.row_bytes
            return store.run(block_calls(_of_band, *operands, widest=scratch), outputs)

        return _summary(over_blocks, fn.lower(), ORDERS.get(order, 2))

    return [in_bands(store, count, _COPIES_OF_A_BAND * row_bytes(matrix_info(1, width)), band)]


@offers("aggregate")
def aggregate(operation: Operation) -> Iterator[Strategy]:
    operands = operation.operands
    split, height = tuple(x.is_matrix for x in operands), operands[1].max_rows
    rows = tuple(at for at, x in enumerate(operands) if x.is_matrix and x.max_rows != height)
    passes = 2 if operands[2].value in ("count", "sum", "mean", "min", "max") else 4
    plain = Strategy("groupedagg-sized", split, (True,), _aggregate, passes=passes, by_columns=rows)
    yield plain._replace(repeated_for=_COPIES_OF_A_BAND * operation.results[0].bytes)
