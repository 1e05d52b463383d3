"""A matrix or an array that has a copy on the GPU."""

from __future__ import annotations

from foretell.backends.cuda.library import DeviceValue, cp, cpsp, reporting_failures
from foretell.ir.info import Info, array_info, matrix_info
from foretell.ops.storage import dense, valid_matrix
from foretell.ops.values import (
    ArrayValue,
    Mirrored,
    Value,
    describe,
    is_array,
    is_scalar,
    is_sparse,
)
from foretell.support.lazy import np


def is_dense(value: DeviceValue) -> bool:
    return type(value) is cp.ndarray


def packed(array: DeviceValue) -> DeviceValue:
    return array if array.flags.c_contiguous else array.copy("C")


def sent(value: DeviceValue) -> DeviceValue:
    """The value as a CuPy array, for code that cannot take a number by value."""
    return value if is_dense(value) else _copy_of(np.asarray(value))


def info_of(value: DeviceValue) -> Info:
    """The info of a scalar or a matrix."""
    if value is None or is_scalar(value):
        return describe(value)
    rows, cols = value.shape
    if is_dense(value):
        return matrix_info(rows, cols)
    return matrix_info(rows, cols, density=value.nnz / (rows * cols), sparse=True)


class OnDevice(Mirrored):
    """A value on the host (`here`), the GPU (`there`) or both. Copies are lazy and never change."""

    backend = "GPU"

    def __init__(
        self, *, there: DeviceValue = None, here: Value = None, is_array: bool = False
    ) -> None:
        self.there = there
        self.here = here
        if there is None:
            self.info, self.shape = describe(here), here.shape
        elif is_array:
            self.info = array_info(there.shape, there.dtype.name, packed=there.flags.c_contiguous)
            self.shape = there.shape
        else:
            self.info, self.shape = info_of(there), there.shape

    def on_device(self) -> DeviceValue:
        """The copy on the GPU. A 0-d array is not sent, as a kernel takes it by value."""
        there = self.there  # which another thread may evict
        if there is None and not self.shape:
            return self.collected().array[()]
        if there is None:
            there = self.there = _uploaded(self.here)
        return there

    def collected(self) -> Value:
        there = self.there
        if self.here is None:
            elements = _downloaded(there)
            self.here = ArrayValue(elements) if self.info.is_array else elements
        return self.here

    def evict(self) -> None:
        self.collected()
        self.there = None


def _uploaded(value: Value) -> DeviceValue:
    if is_array(value):
        return _in_order_of_memory(value.array)
    if not is_sparse(value):
        return _copy_of(dense(value))
    indices = (np.asarray(x, np.int32) for x in (value.indices, value.indptr))
    made = cpsp.csr_matrix(tuple(map(_copy_of, (value.data, *indices))), shape=value.shape)
    made.has_canonical_format = True
    return made


def _in_order_of_memory(array: Value) -> DeviceValue:
    """Uploads an array in its own memory order, so that this process need not transpose it."""
    order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
    if array.flags.c_contiguous or not array.transpose(order).flags.c_contiguous:
        return _copy_of(array)
    return _copy_of(array.transpose(order)).transpose([*map(order.index, range(array.ndim))])


def _copy_of(array: Value) -> DeviceValue:
    """Uploads an array. `cupy.asarray` would first make a second, pinned copy in this process."""
    made = cp.empty(array.shape, array.dtype.name)
    made.set(np.asarray(array, array.dtype.name, "C"))
    return made


@reporting_failures()
def _downloaded(value: DeviceValue) -> Value:
    if not is_dense(value):
        return valid_matrix(value.get())
    return packed(value).get(out=np.empty(value.shape, value.dtype))
