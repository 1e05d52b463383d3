"""Instructions that overwrite a part of an array."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from foretell.backends.cpu.loops import advanced_indexing, indexing, matrices
from foretell.backends.cpu.loops.arrays import Array, Axis, pinned, viewed, window, with_loads
from foretell.backends.cpu.loops.code import ONE, Extent, LoopCode, UnsupportedError
from foretell.backends.cpu.loops.conversions import number_as_array
from foretell.backends.cpu.loops.elementwise import broadcast, cast
from foretell.backends.cpu.loops.numbers import Number
from foretell.backends.cpu.loops.overlap import conflicting_loads, overlapping_loads
from foretell.backends.cpu.loops.sweeps import copied, store
from foretell.kernels.loops.functions import can_scan
from foretell.ops.core import keys
from foretell.ops.operator import Operator
from foretell.ops.roles import Role
from foretell.runtime.native_loops import COMBINING
from foretell.support.lazy import np


class Write(NamedTuple):
    """An update that has passed all its checks, and is ready to run."""

    part: Array
    """The write changes no elements outside this."""
    run: Callable[[], None]
    save: Callable[[], tuple[Array, ...]]
    """Saves the old elements, to restore if a later guard fails. Returns the arrays it uses."""


def replacement(code: LoopCode, operator: Operator, operands: Sequence[Any]) -> Array | None:
    """The result of an update that overwrites every element, or None for any other."""
    target, new, pattern, *_ = operands
    if operator.role is not Role.UPDATE or pattern.strip(keys.WHOLE_AXIS + keys.GAP):
        return None
    return broadcast(code, cast(code, pinned(code, new), target.dtype), pinned(code, target).shape)


def moved(
    code: LoopCode, operands: Sequence[Any], spare_like: Callable[[Array], Array | None]
) -> Array | None:
    """The result in a spare buffer, if most of the array changes and the new elements read the old,
    as in `p[1:-1] = f(p)`. Then only the border is copied."""
    target, new, pattern, *key = operands
    is_window = len(pattern) == len(target.shape) and {*pattern} <= {keys.WHOLE_AXIS, keys.WINDOW}
    if not (is_window and target.is_in_memory and all(x.is_constant for x in key)):
        return None
    target = pinned(code, target)
    part = indexing.selected(code, target, pattern, *key)
    if 2 * part.most < target.most or new.shape != part.shape:
        return None
    loads = conflicting_loads(code, part, new)
    if not any(x.access and 0 not in x.access.strides for x in loads):
        return None
    if (spare := spare_like(target)) is None:
        return None
    starts = [int(given[0].samples[0]) if given else 0 for _, given in keys.entries(pattern, key)]
    ranges = [*zip(starts, part.shape, strict=True)]
    store(code, window(code, spare, *ranges), cast(code, new, target.dtype))
    for axis, (start, extent) in enumerate(ranges):
        stop, later = start + extent.most, [None] * (len(ranges) - axis - 1)
        for first, length in ((0, start), (stop, target.shape[axis].most - stop)):
            if length:
                edge = *ranges[:axis], (first, Extent.of(length)), *later
                store(code, window(code, spare, *edge), window(code, target, *edge))
    return spare


def prepared(
    code: LoopCode, operator: Operator, operands: Sequence[Any], views: Sequence[Sequence[Any]]
) -> Write:
    target, new, *key = operands
    new = pinned(code, new) if isinstance(new, Array) else new
    for view in views:
        target = indexing.selected(code, target, *view)
    if operator.role is Role.SCATTER or operator.name == COMBINING:
        function = key.pop(0) if operator.name == COMBINING else ""
        return _scattering(code, pinned(code, target), new, function, key)
    if operator.role is Role.UPDATE:
        part = indexing.selected(code, target, *key)
        new = broadcast(code, cast(code, new, target.dtype), part.shape)
    else:
        part = indexing.block_of(code, matrices.matrix_in(target), *key)
        if isinstance(new, Number):
            new = broadcast(code, number_as_array(code, new), part.shape)
        else:
            part = part._replace(shape=tuple(map(code.agreed, part.shape, new.shape)))
            new = broadcast(code, matrices.matrix_in(new), part.shape)
    new = without_conflicts(code, part, new)

    def save() -> tuple[Array, ...]:
        saved = copied(code, part)
        code.on_failure(lambda: store(code, part, saved))
        return (saved,)

    return Write(part, lambda: store(code, part, new), save)


def without_conflicts(code: LoopCode, part: Array, new: Array) -> Array:
    """`new`, with any loads that overlap `part` copied first. Broadcast ones are quick to copy."""
    lines = {}
    for load in conflicting_loads(code, part, new):
        assert load.access is not None
        moving = [at for at, stride in enumerate(load.access.strides) if stride != 0]
        if 2 * math.prod(new.shape[at].most for at in moving) > new.most:
            return copied(code, new)
        lines[load] = [
            Axis(x, (at,)) if at in moving else Axis(ONE) for at, x in enumerate(new.shape)
        ]
    copies = {x: copied(code, viewed(code, Array(x, new.shape), lines[x])) for x in lines}
    loads = {load: broadcast(code, x, new.shape).element for load, x in copies.items()}
    return with_loads(new, loads) if loads else new


def _scattering(code: LoopCode, target: Array, new: Any, function: str, key: list[Any]) -> Write:
    picked = indexing.selection(code, target, *key)
    if not (isinstance(picked, advanced_indexing.Picked) and isinstance(new, Array)):
        raise UnsupportedError
    if function and not (can_scan(function, target.dtype) and _widens(new.dtype, target.dtype)):
        raise UnsupportedError
    base, places = target.access.base, picked.places(code)
    new = copied(code, new) if overlapping_loads(code, target, new) else new
    values = broadcast(code, cast(code, new, target.dtype), places.shape)

    def save() -> tuple[Array, ...]:
        saved = picked.gathered(code)
        code.on_failure(lambda: advanced_indexing.scatter(code, base, places, saved))
        return saved, places

    return Write(
        target, lambda: advanced_indexing.scatter(code, base, places, values, function), save
    )


def _widens(narrow: str, wide: str) -> bool:
    return bool(np.result_type(narrow, wide) == wide)
