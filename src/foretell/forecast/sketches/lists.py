"""Sketches of lists, entry by entry."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from foretell.forecast.sketches.sketch import (
    Doubt,
    Sketch,
    either,
    list_of,
    results_of,
)

_CASTS = ("as.scalar", "as.matrix", "as.frame", "as.double", "as.integer", "as.logical")


def list_result(op: str, operands: Sequence[Sketch]) -> Sketch | None:
    """None if the operation makes no list, or if its size rule must decide."""
    first, *rest = operands
    if op == "<list>":
        items = [x for x in rest if not x.info.is_absent]
        return list_of(items, first.value and first.value.split(","))
    if op == "as.list" and first.info.is_bounded:
        entry = _only_entry(first)
        return entry if entry.is_list else first if first.is_list else list_of([first])
    if not first.is_list:
        return None
    if op == "<index>":
        return _selected(first, rest[0], rest[1])
    if op == "<assign>":
        changed = _assigned(first, rest[0], rest[1], rest[2])
    elif op in ("cbind", "rbind") and len(rest) == 1:
        changed = _longer(first, rest[0])
    elif op == "remove":
        return _removed(first, rest[0])
    else:
        return None
    return replace(changed, at_bound=first.at_bound)


def unwrapped(op: str, operands: Sequence[Sketch]) -> Sequence[Sketch]:
    """The operands as a cast or a concatenation sees them, with lists replaced by their entries."""
    if op in _CASTS and operands[0].is_list:
        entry = operands[0]
        while (inner := _only_entry(entry)) is not entry:
            entry = inner
        return [entry, *operands[1:]]
    if op in ("cbind", "rbind"):
        return [y for x in operands for y in (x.items if x.is_list else (x,))]
    return operands


def _only_entry(sketch: Sketch) -> Sketch:
    return sketch.items[0] if sketch.is_list and len(sketch.items) == 1 else sketch


def _position(entries: Sketch, index: Sketch) -> int | None:
    """The 0-based position of an index. An index past the end means the last entry, as the length
    may be a guess."""
    if isinstance(index.value, str):
        names = entries.names or ()
        return names.index(index.value) if index.value in names else None
    if index.number is None or index.doubt is Doubt.GUESSED:
        return None
    return max(0, min(int(index.number), len(entries.items)) - 1)


def _selected(entries: Sketch, first: Sketch, last: Sketch) -> Sketch | None:
    if first.info.is_absent or not entries.items:
        return entries if first.info.is_absent else None
    start = _position(entries, first)
    stop = start if last.info.is_absent else _position(entries, last)
    if start is None or stop is None:
        if last.info.is_absent:
            return list_of([reduce(either, entries.items)])
        return replace(entries, at_bound=True)
    chosen = slice(start, stop + 1)
    return list_of(entries.items[chosen], entries.names and entries.names[chosen])


def _assigned(entries: Sketch, new: Sketch, first: Sketch, last: Sketch) -> Sketch:
    items, start = list(entries.items), _position(entries, first)
    if start is None:
        items = [either(x, _only_entry(new)) for x in items]
    elif last.info.is_absent or not new.is_list:
        items[start : start + 1] = [_only_entry(new)]
    else:
        items[start : start + len(new.items)] = new.items
    return list_of(items, entries.names, entries.info.rows.low)


def _longer(entries: Sketch, added: Sketch) -> Sketch:
    entry = _only_entry(added)
    names = (*(entries.names or ()), *added.names) if entry is not added and added.names else None
    return list_of([*entries.items, entry], names, entries.info.rows.low + 1)


def _removed(entries: Sketch, index: Sketch) -> Sketch | None:
    if not entries.items:
        return None
    at, names = _position(entries, index) or 0, entries.names
    items = [*entries.items[:at], *entries.items[at + 1 :]]
    rest = list_of(items, names and (*names[:at], *names[at + 1 :]), entries.info.rows.low - 1)
    removed = list_of(entries.items[at : at + 1], names and names[at : at + 1])
    return results_of(replace(rest, at_bound=entries.at_bound), removed)
