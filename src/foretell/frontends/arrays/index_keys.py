"""Checks and normalizes the key of `x[key]`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from foretell.errors import IndexingError
from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import (
    BOOL,
    INT,
    Term,
    differ,
    shape_text,
)
from foretell.ir.info import EXACT_INTEGERS
from foretell.ops.values import is_array

WHOLE = slice(None)


class Key(NamedTuple):
    parts: list[Any]
    """The parts cover every axis. Each is None, an integer within its axis, a term, a slice whose
    ends are terms, or an ellipsis that stands for no axis."""

    @property
    def arrays(self) -> list[Term]:
        return [x for x in self.parts if type(x) is Term and (x.shape or x.dtype == BOOL)]

    @property
    def is_basic(self) -> bool:
        return not self.arrays

    @property
    def _picking(self) -> list[int]:
        return [at for at, x in enumerate(self.parts) if type(x) in (int, Term)]

    @property
    def is_separated(self) -> bool:
        """Whether a slice, None or an ellipsis separates the key's advanced indices."""
        return self._picking[-1] - self._picking[0] >= len(self._picking)

    @property
    def picked_axis(self) -> int:
        """The result's axis where the index arrays' shape goes: 0 if they are separated."""
        before = self.parts[: self._picking[0]]
        return 0 if self.is_separated else sum(x is not Ellipsis for x in before)

    @property
    def result_rank(self) -> int:
        picked = max((1 if x.dtype == BOOL else x.ndim for x in self.arrays), default=0)
        return picked + sum(x is None or type(x) is slice for x in self.parts)


def with_two_axes(key: Key) -> Key:
    """The key as `np.matrix` applies it, where a row or a column keeps its other axis."""
    parts = [x for x in key.parts if x is not Ellipsis]
    lone = [type(x) is int or (type(x) is Term and not x.shape) for x in parts]
    if key.result_rank != 1 or len(parts) != 2 or not any(lone):
        return key
    return Key([None, *parts] if lone[0] else [*parts, None])


def parse_key(target: Term, key: Any) -> Key:
    parts = [_part(x) for x in (key if type(key) is tuple else (key,))]
    used = sum(map(axes_used, parts))
    if used > target.ndim:
        raise _index_error(
            f"too many indices: the array is {target.ndim}-dimensional, but got {used}"
        )
    dots = [at for at, x in enumerate(parts) if x is Ellipsis] or [len(parts)]
    if len(dots) > 1:
        raise _index_error("an index can only have a single ellipsis ('...')")
    if used < target.ndim:
        parts[dots[0] : dots[0] + 1] = [WHOLE] * (target.ndim - used)
    axis, picks_some = 0, all(_picks_some(x) for x in parts if type(x) is Term)
    for at, part in enumerate(parts):
        if type(part) is int or type(part) is Term:
            parts[at] = _checked(part, target, axis, picks_some)
        axis += axes_used(part)
    return Key(parts)


def _part(given: Any) -> Any:
    if given is None or given is Ellipsis or type(given) is int:
        return given
    if isinstance(given, slice):
        ends = [*map(_end, (given.start, given.stop, given.step))]
        if ends[2] is not None and ends[2].constant == 0:
            raise _index_error("slice step cannot be zero")
        return slice(*ends)
    if isinstance(given, list | tuple | range) and not len(given):
        given = np.zeros(0, INT)
    if isinstance(given, str):
        raise _index_error(f"an array has no labels such as {given!r}; pass that column by itself")
    if (term := term_of(given)).dtype.kind not in "biu":
        raise _index_error(
            "only integers, slices, None, ... and integer or boolean arrays are indices"
        )
    return term_of(np.zeros(0, INT)) if term.shape == (0,) else term  # an empty mask fits any axis


def _end(given: Any) -> Term | None:
    if isinstance(given, int | np.integer):  # it may be huge, like sys.maxsize
        given = max(-EXACT_INTEGERS, min(int(given), EXACT_INTEGERS))
    term = None if given is None else term_of(given)
    if term is not None and (term.shape or term.dtype.kind not in "iu"):
        raise _index_error("slice indices must be integers or None")
    return term


def axes_used(part: Any) -> int:
    if type(part) is Term:
        return part.ndim if part.dtype == BOOL else 1
    return int(type(part) is slice or type(part) is int)


def _picks_some(index: Term) -> bool:
    if index.dtype == BOOL:
        return bool(true_count(index))
    return all(index.shape)


def _checked(index: Term | int, target: Term, axis: int, picks_some: bool) -> Term | int:
    """Checks an index against its axis. As in NumPy, arrays that pick nothing are skipped."""
    if isinstance(index, Term) and index.dtype == BOOL:
        sides = target.shape[axis : axis + index.ndim]
        if any(map(differ, index.shape, sides)):
            shapes = f"{shape_text(index.shape)} does not match {shape_text(sides)}"
            raise _index_error(f"the boolean index of shape {shapes}")
        return index
    size = target.shape[axis]
    given = (
        index
        if isinstance(index, int)
        else known_elements(index)
        if index.shape
        else index.constant
    )
    if size is None or given is None or not (picks_some or isinstance(given, int)):
        return term_of(index)
    if isinstance(given, int):
        least = most = given
    else:
        least, most = int(given.min()), int(given.max())
    if least < -size or most >= size:
        worst = most if most >= size else least
        raise _index_error(f"index {worst} is out of bounds for axis {axis} with size {size}")
    return given % size if isinstance(given, int) else index


def known_elements(term: Term) -> Any:
    """The elements of a dense array that already has its value, or else None."""
    value: Any = term.node.value
    return value.array if is_array(value) else None


def true_count(mask: Term) -> int | None:
    elements = known_elements(mask)
    return None if elements is None else int(np.count_nonzero(elements))


def constant_slice(part: slice) -> slice | None:
    """The slice with Python integers, if all its ends are known."""
    ends = part.start, part.stop, part.step
    known = [x and x.constant for x in ends]
    return slice(*known) if known.count(None) == ends.count(None) else None


def window_length(part: slice, size: int | None) -> int | None:
    """The length of a slice such as `i * b : (i + 1) * b`, if it is certain to fit its axis."""
    start, stop = part.start, part.stop
    if size is None or not (start and stop) or part.step:
        return None
    a, b = start.as_affine, stop.as_affine
    is_within = start.bounds[0] >= 0 and stop.bounds[1] <= size
    is_parallel = a.variable is b.variable and a.slope == b.slope
    return b.offset - a.offset if is_within and is_parallel and b.offset > a.offset else None


def _index_error(message: str) -> IndexingError:
    return here(IndexingError(message))
