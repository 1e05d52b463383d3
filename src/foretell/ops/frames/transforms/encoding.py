"""Turns a frame into a matrix. Encoding is fitting metadata and then applying it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

from foretell.errors import ScriptError, suggestion
from foretell.ir.info import ELEMENT_BYTES, Info
from foretell.ops.claims import claim
from foretell.ops.frame_columns import (
    Column,
    Frame,
    as_doubles,
    as_texts,
    distinct_bytes,
    is_missing,
    parse_number,
)
from foretell.ops.frame_schema import default_names
from foretell.ops.frames.java_hash import hash_codes
from foretell.ops.frames.transforms.assembly import Counts, OneHot, Part, side_by_side
from foretell.ops.frames.transforms.elements import imputed, prepared, words
from foretell.ops.frames.transforms.fitting import Scan, fit
from foretell.ops.frames.transforms.metadata import Codebook
from foretell.ops.frames.transforms.spec import Coding, Treatment, parse_spec, treatments
from foretell.ops.storage import created_info, dense
from foretell.ops.values import Dense, Matrix
from foretell.support.lazy import np, pa, pc

_BYTES_OF_A_WORD = 4


def _picked(values: Any, positions: Column) -> Dense:
    """The values at these positions, with NaN for a missing position."""
    picked: Dense = np.append(values, math.nan)[np.asarray(pc.fill_null(positions, len(values)))]
    return picked


def _category_codes(column: Column, book: Codebook) -> Dense:
    tokens, codes = book.tokens()
    distinct = pc.dictionary_encode(column)
    texts = as_texts(distinct.dictionary)
    claim(distinct_bytes(tokens))
    positions = pc.index_in(texts, tokens)
    if positions.null_count and not pa.types.is_string(column.type):
        # The metadata may be from a column of another type, in which 1.0 was written as 1 or true.
        known = {parse_number(token): at for at, token in enumerate(tokens.to_pylist())}
        equal = pa.array([known.get(parse_number(text)) for text in texts.to_pylist()], pa.int32())
        positions = pc.coalesce(positions, equal)
    return _picked(_picked(codes, positions), distinct.indices)


def _bin_codes(column: Column, book: Codebook) -> Dense:
    values, (lows, highs) = as_doubles(column), book.bins()
    low, high, count = lows[0], highs[-1], len(highs)
    if book.treatment.is_ranked:
        codes = np.searchsorted(highs, values) + 1.0
    elif low == high:
        codes = np.ones(len(values))
    else:
        codes = np.ceil((values - low) / (high - low) * count)
    return np.where(np.isnan(values), math.nan, np.clip(codes, 1, count))


def _hash_codes(column: Column, book: Codebook) -> Dense:
    distinct = pc.dictionary_encode(column)
    return _picked(abs(hash_codes(distinct.dictionary)) % book.buckets() + 1, distinct.indices)


_CODES: dict[Coding | None, Callable[[Column, Codebook], Dense]] = {
    None: lambda column, _: as_doubles(column),
    Coding.RECODE: _category_codes,
    Coding.BIN: _bin_codes,
    Coding.HASH: _hash_codes,
}


def _known(codes: Dense, rows: Any) -> tuple[Any, Any]:
    """The rows that have a code, and those codes counted from 0."""
    known = ~np.isnan(codes)
    return rows[known], codes[known].astype(np.int64) - 1


def _embedded(column: Column, book: Codebook, embedding: Matrix | None) -> Dense:
    name, count = book.treatment.name, book.code_count()
    if embedding is None:
        raise ScriptError(f"column {name} is a word_embedding, so pass a matrix as embedding")
    if embedding.shape[0] < count:
        raise ScriptError(
            f"embedding needs a row for each of the {count:,} words of column {name}, "
            f"but has {embedding.shape[0]:,}"
        )
    rows, places = _known(_category_codes(column, book), np.arange(len(column)))
    claim(2 * len(column) * embedding.shape[1] * ELEMENT_BYTES)
    vectors = np.zeros((len(column), embedding.shape[1]))
    vectors[rows] = dense(embedding[places])
    return vectors


def _part(column: Column, book: Codebook, embedding: Matrix | None) -> Part:
    treatment = book.treatment
    if "impute" in treatment.directives:
        column = imputed(column, book.replacement(), treatment.name)
    if treatment.coding is Coding.EMBEDDING:
        return _embedded(column, book, embedding)
    if treatment.coding is Coding.WORDS:
        tokens, rows = words(as_texts(column))
        return Counts(book.code_count(), *_known(_category_codes(tokens, book), rows))
    codes = _CODES[treatment.coding](column, book)
    return OneHot(book.code_count(), codes) if treatment.is_dummy_coded else codes[:, None]


def _books_by_name(meta: Frame, planned: list[Treatment]) -> list[Codebook]:
    positions = {name: at for at, name in enumerate(meta.column_names)}
    for name in (treatment.name for treatment in planned):
        if name not in positions:
            raise ScriptError(f"the metadata has no column {name}{suggestion(name, positions)}")
    return [Codebook(meta, positions[treatment.name], treatment) for treatment in planned]


def books_in_order(meta: Frame, planned: list[Treatment]) -> list[Codebook]:
    return [Codebook(meta, at, treatment) for at, treatment in enumerate(planned)]


def _books(names: list[str], spec: str, meta: Frame) -> list[Codebook]:
    parsed = parse_spec(spec)
    # Metadata that was saved without a header has lost its names.
    in_order = parsed.by_number or meta.column_names in (names, default_names(len(names)))
    return (books_in_order if in_order else _books_by_name)(meta, treatments(parsed, names))


def apply_to_block(
    _: range, all_rows: int, frame: Frame, spec: str, meta: Frame, embedding: Matrix | None
) -> Matrix:
    books, height = _books(frame.column_names, spec, meta), frame.num_rows
    pairs: Iterable[tuple[Column, Codebook]] = (
        (prepared(column, book.treatment), book)
        for column, book in zip(frame.columns, books, strict=True)
    )
    if parse_spec(spec).has("omit"):
        pairs = list(pairs)
        gaps = [is_missing(column) for column, book in pairs if "omit" in book.treatment.directives]
        kept = pc.invert(reduce(pc.or_, gaps))
        pairs, height = ((column.filter(kept), book) for column, book in pairs), kept.true_count
    parts = [_part(column, book, embedding) for column, book in pairs]
    return side_by_side(parts, height, all_rows * height // max(1, frame.num_rows))


def apply(frame: Frame, spec: str, meta: Frame, embedding: Matrix | None) -> Matrix:
    return apply_to_block(range(frame.num_rows), frame.num_rows, frame, spec, meta, embedding)


def encode(frame: Frame, spec: str, embedding: Matrix | None) -> tuple[Matrix, Frame]:
    scan = Scan(frame.num_rows, lambda function: [function(frame)])
    meta = fit(scan, treatments(parse_spec(spec), frame.column_names))
    return apply(frame, spec, meta, embedding), meta


def words_in_a_row(frame: Info) -> float:
    return frame.element_bytes * frame.max_cols / _BYTES_OF_A_WORD


def encoded_info(frame: Info, names: list[str], spec: str, meta: Frame, embedding: Info) -> Info:
    """The info that `apply` is expected to give if no row is omitted."""
    width = entries = 0.0
    for book in _books(names, spec, meta):
        coding = book.treatment.coding
        own = embedding.max_cols if coding is Coding.EMBEDDING else book.width()
        width += own
        if coding is Coding.WORDS:
            entries += min(own, words_in_a_row(frame))
        else:
            entries += min(own, 1) if book.treatment.is_dummy_coded else own
    return created_info(frame.rows, int(width), density=entries / max(1, width))
