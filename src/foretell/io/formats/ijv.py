"""SystemDS's "text" format: a line of `row column value` for each element that is not zero."""

from __future__ import annotations

import re

from foretell.blocked.matrix import Blocked
from foretell.blocked.store import Store
from foretell.blocked.thunks import Call
from foretell.errors import ScriptError
from foretell.io.blockwise.listing import BYTES_FOR_AN_ELEMENT, Listing
from foretell.io.blockwise.tasks import task_source
from foretell.io.costs import BYTES_FOR_A_LISTED_FRAME_ELEMENT
from foretell.io.frames import require_frame_room, spell_column, stated_types
from foretell.io.matrices import Elements, matrix_of_elements
from foretell.io.options import LARGEST_COUNT
from foretell.io.rows import Rows
from foretell.io.sink import Entries, Sink
from foretell.io.source import Source, quoted
from foretell.io.text.lines import decoded_text, source_chunks
from foretell.io.text.spans import Span, spans_of
from foretell.io.text.triples import bad_index, read_triples, write_triples
from foretell.ops.claims import claim
from foretell.ops.frame_schema import default_names, type_names
from foretell.ops.values import Matrix, Value
from foretell.support.lazy import np, pa, pc

_NO_ELEMENTS = b"0 0 0\n"
_FRAME_LINE = re.compile(r"\s*([0-9]{1,18})\s+([0-9]{1,18})(?:\s+(.*))?")
_FRAME_BYTES_PER_ELEMENT = 24  # while it is read: a position, a text and a value
_ELEMENTS_PER_BATCH = 2**14
_FEWEST_ROWS_PER_BATCH = 16


def _shape(source: Source, last_row: int, last_col: int) -> tuple[int, int]:
    rows, cols = source.options.rows, source.options.cols
    shape = (last_row if rows is None else rows, last_col if cols is None else cols)
    if rows is None or cols is None:
        if not last_row:
            raise source.error("it has no entries, so its size is unknown; pass rows and cols")
        source.warn(
            f"{source.path}: taken to be {shape[0]:,} x {shape[1]:,} from its largest indexes; "
            "pass rows and cols if it ends in zeros"
        )
    elif source.options.nnz is None and not source.expected_bytes:
        source.warn(f"{source.path}: the file is empty; pass nnz=0 if it stands for all zeros")
    return shape


def read_matrix(source: Source) -> Matrix:
    elements = read_triples(
        source, source_chunks(source), (source.options.rows, source.options.cols)
    )
    last_row, last_col = [int(x.max(initial=-1)) + 1 for x in (elements.rows, elements.cols)]
    return matrix_of_elements(source, elements, *_shape(source, last_row, last_col))


def read_blocks(source: Source, store: Store) -> Blocked | Matrix:
    shared = task_source(source, store)
    spans = spans_of(source, store, per_line=BYTES_FOR_AN_ELEMENT)
    listing = Listing(store, [Call(_span_elements, shared, span) for span in spans])
    return listing.matrix(source, *_shape(source, listing.last_row + 1, listing.last_col + 1))


def _span_elements(source: Source, span: Span) -> Elements:
    return read_triples(source, span.chunks(), (source.options.rows, source.options.cols))


def write_matrix(matrix: Rows, sink: Sink) -> Entries:
    matrix.write(write_rows, sink)
    if not matrix.nnz:
        sink.stream.write(_NO_ELEMENTS)
    return {}


write_rows = write_triples


def read_frame(source: Source) -> Value:
    elements = _frame_elements(source)
    last_row, last_col = [
        max((element[axis] for element in elements), default=0) for axis in (0, 1)
    ]
    rows, cols = _shape(source, last_row, last_col)
    require_frame_room(source, rows, cols, _FRAME_BYTES_PER_ELEMENT)
    types = stated_types(source, cols) or ("STRING",) * cols
    # The rows point into the list of texts; what is left out is null, or zero if it is no string.
    texts = pa.array([None, "0", *elements.values()], pa.string())
    picks = np.empty((cols, rows), np.int64)
    picks[:] = np.array([name != "STRING" for name in types]).reshape(cols, 1)
    for position, (row, col) in enumerate(elements, 2):
        picks[col - 1, row - 1] = position
    return pa.Table.from_arrays([texts.take(column) for column in picks], default_names(cols))


def _frame_elements(source: Source) -> dict[tuple[int, int], str | None]:
    limits = {"row": source.options.rows, "column": source.options.cols}
    elements: dict[tuple[int, int], str | None] = {}
    for part in source.parts:
        claim(2 * part.stored_bytes)
        text = decoded_text(part, source.options.encoding)
        claim(2 * len(text) + text.count("\n") * BYTES_FOR_A_LISTED_FRAME_ELEMENT)
        lines = text.split("\n")
        for number, line in enumerate(map(str.strip, lines), 1):
            # SystemDS keeps notes on columns under negative row numbers.
            if not line or line == "0 0 0" or line.startswith(("-1 ", "-2 ")):
                continue
            match = _FRAME_LINE.fullmatch(line)
            if match is None:
                raise part.error(f"expected `row column value`, found {quoted(line)}", number)
            row, col = int(match[1]), int(match[2])
            for (noun, limit), index in zip(limits.items(), (row, col), strict=True):
                if not 1 <= index <= (LARGEST_COUNT if limit is None else limit):
                    raise part.error(bad_index(noun, limit, str(index)), number)
            if (row, col) in elements:
                raise part.error(f"row {row}, column {col} is given more than once", number)
            elements[row, col] = match[3]
    return elements


def write_frame(frame: Value, sink: Sink) -> Entries:
    types, has_elements = type_names(frame), False
    height = max(_FEWEST_ROWS_PER_BATCH, _ELEMENTS_PER_BATCH // max(1, frame.num_columns))
    for first in range(0, frame.num_rows, height):
        rows = frame.slice(first, height)
        claim(4 * rows.nbytes + rows.num_rows * rows.num_columns * BYTES_FOR_A_LISTED_FRAME_ELEMENT)
        batch = [_spelled(*x, sink).to_pylist() for x in zip(rows.columns, types, strict=True)]
        lines = [
            f"{row} {col} {text}\n"
            for row, texts in enumerate(zip(*batch, strict=True), first + 1)
            for col, text in enumerate(texts, 1)
            if text
        ]
        has_elements |= bool(lines)
        sink.stream.write("".join(lines).encode())
    if not has_elements:
        sink.stream.write(_NO_ELEMENTS)
    return {}


def _spelled(column: Value, column_type: str, sink: Sink) -> Value:
    texts = spell_column(column)
    if column_type.startswith("FP"):
        return texts.fill_null("NaN")
    if column_type == "STRING" and pc.any(pc.match_substring_regex(texts, "[\r\n]")).as_py():
        lost = "a line break"
    elif column_type != "STRING" and column.null_count:
        lost = f"a missing {column_type}"
    else:
        return texts
    raise ScriptError(
        f'cannot write {sink.path}: format "text" cannot hold {lost}; use csv, binary or parquet'
    )
