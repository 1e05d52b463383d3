"""Totals for a part of a program: which instructions run, how often, and for how long."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from foretell.ir.blocks import For, While
from foretell.ir.spans import Source, Span
from foretell.runtime.instructions import Instruction


class ExpectedRun(NamedTuple):
    """An instruction that is expected to run."""

    instruction: Instruction
    runs: float
    seconds: float | None
    """The time of all its runs; None if a size is unknown."""
    at_most: bool = False
    """Whether `runs` is only an upper bound."""
    open_loop: Span | None = None
    """The innermost loop around it whose iterations are unknown. Its figures are then for one
    iteration."""
    memory_bound: bool = False
    native: bool = False


class Scale(NamedTuple):
    """The average time of a block's runs, relative to the run whose sizes the block has."""

    average: float = 1.0
    least: float = 1.0
    """The least share of that average, if the sizes are only upper bounds."""


class LoopCount(NamedTuple):
    loop: For | While
    runs: float
    """How often the loop starts. An enclosing loop of unknown length counts as one iteration."""
    native: bool


class LineKey(NamedTuple):
    source: Source
    line: int
    open_loop: Span | None = None


class LineTime(NamedTuple):
    runs: float
    seconds: float
    at_most: bool = False
    sized: bool = True
    """False if `seconds` leaves out an operation of unknown size."""
    native: bool = False


Times = dict[LineKey, LineTime]
_LineCopy = tuple[LineKey, tuple[tuple[str, Span], ...]]


class Tally:
    def __init__(self) -> None:
        self.steps: dict[tuple[int, Span | None], ExpectedRun] = {}
        self._line_runs: dict[_LineCopy, float] = {}
        self.seconds = 0.0
        """The time of all that is known, with one iteration of each loop of unknown length."""
        self.low = 0.0
        self.high: float | None = 0.0
        self.is_complete = True

    def add_step(self, step: ExpectedRun, least: float = 1.0) -> None:
        """`least` is the share of its time that it takes at the low end of the range."""
        instruction, seconds = step.instruction, step.seconds
        self._count(step)
        origins = [instruction.origin]
        if fusion := instruction.fusion:
            origins += fusion.operator_origins
        for span in (origin.span for origin in origins):
            self._line_runs[LineKey(span.source, span.line), span.calls] = 1
        self._add_seconds(seconds or 0.0, (seconds or 0.0) * least, seconds)
        self.is_complete &= seconds is not None

    def add(self, other: Tally, *, again: bool) -> None:
        """`again` means that `other` holds further runs of its lines, not other steps of the same
        runs."""
        for step in other.steps.values():
            self._count(step)
        for line, runs in other._line_runs.items():
            before = self._line_runs.get(line, 0)
            self._line_runs[line] = before + runs if again else max(before, runs)
        self._add_seconds(other.seconds, other.low, other.high)
        self.is_complete &= other.is_complete

    def repeated(self, count: float, *, at_most: bool = False, pace: float = 1.0) -> Tally:
        """The tally of `count` runs. `pace` scales the time of each, for runs that overlap."""
        made, factor = Tally(), count * pace
        if count == 0:
            return made
        for key, step in self.steps.items():
            seconds = step.seconds and step.seconds * factor
            scaled = step._replace(
                runs=step.runs * count, seconds=seconds, at_most=step.at_most or at_most
            )
            made.steps[key] = step if step.open_loop else scaled
        made._line_runs = {
            line: runs if line[0].open_loop else runs * count
            for line, runs in self._line_runs.items()
        }
        made.seconds, made.low = self.seconds * factor, self.low * factor
        made.high, made.is_complete = self.high and self.high * factor, self.is_complete
        return made

    def for_each_iteration_of(self, loop: Span) -> Tally:
        made = Tally()
        for step in self.steps.values():
            made._count(step._replace(open_loop=step.open_loop or loop))
        for (place, calls), runs in self._line_runs.items():
            made._line_runs[place._replace(open_loop=place.open_loop or loop), calls] = runs
        made.seconds, made.low, made.high, made.is_complete = self.seconds, self.low, None, False
        return made

    def uncounted(self) -> Tally:
        """The same steps, with an unknown number of runs."""
        made = Tally()
        for step in self.steps.values():
            made._count(step._replace(runs=0, seconds=None, at_most=False))
        made.high, made.is_complete = None, False
        return made

    def times(self) -> Times:
        runs: defaultdict[LineKey, float] = defaultdict(float)
        for (place, _), count in self._line_runs.items():
            runs[place] += count
        times: Times = {}
        for step in self.steps.values():
            span = step.instruction.origin.span
            place = LineKey(span.source, span.line, step.open_loop)
            time = times.get(place, LineTime(runs[place], 0.0))
            times[place] = LineTime(
                time.runs,
                time.seconds + (step.seconds or 0.0),
                time.at_most or step.at_most,
                time.sized and step.seconds is not None,
                time.native or step.native,
            )
        return times

    def _count(self, step: ExpectedRun) -> None:
        key = id(step.instruction), step.open_loop
        if (old := self.steps.get(key)) is not None:
            seconds = (
                None if old.seconds is None or step.seconds is None else old.seconds + step.seconds
            )
            step = step._replace(
                runs=old.runs + step.runs, seconds=seconds, at_most=old.at_most or step.at_most
            )
        self.steps[key] = step

    def _add_seconds(self, expected: float, low: float, high: float | None) -> None:
        self.seconds += expected
        self.low += low
        self.high = None if self.high is None or high is None else self.high + high
