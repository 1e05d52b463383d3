"""Python's operators and conversions, on stand-ins."""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Callable, Sequence
from types import FunctionType, MemberDescriptorType
from typing import Any

import numpy as np

from foretell.frontends.arrays.evaluation import is_computable
from foretell.frontends.arrays.graph import Graph
from foretell.frontends.python.stand_ins import (
    Call,
    TracedArray,
    TracedNumber,
    TracedObject,
    Unknown,
    enter_context,
    exit_context,
    record_of,
    records_in,
)
from foretell.frontends.python.steps import shorthands
from foretell.frontends.python.steps.array_steps import described, record_step, source_of, subscript
from foretell.frontends.python.trace import NEEDS_A_VALUE, NOT_KNOWN, Trace, is_number

_TO_TEXT = (str, repr, format)
_TO_NUMBER = (bool, int, float, complex, operator.index, hash, operator.contains)
_CONVERSIONS = (*_TO_NUMBER, len, iter)
"""Conversions from which Python requires a real result."""
_ROUNDINGS = (round, math.floor, math.ceil, math.trunc)


def operate(trace: Trace, operation: Callable[..., Any], *operands: Any) -> Any:
    first, kinds = record_of(operands[0]), {type(x) for x in records_in(operands)}
    if operation in (setattr, delattr):
        return _assign(trace, first, *operands[1:])
    if operation in _TO_TEXT and type(getattr(first, "value", None)) is type:
        return operation(first.value, *operands[1:])  # NumPy asks, in `dtype == float`
    if operation in _TO_TEXT and type(first) is not TracedNumber:
        trace.give_up("it formats a value as text", operands, takes_time=False)
        return ""
    if operation in (enter_context, exit_context):
        trace.give_up("it enters a context", takes_time=False)
        return trace.unknown() if operation is enter_context else None
    if type(first) is Unknown and operation in _CONVERSIONS:
        trace.stop(NOT_KNOWN)
    if type(first) is TracedObject and operation in _CONVERSIONS:
        return _converted_object(trace, operation, first)
    if type(first) is TracedArray and operation in (*_CONVERSIONS, *_ROUNDINGS):
        return _converted_array(trace, operation, first, operands)
    if type(first) is TracedArray and operation is operator.getitem:
        return subscript(trace, first, *operands)
    is_object = type(first) is TracedObject and operation is operator.getitem
    if is_object and shorthands.is_subscripted(first.value):
        return shorthands.subscript(trace, first, operands[1])
    if operation is operator.setitem and _is_view_at(*operands):  # the end of `x[key] += y`
        return None
    if kinds == {TracedNumber}:
        return on_numbers(trace, operation, operands, as_it_is=operation in _TO_NUMBER)
    if kinds == {TracedObject} and operation in (operator.eq, operator.ne):
        return _compared(trace, operation, operands)
    if kinds.isdisjoint((TracedArray, Unknown)):
        objects = [x.value for x in records_in(operands) if type(x) is TracedObject]
        if operation is not operator.or_ or any(type(x) is not type for x in objects):
            return trace.give_up(f"a plan cannot use {described(objects[0])}")
    return record_step(trace, Call(operation, operands, {}))


def _is_view_at(target: Any, key: Any, value: Any) -> bool:
    view = record_of(value)
    if type(view) is not TracedArray or view.origin is None or view.lazy._owner is None:
        return False
    (function, args, _), _ = view.origin
    return function is operator.getitem and args[0] is target and args[1] is key


def on_numbers(
    trace: Trace, function: Callable[..., Any], operands: Sequence[Any], *, as_it_is: bool = False
) -> Any:
    """Arithmetic on varying numbers, which the generated code repeats in each call. Unless the
    result may vary too, a guard requires it to stay the same, as for `if rate > 0`."""
    trace.count_step()
    records = [*map(record_of, operands)]
    pairs = [*zip(operands, records, strict=True)]
    if not all(record or is_number(x) or type(x) is bool for x, record in pairs):
        return function(*[trace.pinned(record) if record else x for x, record in pairs])
    result = function(*[record.value if record else x for x, record in pairs])
    arguments = source_of(trace, tuple(operands))
    variable = trace.guards.compute(f"{trace.guards.constant(function)}{arguments}")
    if is_number(result) and not as_it_is:
        return trace.number(result, variable)
    trace.guards.miss_if(f"repr({variable}) != {trace.guards.constant(repr(result))}")
    return result


def _assign(trace: Trace, target: Any, name: str, *value: Any) -> None:
    is_new = type(target) is TracedObject and target.variable is None
    kind: Any = type(target.value) if is_new else None
    is_own = is_new and bool(value) and kind.__setattr__ is object.__setattr__
    member = inspect.getattr_static(kind, name, None)
    is_own = is_own and (type(member) is MemberDescriptorType or not hasattr(member, "__set__"))
    if type(target) is TracedArray:
        trace.stop(f"it assigns .{name} of an array")
    if not is_own:
        trace.give_up(f"it assigns the attribute {name}", value, takes_time=False)
    if type(target) is TracedObject and value:
        target.attributes[name] = value[0]


def _converted_array(
    trace: Trace, operation: Callable[..., Any], array: TracedArray, operands: Sequence[Any]
) -> Any:
    shape = array.lazy._term.shape
    if operation in (len, iter) and shape and shape[0] is not None:
        if operation is len and not hasattr(array.kind, "tocsr"):  # SciPy raises an error
            return shape[0]
        if operation is iter:
            return (operands[0][at] for at in range(shape[0]))
    graph = Graph([array.lazy._foretell_term.node])
    is_constant = is_computable(graph) and not trace.unsettled.intersection(graph.order)
    if is_constant and not (shape or array.kinds or trace.controls or trace.regions):
        return operation(array.lazy.compute(), *operands[1:])
    if operation in _ROUNDINGS and not shape and len(operands) == 1:
        return record_step(trace, Call(operation, operands, {}))
    if operation in _ROUNDINGS:
        return trace.give_up(NEEDS_A_VALUE, operands, takes_time=False)
    trace.give_up(NEEDS_A_VALUE, operands)
    return trace.stop(NEEDS_A_VALUE)


def _converted_object(trace: Trace, operation: Callable[..., Any], target: TracedObject) -> Any:
    value, kind = target.value, type(target.value)
    if operation is bool and not (hasattr(kind, "__bool__") or hasattr(kind, "__len__")):
        return True
    if operation is hash and target.is_constant:
        return hash(value)
    if operation is len and kind in (np.ndarray, list, tuple, dict):
        return trace.admit(len(value), trace.guards.read(f"len({target.variable})")).__index__()
    return trace.stop(f"a plan cannot use {described(value)}")


def _compared(trace: Trace, operation: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """Compares classes, functions, members of enums and objects with no equality of their own."""
    records = [*map(record_of, operands)]
    values = [
        x if record is None else record.value for x, record in zip(operands, records, strict=True)
    ]
    for record in filter(None, records):
        equality: Any = type(record.value).__eq__
        is_known = record.is_constant and type(equality) is not FunctionType
        if not (is_known or equality is object.__eq__):
            return trace.give_up(f"a plan cannot use {described(record.value)}", operands)
        trace.compares_identity |= not record.is_constant
    return operation(*values)
