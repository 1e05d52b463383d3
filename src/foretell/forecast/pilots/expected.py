"""What a forecast expects of each line, in the terms in which a run is measured."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from foretell import catalog
from foretell.cost.machine import Startup
from foretell.forecast.external import Place
from foretell.forecast.pilots.profile import Work
from foretell.forecast.program import Forecast
from foretell.forecast.tally import ExpectedRun
from foretell.ir.hops import FUSED
from foretell.ir.info import Info
from foretell.ir.spans import Span
from foretell.runtime.instructions import Instruction


class Expected(NamedTuple):
    lines: Mapping[Place, Work]
    """The seconds are NaN where they are unknown."""
    startup: Startup
    peak_bytes: float | None = None

    @property
    def data_bytes(self) -> float | None:
        return None if self.peak_bytes is None else max(0.0, self.peak_bytes - self.startup.bytes)


def expected_of(forecast: Forecast, native_loops: Mapping[Place, int]) -> Expected:
    lines: dict[Place, Work] = {}
    for step in forecast.steps:
        place = line_of(place_of(step.instruction.origin.span), native_loops)
        lines[place] = lines.get(place, Work()).plus(_work_of(step))
    return Expected(lines, forecast.startup, forecast.peak_bytes)


def place_of(span: Span) -> Place:
    return Place(span.source.name, span.line)


def line_of(place: Place, native_loops: Mapping[Place, int]) -> Place:
    """The first line of the outermost native loop around `place`, or else `place` itself."""
    heads = (x for x, last in native_loops.items() if x.file == place.file and place.line <= last)
    return min((x for x in heads if x.line <= place.line), default=place)


def reads_operands(instruction: Instruction) -> bool:
    """Whether the step reads all elements of its operands, unlike indexing."""
    return instruction.fusion is not None or not catalog.operator(instruction.opcode).indexes


def is_sized_by_data(opcode: str) -> bool:
    if opcode in ("table", "aggregate"):
        return True
    return opcode != FUSED and catalog.operator(opcode).sized_by_data


def _work_of(step: ExpectedRun) -> Work:
    instruction = step.instruction
    if step.seconds is None or step.open_loop is not None:
        return Work(step.runs, math.nan)
    values = [*instruction.results, *instruction.operands * reads_operands(instruction)]
    elements = step.runs * sum(_stored_elements(x.info) for x in values)
    return Work(step.runs, step.seconds, elements, is_native=step.native)


def _stored_elements(info: Info) -> float:
    if not (info.has_elements and info.is_bounded):
        return 0.0
    return info.elements * (info.density if info.sparse else 1)
