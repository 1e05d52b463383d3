"""Which elements of its operands an operator reads for one element of its result."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from foretell.ir.info import Info
from foretell.kernels.cplan import ArrayPlan
from foretell.kernels.loops.plans import role_of, shape_of
from foretell.ops.core import keys
from foretell.ops.core.family import axes_in
from foretell.ops.roles import Role

LONGEST_UNROLLED_REDUCTION = 7
"""NumPy also adds this few terms sequentially, not pairwise."""
_LONGEST_UNROLLED_AXIS = 4
_MOST_UNROLLED_ELEMENTS = 16
REDUCING = (Role.REDUCE, Role.LOCATE, Role.MATMUL)
CHOOSING = (Role.CONCATENATE, Role.UPDATE)


class Counter(NamedTuple):
    """A loop's variable, which runs from 0 up to its extent."""

    number: int
    extent: int
    reduction: tuple[int, ...] = ()
    """The stage and the extents of its reduction. Empty for a loop over the result."""


class Affine(NamedTuple):
    offset: int = 0
    terms: tuple[tuple[Counter, int], ...] = ()

    def scaled(self, factor: int, shift: int = 0) -> Affine:
        terms = self.terms if factor == 1 else tuple([(x, k * factor) for x, k in self.terms])
        return Affine(self.offset * factor + shift, terms)

    @property
    def ends(self) -> tuple[int, int]:
        """Its least and its greatest value."""
        reaches = [k * (counter.extent - 1) for counter, k in self.terms]
        back, forth = sum(x for x in reaches if x < 0), sum(x for x in reaches if x > 0)
        return self.offset + back, self.offset + forth


Index = tuple[Affine, ...]
ZERO = Affine()


class Element(NamedTuple):
    """The array element that an access reads or writes."""

    array: int
    """The operands come first, then the results, the constants and the thread's scratch."""
    at: Index


class Window(NamedTuple):
    """The condition `start <= position < stop`."""

    position: Affine
    start: int
    stop: int

    @property
    def share(self) -> float:
        """About how often the condition holds: exactly 1 if always, and 0 only if never."""
        least, most = self.position.ends
        return max(0, min(most + 1, self.stop) - max(least, self.start)) / (most + 1 - least)


class Read(NamedTuple):
    argument: int
    at: Index
    windows: tuple[Window, ...] = ()
    """A concatenation or an update takes the first read whose windows all hold."""


def counting(counter: Counter, start: int = 0) -> Affine:
    return Affine(start, ((counter, 1),))


def unrolled_axes(lengths: Sequence[int]) -> int:
    """How many of these last axes are short enough to be unrolled."""
    count = 0
    while count < len(lengths) - 1 and lengths[-count - 1] <= _LONGEST_UNROLLED_AXIS:
        if math.prod(lengths[-count - 1 :]) > _MOST_UNROLLED_ELEMENTS:
            break
        count += 1
    return count


def result_indexes(shape: Sequence[int], looped: Sequence[Affine]) -> list[Index]:
    """One iteration's indexes. `looped` has the first axes longer than 1; the rest are unrolled."""
    unread = iter(looped)
    found = [next(unread, None) if length > 1 else ZERO for length in shape]
    pairs = zip(found, shape, strict=True)
    return [*product(*[map(Affine, range(n)) if x is None else [x] for x, n in pairs])]


def reads(role: Role | None, arguments: Sequence[Info], result: Info, at: Index) -> list[Read]:
    """The operand elements behind the result's element `at`, for any operator but a reduction."""
    shape = shape_of(result)
    if role is Role.TRANSPOSE:
        order = axes_in(arguments[1].value)
        return [Read(0, tuple([at[order.index(axis)] for axis in range(len(order))]))]
    if role is Role.RESHAPE:
        return [Read(0, _before_reshape(shape_of(arguments[0]), shape, at))]
    if role is Role.VIEW:
        return [Read(0, _before_view(arguments, at))]
    if role is Role.CONCATENATE:
        return _parts(arguments, at)
    if role is Role.UPDATE:
        return [_new_values(arguments, at), Read(0, at)]
    arrays = [(number, x) for number, x in enumerate(arguments) if x.is_array]
    return [Read(number, broadcast(shape_of(x), shape, at)) for number, x in arrays]


def broadcast(given: Sequence[int], shape: Sequence[int], at: Index) -> Index:
    lead = len(shape) - len(given)
    return tuple([at[lead + k] if n == shape[lead + k] else ZERO for k, n in enumerate(given)])


def splits_axes(before: Sequence[int], after: Sequence[int]) -> bool:
    """Whether a reshape joins no two axes, and so needs no division."""
    edges = [{math.prod(shape[:k]) for k in range(len(shape) + 1)} for shape in (before, after)]
    return edges[0] <= edges[1]


def _before_reshape(before: Sequence[int], after: Sequence[int], at: Index) -> Index:
    unread, index = (x for x in zip(at, after, strict=True) if x[1] > 1), []
    for length in before:
        total = ZERO
        while length > 1:
            position, part = next(unread)
            length //= part
            added = position.scaled(length, total.offset)
            total = Affine(added.offset, total.terms + added.terms)
        index.append(total)
    return tuple(index)


def selection(shape: Sequence[int], key: Sequence[Info]) -> list[int | range | None]:
    """What a constant key takes of each axis, with None for each axis that it adds."""
    lengths, taken = iter(shape), list[int | range | None]()
    for entry in keys.numpy_key(key[0].value, [x.value for x in key[1:]]):
        if entry is not ...:
            taken.append(None if entry is None else range(next(lengths))[entry])
    return [*taken, *map(range, lengths)]


def _before_view(arguments: Sequence[Info], at: Index) -> Index:
    unread, index = iter(at), []
    for taken in selection(shape_of(arguments[0]), arguments[1:]):
        if isinstance(taken, int):
            index.append(Affine(taken))
        elif taken is None:
            next(unread)
        else:
            index.append(next(unread).scaled(taken.step, taken.start))
    return tuple(index)


def _parts(arguments: Sequence[Info], at: Index) -> list[Read]:
    axis, start, parts = arguments[0].value, 0, []
    for number, part in enumerate(arguments[1:], 1):
        stop = start + shape_of(part)[axis]
        within = (*at[:axis], at[axis].scaled(1, -start), *at[axis + 1 :])
        parts.append(Read(number, within, (Window(at[axis], start, stop),)))
        start = stop
    return parts


def _new_values(arguments: Sequence[Info], at: Index) -> Read:
    """The read of an update's new values. Each slice of the key has the step 1."""
    unread, windows, region = iter(at), [], list[tuple[int, Affine]]()
    for taken in selection(shape_of(arguments[0]), arguments[2:]):
        if isinstance(taken, int):
            windows.append(Window(next(unread), taken, taken + 1))
        elif taken is None:
            region.append((1, ZERO))
        else:
            windows.append(Window(position := next(unread), taken.start, taken.stop))
            region.append((len(taken), position.scaled(1, -taken.start)))
    shape, within = [x[0] for x in region], tuple([x[1] for x in region])
    return Read(1, broadcast(shape_of(arguments[1]), shape, within), tuple(windows))


def reduced_axes(role: Role | None, arguments: Sequence[Info]) -> tuple[int, ...]:
    """The axes of the first operand that are reduced."""
    if role is Role.REDUCE:
        return tuple(sorted(axes_in(arguments[2].value)))
    return (arguments[1].value if role is Role.LOCATE else len(shape_of(arguments[0])) - 1,)


def reduction_length(role: Role | None, arguments: Sequence[Info]) -> int:
    return math.prod(shape_of(arguments[0])[axis] for axis in reduced_axes(role, arguments))


def terms_of_reduction(
    role: Role | None, arguments: Sequence[Info], result: Info, at: Index, stage: int
) -> tuple[tuple[Counter, ...], list[list[Read]]]:
    """A reduction's counters, and the reads of each term in one iteration. A short reduction is
    unrolled: it has no counters, and all its terms."""
    shape, axes = shape_of(arguments[0]), reduced_axes(role, arguments)
    lengths = [shape[axis] for axis in axes]
    extents = [x for x in lengths if x > 1]
    is_short = math.prod(extents) <= (1 if role is Role.LOCATE else LONGEST_UNROLLED_REDUCTION)
    counters = [Counter(k, x, (stage, *extents)) for k, x in enumerate(extents) if not is_short]
    places = result_indexes(lengths, [*map(counting, counters)])
    return tuple(counters), [reads_of_term(role, arguments, result, at, x) for x in places]


def reads_of_term(
    role: Role | None, arguments: Sequence[Info], result: Info, at: Index, along: Index
) -> list[Read]:
    """`along` has the position on each reduced axis."""
    if role is Role.MATMUL:
        stack = shape_of(result)[:-2]
        left, right = (broadcast(shape_of(x)[:-2], stack, at[:-2]) for x in arguments)
        return [Read(0, (*left, at[-2], *along)), Read(1, (*right, *along, at[-1]))]
    rank, axes = len(shape_of(arguments[0])), reduced_axes(role, arguments)
    kept = iter([x for k, x in enumerate(at) if len(at) < rank or k not in axes])
    return [
        Read(0, tuple([along[axes.index(k)] if k in axes else next(kept) for k in range(rank)]))
    ]


def reduction_stages(plan: ArrayPlan) -> list[int]:
    """For each node, the length of the longest chain of reductions up to it."""
    stages: list[int] = []
    for node in plan.nodes:
        stages.append(
            max([stages[x] for x in node.inputs], default=0) + (role_of(node) in REDUCING)
        )
    return stages


def gathered(arguments: Sequence[Info], result: Info, at: Index) -> tuple[Index, dict[int, Read]]:
    """The index into the source, with 0 on each axis that an array picks from, and by those axes
    the reads of the arrays."""
    shape, pattern = shape_of(arguments[0]), arguments[1].value
    rank = max(len(shape_of(x)) for x in arguments[2:] if x.is_array)
    start = keys.start_of_picked(pattern)
    common, lengths = at[start : start + rank], shape_of(result)[start : start + rank]
    others, index, picks = iter((*at[:start], *at[start + rank :])), list[Affine](), {}
    for letter, given in keys.entries(pattern, range(2, len(arguments))):
        if letter == keys.POSITIONS:
            within = broadcast(shape_of(arguments[given[0]]), lengths, common)
            picks[len(index)] = Read(given[0], within)
            index.append(ZERO)
        elif letter == keys.NEW_AXIS:
            next(others)
        elif letter != keys.GAP:
            entry = keys.numpy_key(letter, [arguments[x].value for x in given])[0]
            taken = range(shape[len(index)])[entry]
            is_one = isinstance(taken, int)
            index.append(Affine(taken) if is_one else next(others).scaled(taken.step, taken.start))
    return (*index, *others), picks
