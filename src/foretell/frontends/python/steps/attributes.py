"""Reads attributes for a traced function, where that runs no code which the trace cannot see."""

from __future__ import annotations

import inspect
from enum import Enum
from functools import partial
from math import prod
from types import (
    FunctionType,
    MemberDescriptorType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from foretell.frontends.arrays.array import Array
from foretell.frontends.arrays.methods import SPARSE_UFUNC_METHODS
from foretell.frontends.arrays.terms import INT, Term
from foretell.frontends.python import numbers
from foretell.frontends.python.capture import mixed_classes
from foretell.frontends.python.capture.lists import GrowingList
from foretell.frontends.python.source.bytecode import bypasses_stand_ins
from foretell.frontends.python.stand_ins import (
    Call,
    StandIn,
    TracedArray,
    TracedNumber,
    TracedObject,
    Wrapper,
    record_of,
)
from foretell.frontends.python.steps.array_steps import Method, Property, described, record_step
from foretell.frontends.python.trace import NEEDS_A_VALUE, Trace, is_from_a_library

_ABSENT = object()
_PLAIN_LOOKUPS: list[Any] = [
    x.__getattribute__ for x in (object, type, ModuleType, SimpleNamespace, tuple)
]
_PLAIN_DESCRIPTORS = (FunctionType, staticmethod, classmethod, MemberDescriptorType)
_NAMED_TUPLE_FIELD = type(Call.args)
_DESCRIPTIONS = ("shape", "ndim", "size", "dtype", "itemsize", "nbytes")


def attribute(trace: Trace, target: StandIn, name: str) -> Any:
    record = record_of(target)
    if type(record) is TracedArray:
        return _of_array(trace, target, record, name)
    if type(record) is TracedNumber:
        return getattr(trace.pinned(record), name)
    if type(record) is TracedObject:
        return _of_object(trace, target, record, name)
    return trace.unknown()


def _of_array(trace: Trace, target: StandIn, array: TracedArray, name: str) -> Any:
    lazy, is_sparse = array.lazy, hasattr(array.kind, "tocsr")
    if name.startswith("__array"):
        trace.give_up(NEEDS_A_VALUE, target)
        trace.stop(NEEDS_A_VALUE)
    if name in ("real", "imag") and array.kind in numbers.PYTHON_KINDS and not array.kinds:
        return record_step(trace, Call(getattr(numbers, name), (target,), {}))
    if len(mixed_classes.classes_of(array)) > 1:
        trace.stop(mixed_classes.DEPENDS_ON_THE_PATH)
    if array.kind in numbers.PYTHON_KINDS and hasattr(array.kind, name):
        return trace.give_up(NEEDS_A_VALUE, target, takes_time=False)
    if not hasattr(array.kind, name):
        if is_sparse or hasattr(Array, name):  # such as a sparse .data, or .compute
            return trace.give_up(f"foretell does not support .{name} here", target)
        raise AttributeError(f"{array.kind.__name__!r} object has no attribute {name!r}")
    if name in ("shape", "size", "nbytes") and not (is_sparse and name != "shape"):
        term = lazy._foretell_term
        shape = tuple(
            trace.traced(Array(Term(term.length(at), (), INT, weak=True)), int) if x is None else x
            for at, x in enumerate(term.shape)
        )
        sides: Any = shape
        return (
            shape if name == "shape" else prod(sides) * (lazy.itemsize if name == "nbytes" else 1)
        )
    if name in ("ndim", "dtype", "itemsize"):
        return getattr(lazy, name)
    if name in ("item", "tolist"):
        return partial(_item, trace, target)
    member = getattr(Array, name, None)
    if isinstance(member, property) and name not in _DESCRIPTIONS:
        return record_step(trace, Call(Property(name), (target,), {}))
    if (callable(member) and not bypasses_stand_ins(name)) or (
        is_sparse and name in SPARSE_UFUNC_METHODS
    ):
        return lambda *args, **kwargs: record_step(
            trace, Call(Method(name), (target, *args), kwargs)
        )
    return trace.give_up(f"foretell does not support .{name}", target)


def _item(trace: Trace, value: StandIn, *indices: Any) -> Any:
    if indices or record_of(value).kind is np.ndarray:
        return trace.give_up(NEEDS_A_VALUE, value)
    return record_step(trace, Call(numbers.item, (value,), {}))


def _of_object(trace: Trace, target: StandIn, record: TracedObject, name: str) -> Any:
    value, kind, guards = record.value, type(record.value), trace.guards
    if name in record.attributes:
        return record.attributes[name]
    if name.startswith("__array") or name == "__numpy_dtype__":  # NumPy asks, in `dtype == float`
        if isinstance(value, type):
            raise AttributeError(name)
        trace.stop(f"a plan cannot use {described(value)}")
    if isinstance(value, GrowingList):
        return value.append if name == "append" else trace.stop(NEEDS_A_VALUE)
    if record.variable is None:
        return _of_new_instance(trace, target, kind, name)
    if not _is_safe_to_read(value, name):
        found = inspect.getattr_static(kind, name, None)
        if type(found) is property and not isinstance(value, type) and not is_from_a_library(kind):
            owner = guards.constant(kind)
            return trace.admit(found.fget, guards.attribute(guards.attribute(owner, name), "fget"))(
                target
            )
        return trace.give_up(f"a plan cannot read .{name} of {described(value)}")
    if (found := getattr(value, name, _ABSENT)) is _ABSENT:
        guards.miss_if(f"hasattr({record.variable}, {name!r})")
        raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}")
    label = name if kind is ModuleType else f"{trace.labels.get(record.variable, 'self')}.{name}"
    return trace.admit(found, guards.attribute(record.variable, name), label)


def _is_safe_to_read(value: Any, name: str) -> bool:
    kind = type(value)
    if kind is ModuleType and value.__name__.partition(".")[0] in ("numpy", "scipy", "foretell"):
        return True  # they import their submodules at first use
    if kind in (np.ufunc, np.random.Generator, np.random.RandomState) or name == "__name__":
        return True
    if issubclass(kind, np.ndarray):
        return kind is np.ndarray and name in _DESCRIPTIONS
    if isinstance(value, Enum) and name in ("name", "value"):
        return True
    if isinstance(value, type) and issubclass(value, Enum):
        return name in value.__members__
    if kind is super:
        return type(getattr(super(value.__thisclass__, value.__self_class__), name)) is FunctionType
    if kind.__getattribute__ not in _PLAIN_LOOKUPS:
        return False
    found = inspect.getattr_static(value, name, _ABSENT)
    if found is _ABSENT:
        return not hasattr(value if kind is ModuleType else kind, "__getattr__")
    return _is_plain_member(found) or found is not inspect.getattr_static(
        value if isinstance(value, type) else kind, name, None
    )


def _is_plain_member(member: Any) -> bool:
    kind = type(member)
    is_known = kind is _NAMED_TUPLE_FIELD or isinstance(member, Wrapper)
    return not hasattr(kind, "__get__") or kind in _PLAIN_DESCRIPTORS or is_known


def _of_new_instance(trace: Trace, target: StandIn, kind: type, name: str) -> Any:
    found = inspect.getattr_static(kind, name, _ABSENT)
    if type(found) is FunctionType or isinstance(found, Wrapper):
        return partial(getattr(trace.constant(kind), name), target)
    if type(found) is property:
        member = trace.guards.attribute(trace.guards.constant(kind), name)
        return trace.admit(found.fget, trace.guards.attribute(member, "fget"))(target)
    if found is _ABSENT or type(found) is MemberDescriptorType:
        return trace.give_up(f"the attribute {name} has not been set")
    if not _is_plain_member(found):
        return trace.give_up(f"a plan cannot read .{name} of {kind.__name__}")
    return getattr(trace.constant(kind), name)
