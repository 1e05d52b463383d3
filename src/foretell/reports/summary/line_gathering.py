"""Groups steps and measurements by source line. A library's lines are nested inside their call."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from copy import copy

from foretell.cost.cluster import Cluster
from foretell.errors import Location
from foretell.forecast.program import Forecast
from foretell.ir.blocks import Block, all_blocks
from foretell.ir.spans import Source, Span
from foretell.reports.labels import is_separator
from foretell.reports.summary.library_calls import LibraryCalls
from foretell.reports.summary.lines import Line, Operation, is_far_off
from foretell.runtime.instructions import CodeBlock, Instruction
from foretell.runtime.placement import IN_BLOCKS
from foretell.runtime.profiler import OperationProfile, Profiler, Share


class Lines:
    def __init__(
        self,
        forecast: Forecast,
        profiler: Profiler | None,
        cluster: Cluster | None,
        *,
        gathers: bool = True,
    ) -> None:
        """Without `gathers`, the lines of a measured native loop keep their own forecasts."""
        self._workers = cluster.workers if cluster else 0
        self.calls = LibraryCalls(forecast.plan)
        self._lines: dict[tuple[Source, int], Line] = {}
        # A native loop can be timed only as a whole, so its lines are gathered at its head.
        self._heads: dict[Span, Span] = {}
        native = [x for x in profiler.blocks.values() if x.natively] if profiler else []
        for profile in sorted(native, key=lambda x: x.block.span.start - x.block.span.end):
            span = profile.block.span
            if is_outermost := span not in self._heads:
                self._heads |= dict.fromkeys(_spans_in(profile.block), span)
            whole = Share(profile.count, profile.own_seconds)
            for caller, share in self._shares(whole, profile.by_caller).items():
                lines = self._lines_at(self._heads[span], caller)
                lines[-1].native_iterations += share.runs * is_outermost
                for line in lines:
                    line.native_seconds += share.seconds
        if not gathers:
            for span in self._heads:
                self._line(span).may_miss = False
            self._heads = {}
        for step in (x for x in forecast.steps if not is_separator(x.instruction)):
            operation = self._operation(step.instruction, self.calls.caller_of(step.instruction))
            operation.runs += step.runs
            operation.runs_outside += step.runs * (step.open_loop is None)
            known = step.seconds is not None and operation.seconds is not None
            operation.seconds = (step.seconds or 0) + (operation.seconds or 0) if known else None
            operation.at_most |= step.at_most
            operation.per_iteration |= step.open_loop is not None
            operation.memory_bound |= step.memory_bound
            operation.native |= step.native
            if (placement := step.instruction.placement) is not None:
                operation.moved_bytes += placement.moved_bytes * step.runs
                operation.tasks += placement.tasks * step.runs
        for measured in profiler.operations.values() if profiler else ():
            if not is_separator(measured.instruction):
                self._add_measured(measured)
        for call, first in self.calls.charged_to.items():
            if charged := self._lines.get((first.source, first.line)):
                charged.sharing.add(call)
        if profiler and (placed := [x for x in self._lines.values() if x.tasks or _is_deferred(x)]):
            _judge_together(placed, cluster.connect_seconds if cluster else 0.0)

    def mark_failure(self, place: Location | None) -> None:
        """Marks the failing line, and flags none as missed, since a run that ended early is no test
        of the forecast."""
        for line in self._lines.values():
            line.may_miss = False
            if place is not None and (place.file, place.line) == (line.source.name, line.number):
                line.has_failed = True

    def in_order(self, main: Source) -> list[Line]:
        lines = self._lines.values()
        return sorted(lines, key=lambda x: (x.source is not main, x.source.name, x.number))

    def _shares(self, whole: Share, by_caller: Mapping[Span, Share]) -> dict[Span | None, Share]:
        """Splits a measurement by caller, as far as the forecast distinguishes callers."""
        counts: defaultdict[Span | None, int] = defaultdict(int)
        seconds: defaultdict[Span | None, float] = defaultdict(float)
        for call, share in by_caller.items():
            caller = self.calls.charged_to.get(call, call)
            counts[caller] += share.runs
            seconds[caller] += share.seconds
        if len(counts) < 2:
            return {next(iter(counts), None): whole}
        scale = whole.seconds / (sum(seconds.values()) or 1)  # a cluster's times are scaled
        return {caller: Share(counts[caller], seconds[caller] * scale) for caller in counts}

    def _add_measured(self, profile: OperationProfile) -> None:
        parts: dict[Operation, list[Share]] = {}
        shares = self._shares(Share(profile.calls, profile.seconds), profile.by_caller)
        for caller, share in shares.items():
            parts.setdefault(self._operation(profile.instruction, caller), []).append(share)
        for operation, own in parts.items():
            operation.actual = part = copy(profile)
            part.calls, part.seconds = sum(x.runs for x in own), sum(x.seconds for x in own)

    def _line(self, span: Span, caller: Span | None = None) -> Line:
        span = self.calls.shown_at(span, caller)
        return self._lines.setdefault((span.source, span.line), Line(span, self._workers))

    def _lines_at(self, span: Span, caller: Span | None) -> list[Line]:
        """The user's line, and for a place in a library, the library's line too."""
        line = self._line(span, caller)
        if line.source.in_library or not span.source.in_library:
            return [line]
        return [line, line.inside.setdefault((span.source, span.line), Line(span, self._workers))]

    def _operation(self, instruction: Instruction, caller: Span | None) -> Operation:
        span, operation = instruction.origin.span, Operation(instruction)
        for line in self._lines_at(self._heads.get(span, span), caller):
            operation = line.operations.setdefault((span, instruction.opcode), operation)
        return operation


def _is_deferred(line: Line) -> bool:
    return any(x.runs_at in IN_BLOCKS for x in line.operations.values())


def _judge_together(lines: list[Line], connecting: float) -> None:
    """Judges the forecast of placed lines as a whole, since a deferred operator is measured at its
    reader's line, and connecting at the first line."""
    expected = connecting + sum(x.seconds or 0 for x in lines)
    is_off = is_far_off(expected, sum(x.actual.seconds for x in lines))
    for line in lines:
        line.may_miss = is_off and bool(line.tasks)


def _spans_in(loop: Block) -> Iterator[Span]:
    for block in all_blocks((loop,)):
        yield block.span
        if isinstance(block, CodeBlock):
            yield from (instruction.origin.span for instruction in block.instructions)
