"""Gathers steps and measurements by source line. A library function counts as its call."""

from __future__ import annotations

from collections.abc import Iterator

from foretell.cost.cluster import Cluster
from foretell.errors import Location
from foretell.forecast.program import Forecast
from foretell.ir.blocks import Block, Call, all_blocks
from foretell.ir.program import Function, Program, callees
from foretell.ir.spans import Source, Span
from foretell.reports.labels import only_divides
from foretell.reports.summary.lines import Line, Operation, is_far_off
from foretell.runtime.instructions import CodeBlock, Instruction
from foretell.runtime.placement import IN_BLOCKS
from foretell.runtime.profiler import Profiler


class Lines:
    def __init__(
        self,
        plan: Program,
        forecast: Forecast,
        profiler: Profiler | None,
        cluster: Cluster | None,
        *,
        gathers: bool = True,
    ) -> None:
        """Without `gathers`, the lines of a measured native loop keep their own forecasts."""
        self._workers = cluster.workers if cluster else 0
        self._library_calls = _library_calls(plan)
        self._lines: dict[tuple[Source, int], Line] = {}
        # A native loop can be timed only as a whole, so its lines are gathered at its head.
        self._heads: dict[Span, Span] = {}
        native = [x for x in profiler.blocks.values() if x.natively] if profiler else []
        for profile in sorted(native, key=lambda x: x.block.span.start - x.block.span.end):
            span = profile.block.span
            if span not in self._heads:
                self._heads |= dict.fromkeys(_spans_in(profile.block), span)
                self._line(span).native_trips += profile.count
            self._line(self._heads[span]).native_seconds += profile.own_seconds
        if not gathers:
            for span in self._heads:
                self._line(span).may_miss = False
            self._heads = {}
        for step in (x for x in forecast.steps if not only_divides(x.instruction)):
            operation = self._operation(step.instruction)
            operation.runs += step.runs
            operation.runs_outside += step.runs * (step.open_loop is None)
            known = step.seconds is not None and operation.seconds is not None
            operation.seconds = (step.seconds or 0) + (operation.seconds or 0) if known else None
            operation.at_most |= step.at_most
            operation.per_trip |= step.open_loop is not None
            operation.memory_bound |= step.memory_bound
            operation.native |= step.native
            if (placement := step.instruction.placement) is not None:
                operation.moved_bytes += placement.moved_bytes * step.runs
                operation.tasks += placement.tasks * step.runs
        for measured in profiler.operations.values() if profiler else ():
            if not only_divides(measured.instruction):
                self._operation(measured.instruction).actual = measured
        if profiler and (placed := [x for x in self._lines.values() if x.tasks or _is_deferred(x)]):
            _judge_together(placed, cluster.connect_seconds if cluster else 0.0)

    def mark_failure(self, place: Location | None) -> None:
        """A run that ended early is no test of the forecast."""
        for line in self._lines.values():
            line.may_miss = False
            if place is not None and (place.file, place.line) == (line.source.name, line.number):
                line.has_failed = True

    def in_order(self, main: Source) -> list[Line]:
        lines = self._lines.values()
        return sorted(lines, key=lambda x: (x.source is not main, x.source.name, x.number))

    def shown_at(self, span: Span) -> Span:
        """The user's own line for a place that may lie in a library."""
        for candidate in (span, *[call for _, call in span.calls]):
            if not candidate.source.in_library:
                return candidate
        outermost = span.calls[-1][1] if span.calls else span
        return self._library_calls.get(outermost.source, span)

    def _line(self, span: Span) -> Line:
        span = self.shown_at(span)
        return self._lines.setdefault((span.source, span.line), Line(span, self._workers))

    def _operation(self, instruction: Instruction) -> Operation:
        span = instruction.origin.span
        operations = self._line(self._heads.get(span, span)).operations
        return operations.setdefault((span, instruction.opcode), Operation(instruction))


def _is_deferred(line: Line) -> bool:
    return any(x.runs_at in IN_BLOCKS for x in line.operations.values())


def _judge_together(lines: list[Line], connecting: float) -> None:
    """A deferred operator is measured at its reader's line, and connecting at the first one."""
    expected = connecting + sum(x.seconds or 0 for x in lines)
    is_off = is_far_off(expected, sum(x.actual.seconds for x in lines))
    for line in lines:
        line.may_miss = is_off and bool(line.tasks)


def _spans_in(loop: Block) -> Iterator[Span]:
    for block in all_blocks((loop,)):
        yield block.span
        if isinstance(block, CodeBlock):
            yield from (instruction.origin.span for instruction in block.instructions)


def _library_calls(plan: Program) -> dict[Source, Span]:
    """For each library file, the first of the user's calls that reaches it."""
    calls: dict[Source, Span] = {}
    seen: set[str] = set()
    for block in plan.blocks():
        if isinstance(block, Call) and not block.span.source.in_library:
            pending = [block.function]
            while pending:
                function: Function = plan.functions[key := pending.pop()]
                if key not in seen and function.span.source.in_library:
                    seen.add(key)
                    calls.setdefault(function.span.source, block.span)
                    pending += callees(function)
    return calls
