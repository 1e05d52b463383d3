"""Estimates one NumPy call, from the cost rules of the operators that it translates to.

The rules know only shapes and dtypes. This module adds the cost of strides, by finding the inner
loops ("lines") that NumPy's iterator would run.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import NamedTuple

from foretell.cost.estimates import Estimate, operator_estimate
from foretell.cost.machine import Machine
from foretell.forecast.plain_numpy import calls_of, one_call
from foretell.ir.info import CACHE_LINE_BYTES, Info, array_info, constant
from foretell.ops.core.conversions import CAST
from foretell.ops.core.family import line_steps
from foretell.ops.operator import Operator
from foretell.ops.roles import Role
from foretell.ops.work import Pace

_STEPS_WITHOUT_VECTORS, _STEPS_ACROSS_CACHE_LINES = 1, 4
"""The extra cost for each element of a strided operand, and of one that is read across its rows."""
_IN_LINES = (Role.ELEMENTWISE, Role.CAST, Role.UPDATE)
_ON_WHOLE_COPIES = (Role.MATMUL, Role.BY_MATRIX)
"""These roles convert a whole operand at once, whereas a ufunc converts it in buffered pieces."""


class NumpyStep(NamedTuple):
    operator: Operator
    result: Info
    operands: Sequence[Info]

    @property
    def elements(self) -> int:
        """The number of elements in the largest array that the step goes through."""
        operands = self.operands[self.operator.role is Role.GATHER :]
        values = (self.result, *(self.result.items or ()), *operands)
        return max(x.elements for x in values if x.is_array)


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements, not bytes."""
    element_bytes: int


def copying(shape: Sequence[int], dtype: str, *, reads: bool) -> NumpyStep:
    result = array_info(shape, dtype, packed=True)
    return NumpyStep(CAST, result, [result if reads else array_info((), dtype), constant(dtype)])


def numpy_estimate(
    machine: Machine,
    steps: Sequence[NumpyStep],
    main: NumpyStep | None,
    layouts: Sequence[Layout],
    *,
    in_place: bool,
) -> Estimate:
    """`layouts` describes the call's arrays, and `main` is the step that does most of its work."""
    if main is None:
        return Estimate(calls_of(Role.VIEW, constant(0), ()) * machine.matrix_call_seconds)
    role = main.operator.role
    seconds = calls_of(role, main.result, main.operands) * machine.matrix_call_seconds
    scratch, parts = 0.0, []
    for step in steps:
        is_conversion = step is not main and step.operator.role is Role.CAST
        is_buffered = is_conversion and role not in _ON_WHOLE_COPIES
        operator, result, operands = _as_one_line(step)
        instant = one_call(machine, operator.role, result, operands)
        parts.append(
            part := operator_estimate(instant, operator, result, operands, in_place or is_buffered)
        )
        seconds += part.seconds - part.memory_seconds * is_buffered
        scratch += part.scratch + result.bytes * (is_conversion and not is_buffered)
    if role in _IN_LINES and layouts:
        seconds += _for_strides(machine, layouts)
    return Estimate(
        seconds,
        scratch,
        kept=max(x.kept for x in parts),
        flops=sum(x.flops for x in parts),
        traffic=sum(x.traffic for x in parts),
    )


def _as_one_line(step: NumpyStep) -> NumpyStep:
    """Flattens the operands, so that the cost rule adds nothing for inner loops. A broadcast
    operand stays in the cache."""
    role = step.operator.role
    if role not in (Role.ELEMENTWISE, Role.CAST):
        is_packed = role is not Role.SCAN  # foretell's packed scans are faster than NumPy's
        return step._replace(
            operands=[x._replace(packed=is_packed) if x.is_array else x for x in step.operands]
        )
    elements = step.result.elements
    result, *operands = (
        array_info([elements if x.elements == elements else 1], x.dtype, packed=True)
        if x.is_array
        else x
        for x in (step.result, *step.operands)
    )
    return NumpyStep(step.operator, result, operands)


def _for_strides(machine: Machine, layouts: Sequence[Layout]) -> float:
    """The extra seconds that strides cost. NumPy iterates in the memory order of the largest
    operand."""
    rank = max(len(x.shape) for x in layouts)
    shapes = [(1,) * (rank - len(x.shape)) + x.shape for x in layouts]
    strides = [
        [
            abs(x) * (n > 1)
            for x, n in zip((0,) * (rank - len(y.shape)) + y.strides, shape, strict=True)
        ]
        for y, shape in zip(layouts, shapes, strict=True)
    ]
    lengths = [max(x) for x in zip(*shapes, strict=True)]
    leading = max(strides, key=lambda x: all(y or n == 1 for y, n in zip(x, lengths, strict=True)))
    axes = [at for at in reversed(range(rank)) if lengths[at] > 1]
    if not axes:
        return 0.0
    axes.sort(key=lambda at: leading[at] if all(leading[x] for x in axes) else 0)
    elements, line = prod(lengths), lengths[axes[0]]
    for inner, outer in pairwise(axes):
        if any(x[outer] != x[inner] * lengths[inner] for x in strides):
            break
        line *= lengths[outer]
    in_lines = array_info([elements // line, line], "float64")
    steps, traffic = line_steps(in_lines, [in_lines]), 0.0
    for layout, each in zip(layouts, strides, strict=True):
        step_bytes = each[axes[0]] * layout.element_bytes
        if any(0 < x < each[axes[0]] for x in each) and step_bytes >= CACHE_LINE_BYTES:
            steps += _STEPS_ACROSS_CACHE_LINES * elements
        elif each[axes[0]] > 1:
            steps += _STEPS_WITHOUT_VECTORS * elements
            traffic += prod(layout.shape) * (
                min(step_bytes, CACHE_LINE_BYTES) - layout.element_bytes
            )
    return steps / machine.rate(Pace.VECTOR) + traffic / machine.bandwidth(traffic, threaded=False)
