"""A cost graph as plain data, with the field names of TensorFlow's `CostGraphDef`."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from enum import IntEnum

REFERENCE_OFFSET = 100  # added to a type's number for an old-style variable of that type


class DataType(IntEnum):
    """Element types. A `dtype` field is a plain number, so one that is not listed survives."""

    INVALID = 0
    FLOAT = 1
    DOUBLE = 2
    INT32 = 3
    UINT8 = 4
    INT16 = 5
    INT8 = 6
    STRING = 7
    COMPLEX64 = 8
    INT64 = 9
    BOOL = 10
    QINT8 = 11
    QUINT8 = 12
    QINT32 = 13
    BFLOAT16 = 14
    QINT16 = 15
    QUINT16 = 16
    UINT16 = 17
    COMPLEX128 = 18
    HALF = 19
    RESOURCE = 20
    VARIANT = 21
    UINT32 = 22
    UINT64 = 23
    FLOAT8_E5M2 = 24
    FLOAT8_E4M3FN = 25
    FLOAT8_E4M3FNUZ = 26
    FLOAT8_E4M3B11FNUZ = 27
    FLOAT8_E5M2FNUZ = 28
    INT4 = 29
    UINT4 = 30
    INT2 = 31
    UINT2 = 32
    FLOAT4_E2M1FN = 33

    @staticmethod
    def element_size(dtype: int) -> int | None:
        """Bytes for each element, or None for a type of no fixed size or an unknown number."""
        return _ELEMENT_SIZES.get(dtype - REFERENCE_OFFSET if dtype > REFERENCE_OFFSET else dtype)

    @staticmethod
    def label(dtype: int) -> str:
        """`float`, `float_ref`, or `type 57` for an unknown number."""
        return _LABELS.get(dtype) or f"type {dtype}"


_LABELS = {int(kind): kind.name.lower() for kind in DataType}
_LABELS |= {kind + REFERENCE_OFFSET: f"{kind.name.lower()}_ref" for kind in DataType if kind}
_ELEMENT_SIZES = {
    int(DataType[name]): size
    for size, names in {
        1: "BOOL INT2 INT4 INT8 QINT8 QUINT8 UINT2 UINT4 UINT8 FLOAT4_E2M1FN FLOAT8_E4M3B11FNUZ "
        "FLOAT8_E4M3FN FLOAT8_E4M3FNUZ FLOAT8_E5M2 FLOAT8_E5M2FNUZ",
        2: "BFLOAT16 HALF INT16 QINT16 QUINT16 UINT16",
        4: "FLOAT INT32 QINT32 UINT32",
        8: "COMPLEX64 DOUBLE INT64 UINT64",
        16: "COMPLEX128",
    }.items()
    for name in names.split()
}


@dataclass(slots=True)
class _Message:
    # Fields from a newer schema, still encoded, so that a binary round trip keeps them.
    unknown_fields: bytes = field(default=b"", kw_only=True, repr=False)


@dataclass(slots=True)
class Dim(_Message):
    """One axis. A size of -1 is unknown, and equal sizes below -1 are the same unknown."""

    size: int = 0
    name: str = ""


@dataclass(slots=True)
class Shape(_Message):
    """A tensor's axes, outermost first. With none, and a known rank, it is a scalar's shape."""

    dims: list[Dim] = field(default_factory=list)
    unknown_rank: bool = False

    @classmethod
    def of(cls, *sizes: int) -> Shape:
        return cls([Dim(size) for size in sizes])

    @property
    def elements(self) -> int | None:
        if self.unknown_rank or any(dim.size < 0 for dim in self.dims):
            return None
        return math.prod(dim.size for dim in self.dims)


@dataclass(slots=True)
class InputInfo(_Message):
    """A data edge, from an output port of the node with that id in the same partition."""

    preceding_node: int = 0
    preceding_port: int = 0


@dataclass(slots=True)
class OutputInfo(_Message):
    """One output: its bytes (-1 if never seen) and the input whose buffer it reuses (or -1)."""

    size: int = 0
    alias_input_port: int = -1  # a file that leaves it out means 0, which is an alias
    shape: Shape | None = None
    dtype: int = DataType.INVALID


@dataclass(slots=True)
class Node(_Message):
    """One operation. Times are whole microseconds, and sizes are bytes."""

    name: str = ""
    device: str = ""
    id: int = 0
    input_info: list[InputInfo] = field(default_factory=list)
    output_info: list[OutputInfo] = field(default_factory=list)
    control_input: list[int] = field(default_factory=list)
    compute_cost: int = 0
    compute_time: int = 0
    memory_time: int = 0
    temporary_memory_size: int = 0
    persistent_memory_size: int = 0
    is_final: bool = False
    inaccurate: bool = False
    # TensorFlow has deprecated these three.
    host_temp_memory_size: int = 0
    device_temp_memory_size: int = 0
    device_persistent_memory_size: int = 0


@dataclass(slots=True)
class AggregatedCost(_Message):
    """A total for the whole graph. Files hold it as a 32-bit float."""

    cost: float = 0.0
    dimension: str = ""


@dataclass(slots=True)
class GraphFields(_Message):
    nodes: list[Node] = field(default_factory=list)
    costs: list[AggregatedCost] = field(default_factory=list)
