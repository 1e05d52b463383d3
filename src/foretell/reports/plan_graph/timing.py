"""The forecast and the measurement of each step of an outline."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from foretell.forecast.program import Forecast
from foretell.ir.blocks import Block, For, While
from foretell.ir.spans import Span
from foretell.reports.labels import is_typed_number
from foretell.reports.plan_graph.outline import Entry
from foretell.runtime.instructions import Instruction
from foretell.runtime.profiler import OperationProfile, Profiler


class Timing:
    def __init__(self) -> None:
        self.runs = 0.0
        self.seconds: float | None = 0.0
        self.assumed = False
        """Whether `runs` is an upper bound, or the count for one iteration."""
        self.per_iteration = False
        """Whether the step is in a loop of unknown length, and so is timed for one iteration."""
        self.actual_seconds = 0.0
        self.actual_calls = 0
        self.profile: OperationProfile | None = None


def forecast_timings(entries: Sequence[Entry], forecast: Forecast) -> list[Timing]:
    timings = [Timing() for _ in entries]
    # Copies of a function may share an instruction, and its step then counts for the first.
    by_id = {id(x.subject): y for x, y in reversed(list(zip(entries, timings, strict=True)))}
    for step in (x for x in forecast.steps if not is_typed_number(x.instruction)):
        timing = by_id[id(step.instruction)]
        timing.runs += step.runs
        is_known = step.seconds is not None and timing.seconds is not None
        timing.seconds = (step.seconds or 0) + (timing.seconds or 0) if is_known else None
        timing.assumed |= step.at_most or step.open_loop is not None
        timing.per_iteration |= step.open_loop is not None
    open_loops = {step.open_loop for step in forecast.steps}
    for entry, timing in zip(entries, timings, strict=True):
        if not timing.runs:  # a head, or a step that is not expected to run
            timing.per_iteration |= (
                isinstance(entry.subject, For | While) and entry.span in open_loops
            )
            timing.per_iteration |= entry.parent is not None and timings[entry.parent].per_iteration
    return timings


def add_measurements(entries: list[Entry], timings: list[Timing], profiler: Profiler) -> None:
    """Adds the measured times. A step that ran, but neither was planned nor replaces a planned one,
    gets a new entry at the end."""
    places: defaultdict[object, list[Timing]] = defaultdict(list)
    last_at: dict[Span, Timing] = {}
    for (subject, span, *_), timing in zip(entries, timings, strict=True):
        if isinstance(subject, Instruction):
            places[span, subject.opcode].append(timing)
            last_at[span] = timing
        elif isinstance(subject, Block):
            places[span, type(subject)].append(timing)

    def spread(
        key: tuple[Span, object], subject: Instruction | Block, calls: int, seconds: float
    ) -> None:
        if key not in places and key[0] in last_at:  # recompiled, as into a kernel
            places[key].append(last_at[key[0]])
        elif key not in places:
            entries.append(Entry(subject, key[0], ("not forecast",), None, replanned=True))
            timings.append(Timing())
            places[key].append(timings[-1])
        # The profiler does not tell the copies of a function apart.
        weights = [x.runs for x in places[key]]
        weights = weights if any(weights) else [1.0] + [0.0] * (len(weights) - 1)
        for timing, weight in zip(places[key], weights, strict=True):
            timing.actual_calls += round(calls * weight / sum(weights))
            timing.actual_seconds += seconds * weight / sum(weights)

    for key, profile in profiler.operations.items():
        if is_typed_number(profile.instruction):
            continue
        spread(key, profile.instruction, profile.calls, profile.seconds)
        if len(places[key]) == 1:
            places[key][0].profile = profile
    for place, block in profiler.blocks.items():
        # An ordinary block's own time is mostly compilation, which counts as start-up.
        if block.natively or place in places:
            spread(place, block.block, block.runs, block.own_seconds * block.natively)
