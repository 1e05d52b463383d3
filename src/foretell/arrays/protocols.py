"""Takes over NumPy's ufuncs and functions when an operand is lazy."""

from __future__ import annotations

import dis
import inspect
import sys
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from foretell.arrays import elementwise
from foretell.arrays.conversion import term_of
from foretell.arrays.evaluation import lacks_values
from foretell.arrays.functions import implementation_of, inverse_of
from foretell.arrays.graph import Graph
from foretell.arrays.sites import caller, here
from foretell.arrays.terms import Term, unsupported
from foretell.errors import UnsupportedError

if TYPE_CHECKING:
    from foretell.arrays.array import Array

_REDUCTIONS: dict[tuple[str, str], Callable[..., Any]] = {
    ("add", "reduce"): np.sum,
    ("multiply", "reduce"): np.prod,
    ("minimum", "reduce"): np.min,
    ("maximum", "reduce"): np.max,
    ("logical_and", "reduce"): np.all,
    ("logical_or", "reduce"): np.any,
    ("add", "accumulate"): np.cumsum,
    ("multiply", "accumulate"): np.cumprod,
    ("minimum", "accumulate"): np.minimum.accumulate,
    ("maximum", "accumulate"): np.maximum.accumulate,
}
_BINARY_OP, _COMPARE_OP = dis.opmap["BINARY_OP"], dis.opmap["COMPARE_OP"]


def call_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    (out, *_) = options.pop("out", (None,))
    if (reduction := _REDUCTIONS.get((ufunc.__name__, method))) is not None:
        return call_function(reduction, inputs, {"axis": 0, **options, "out": out})
    if ufunc is np.vecdot:
        return call_function(ufunc, inputs, {**options, "out": out})
    dtype = options.pop("dtype", None)
    if options or method not in ("__call__", "outer"):
        what = f"the argument {next(iter(options))} of " if method == "__call__" else ""
        raise unsupported(f"{what}np.{ufunc.__name__}{f'.{method}' * (not what)}")
    terms = [term_of(x) if dtype is None else elementwise.cast(term_of(x), dtype) for x in inputs]
    if method == "outer":
        if terms[0].ndim + terms[1].ndim > 2:
            raise unsupported(f"arrays of {terms[0].ndim + terms[1].ndim} dimensions")
        if terms[0].ndim == terms[1].ndim == 1:
            terms[0] = terms[0].moved(terms[0].column(), (*terms[0].shape, 1))
    if ufunc.signature or ufunc.nout > 1:
        if ufunc.nout > 1 and out is not None:
            raise unsupported(f"the argument out of np.{ufunc.__name__}")
        return _delivered(implementation_of(ufunc)(*terms), out, inputs)
    return _delivered(elementwise.apply(ufunc, *terms), out, inputs)


def call_function(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    from foretell.arrays.array import Array, View

    implementation, options = implementation_of(function), dict(kwargs)
    out = options.pop("out", None)
    if options.get("device") in (None, "cpu"):  # NumPy passes it along with `like=`
        options.pop("device", None)
    try:
        _signature(implementation).bind(*args, **options)
    except TypeError as error:
        raise unsupported(f"this call of np.{function.__name__}", str(error)) from None
    result = implementation(*args, **options)
    may_be_view = args and isinstance(args[0], Array) and out is None and type(result) is Term
    if may_be_view and (
        inverse := inverse_of(function, term_of(args[0]), result, *args[1:], **options)
    ):

        def read(base: Term) -> Term:
            term: Term = implementation(base, *args[1:], **options)
            return term

        return Array(result, View(args[0], read, lambda x, y: inverse(x, y, *args[1:], **options)))
    return _delivered(result, out, ())


_signature = cache(inspect.signature)


def wrapped(result: Any) -> Any:
    from foretell.arrays.array import Array

    if type(result) is Term:
        return Array(result)
    if isinstance(result, tuple) and hasattr(result, "_fields"):
        return type(result)(*map(wrapped, result))
    return type(result)(map(wrapped, result)) if isinstance(result, tuple | list) else result


def _delivered(result: Any, out: Array | Any, inputs: tuple[Any, ...]) -> Any:
    if out is None:
        return wrapped(result)
    target = term_of(out) if hasattr(out, "_overwrite") else None
    if target is not None and not target.shape and _is_augmented_assignment(out, inputs):
        return wrapped(result)  # it stands for a number, which `x += 1` does not change
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise here(UnsupportedError(f"cannot cast a result of {result.dtype} to {out.dtype}"))
    if target is not None:
        lengths = [target.length(axis) for axis in range(target.ndim)]
        out._overwrite(
            elementwise.broadcast_to(elementwise.cast(result, out.dtype), target.shape, lengths)
        )
    elif _is_augmented_assignment(out, inputs) and lacks_values(Graph([result.node])):
        return wrapped(elementwise.cast(result, out.dtype))  # `w -= step`, after `w = np.zeros(n)`
    else:
        out[...] = np.asarray(wrapped(result))
    return out


def is_probed_by_scipy() -> bool:
    """In `S @ x`, SciPy asks `x` for its values, and gives way only if it gets an opaque object."""
    frame, user = sys._getframe(2), caller()
    is_scipy = str(frame.f_globals.get("__name__")).startswith("scipy.sparse")
    return is_scipy and user.f_code.co_code[user.f_lasti] in (_BINARY_OP, _COMPARE_OP)


def _is_augmented_assignment(out: Any, inputs: tuple[Any, ...]) -> bool:
    frame = caller()
    return bool(inputs) and inputs[0] is out and frame.f_code.co_code[frame.f_lasti] == _BINARY_OP
