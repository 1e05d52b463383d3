"""Fits the metadata of an encoding, reading the frame one block of rows at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from foretell.errors import ResourceError, ScriptError
from foretell.ir.info import ELEMENT_BYTES
from foretell.ops.claims import claim
from foretell.ops.frame_columns import (
    Column,
    Frame,
    as_doubles,
    as_texts,
    concatenated,
    distinct_bytes,
)
from foretell.ops.frames.transforms.elements import prepared, present, with_replacement, words
from foretell.ops.frames.transforms.metadata import (
    Entries,
    bin_entries,
    metadata_frame,
    plain_entries,
    token_entries,
)
from foretell.ops.frames.transforms.ranks import Brackets, Found
from foretell.ops.frames.transforms.spec import Coding, Treatment
from foretell.ops.frames.transforms.summaries import Summary, needs_summary, summaries_of
from foretell.ops.number_text import format_double
from foretell.ops.values import Dense
from foretell.support.lazy import np, pc

_COPIES_OF_A_SUMMARY = 8
"""For the unmerged parts, the hash table that merges them, the metadata and its parsed form."""
_COPIES_OF_RANKED_NUMBERS = 3


class Scan(NamedTuple):
    """A frame as a sequence of blocks. A frame in memory is a single block."""

    rows: int
    each_block: Callable[[Callable[[Frame], Any]], Iterable[Any]]
    """Makes one pass, and gives a function's result for each block, in order."""
    room: float = math.inf
    """The bytes that the summaries may take."""

    def require_room(self, size: float, what: str, cure: str) -> None:
        if size > self.room:
            raise ResourceError(
                f"out of memory: {what} need more than the {self.room / 1e6:,.1f} MB that the "
                f"budget leaves for them; {cure}, or raise --memory"
            )


def _summaries(scan: Scan, wanted: dict[int, Treatment], stride: int) -> list[Summary]:
    held: list[list[Summary]] = []
    merged_bytes = waiting_bytes = 0
    for own in scan.each_block(partial(summaries_of, wanted, stride)):
        held.append(own)
        waiting_bytes += sum(x.bytes for x in own)
        # Merging after every block would take quadratic time where most values are distinct.
        if waiting_bytes >= merged_bytes:
            held = [_merged(scan, wanted, held)]
            merged_bytes, waiting_bytes = sum(x.bytes for x in held[0]), 0
    return _merged(scan, wanted, held)


def _merged(scan: Scan, wanted: dict[int, Treatment], held: list[list[Summary]]) -> list[Summary]:
    merged = [Summary.merged(parts) for parts in zip(*held, strict=True)]
    sizes = [x.categories.bytes + x.words.bytes for x in merged]
    name = list(wanted.values())[sizes.index(max(sizes))].name
    what = f"the distinct values of column {name}"
    scan.require_room(sum(sizes) * _COPIES_OF_A_SUMMARY, what, "hash the column or leave it out")
    return merged


def _replacement(summary: Summary | None, treatment: Treatment) -> str:
    directive = treatment.directives["impute"]
    if summary is None or directive.method == "constant":
        return directive.value
    if not summary.present:
        raise ScriptError(
            f"column {treatment.name} has no values to take the {directive.method} of"
        )
    if directive.method == "global_mean":
        return format_double(summary.total.mean(summary.present))
    values, counts = summary.categories
    return str(as_texts(values.slice(int(counts.argmax()), 1))[0].as_py())


def _numbered(tokens: Column) -> Entries:
    claim(distinct_bytes(tokens))
    distinct = pc.unique(tokens)
    return token_entries(distinct, np.arange(1, len(distinct) + 1))


def _tokens(summary: Summary, treatment: Treatment, replacement: str | None) -> Column:
    """The categories or words. An imputed value comes last, so that it changes no other code."""
    values, imputed = summary.categories.values, summary.categories.values[:0]
    if replacement is not None:
        values, imputed = with_replacement(values, replacement, treatment.name)
    if treatment.coding is Coding.WORDS:
        return concatenated([summary.words.values, words(as_texts(imputed))[0]])
    return as_texts(concatenated([values, imputed]))


def _stated_count(treatment: Treatment, key: str, option: str) -> int:
    count = treatment.directives[key].code_count
    if count is None:
        raise ScriptError(f"the transform spec needs {option} to {key} column {treatment.name}")
    return count


def _equal_width_edges(low: float, high: float, count: int, name: str) -> Dense:
    if not math.isfinite(count * (high - low)):
        raise ScriptError(f"column {name} spans too wide a range for bins of equal width")
    if low == high:
        return np.array([low, high])
    return low + np.arange(count + 1.0) * (high - low) / count


def _searched(brackets: Brackets, position: int, treatment: Treatment, block: Frame) -> Found:
    return brackets.search(as_doubles(present(prepared(block.column(position), treatment))) + 0.0)


class _Fitter(NamedTuple):
    scan: Scan
    stride: int
    """The sampling stride for bins of equal height."""

    def entries(self, position: int, treatment: Treatment, summary: Summary | None) -> Entries:
        replacement = _replacement(summary, treatment) if "impute" in treatment.directives else None
        if treatment.coding is Coding.HASH:
            entries = plain_entries(str(_stated_count(treatment, "hash", "K")))
        elif summary is None or treatment.coding is None:
            entries = plain_entries()
        elif treatment.coding is Coding.BIN:
            entries = bin_entries(self._edges(position, treatment, summary))
        else:
            entries = _numbered(_tokens(summary, treatment, replacement))
        return entries._replace(replacement=replacement)

    def _edges(self, position: int, treatment: Treatment, summary: Summary) -> Dense:
        count, name = _stated_count(treatment, "bin", "numbins"), treatment.name
        if not summary.present:
            raise ScriptError(f"column {name} has no values to make bins from")
        if not treatment.is_ranked:
            return _equal_width_edges(summary.low, summary.high, count, name)
        ranks = np.maximum(-(-np.arange(count + 1) * summary.present // count), 1)
        brackets = Brackets.around(ranks, summary.sample, self.stride, summary.blocks)
        if not brackets.most_inside:
            return brackets.lows
        size = (
            min(brackets.most_inside, summary.present) * ELEMENT_BYTES * _COPIES_OF_RANKED_NUMBERS
        )
        self.scan.require_room(size, f"the {count:,} bins of column {name}", "use fewer bins")
        search = partial(_searched, brackets, position, treatment)
        return brackets.numbers(self.scan.each_block(search))


def fit(scan: Scan, treatments: list[Treatment]) -> Frame:
    """The metadata frame. Rows that will be omitted count too."""
    wanted = {at: x for at, x in enumerate(treatments) if needs_summary(x)}
    ranked_bytes = scan.rows * ELEMENT_BYTES * sum(x.is_ranked for x in treatments)
    stride = max(1, math.ceil(ranked_bytes * _COPIES_OF_A_SUMMARY / scan.room))
    summaries = dict(zip(wanted, _summaries(scan, wanted, stride), strict=True)) if wanted else {}
    fitter = _Fitter(scan, stride)
    entries = [fitter.entries(at, x, summaries.get(at)) for at, x in enumerate(treatments)]
    return metadata_frame([treatment.name for treatment in treatments], entries)
