"""What a CSV file and its `.mtd` store about a frame's columns, besides their elements.

A transform's metadata has two lines above its rows, as in SystemDS. Names that no header holds go
into the description in the `.mtd`, as SystemDS refuses a key that it does not know.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from foretell.io.formats.csv.records import Record
from foretell.io.options import Options
from foretell.io.source import Part
from foretell.ops.frame_schema import NO_NOTES, ColumnNotes

# The dot may have been written in one encoding and read in another.
NOTE_LABEL = re.compile(rb"#Meta.{1,4}(MV|ND)\b")
_NAMES_LABEL = "Columns: "
_NO_REPLACEMENT = "null"


def note_lines(notes: Sequence[ColumnNotes]) -> list[list[str]]:
    if all(note == NO_NOTES for note in notes):
        return []
    return [
        ["#Meta·MV", *[_NO_REPLACEMENT if x is None else x for _, x in notes]],
        ["#Meta·ND", *[str(-1 if count is None else count) for count, _ in notes]],
    ]


def with_names(description: str | None, names: Sequence[str]) -> str:
    return "\n".join([*filter(None, [description]), _NAMES_LABEL + json.dumps(list(names))])


def described_names(options: Options, count: int) -> list[str] | None:
    with suppress(ValueError, TypeError, RecursionError):
        names = json.loads(
            (options.description or "").rpartition("\n")[2].removeprefix(_NAMES_LABEL)
        )
        if isinstance(names, list) and len(names) == count and "".join(names).encode():
            return names
    return None


def parse_notes(part: Part, lines: Sequence[Record], width: int) -> list[ColumnNotes]:
    notes = [NO_NOTES] * width
    for line in lines:
        label, *fields = line.fields
        if len(fields) != width:
            message = f"expected {width} fields after {label}, found {len(fields)}"
            raise part.error(message, line.line)
        for at, text in enumerate(fields):
            if label.endswith("MV") and text not in ("", _NO_REPLACEMENT):
                notes[at] = notes[at]._replace(replacement=text)
            elif label.endswith("ND") and re.fullmatch("[0-9]{1,18}", text):
                notes[at] = notes[at]._replace(code_count=int(text))
    return notes
