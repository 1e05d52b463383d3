"""The partition rule of each role: how work on arrays splits along their first axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from foretell.ir.info import Info
from foretell.ops.core import keys
from foretell.ops.core.elementwise import FUNCTIONS, UFUNCS
from foretell.ops.core.family import axes_in, dims_of
from foretell.ops.core.indexing import VIEW
from foretell.ops.operator import Operator
from foretell.ops.partition import STACK, Partition
from foretell.ops.roles import Role
from foretell.ops.values import ArrayValue, Value
from foretell.support.lazy import np


class _OperatorCall(NamedTuple):
    operator: Operator
    operands: Sequence[Info]
    results: Sequence[Info]

    @property
    def first_only(self) -> tuple[bool, ...]:
        return (True, *[False] * (len(self.operands) - 1))

    def stacking(self, split: Sequence[bool], *, may_fail: bool = False) -> Partition | None:
        combine = (STACK,) * len(self.results)
        return Partition(tuple(split), combine, may_fail=may_fail) if any(split) else None


def partition_by_role(
    operator: Operator, operands: Sequence[Info], results: Sequence[Info]
) -> Partition | None:
    rule = _RULES.get(operator.role)
    return rule(_OperatorCall(operator, operands, results)) if rule else None


@cache
def may_regroup(function: str, dtype: str) -> bool:
    """Whether a reduction may be computed by blocks. A product of floats may not, as one block's
    product can overflow where the running product does not."""
    ufunc = FUNCTIONS[function].ufunc
    try:  # NumPy takes several axes only where the order does not matter
        ufunc.reduce(np.ones((1, 1), dtype), (0, 1), dtype)
    except (ValueError, TypeError):
        return False
    return not (ufunc is np.multiply and np.dtype(dtype).kind in "fc")


def spanning(operands: Sequence[Info], whole: Info) -> list[bool]:
    """For each operand, whether it spans the first axis of `whole` without broadcasting."""
    dims = dims_of(whole)
    return [bool(x.dims) and len(dims_of(x)) == len(dims) and x.rows == dims[0] for x in operands]


def _elementwise(step: _OperatorCall) -> Partition | None:
    return step.stacking(spanning(step.operands, step.results[0]))


def _conversion(step: _OperatorCall) -> Partition | None:
    given, result = step.operands[0], step.results[0]
    if not (given.has_elements and result.has_elements and given.rows == result.rows):
        return None
    return step.stacking(step.first_only, may_fail=given.dtype in ("int64", "uint64"))


def _reduce(step: _OperatorCall) -> Partition | None:
    _, function, axes, dtype, _ = (x.value for x in step.operands)
    if 0 not in axes_in(axes):
        return step.stacking(step.first_only)
    if not may_regroup(function, dtype):
        return None
    return Partition(step.first_only, (UFUNCS[function].name,))


def _along_another_axis(place: int, *, may_fail: bool = False) -> _Rule:
    """`place` is the position of the axis among the operands."""

    def rule(step: _OperatorCall) -> Partition | None:
        is_another = step.operands[place].value > 0
        return step.stacking(step.first_only, may_fail=may_fail) if is_another else None

    return rule


def _along_other_axes(step: _OperatorCall) -> Partition | None:
    return None if 0 in axes_in(step.operands[1].value) else step.stacking(step.first_only)


def _concatenate(step: _OperatorCall) -> Partition | None:
    return step.stacking([x.is_array for x in step.operands]) if step.operands[0].value else None


def _matmul(step: _OperatorCall) -> Partition | None:
    is_stack = len(dims_of(step.results[0])) > 2
    return _elementwise(step) if is_stack else step.stacking(step.first_only)


def _by_matrix(step: _OperatorCall) -> Partition | None:
    arrays = [x for x in step.operands if x.is_array]
    stack = max(arrays, key=lambda x: (len(dims_of(x)), x.max_rows))
    if len(dims_of(stack)) <= 2 or any(not x.dims or x.rows != stack.rows for x in step.results):
        return None
    return step.stacking(spanning(step.operands, stack), may_fail=True)


def _transpose(step: _OperatorCall) -> Partition | None:
    keeps_first = axes_in(step.operands[1].value)[:1] == (0,)
    return step.stacking(step.first_only) if keeps_first else None


def _broadcast(step: _OperatorCall) -> Partition | None:
    def block(rows: range, _: int, array: Value, __: int, *lengths: int) -> Value:
        return step.operator.kernel(array, len(rows), *lengths)

    if step.results[0].lengths is None:
        return None
    return Partition(tuple(spanning(step.operands, step.results[0])), block_kernel=block)


def _positions(_: _OperatorCall) -> Partition:
    def block(rows: range, *_: Value) -> Value:
        return ArrayValue(np.arange(rows.start, rows.stop, dtype=np.int64))

    return Partition((False,), block_kernel=block)


def _keeps_first_axis(pattern: str) -> bool:
    """Whether a key selects the whole first axis, and leaves it first."""
    return pattern.lstrip(keys.GAP)[:1] in ("", keys.WHOLE_AXIS) and not keys.are_apart(pattern)


def _masks_first_axis(pattern: str, entries: Sequence[Info]) -> bool:
    arrays = [x for x in entries if x.is_array]
    return pattern.startswith(keys.MASK) and len(arrays) == 1 and bool(arrays[0].dims)


def _select(step: _OperatorCall) -> Partition | None:
    _, pattern, *entries = step.operands
    are_arrays = [x.is_array for x in entries]
    has_positions = keys.POSITIONS in pattern.value
    if _keeps_first_axis(pattern.value):
        return step.stacking(step.first_only, may_fail=has_positions)
    if _masks_first_axis(pattern.value, entries):
        return step.stacking([True, False, *are_arrays])
    if not pattern.value.startswith(keys.POSITIONS) or keys.MASK in pattern.value:
        return None
    # Each block of the positions looks into the whole array.
    widest = max((x for x in entries if x.is_array), key=lambda x: (len(dims_of(x)), x.max_rows))
    return step.stacking([False, False, *spanning(entries, widest)], may_fail=True)


def _assign(step: _OperatorCall) -> Partition | None:
    array, new, pattern, *entries = step.operands
    region = VIEW.rule(array, pattern, *entries)
    if _keeps_first_axis(pattern.value):
        split = [True, *spanning([new], region), *[False] * (1 + len(entries))]
        return step.stacking(split, may_fail=any(x.is_array for x in entries))
    is_same_for_all = len(dims_of(new)) < len(dims_of(region)) or new.rows.exact == 1
    if is_same_for_all and _masks_first_axis(pattern.value, entries):
        return step.stacking([True, False, False, *[x.is_array for x in entries]])
    return None


_Rule = Callable[[_OperatorCall], Partition | None]
_RULES: dict[Role | None, _Rule] = {
    Role.ELEMENTWISE: _elementwise,
    Role.CAST: _elementwise,
    Role.SAME: _elementwise,
    Role.CONVERSION: _conversion,
    Role.REDUCE: _reduce,
    Role.LOCATE: _along_another_axis(1),
    Role.SCAN: _along_another_axis(2),
    Role.CONCATENATE: _concatenate,
    Role.ALONG_AXIS: _along_another_axis(1, may_fail=True),
    Role.ALONG_AXES: _along_other_axes,
    Role.MATMUL: _matmul,
    Role.BY_MATRIX: _by_matrix,
    Role.TRANSPOSE: _transpose,
    Role.BROADCAST: _broadcast,
    Role.POSITIONS: _positions,
    Role.VIEW: _select,
    Role.GATHER: _select,
    Role.UPDATE: _assign,
    Role.SCATTER: _assign,
}
