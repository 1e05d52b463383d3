"""Sorting and searching as NumPy does them: positions count from 0, and NaN comes last.

These take matrices, which may be sparse or lie at federated sites. `ops.core` takes other arrays.
Where an operator has an axis, it works on each column for 0 and on each row for 1.
"""

from __future__ import annotations

from typing import Any

from foretell.errors import ShapeError
from foretell.ir.info import CELL_BYTES, Info, matrix_info
from foretell.ir.sizes import Size
from foretell.ops.claims import claim
from foretell.ops.core.ordering import require_shares
from foretell.ops.matrices.aggregate_family import scanning, sorting
from foretell.ops.operator import Operator
from foretell.ops.parameters import FLAG, MATRIX, TEXT, WHOLE, Parameter
from foretell.ops.partition import Partition, by_first_operand
from foretell.ops.storage import dense, densified_bytes
from foretell.ops.values import Dense, Matrix, describe, is_sparse
from foretell.ops.work import Pace, Work
from foretell.support.lazy import np

_X = Parameter("x", MATRIX)
_AXIS = Parameter("axis", WHOLE)


def _operator(name: str, *parameters: Parameter, **details: Any) -> Operator:
    shown_as = f"r({name})", name
    return Operator(
        name=f"<{name}>", internal=True, parameters=parameters, shown_as=shown_as, **details
    )


def _if_along_rows(matrix: Info, axis: Info) -> Partition | None:
    return Partition((True, False)) if axis.value == 1 else None


def _sorting_all_cells(result: Info, matrix: Info, *others: Info) -> Work:
    """The zeros of a sparse matrix are sorted too."""
    return sorting(2)(result, matrix_info(matrix.rows, matrix.cols), *others)


def _extreme_rule(matrix: Info, axis: Info) -> Info:
    if axis.value is None:
        return matrix_info(None, None)
    return matrix_info(matrix.rows, 1) if axis.value else matrix_info(1, matrix.cols)


def _extreme(name: str) -> Operator:
    def kernel(matrix: Matrix, axis: int) -> Dense:
        if not matrix.shape[axis]:
            raise ShapeError(f"attempt to get {name} of an empty sequence")
        if is_sparse(matrix) and (0 in matrix.shape or not np.isfinite(matrix.data).all()):
            claim(2 * densified_bytes(describe(matrix)))
            matrix = dense(matrix)  # SciPy lets a zero win over NaN
        found = getattr(matrix, name)(axis=axis)
        return dense(found.reshape((-1, 1) if axis else (1, -1)))

    def cost(result: Info, matrix: Info, _: Info) -> Work:
        work = scanning(4, copies=1, vectors=2)(result, matrix)
        return work._replace(claimed_scratch=2 * densified_bytes(matrix))

    return _operator(
        name, _X, _AXIS, rule=_extreme_rule, kernel=kernel, cost=cost, partition=_if_along_rows
    )


ARGMAX = _extreme("argmax")
ARGMIN = _extreme("argmin")


def _ordering(name: str, kind: str | None) -> Operator:
    return _operator(
        name,
        _X,
        _AXIS,
        rule=lambda matrix, _: matrix_info(matrix.rows, matrix.cols),
        kernel=lambda matrix, axis: dense(getattr(np, name)(dense(matrix), axis, kind)),
        cost=_sorting_all_cells,
        partition=_if_along_rows,
    )


SORT = _ordering("sort", None)
ARGSORT = _ordering("argsort", "stable")


def _quantiles(matrix: Matrix, shares: Matrix, method: Any) -> Dense:
    """A row of quantiles for each row."""
    cells, wanted = dense(matrix), dense(shares).ravel()
    require_shares(wanted)
    if not (cells.size and wanted.size):
        return np.full((len(cells), len(wanted)), np.nan)
    if method == "median":  # which, unlike an interpolation, is right beside infinities
        return dense(np.median(cells, 1, keepdims=True).repeat(len(wanted), 1))
    return dense(np.quantile(cells, wanted, 1, method=method).T)


QUANTILES = _operator(
    "quantiles",
    _X,
    Parameter("shares", MATRIX),
    Parameter("method", TEXT),
    rule=lambda matrix, shares, _: matrix_info(matrix.rows, shares.rows.times(shares.cols)),
    kernel=_quantiles,
    cost=lambda result, *x: _sorting_all_cells(result, *x)._replace(rare_scratch=5 * result.bytes),
    partition=by_first_operand(),
)


def _distinct(matrix: Matrix) -> Dense:
    has_zeros = is_sparse(matrix) and matrix.nnz < int(matrix.shape[0]) * int(matrix.shape[1])
    cells = np.append(matrix.data, 0.0) if has_zeros else dense(matrix)
    return dense(np.unique(cells).reshape(-1, 1))


DISTINCT = _operator(
    "distinct",
    _X,
    rule=lambda matrix: matrix_info(matrix.rows.times(matrix.cols).or_fewer(), 1),
    kernel=_distinct,
    cost=sorting(3),
    sized_by_data=True,
)


def _nonzero(matrix: Matrix) -> Dense:
    """Positions among all the cells, row by row."""
    if not is_sparse(matrix):
        return dense(np.flatnonzero(matrix).reshape(-1, 1))
    rows, cols = matrix.nonzero()
    return dense(np.sort(rows.astype(np.int64) * matrix.shape[1] + cols).reshape(-1, 1))


NONZERO = _operator(
    "nonzero",
    _X,
    rule=lambda matrix: matrix_info(matrix.nnz.or_fewer(), 1),
    kernel=_nonzero,
    cost=scanning(2, vectors=3),
    sized_by_data=True,
)


def _looking_up(result: Info, sought: Info, table: Info, *_: Info) -> Work:
    steps = (sought.cells + table.cells) * (int(table.cells) + 1).bit_length()
    scratch = CELL_BYTES * (2 * sought.cells + table.cells)
    work = Work(steps, result.bytes + sought.bytes + scratch, scratch, Pace.IRREGULAR)
    return work._replace(rare_scratch=1.2 * table.bytes)  # if all its values differ


def _insertion_points(sought: Matrix, table: Matrix, after: bool) -> Dense:
    return dense(np.searchsorted(dense(table).ravel(), dense(sought), "right" if after else "left"))


def _members(sought: Matrix, table: Matrix) -> Dense:
    cells = dense(sought)
    known = np.append(_distinct(table), np.nan)  # so that each search ends at some entry
    return dense(known[np.searchsorted(known, cells)] == cells)


def _search(name: str, kernel: Any, *options: Parameter) -> Operator:
    return _operator(
        name,
        _X,
        Parameter("table", MATRIX),
        *options,
        rule=lambda sought, *_: matrix_info(sought.rows, sought.cols),
        kernel=kernel,
        cost=_looking_up,
        partition=by_first_operand(),
    )


SEARCHSORTED = _search("searchsorted", _insertion_points, Parameter("after", FLAG))
ISIN = _search("isin", _members)


def _bin_counts(bins: Matrix, weights: Matrix | None, length: int) -> Dense:
    positions = dense(bins).ravel().astype(np.intp)
    shares = None if weights is None else dense(weights).ravel()
    if shares is not None and len(shares) != len(positions):
        raise ShapeError("bincount needs as many weights as values")
    if positions.min(initial=0) < 0 or positions.max(initial=-1) >= length:
        raise ShapeError("bincount needs values that are not negative")
    return dense(np.bincount(positions, shares, length).reshape(-1, 1))


BINCOUNT = _operator(
    "bincount",
    _X,
    Parameter("weights", MATRIX, None),
    Parameter("length", WHOLE),
    rule=lambda _, __, length: matrix_info(Size.of(length.value), 1),
    kernel=_bin_counts,
    cost=lambda result, bins, *_: Work(
        4 * bins.cells, 3 * bins.bytes + result.bytes, bins.cells * CELL_BYTES, Pace.IRREGULAR
    ),
)
