"""What an operator costs inside a native loop, and whether it may stand there."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from foretell.cost.machine import Machine
from foretell.ir.info import Element, Info, Kind
from foretell.ir.sizes import ONE
from foretell.ops.fusion_roles import Cell, Product
from foretell.ops.operator import Operator
from foretell.ops.roles import Role
from foretell.runtime import native_loops as native

COMPILE_SECONDS = 0.02
"""For the smallest loop, with loading the code generator."""
_SCALAR_SECONDS = 5e-10
_SCALAR_COMPILE_SECONDS = 2e-4
_MATRIX_SECONDS = 2e-9
_MATRIX_COMPILE_SECONDS = 1.5e-3
_COMPILE_SECONDS_PER_FLOP = 1e-4
_SPEED_OF_THE_NEAREST_CACHE = 3
_KINDS = (Kind.SCALAR, Kind.MATRIX, Kind.ARRAY, Kind.NOTHING, Kind.UNKNOWN)
_VIEWS = (Role.VIEW, Role.TRANSPOSE, Role.BROADCAST)


class NativeCost(NamedTuple):
    seconds: float
    compile_seconds: float


def native_cost(
    machine: Machine, operator: Operator, result: Info, operands: Sequence[Info]
) -> NativeCost | None:
    """None if native code cannot run it. A size that is unknown is taken to be small."""
    if not _is_known(operator, [result, *operands]):
        return None
    takes_text = native.is_in_the_core(operator) or operator.name in native.CHECKS
    values = [result, *[x for x in operands if not (takes_text and isinstance(x.value, str))]]
    if any(x.kind not in _KINDS or x.sparse or x.element is Element.STRING for x in values):
        return None
    if any(x.dtype == "float16" for x in values):
        return None
    arrays = [x for x in _worked_on(operator, values, operands) if x.has_cells and x.dims != ()]
    flops = _flops(operator, operands)
    if not arrays:
        return NativeCost(_SCALAR_SECONDS * flops, _SCALAR_COMPILE_SECONDS)

    cells = max(map(_fewest_cells, arrays))
    work, rate = cells * flops, machine.fused_rate
    if (products := _multiplications(operator, result, operands)) is not None:
        if products > native.MOST_MULTIPLICATIONS:
            return None
        work, flops = products, 20
    elif operator.name in native.SYSTEMS:
        rows, *others = operands[0].axes or (ONE, ONE)
        if rows.low > native.LARGEST_SYSTEM or len(others) != 1 or others[0].differs(rows):
            return None
        work, flops = 8 * rows.low**3 + 500 * rows.low, 100
    if cells > native.MOST_CELLS:
        return None
    compiling = _MATRIX_COMPILE_SECONDS + _COMPILE_SECONDS_PER_FLOP * min(flops, 100)
    traffic = sum(_fewest_cells(x) * x.cell_bytes for x in arrays)
    moving = traffic / (machine.cache_bandwidth * _SPEED_OF_THE_NEAREST_CACHE)
    return NativeCost(_MATRIX_SECONDS + max(work / rate, moving), compiling)


def _is_known(operator: Operator, values: Sequence[Info]) -> bool:
    listed = native.CHECKS, native.SYSTEMS, native.LENGTHS, native.OTHER_OPERATORS
    if operator.fusion is not None or any(operator.name in names for names in listed):
        return True
    if operator.role is not None:
        return operator.role in native.ROLES and not operator.sized_by_data
    if not any(x.is_matrix or x.kind is Kind.UNKNOWN for x in values[1:]):
        return False
    from foretell.ops.matrices.in_core import EXPANSIONS

    return operator.name in EXPANSIONS


def _worked_on(operator: Operator, values: list[Info], operands: Sequence[Info]) -> list[Info]:
    """`values` are the result and then the operands. A view costs nothing until it is read."""
    if operator.role in _VIEWS:
        return []
    if operator.role is Role.UPDATE:
        from foretell.ops.core.indexing import VIEW

        return [VIEW.rule(operands[0], *operands[2:])]
    if native.is_update(operator):
        return values[2:]
    return values[:1] if native.only_indexes(operator) else values


def _flops(operator: Operator, operands: Sequence[Info]) -> float:
    if operator.role is Role.ELEMENTWISE and operands[-1].dtype:
        from foretell.kernels.loops.functions import element_flops

        return element_flops(operator.function, operands[-1].dtype)
    return operator.fusion.flops if isinstance(operator.fusion, Cell) else 1


def _fewest_cells(array: Info) -> int:
    return array.rows.low * array.cols.low


def _multiplications(operator: Operator, result: Info, operands: Sequence[Info]) -> int | None:
    """None if it is no product."""
    if operator.role is Role.MATMUL:
        return _fewest_cells(result) * (operands[0].dims or (ONE,))[-1].low
    if not (isinstance(operator.fusion, Product) or operator.name == "<gram>"):
        return None
    # For m x k by k x n, however transposed, this is the square of m k n.
    return math.isqrt(math.prod(map(_fewest_cells, (result, operands[0], operands[-1]))))
