"""Writes CSV."""

from __future__ import annotations

import re
from typing import Any

from foretell.errors import ScriptError
from foretell.io.arrow import bytes_of, joined, string, strings
from foretell.io.formats.csv.notes import note_lines, with_names
from foretell.io.frames import spell_column
from foretell.io.rows import Rows
from foretell.io.sink import Entries, Sink
from foretell.io.text.output import BLANK, DOUBLE, INDEX, Numbers, write_numbers
from foretell.ops.frame_schema import default_names, notes_of
from foretell.ops.storage import dense
from foretell.ops.values import Matrix, Value
from foretell.support.lazy import np, pc

_ELEMENTS_AT_ONCE = 2**16
_FEWEST_ROWS_AT_ONCE = 256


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
        for start in range(0, cols, _ELEMENTS_AT_ONCE):
            stop = min(cols, start + _ELEMENTS_AT_ONCE)
            names = sep.join([f"C{at + 1}" for at in range(start, stop)])
            sink.stream.write((names + (sep if stop < cols else "\n")).encode())
    matrix.write(write_rows, sink)
    return {"header": has_header, "sep": sep}


def write_rows(matrix: Matrix, top: int, sink: Sink) -> None:
    sep, (rows, cols) = _separator(sink), matrix.shape
    zero_style = BLANK if sink.options.sparse else INDEX

    def lay_out(block: Matrix, first_row: int) -> Numbers:
        values = dense(block).reshape(-1)
        ends_line = np.zeros(len(values), np.int8)
        ends_line[(cols - 1 - first_row * block.shape[1]) % cols :: cols] = 1
        return Numbers(values, np.where(values == 0, zero_style, DOUBLE), ends_line, (sep, "\n"))

    if cols > _ELEMENTS_AT_ONCE:  # a long row is written as a column, in pieces
        for at in range(rows):
            write_numbers(dense(matrix[at : at + 1]).T, sink, lay_out, with_zeros=True)
    elif cols:
        write_numbers(matrix, sink, lay_out, with_zeros=True)
    else:
        sink.stream.write(b"\n" * rows)


def write_frame(frame: Value, sink: Sink) -> Entries:
    sep, names, options = _separator(sink), frame.column_names, sink.options
    entries = {"header": bool(options.header), "sep": sep}
    lines = [("", names)] if options.header and names else []
    lines += [(label + sep, x) for label, *x in note_lines(list(map(notes_of, frame.schema)))]
    for label, texts in lines:
        fields = _as_fields(strings(texts), sep).to_pylist()
        sink.stream.write((label + sep.join(fields) + "\n").encode())
    write_frame_rows(frame, 0, sink)
    if not options.header and names != default_names(len(names)):
        entries["description"] = with_names(options.description, names)
    return entries


def write_frame_rows(frame: Value, first_row: int, sink: Sink) -> None:
    sep = _separator(sink)
    at_once = max(_FEWEST_ROWS_AT_ONCE, _ELEMENTS_AT_ONCE // max(1, frame.num_columns))
    for start in range(0, frame.num_rows if frame.num_columns else 0, at_once):
        columns = [x.combine_chunks() for x in frame.slice(start, at_once).columns]
        fields = [_as_fields(spell_column(column), sep) for column in columns]
        lines = pc.binary_join_element_wise(*fields, string(sep))
        sink.stream.write(bytes_of(joined(lines, "\n")))


def _as_fields(texts: Any, sep: str) -> Any:
    """Quotes texts only where a reader could misread them, because SystemDS keeps the quotes."""
    marks = "".join(f"\\x{{{ord(mark):x}}}" for mark in sep)
    pattern = rf'[{marks}"\x00-\x1f]|^($| |\x{{feff}}|#Meta|%%|sep=)| $'
    needs_quotes = pc.match_substring_regex(texts, pattern)
    if pc.any(needs_quotes).as_py():
        in_quotes = joined('"', pc.replace_substring(texts, '"', '""'), '"')
        texts = pc.if_else(needs_quotes, in_quotes, texts)
    return texts.fill_null(string(""))
