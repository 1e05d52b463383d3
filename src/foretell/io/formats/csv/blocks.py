"""Reads a CSV file as a matrix in blocks, with a task for each span of lines."""

from __future__ import annotations

from itertools import islice

from foretell.blocked.matrix import Blocked
from foretell.blocked.recipes import Call
from foretell.blocked.store import Store
from foretell.io.blockwise.tasks import matrix_of, run_in_order, stored_as_part, task_source
from foretell.io.formats.csv.layout import Layout, find_layout
from foretell.io.formats.csv.matrix import (
    Parser,
    read_matrix,
    repeats_header,
    report,
    without_header,
)
from foretell.io.source import Source
from foretell.io.text.fields import parse_chunks
from foretell.io.text.lines import part_chunks
from foretell.io.text.spans import Span, spans_of
from foretell.ir.info import CELL_BYTES
from foretell.lazy import np
from foretell.ops.values import Matrix


def read_blocks(source: Source, store: Store) -> Blocked | Matrix:
    layout = find_layout(source)
    if layout.cols == 0:
        return read_matrix(source)
    spans = spans_of(source, store, per_line=layout.cols * CELL_BYTES)
    line_count = _data_lines(source, layout, spans)
    shared = task_source(source, store), Parser(source, layout, line_count), line_count
    pieces, guesses = run_in_order(store, [Call(_block, *shared, span) for span in spans])
    reported: set[str] = set()
    for made in guesses:
        report(source, made, reported)
    return matrix_of(store, pieces, layout.cols)


def _data_lines(source: Source, layout: Layout, spans: list[Span]) -> int:
    """Exact only for a single column, where it tells whether blank lines are rows."""
    in_first = sum(x.line_count for x in spans if x.is_of_first_part)
    count = sum(x.line_count for x in spans) - min(layout.skip, in_first)
    for part in source.parts[1:] if layout.width == 1 else ():
        start = islice(part_chunks(part, source.options.encoding), 1)
        count -= any(repeats_header(chunk, layout) for chunk in start)
    return count


def _block(
    source: Source, parser: Parser, all_rows: int, span: Span
) -> tuple[Matrix, dict[str, str]]:
    layout = parser.layout
    chunks = span.chunks(layout.skip)
    chunks = chunks if span.is_of_first_part else without_header(chunks, layout)
    block, rows = np.empty((span.line_count, layout.cols)), 0
    guesses: dict[str, str] = {}
    for values, made in parse_chunks(source, chunks, parser.parse):
        block[rows : rows + len(values)] = values
        rows += len(values)
        for guess, place in made.items():
            guesses.setdefault(guess, place)
    return stored_as_part(block[:rows], all_rows), guesses
