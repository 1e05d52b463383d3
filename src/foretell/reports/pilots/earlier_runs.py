"""Reads the JSON of an analysed run as if it were a pilot."""

from __future__ import annotations

import math
from collections import defaultdict

from foretell.cost.machine import Startup
from foretell.forecast.external import Place
from foretell.forecast.pilots.expected import Expected, expected_of, is_sized_by_data, place_of
from foretell.forecast.pilots.profile import Profile, Shape, Work
from foretell.forecast.program import Forecast
from foretell.reports.labels import opcode_label
from foretell.reports.pilots.stored_runs import StoredRun

_LOADING_SECONDS = 0.75
"""A line's measured time may include this much for importing and compiling."""
_ABOUT_THE_SAME = 0.03
"""Sizes this close count as equal, since the size of a text file is only estimated."""


class EarlierRun:
    def __init__(self, path: str, plain: Forecast, size: float | None) -> None:
        """Without `size`, the run's size is judged from the sizes of its results."""
        spans = (
            *(x.span for x in plain.plan.blocks()),
            *(x.origin.span for x in plain.instructions),
        )
        sources = {x.source.name: x.source for x in spans}
        self._run = run = StoredRun(path, plain.plan.main.span.source, sources.get)
        tallest = max((x["actual"]["rows"] or 0 for _, x in run.lines), default=0)
        operators = {
            place_of(x.origin.span): x.opcode
            for x in plain.instructions
            if is_sized_by_data(x.opcode)
        }
        is_open = {place_of(span) for span, _ in plain.unknowns}.union(operators)
        shapes = {
            place: Shape(operators.get(place, ""), x["rows"], x["cols"], x.get("sparsity"), tallest)
            for place, x in run.facts.items()
            if "rows" in x and "cols" in x and place in is_open
        }
        self.profile = Profile(
            size or self._size(plain),
            run.counts("trips"),
            run.counts("taken"),
            shapes,
            has_every_line=False,
        )

    def measured(self, informed: Forecast) -> tuple[Profile, Expected]:
        """The run's profile, and what was expected of it. The file counts a line's runs, but not
        its operations or elements, so those come from the forecast."""
        full, runs = expected_of(informed, {}).lines, defaultdict[Place, float](float)
        for (source, line, _), time in informed.times.items():
            runs[Place(source.name, line)] += time.runs
        measured, expected = dict[Place, Work](), dict[Place, Work]()
        for place, entry in self._run.lines if self._run.is_alike else ():
            wanted, calls = full.get(place), entry["actual"]["calls"]
            seconds = entry["actual"]["seconds"] or 0.0
            if wanted is None or math.isnan(wanted.seconds):
                elements = (entry["actual"]["rows"] or 0) * (entry["actual"]["cols"] or 0)
                if calls and informed.seconds is None:
                    measured[place] = Work(calls, seconds, calls * elements)
                elif wanted is not None:
                    expected[place] = Work()
            elif calls and entry["seconds"] and entry["runs"] and runs[place] and wanted.calls:
                share, usual = calls / runs[place], entry["seconds"] * calls / entry["runs"]
                work = Work(
                    wanted.calls * share, usual, wanted.elements * share * self.profile.size
                )
                if abs(seconds - usual) > _LOADING_SECONDS and "native" not in entry["how"]:
                    seconds -= math.copysign(_LOADING_SECONDS, seconds - usual)
                    expected[place], measured[place] = work, work._replace(seconds=seconds)
        return self.profile._replace(lines=measured), Expected(expected, Startup(0.0, 0.0))

    def _size(self, plain: Forecast) -> float:
        """The earlier run's relative size, judged by the first result that has another size now."""
        earlier: defaultdict[tuple[object, ...], list[tuple[int, int]]] = defaultdict(list)
        for line in self._run.document["lines"]:
            for x in line["operators"]:
                if shape := _shape_of(x.get("actual")):
                    earlier[self._run.place_of(line), x["opcode"], x["code"]].append(shape)
        for step in plain.steps:
            span, info = step.instruction.origin.span, step.instruction.results[0].info
            if is_sized_by_data(step.instruction.opcode) and step.instruction.opcode != "read":
                break  # from here on, the forecast's sizes may be only bounds
            shapes = earlier[place_of(span), opcode_label(step.instruction.opcode), span.text(80)]
            if shapes and info.has_elements and info.shape and all(info.shape):
                ratios = [_ratio(shape, info.shape) for shape in shapes]
                if _distance(ratio := min(ratios, key=_distance)) > _ABOUT_THE_SAME:
                    return ratio
        return 1.0


def _shape_of(actual: object) -> tuple[int, int] | None:
    rows, cols = (actual.get(x) if isinstance(actual, dict) else 0 for x in ("rows", "cols"))
    is_valid = all(type(x) is int and 0 < x < 2**62 for x in (rows, cols))
    return (int(rows or 0), int(cols or 0)) if is_valid else None


def _distance(ratio: float) -> float:
    return abs(math.log(ratio))


def _ratio(then: tuple[int, int], now: tuple[int, int]) -> float:
    """The ratio of the two shapes, along the axis that has changed most."""
    return max((a / b for a, b in zip(then, now, strict=True)), key=_distance)
