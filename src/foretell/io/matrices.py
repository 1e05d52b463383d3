"""Puts matrices together from what readers find, and takes them apart for writers."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from foretell.io.source import Source
from foretell.ir.info import ELEMENT_BYTES
from foretell.ops.claims import claim
from foretell.ops.storage import dense, prefers_sparse
from foretell.ops.values import Dense, Matrix, Sparse, is_sparse
from foretell.support.lazy import np, sp

_ELEMENTS_AT_ONCE = 2**16


class Elements(NamedTuple):
    """Matrix elements as three vectors of equal length (COO). Indexes start at 0."""

    rows: Any
    cols: Any
    values: Dense


def require_room(
    source: Source, rows: int, cols: int, needed_bytes: int, row_bytes: int = ELEMENT_BYTES
) -> None:
    """Claims the memory for a matrix, and fails early if the machine or the budget is too small."""
    memory = 2**47
    if hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    needed_bytes = max(needed_bytes, rows * row_bytes)  # even CSR keeps a number for each row
    if needed_bytes > memory:
        raise source.error(
            f"its {rows:,} x {cols:,} elements need {needed_bytes / 1e9:,.0f} GB, "
            f"but this machine has {memory / 1e9:,.0f} GB of memory"
        )
    claim(needed_bytes)


def zeros(source: Source, rows: int, cols: int) -> Dense:
    require_room(source, rows, cols, rows * cols * ELEMENT_BYTES)
    return np.zeros((rows, cols))


def count_non_zeros(matrix: Matrix) -> int:
    return int(matrix.nnz) if is_sparse(matrix) else sum(_non_zeros_by_stretch(matrix))


def _non_zeros_by_stretch(matrix: Dense) -> Iterator[int]:
    elements = matrix.reshape(-1)
    for start in range(0, elements.size, _ELEMENTS_AT_ONCE):
        yield int(np.count_nonzero(elements[start : start + _ELEMENTS_AT_ONCE] != 0))


def in_preferred_storage(matrix: Matrix) -> Matrix:
    rows, cols = map(int, matrix.shape)
    if is_sparse(matrix):
        return matrix if prefers_sparse(rows, cols, matrix.nnz) else dense(matrix)
    nnz = 0
    for count in _non_zeros_by_stretch(matrix):
        nnz += count
        if not prefers_sparse(rows, cols, nnz):
            break
    return sp.csr_array(matrix) if prefers_sparse(rows, cols, nnz) else matrix


def stack_rows(source: Source, blocks: Iterable[Dense], most_rows: int, cols: int) -> Matrix:
    """Joins blocks of rows with no second copy. They are held as CSR while they stay sparse."""
    sparse_blocks: list[Sparse] = []
    whole: Dense | None = None
    rows = nnz = 0
    for block in blocks:
        if not len(block):
            continue
        if rows + len(block) > most_rows:
            raise source.error("the file grew while it was being read")
        if whole is None:
            nnz += count_non_zeros(block)
            if prefers_sparse(most_rows, cols, nnz * most_rows / (rows + len(block))):
                sparse_blocks.append(sp.csr_array(block))
            else:
                whole = zeros(source, most_rows, cols)
                if sparse_blocks:
                    sp.vstack(sparse_blocks, format="csr").toarray(out=whole[:rows])
                    sparse_blocks.clear()
        if whole is not None:
            whole[rows : rows + len(block)] = block
        rows += len(block)
    if whole is not None:
        whole.resize((rows, cols), refcheck=False)
        return whole
    return sp.vstack(sparse_blocks, format="csr") if sparse_blocks else np.zeros((0, cols))


def join_elements(pieces: Sequence[Elements]) -> Elements:
    if not pieces:
        return Elements(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0))
    claim(sum(vector.nbytes for piece in pieces for vector in piece))
    return Elements(*[np.concatenate(vectors) for vectors in zip(*pieces, strict=True)])


def as_indexes(numbers: Any) -> Any:
    """Whole numbers in the narrowest type that CSR takes."""
    return numbers.astype(np.int32 if numbers.max(initial=0) < 2**31 else np.int64)


def matrix_of_elements(
    source: Source,
    elements: Elements,
    rows: int,
    cols: int,
    *,
    add_repeats: bool = False,
    first_row: int = 0,
    sparse: bool | None = None,
) -> Matrix:
    """Builds a matrix. The indexes must be in range. A repeated element is an error, unless
    `add_repeats` is set.

    For a block of a larger matrix, `first_row` is for messages, and `sparse` is the whole's format.
    """
    count = len(elements.values)
    if prefers_sparse(rows, cols, count) if sparse is None else sparse:
        require_room(source, rows, cols, (rows + 2 * count) * ELEMENT_BYTES)
        matrix = sp.csr_array((elements.values, (elements.rows, elements.cols)), shape=(rows, cols))
        matrix.sum_duplicates()
        distinct = matrix.nnz
        matrix.eliminate_zeros()
    else:
        require_room(
            source, rows, cols, rows * cols * (ELEMENT_BYTES + 1) + 2 * count * ELEMENT_BYTES
        )
        matrix = np.zeros((rows, cols))
        places = elements.rows.astype(np.int64) * cols + elements.cols
        seen = np.zeros(matrix.size, bool)
        seen[places] = True
        distinct = np.count_nonzero(seen)
        if distinct == count:
            matrix.reshape(-1)[places] = elements.values
        else:
            np.add.at(matrix.reshape(-1), places, elements.values)
    if distinct != count:
        row, col = _first_repeat(elements)
        message = f"row {first_row + row + 1}, column {col + 1} is given more than once"
        if not add_repeats:
            raise source.error(message)
        source.warn(f"{source.path}: {message}; repeated entries are summed")
    return matrix


def _first_repeat(elements: Elements) -> tuple[int, int]:
    order = np.lexsort((elements.cols, elements.rows))
    rows, cols = elements.rows[order], elements.cols[order]
    at = np.argmax((rows[1:] == rows[:-1]) & (cols[1:] == cols[:-1]))
    return int(rows[at]), int(cols[at])


def row_ranges(matrix: Matrix, *, with_zeros: bool) -> Iterator[slice]:
    """Ranges of rows that are each a small piece of work for a writer."""
    rows, cols = matrix.shape
    per_row = matrix.nnz / max(rows, 1) if is_sparse(matrix) and not with_zeros else cols
    at_once = max(1, int(_ELEMENTS_AT_ONCE / max(per_row, 1)))
    return (slice(start, min(start + at_once, rows)) for start in range(0, rows, at_once))


def non_zero_elements(block: Matrix) -> Elements:
    """The non-zeros, in row order."""
    if is_sparse(block):
        listed = block.tocoo(copy=False)
        return Elements(listed.row, listed.col, listed.data)
    rows, cols = np.nonzero(block)
    return Elements(rows, cols, block[rows, cols])
