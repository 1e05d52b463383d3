"""A frame as blocks of rows, each of which holds its columns one after another."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from foretell.errors import ScriptError
from foretell.io.arrow import from_numpy
from foretell.io.blockwise.tasks import runs
from foretell.io.formats.binary.matrix import read_matrix
from foretell.io.formats.binary.sequence_file import (
    Classes,
    Cursor,
    read_at_most,
    read_file_header,
    read_records,
    write_records,
)
from foretell.io.frames import frame_of_matrix, require_frame_room
from foretell.io.room import require_memory
from foretell.io.sink import Entries, Sink
from foretell.io.source import Part, Source
from foretell.ir.info import ANY_MATRIX, ELEMENT_BYTES, Info, Kind
from foretell.ops.frame_schema import (
    NO_NOTES,
    ColumnNotes,
    arrow_type,
    default_names,
    filled_names,
    notes_of,
    type_name,
    with_notes,
)
from foretell.ops.values import Value
from foretell.support.lazy import np, pa, pc

_CLASSES = Classes(
    b"org.apache.hadoop.io.LongWritable", b"org.apache.sysds.runtime.frame.data.FrameBlock"
)
_ROWS_PER_BLOCK = 1000
_COPIES_OF_A_BLOCK = 3
_STRINGS, _BYTES, _BITS, _CHARACTERS, _MASKED = 0, 1, 2, 7, 9


class _Coding(NamedTuple):
    type_code: int
    storage: int
    dtype: str


_CODINGS = {
    "STRING": _Coding(8, _STRINGS, ""),
    "BOOLEAN": _Coding(7, _BYTES, "u1"),
    "INT32": _Coding(5, 3, ">i4"),
    "INT64": _Coding(6, 4, ">i8"),
    "FP32": _Coding(3, 5, ">f4"),
    "FP64": _Coding(4, 6, ">f8"),
}
_TYPE_NAMES = {12: "STRING", **{coding.type_code: name for name, coding in _CODINGS.items()}}
_DTYPES = {coding.storage: coding.dtype for coding in _CODINGS.values()}


def read_header(source: Source) -> Info:
    classes, _, _ = read_file_header(source.parts[0])
    return Info(Kind.FRAME) if classes.value.endswith(b"FrameBlock") else ANY_MATRIX


class _Place(NamedTuple):
    first_row: int
    part: Part
    offset: int
    size: int


def read_frame(source: Source) -> Value:
    if read_header(source).is_matrix:
        return frame_of_matrix(read_matrix(source), source)
    return pa.concat_tables([task() for task in frame_tasks(source, math.inf)])


def frame_tasks(source: Source, most_bytes: float) -> list[Callable[[], Value]]:
    if read_header(source).is_matrix:
        return [partial(pa.table, read_frame(source))]
    found = []
    for record in read_records(source, _CLASSES):
        what = f"{source.path}: one block of the frame"
        require_memory(_COPIES_OF_A_BLOCK * record.left, source.room, what)
        first_row, rows = record.numbers("qi")
        found.append((_Place(first_row, record.part, record.offset, len(record.content)), rows))
    if not found:
        raise source.error("expected blocks of a frame, found none")
    found.sort(key=lambda x: x[0].first_row)
    next_row = 1
    for (first_row, *_), rows in found:
        if first_row != next_row:
            raise source.error(f"expected a block from row {next_row:,}, found row {first_row:,}")
        next_row += rows
    shared, places = source.for_tasks(), [place for place, _ in found]
    schema = next(_blocks_at(shared, places[:1])).schema
    sizes = [max(x.size, rows * len(schema) * ELEMENT_BYTES) for x, rows in found]
    return [partial(_table, shared, places[run], schema) for run in runs(sizes, most_bytes)]


def _blocks_at(source: Source, places: Sequence[_Place]) -> Iterator[Any]:
    for part, own in groupby(places, key=lambda x: x.part):
        with part.open() as stream:
            for _, _, offset, size in own:
                stream.seek(offset)
                record = Cursor(part, offset, read_at_most(stream, size))
                record.numbers("q")
                yield _block(source, record)


def _table(source: Source, places: Sequence[_Place], schema: Any) -> Value:
    tables = []
    for (first_row, *_), block in zip(places, _blocks_at(source, places), strict=True):
        if block.schema.types != schema.types:
            raise source.error(f"the columns from row {first_row:,} differ from those before")
        tables.append(pa.Table.from_arrays(block.columns, schema=schema))
    return pa.concat_tables(tables)


def _block(source: Source, record: Cursor) -> Any:
    rows, cols, is_plain = record.numbers("ii?")
    if rows < 0 or not 0 <= cols <= record.left:
        raise record.error(f"expected a frame block, found one of {rows} x {cols}")
    if rows > (_ROWS_PER_BLOCK if source.options.rows is None else source.options.rows):
        require_frame_room(source, rows, cols)
    names, notes, columns = [], [], []
    for _ in range(cols):
        (code,) = record.numbers("b")
        if abs(code) not in _TYPE_NAMES:
            raise record.error(f"column type {abs(code)} is not supported")
        column_type = arrow_type(_TYPE_NAMES[abs(code)])
        names.append("" if is_plain else _string(record))
        notes.append(NO_NOTES if is_plain else _notes(record))
        column = pa.nulls(rows, column_type) if code < 0 else _column(record, rows)
        if column.type != column_type:
            raise record.error(f"expected a column of {column_type}, found {column.type}")
        columns.append(column)
    record.finish()
    return with_notes(pa.Table.from_arrays(columns, filled_names(names)), notes)


def _notes(record: Cursor) -> ColumnNotes:
    (count,) = record.numbers("q")
    return ColumnNotes(count if count >= 0 else None, _string(record) or None)


def _column(record: Cursor, rows: int, *, is_nested: bool = False) -> Any:
    (storage,) = record.numbers("B")
    if storage == _STRINGS:
        record.numbers("q")
        return pa.array([_string(record) or None for _ in range(rows)], pa.string())
    if storage == _CHARACTERS:
        units = record.array(">u2", rows).tolist()
        texts = [chr(unit).encode(errors="replace") if unit else None for unit in units]
        return pa.array(texts, pa.string())
    if storage == _BITS:
        _, words = record.numbers("ii")
        bits = np.unpackbits(record.array(">u8", words).astype("<u8").view("u1"), bitorder="little")
        if len(bits) < rows:
            raise record.error(f"expected {rows:,} bits, found {len(bits):,}")
        return from_numpy(bits[:rows].astype(bool))
    if storage == _MASKED and not is_nested:
        values, is_present = [_column(record, rows, is_nested=True) for _ in range(2)]
        if is_present.type != pa.bool_():
            raise record.error(f"expected a mask of booleans, found {is_present.type}")
        return pc.if_else(is_present, values, pa.scalar(None, values.type))
    if storage not in _DTYPES:
        raise record.error(f"column storage {storage} is not supported")
    values = record.array(_DTYPES[storage], rows)
    return from_numpy(values.astype(bool if storage == _BYTES else values.dtype.newbyteorder("=")))


def _string(record: Cursor) -> str:
    """Reads a string in Java's modified UTF-8: two bytes for NUL, and surrogate pairs."""
    content = record.take(*record.numbers("H"))
    if content.isascii():
        return content.decode()
    try:
        units = content.replace(b"\xc0\x80", b"\0").decode(errors="surrogatepass")
        return units.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        raise record.error("a string is not valid UTF-8") from None


def _string_bytes(text: str) -> bytes:
    if not text.isascii():
        text = re.sub("[\U00010000-\U0010ffff]", _surrogate_pair, text)
    content = text.encode(errors="surrogatepass").replace(b"\0", b"\xc0\x80")
    if len(content) >= 2**16:
        raise ScriptError("the binary format cannot hold a string of over 65,535 bytes; use csv")
    return struct.pack(">H", len(content)) + content


def _surrogate_pair(match: re.Match[str]) -> str:
    return "".join(map(chr, struct.unpack(">HH", match[0].encode("utf-16-be"))))


def write_frame(frame: Value, sink: Sink) -> Entries:
    return write_frame_blocks([frame], sink)


def write_frame_blocks(tables: Iterable[Value], sink: Sink) -> Entries:
    write_records(sink.stream, _CLASSES, _records(tables))
    return {}


def _in_full_blocks(tables: Iterable[Value]) -> Iterator[Value]:
    """Regroups the tables into full blocks, except the last. A frame with no rows is one block."""
    rest, is_first = None, True
    for table in tables:
        rest = table if rest is None else pa.concat_tables([rest, table])
        while rest.num_columns and rest.num_rows >= _ROWS_PER_BLOCK:
            yield rest.slice(0, _ROWS_PER_BLOCK)
            rest, is_first = rest.slice(_ROWS_PER_BLOCK), False
    if rest is not None and (rest.num_rows or is_first):
        yield rest


def _records(tables: Iterable[Value]) -> Iterator[tuple[bytes, bytes]]:
    for at, block in enumerate(_in_full_blocks(tables)):
        notes = [notes_of(field) for field in block.schema]
        is_plain = block.column_names == default_names(len(notes)) and set(notes) <= {NO_NOTES}
        pieces = [struct.pack(">ii?", block.num_rows, block.num_columns, is_plain)]
        for name, note, column in zip(block.column_names, notes, block.columns, strict=True):
            coding = _CODINGS[type_name(column.type)]
            pieces.append(bytes([coding.type_code]))
            if not is_plain:
                count = struct.pack(">q", -1 if note.code_count is None else note.code_count)
                pieces += [_string_bytes(name), count, _string_bytes(note.replacement or "")]
            pieces.append(_column_bytes(column, coding))
        yield struct.pack(">q", at * _ROWS_PER_BLOCK + 1), b"".join(pieces)


def _column_bytes(column: Any, coding: _Coding) -> bytes:
    if coding.storage == _STRINGS:
        strings = b"".join(_string_bytes(text or "") for text in column.to_pylist())
        return struct.pack(">Bq", _STRINGS, len(strings) + 64 * len(column)) + strings
    if column.null_count:
        values = _column_bytes(column.fill_null(pa.scalar(0).cast(column.type)), coding)
        return bytes([_MASKED]) + values + _column_bytes(column.is_valid(), _CODINGS["BOOLEAN"])
    return bytes([coding.storage]) + np.asarray(column).astype(coding.dtype).tobytes()
