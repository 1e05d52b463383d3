"""Sketches of what a program reads from files."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from foretell.forecast.resizing import narrowed
from foretell.forecast.sketches import counting
from foretell.forecast.sketches.moved_elements import as_numbers
from foretell.forecast.sketches.sketch import (
    SAMPLE_SIDE,
    Doubt,
    Sketch,
    resampled,
    sample_shape,
    with_extremes,
)
from foretell.ir.info import Info, Kind

_SORTED_SHARE = 0.9


class Files:
    def __init__(self) -> None:
        self._written: dict[str, Sketch] = {}
        self._sampled: dict[tuple[Info, ...], tuple[Sketch, str | None]] = {}

    def write(self, path: Sketch, value: Sketch) -> None:
        if isinstance(path.value, str):
            self._written[os.path.normpath(path.value)] = value

    def read(
        self, operands: Sequence[Sketch], info: Info, *, is_on_disk: bool
    ) -> tuple[Sketch, str | None]:
        """The sketch of a file, and a note if its size comes from a sample. `info` is what is known
        without one."""
        path = operands[0].value
        written = self._written.get(os.path.normpath(path)) if isinstance(path, str) else None
        if written is not None and info.kind in (Kind.UNKNOWN, written.info.kind):
            is_table = written.info.has_elements
            return replace(
                written, info=narrowed(written.info, info)
            ) if is_table else written, None
        if not is_on_disk:
            return Sketch(info), None
        key = (info, *[x.info for x in operands])
        if key not in self._sampled:
            sized, note = _sized(key[1:], info)
            self._sampled[key] = _with_elements(key[1:], sized), note
        return self._sampled[key]


def _sized(operands: Sequence[Info], info: Info) -> tuple[Info, str | None]:
    from foretell.io.operators import sample

    found = None if info.shape and info.density < 1 else sample(*operands)
    if found is None or info.kind not in (Kind.UNKNOWN, found.expected.kind):
        return info, None
    expected = narrowed(found.expected, info)
    if info.shape and not expected.sparse:
        return expected, None
    seen = expected if info.shape else found.expected  # and not as an assumption has it
    shown = f"{seen.rows} x {seen.cols}{', sparse' * seen.sparse}"
    return expected, f"the file holds about {shown}, judging by a sample of its lines"


def _with_elements(operands: Sequence[Info], info: Info) -> Sketch:
    from foretell.io.operators import sampled_elements

    if not (info.shape and info.elements):
        return Sketch(info)
    table, names, places = sampled_elements(operands, SAMPLE_SIDE)
    rows, cols = map(_skew, places, info.shape)
    shape = sample_shape(info)
    if table is None or table.shape[1] != shape[1]:
        return Sketch(info, skew=(rows, cols))
    if info.is_frame:
        table = resampled(table, (min(info.max_rows, max(shape[0], len(table))), shape[1]))
        return Sketch(info, table, Doubt.SAMPLED, names=tuple(names) or None)
    return Sketch(info, with_extremes(as_numbers(table), shape), Doubt.SAMPLED)


def _skew(labels: Sequence[int], extent: int) -> float:
    """Estimates an axis's skew. If the file is sorted by that axis, the sample holds a few whole
    rows or columns."""
    rising = sum(a <= b for a, b in pairwise(labels))
    is_sorted = rising >= _SORTED_SHARE * len(labels) and len(set(labels)) < len(labels) / 2
    return counting.skew(labels, len(set(labels)) if is_sorted else extent)
