"""The standard's dtypes, and what can be asked about them and about this namespace."""

from __future__ import annotations

import builtins
from typing import Any, NamedTuple

import numpy as np

from foretell.frontends.arrays.array import DEVICE, Array, require_device
from foretell.ir.info import MOST_DIMENSIONS

DType = np.dtype[Any]
Kind = DType | str | tuple[DType | str, ...]

bool = np.dtype(np.bool_)
int8, int16, int32, int64 = map(np.dtype, ("int8", "int16", "int32", "int64"))
uint8, uint16, uint32, uint64 = map(np.dtype, ("uint8", "uint16", "uint32", "uint64"))
float32, float64 = map(np.dtype, ("float32", "float64"))
complex64, complex128 = map(np.dtype, ("complex64", "complex128"))
_ALL = (
    bool, int8, int16, int32, int64, uint8, uint16, uint32, uint64,
    float32, float64, complex64, complex128,
)  # fmt: skip


class FloatLimits(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


def _dtype_of(given: Any) -> Any:
    return given.dtype if isinstance(given, Array) else given


def astype(x: Array, dtype: DType, /, *, copy: builtins.bool = True, device: Any = None) -> Array:
    require_device(device)
    return x.astype(dtype) if copy or x.dtype != dtype else x


def can_cast(from_: DType | Array, to: DType, /) -> builtins.bool:
    return np.can_cast(_dtype_of(from_), to)


def finfo(type: DType | Array, /) -> FloatLimits:
    found = np.finfo(_dtype_of(type))
    eps, most, least, smallest = map(float, (found.eps, found.max, found.min, found.tiny))
    return FloatLimits(found.bits, eps, most, least, smallest, found.dtype)


def iinfo(type: DType | Array, /) -> np.iinfo[Any]:
    return np.iinfo(_dtype_of(type))


def isdtype(dtype: DType, kind: Kind) -> builtins.bool:
    return np.isdtype(dtype, kind)


def result_type(*arrays_and_dtypes: Any) -> DType:
    return np.result_type(*map(_dtype_of, arrays_and_dtypes))


class Inspection:
    def capabilities(self) -> dict[str, Any]:
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": MOST_DIMENSIONS,
        }

    def default_device(self) -> str:
        return DEVICE

    def devices(self) -> tuple[str, ...]:
        return (DEVICE,)

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        require_device(device)
        return {
            "real floating": float64,
            "complex floating": complex128,
            "integral": int64,
            "indexing": int64,
        }

    def dtypes(self, *, device: Any = None, kind: Kind | None = None) -> dict[str, DType]:
        require_device(device)
        return {x.name: x for x in _ALL if kind is None or isdtype(x, kind)}


def __array_namespace_info__() -> Inspection:
    return Inspection()
