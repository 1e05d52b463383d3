"""The metadata frame, in SystemDS's layout: a column of strings for each column that was encoded.

An element is `token·code`, `low·high` for a bin, or the number of hash buckets.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from foretell.errors import ScriptError
from foretell.ops.claims import claim
from foretell.ops.frame_columns import (
    BYTES_FOR_AN_OBJECT,
    Column,
    Frame,
    as_doubles,
    as_texts,
    concatenated,
    make_frame,
    quoted,
    text_column,
)
from foretell.ops.frame_schema import ColumnNotes, notes_of, with_notes
from foretell.ops.frames.transforms.spec import Coding, Treatment
from foretell.ops.number_text import format_double
from foretell.ops.values import Dense
from foretell.support.lazy import np, pa, pc

_SEPARATOR = "·"
_COPIES_TO_SPLIT = 6
_LARGEST_CODE = 2**31 - 1


class Entries(NamedTuple):
    """One column of the metadata frame, to be written."""

    elements: Column
    code_count: int | None = None
    replacement: str | None = None


def token_entries(tokens: Column, codes: Any) -> Entries:
    claim(2 * tokens.nbytes)
    elements = pc.binary_join_element_wise(tokens, as_texts(pa.array(codes)), _SEPARATOR)
    return Entries(elements, len(tokens))


def bin_entries(edges: Dense) -> Entries:
    claim(len(edges) * 4 * BYTES_FOR_AN_OBJECT)
    texts = [format_double(edge) for edge in edges.tolist()]
    elements = text_column(map(_SEPARATOR.join, pairwise(texts)))
    return Entries(elements, len(elements))


def plain_entries(*texts: str) -> Entries:
    return Entries(text_column(texts))


def metadata_frame(names: Sequence[str], columns: Sequence[Entries]) -> Frame:
    if not columns:
        return make_frame([], 0)
    rows = max(len(entries.elements) for entries in columns)
    padded = [
        concatenated([x.elements, pa.nulls(rows - len(x.elements), pa.string())]) for x in columns
    ]
    notes = [ColumnNotes(entries.code_count, entries.replacement) for entries in columns]
    return with_notes(pa.Table.from_arrays(padded, list(names)), notes)


class Codebook:
    """What a metadata frame says about one column, read as its treatment asks."""

    def __init__(self, meta: Frame, position: int, treatment: Treatment) -> None:
        self.treatment = treatment
        self._meta = meta
        self._position = position

    def _error(self, problem: str) -> ScriptError:
        return ScriptError(
            f"the metadata for column {self.treatment.name} {problem}; was it made with this spec?"
        )

    def _elements(self) -> Column:
        if self._position >= self._meta.num_columns:
            raise self._error("is missing")
        elements = concatenated([as_texts(self._meta.column(self._position))])
        return elements.filter(pc.not_equal(elements, ""))

    def _pairs(self, layout: str) -> tuple[Column, Column]:
        elements = self._elements()
        claim(_COPIES_TO_SPLIT * elements.nbytes)
        # From the right, since a token may hold the separator.
        parts = pc.split_pattern(elements, _SEPARATOR, max_splits=1, reverse=True)
        if len(broken := elements.filter(pc.less(pc.list_value_length(parts), 2))):
            raise self._error(f"needs values like {layout}, but has {quoted(broken[0].as_py())}")
        return pc.list_element(parts, 0), pc.list_element(parts, 1)

    def _numbers(self, texts: Column) -> Dense:
        return as_doubles(texts, f"{self.treatment.name} of the metadata")

    def _codes(self, texts: Column) -> Dense:
        codes = self._numbers(texts)
        if not ((codes >= 1) & (codes <= _LARGEST_CODE) & (codes == np.floor(codes))).all():
            raise self._error("needs whole numbers from 1 as its codes")
        return codes

    def tokens(self) -> tuple[Column, Dense]:
        """The tokens, and the code of each."""
        tokens, codes = self._pairs(f"token{_SEPARATOR}code")
        return tokens, self._codes(codes)

    def bins(self) -> tuple[Dense, Dense]:
        """The low edges of the bins, and their high edges."""
        lows, highs = map(self._numbers, self._pairs(f"low{_SEPARATOR}high"))
        if not len(lows) or not (lows <= highs).all() or not (highs[:-1] <= highs[1:]).all():
            raise self._error("needs bins in ascending order")
        return lows, highs

    def buckets(self) -> int:
        elements, stated = self._elements(), self.treatment.directives["hash"].code_count
        if len(elements):
            return int(self._codes(elements[:1])[0])
        if stated is None:
            raise self._error("lacks the number of hash buckets")
        return stated

    def replacement(self) -> str:
        directive, meta = self.treatment.directives["impute"], self._meta
        if self._position < meta.num_columns:
            noted = notes_of(meta.field(self._position)).replacement
            if noted is not None:
                return noted
        if directive.method != "constant":
            raise self._error(f"lacks the value to impute, its {directive.method}")
        return directive.value

    def code_count(self) -> int:
        if self.treatment.coding is Coding.BIN:
            return len(self.bins()[0])
        if self.treatment.coding is Coding.HASH:
            return self.buckets()
        return int(self.tokens()[1].max(initial=0))

    def width(self) -> int:
        """How many columns of the encoded matrix this one becomes."""
        treatment = self.treatment
        if treatment.coding is Coding.EMBEDDING:
            raise ScriptError(
                f"column {treatment.name} is a word_embedding, whose width the metadata lacks"
            )
        is_wide = treatment.is_dummy_coded or treatment.coding is Coding.WORDS
        return self.code_count() if is_wide else 1
