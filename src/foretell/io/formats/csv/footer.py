"""Finds the totals and the notes below a table."""

from __future__ import annotations

import math
import re
from collections import deque
from collections.abc import Sequence

from foretell.io.formats.csv.first_lines import FieldKind, are_numbers, field_kind
from foretell.io.formats.csv.layout import Layout
from foretell.io.formats.csv.records import Record, records
from foretell.io.source import Part, Source, quoted
from foretell.io.text.lines import utf8_blocks
from foretell.io.text.spans import is_seekable
from foretell.ops.spellings import parse_number

_TAIL_BYTES = 2**17
_LAST_LINES = 16
_TOTAL = re.compile(r"(?:(?:grand |sub ?)?totals?|sum|summe|gesamt) ?:?", re.IGNORECASE)
_TOTAL_IN_A_LINE = re.compile(_TOTAL.pattern.encode(), re.IGNORECASE)
_MAYBE_TOTAL = re.compile(r"|all|overall|(?:grand )?totals?\b.*", re.IGNORECASE)


def footer_lines(source: Source, layout: Layout) -> int:
    """How many lines at the end of the last part are not data."""
    options, part = source.options, source.parts[-1]
    is_plain_column = layout.width < 2 and not layout.refuses_blank_lines
    if options.footer is not None or options.rows is not None or is_plain_column:
        return options.footer or 0
    lines, is_whole = _tail(part, options.encoding)
    if layout.refuses_blank_lines:
        return next((at for at, x in enumerate(reversed(lines)) if x.strip()), len(lines))
    is_whole &= len(source.parts) == 1
    lines = lines[layout.skip :] if is_whole else lines
    last = list(records(b"".join(lines[-_LAST_LINES:]), layout.sep, len(lines[:-_LAST_LINES])))
    table = _without_notes(source, last, layout)
    cut = last[len(table)].line if len(table) < len(last) else len(lines)
    filled = [x for x in table if any(x.fields)]
    above = lines[: filled[-1].line] if is_whole and filled else []
    if len(filled) > 1 and _is_total(source, layout, filled[-1].fields, above):
        cut = filled[-1].line
    rows = records(b"".join(filter(_TOTAL_IN_A_LINE.search, lines[:cut])), layout.sep)
    named = [(x[1], row) for row in rows if (x := _label(source, row.fields))]
    named = [(label, row) for label, row in named if _TOTAL.fullmatch(label)]
    for label, row in named:
        if len(named) == 1 or label.lower().startswith(("sub", "grand")):  # it is not a category
            raise _undecided(source, row.fields)
    if count := len(lines) - cut:
        source.warn(
            f"{part.name}: skipped the totals or notes at its end ({quoted(lines[cut].strip())}); "
            f"pass footer={count} to confirm"
        )
    return count


def _tail(part: Part, encoding: str | None) -> tuple[list[bytes], bool]:
    """The last lines, and whether they are the whole file."""
    if is_seekable(part, encoding) and part.stored_bytes >= _TAIL_BYTES:
        with part.open() as stream:
            stream.seek(part.stored_bytes - _TAIL_BYTES)
            text = stream.read(_TAIL_BYTES)
    else:
        text = b"".join(deque(utf8_blocks(part, encoding, _TAIL_BYTES), 2))
    is_whole = len(text) < _TAIL_BYTES // 2 or part.stored_bytes < _TAIL_BYTES > len(text)
    return text.splitlines(keepends=True)[not is_whole :], is_whole


def _without_notes(source: Source, last: list[Record], layout: Layout) -> list[Record]:
    """Notes are text in the first field only, below a gap, in a table that has numbers."""
    at = len(last)
    while at and not last[at - 1].is_broken and _is_prose(source, last[at - 1], layout):
        at -= 1
    gap = next((x for x in range(at, len(last)) if not any(last[x].fields)), len(last))
    notes = [x for x in range(gap, len(last)) if any(last[x].fields)]
    is_close_set = at == 1 or (at > 1 and any(last[at - 2].fields))
    return last[: notes[0]] if is_close_set and notes and layout.numeric else last


def _is_prose(source: Source, record: Record, layout: Layout) -> bool:
    kinds = [field_kind(source, x) for x in record.fields]
    if kinds[:1] != [FieldKind.TEXT]:
        return not any(record.fields)
    if len(kinds) != layout.width:
        return FieldKind.NUMBER not in kinds or record.fields[0].endswith(":")
    return not any(record.fields[1:]) and (0 in layout.numeric or " " in record.fields[0])


def _label(source: Source, fields: Sequence[str]) -> tuple[int, str] | None:
    """The first text of a row and its position, if only numbers follow."""
    at = next((at for at, x in enumerate(fields) if field_kind(source, x) is FieldKind.TEXT), 0)
    return (at, fields[at]) if are_numbers(source, fields[at + 1 :]) else None


def _is_total(source: Source, layout: Layout, fields: Sequence[str], above: list[bytes]) -> bool:
    """Whether a row is a total. The lines `above` it are given to add up only in a small file."""
    at, label = _label(source, fields) or (0, None)
    if label is None or not (_TOTAL.fullmatch(label) or _MAYBE_TOTAL.fullmatch(label)):
        return False
    if label and at in layout.numeric:
        return True
    table = [x.fields for x in records(b"".join(above), layout.sep)]
    table = [x for x in table if len(x) == len(fields) and any(x)]
    sums = [
        math.isclose(stated, sum(_value(x[col], layout) for x in table), rel_tol=1e-4)
        for col in range(at + 1, len(fields))
        if (stated := _value(fields[col], layout))
    ]
    adds_up = len(table) > 1 and any(sums) and (all(sums) or bool(_TOTAL.fullmatch(label)))
    if adds_up and not label and len(table) > 2:
        raise _undecided(source, fields)
    return adds_up and bool(label)


def _undecided(source: Source, fields: Sequence[str]) -> Exception:
    return source.parts[-1].error(
        f"the row {quoted(', '.join(fields[:20]))} may be totals; pass footer=0 if it is data; "
        "otherwise remove it, or if it is the last line, pass footer=1"
    )


def _value(field: str, layout: Layout) -> float:
    number = parse_number(field, layout.decimal)
    return number if number and math.isfinite(number) else 0.0
