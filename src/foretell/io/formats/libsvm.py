"""LIBSVM: a line of `label index:value ...` for each row. The label is the last column."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from foretell.blocked.matrix import Blocked, cut_up
from foretell.blocked.store import Store
from foretell.blocked.thunks import Call
from foretell.errors import ScriptError
from foretell.io.blockwise.listing import (
    BYTES_FOR_AN_ELEMENT,
    Assembly,
    table_of,
)
from foretell.io.blockwise.tasks import matrix_of, run_in_order, task_source, whole
from foretell.io.matrices import (
    Elements,
    as_indexes,
    join_elements,
    matrix_of_elements,
    non_zero_elements,
)
from foretell.io.options import Options
from foretell.io.rows import Rows
from foretell.io.sink import Entries, Sink
from foretell.io.source import Source, quoted
from foretell.io.text.fields import parse_chunks, split_words
from foretell.io.text.lines import Chunk, source_chunks
from foretell.io.text.output import DOUBLE, INDEX, Numbers, write_numbers
from foretell.io.text.spans import Span, spans_of
from foretell.io.text.triples import bad_index, error_at, first_bad_index, require_numbers
from foretell.ir.info import ELEMENT_BYTES
from foretell.ir.sizes import Size
from foretell.ops.claims import claim
from foretell.ops.storage import dense, prefers_sparse
from foretell.ops.values import Dense, Matrix
from foretell.support.lazy import np

_COLON = ord(":")
_QUERY = re.compile(rb"^([ \t]*[^\s:]+)[ \t]+qid:-?\d+(?!\S)", re.MULTILINE)
_BYTES_TO_PARSE_A_CHARACTER = 8
_BYTES_FOR_A_CHARACTER = 4  # an element takes at least about six characters


class _Rows(NamedTuple):
    labels: Dense
    features: Elements
    """Their rows count from the first of these labels, and their columns are as written."""


class _Extent(NamedTuple):
    rows: int
    has_index_zero: bool
    last_index: int


def stated_cols(options: Options) -> Size:
    """`cols` counts features, except in a `.mtd` from SystemDS's writer, which counts the label.

    Such a `.mtd` has `nnz` and no separators, and then the last feature is never used.
    """
    assert options.cols is not None
    stored = options.stored
    may_count_label = {"cols", "nnz"} <= stored and not {"sep", "index_sep"} & stored
    return Size(max(options.cols + (not may_count_label), 1), options.cols + 1)


def read_matrix(source: Source) -> Matrix:
    elements, extent = _parsed(source, source_chunks(source))
    first_index, cols = _columns(source, [extent])
    places = elements.cols.astype(as_indexes(np.array(cols)).dtype, copy=False)
    places -= first_index
    places[len(places) - extent.rows :] = cols - 1
    return matrix_of_elements(source, elements._replace(cols=places), extent.rows, cols)


def _parsed(source: Source, chunks: Iterator[Chunk]) -> tuple[Elements, _Extent]:
    """Parses the chunks. The labels come last among the elements, in column -1."""
    pieces, labels, rows = [], [np.zeros(0)], 0
    for block in parse_chunks(source, map(_claimed, chunks), partial(_parse, source.options)):
        pieces.append(block.features._replace(rows=as_indexes(block.features.rows + rows)))
        labels.append(block.labels)
        rows += len(block.labels)
    last_index = max((int(piece.cols.max(initial=-1)) for piece in pieces), default=-1)
    extent = _Extent(rows, not all(piece.cols.all() for piece in pieces), last_index)
    pieces.append(
        Elements(as_indexes(np.arange(rows)), np.full(rows, -1, np.int32), np.concatenate(labels))
    )
    return join_elements(pieces), extent


def _claimed(chunk: Chunk) -> Chunk:
    """A chunk has at least one whole line, however long that is."""
    claim(len(chunk.text) * _BYTES_TO_PARSE_A_CHARACTER)
    return chunk


def _columns(source: Source, extents: Sequence[_Extent]) -> tuple[int, int]:
    """The index of the first feature, and the number of columns with the label."""
    options = source.options
    if not any(x.rows for x in extents) and options.rows is None:
        raise source.error("expected lines of `label index:value`, found none")
    first_index = int(not (options.zero_based or any(x.has_index_zero for x in extents)))
    features = max([0, *[x.last_index + 1 - first_index for x in extents]])
    if options.cols is not None and features > options.cols:
        raise source.error(
            f"{source.who_says('cols')} says {options.cols:,} features, "
            f"found indexes from 0 to {features - 1:,}"
        )
    return first_index, max(features + 1, 0 if options.cols is None else stated_cols(options).low)


def read_blocks(source: Source, store: Store) -> Blocked | Matrix:
    shared = task_source(source, store)
    spans = spans_of(source, store, per_line=BYTES_FOR_AN_ELEMENT, per_byte=_BYTES_FOR_A_CHARACTER)
    tables, extents = run_in_order(store, [Call(_span_table, shared, span) for span in spans])
    tops = list(accumulate((x.rows for x in extents), initial=0))
    first_index, cols = _columns(source, extents)
    is_sparse = prefers_sparse(tops[-1], cols, sum(x.shape[0] for x in tables))
    assembly = Assembly(shared, cols, is_sparse)
    most = max(1, int(store.capacity.block_bytes / ELEMENT_BYTES / (1 if is_sparse else cols)))
    tasks = [
        Call(_block, assembly, whole(table), top, rows, first_index)
        for table, (top, bottom) in zip(tables, pairwise(tops), strict=True)
        if bottom > top
        for rows in cut_up((top, bottom), most)
    ]
    return matrix_of(store, run_in_order(store, tasks)[0], cols)


def _span_table(source: Source, span: Span) -> tuple[Dense, _Extent]:
    elements, extent = _parsed(source, span.chunks())
    return table_of(elements), extent


def _block(
    assembly: Assembly, table: Dense, top: int, rows: range, first_index: int
) -> tuple[Matrix, list[str]]:
    start, stop = np.searchsorted(table[:, 0], [rows.start - top, rows.stop - top])
    own = table[start:stop].copy()
    own[:, 0] += top
    own[:, 1] = np.where(own[:, 1] < 0, assembly.cols - 1, own[:, 1] - first_index)
    return assembly.block(rows, own)


def _in_standard_form(text: bytes, options: Options) -> bytes:
    if b"#" in text and "#" not in f"{options.sep}{options.index_sep}":
        text = re.sub(rb"#.*", b"", text)
    sep, index_sep = (options.sep or ",").encode(), (options.index_sep or ":").encode()
    # The longer one may contain the shorter, and either may be the other's standard form.
    for old, new in sorted([(sep, b"\0"), (index_sep, b"\1")], key=lambda pair: -len(pair[0])):
        text = text.replace(old, new)
    return text.translate(bytes.maketrans(b"\0\1", b" :"))


def _parse(options: Options, chunk: Chunk, with_arrow: bool) -> _Rows:
    text = chunk.text
    is_standard = options.sep in (None, " ") and options.index_sep in (None, ":")
    if not is_standard or b"," in text or b"#" in text:
        text = _in_standard_form(text, options)
    if b"qid:" in text:  # the query that a row belongs to is not a feature
        text = _QUERY.sub(rb"\1", text)
    fields = split_words(text, b":")
    counts = fields.per_line()
    counts = counts[counts > 0]
    starts = np.cumsum(counts) - counts
    place = np.arange(len(fields.starts)) - np.repeat(starts, counts)
    is_index = place % 2 == 1
    # A colon must follow each index and come before each value, and stand nowhere else.
    is_wrong = is_index != (fields.codes[fields.ends] == _COLON)
    is_wrong |= (~is_index & (place > 0)) != (fields.codes[fields.starts - 1] == _COLON)
    is_wrong[starts + counts - 1] |= counts % 2 == 0
    if is_wrong.any():
        at = int(is_wrong.argmax())
        line = quoted(chunk.lines()[fields.line_of(at)])
        message = f"expected `label index:value ...`, found {line}, at {quoted(fields.at(at))}"
        raise error_at(chunk, fields, at, message)
    numbers = require_numbers(chunk, fields, with_arrow)
    positions: Any = np.flatnonzero(is_index)
    lowest = int(options.zero_based is False)
    if (bad := first_bad_index(numbers[positions], options.cols, lowest)) is not None:
        message = bad_index("feature", options.cols, fields.at(positions[bad]), lowest)
        raise error_at(chunk, fields, positions[bad], message)
    rows = np.repeat(np.arange(len(counts)), counts // 2)
    features = Elements(rows, as_indexes(numbers[positions]), numbers[positions + 1])
    return _Rows(numbers[starts], features)


def write_matrix(matrix: Rows, sink: Sink) -> Entries:
    matrix.write(write_rows, sink)
    sep, index_sep = _separators(sink)
    return {"cols": matrix.shape[1] - 1, "sep": sep, "indSep": index_sep}


def _separators(sink: Sink) -> tuple[str, str]:
    return sink.options.sep or " ", sink.options.index_sep or ":"


def write_rows(matrix: Matrix, top: int, sink: Sink) -> None:
    sep, index_sep = _separators(sink)
    features = int(matrix.shape[1]) - 1
    if features < 0:
        raise ScriptError(f"cannot write {sink.path}: LIBSVM needs a last column for the label")
    if sep == index_sep or re.search(r"[-+.\w]", sep + index_sep):
        raise ScriptError(
            f"cannot write {sink.path}: sep and indSep must differ, and not be part of a number"
        )

    def lay_out(block: Matrix, first_row: int) -> Numbers:
        rows, cols, values = non_zero_elements(block[:, :features])
        count = block.shape[0]
        label_at = np.arange(count) + 2 * np.searchsorted(rows, np.arange(count))
        index_at = rows + 1 + 2 * np.arange(len(rows))
        numbers = np.empty(count + 2 * len(rows))
        numbers[label_at] = dense(block[:, features:]).reshape(-1)
        numbers[index_at], numbers[index_at + 1] = cols + 1, values
        styles, endings = np.full(len(numbers), DOUBLE), np.zeros(len(numbers), np.int8)
        styles[index_at], endings[index_at], endings[label_at - 1] = INDEX, 1, 2
        return Numbers(numbers, styles, endings, (sep, index_sep, "\n"))

    write_numbers(matrix, sink, lay_out, with_zeros=False)
