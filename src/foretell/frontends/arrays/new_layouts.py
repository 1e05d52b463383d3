"""The memory layout of the new array that a NumPy function returns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from foretell.frontends.arrays import layouts
from foretell.frontends.arrays.terms import PACKED, Term

_ALWAYS_BY_ROW = frozenset((
    np.take, np.compress, np.repeat, np.argmax, np.argmin, np.argsort, np.searchsorted, np.isin,
    np.meshgrid, np.interp,
))  # fmt: skip
_AS_IMPLEMENTED = frozenset((
    np.sum, np.prod, np.mean, np.var, np.std, np.min, np.amin, np.max, np.amax, np.ptp, np.any,
    np.all, np.count_nonzero, np.ufunc.reduce, np.ufunc.accumulate, np.cumsum, np.cumprod, np.sort,
    np.where, np.clip, np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.roll, np.pad,
    np.take_along_axis, np.delete, np.insert, np.unique, np.argwhere, np.nonzero, np.copy,
    np.full_like, np.zeros_like, np.ones_like, np.empty_like, np.unravel_index,
))  # fmt: skip
"""The implementations of these functions set NumPy's strides themselves."""
_IN_ANY_ORDER = frozenset((
    np.cov, np.corrcoef, np.quantile, np.percentile, np.nanquantile, np.nanpercentile, np.tensordot,
    np.linspace, np.cross, np.linalg.cross,
))  # fmt: skip


def with_new_layout(function: object, operands: Sequence[Any], result: Term) -> Term:
    """Sets the result's strides. By default it is in row order, unless an argument has or asks for
    another order."""
    is_foreign = any(hasattr(x, "tocsr") or hasattr(x, "columns") for x in operands if not _term(x))
    if function in _AS_IMPLEMENTED and not is_foreign:
        return result
    is_plain = function in _ALWAYS_BY_ROW or not layouts.has_order(result.shape)
    if not (is_plain or is_foreign or function in _IN_ANY_ORDER):
        is_plain = all(map(_is_in_row_order, operands))
    strides = PACKED if is_plain else None
    return result if result.strides == strides else result._replace(strides=strides)


def _term(operand: Any) -> Term | None:
    return operand if type(operand) is Term else getattr(operand, "_term", None)


def _is_in_row_order(operand: Any) -> bool:
    if term := _term(operand):
        return layouts.is_in_row_order(term)
    if isinstance(operand, np.ndarray):
        return operand.ndim < 2 or operand.flags.c_contiguous
    return not (isinstance(operand, str) and operand == "F")
