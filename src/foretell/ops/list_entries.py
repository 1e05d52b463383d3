"""Indexing a list, by position or by name."""

from __future__ import annotations

from foretell.errors import ScriptError, suggestion
from foretell.ir.info import ElementType, Info, Kind
from foretell.ir.sizes import ONE, UNKNOWN_SIZE, Size
from foretell.ops.claims import NOTABLE_BYTES, SMALLEST_CLAIM, claim
from foretell.ops.index_ranges import axis_size, axis_slice
from foretell.ops.parameters import OperandError
from foretell.ops.values import ListValue, Value, describe, list_info


def selected_info(entries: Info, first: Info, last: Info, position: int) -> Info:
    if ElementType.STRING in (first.element_type, last.element_type):
        return Info(Kind.LIST, rows=ONE if last.is_absent else UNKNOWN_SIZE)
    count = axis_size(first, last, entries.rows, "entry", position)
    if entries.items is not None and first.value is not None and count.exact is not None:
        start = int(first.value) - 1
        return list_info(entries.items[start : start + count.exact])
    return Info(Kind.LIST, rows=count)


def assigned_info(entries: Info, new: Info, first: Info, last: Info, position: int) -> Info:
    selected_info(entries, first, last, position)
    if entries.items is None or new.kind in (Kind.LIST, Kind.UNKNOWN):
        return Info(Kind.LIST, rows=entries.rows)
    if first.value is not None and not isinstance(first.value, str) and last.is_absent:
        at = int(first.value) - 1
        return list_info((*entries.items[:at], new, *entries.items[at + 1 :]))
    return list_info(tuple([item.join(new) for item in entries.items]))


def select(entries: ListValue, first: Value, last: Value) -> ListValue:
    chosen = _slice(entries, first, last)
    return ListValue(entries.items[chosen], entries.names and entries.names[chosen])


def assign(entries: ListValue, new: Value, first: Value, last: Value) -> ListValue:
    """A list as long as the range replaces it entry by entry. Any other value fills one entry."""
    chosen = _slice(entries, first, last)
    count = chosen.stop - chosen.start
    spread = isinstance(new, ListValue) and len(new.items) == count
    if not spread and count != 1:
        raise OperandError(f"cannot assign {{1}} to {Size.of(count)} entries of {{0}}")
    items = list(entries.items)
    items[chosen] = new.items if spread else [new]
    names = entries.names
    if names and spread and new.names:  # as in SystemDS, named entries bring their names
        names = (*names[: chosen.start], *new.names, *names[chosen.stop :])
    return ListValue(tuple(items), names)


def _slice(entries: ListValue, first: Value, last: Value) -> slice:
    first, last = (_position(entries, x) if isinstance(x, str) else x for x in (first, last))
    return axis_slice(first, last, len(entries.items))


def _position(entries: ListValue, name: str) -> int:
    names = entries.names or ()
    if name not in names:
        known = f"; its names are {', '.join(names[:20])}" if names else "; it has no names"
        raise ScriptError(f'the list has no entry "{name}"{suggestion(name, names) or known}')
    return names.index(name) + 1


def claim_entry(entry: Value) -> None:
    """Claims room for another entry like this one. Values that are each too small for the memory
    guard to check can add up in a list."""
    size = len(entry) if type(entry) is str else describe(entry).bytes
    claim(min(max(size, SMALLEST_CLAIM), NOTABLE_BYTES))
