"""Assembles the encoded columns into one dense or CSR matrix."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

from foretell.ir.info import ELEMENT_BYTES
from foretell.ops.claims import claim
from foretell.ops.storage import index_type, prefers_sparse, valid_matrix
from foretell.ops.threads import slices
from foretell.ops.values import Dense, Matrix
from foretell.support.lazy import np, sp

_ELEMENTS_AT_A_TIME = 2**16
"""Columns are transposed into rows in pieces that stay in the cache."""


class OneHot(NamedTuple):
    """Columns in which each row has a 1 at its code, counted from 1, or none for NaN."""

    width: int
    codes: Dense


class Counts(NamedTuple):
    """Columns in which each element counts how often its coordinates are listed."""

    width: int
    rows: Any
    cols: Any


Part: TypeAlias = "Dense | OneHot | Counts"


def _width(part: Part) -> int:
    return part.width if isinstance(part, OneHot | Counts) else part.shape[1]


def _entry_count(part: Part) -> int:
    if isinstance(part, Counts):
        return len(part.rows)
    return len(part.codes) if isinstance(part, OneHot) else part.size


def _pieces(height: int, width: int) -> list[slice]:
    return slices(height, max(256, _ELEMENTS_AT_A_TIME // max(1, width)))


def _fill(
    placed: Sequence[tuple[Dense | OneHot, int]], rows: slice, values: Any, cols: Any
) -> None:
    """Fills a slot of `values` and `cols` for each entry that a row may have, with 0 if it is
    absent."""
    at = 0
    for part, start in placed:
        if isinstance(part, OneHot):
            values[:, at] = ~np.isnan(part.codes[rows])
            cols[:, at] = np.fmax(part.codes[rows], 1) + (start - 1)
            at += 1
        else:
            own = slice(at, at := at + part.shape[1])
            values[:, own], cols[:, own] = part[rows], start + np.arange(part.shape[1])


def _as_csr(placed: Sequence[tuple[Part, int]], height: int, width: int) -> Matrix:
    regular = [(part, start) for part, start in placed if not isinstance(part, Counts)]
    most = sum(_entry_count(part) for part, _ in regular)
    index = index_type(most, width)
    claim(most * (ELEMENT_BYTES + np.dtype(index).itemsize))
    data, indices = np.empty(most), np.empty(most, index)
    starts = np.zeros(height + 1, index)
    places = most // height
    for rows in _pieces(height, places) if places else ():
        first, count = int(starts[rows.start]), rows.stop - rows.start
        values, cols = (
            x[first : first + count * places].reshape(count, -1) for x in (data, indices)
        )
        _fill(regular, rows, values, cols)
        is_stored, lengths = values != 0, np.full(count, places)
        if not is_stored.all():
            lengths = is_stored.sum(axis=1)
            own = slice(first, first + int(lengths.sum()))
            data[own], indices[own] = values[is_stored], cols[is_stored]
        starts[rows.start + 1 : rows.stop + 1] = first + np.cumsum(lengths)
    matrix = sp.csr_array((data[: starts[-1]], indices[: starts[-1]], starts), (height, width))
    matrix.has_canonical_format = True
    for part, start in placed:
        if isinstance(part, Counts):
            claim(2 * (2 * matrix.data.nbytes + 2 * part.rows.nbytes + matrix.indptr.nbytes))
            listed = part.rows, part.cols + start
            matrix = matrix + sp.csr_array((np.ones(len(part.rows)), listed), matrix.shape)
    return valid_matrix(matrix)


def _as_dense(placed: Sequence[tuple[Part, int]], height: int, width: int) -> Dense:
    claim(height * width * ELEMENT_BYTES)
    matrix = np.zeros((height, width))
    for rows in _pieces(height, width):
        own = matrix[rows]
        for part, start in placed:
            if isinstance(part, OneHot):
                marked = np.flatnonzero(~np.isnan(part.codes[rows]))
                own[marked, part.codes[rows][marked].astype(np.int64) + (start - 1)] = 1.0
            elif not isinstance(part, Counts):
                own[:, start : start + part.shape[1]] = part[rows]
    for part, start in placed:
        if isinstance(part, Counts):
            np.add.at(matrix.reshape(-1), part.rows * width + part.cols + start, 1.0)
    return matrix


def side_by_side(parts: Sequence[Part], height: int, all_rows: int) -> Matrix:
    """Joins the parts, in the format (dense or CSR) that suits a matrix of `all_rows` such rows."""
    *starts, width = accumulate(map(_width, parts), initial=0)
    stored = sum(map(_entry_count, parts)) * all_rows / max(1, height)
    assemble = _as_csr if height and prefers_sparse(all_rows, width, stored) else _as_dense
    return assemble(list(zip(parts, starts, strict=True)), height, width)
