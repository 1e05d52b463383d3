"""Writes what SciPy's `save_npz` would for CSR, with a pass over the rows for each array."""

from __future__ import annotations

import zipfile
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from foretell.io.matrices import row_ranges
from foretell.io.rows import Rows
from foretell.io.sink import Entries, Sink
from foretell.ops.claims import claim
from foretell.ops.storage import index_type
from foretell.ops.values import Sparse, is_sparse
from foretell.support.lazy import np, sp

_BYTES_TO_CONVERT_AN_ELEMENT = 56


class _Unseekable:
    """Hides `seek` from zipfile: gzip claims to have it, but cannot go back."""

    def __init__(self, stream: BinaryIO) -> None:
        self.write, self.flush = stream.write, stream.flush


def write_matrix(matrix: Rows, sink: Sink) -> Entries:
    nnz = matrix.nnz
    index = index_type(nnz, *matrix.shape)
    arrays: dict[str, tuple[Any, tuple[int, ...], Iterable[Any]]] = {
        "indices": (index, (nnz,), (x.indices for x in _pieces(matrix))),
        "indptr": (index, (matrix.shape[0] + 1,), _row_starts(matrix)),
        "format": ("S3", (), [b"csr"]),
        "shape": (np.int64, (2,), [matrix.shape]),
        "data": (np.float64, (nnz,), (x.data for x in _pieces(matrix))),
        "_is_array": (bool, (), [True]),
    }
    stream: Any = _Unseekable(sink.stream)
    with zipfile.ZipFile(stream, "w") as archive:
        for name, (dtype, shape, pieces) in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(member, header)
                for piece in pieces:
                    member.write(np.ascontiguousarray(piece, dtype).view(np.uint8).data)
    return {}


def _pieces(matrix: Rows) -> Iterator[Sparse]:
    """The matrix as CSR blocks. SciPy converts dense rows through coordinates, so it gets few at
    once."""
    for block in matrix.blocks():
        if is_sparse(block):
            yield block
            continue
        for rows in row_ranges(block, with_zeros=True):
            claim(block[rows].size * _BYTES_TO_CONVERT_AN_ELEMENT)
            yield sp.csr_array(block[rows])


def _row_starts(matrix: Rows) -> Iterator[Any]:
    yield [0]
    before = 0
    for block in _pieces(matrix):
        yield block.indptr[1:].astype(np.int64) + before
        before += int(block.nnz)
