"""What an operator costs inside a native loop, and whether it can run there."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from foretell.cost.estimates import operator_estimate
from foretell.cost.machine import Machine
from foretell.ir.info import ElementType, Info, Kind
from foretell.ir.sizes import ONE
from foretell.ops.fusion_roles import Elementwise, Product
from foretell.ops.operator import Operator
from foretell.ops.roles import Role
from foretell.runtime import native_loops as native

COMPILE_SECONDS = 0.02
"""The time to compile the smallest loop, including loading the code generator."""
_SCALAR_SECONDS = 5e-10
_SCALAR_COMPILE_SECONDS = 2e-4
_MATRIX_SECONDS = 2e-9
_MATRIX_COMPILE_SECONDS = 1.5e-3
_COMPILE_SECONDS_PER_FLOP = 1e-4
_SPEED_OF_THE_NEAREST_CACHE = 3
_BYTES_OF_THE_NEAREST_CACHE = 2**19
_FLOPS_TO_PICK = 50
_FLOPS_TO_REDUCE = 3
_FLOPS_TO_END_A_REDUCTION = 60
_CALLS_TO_CALL_BACK = 12
_STEPS_IN_A_NEST = 4
_LEAST_PART_SECONDS = native.LEAST_SHARED_SECONDS / 2
_MOST_SHARE_OF_THE_BUDGET = 1 / 16
_FREE = (Role.CONVERSION, Role.TRANSPOSE, Role.BROADCAST, Role.RESHAPE, Role.SAME)
_PICKING = (Role.GATHER, Role.SCATTER)
_KINDS = (Kind.SCALAR, Kind.MATRIX, Kind.ARRAY, Kind.NOTHING, Kind.UNKNOWN)
_VIEWS = (Role.VIEW, Role.TRANSPOSE, Role.BROADCAST, Role.RESHAPE, Role.SAME)


class NativeCost(NamedTuple):
    seconds: float
    compile_seconds: float
    threaded_seconds: float
    """What its work would take in a fused kernel or in BLAS, on all threads."""
    calls_back: bool = False


def native_cost(
    machine: Machine, operator: Operator, result: Info, operands: Sequence[Info]
) -> NativeCost | None:
    """None if native code cannot run the operator. An unbounded size is assumed to be small."""
    if operator.name == native.RECORDING:
        seconds = _SCALAR_SECONDS * len(operands)
        return NativeCost(seconds, _SCALAR_COMPILE_SECONDS * len(operands), seconds)
    own = _own_cost(machine, operator, result, operands)
    return own or _cost_of_a_call(machine, operator, result, operands)


def _cost_of_a_call(
    machine: Machine, operator: Operator, result: Info, operands: Sequence[Info]
) -> NativeCost | None:
    """The cost of calling the operator's reference kernel, and of copying its results."""
    results = result.items or (result,)
    arrays = [*results, *[x for x in operands if not (x.is_scalar or x.is_absent)]]
    if not native.may_be_called(operator) or not all(_can_be_passed(machine, x) for x in arrays):
        return None
    alone = operator_estimate(machine, operator, result, operands).seconds
    copying = 2 * result.bytes / machine.bandwidth(2 * result.bytes, threaded=False)
    seconds = alone + copying + _CALLS_TO_CALL_BACK * machine.matrix_call_seconds
    threaded = alone * _share_if_fused(operator, operands)
    return NativeCost(seconds, _MATRIX_COMPILE_SECONDS, threaded, calls_back=True)


def _can_be_passed(machine: Machine, value: Info) -> bool:
    is_sized = (value.dims is not None and value.is_bounded) or (value.is_matrix and value.shape)
    is_sized = bool(is_sized) and value.dtype != "float16" and not value.sparse
    return is_sized and value.elements <= _most_elements(machine, value)


def _share_if_fused(operator: Operator, operands: Sequence[Info]) -> float:
    """A kernel reads a large factor once for several products."""
    is_large = any(x.shape and x.bytes > 2 * _BYTES_OF_THE_NEAREST_CACHE for x in operands)
    return 1 / 2 if operator.role is Role.MATMUL and is_large else 1


def _own_cost(
    machine: Machine, operator: Operator, result: Info, operands: Sequence[Info]
) -> NativeCost | None:
    if not _is_known(operator, [result, *operands]):
        return None
    takes_text = native.is_in_the_core(operator) or operator.name in native.CHECKS
    values = [result, *[x for x in operands if not (takes_text and isinstance(x.value, str))]]
    if any(
        x.kind not in _KINDS or x.sparse or x.element_type is ElementType.STRING for x in values
    ):
        return None
    if any(x.dtype == "float16" for x in values):
        return None
    arrays = [x for x in _worked_on(operator, values, operands) if x.has_elements and x.dims != ()]
    flops = _flops(operator, operands)
    if not arrays:
        is_free = operator.role in _FREE or operator.name in native.LENGTHS
        each = _SCALAR_SECONDS if result.is_scalar else _SCALAR_SECONDS / 2
        seconds = each * flops * (not is_free) + _fetching(machine, operator, result, operands)
        return NativeCost(seconds, _SCALAR_COMPILE_SECONDS, seconds)
    if any(_fewest_elements(x) > _most_elements(machine, x) for x in arrays):
        return None

    work = max(map(_usual_elements, arrays)) * flops
    if products := _multiplications(operator, result, operands):
        if products.fewest > native.MOST_MULTIPLICATIONS:
            return None
        work, flops = products.usual, 20
    elif operator.name in native.SYSTEMS:
        rows, *others = operands[0].axes or (ONE, ONE)
        if rows.low > native.LARGEST_SYSTEM or len(others) != 1 or others[0].differs(rows):
            return None
        if operands[0].dtype.startswith("complex"):
            return None
        work, flops = 8 * rows.low**3 + 500 * rows.low, 100
    elif operator.name in native.SORTS:
        length = (operands[0].dims or (ONE,))[operands[1].value or 0].high
        is_plain = operator.name == "np.sort" or operands[3].value == "median"
        if length is None or length > native.LONGEST_SORT or not is_plain:
            return None
        work, flops = work * length * _FLOPS_TO_PICK * 2, 40
    elif operator.role in (Role.REDUCE, Role.LOCATE):
        work = work * _FLOPS_TO_REDUCE + _usual_elements(result) * _FLOPS_TO_END_A_REDUCTION
    elif operator.role in _PICKING or operator.name == native.COMBINING:
        work, flops = work * _FLOPS_TO_PICK, 40
    compiling = _MATRIX_COMPILE_SECONDS + _COMPILE_SECONDS_PER_FLOP * min(flops, 100)
    # Steps share nests, so each is charged for one array.
    traffic = max(_usual_elements(x) * x.element_bytes for x in arrays) * (1 + result.is_matrix)
    speed = _SPEED_OF_THE_NEAREST_CACHE if traffic < _BYTES_OF_THE_NEAREST_CACHE else 1
    moving = traffic / (machine.bandwidth(traffic, threaded=False) * speed)
    alone = max(work / machine.fused_rate, moving)
    shared = alone / max(1, min(machine.threads, alone * _STEPS_IN_A_NEST // _LEAST_PART_SECONDS))
    is_serial = (
        result.elements == 1 or operator.role in _PICKING or operator.name == native.COMBINING
    )
    fused = shared * _share_if_fused(operator, operands)
    return NativeCost(_MATRIX_SECONDS + (alone if is_serial else shared), compiling, fused)


def _most_elements(machine: Machine, value: Info) -> float:
    """The size limit. Larger values may do better in blocks, on the GPU or in row kernels."""
    if not value.is_array or machine.gpu or machine.cluster:
        return native.MOST_ELEMENTS
    return max(
        native.MOST_ELEMENTS, machine.budget() * _MOST_SHARE_OF_THE_BUDGET / value.element_bytes
    )


def _fetching(
    machine: Machine, operator: Operator, result: Info, operands: Sequence[Info]
) -> float:
    """The further seconds to read a view that runs across rows, or is a line of a large array."""
    if operator.role is not Role.VIEW or not result.dims:
        return 0.0
    elements, whole = _usual_elements(result), operands[0].bytes
    if str(operands[1].value).endswith("i"):
        return elements * _SCALAR_SECONDS / 2
    is_far = whole > machine.cache_bytes and len(result.dims) < len(operands[0].dims or ())
    return is_far * elements * result.element_bytes / machine.bandwidth(whole, threaded=False)


def _is_known(operator: Operator, values: Sequence[Info]) -> bool:
    listed = (
        native.CHECKS,
        native.SYSTEMS,
        native.LENGTHS,
        native.SORTS,
        native.OTHER_OPERATORS,
        [native.COMBINING],
    )
    if operator.fusion is not None or any(operator.name in names for names in listed):
        return True
    if operator.role is not None:
        return operator.role in native.ROLES
    if not any(x.is_matrix or x.kind is Kind.UNKNOWN for x in values[1:]):
        return False
    from foretell.ops.matrices.core_expansions import EXPANSIONS

    return operator.name in EXPANSIONS


def _worked_on(operator: Operator, values: list[Info], operands: Sequence[Info]) -> list[Info]:
    """`values` are the result and then the operands. A view costs nothing until it is read."""
    if operator.role in _VIEWS or operator.name in native.LENGTHS:
        return []
    if operator.role in (Role.UPDATE, Role.SCATTER):
        from foretell.ops.core.indexing import VIEW

        return [VIEW.rule(operands[0], *operands[2:])]
    if native.is_update(operator):
        return values[2:]
    return values[:1] if native.only_indexes(operator) else values


def _flops(operator: Operator, operands: Sequence[Info]) -> float:
    if operator.role is Role.ELEMENTWISE and operands[-1].dtype:
        from foretell.kernels.loops.functions import element_flops

        return element_flops(operator.function, operands[-1].dtype)
    return operator.fusion.flops if isinstance(operator.fusion, Elementwise) else 1


def _fewest_elements(array: Info) -> int:
    return array.rows.low * array.cols.low


def _usual_elements(value: Info) -> float:
    """A length that changes, as in a triangle, is taken to lie midway between its bounds."""
    if not value.is_array:
        return _fewest_elements(value)
    return math.prod((x.low + (x.high or x.low)) / 2 for x in value.dims or ())


class _Multiplications(NamedTuple):
    usual: float
    fewest: float
    """The fewest multiplications in one product of two matrices, neither of which is a vector."""


def _multiplications(
    operator: Operator, result: Info, operands: Sequence[Info]
) -> _Multiplications | None:
    """None if the operator is not a product."""
    if operator.role is Role.MATMUL and result.dims and operands[0].dims:
        depth, sides = operands[0].dims[-1], result.dims[-2:]
        fewest = 0 if ONE in (depth, *sides) else math.prod(x.low for x in (depth, *sides))
        return _Multiplications(
            _usual_elements(result) * (depth.low + (depth.high or 0)) / 2, fewest
        )
    if not (isinstance(operator.fusion, Product) or operator.name == "<gram>"):
        return None
    # For m x k by k x n, however transposed, this is the square of m k n.
    count = math.isqrt(math.prod(map(_fewest_elements, (result, operands[0], operands[-1]))))
    return _Multiplications(count, count)
