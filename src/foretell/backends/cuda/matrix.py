"""A matrix that has a copy on the GPU."""

from __future__ import annotations

from foretell.backends.cuda.library import DeviceValue, cp, cpsp, reporting_failures
from foretell.ir.info import Info, matrix_info
from foretell.ops.storage import dense, settle
from foretell.ops.values import Matrix, Mirrored, describe, is_scalar, is_sparse
from foretell.support.lazy import np


def is_dense(value: DeviceValue) -> bool:
    return type(value) is cp.ndarray


def info_of(value: DeviceValue) -> Info:
    if value is None or is_scalar(value):
        return describe(value)
    rows, cols = value.shape
    if is_dense(value):
        return matrix_info(rows, cols)
    return matrix_info(rows, cols, density=value.nnz / (rows * cols), sparse=True)


class OnDevice(Mirrored):
    """Each side's copy is made when it is first needed, and neither ever changes."""

    backend = "GPU"

    def __init__(self, *, there: DeviceValue = None, here: Matrix = None) -> None:
        self.there = there
        self.here = here
        self.info = describe(here) if there is None else info_of(there)
        self.shape = self.info.max_rows, self.info.max_cols

    def on_device(self) -> DeviceValue:
        there = self.there  # which another thread may evict
        if there is None:
            there = self.there = _uploaded(self.here)
        return there

    def collected(self) -> Matrix:
        there = self.there
        if self.here is None:
            self.here = _downloaded(there)
        return self.here

    def evict(self) -> None:
        self.collected()
        self.there = None


def _uploaded(matrix: Matrix) -> DeviceValue:
    if not is_sparse(matrix):
        return _copy_of(dense(matrix))
    indices = (np.asarray(x, np.int32) for x in (matrix.indices, matrix.indptr))
    made = cpsp.csr_matrix(tuple(map(_copy_of, (matrix.data, *indices))), shape=matrix.shape)
    made.has_canonical_format = True
    return made


def _copy_of(array: Matrix) -> DeviceValue:
    """`cupy.asarray` would first make a second, pinned copy in this process."""
    made = cp.empty(array.shape, array.dtype)
    made.set(np.ascontiguousarray(array))
    return made


@reporting_failures()
def _downloaded(matrix: DeviceValue) -> Matrix:
    if not is_dense(matrix):
        return settle(matrix.get())
    return cp.ascontiguousarray(matrix).get(out=np.empty(matrix.shape))
