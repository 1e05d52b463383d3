"""Reads the folder of metadata files that SystemML's `transform` wrote."""

from __future__ import annotations

import csv
import io
from pathlib import Path

from foretell.errors import ScriptError
from foretell.ops.frame_columns import Frame, text_column
from foretell.ops.frames.transforms.metadata import (
    Entries,
    bin_entries,
    metadata_frame,
    plain_entries,
    token_entries,
)
from foretell.ops.frames.transforms.spec import MOST_BINS, Coding, Treatment, parse_spec, treatments
from foretell.ops.number_text import parse_double
from foretell.support.lazy import np


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8")
    except (OSError, ValueError) as error:
        raise ScriptError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def _records(path: Path, layout: str) -> list[list[str]]:
    """`layout` names the fields that each line must have."""
    try:
        records = [record for record in csv.reader(io.StringIO(_text(path))) if record]
    except csv.Error:
        records = []
    if not records or min(map(len, records)) <= layout.count(","):
        raise ScriptError(f"{path}: expected lines like {layout}")
    return records


def _number(path: Path, text: str, most: int | None = None) -> float:
    """Parses a number. With `most`, it must be a whole number from 1 to that."""
    number = parse_double(text)
    if number is None or (most and not (1 <= number <= most and number.is_integer())):
        wanted = f"a whole number from 1 to {most:,}" if most else "a number"
        raise ScriptError(f'{path}: expected {wanted}, found "{text}"')
    return number


def _codes(folder: Path, treatment: Treatment) -> Entries:
    if treatment.coding is Coding.RECODE:
        path = folder / "Recode" / f"{treatment.name}.map"
        records = _records(path, "token,code")
        codes = [int(_number(path, record[1], len(records))) for record in records]
        return token_entries(text_column([record[0] for record in records]), codes)
    if treatment.coding is Coding.BIN:
        path = folder / "Bin" / f"{treatment.name}.bin"
        _, low, _, width, count, *_ = _records(path, "column,min,max,width,count")[0]
        edges = np.arange(_number(path, count, MOST_BINS) + 1)
        return bin_entries(_number(path, low) + edges * _number(path, width))
    return plain_entries()


def _entries(folder: Path, treatment: Treatment) -> Entries:
    entries, path = _codes(folder, treatment), folder / "Impute" / f"{treatment.name}.impute"
    if "impute" not in treatment.directives or not path.exists():
        return entries
    return entries._replace(replacement=_records(path, "column,value")[0][1])


def read_metadata(spec: str, path: str, sep: str) -> Frame:
    if not sep:
        raise ScriptError("transformmeta needs sep to be one or more characters")
    folder = Path(path)
    names = [name.strip('"') for name in _text(folder / "column.names").strip().split(sep)]
    return metadata_frame(names, [_entries(folder, x) for x in treatments(parse_spec(spec), names)])
