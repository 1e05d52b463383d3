"""Gathers operations by line, or where there are no lines, by scope and name."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from foretell.forecast.external import (
    Basis,
    ExternalForecast,
    LineCount,
    MeasuredLine,
    Operation,
    Place,
    Result,
)
from foretell.reports.layout import MOST_LINES

_NUMBER = re.compile(r"\d+")


class Line(NamedTuple):
    """A row of the report. With line 0, it stands for a group of similar operations."""

    place: Place
    counted: LineCount
    operations: dict[int, Operation]
    """The operations by their positions in the forecast."""
    peak_bytes: float | None = None
    actual: MeasuredLine | None = None

    @property
    def key(self) -> Hashable:
        return self.place if self.place.line else (self.place, self.counted.code)

    @property
    def seconds(self) -> float | None:
        parts = [operation.seconds for operation in self.operations.values()]
        return None if None in parts else sum(filter(None, parts), 0.0)

    @property
    def is_forecast(self) -> bool:
        return bool(self.operations or self.counted.runs)

    @property
    def largest(self) -> Result | None:
        results = (result for x in self.operations.values() for result in x.results)
        return max(results, key=lambda result: result.bytes, default=None)

    @property
    def basis(self) -> Basis | None:
        """The basis to show: extrapolated or compiled if any operation is, or else that of the
        costliest."""

        def weight(operation: Operation) -> tuple[bool, bool, float]:
            basis = operation.basis
            return basis is Basis.EXTRAPOLATED, basis is Basis.COMPILED, operation.seconds or 0

        return max(self.operations.values(), key=weight).basis if self.operations else None


def lines_of(forecast: ExternalForecast) -> list[Line]:
    """The rows of the report, with the main file's first."""
    by_place: defaultdict[Place, dict[int, Operation]] = defaultdict(dict)
    for position, operation in enumerate(forecast.operations):
        by_place[operation.place][position] = operation
    measured = forecast.measured.lines if forecast.measured else {}
    places = {*by_place, *forecast.lines, *measured}
    lines: list[Line] = []
    for place in sorted(places, key=lambda x: (x.file != forecast.main, x)):
        operations, actual = by_place[place], measured.get(place)
        if not place.line:
            lines += _by_scope(place, operations)
            continue
        runs = max((operation.runs for operation in operations.values()), default=0)
        counted = forecast.lines.get(place) or LineCount(actual.code if actual else "", runs)
        lines.append(Line(place, counted, operations, forecast.line_peaks.get(place), actual))
    return lines


def _by_scope(place: Place, operations: dict[int, Operation]) -> Iterator[Line]:
    """Groups operations by scope and name. In a large model, layers that differ only in their
    numbers share a row."""
    is_large = len({(x.scope, x.name) for x in operations.values()}) > MOST_LINES
    groups: defaultdict[tuple[str, str], dict[int, Operation]] = defaultdict(dict)
    for position, operation in operations.items():
        scope = "/".join(operation.scope)
        groups[_NUMBER.sub("*", scope) if is_large else scope, operation.name][position] = operation
    for (scope, name), members in groups.items():
        first, *others = {"/".join(operation.scope) for operation in members.values()}
        code = f"{scope if others else first}/{name}".lstrip("/")
        yield Line(place, LineCount(code, sum(x.runs for x in members.values())), members)
