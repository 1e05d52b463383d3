"""Detects a file's format."""

from __future__ import annotations

import re

from foretell.io.format_table import Format, format_by_extension, format_by_magic, format_named
from foretell.io.source import Source

_IJV_LINE = re.compile(rb"\s*\d+[ \t]+\d+[ \t]+[^\s,;]+\s*")
_LIBSVM_LINE = re.compile(rb"\s*[-+.\d][-+.\w]*[\s,]+(?:\d+|qid):")  # notes have colons too
_UNSUPPORTED = {
    b"\x89HDF": "HDF5",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"BZh91AY": "bzip2",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "Zstandard",
    b"ARROW1": "Arrow IPC",
    b"\x80\x04\x95": "a pickle",
    b"\x80\x05\x95": "a pickle",
}


def detect_format(source: Source) -> Format:
    """The format from the options, or else the file's signature, extension or first lines."""
    options = source.options
    if options.format is not None:
        return format_named(options.format)
    part = source.parts[0]
    if signed := format_by_magic(part.head):
        return signed
    for magic, description in _UNSUPPORTED.items():
        if part.head.startswith(magic):
            raise part.error(f"this is {description}, which foretell does not read")
    named = format_by_extension(source.path) or format_by_extension(part.name)
    # Text without a banner is not Matrix Market, but SystemDS's users call anything .mtx.
    if named and not (named.magic and named.numbers_per_element):
        return named
    if options.index_sep is None and (options.sep is not None or options.header is not None):
        return format_named("csv")
    return format_named(_format_of_lines(source))


def _format_of_lines(source: Source) -> str:
    lines = [line for line in source.parts[0].head.splitlines() if line.strip()]
    if any(b"matrixmarket" in line.lower() for line in lines[:2]):
        return "mm"  # its banner is damaged, and it would pass for a table under a title
    if source.options.index_sep or any(_LIBSVM_LINE.match(line) for line in lines):
        return "libsvm"
    whole_lines = lines[:-1] or lines
    if not all(_IJV_LINE.fullmatch(line) for line in whole_lines):
        return "csv"
    if source.options.rows is not None and source.options.cols is not None:
        return "text"
    if not lines:
        return "csv"
    raise source.error(
        "its lines may be `row column value` or a table of three columns; "
        'pass format="text" or format="csv"'
    )
