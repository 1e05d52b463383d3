"""Keys: the index in `x[...]`, encoded as operands.

The first operand is a pattern, with one letter for each entry. The entries' operands follow it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Any, TypeVar

from foretell.errors import IndexingError
from foretell.ir.info import UNKNOWN, Dims, Info
from foretell.ir.sizes import ONE, Size
from foretell.ops.core.family import broadcast, count_of, dims_of, dims_text

WHOLE_AXIS = ":"
NEW_AXIS = "n"
GAP = "."
"""An ellipsis that covers no axis. It still separates the index arrays on its two sides."""
POSITION = "i"
SLICE = "s"
"""Takes a start, a stop and a step, any of which may be absent."""
WINDOW = "w"
"""A slice given by its start and its length, and known to lie within the axis."""
POSITIONS = "a"
MASK = "m"

_OPERANDS = {WHOLE_AXIS: 0, NEW_AXIS: 0, GAP: 0, SLICE: 3, WINDOW: 2}
_SPELLINGS = {
    WHOLE_AXIS: "slice(None)",
    NEW_AXIS: "None",
    GAP: "...",
    POSITION: "int({0})",
    SLICE: "slice(*[x if x is None else int(x) for x in ({0}, {1}, {2})])",
    WINDOW: "slice(int({0}), int({0} + {1}))",
    POSITIONS: "{0}",
    MASK: "{0}",
}
_MOST_PATTERNS_CACHED = 1024
_Operand = TypeVar("_Operand")


def entries(pattern: str, operands: Sequence[_Operand]) -> Iterator[tuple[str, Sequence[_Operand]]]:
    at = 0
    for letter in pattern:
        count = _OPERANDS.get(letter, 1)
        yield letter, operands[at : at + count]
        at += count


def is_valid(pattern: object, operands: Sequence[Info], rank: int | None) -> bool:
    """Whether an untrusted key is one that a front end could have made."""
    letters = {*_OPERANDS, POSITION, POSITIONS, MASK}
    if type(pattern) is not str or not {*pattern} <= letters or pattern.count(GAP) > 1:
        return False
    if len(operands) != sum(_OPERANDS.get(x, 1) for x in pattern):
        return False
    axes = 0
    for letter, given in entries(pattern, operands):
        if any(x.is_array != (letter in (POSITIONS, MASK)) for x in given if x != UNKNOWN):
            return False
        if given and given[0].dtype and given[0].dtype[0] not in ("b" if letter == MASK else "iu"):
            return False
        axes += len(given[0].dims or ()) if letter == MASK else letter not in (NEW_AXIS, GAP)
    return rank is None or axes <= rank


def numpy_key(pattern: str, operands: Sequence[Any]) -> tuple[Any, ...]:
    """The key as NumPy takes it. Indexing with it always gives an array, never a scalar."""
    return _key_maker(pattern)(*operands)


@lru_cache(_MOST_PATTERNS_CACHED)
def _key_maker(pattern: str) -> Callable[..., tuple[Any, ...]]:
    """Compiles the key to one expression, as a loop would take longer than the indexing."""
    names = [f"x{at}" for at in range(sum(_OPERANDS.get(letter, 1) for letter in pattern))]
    key = [_SPELLINGS[letter].format(*given) for letter, given in entries(pattern, names)]
    # Beside an ellipsis, NumPy would first turn a mask of all axes into positions.
    key += [] if GAP in pattern or pattern == MASK else ["..."]
    maker: Callable[..., tuple[Any, ...]] = eval(f"lambda {', '.join(names)}: ({', '.join(key)},)")
    return maker


def selected_dims(dims: Dims, pattern: str, operands: Sequence[Info]) -> Dims:
    """The dimensions of `x[key]`. Index arrays' broadcast shape takes their place or comes
    first."""
    has_arrays = POSITIONS in pattern or MASK in pattern
    kept: list[Size] = []
    picked: list[Dims] = []
    axis = 0
    for letter, given in entries(pattern, operands):
        if letter == NEW_AXIS:
            kept.append(ONE)
        elif letter == MASK:
            picked.append((_masked(dims[axis:], dims_of(given[0])),))
            axis += len(dims_of(given[0]))
        elif letter in (POSITION, POSITIONS):
            _require_within(given[0].value, dims[axis], axis)
            picked.append(given[0].dims or ())
            axis += 1
        elif letter != GAP:
            kept.append(_sliced(letter, given, dims[axis]))
            axis += 1
    kept += dims[axis:]
    if not has_arrays:
        return tuple(kept)
    start = start_of_picked(pattern)
    return (*kept[:start], *_together(picked), *kept[start:])


def start_of_picked(pattern: str) -> int:
    """The first axis of the result that comes from the key's index arrays."""
    before = takewhile(lambda letter: letter not in (POSITION, POSITIONS, MASK), pattern)
    return 0 if are_apart(pattern) else sum(letter != GAP for letter in before)


def are_apart(pattern: str) -> bool:
    """Whether the key's index arrays are separated, so that their shape comes first in the
    result."""
    marks = "".join("x" if x in (POSITION, POSITIONS, MASK) else " " for x in pattern)
    return (POSITIONS in pattern or MASK in pattern) and len(marks.split()) > 1


def _together(shapes: Sequence[Dims]) -> Dims:
    try:
        return broadcast(*shapes)
    except ValueError:
        listed = " ".join(map(dims_text, shapes))
        raise IndexingError(f"index arrays of shapes {listed} do not broadcast") from None


def _require_within(position: int | None, size: Size, axis: int) -> None:
    if position is not None and size.high is not None and not -size.high <= position < size.high:
        raise IndexingError(f"index {position} is out of bounds for axis {axis} with size {size}")


def _masked(dims: Dims, mask: Dims) -> Size:
    if any(map(Size.differs, dims, mask)):
        shapes = f"{dims_text(mask)} does not match {dims_text(dims[: len(mask)])}"
        raise IndexingError(f"the boolean index of shape {shapes}")
    return count_of(mask).or_fewer()


def _sliced(letter: str, given: Sequence[Info], size: Size) -> Size:
    if letter == WHOLE_AXIS:
        return size
    if any(x.value is None and not x.is_absent for x in given[letter == WINDOW :]):
        return size.or_fewer()
    if letter == WINDOW:
        return Size.of(int(given[1].value))
    if given[2].value == 0:
        raise IndexingError("slice step cannot be zero")
    if size.exact is None:
        return size.or_fewer()
    ends = slice(*[x.value if x.is_absent else int(x.value) for x in given])
    return Size.of(len(range(size.exact)[ends]))
