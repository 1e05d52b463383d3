"""What an operator costs inside a native loop, and whether it may stand there."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from foretell.cost.machine import Machine
from foretell.ir.info import CELL_BYTES, Element, Info, Kind
from foretell.ops.fusion_roles import Cell, Product
from foretell.ops.operator import Operator
from foretell.runtime import native_loops as native

COMPILE_SECONDS = 0.02
"""For the smallest loop, with loading the code generator."""
_SCALAR_SECONDS = 5e-10
_SCALAR_COMPILE_SECONDS = 2e-4
_MATRIX_SECONDS = 2e-9
_MATRIX_COMPILE_SECONDS = 1.5e-3
_COMPILE_SECONDS_PER_FLOP = 1e-4
_SPEED_OF_THE_NEAREST_CACHE = 3
_KINDS = (Kind.SCALAR, Kind.MATRIX, Kind.NOTHING, Kind.UNKNOWN)


class NativeCost(NamedTuple):
    seconds: float
    compile_seconds: float


def native_cost(
    machine: Machine, operator: Operator, result: Info, operands: Sequence[Info]
) -> NativeCost | None:
    """None if native code cannot run it. A size that is unknown is taken to be small."""
    name, role = operator.name, operator.fusion
    if role is None and name not in native.INDEXING | native.SYSTEMS | native.OTHER_OPERATORS:
        return None
    values = [result, *(operands[:-1] if name in native.LAST_IS_TEXT else operands)]
    if any(x.kind not in _KINDS or x.sparse or x.element is Element.STRING for x in values):
        return None
    if name in native.INDEXING:
        values = values[2:] if name == "<assign>" else values[:1]
    flops = role.flops if isinstance(role, Cell) else 1
    matrices = [x for x in values if x.is_matrix]
    if not matrices:
        return NativeCost(_SCALAR_SECONDS * flops, _SCALAR_COMPILE_SECONDS)

    cells = max(x.rows.low * x.cols.low for x in matrices)
    work, rate = cells * flops, machine.fused_rate
    if isinstance(role, Product) or name == "<gram>":
        products = int((result.rows.low * result.cols.low * _cells_multiplied(operands)) ** 0.5)
        if products > native.MOST_MULTIPLICATIONS:
            return None
        work, flops = products, 20
    elif name in native.SYSTEMS:
        side = operands[0].rows.low
        if side > native.LARGEST_SYSTEM or operands[0].cols.differs(operands[0].rows):
            return None
        work, flops = 8 * side**3 + 500 * side, 100
    if cells > native.MOST_CELLS:
        return None
    compiling = _MATRIX_COMPILE_SECONDS + _COMPILE_SECONDS_PER_FLOP * min(flops, 100)
    traffic = sum(x.rows.low * x.cols.low for x in matrices) * CELL_BYTES
    moving = traffic / (machine.cache_bandwidth * _SPEED_OF_THE_NEAREST_CACHE)
    return NativeCost(_MATRIX_SECONDS + max(work / rate, moving), compiling)


def _cells_multiplied(factors: Sequence[Info]) -> int:
    """For m x k by k x n, however transposed, this times m n is the square of m k n."""
    left, right = factors[0], factors[-1]
    return left.rows.low * left.cols.low * right.rows.low * right.cols.low
