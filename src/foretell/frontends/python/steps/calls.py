"""Calls from a traced function. Python functions are followed, with stand-ins for their globals."""

from __future__ import annotations

import builtins
import functools
import inspect
import math
import operator
import sys
import time
from abc import ABCMeta
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from foretell.frontends.arrays.positions import caller
from foretell.frontends.python import numbers
from foretell.frontends.python.capture import branches, mixed_classes
from foretell.frontends.python.capture.hooks import Hooks
from foretell.frontends.python.capture.lists import growing_list_in
from foretell.frontends.python.source.bytecode import bypasses_stand_ins, read_code
from foretell.frontends.python.source.control_flow import HOOKS, rewritten
from foretell.frontends.python.stand_ins import (
    Call,
    Simulated,
    StandIn,
    TracedArray,
    TracedNumber,
    TracedObject,
    Unknown,
    Wrapper,
    arrays_in,
    is_named_tuple,
    mapped,
    record_of,
    records_in,
)
from foretell.frontends.python.steps import classes, numpy_calls
from foretell.frontends.python.steps.array_steps import described, record_step
from foretell.frontends.python.steps.operators import on_numbers
from foretell.frontends.python.trace import (
    ITERATIONS_IN_A_STEP,
    NEEDS_A_VALUE,
    NOT_KNOWN,
    Trace,
    is_from_a_library,
    is_number,
    package_of,
)

_ON_NUMBERS = (bool, int, float, abs, round, min, max, pow)
_THROUGH_OPERATORS = (
    *_ON_NUMBERS, range, len, sum, zip, enumerate, reversed, sorted, map, filter, all, any, divmod,
    iter, next, slice, tuple, list, dict, set, frozenset, str, repr, format, complex, partial,
    functools.reduce, operator.itemgetter,
)  # fmt: skip
"""These use their arguments only through operators, which stand-ins see."""
_OPERATORS = frozenset(
    x for name in operator.__all__ if (x := vars(operator).get(f"__{name.strip('_')}__"))
)
_DEEPEST_RECURSION = 2
"""The limit on recursion through captured loops and branches, where a trace would never end."""
_MOST_RECURSIVE_CALLS = 64
_QUICK_PACKAGES = ("logging", "warnings", "time")


def call(trace: Trace, callee: StandIn, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    record = record_of(callee)
    if type(record) is Unknown:
        return trace.give_up("", (args, kwargs))
    if type(record) is not TracedObject:
        raise TypeError("an array or a number is not callable")
    function, kind, variable = record.value, type(record.value), str(record.variable)

    def member(name: str) -> Any:
        return trace.admit(getattr(function, name), trace.guards.attribute(variable, name))

    if kind is FunctionType and is_followed(function):
        return _followed(trace, function, variable, args, kwargs)
    if kind is MethodType and is_followed(function.__func__):
        return member("__func__")(member("__self__"), *args, **kwargs)
    if issubclass(kind, partial):
        return member("func")(*member("args"), *args, **{**member("keywords"), **kwargs})
    if issubclass(kind, Wrapper):
        return member("_function")(*args, **kwargs)
    if kind is BuiltinFunctionType and type(function.__self__) is np.ufunc:
        trace.guards.miss_if(f"{variable} != {trace.guards.constant(function)}")
        if numpy_calls.is_known(function.__self__):
            return record_step(trace, Call(function, args, kwargs))
    elif record.is_constant and numpy_calls.is_known(function):
        return numpy_calls.call_numpy(trace, Call(function, args, kwargs))
    elif record.is_constant and (handler := _handler_of(function)):
        return handler(trace, Call(function, args, kwargs))
    elif is_followed(inspect.getattr_static(kind, "__call__", None)):
        return trace.constant(kind).__call__(callee, *args, **kwargs)
    return trace.call_unknown(Call(function, args, kwargs))


def _followed(
    trace: Trace,
    function: FunctionType,
    variable: str,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> Any:
    trace.count_step()
    earlier = {depth for code, depth in trace.open_calls if code is function.__code__}
    if len(earlier | {len(trace.regions)}) > _DEEPEST_RECURSION:
        trace.stop("it calls itself in a loop, or under a condition on data")
    trace.recursive_calls += bool(earlier)
    if trace.recursive_calls > _MOST_RECURSIVE_CALLS:
        trace.stop("it calls itself many times", is_final=True)
    trace.open_calls.append((function.__code__, len(trace.regions)))
    try:
        return _with_stand_ins(trace, function, variable)(*args, **kwargs)
    finally:
        trace.open_calls.pop()


def is_followed(function: Any) -> bool:
    """Whether a trace follows a function: the user's own, not NumPy's or Python's."""
    if type(function) is not FunctionType:
        return isinstance(function, Wrapper)
    is_standard = function.__code__.co_filename.startswith(_STANDARD_LIBRARY)
    is_standard = is_standard and package_of(function) in sys.stdlib_module_names
    return not (is_standard or is_from_a_library(function))


_STANDARD_LIBRARY = (inspect.__file__.removesuffix("inspect.py"), "<frozen")


def is_installed(code: CodeType) -> bool:
    return "-packages" in code.co_filename


def name_of(function: Any) -> str:
    name = getattr(function, "__qualname__", None)
    return name if isinstance(name, str) else described(function)


def is_quick(function: Any) -> bool:
    """Whether a function's time is negligible beside array work."""
    home = function.__self__ if type(function) is BuiltinFunctionType else None
    module = home.__name__ if isinstance(home, ModuleType) else getattr(function, "__module__", "")
    is_record = hasattr(function, "__dataclass_fields__") or module == "types"
    is_known = str(module).partition(".")[0] in _QUICK_PACKAGES and function is not time.sleep
    return function is print or is_record or is_known


def _with_stand_ins(trace: Trace, function: FunctionType, variable: str) -> Callable[..., Any]:
    """A copy of the function, with stand-ins for everything that it can name."""
    guards, code, facts = trace.guards, function.__code__, read_code(function.__code__)
    guards.miss_if(f"{variable}.__code__ is not {guards.constant(code)}")
    for obstacle in facts.obstacles:
        trace.refuse(obstacle.reason, obstacle[:2])
    trace.compares_identity |= facts.compares_identity
    names: dict[str, Any] = {
        "__name__": function.__globals__.get("__name__"),
        "__builtins__": {"__import__": partial(_imported, trace)},
    }
    for name in facts.global_names:
        scope = guards.attribute(variable, "__globals__")
        if name in function.__globals__:
            value, source = function.__globals__[name], f"{scope}[{name!r}]"
        else:
            guards.miss_if(f"{name!r} in {scope}")
            if not hasattr(builtins, name):
                continue
            value, source = getattr(builtins, name), f"{guards.constant(vars(builtins))}[{name!r}]"
        names[name] = trace.admit(value, guards.read(source), name)
    cells = {}
    for at, (name, cell) in enumerate(
        zip(code.co_freevars, function.__closure__ or (), strict=True)
    ):
        if cell == CellType():
            trace.refuse(f"{name} has no value yet")
            cells[name] = CellType()
        else:
            source = guards.read(f"{variable}.__closure__[{at}].cell_contents")
            cells[name] = CellType(trace.admit(cell.cell_contents, source, name))
    rewrite = partial(rewritten, without_try=trace.hints.passes_over_try)
    if trace.hints.rewrites and (changed := rewrite(code, function.__globals__)):
        code, names[HOOKS] = changed.code, Hooks(trace, changed)
    closure = tuple([cells[name] for name in code.co_freevars])
    copy = FunctionType(code, names, function.__name__, None, closure)
    for name in ("__defaults__", "__kwdefaults__")[: 1 + bool(code.co_kwonlyargcount)]:
        setattr(copy, name, trace.admit(getattr(function, name), guards.attribute(variable, name)))
    return copy


def _imported(trace: Trace, name: str, _: Any, __: Any, names: Any, level: int) -> Any:
    is_harmless = name.partition(".")[0] in ("numpy", "scipy", "math", "foretell")
    if level or not (is_harmless or name in sys.modules):
        return trace.give_up(f"it imports {name}")
    return trace.constant(__import__(name, fromlist=names))


def _handler_of(function: Any) -> Callable[[Trace, Call], Any] | None:
    if function in _HANDLERS:
        return _HANDLERS[function]
    home = getattr(function, "__self__", None) if type(function) is BuiltinFunctionType else None
    is_iterator = isinstance(function, type) and function.__module__ == "itertools"
    if function in _THROUGH_OPERATORS or function in _OPERATORS or home is math or is_iterator:
        return _directly
    if type(function) is not type:
        return None
    if is_named_tuple(function):
        return _directly
    own_methods = {name for base in function.__mro__[:-1] for name in vars(base)}
    is_plain = own_methods.isdisjoint(("__new__", "__del__", "__getattribute__"))
    initializer = inspect.getattr_static(function, "__init__")
    is_frozen = getattr(getattr(function, "__dataclass_params__", None), "frozen", False)
    return _instance if is_plain and is_followed(initializer) and not is_frozen else None


def _directly(trace: Trace, call: Call) -> Any:
    function, args, kwargs = call
    kinds = {type(record_of(x)) for x in args if type(x) is StandIn}
    is_math = getattr(function, "__self__", None) is math and function is not math.prod
    if function is len and args and (growing := growing_list_in(args[0])) is not None:
        return growing.length()
    if function is len and kinds == {TracedArray} and record_of(args[0]).kind is np.ndarray:
        return args[0].shape[0] if args[0].ndim else len(np.empty(()))
    if (
        function in (min, max)
        and not kwargs
        and (extreme := _extreme(trace, function, args)) is not None
    ):
        return extreme
    if (is_math or function in (*_ON_NUMBERS, complex)) and not kwargs:
        if kinds == {TracedNumber}:
            return on_numbers(trace, function, args)
        is_of_scalars = TracedArray in kinds and all(map(_is_scalar, args))
        if is_of_scalars and numbers.form_of(function, [float] * len(args)):
            return record_step(trace, call)
        is_pair = function in (min, max) and len(args) > 1
        if kinds & {TracedArray, Unknown} and (is_math or is_pair or function in (int, float)):
            return trace.give_up(NEEDS_A_VALUE, args, takes_time=False)
    result = function(*args, **kwargs)
    if function is range:  # a refusal after a long loop would have Python run it twice
        trace.count_step(len(result) // ITERATIONS_IN_A_STEP)
    return result


def _is_scalar(value: Any) -> bool:
    record = record_of(value)
    if type(record) is TracedArray:
        return not record.lazy.ndim and record.kind is not np.ndarray
    return type(record) is TracedNumber or is_number(value) or type(value) is bool


def _extreme(trace: Trace, function: Any, args: Sequence[Any]) -> Any:
    """`min` or `max` of scalars that depend on data, or else None. The first of equals wins."""
    items = args[0] if len(args) == 1 and type(args[0]) in (list, tuple) else args
    if len(items) < 2 or not (all(map(_is_scalar, items)) and arrays_in(items)):
        return None

    def better(best: Any, other: Any) -> Any:
        wins = other > best if function is max else other < best
        return branches.chosen(trace, wins, lambda: other, lambda: best)

    return functools.reduce(better, items)


def _instance(trace: Trace, call: Call) -> Any:
    """A new instance that lives only in the trace, which is refused if it is returned."""
    kind: Any = call.function
    instance = StandIn(trace, TracedObject(object.__new__(kind), None))
    trace.constant(kind).__init__(instance, *call.args, **call.kwargs)
    return instance


def _class_of(trace: Trace, value: Any) -> type:
    record = record_of(value)
    if type(record) is Unknown:
        trace.stop(NOT_KNOWN)
    if type(record) is TracedArray:
        if len(mixed_classes.classes_of(record)) > 1:
            trace.stop(mixed_classes.DEPENDS_ON_THE_PATH)
        return record.kind
    found = value if record is None else record.value
    return found.kind if isinstance(found, Simulated) else type(found)


def _type(trace: Trace, call: Call) -> Any:
    if len(call.args) != 1:
        return trace.give_up("it defines a class")
    kind = _class_of(trace, call.args[0])
    return trace.constant(kind)


def _isinstance(trace: Trace, call: Call) -> Any:
    value, wanted = call.args
    kind = _class_of(trace, value) if call.function is isinstance else classes.sample(value)
    records = records_in(wanted)
    is_plain = all(type(x) is TracedObject and type(x.value) in (type, ABCMeta) for x in records)
    if not is_plain or any(getattr(x.value, "_is_protocol", False) for x in records):
        return trace.give_up(f"a plan cannot include this {call.function.__name__}")
    return issubclass(kind, mapped(classes.sample, wanted))


def _callable(trace: Trace, call: Call) -> bool:
    return any("__call__" in vars(x) for x in _class_of(trace, *call.args).__mro__)


def _attribute_by_name(trace: Trace, call: Call) -> Any:
    value, name = call.args[:2]
    record = record_of(value)
    if call.function is hasattr and type(record) in (TracedArray, TracedNumber):
        return hasattr(classes.sample(value), name)
    if bypasses_stand_ins(name) or type(record) is Unknown:
        return trace.give_up(f"it uses .{name}")
    return call.function(*call.args)


def _super(trace: Trace, call: Call) -> Any:
    frame = caller()
    names = ("__class__", *frame.f_code.co_varnames[:1])
    kind, instance = map(record_of, call.args or [frame.f_locals.get(x) for x in names])
    if type(instance) is not TracedObject or instance.variable is None or instance.attributes:
        return trace.give_up("a plan cannot include this super()")
    variable = trace.guards.read(f"super({kind.variable}, {instance.variable})")
    return trace.admit(super(kind.value, instance.value), variable)


_HANDLERS: dict[Any, Callable[[Trace, Call], Any]] = {
    type: _type,
    isinstance: _isinstance,
    issubclass: _isinstance,
    callable: _callable,
    getattr: _attribute_by_name,
    hasattr: _attribute_by_name,
    super: _super,
}
