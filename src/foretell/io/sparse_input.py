"""Checks a SciPy sparse matrix that comes from outside.

SciPy's C code and our kernels trust its indices, so one that is out of range crashes the process.
SciPy's own `check_format` changes the matrix, lets some faults through, and exists only for CSR,
CSC and BSR.
"""

from __future__ import annotations

from itertools import chain
from typing import Any

from foretell.ops.values import Sparse
from foretell.support.lazy import np, sp

_LONGEST_AS_A_LIST = 64
"""Python checks this few indices in less time than a NumPy call takes."""


def check_sparse(matrix: Any) -> None:
    """Raises a ValueError that says what is wrong. It reads each index once, and changes nothing.

    Unsorted and repeated entries are valid.
    """
    if not sp.issparse(matrix):
        raise ValueError(f"expected one of SciPy's formats, found {type(matrix).__name__}")
    shape = matrix.shape
    match matrix.format:
        case "csr":
            _check_compressed(matrix, shape[0] if len(shape) == 2 else 1, shape[-1])
        case "csc":
            _check_compressed(matrix, shape[1], shape[0])
        case "bsr":
            _check_blocks(matrix)
        case "coo":
            _require(len(matrix.coords) == len(shape), "coords must hold an array for each axis")
            for indices, size in zip(matrix.coords, shape, strict=True):
                _require(np.shape(indices) == matrix.data.shape, "coords and data differ in length")
                _check_range(_integers("coords", indices), size)
        case "dia":
            offsets = _integers("offsets", matrix.offsets)
            _require(
                matrix.data.shape[:-1] == offsets.shape, "data must have a row for each offset"
            )
            _require(len(np.unique(offsets)) == len(offsets), "an offset is given more than once")
        case "lil":
            lengths = [*map(len, matrix.rows)]
            _require(len(lengths) == shape[0], f"rows must hold {shape[0]:,} lists")
            _require(lengths == [*map(len, matrix.data)], "rows and data differ in length")
            _check_range(np.fromiter(chain.from_iterable(matrix.rows), np.int64), shape[1])
        case "dok":
            keys = np.array([*matrix.keys()], np.int64).reshape(matrix.nnz, len(shape))
            for indices, size in zip(keys.T, shape, strict=True):
                _check_range(indices, size)


def canonical_csr(matrix: Any) -> Sparse:
    """A checked matrix in the form that kernels take. Arrays already in that form are shared."""
    given = matrix.tocsr()
    arrays = [
        np.require(x, requirements=("C", "A")) for x in (given.data, given.indices, given.indptr)
    ]
    # A new object, as the given one may remember that it was sorted before its indices changed.
    result = sp.csr_array(tuple(arrays), shape=given.shape)
    if not (result.has_canonical_format and result.data.all()):
        result = result.copy()
        result.sum_duplicates()  # in its own dtype, as SciPy does: True and True make True
        result.eliminate_zeros()
    result.data = result.data.astype(np.float64, copy=False)
    return result


def _check_blocks(matrix: Any) -> None:
    block = matrix.data.shape[1:]
    _require(len(block) == 2 and 0 not in block, "data must be an array of blocks")
    (rows, spare_rows), (cols, spare_cols) = map(divmod, matrix.shape, block)
    _require(not (spare_rows or spare_cols), "its blocks do not divide its shape")
    _check_compressed(matrix, rows, cols, block)


def _check_compressed(matrix: Any, lines: int, width: int, block: tuple[int, ...] = ()) -> None:
    starts, indices = _integers("indptr", matrix.indptr), _integers("indices", matrix.indices)
    _require(matrix.data.shape == (len(indices), *block), "indices and data differ in length")
    if len(starts) != lines + 1:
        raise ValueError(f"indptr has {len(starts):,} entries, and needs {lines + 1:,}")
    _require(
        starts[0] == 0 and _never_decreases(starts), "indptr must start at 0 and never decrease"
    )
    _require(starts[-1] <= len(indices), "indptr points past the end of indices")
    _check_range(indices[: starts[-1]], width)


def _integers(name: str, array: Any) -> Any:
    if not (isinstance(array, np.ndarray) and array.ndim == 1 and array.dtype.kind in "iu"):
        raise ValueError(f"{name} must be a vector of integers")
    return array


def _never_decreases(starts: Any) -> bool:
    if len(starts) <= _LONGEST_AS_A_LIST:
        return bool((listed := starts.tolist()) == sorted(listed))
    return bool((starts[:-1] <= starts[1:]).all())


def _check_range(indices: Any, size: int) -> None:
    ends = (
        indices.tolist() if len(indices) <= _LONGEST_AS_A_LIST else [indices.min(), indices.max()]
    )
    for index in (min(ends), max(ends)) if ends else ():
        if not 0 <= index < size:
            raise ValueError(f"the index {index:,} is out of range for a length of {size:,}")


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
