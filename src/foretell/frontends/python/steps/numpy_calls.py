"""Calls of NumPy's functions and of foretell's own, from a traced function."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from math import prod
from typing import Any

import numpy as np

from foretell.errors import UnsupportedError
from foretell.frontends.arrays import control, creation, layouts
from foretell.frontends.arrays.array import Array
from foretell.frontends.arrays.conversion import MOST_COPIED_ELEMENTS, term_of
from foretell.frontends.arrays.elementwise import cast
from foretell.frontends.arrays.protocols import call_function
from foretell.frontends.python.capture.lists import growing_list_in
from foretell.frontends.python.stand_ins import (
    Call,
    StandIn,
    TracedArray,
    TracedNumber,
    Unknown,
    arrays_in,
    leaves,
    mapped,
    record_of,
    records_in,
)
from foretell.frontends.python.steps import classes, shorthands
from foretell.frontends.python.steps.array_steps import Method, obstacle_in, record_step
from foretell.frontends.python.steps.operators import on_numbers
from foretell.frontends.python.trace import IMMUTABLE, NEEDS_A_VALUE, NOT_KNOWN, Trace, is_number

_MOST_ELEMENTS_MADE_AT_ONCE = 4096
_CREATING = (np.zeros, np.ones, np.empty, np.full, np.eye, np.identity, np.arange, np.linspace)
_CONVERTING = (np.array, np.asarray, np.asanyarray)
_DESCRIBING = (np.isscalar, np.iscomplexobj, np.isrealobj, np.ndim, np.result_type)
"""Functions whose answer depends only on classes and dtypes."""
_WITHOUT_EFFECTS = (
    *_CREATING, *_CONVERTING, *_DESCRIBING, np.dtype, np.finfo, np.iinfo, np.issubdtype,
    np.promote_types, np.broadcast_shapes, np.tri, np.triu_indices, np.tril_indices,
    np.diag_indices, np.hanning, np.hamming, np.blackman, np.bartlett, np.kaiser,
    np.ascontiguousarray, np.fft.fftfreq, np.fft.rfftfreq,
)  # fmt: skip
"""These compute a value and do nothing else, like the functions that NumPy dispatches."""
_TAKING_LISTS = (
    *_CONVERTING, np.sum, np.mean, np.std, np.var, np.min, np.max, np.argmin, np.argmax, np.median,
    np.cumsum, np.diff, np.sort, np.percentile, np.quantile,
)  # fmt: skip
_WRITING = (np.save, np.savez, np.savez_compressed, np.savetxt)
_PRINTING = (np.array2string, np.array_str, np.array_repr)
_CONTROL = (control.fori_loop, control.while_loop, control.cond)


def is_known(function: Any) -> bool:
    if any(function is x for x in shorthands.HANDLERS):
        return True
    if type(function) is np.ufunc:  # exclude a ufunc that wraps the user's Python
        homes = (np, sys.modules.get("scipy.special"))
        return any(getattr(home, function.__name__, None) is function for home in homes)
    if type(function) is type(np.sum):
        return function not in (*_WRITING, *_PRINTING)
    if isinstance(function, type) and function.__module__ == "numpy":
        return issubclass(function, np.number | np.bool_) or function in (
            *_WITHOUT_EFFECTS,
            np.errstate,
        )
    is_issparse = function is getattr(sys.modules.get("scipy.sparse"), "issparse", np)
    return is_issparse or any(
        function is x for x in (*_WITHOUT_EFFECTS, *_CONTROL, creation.asarray)
    )


def call_numpy(trace: Trace, call: Call) -> Any:
    if handler := shorthands.HANDLERS.get(call.function):
        return handler(trace, call)
    if call.args and (growing := growing_list_in(call.args[0])) is not None:
        return _of_a_list(trace, call, growing.as_array())
    function, args, kwargs = call
    operands = args, kwargs
    if function is np.errstate:
        if any(mode not in ("ignore", "warn") for mode in kwargs.values()):
            trace.refuse("floating-point errors are to be raised")
        return nullcontext()
    if function in (*_CONTROL, creation.asarray):
        return _of_foretell(trace, call)
    kinds = {type(x) for x in records_in(operands)}
    if Unknown not in kinds and (function in _DESCRIBING or function.__name__ == "issparse"):
        return _described(trace, call)
    if function in _CREATING and "like" in kwargs:
        call = call._replace(kwargs={k: x for k, x in kwargs.items() if k != "like"})
        kinds = {type(x) for x in records_in((args, call.kwargs))}
    is_elementwise = (type(function) is np.ufunc or isinstance(function, type)) and not kwargs
    if (
        kinds == {TracedNumber}
        and is_elementwise
        and all(type(x) is StandIn or is_number(x) for x in args)
    ):
        return on_numbers(trace, function, args)
    if kinds.isdisjoint((TracedArray, Unknown)):
        return _constant(trace, call)
    if isinstance(function, type):
        return record_step(trace, call, partial(_as_class, function))
    if function in (np.shape, np.size) and len(args) == 1 and type(args[0]) is StandIn:
        return getattr(args[0], function.__name__)
    if (
        function in _CONVERTING[1:]
        and args
        and getattr(record_of(args[0]), "kind", 0) is np.ndarray
    ):
        dtype = [*args[1:], *kwargs.values()]
        if set(kwargs) <= {"dtype"} and len(dtype) < 2:
            wanted = args[0].dtype if not dtype or dtype[0] is None else dtype[0]
            return record_step(trace, Call(Method("astype"), (args[0], wanted), {"copy": False}))
    is_dispatched = type(function) is type(np.sum) or function in _WITHOUT_EFFECTS
    result = record_step(trace, call, partial(_lazily, function) if is_dispatched else None)
    trace.terms_without_blas += trace.weight * _terms_without_blas(call)
    return result


def _terms_without_blas(call: Call) -> int:
    """The terms that NumPy multiplies without BLAS: in `einsum` unless optimized, and N-d `dot`."""
    function, args, kwargs = call
    shapes = [x.lazy._term.shape for x in arrays_in(args)]
    if function is np.dot and len(shapes) == 2 and all(shapes) and max(map(len, shapes)) > 2:
        return prod(x or 1 for x in (*shapes[0][:-1], *shapes[1]))
    if function is not np.einsum or kwargs.get("optimize") or type(args[0]) is not str:
        return 0
    lengths: dict[object, int | None] = {}
    for labels, shape in zip(
        args[0].replace(" ", "").split("->")[0].split(","), shapes, strict=False
    ):
        before, _, after = labels.partition("...")
        unnamed = range(len(before + after) - len(shape), 0)
        lengths.update(zip((*before, *unnamed, *after), shape, strict=False))
    return prod(x or 1 for x in lengths.values())


def _of_a_list(trace: Trace, call: Call, rows: Any) -> Any:
    """Calls a function on a growing list, passed as the array that NumPy would first make of it."""
    function, args, kwargs = call
    is_stacked = (function is np.stack and rows.ndim) or (function is np.vstack and rows.ndim == 2)
    if len(args) == 1 and not kwargs and is_stacked:
        return rows
    if not (type(function) is np.ufunc or function in _TAKING_LISTS):
        trace.stop(NEEDS_A_VALUE)
    return call_numpy(trace, call._replace(args=(rows, *args[1:])))


def _as_class(kind: type, value: Array) -> Array:
    """`np.int8(x)` and the like, for which a Python integer must be in range."""
    term = value._foretell_term
    return Array(cast(term, kind)) if term.weak else value.astype(kind)


def _lazily(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return call_function(Array, function, args, kwargs)


def _described(trace: Trace, call: Call) -> Any:
    if any(type(x) not in (TracedArray, TracedNumber) for x in records_in(call.args[:1])):
        return _constant(trace, call)
    return classes.tried(call)[0]


def _constant(trace: Trace, call: Call) -> Any:
    """A call with no array operand, whose result never changes. A large one is made in the plan."""
    if reason := obstacle_in((call.args, call.kwargs)):
        return trace.give_up(reason)

    def fixed(value: Any) -> Any:
        record = record_of(value)
        return trace.pinned(record) if type(record) is TracedNumber else classes.sample(value)

    args, kwargs = mapped(fixed, (call.args, dict(call.kwargs)))
    is_to_be_filled = bool(trace.regions) and call.function in (np.zeros, np.empty)
    if is_to_be_filled or (call.function in _CREATING and _is_large(call.function, args, kwargs)):
        return record_step(
            trace, Call(call.function, args, kwargs), partial(_lazily, call.function)
        )
    trace.count_step()
    result = call.function(*args, **kwargs)
    if not all(isinstance(x, (*IMMUTABLE, np.ndarray)) for x in leaves(result)):
        return trace.give_up(f"foretell does not support np.{call.function.__name__}")
    arrays = [x for x in leaves(result) if isinstance(x, np.ndarray)]
    if any(x.size > MOST_COPIED_ELEMENTS for x in arrays):
        trace.refuse(f"np.{call.function.__name__} makes a large array")
    return record_step(trace, Call(call.function, (), {}), lambda: result) if arrays else result


def _is_large(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether a creation function's result is large, without making it, whatever its dtype."""
    if function in (np.zeros, np.ones, np.empty, np.full):
        shape: Any = args[0] if args else kwargs.get("shape", ())
        return bool(np.prod(shape, dtype=float) > _MOST_ELEMENTS_MADE_AT_ONCE)
    with suppress(UnsupportedError):
        shape = term_of(call_function(Array, function, args, kwargs)).shape
        return None not in shape and bool(np.prod(shape, dtype=float) > _MOST_ELEMENTS_MADE_AT_ONCE)
    return False


def _of_foretell(trace: Trace, call: Call) -> Any:
    """Calls one of foretell's functions. They give lazy arrays, which a part could not return."""
    if not trace.is_whole_function:
        trace.stop("it uses lazy arrays")
    trace.uses_foretell = True

    def lazy(value: Any) -> Any:
        record = record_of(value)
        if type(record) is TracedNumber:
            return trace.parameter(record)
        if type(record) is TracedArray:
            return record.lazy
        if type(record) is Unknown:
            trace.stop(NOT_KNOWN)
        if call.function in _CONTROL and callable(value):
            return lambda *state: mapped(lazy, value(*mapped(traced, state)))
        return classes.sample(value)

    def traced(value: Any) -> Any:
        if type(value) is not Array:
            return value
        if trace.is_new(value):  # NumPy has no order for it
            record_of(trace.traced(value)).order = layouts.order_of(value._term) or "C"
        return trace.traced(value)

    if call.function is creation.asarray:
        for array in arrays_in(call.args[:1]):
            # A copy, to protect the NumPy array from assignments.
            call = call._replace(
                args=(trace.traced(Array(array.lazy._foretell_term)), *call.args[1:])
            )
        if reason := obstacle_in(call.args):
            return trace.give_up(reason)
    args, kwargs = mapped(lazy, (call.args, dict(call.kwargs)))
    return mapped(traced, call.function(*args, **kwargs))
