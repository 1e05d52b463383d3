"""Writes CSV."""

from __future__ import annotations

import re
from typing import Any

from foretell.errors import ScriptError
from foretell.io.arrow import bytes_of, joined, string
from foretell.io.formats.csv.notes import note_lines
from foretell.io.frames import spell_column
from foretell.io.rows import Rows
from foretell.io.sink import Entries, Sink
from foretell.io.text.output import BLANK, DOUBLE, INDEX, Numbers, write_numbers
from foretell.lazy import np, pa, pc
from foretell.ops.frame_schema import default_names, notes_of
from foretell.ops.storage import dense
from foretell.ops.values import Matrix, Value

_ROWS_PER_BATCH = 2**14


def _separator(sink: Sink) -> str:
    is_tabbed = sink.path.lower().removesuffix(".gz").endswith((".tsv", ".tab"))
    sep = sink.options.sep or ("\t" if is_tabbed else ",")
    if re.fullmatch(r"[-.\w]", sep, re.ASCII) and sep != "_":
        raise ScriptError(f'cannot write {sink.path}: sep="{sep}" could be part of a value')
    return sep


def write_matrix(matrix: Rows, sink: Sink) -> Entries:
    sep, cols = _separator(sink), matrix.shape[1]
    has_header = bool(sink.options.header and cols)
    if has_header:
        sink.stream.write((sep.join(default_names(cols)) + "\n").encode())
    matrix.write(write_rows, sink)
    return {"header": has_header, "sep": sep}


def write_rows(matrix: Matrix, top: int, sink: Sink) -> None:
    sep, (rows, cols) = _separator(sink), matrix.shape
    zero_style = BLANK if sink.options.sparse else INDEX

    def lay_out(block: Matrix, first_row: int) -> Numbers:
        values = dense(block).reshape(-1)
        ends_line = np.zeros(len(values), np.int8)
        ends_line[cols - 1 :: cols] = 1
        return Numbers(values, np.where(values == 0, zero_style, DOUBLE), ends_line, (sep, "\n"))

    if cols:
        write_numbers(matrix, sink, lay_out, with_zeros=True)
    else:
        sink.stream.write(b"\n" * rows)


def write_frame(frame: Value, sink: Sink) -> Entries:
    sep = _separator(sink)
    header = [frame.column_names] if sink.options.header and frame.num_columns else []
    for line in header + note_lines([notes_of(field) for field in frame.schema]):
        fields = _as_fields(pa.array(line, pa.string()), sep).to_pylist()
        sink.stream.write((sep.join(fields) + "\n").encode())
    write_frame_rows(frame, 0, sink)
    return {"header": bool(sink.options.header), "sep": sep}


def write_frame_rows(frame: Value, first_row: int, sink: Sink) -> None:
    sep = _separator(sink)
    for batch in frame.combine_chunks().to_batches(_ROWS_PER_BATCH) if frame.num_columns else ():
        columns = [_as_fields(spell_column(column), sep) for column in batch.columns]
        lines = pc.binary_join_element_wise(*columns, string(sep))
        sink.stream.write(bytes_of(joined(lines, "\n")))


def _as_fields(texts: Any, sep: str) -> Any:
    """Quoted only where they must be, because SystemDS keeps the quotes."""
    texts = texts.fill_null(string(""))
    marks = "".join(f"\\x{{{ord(mark):x}}}" for mark in sep + '"\r\n')
    needs_quotes = pc.match_substring_regex(texts, f"[{marks}]")
    if not pc.any(needs_quotes).as_py():
        return texts
    in_quotes = joined('"', pc.replace_substring(texts, '"', '""'), '"')
    return pc.if_else(needs_quotes, in_quotes, texts)
