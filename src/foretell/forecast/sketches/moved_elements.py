"""Samples of the results of operators that only move elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from foretell.forecast.sketches.sketch import (
    SAMPLE_SIDE,
    Doubt,
    Found,
    Sketch,
    extents,
    nearest,
    positions,
    resampled,
    sample_shape,
    with_extremes,
)
from foretell.ir.info import Info
from foretell.ops.number_text import parse_double
from foretell.support.lazy import np

_LEAST_SHARE_SAMPLED = 0.1
"""A sample says too little about a range that covers a smaller share of an axis."""


def column_names(op: str, operands: Sequence[Sketch]) -> tuple[str, ...] | None:
    """The column names of a frame that `op` makes. An encoding needs them, as its specification
    names columns."""
    from foretell.ops.frame_schema import default_names

    names = operands[0].names if operands and operands[0].info.is_frame else None
    if not names or [*names] == [*default_names(len(names))]:
        return None
    if op == "<index>":
        chosen = _indexed(operands, 1)
        return names[chosen.start : chosen.stop] if chosen else None
    if op == "cbind" and all(x.names for x in operands):
        return tuple(name for x in operands for name in x.names or ())
    return names if op == "rbind" else None


def _range(first: Sketch, last: Sketch, extent: int) -> range | None:
    if first.info.is_absent:
        return range(extent)
    start, stop = _position(first), _position(first if last.info.is_absent else last)
    return None if start is None or stop is None else range(start - 1, stop)


def _indexed(operands: Sequence[Sketch], axis: int) -> range | None:
    target, first, last = operands[0], operands[1 + 2 * axis], operands[2 + 2 * axis]
    if target.names and first.value in target.names:
        return range(at := target.names.index(first.value), at + 1)
    return _range(first, last, extents(target)[axis])


def _position(index: Sketch) -> int | None:
    number = index.sample.item() if index.is_whole and index.sample.size == 1 else index.number
    return None if number is None else int(number)


def _is_sampled_well(target: Sketch, axis: int, chosen: range) -> bool:
    extent = extents(target)[axis]
    return target.is_whole_along(axis) or len(chosen) >= _LEAST_SHARE_SAMPLED * extent


def _selected(operands: Sequence[Sketch], info: Info) -> Found | None:
    target, doubt, places = operands[0], Doubt.NONE, []
    if target.sample is None or not target.sample.size:
        return None
    for axis, length in enumerate((info.max_rows, info.max_cols)):
        extent = extents(target)[axis]
        chosen = _indexed(operands, axis)
        if chosen is None or not _is_sampled_well(target, axis, chosen):
            # Any part may be selected, so the largest values represent it.
            doubt, chosen = Doubt.GUESSED, range(extent)
            if length == 1 and target.info.is_matrix:
                places.append([np.nan_to_num(target.sample).max(axis=1 - axis).argmax()])
                continue
        elif len(chosen) < extent and not target.is_whole_along(axis):
            # A sample holds no neighbours, so it cannot tell a matrix from a shifted copy.
            is_shifted = 0 < chosen.start * SAMPLE_SIDE < extent
            doubt = max(doubt, Doubt.GUESSED if is_shifted else Doubt.SAMPLED)
        count = max(SAMPLE_SIDE, target.sample.shape[axis])
        wanted = chosen.start + positions(length, count) * (len(chosen) / length)
        places.append(nearest(target, axis, wanted.astype(np.int64)))
    return target.sample[np.ix_(*places)], doubt


def _element(operands: Sequence[Sketch], info: Info) -> Found | None:
    target, row, col = operands
    found = _selected((target, row, row, col, col), info)
    return found and (float(found[0].item()), found[1])


def _assigned(operands: Sequence[Sketch], _: Info) -> Found | None:
    target, new, into, taken = operands[0], operands[1], [], []
    values = new.value if new.sample is None else new.sample
    is_known = _both_known(target, values) or _are_labels(values, extents(target))
    if not target.info.is_matrix or not (target.is_whole or is_known):
        return None
    doubt = Doubt.GUESSED if values is None or target.sample is None else Doubt.NONE
    for axis, extent in enumerate(extents(target)):
        chosen, own = (
            _range(operands[2 + 2 * axis], operands[3 + 2 * axis], extent),
            positions(extent),
        )
        if chosen is None:
            chosen, doubt = range(1 if new.sample is None else extents(new)[axis]), Doubt.GUESSED
        elif extent > SAMPLE_SIDE and len(chosen) < _LEAST_SHARE_SAMPLED * extent:
            doubt = Doubt.GUESSED
        first, stop = np.searchsorted(own, (chosen.start, chosen.stop))
        into.append(np.arange(first, max(stop, first + 1)))
        if new.sample is not None:
            taken.append(nearest(new, axis, np.minimum(own[into[-1]], chosen[-1]) - chosen.start))
    elements = (
        np.full(sample_shape(target.info), np.nan)
        if target.sample is None
        else target.sample.copy()
    )
    elements[np.ix_(*into)] = (
        new.sample[np.ix_(*taken)] if taken else np.nan if values is None else values
    )
    return elements, doubt


def _both_known(target: Sketch, values: Any) -> bool:
    return target.sample is not None and values is not None


def _are_labels(values: Any, sides: tuple[int, int]) -> bool:
    """Whether the values look like labels. Flags in a large matrix are not worth following."""
    least = 1 if max(sides) <= SAMPLE_SIDE else 2
    return values is not None and bool(np.any(values >= least)) and not np.any(values % 1 > 0)


def _joined(axis: int, operands: Sequence[Sketch], info: Info) -> Found | None:
    if any(x.sample is None for x in operands):
        return None
    wanted, start, parts = positions((info.max_rows, info.max_cols)[axis]), 0, []
    for operand in operands:
        stop = start + extents(operand)[axis]
        own = wanted[(wanted >= start) & (wanted < stop)] - start
        parts.append(operand.sample.take(nearest(operand, axis, own), axis))
        start = stop
    return np.concatenate(parts, axis), Doubt.NONE


def picked_rows(operands: Sequence[Sketch], info: Info) -> Found | None:
    """The sample of a product whose left factor has at most one entry in each row, as `table` makes
    it."""
    left, right = operands
    entries = left.info.nnz.high
    if right.sample is None or not right.sample.size or entries is None or entries > info.max_rows:
        return None
    return with_extremes(right.sample, sample_shape(info)), Doubt.SAMPLED


def _as_matrix(operands: Sequence[Sketch], info: Info) -> Found | None:
    source = operands[0]
    if source.sample is not None:
        return as_numbers(resampled(source.sample, sample_shape(info))), Doubt.NONE
    entries = source.items if source.is_list else (source,)
    if all(x.value is None for x in entries):
        return None
    doubt = max(Doubt.GUESSED if x.value is None else x.doubt for x in entries)
    return as_numbers(np.array([[x.value] for x in entries], object)), doubt


def as_numbers(elements: Any) -> Any:
    """Converts a sample to floats, as the sample of a frame may hold text."""
    if elements.dtype != object:
        return elements
    numbers = [parse_double(x) if isinstance(x, str) else x for x in elements.flat]
    return np.array([np.nan if x is None else x for x in numbers], float).reshape(elements.shape)


def _some_of(operands: Sequence[Sketch], info: Info) -> Found | None:
    """The sample of `removeEmpty`. Which rows or columns stay is unknown, but the values keep their
    range."""
    target = operands[0]
    if target.sample is None or not (
        target.info.is_matrix and target.sample.size and info.elements
    ):
        return None
    doubt = Doubt.GUESSED if np.any(target.sample) else Doubt.LONGEST
    return with_extremes(target.sample, sample_shape(info)), doubt


def _unchanged(operands: Sequence[Sketch], _: Info) -> Found | None:
    return None if operands[0].sample is None else (operands[0].sample, Doubt.NONE)


RULES: dict[str, Callable[[Sequence[Sketch], Info], Found | None]] = {
    "<index>": _selected,
    "<view>": _selected,
    "<cell>": _element,
    "<assign>": _assigned,
    "<surround>": _assigned,
    "rbind": partial(_joined, 0),
    "cbind": partial(_joined, 1),
    "as.matrix": _as_matrix,
    "as.frame": _unchanged,
    "removeEmpty": _some_of,
}
