"""Takes over NumPy's ufuncs and functions when an operand is lazy."""

from __future__ import annotations

import dis
import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from foretell.errors import ShapeError, UnsupportedError
from foretell.frontends.arrays import elementwise
from foretell.frontends.arrays.conversion import operand_terms, term_of
from foretell.frontends.arrays.evaluation import is_computable
from foretell.frontends.arrays.graph import Graph
from foretell.frontends.arrays.implementations import ViewRule, implementation_of, view_rule_of
from foretell.frontends.arrays.index_keys import parse_key
from foretell.frontends.arrays.indexing import select
from foretell.frontends.arrays.matrix_classes import REDUCTIONS, is_matrix_class, with_matrix_class
from foretell.frontends.arrays.new_layouts import with_new_layout
from foretell.frontends.arrays.operands import mark_outdated
from foretell.frontends.arrays.positions import caller, here
from foretell.frontends.arrays.terms import Term, require_fitting, unsupported
from foretell.frontends.arrays.typed import side

Wrap = Callable[[Term], Any]
"""Makes the array that users hold."""

_REDUCTIONS: dict[tuple[str, str], Callable[..., Any]] = {
    ("add", "reduce"): np.sum,
    ("multiply", "reduce"): np.prod,
    ("minimum", "reduce"): np.min,
    ("maximum", "reduce"): np.max,
    ("logical_and", "reduce"): np.all,
    ("logical_or", "reduce"): np.any,
}
_ACCUMULATING = (np.sum, np.prod, np.mean, np.var, np.std, np.cumsum, np.cumprod)
_BINARY_OP, _COMPARE_OP = dis.opmap["BINARY_OP"], dis.opmap["COMPARE_OP"]


def call_ufunc(
    wrap: Wrap, ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    if method == "__call__" and not options and ufunc is not np.vecdot:
        return _each(wrap, ufunc_result(ufunc, operand_terms(inputs)))
    if method == "at":
        return call_function(wrap, np.ufunc.at, (ufunc, *inputs), options)
    (out, *_) = options.pop("out", (None,))
    reduction = _REDUCTIONS.get((ufunc.__name__, method))
    if reduction not in (np.sum, np.prod) and options.keys() & {"dtype", "initial"}:
        reduction = None
    if reduction is None and method in ("reduce", "accumulate") and ufunc.nin == 2:
        reduction, inputs = getattr(np.ufunc, method), (ufunc, *inputs)
    if reduction is not None:
        return call_function(wrap, reduction, inputs, {"axis": 0, **options, "out": out})
    if ufunc is np.vecdot:
        return call_function(wrap, ufunc, inputs, {**options, "out": out})
    dtype = options.pop("dtype", None)
    mask = options.pop("where", True) if out is not None else True
    if options or method not in ("__call__", "outer"):
        what = f"the argument {next(iter(options))} of " if method == "__call__" else ""
        instead = "give out= too" * ("where" in options)
        raise unsupported(f"{what}np.{ufunc.__name__}{f'.{method}' * (not what)}", instead)
    terms = operand_terms(inputs)
    if dtype is not None:
        terms = _converted_for(ufunc, terms, dtype)
    if method == "outer":
        terms = [x._replace(weak=False) for x in terms]
        terms[0] = select(terms[0], parse_key(terms[0], (..., *[None] * terms[1].ndim)))
    if ufunc.nout > 1 and out is not None:
        raise unsupported(f"the argument out of np.{ufunc.__name__}")
    result = ufunc_result(ufunc, terms)
    if mask is not True:
        result = elementwise.where(elementwise.mask_of(mask), _cast_for(out, result), out)
    return _returned(wrap, result, out, inputs)


def _converted_for(ufunc: Any, terms: Sequence[Term], dtype: Any) -> list[Term]:
    """Casts the terms to the dtypes of the ufunc's loop that gives `dtype`."""
    given = [type(x.dtype.type(0).item()) if x.weak else x.dtype for x in terms]
    signature = (*[None] * ufunc.nin, *[np.dtype(dtype)] * ufunc.nout)
    try:
        loop = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), signature=signature)
    except TypeError as error:
        raise here(UnsupportedError(str(error))) from None
    for term, wanted in zip(terms, loop, strict=False):
        require_fitting(term, wanted)
    return [*map(elementwise.converted, terms, loop)]


def _cast_for(out: Any, result: Term) -> Term:
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise here(UnsupportedError(f"cannot cast a result of {result.dtype} to {out.dtype}"))
    return elementwise.cast(result, out.dtype)


def ufunc_result(ufunc: Any, terms: Sequence[Term]) -> Any:
    if ufunc.signature or ufunc.nout > 1:
        result = implementation_of(ufunc)(*terms)
    else:
        result = elementwise.apply(ufunc, *terms)
    for term in terms:
        if term.is_matrix_class:
            return _each(partial(with_matrix_class, ufunc, terms), result)
    return result


def call_function(
    wrap: Wrap, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> Any:
    implementation, options = implementation_of(function), dict(kwargs)
    out = options.pop("out", None)
    if options.get("device") in (None, "cpu"):  # NumPy passes it along with `like=`
        options.pop("device", None)
    if out is not None and out.dtype.kind in "fc" and function in _ACCUMULATING and len(args) < 3:
        options["dtype"] = options.get("dtype") or np.result_type(out.dtype, term_of(args[0]).dtype)
    try:
        _signature(implementation).bind(*args, **options)
    except TypeError as error:
        raise unsupported(f"this call of np.{function.__name__}", str(error)) from None
    view_rule = view_rule_of(function)

    def result_for(*given: Any) -> Any:
        result, operands = implementation(*given, **options), _operands([*given, *options.values()])
        if view_rule is None:
            result = _each(partial(with_new_layout, function, operands), result)
        if not any(map(is_matrix_class, operands)):
            return result
        if function in REDUCTIONS and result.ndim == 1:
            result = implementation(*given, **{**options, "keepdims": True})
        return _each(partial(with_matrix_class, function, operands), result)

    result = result_for(*args)
    if out is not None and result.ndim != out.ndim and function is not np.clip:
        raise here(ShapeError(f"out has {out.ndim} dimensions, and the result has {result.ndim}"))
    base = args[view_rule.position] if view_rule and len(args) > view_rule.position else None
    if not (view_rule and hasattr(base, "_view") and out is None and type(result) is Term):
        return _returned(wrap, result, out, ())
    return _viewed(wrap, view_rule, base, result, result_for, args[1:], options)


def _viewed(
    wrap: Wrap,
    view_rule: ViewRule,
    base: Any,
    result: Term,
    result_for: Callable[..., Term],
    others: Sequence[Any],
    options: dict[str, Any],
) -> Any:
    term = term_of(base)
    is_copy = view_rule.copies(term, result, *others, **options)
    if is_copy or (term.sparse and not result.sparse):
        return _each(wrap, result)
    if is_copy is None or term.sparse:
        return base._view_or_copy(result)
    return base._view(
        result,
        lambda x: result_for(x, *others),
        lambda x, y: view_rule.inverse(x, y, *others, **options),
    )


def _operands(arguments: Iterable[Any]) -> list[Any]:
    """The arguments with lists flattened, as `concatenate` and `block` take lists of arrays."""
    return [
        x for given in arguments
        for x in (_operands(given) if type(given) in (list, tuple) else (given,))
    ]  # fmt: skip


_signature = cache(inspect.signature)


def _each(change: Callable[[Term], Any], result: Any) -> Any:
    if type(result) is Term:
        return change(result)
    if not isinstance(result, tuple | list):
        return result
    entries = [_each(change, x) for x in result]
    return type(result)(*entries) if hasattr(result, "_fields") else type(result)(entries)


def _returned(wrap: Wrap, result: Any, out: Any, inputs: tuple[Any, ...]) -> Any:
    if out is None:
        return _each(wrap, result)
    target = term_of(out) if hasattr(out, "_overwrite") else None
    if target is not None and not target.shape and _is_augmented_assignment(out, inputs):
        return _each(wrap, result)  # it stands for a number, which `x += 1` does not change
    result = _cast_for(out, result)
    if target is not None:
        sides = [side(target, axis) for axis in range(target.ndim)]
        out._overwrite(elementwise.broadcast_to(result, sides))
    elif _is_augmented_assignment(out, inputs) and not is_computable(Graph([result.node])):
        mark_outdated(out)
        return _each(wrap, result)  # `w -= step`, after `w = np.zeros(n)`
    else:
        out[...] = np.asarray(_each(wrap, result))
    return out


def is_probed_by_scipy() -> bool:
    """Whether SciPy's `S @ x` is asking for `x`'s values. It defers only to an opaque object."""
    frame, user = sys._getframe(2), caller()
    is_scipy = str(frame.f_globals.get("__name__")).startswith("scipy.sparse")
    return is_scipy and user.f_code.co_code[user.f_lasti] in (_BINARY_OP, _COMPARE_OP)


def _is_augmented_assignment(out: Any, inputs: tuple[Any, ...]) -> bool:
    frame = caller()
    return bool(inputs) and inputs[0] is out and frame.f_code.co_code[frame.f_lasti] == _BINARY_OP
