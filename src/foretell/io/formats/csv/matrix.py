"""Reads a CSV file as a matrix, whole or in blocks, a chunk of lines at a time."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from foretell.blocked.matrix import Blocked
from foretell.blocked.store import Store
from foretell.blocked.thunks import Call
from foretell.io.blockwise.tasks import (
    matrix_of,
    run_in_order,
    stored_as_part,
    task_bytes,
    task_source,
)
from foretell.io.formats.csv.elements import Guesses, Parser
from foretell.io.formats.csv.first_lines import WIDE_LINE
from foretell.io.formats.csv.layout import find_layout
from foretell.io.formats.csv.pieces import Piece, pieces_of, record_spans
from foretell.io.formats.csv.records import whole_records
from foretell.io.matrices import stack_rows
from foretell.io.source import Source
from foretell.io.text.fields import parse_chunks
from foretell.io.text.spans import spans_of
from foretell.ir.info import ELEMENT_BYTES
from foretell.ops.values import Dense, Matrix
from foretell.support.lazy import np


def read_matrix(source: Source) -> Matrix:
    layout = find_layout(source)
    # Counting first costs little, and lets the rows go straight into the result.
    pieces = pieces_of(source, layout, record_spans(source, layout, math.inf))
    line_count, guesses = sum(len(x.lines) for x in pieces), Guesses()
    if layout.width == 0:
        if any(chunk.text.strip() for piece in pieces for chunk in piece.chunks()):
            raise source.error(f"{source.who_says('cols')} says 0 columns, found some")
        return np.zeros((line_count, 0))
    if not layout.chosen:
        raise source.error("it has no columns other than the row labels")
    blocks = _rows(source, Parser(source, layout, line_count), pieces, guesses)
    matrix = stack_rows(source, blocks, line_count, len(layout.chosen))
    _report(source, [guesses])
    return matrix


def read_blocks(source: Source, store: Store) -> Blocked | Matrix:
    layout = find_layout(source)
    if not layout.chosen:
        return read_matrix(source)
    if len(layout.chosen) < len(layout.data) or layout.data.start:  # text may hold line breaks
        spans = record_spans(source, layout, task_bytes(store, source.expected_bytes))
    else:
        spans = spans_of(source, store, per_line=len(layout.chosen) * ELEMENT_BYTES)
    pieces = pieces_of(source, layout, spans)
    line_count = sum(len(x.lines) for x in pieces)
    shared = task_source(source, store), Parser(source, layout, line_count), line_count
    blocks, guesses = run_in_order(store, [Call(_block, *shared, x) for x in pieces])
    _report(source, guesses)
    return matrix_of(store, blocks, len(layout.chosen))


def _block(source: Source, parser: Parser, all_rows: int, piece: Piece) -> tuple[Matrix, Guesses]:
    block, rows, guesses = np.empty((len(piece.lines), len(parser.layout.chosen))), 0, Guesses()
    for values in _rows(source, parser, [piece], guesses):
        block[rows : rows + len(values)] = values
        rows += len(values)
    return stored_as_part(block[:rows], all_rows), guesses


def _rows(source: Source, parser: Parser, pieces: list[Piece], guesses: Guesses) -> Iterator[Dense]:
    """The parsed rows, chunk by chunk. Guesses are added to `guesses`."""
    layout = parser.layout
    chunks = (x for piece in pieces for x in whole_records(piece.chunks(), layout.sep))
    if layout.width * ELEMENT_BYTES > WIDE_LINE:  # threads would each hold several lines
        source = source.for_tasks()
    for values, made in parse_chunks(source, chunks, parser.parse):
        guesses |= {guess: place for guess, place in made.items() if guess not in guesses}
        yield values


def _report(source: Source, made: Iterable[Guesses]) -> None:
    places = Guesses()
    for guesses in made:
        places |= {guess: place for guess, place in guesses.items() if guess not in places}
    for guess, place in places.items():
        source.warn(f"{place}: {guess}")
