"""`X[a:b, c:d]`, as a value and as the target of an assignment."""

from __future__ import annotations

from foretell.ir.info import (
    DOUBLE,
    ELEMENT_BYTES,
    ELEMENTS_IN_A_CACHE_LINE,
    UNKNOWN,
    ElementType,
    Info,
    Kind,
    matrix_info,
)
from foretell.ir.sizes import Size
from foretell.ops import list_entries
from foretell.ops.claims import SMALLEST_CLAIM, claim
from foretell.ops.index_ranges import axis_size, axis_slice
from foretell.ops.operator import Operator
from foretell.ops.parameters import ANY, MATRIX, OperandError, Parameter
from foretell.ops.partition import Partition
from foretell.ops.sparse.ranges import COPIES_TO_ASSIGN, replace_entries, select_entries
from foretell.ops.storage import (
    dense,
    stays_sparse,
)
from foretell.ops.threads import in_bands, is_banded
from foretell.ops.values import Dense, ListValue, Matrix, Sparse, Value, is_dense, is_sparse
from foretell.ops.work import Pace, Work, no_work
from foretell.support.lazy import np

_RANGES = tuple(Parameter(name, ANY, None) for name in ("row", "last row", "col", "last col"))
# Updating CSR costs a pass over all its entries, so a modest matrix is better off dense.
_MOST_ELEMENTS_DENSIFIED = 2**24


def block_size(target: Info, ranges: tuple[Info, ...], position: int) -> tuple[Size, Size]:
    if target.is_scalar:
        raise OperandError("cannot index {0}, which is a scalar")
    rows = axis_size(ranges[0], ranges[1], target.rows, "row", position)
    return rows, axis_size(ranges[2], ranges[3], target.cols, "column", position + 2)


_STEPS_FOR_A_ROW = 20


def _is_view(rows: int, cols: int, of_rows: int, of_cols: int) -> bool:
    """Whether to return a view. It keeps the whole matrix alive, so it must cover half the rows."""
    return cols == of_cols and 2 * rows >= of_rows


def _select_rule(target: Info, *ranges: Info) -> Info:
    if target.kind is Kind.UNKNOWN:
        return UNKNOWN
    if target.kind is Kind.LIST:
        return list_entries.selected_info(target, ranges[0], ranges[1], 1)
    rows, cols = block_size(target, ranges, 1)
    sparse = target.sparse and cols.high != 1
    return matrix_info(rows, cols, nnz=target.nnz.or_fewer(), density=target.density, sparse=sparse)


def _select(target: Value, row: Value, last_row: Value, col: Value, last_col: Value) -> Value:
    if type(target) is ListValue:
        return list_entries.select(target, row, last_row)
    rows, cols = target.shape
    down, across = axis_slice(row, last_row, rows), axis_slice(col, last_col, cols)
    if type(target) is not np.ndarray and is_sparse(target):
        return select_entries(target, down, across)
    block = target[down, across]
    height, width = block.shape
    if _is_view(height, width, rows, cols):
        return block
    if block.nbytes < SMALLEST_CLAIM:
        return block.copy()
    claim(block.nbytes)
    if not is_banded(height, read := _elements_read(width, cols)):
        return block.copy()
    copy = np.empty(block.shape)
    in_bands(lambda band: np.copyto(copy[band], block[band]), height, read)
    return copy


def _elements_read(cols: int, of_cols: int) -> int:
    """The elements read for each row, given that memory is read in whole cache lines."""
    return max(cols, min(ELEMENTS_IN_A_CACHE_LINE, of_cols))


def _select_cost(result: Info, target: Info, *_: Info) -> Work:
    if not target.is_matrix:
        return no_work()
    if target.sparse:
        entries = result.max_rows * target.max_cols * target.density
        return Work(5 * entries, 2 * result.bytes, result.bytes, Pace.IRREGULAR, claims=True)
    if _is_view(result.max_rows, result.max_cols, target.max_rows, target.max_cols):
        return no_work()
    rows, read = result.max_rows, _elements_read(result.max_cols, target.max_cols)
    restarts = _STEPS_FOR_A_ROW * rows * (1 < result.max_cols < target.max_cols)
    traffic = result.bytes + rows * read * ELEMENT_BYTES
    return Work(result.elements + restarts, traffic, shared=is_banded(rows, read))


def _ends_of_ranges(target: Info, *ranges: Info) -> list[int]:
    """The operands that set the result's size. A single index does so only in a list."""
    ranged = [at for at in (2, 4) if not (target.has_elements and ranges[at - 1].is_absent)]
    return [end for at in ranged for end in (at - 1, at)]


def _select_partition(target: Info, row: Info, *_: Info) -> Partition | None:
    return Partition((True, *[False] * 4)) if target.is_matrix and row.is_absent else None


SELECT = Operator(
    name="<index>",
    internal=True,
    parameters=(Parameter("x"), *_RANGES),
    rule=_select_rule,
    kernel=_select,
    cost=_select_cost,
    partition=_select_partition,
    sized_by=_ends_of_ranges,
    self_checking=True,
    indexes=True,
    shown_as=("rix", "rightIndex"),
    moves_entries=True,
    frame_form="indexing.SELECT",
)


def _view(target: Value, *ranges: Value) -> Value:
    if not is_dense(target):
        return _select(target, *ranges)
    rows, cols = target.shape
    return target[axis_slice(ranges[0], ranges[1], rows), axis_slice(ranges[2], ranges[3], cols)]


# The result's rows may not be contiguous, so only a fused kernel may read it.
VIEW = Operator(
    name="<view>",
    internal=True,
    parameters=SELECT.parameters,
    rule=_select_rule,
    kernel=_view,
    cost=no_work,
    self_checking=True,
    indexes=True,
    shown_as=("rix(view)", "view"),
)


def _element_rule(target: Info, row: Info, col: Info) -> Info:
    absent = Info(Kind.NOTHING)
    axis_size(row, absent, target.rows, "row", 1)
    axis_size(col, absent, target.cols, "column", 2)
    return DOUBLE


def _element(target: Matrix, row: Value, col: Value) -> float:
    if type(row) is not int or type(col) is not int or row < 1 or col < 1:
        row = axis_slice(row, None, target.shape[0]).stop
        col = axis_slice(col, None, target.shape[1]).stop
    return float(target[row - 1, col - 1]) + 0.0


ELEMENT = Operator(
    name="<cell>",
    internal=True,
    parameters=(Parameter("x", MATRIX), Parameter("row"), Parameter("col")),
    rule=_element_rule,
    kernel=_element,
    cost=no_work,
    self_checking=True,
    indexes=True,
    shown_as=("rix(cell)", "cell"),
    template="as.scalar({0}[{1}, {2}])",
)


def _assign_rule(target: Info, new: Info, *ranges: Info) -> Info:
    if target.kind is Kind.UNKNOWN:
        return UNKNOWN
    if target.kind is Kind.LIST:
        return list_entries.assigned_info(target, new, ranges[0], ranges[1], 2)
    rows, cols = block_size(target, ranges, 2)
    if new.element_type is ElementType.STRING or new.kind in (Kind.LIST, Kind.FRAME):
        raise OperandError("cannot assign {1} to elements of {0}")
    if new.is_matrix and (new.rows.differs(rows) or new.cols.differs(cols)):
        raise OperandError(f"cannot assign {{1}} to a {rows} x {cols} block of {{0}}")
    added = (new.nnz if new.is_matrix else rows.times(cols)).or_fewer()
    expected = target.density + (added.high or 0) / max(target.elements, 1)
    sparse = target.sparse and target.elements > _MOST_ELEMENTS_DENSIFIED and stays_sparse(expected)
    nnz = target.nnz.or_fewer().plus(added)
    density = expected if sparse else None
    return matrix_info(target.rows, target.cols, nnz=nnz, density=density, sparse=sparse)


def _block(target: Matrix, new: Value, *ranges: Value) -> tuple[slice, slice]:
    rows = axis_slice(ranges[0], ranges[1], target.shape[0])
    cols = axis_slice(ranges[2], ranges[3], target.shape[1])
    if type(new) not in (float, int, bool) and (
        new.shape != (rows.stop - rows.start, cols.stop - cols.start)
        or not (is_dense(new) or is_sparse(new))
    ):
        raise ValueError(new.shape)
    return rows, cols


def _assign_in_place(target: Dense, new: Value, *ranges: Value) -> Dense:
    row, last_row, col, last_col = ranges
    is_one_element = last_row is last_col is None and type(row) is type(col) is int
    if is_one_element and type(new) is float and row > 0 and col > 0:
        target[row - 1, col - 1] = new
    else:
        target[_block(target, new, *ranges)] = dense(new) if is_sparse(new) else new
    return target


def assign_to_sparse(target: Sparse, new: Value, *ranges: Value) -> Matrix:
    return replace_entries(target, new, *_block(target, new, *ranges))


def _assign(target: Value, new: Value, *ranges: Value) -> Value:
    if isinstance(target, ListValue):
        list_entries.claim_entry(new)
        return list_entries.assign(target, new, ranges[0], ranges[1])
    if not is_sparse(target):
        claim(target.nbytes)
        return _assign_in_place(target.copy(), new, *ranges)
    if int(target.shape[0]) * int(target.shape[1]) > _MOST_ELEMENTS_DENSIFIED:
        return assign_to_sparse(target, new, *ranges)
    return _assign_in_place(dense(target), new, *ranges)


def _assign_cost(result: Info, target: Info, new: Info, *_: Info) -> Work:
    if not target.is_matrix:
        return no_work()
    if result.sparse:
        share = min(1.0, new.max_rows / max(target.max_rows, 1)) if new.is_matrix else 1.0
        steps, scratch = (1 + 5 * share) * result.stored_elements, 2 * share * result.bytes
        work = Work(steps, 2 * (result.bytes + scratch), scratch, Pace.IRREGULAR)
        return work._replace(rare_scratch=COPIES_TO_ASSIGN * result.bytes - scratch, claims=True)
    traffic = target.bytes + result.bytes + 2 * new.bytes
    return Work(
        new.elements, traffic, new.elements * ELEMENT_BYTES * new.sparse, claims=target.sparse
    )


ASSIGN = Operator(
    name="<assign>",
    internal=True,
    parameters=(Parameter("x"), Parameter("new"), *_RANGES),
    rule=_assign_rule,
    kernel=_assign,
    in_place=_assign_in_place,
    cost=_assign_cost,
    sized_by=lambda target, *others: () if target.has_elements else range(1, 1 + len(others)),
    self_checking=True,
    indexes=True,
    shown_as=("lix", "leftIndex"),
    moves_entries=True,
    frame_form="indexing.ASSIGN",
)


def _surround(target: Value, new: Value, *ranges: Value) -> Value:
    whole = new.base if is_dense(new) else None
    if whole is None or not is_dense(target) or whole.shape != target.shape:
        return _assign(target, new, *ranges)
    rows, cols = _block(target, new, *ranges)
    if whole[rows, cols].__array_interface__ != new.__array_interface__:
        return _assign(target, new, *ranges)
    whole[: rows.start] = target[: rows.start]
    whole[rows.stop :] = target[rows.stop :]
    whole[rows, : cols.start] = target[rows, : cols.start]
    whole[rows, cols.stop :] = target[rows, cols.stop :]
    return whole


# Assigns a fused kernel's result that nothing else reads. If the kernel left margins around that
# result, they are filled from the target, and the block is not copied.
SURROUND = Operator(
    name="<surround>",
    internal=True,
    parameters=ASSIGN.parameters,
    rule=_assign_rule,
    kernel=_surround,
    cost=lambda result, _, new, *__: Work(
        result.elements - new.elements, 2 * (result.bytes - new.bytes), allocates=False
    ),
    self_checking=True,
    shown_as=("lix(margins)", "surround"),
)
