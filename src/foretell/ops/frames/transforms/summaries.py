"""Summaries of a column for fitting, which can be merged across blocks of rows.

However the rows are split, the merged summary gives the same metadata.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from foretell.ops.claims import claim
from foretell.ops.frame_columns import (
    Column,
    Frame,
    as_doubles,
    as_texts,
    concatenated,
    distinct_bytes,
)
from foretell.ops.frames.transforms.elements import prepared, present, words
from foretell.ops.frames.transforms.spec import Coding, Treatment
from foretell.ops.values import Dense
from foretell.support.lazy import np, pc

_DIGITS = 53
_LOWEST_EXPONENT = -1073
_DIGITS_AT_A_TIME = 18
"""Sums of up to 2^35 pieces of this many bits are exact as doubles."""


class Tally(NamedTuple):
    """Distinct values in order of first appearance, and how often each occurs."""

    values: Column
    counts: Any

    @staticmethod
    def of(column: Column) -> Tally:
        counted = pc.value_counts(column)
        counted = counted.filter(pc.is_valid(counted.field("values")))
        return Tally(counted.field("values"), np.asarray(counted.field("counts"), np.float64))

    @staticmethod
    def merged(parts: Sequence[Tally]) -> Tally:
        values = concatenated([x.values for x in parts])
        claim(distinct_bytes(values))
        coded = pc.dictionary_encode(values)
        counts = np.concatenate([x.counts for x in parts])
        return Tally(coded.dictionary, np.bincount(np.asarray(coded.indices), counts))

    @property
    def bytes(self) -> int:
        return int(self.values.nbytes + self.counts.nbytes)


class Total(NamedTuple):
    """A sum that is never rounded."""

    units: int = 0
    """The sum of the finite numbers, as a multiple of 2 ^ (_LOWEST_EXPONENT - _DIGITS)."""
    not_finite: float = 0.0

    @staticmethod
    def of(numbers: Dense) -> Total:
        is_finite = np.isfinite(numbers)
        fractions, exponents = np.frexp(numbers[is_finite])
        digits, units = np.ldexp(fractions, _DIGITS).astype(np.int64), 0
        for shift in range(0, _DIGITS, _DIGITS_AT_A_TIME):
            is_last = shift + _DIGITS_AT_A_TIME >= _DIGITS  # the last piece has the sign
            pieces = digits >> shift if is_last else (digits >> shift) & (2**_DIGITS_AT_A_TIME - 1)
            sums = np.bincount(exponents - _LOWEST_EXPONENT, pieces)
            units += sum(int(sums[at]) << (at + shift) for at in np.flatnonzero(sums).tolist())
        return Total(units, sum(np.unique(numbers[~is_finite]).tolist(), 0.0))

    def mean(self, count: int) -> float:
        return self.not_finite or self.units / (count << (_DIGITS - _LOWEST_EXPONENT))


class Summary(NamedTuple):
    """The summary of one column. Fields that its treatment does not need are empty."""

    categories: Tally
    words: Tally
    present: int
    """The number of elements that are not missing."""
    total: Total
    low: float
    high: float
    sample: Dense
    """A regular sample of each block's sorted numbers."""
    blocks: int = 1

    @staticmethod
    def of(column: Column, treatment: Treatment, stride: int) -> Summary:
        column = prepared(column, treatment)
        values, method = present(column), treatment.method_of("impute")
        if treatment.directives.keys() & {"omit", "impute"}:
            column = values
        is_tallied = method == "global_mode" or treatment.coding in _TALLIED
        texts = as_texts(column if treatment.coding is Coding.WORDS else column[:0])
        binned = as_doubles(values) + 0.0 if treatment.coding is Coding.BIN else np.empty(0)
        return Summary(
            Tally.of(column if is_tallied else column[:0]),
            Tally.of(words(texts)[0]),
            len(values),
            Total.of(as_doubles(values, treatment.name)) if method == "global_mean" else Total(),
            float(binned.min(initial=math.inf)),
            float(binned.max(initial=-math.inf)),
            np.sort(binned if treatment.is_ranked else binned[:0])[stride - 1 :: stride].copy(),
        )

    @staticmethod
    def merged(parts: Sequence[Summary]) -> Summary:
        """The parts must come in the order of their rows."""
        if len(parts) == 1:
            return parts[0]
        return Summary(
            Tally.merged([x.categories for x in parts]),
            Tally.merged([x.words for x in parts]),
            sum(x.present for x in parts),
            Total(sum(x.total.units for x in parts), sum(x.total.not_finite for x in parts)),
            min(x.low for x in parts),
            max(x.high for x in parts),
            np.concatenate([x.sample for x in parts]),
            sum(x.blocks for x in parts),
        )

    @property
    def bytes(self) -> int:
        return int(self.categories.bytes + self.words.bytes + self.sample.nbytes)


_TALLIED = (Coding.RECODE, Coding.EMBEDDING)


def needs_summary(treatment: Treatment) -> bool:
    is_learned = treatment.method_of("impute") in ("global_mean", "global_mode")
    return is_learned or treatment.coding not in (None, Coding.HASH)


def summaries_of(wanted: dict[int, Treatment], stride: int, block: Frame) -> list[Summary]:
    """`wanted` has the columns by position."""
    return [Summary.of(block.column(at), x, stride) for at, x in wanted.items()]
