"""Advice that follows from a plan."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from foretell.cost.estimates import instruction_estimate
from foretell.cost.machine import Machine
from foretell.forecast.program import Forecast
from foretell.io.format_table import FORMATS
from foretell.ir.info import constant
from foretell.ir.spans import Source, Span
from foretell.reports.units import duration, memory
from foretell.runtime.instructions import Instruction, Place
from foretell.runtime.placement import Reason

_NOTABLE_SHARE = 0.15
_NOTABLE_SECONDS = 0.05
_NOTABLE_BYTES = 5e7
_NOTABLE_GROWTH = 5
_FEWEST_COPIES = 5
_TEXT_FORMATS = [entry.name for entry in FORMATS if entry.numbers_per_cell]


class Advice(NamedTuple):
    kind: str
    span: Span
    text: str


def advice_for(forecast: Forecast, machine: Machine) -> list[Advice]:
    total = forecast.startup.seconds + sum(step.seconds or 0 for step in forecast.steps)
    notable = max(_NOTABLE_SECONDS, _NOTABLE_SHARE * total)
    found = [*_over_budget(forecast, machine), *_declined(forecast, notable)]
    for step in forecast.steps:
        found += _densifying(step.instruction)
        found += _collecting(step.instruction, machine)
        found += _copying(step.instruction, step.runs, step.seconds, notable)
        if step.seconds is not None and step.seconds >= notable:
            found += _parsing(step.instruction, step.runs, step.seconds / total, machine)
    return list({(advice.kind, advice.span): advice for advice in found}.values())


def _over_budget(forecast: Forecast, machine: Machine) -> Iterator[Advice]:
    peak, budget = forecast.peak_bytes, machine.budget()
    if peak is not None and peak > budget and forecast.peak_span is not None:
        text = f"the peak of {memory(peak)} comes here, and is over the budget of {memory(budget)}"
        there = [x for x in forecast.instructions if x.origin.span == forecast.peak_span]
        causes = [cause for x in there if (cause := _obstacle(x, machine))]
        yield Advice("over-budget", forecast.peak_span, "; ".join([text, *causes[:1]]))


def _collecting(instruction: Instruction, machine: Machine) -> Iterator[Advice]:
    placement = instruction.placement
    if placement is None or placement.reason is not Reason.NO_FORM:
        return
    is_notable = _NOTABLE_BYTES <= placement.needed_bytes <= machine.budget()  # or it is the peak
    if is_notable and (cause := _obstacle(instruction, machine)):
        span, size = instruction.origin.span, memory(placement.needed_bytes)
        yield Advice("no-form", span, f"{span.text()} takes {size} in this process; {cause}")


def _obstacle(instruction: Instruction, machine: Machine) -> str | None:
    from foretell.planner.placement.on_blocks import obstacle

    return obstacle(instruction, machine)


def _densifying(instruction: Instruction) -> Iterator[Advice]:
    for result in (x.info for x in instruction.results if x.info.has_cells and not x.info.sparse):
        for operand in (x.info for x in instruction.operands if x.info.sparse):
            grows = result.bytes >= max(_NOTABLE_BYTES, _NOTABLE_GROWTH * operand.bytes)
            if grows and (operand.rows, operand.cols) == (result.rows, result.cols):
                span = instruction.origin.span
                sizes = f"from {memory(operand.bytes)} to {memory(result.bytes)}"
                yield Advice(
                    "densifies", span, f"{span.text()} makes a sparse matrix dense, {sizes}"
                )


def _copying(
    instruction: Instruction, runs: float, seconds: float | None, notable: float
) -> Iterator[Advice]:
    if runs < _FEWEST_COPIES or (seconds is not None and seconds < notable):
        return
    span, first = instruction.origin.span, next(iter(instruction.operands), None)
    name = next((x.text() for x in instruction.origin.operands if x), "the matrix")
    copies = f"{name} is copied on each of {runs:,.0f} runs"
    if first is None or not first.info.is_matrix or first.place is not Place.VARIABLE:
        return
    if instruction.opcode in ("cbind", "rbind", "append") and first.name in instruction.releases:
        yield Advice("copies", span, f"{copies}; make it full size once, and assign into it")
    elif instruction.opcode == "<assign>" and first.info.sparse:
        yield Advice("copies", span, f"{copies}, as it is sparse; build it in one call of table")
    elif instruction.opcode == "<assign>" and not instruction.in_place:
        yield Advice("copies", span, f"{copies}, as its old value is still needed")


def _parsing(
    instruction: Instruction, runs: float, share: float, machine: Machine
) -> Iterator[Advice]:
    if instruction.opcode != "read":
        return
    instruction = instruction._replace(placement=None)  # whose seconds are those of the text
    path, *options = instruction.operands
    binary = [
        x._replace(info=constant("npy")) if x.info.value in _TEXT_FORMATS else x for x in options
    ]
    estimate = instruction_estimate(machine, instruction._replace(operands=(path, *binary)))
    if binary != options and estimate is not None:
        result = instruction.results[0].info
        better = "Parquet" if not result.is_matrix else ".npz" if result.sparse else ".npy"
        took = duration(estimate.seconds * runs)
        text = f"{share:.0%} of the time is parsing; as {better} the read would take {took}"
        yield Advice("slow-format", instruction.origin.span, text)


def _declined(forecast: Forecast, notable: float) -> Iterator[Advice]:
    """Where operators that a kernel could take are a large share of the time."""
    unfused: defaultdict[tuple[Source, int], float] = defaultdict(float)
    for step in forecast.steps:
        span = step.instruction.origin.span
        if (
            step.instruction.fusion is None
            and step.instruction.opcode != "read"
            and not step.native
        ):
            unfused[span.source, span.line] += step.seconds or 0
    for firing in forecast.firings:
        if firing.declined and unfused.pop((firing.span.source, firing.span.line), 0) >= notable:
            yield Advice("not-fused", firing.span, f"not fused: {firing.declined}")
