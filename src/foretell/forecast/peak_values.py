"""Describes the values that make up a plan's peak."""

from __future__ import annotations

import re
from collections.abc import Mapping

from foretell.forecast.external import LiveArray, Place
from foretell.ir.spans import Span, is_variable
from foretell.planner.heap import Buffer, Heap

SCRATCH = "scratch space"
"""The name under which the scratch space of the step at the peak is listed."""

_TARGET = re.compile(r"(?:^|[;{)]|\belse)\s*([A-Za-z][\w.]*)\s*(?:=|<-)\s*$")
_END_OF_STATEMENT = re.compile(r"[ \t]*(?:[;#}\r\n]|else\b|$)")


def alive_at_peak(heap: Heap) -> list[LiveArray]:
    alive = [_described(buffer, size) for buffer, size in heap.at_peak if size]
    if heap.scratch_at_peak:
        alive.append(LiveArray(SCRATCH, None, "", heap.scratch_at_peak, _place(heap.peak_span)))
    merged: Mapping[LiveArray, list[float]] = {x._replace(bytes=0): [] for x in alive}
    for array in alive:
        merged[array._replace(bytes=0)].append(array.bytes)
    alike = [x._replace(bytes=sum(sizes), copies=len(sizes)) for x, sizes in merged.items()]
    return sorted(alike, key=lambda array: -array.bytes)


def _described(buffer: Buffer, size: float) -> LiveArray:
    info, span = buffer.info, buffer.span
    name = buffer.name if is_variable(buffer.name) else span and _target_of(span)
    axes = info.axes
    shape = None if axes is None else tuple(x.high or 0 for x in axes)
    dtype = "float64" if info.is_matrix else info.dtype or info.kind.value
    return LiveArray(name, shape, f"sparse {dtype}" if info.sparse else dtype, size, _place(span))


def _place(span: Span | None) -> Place | None:
    return span and Place(span.source.name, span.line)


def _target_of(span: Span) -> str | None:
    """The variable that the expression is assigned to. It is read from the source, as the optimizer
    drops the names of values that stay within a block."""
    text = span.source.text
    target = _TARGET.search(text[text.rfind("\n", 0, span.start) + 1 : span.start])
    return target[1] if target and _END_OF_STATEMENT.match(text, span.end) else None
