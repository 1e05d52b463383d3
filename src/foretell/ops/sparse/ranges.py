"""Reads and replaces a range of the rows and columns of a sparse matrix."""

from __future__ import annotations

from foretell.ops.claims import claim
from foretell.ops.storage import dense, from_csr, index_type, sparse_bytes, valid_matrix
from foretell.ops.values import Matrix, Sparse, Value, is_dense, is_sparse
from foretell.support.lazy import np, sp

_COPIES_TO_SLICE = 2
COPIES_TO_ASSIGN = 5


def select_entries(target: Sparse, down: slice, across: slice) -> Matrix:
    height, width = down.stop - down.start, across.stop - across.start
    starts = target.indptr[down.start : down.stop + 1]
    first, end = int(starts[0]), int(starts[-1])
    claim(_COPIES_TO_SLICE * sparse_bytes(min(end - first, height * width), height))
    if width == 1:
        return dense(target[down, across])
    if width < target.shape[1]:
        return valid_matrix(target[down, across])
    entries = target.data[first:end].copy(), target.indices[first:end].copy()
    return from_csr(*entries, starts - first, (height, width))


def replace_entries(target: Sparse, new: Value, rows: slice, cols: slice) -> Matrix:
    """Replaces a block. Only its rows are rebuilt, and the others are copied unchanged."""
    height, width = rows.stop - rows.start, cols.stop - cols.start
    is_matrix = is_dense(new) or is_sparse(new)
    new_entries = new.size if is_matrix else height * width * bool(new)
    starts, index = target.indptr, index_type(*target.shape, target.nnz + new_entries)
    first, end = int(starts[rows.start]), int(starts[rows.stop])
    rebuilt = sparse_bytes(end - first + new_entries, height)
    claim(COPIES_TO_ASSIGN * rebuilt + 2 * sparse_bytes(target.nnz, target.shape[0]))
    if not is_matrix:
        new = np.full((height, width), float(new)) if new else sp.csr_array((height, width))
    new = new if is_sparse(new) else sp.csr_array(new)
    shape = height, target.shape[1]
    moved = new.indices.astype(index) + cols.start
    band = sp.csr_array((new.data, moved, new.indptr.astype(index)), shape=shape)
    if width < shape[1]:
        places = target.indices[first:end]
        kept = np.where((places < cols.start) | (places >= cols.stop), target.data[first:end], 0.0)
        band = band + sp.csr_array(
            (kept, places, starts[rows.start : rows.stop + 1] - first), shape=shape
        )
    values = np.concatenate([target.data[:first], band.data, target.data[end:]])
    places = np.concatenate(
        [target.indices[:first], band.indices, target.indices[end:]], dtype=index
    )
    starts = starts.astype(index)
    starts[rows.start : rows.stop] = band.indptr[:-1] + first
    starts[rows.stop :] += band.nnz - (end - first)
    return from_csr(values, places, starts, target.shape)
