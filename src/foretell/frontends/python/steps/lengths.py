"""Symbolic lengths, which show that lengths known only at run time are equal, as in `A[i, :i]`."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from foretell.frontends.arrays.index_keys import axes_used, constant_slice, parse_key
from foretell.frontends.arrays.nodes import NUMBER, Node
from foretell.frontends.arrays.terms import BOOL, Affine
from foretell.frontends.python.stand_ins import WITHOUT_ASSIGNMENT, Call, TracedArray, record_of
from foretell.ir.hops import LITERAL

Lengths = tuple[Hashable, ...]
"""For each axis its length, or a name that only equal lengths share."""

_PRODUCTS = {"matmul", "dot"}
_OF_THE_SAME_SHAPE = {"flip", "copy", "astype", "conj", "zeros_like", "ones_like", "empty_like"}
_TAKING_ANY_LENGTH = {"sum", "prod", "mean", "var", "std", "any", "all", "count_nonzero", "outer"}
_DEPTH_OF_A_MASK = 4


class MayDifferError(Exception):
    """Some lengths may not fit together, or may not suit the function."""


def of_result(call: Call, key: Any) -> Lengths | None:
    """The result's lengths, or None if they are not tracked. `key` is the lazy index, if any."""
    function, name = call.function, getattr(call.function, "__name__", "")
    if function is operator.getitem:
        return _picked(record_of(call.args[0]), key)
    if function is operator.setitem:
        target = _picked(record_of(call.args[0]), key)
        return _into(target, _of(call.args[2]))
    if len(call.args) <= 2 and {*call.kwargs} <= {"axis", "dtype"}:
        if name in _TAKING_ANY_LENGTH:
            return None
        if name in _OF_THE_SAME_SHAPE:
            return _of(call.args[0])
    if call.kwargs:
        raise MayDifferError
    operands = [*map(_of, call.args)]
    if name in _PRODUCTS and len(operands) == 2 and all(len(x) in (1, 2) for x in operands):
        (*rows, inner), (other, *columns) = operands
        if inner == other:
            return (*rows, *columns)
    elif _is_elementwise(function, len(operands)):
        is_in_place = call.function in WITHOUT_ASSIGNMENT and operands[0]
        return _into(operands[0], _broadcast(operands)) if is_in_place else _broadcast(operands)
    raise MayDifferError


def _is_elementwise(function: Any, operands: int) -> bool:
    if type(function) is np.ufunc:
        return not function.signature and operands == function.nin
    if getattr(function, "__module__", None) == "_operator":
        return function not in (operator.matmul, operator.imatmul)
    return function is np.where and operands == 3


def _of(value: Any) -> Lengths:
    record = record_of(value)
    if type(record) is TracedArray:
        return _of_array(record)
    if isinstance(value, list | tuple | np.ndarray):
        raise MayDifferError
    return ()


def _of_array(array: TracedArray) -> Lengths:
    shape = array.lazy._term.shape
    return array.lengths or tuple([(array, at) if x is None else x for at, x in enumerate(shape)])


def _broadcast(operands: Sequence[Lengths]) -> Lengths:
    axes = [{*x} - {1} for x in zip_longest(*map(reversed, operands), fillvalue=1)]
    if any(len(x) > 1 for x in axes):
        raise MayDifferError
    return tuple([x.pop() if x else 1 for x in reversed(axes)])


def _into(target: Lengths, value: Lengths) -> Lengths:
    if _broadcast([target, value]) != target:
        raise MayDifferError
    return target


def _picked(array: TracedArray, given: Any) -> Lengths:
    """The lengths of `array[given]`. This does not check that the indices are in bounds."""
    key, sides = parse_key(array.lazy._foretell_term, given), iter(_of_array(array))
    if len(key.arrays) > 1 or any(None in x.shape for x in key.arrays):
        raise MayDifferError
    lengths: list[Hashable] = []
    for part in key.parts:
        used = [next(sides) for _ in range(axes_used(part))]
        if part is None or type(part) is slice:
            lengths.append(1 if part is None else _sliced(part, used[0]))
    for index in key.arrays:
        picked = [_form(index.node, _DEPTH_OF_A_MASK)] if index.dtype == BOOL else index.shape
        lengths[key.picked_axis : key.picked_axis] = picked
    return tuple(lengths)


def _sliced(part: slice, side: Hashable) -> Hashable:
    known = constant_slice(part)
    if known is not None and type(side) is int:
        return len(range(side)[known])
    if known in (slice(None), slice(None, None, -1)):
        return side
    start, stop = part.start, part.stop
    is_from_the_front = all(x is None or x.bounds[0] >= 0 for x in (start, stop))
    if part.step or not (
        type(side) is int and is_from_the_front and (stop is None or stop.bounds[1] <= side)
    ):
        return side, *[x and x.as_affine for x in (start, stop, part.step)]
    first = start.as_affine if start else Affine(None, 0, 0)
    last = stop.as_affine if stop else Affine(None, 0, side)
    slopes = Counter({last.variable: last.slope})
    slopes.subtract({first.variable: first.slope})
    varying, offset = frozenset(x for x in slopes.items() if all(x)), last.offset - first.offset
    return (varying, offset) if varying else max(0, offset)


def _form(node: Node, depth: int) -> Hashable:
    """A structural key, which is the same for a formula that is written twice."""
    if node.op in (NUMBER, LITERAL):
        return repr(node.payload)
    if not (depth and node.inputs) or node.payload is not None:
        return node
    return node.op, *[_form(x, depth - 1) for x in node.inputs]
