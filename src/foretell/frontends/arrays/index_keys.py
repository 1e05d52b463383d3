"""What stands between the brackets of `x[...]`, checked and put in one form."""

from __future__ import annotations

from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from foretell.errors import IndexingError
from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.nodes import Node, node, number
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import (
    BOOL,
    EXACT_INTEGERS,
    INT,
    Line,
    Shape,
    Term,
    differ,
    shape_text,
    unsupported,
)

_ALL = slice(None)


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
    step: int | None = None


Selector = Window | Stride | Term
"""A term is an array of positions, or a mask."""


class Key(NamedTuple):
    selectors: list[Selector]
    """One for each axis, or one mask for both."""
    new_axes: list[int]
    """For each `None`, the number of selectors before it."""

    @property
    def is_basic(self) -> bool:
        return Term not in map(type, self.selectors)


def parse_key(target: Term, key: Any) -> Key:
    given = key if type(key) is tuple else (key,)
    if len(given) <= len(target.shape) and (plain := _plain_key(given, target.shape)):
        return plain
    parts = [_part(x) for x in given]
    used = sum(_axes_used(x) for x in parts)
    if used > target.ndim:
        raise _fault(f"too many indices: the array is {target.ndim}-dimensional, but got {used}")
    dots = [at for at, x in enumerate(parts) if x is Ellipsis] or [len(parts)]
    if len(dots) > 1:
        raise _fault("an index can only have a single ellipsis ('...')")
    parts[dots[0] : dots[0] + 1] = [slice(None)] * (target.ndim - used)
    parsed, axis = Key([], []), 0
    for part in parts:
        if part is None:
            parsed.new_axes.append(len(parsed.selectors))
        elif isinstance(part, slice):
            parsed.selectors.append(_sliced(part, target.shape[axis]))
        else:
            parsed.selectors.append(_selector(part, target, axis))
        axis += _axes_used(part)
    return parsed


def _plain_key(parts: tuple[Any, ...], shape: Shape) -> Key | None:
    """The commonest kind needs no terms: integers that are in bounds, and `:`."""
    selectors: list[Selector] = []
    for part, size in zip_longest(parts, shape, fillvalue=_ALL):
        if type(part) is int and type(size) is int and -size <= part < size:
            selectors.append(Window(number(part % size + 1), None, 1, True))
        elif type(part) is slice and part.start is part.stop is part.step is None:
            selectors.append(Window(length=size if isinstance(size, int) else None))
        else:
            return None
    return Key(selectors, [])


def _part(given: Any) -> Any:
    if given is None or given is Ellipsis or isinstance(given, slice):
        return given
    if isinstance(given, list | tuple | range) and not len(given):
        given = np.zeros(0, INT)
    if isinstance(given, str):
        raise _fault(f"an array has no labels such as {given!r}; pass that column by itself")
    if (term := term_of(given)).dtype.kind == "f":
        raise _fault("only integers, slices, None, ... and integer or boolean arrays are indices")
    if term.dtype == BOOL and not term.shape:
        raise unsupported("a single boolean as an index")
    return term


def _axes_used(part: Any) -> int:
    if isinstance(part, Term):
        return part.ndim if part.dtype == BOOL else 1
    return int(isinstance(part, slice))


def _selector(index: Term, target: Term, axis: int) -> Selector:
    size = target.shape[axis]
    if index.dtype == BOOL:
        sides = target.shape[axis : axis + index.ndim]
        if any(map(differ, index.shape, sides)):
            shapes = f"{shape_text(index.shape)} does not match {shape_text(sides)}"
            raise _fault(f"the boolean index of shape {shapes}")
        return index
    given = index.node.value if index.shape else _constant(index)
    if size is not None and isinstance(given, int | np.ndarray) and np.size(given):
        worst = int(np.max(given) if np.max(given) >= size else np.min(given))
        if not -size <= worst < size:
            raise _fault(f"index {worst} is out of bounds for axis {axis} with size {size}")
    if index.shape:
        return index
    if isinstance(given, int) and size is not None:
        return Window(number(given % size + 1), None, 1, drops_axis=True)
    position = index.node
    if size is None or not 0 <= index.bounds[0] <= index.bounds[1] < size:
        position = node("<position>", position, target.length(axis), axis)
    return Window(node("+", position, 1), None, 1, drops_axis=True)


def _constant(index: Term) -> int | None:
    return index.line.offset if index.line and index.line.variable is None else None


def _sliced(part: slice, size: int | None) -> Selector:
    start, stop, step = ends = [_end(x) for x in (part.start, part.stop, part.step)]
    known = [x and _constant(x) for x in ends]
    if known[2] == 0:
        raise _fault("slice step cannot be zero")
    is_known = all(x is None or y is not None for x, y in zip(ends, known, strict=True))
    general = Stride((start and start.node, stop and stop.node, step and step.node), None)
    general = general._replace(step=1 if step is None else known[2])
    if is_known and known[0] in (None, 0) and stop is None and known[2] in (None, 1):
        return Window(length=size)
    if size is None:
        return general
    if is_known:
        picked = range(*slice(*known).indices(size))
        if len(picked) == size and picked.step == 1:
            return Window(length=size)
        if picked.step != 1 or not picked:
            return general._replace(length=len(picked))
        first = number(picked.start + 1)
        return Window(first, node("+", first, len(picked) - 1), len(picked))
    if start and stop and not step and start.bounds[0] >= 0 and stop.bounds[1] <= size:
        a, b = (x.line or Line(x.node, 1, 0) for x in (start, stop))
        if a.variable is b.variable and a.slope == b.slope and b.offset > a.offset:
            first, length = node("+", start.node, 1), b.offset - a.offset
            return Window(first, node("+", first, length - 1), length)
    return general


def _end(given: Any) -> Term | None:
    if type(given) is int:  # an end may lie far beyond the array, as sys.maxsize does
        given = max(-EXACT_INTEGERS, min(given, EXACT_INTEGERS))
    term = None if given is None else term_of(given)
    if term is not None and (term.shape or term.dtype.kind not in "iu"):
        raise _fault("slice indices must be integers or None")
    return term


def _fault(message: str) -> IndexingError:
    return here(IndexingError(message))
