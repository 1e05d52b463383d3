"""Estimates the size of a file's value from a small part of it. No result may depend on it."""

from __future__ import annotations

import re
import zlib
from contextlib import suppress
from typing import NamedTuple

from foretell.errors import ScriptError
from foretell.io.detection import detect_format
from foretell.io.metadata import load_metadata
from foretell.io.options import Options, combine
from foretell.io.source import Part, Source
from foretell.ir.info import ELEMENT_BYTES, Info, Kind
from foretell.ir.sizes import Size
from foretell.ops.storage import created_info
from foretell.ops.values import frame_info

_OFFSET_BYTES = 4
_PROBES = 8
_PROBE_BYTES = 2**15
_MOST_UNPACKED_BYTES = 2**22
_MOST_FIELDS_PARSED = 20_000
_MOST_LINES_PARSED = 1000
_ROOM = 100e6
PLACE = re.compile(r"\s*(\d{1,15})\s+(\d{1,15})\s")
_ZERO = re.compile(r'\s*+"?[-+]?0*+[.,]?0*(?:[eE][-+]?\d+)?"?\s*')


class Sample(NamedTuple):
    expected: Info
    limit: Info
    """The bounds that follow from the length of the file."""


class _Lines(NamedTuple):
    seen: list[str]
    in_all: int


def source_to_sample(path: str, arguments: Options) -> Source | None:
    source = Source(path, combine(arguments, load_metadata(path)), room=_ROOM)
    is_table = source.options.kind not in (Kind.SCALAR, Kind.LIST)
    return source if source.is_on_disk and is_table else None


def sample_file(path: str, arguments: Options) -> Sample | None:
    with suppress(ScriptError, OSError, ValueError, zlib.error):
        if source := source_to_sample(path, arguments):
            file_format = detect_format(source)
            if file_format.defines("sample_frame"):
                return Sample(file_format.module.sample_frame(source), Info(Kind.FRAME))
            sampler = _SAMPLERS.get(file_format.name)
            sample = sampler(source, sampled_lines(source)) if sampler else None
            if sample and sample.expected.is_matrix and source.options.kind is Kind.FRAME:
                return _as_frame(source, sample.expected)
            return sample
    return None


def _as_frame(source: Source, matrix: Info) -> Sample:
    """A frame stores every element, and its strings may be as long as the file."""
    element_bytes = max(ELEMENT_BYTES, source.expected_bytes / max(1, matrix.elements))
    return Sample(
        frame_info(matrix.rows, matrix.cols, element_bytes=element_bytes), Info(Kind.FRAME)
    )


def _table(source: Source, lines: _Lines) -> Sample | None:
    from foretell.io.formats.csv.layout import find_layout

    options, layout = source.options, find_layout(source)
    cols, data = len(layout.chosen), lines.seen[layout.skip :]
    share = _records_per_line(data, layout.sep)
    rows = options.rows
    if rows is None:
        rows = round(max(0, lines.in_all - layout.skip) * share)
    if options.kind is Kind.FRAME:
        element_bytes = _element_bytes(source, lines, layout.width * share)
        expected = frame_info(rows, cols, element_bytes=element_bytes)
        return Sample(expected, Info(Kind.FRAME))
    most_fields = _MOST_FIELDS_PARSED
    stride = 1 + len(data) * layout.width // most_fields
    fields = [
        x for line in data[::stride] for x in line.split(layout.sep, most_fields)[:most_fields]
    ]
    zeros = sum(bool(_ZERO.fullmatch(x) and (x.strip() or options.fill)) for x in fields)
    # Even an empty field takes a byte, for its separator.
    is_packed = any(part.is_gzipped for part in source.parts)
    most = None if is_packed else (source.expected_bytes + len(source.parts)) // max(1, cols)
    density = 1 - zeros / max(1, len(fields))
    return Sample(created_info(rows, cols, density=density), created_info(Size(0, most), cols))


def _records_per_line(lines: list[str], sep: str | None) -> float:
    """Below 1 if quoted fields hold line breaks. Only the file's start is known to lie outside
    quotes, so only that is parsed."""
    from foretell.io.formats.csv.records import records

    text = "\n".join(lines[:_MOST_LINES_PARSED]).encode()[:_PROBE_BYTES]
    if b'"' not in text:
        return 1.0
    return sum(1 for _ in records(text, sep)) / len(text.splitlines())


def _element_bytes(source: Source, lines: _Lines, fields_per_line: float) -> float:
    """Bytes per element of a frame. A field stays text, with an offset, unless a schema converts
    it."""
    field = sum(len(x.encode()) for x in lines.seen) / max(1, len(lines.seen) * fields_per_line)
    is_text = "STRING" in (source.options.schema or ("STRING",))
    return max(ELEMENT_BYTES, round(field + _OFFSET_BYTES) * is_text)


def _triples(source: Source, lines: _Lines) -> Sample | None:
    rows, cols = source.options.rows, source.options.cols
    if not (rows and cols):
        places = [x for line in lines.seen if (x := PLACE.match(line))]
        if not places:
            return None
        rows, cols = rows or max(int(x[1]) for x in places), cols or max(int(x[2]) for x in places)
    expected = created_info(rows, cols, density=min(1.0, lines.in_all / max(1, rows * cols)))
    return Sample(expected, created_info(source.options.rows, source.options.cols))


def _labelled_rows(source: Source, lines: _Lines) -> Sample | None:
    indexes = [int(x) for line in lines.seen for x in re.findall(r"(\d{1,18}):", line)]
    is_from_zero = source.options.zero_based or 0 in indexes
    cols = 1 + (source.options.cols or max(indexes, default=0) + is_from_zero)
    density = min(1.0, (1 + len(indexes) / max(1, len(lines.seen))) / cols)
    return Sample(created_info(lines.in_all, cols, density=density), created_info(None, None))


_SAMPLERS = {"csv": _table, "text": _triples, "libsvm": _labelled_rows}


def sampled_lines(source: Source) -> _Lines:
    """Samples the lines of the first part, which stands for all the parts."""
    part = source.parts[0]
    pieces, share = _unpacked_start(part) if part.is_gzipped else _spread_pieces(part)
    ends = [x.count(b"\n") or x.count(b"\r") for x in pieces]
    count = sum(ends) + (share == 1 and pieces[0][-1:] not in b"\r\n")
    split = [piece.decode(errors="replace").splitlines() for piece in pieces]
    # A piece may start and end in the middle of a line.
    seen = split[0] if share == 1 else split[0][:-1] + [x for more in split[1:] for x in more[1:-1]]
    share *= max(1, part.stored_bytes) / max(1, sum(x.stored_bytes for x in source.parts))
    return _Lines(seen or split[0], round(count / share))


def _spread_pieces(part: Part) -> tuple[list[bytes], float]:
    """Pieces from all over a file, and the fraction that they cover. Wide rows get longer
    pieces."""
    size, length = part.stored_bytes, _PROBE_BYTES
    with part.open() as stream:
        length = max(length, 4 * len(stream.read(_MOST_UNPACKED_BYTES // 4).partition(b"\n")[0]))
        stream.seek(0)
        if size <= _PROBES * length:
            return [stream.read(size)], 1.0
        pieces = []
        for probe in range(_PROBES):
            stream.seek(probe * (size - length) // (_PROBES - 1))
            pieces.append(stream.read(length))
    return pieces, _PROBES * length / size


def _unpacked_start(part: Part) -> tuple[list[bytes], float]:
    with part.open_raw() as stream:
        packed = stream.read(_PROBES * _PROBE_BYTES)
    unpacker = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
    text = unpacker.decompress(packed, _MOST_UNPACKED_BYTES)
    used = len(packed) - len(unpacker.unconsumed_tail) - len(unpacker.unused_data)
    return [text], used / part.stored_bytes
