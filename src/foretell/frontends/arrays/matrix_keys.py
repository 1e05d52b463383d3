"""An index, as the ranges from 1 and the arrays that the operators on matrices take."""

from __future__ import annotations

from typing import NamedTuple

from foretell.frontends.arrays.index_keys import Key, axes_used, constant_slice, window_length
from foretell.frontends.arrays.nodes import Node, node, number
from foretell.frontends.arrays.terms import (
    Term,
)


class Window(NamedTuple):
    """Consecutive positions that are certain to be a range of the IR: from 1, ends included."""

    first: Node | None = None
    last: Node | None = None
    length: int | None = None
    drops_axis: bool = False


class Stride(NamedTuple):
    """Any other slice, as Python has it."""

    ends: tuple[Node | None, Node | None, Node | None]
    length: int | None


Selector = Window | Stride | Term
"""A term is an array of positions, or a mask."""


class MatrixKey(NamedTuple):
    selectors: list[Selector]
    """One for each axis, or one mask for both."""
    new_axes: list[int]
    """For each `None`, the number of selectors before it."""


def matrix_key(target: Term, key: Key) -> MatrixKey:
    parsed, axis = MatrixKey([], []), 0
    keeps_axes = key.keeps_axes and key.result_rank > 0
    for part in key.parts:
        if part is None:
            parsed.new_axes.append(len(parsed.selectors))
        elif type(part) is slice:
            parsed.selectors.append(_sliced(part, target.shape[axis]))
        elif type(part) is Term and part.shape:
            parsed.selectors.append(part)
        elif part is not Ellipsis:
            parsed.selectors.append(Window(_from_one(part, target, axis), None, 1, not keeps_axes))
        axis += axes_used(part)
    return parsed


def _from_one(index: Term | int, target: Term, axis: int) -> Node:
    if isinstance(index, int):
        return number(index + 1)
    position, size = index.node, target.shape[axis]
    if size is None or not 0 <= index.bounds[0] <= index.bounds[1] < size:
        position = node("<position>", position, target.length(axis), axis)
    return node("+", position, 1)


def _sliced(part: slice, size: int | None) -> Selector:
    start, stop, step = part.start, part.stop, part.step
    known = constant_slice(part)
    if known is not None and not known.start and stop is None and known.step in (None, 1):
        return Window(length=size)
    ends = start and start.node, stop and stop.node, step and step.node
    if known is not None and size is not None:
        picked = range(size)[known]
        if len(picked) == size and picked.step == 1:
            return Window(length=size)
        if picked.step != 1 or not picked:
            return Stride(ends, len(picked))
        first = number(picked.start + 1)
        return Window(first, node("+", first, len(picked) - 1), len(picked))
    if length := window_length(part, size):
        first = node("+", start.node, 1)
        return Window(first, node("+", first, length - 1), length)
    return Stride(ends, None)
