"""`tokenize`: splits a column of documents into words or n-grams."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, repeat
from typing import Any

from foretell.ir.info import ELEMENT_BYTES
from foretell.ops.claims import SMALLEST_CLAIM, claim
from foretell.ops.frame_columns import (
    Column,
    Frame,
    as_texts,
    concatenated,
    make_frame,
    python_batches,
    taken,
    text_column,
)
from foretell.ops.frames.construction import claim_width
from foretell.ops.frames.java.patterns import pieces_between
from foretell.ops.frames.java_hash import hash_map_order, string_hashes
from foretell.ops.frames.token_spec import TokenSpec
from foretell.support.lazy import pa

Token = tuple[int, str]
"""A token's start in its document, counted from 1, and its text."""

_BYTES_FOR_A_TOKEN = 250
_ROWS_IN_A_BATCH = 2**12
_PADDING: dict[str, tuple[Any, Any]] = {"position": (-1, ""), "count": ("", -1), "hash": (0, 0)}


def _claimed(tokens: Iterator[Token]) -> Iterator[Token]:
    """Claims memory for the tokens as they pass, since the caller may keep them all."""
    size = 0
    for token in tokens:
        size += _BYTES_FOR_A_TOKEN + 2 * len(token[1])
        if size >= SMALLEST_CLAIM:
            claim(size)
            size = 0
        yield token


def _runs(items: Sequence[Any], spec: TokenSpec) -> Iterator[tuple[int, Any]]:
    for length in range(spec.min_gram, min(spec.max_gram, len(items)) + 1):
        for at in range(len(items) - length + 1):
            yield at, items[at : at + length]


def _phrase(words: Sequence[Token]) -> str:
    return words[0][1] if len(words) == 1 else "\"('" + "', '".join(x for _, x in words) + "')\""


def _tokens(document: str, spec: TokenSpec) -> Iterator[Token]:
    words = ((at + 1, word) for at, word in pieces_between(document, spec.regex) if word)
    if spec.algo == "split":
        return words
    if spec.ngram_type == "document":
        return ((run[0][0], _phrase(run)) for _, run in _runs(list(_claimed(words)), spec))
    return ((start + at, run) for start, word in words for at, run in _runs(word, spec))


def _counts(tokens: Iterator[Token], spec: TokenSpec) -> list[tuple[str, int]]:
    counts = Counter(text for _, text in tokens)
    claim(len(counts) * _BYTES_FOR_A_TOKEN)
    if spec.sort_alpha:
        return sorted(counts.items())
    # The order of a Java HashMap, since it decides which tokens SystemDS keeps at the limit.
    entries = list(counts.items())
    return [entries[at] for at in hash_map_order(list(counts))]


def _hashes(tokens: Iterator[Token], spec: TokenSpec) -> Counter[int]:
    texts = [text for _, text in tokens]
    claim(len(texts) * _BYTES_FOR_A_TOKEN)
    codes = string_hashes(texts).tolist()
    return Counter(code % spec.num_features + 1 for code in codes)


def _long_rows(tokens: Iterator[Token], spec: TokenSpec, limit: int) -> Iterator[Any]:
    rows: list[Any]
    if spec.out == "position":
        rows = list(islice(tokens, limit))
    elif spec.out == "count":
        rows = _counts(tokens, spec)[:limit]
    else:
        rows = sorted(_hashes(tokens, spec).items())[:limit]
    return chain(rows, repeat(_PADDING[spec.out], (limit - len(rows)) * spec.apply_padding))


def _wide_columns(
    documents: Iterable[Iterator[Token]], spec: TokenSpec, limit: int
) -> list[Column]:
    claim_width("tokenize", limit)

    def row(tokens: Iterator[Token]) -> Any:
        claim(SMALLEST_CLAIM)  # short documents add up
        return (
            _hashes(tokens, spec) if spec.out == "hash" else [x for _, x in islice(tokens, limit)]
        )

    rows = list(map(row, documents))
    claim(len(rows) * limit * ELEMENT_BYTES)
    if spec.out == "hash":
        return [pa.array([x[at + 1] for x in rows], pa.int64()) for at in range(limit)]
    padding = "" if spec.apply_padding else None
    return [text_column([x[at] if at < len(x) else padding for x in rows]) for at in range(limit)]


def _long_columns(
    documents: Iterable[Iterator[Token]], spec: TokenSpec, limit: int
) -> list[Column]:
    """Columns for each row's document and two values. Python objects are made a batch at a time."""
    types = [pa.int64(), *[pa.scalar(padding).type for padding in _PADDING[spec.out]]]
    parts: list[list[Column]] = [[] for _ in types]
    rows = (
        (at, *row) for at, tokens in enumerate(documents) for row in _long_rows(tokens, spec, limit)
    )
    while batch := list(islice(rows, _ROWS_IN_A_BATCH)):
        claim(len(batch) * _BYTES_FOR_A_TOKEN)
        for part, elements, kind in zip(parts, zip(*batch, strict=True), types, strict=True):
            part.append(text_column(elements) if kind == pa.string() else pa.array(elements, kind))
    return [concatenated([pa.array([], kind), *x]) for x, kind in zip(parts, types, strict=True)]


def tokenize(frame: Frame, spec: TokenSpec, limit: int) -> Frame:
    batches = python_batches(as_texts(frame.column(spec.tokenize_col - 1)))
    documents = (_claimed(_tokens(text or "", spec)) for batch in batches for text in batch)
    ids = [as_texts(frame.column(number - 1)) for number in spec.id_cols]
    if spec.format_wide:
        return make_frame([*ids, *_wide_columns(documents, spec, limit)], frame.num_rows)
    sources, *values = _long_columns(documents, spec, limit)
    return make_frame([*[taken(column, sources) for column in ids], *values], len(sources))
