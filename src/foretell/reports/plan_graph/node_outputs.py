"""The results of an instruction, as the outputs of a cost graph's node."""

from __future__ import annotations

from foretell.cost.estimates import Estimate, reused_operands
from foretell.costgraph.model import (
    DataType,
    OutputInfo,
    Shape,
)
from foretell.ir.info import ElementType, Info
from foretell.runtime.instructions import Instruction

_LARGEST_INT64 = 2**63 - 1
_TYPES = {
    ElementType.FP64: DataType.DOUBLE,
    ElementType.INT64: DataType.INT64,
    ElementType.BOOLEAN: DataType.BOOL,
    ElementType.STRING: DataType.STRING,
}
_TYPES_OF_FLOATS = {"float16": "half", "float32": "float", "float64": "double"}
"""TensorFlow uses NumPy's names for the other dtypes."""


def aliases(instruction: Instruction, estimate: Estimate, overwrites: bool) -> dict[int, int]:
    """Maps each result to the operand whose memory it reuses or shares."""
    names = [operand.name for operand in instruction.operands]
    reused = reused_operands(instruction) if overwrites else {}
    if reused or estimate.allocates or not instruction.results[0].info.has_elements:
        return {result: names.index(name) for result, name in reused.items()}
    matrices = [at for at, operand in enumerate(instruction.operands) if operand.info.has_elements]
    return {0: matrices[0]} if matrices else {}


def is_guessed(info: Info) -> bool:
    return not info.is_bounded or (info.sparse and info.nnz.exact is None)


def output_of(info: Info) -> OutputInfo:
    dtype = _TYPES.get(info.element_type, DataType.VARIANT)
    if info.dtype:
        dtype = data_type(info.dtype)
    if info.axes is not None:
        shape = Shape.of(*[-1 if x.high is None else whole(x.high) for x in info.axes])
    else:
        shape = Shape(unknown_rank=not (info.is_scalar or info.is_absent))
    size = DataType.element_size(dtype) or 0 if info.is_scalar else info.bytes
    return OutputInfo(whole(size) if info.is_bounded else -1, shape=shape, dtype=dtype)


def data_type(dtype: str) -> DataType:
    """The cost graph's data type for the name of a NumPy dtype."""
    return DataType.__members__.get(_TYPES_OF_FLOATS.get(dtype, dtype).upper(), DataType.VARIANT)


def whole(figure: float) -> int:
    return min(round(figure), _LARGEST_INT64)
