"""Expands NumPy's shorthands that take no lazy arrays, such as `np.r_`, into traceable calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from foretell.frontends.arrays.conversion import MOST_COPIED_ELEMENTS
from foretell.frontends.python.stand_ins import (
    Call,
    TracedArray,
    TracedNumber,
    TracedObject,
    leaves,
    mapped,
    record_of,
    records_in,
)
from foretell.frontends.python.steps import classes
from foretell.frontends.python.trace import NEEDS_A_VALUE, Trace, is_number

_GRIDS, _JOINERS = (np.mgrid, np.ogrid), (np.r_, np.c_)


def is_subscripted(value: Any) -> bool:
    return any(value is x for x in (*_GRIDS, *_JOINERS))


def subscript(trace: Trace, target: TracedObject, key: Any) -> Any:
    trace.guards.miss_if(f"{target.variable} is not {trace.guards.constant(target.value)}")
    if any(target.value is x for x in _JOINERS):
        return _joined(trace, key if type(key) is tuple else (key,), target.value is np.c_)
    if (key := _fixed(trace, key)) is None:
        return trace.give_up(NEEDS_A_VALUE)
    if not (type(key) is slice or (type(key) is tuple and {*map(type, key)} == {slice})):
        return trace.give_up("foretell does not support this grid")
    lines = _lines(trace, key)
    return lines[0] if type(key) is slice else _grid(trace, lines, target.value is np.ogrid)


def _fixed(trace: Trace, value: Any) -> Any:
    """The value with its numbers pinned, or None if it holds anything else that may change."""
    if any(type(x) is not TracedNumber for x in records_in(value)):
        return None
    return mapped(lambda x: trace.pinned(y) if (y := record_of(x)) else x, value)


def _lines(trace: Trace, key: Any) -> list[Any]:
    """The points along each axis of a grid."""
    parts = key if type(key) is tuple else (key,)
    if all(type(x) is int or x is None for x in leaves(key)):
        spans = [(x.start or 0, x.stop, 1 if x.step is None else x.step) for x in parts]
        if all(len(range(*x)) for x in spans):
            return [trace.constant(np.arange)(*x) for x in spans]
    lines: Any = np.ogrid[key] if type(key) is tuple else [np.ogrid[key]]
    if not all(x.size for x in lines):  # where mgrid and ogrid may differ
        trace.stop("foretell does not support an empty grid")
    return [_constant(trace, x.ravel()) for x in lines]


def _constant(trace: Trace, array: Any) -> Any:
    if array.size > MOST_COPIED_ELEMENTS:
        trace.stop("a slice makes a large array")
    return trace.constant(np.array)(array)


def _grid(trace: Trace, lines: Sequence[Any], is_sparse: bool) -> Any:
    grids = trace.constant(np.meshgrid)(*lines, indexing="ij", sparse=is_sparse)
    return grids if is_sparse else trace.constant(np.stack)(grids)


def _joined(trace: Trace, items: Sequence[Any], by_column: bool) -> Any:
    parts = [_part(trace, x) for x in items]
    if not parts or any(x is None for x in parts):
        return trace.give_up("foretell does not support this use of np.r_ or np.c_", items)
    dtype = np.result_type(*map(classes.sample, parts))
    arrays = [x if _is_array(x) else trace.constant(np.full)(1, x, dtype) for x in parts]
    arrays = [x[:, None] if by_column and x.ndim == 1 else x for x in arrays]
    return trace.constant(np.concatenate)(arrays, -1 if by_column else 0, dtype=dtype)


def _part(trace: Trace, item: Any) -> Any:
    """An item of `np.r_` or `np.c_` as an array or a number, or else None."""
    if type(item) is slice:
        ends = _fixed(trace, item)
        return ends and _constant(trace, np.r_[ends])
    if type(item) in (list, tuple):
        return trace.constant(np.array)(item)
    record = record_of(item)
    if type(record) is TracedArray:
        is_scalar = not (record.lazy.ndim or record.kinds or record.kind is np.ndarray)
        return item if is_scalar or _is_array(item) else None
    return item if type(record) is TracedNumber or is_number(item) else None


def _is_array(value: Any) -> bool:
    record = record_of(value)
    return type(record) is TracedArray and record.kind is np.ndarray and record.lazy.ndim > 0


def _indices(trace: Trace, dimensions: Any, dtype: Any = int, sparse: Any = False) -> Any:
    lengths = _fixed(trace, tuple(dimensions))
    if not lengths or not all(isinstance(x, int | np.integer) and x >= 0 for x in lengths):
        return trace.give_up(NEEDS_A_VALUE, dimensions)
    return _grid(trace, [trace.constant(np.arange)(x, dtype=dtype) for x in lengths], bool(sparse))


def _from_function(
    trace: Trace, function: Any, shape: Any, *, dtype: Any = float, like: Any = None, **others: Any
) -> Any:
    if like is not None:
        return trace.give_up("foretell does not support like= here")
    return function(*_indices(trace, shape, dtype), **others)


def _open_mesh(trace: Trace, *lines: Any) -> Any:
    arrays = [trace.constant(np.array)(x) if type(x) in (list, tuple, range) else x for x in lines]
    if not all(_is_array(x) and x.ndim == 1 and x.dtype.kind in "biu" for x in arrays):
        return trace.give_up("foretell does not support this call of np.ix_", lines)
    positions = [x.nonzero()[0] if x.dtype.kind == "b" else x for x in arrays]
    keys = [[slice(None) if x == y else None for y in range(len(lines))] for x in range(len(lines))]
    return tuple([x[tuple(key)] for x, key in zip(positions, keys, strict=True)])


def _new_array(trace: Trace, shape: Any, dtype: Any = float, *others: Any, **options: Any) -> Any:
    if others or options:
        return trace.give_up("foretell does not support this call of np.ndarray", (others, options))
    return trace.constant(np.empty)(shape, dtype)


def _handler(written_out: Callable[..., Any]) -> Callable[[Trace, Call], Any]:
    return lambda trace, call: written_out(trace, *call.args, **call.kwargs)


HANDLERS: dict[Any, Callable[[Trace, Call], Any]] = {
    np.indices: _handler(_indices),
    np.fromfunction: _handler(_from_function),
    np.ix_: _handler(_open_mesh),
    np.ndarray: _handler(_new_array),
}
