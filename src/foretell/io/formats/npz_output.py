"""Writes what SciPy's `save_npz` would for CSR, with a pass over the rows for each array."""

from __future__ import annotations

import zipfile
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from foretell.io.rows import Rows
from foretell.io.sink import Entries, Sink
from foretell.lazy import np, sp


class _Onward:
    """Hides `seek` from zipfile: gzip claims to have it, but cannot go back."""

    def __init__(self, stream: BinaryIO) -> None:
        self.write, self.flush = stream.write, stream.flush


def write_matrix(matrix: Rows, sink: Sink) -> Entries:
    nnz = matrix.nnz
    index = np.int32 if max(nnz, *matrix.shape) < 2**31 else np.int64
    arrays: dict[str, tuple[Any, tuple[int, ...], Iterable[Any]]] = {
        "indices": (index, (nnz,), (sp.csr_array(x).indices for x in matrix.blocks())),
        "indptr": (index, (matrix.shape[0] + 1,), _row_starts(matrix)),
        "format": ("S3", (), [b"csr"]),
        "shape": (np.int64, (2,), [matrix.shape]),
        "data": (np.float64, (nnz,), (sp.csr_array(x).data for x in matrix.blocks())),
        "_is_array": (bool, (), [True]),
    }
    stream: Any = _Onward(sink.stream)
    with zipfile.ZipFile(stream, "w") as archive:
        for name, (dtype, shape, pieces) in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(member, header)
                for piece in pieces:
                    member.write(np.ascontiguousarray(piece, dtype).view(np.uint8).data)
    return {}


def _row_starts(matrix: Rows) -> Iterator[Any]:
    yield [0]
    before = 0
    for block in map(sp.csr_array, matrix.blocks()):
        yield block.indptr[1:].astype(np.int64) + before
        before += int(block.nnz)
