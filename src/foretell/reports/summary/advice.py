"""Advice that follows from a plan."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from foretell import catalog
from foretell.cost.estimates import instruction_estimate
from foretell.cost.machine import Machine
from foretell.forecast.program import Forecast
from foretell.io.format_table import FORMATS
from foretell.ir.info import constant
from foretell.ir.spans import Source, Span
from foretell.ops.fusion_roles import Elementwise, Reduce
from foretell.reports.gains import OVER_BUDGET
from foretell.reports.units import duration, memory
from foretell.runtime.instructions import Instruction, Place
from foretell.runtime.placement import Reason

_NOTABLE_SHARE = 0.15
_NOTABLE_SECONDS = 0.05
_NOTABLE_BYTES = 5e7
_NOTABLE_GROWTH = 5
_FEWEST_COPIES = 5
_TEXT_FORMATS = [entry.name for entry in FORMATS if entry.numbers_per_element]


class Advice(NamedTuple):
    kind: str
    span: Span
    text: str
    seconds_saved: float = 0.0
    bytes_saved: float = 0.0
    """How much lower the peak would be."""


def advice_for(forecast: Forecast, machine: Machine) -> list[Advice]:
    total = forecast.startup.seconds + sum(step.seconds or 0 for step in forecast.steps)
    notable = max(_NOTABLE_SECONDS, _NOTABLE_SHARE * total)
    found = [*_over_budget(forecast, machine), *_declined(forecast, notable)]
    held_from: defaultdict[tuple[str, int] | None, float] = defaultdict(float)
    for array in forecast.alive_at_peak:
        held_from[array.place] += array.bytes
    for step in forecast.steps:
        span = step.instruction.origin.span
        held = held_from[span.source.name, span.line]
        found += _densifying(step.instruction, step.seconds or 0, held)
        found += _collecting(step.instruction, machine, held)
        found += _copying(step.instruction, step.runs, step.seconds, notable)
        if step.seconds is not None and step.seconds >= notable:
            found += _parsing(step.instruction, step.runs, step.seconds, total, machine)
    return list({(advice.kind, advice.span): advice for advice in found}.values())


def _over_budget(forecast: Forecast, machine: Machine) -> Iterator[Advice]:
    peak, budget = forecast.peak_bytes, machine.budget()
    if peak is not None and peak > budget and forecast.peak_span is not None:
        text = f"the peak of {memory(peak)} is here, and is over the budget of {memory(budget)}"
        there = [x for x in forecast.instructions if x.origin.span == forecast.peak_span]
        causes = [cause for x in there if (cause := _obstacle(x, machine))]
        yield Advice(OVER_BUDGET, forecast.peak_span, "; ".join([text, *causes[:1]]))


def _collecting(instruction: Instruction, machine: Machine, held: float) -> Iterator[Advice]:
    """`held` is the bytes at the peak that the instruction's line allocated."""
    placement = instruction.placement
    if placement is None or placement.reason is not Reason.NO_FORM:
        return
    is_notable = _NOTABLE_BYTES <= placement.needed_bytes <= machine.budget()  # or it is the peak
    if is_notable and (cause := _obstacle(instruction, machine)):
        span, size = instruction.origin.span, memory(placement.needed_bytes)
        text = f"{span.text()} takes {size} in this process; {cause}"
        yield Advice("no-form", span, text, bytes_saved=min(held, placement.needed_bytes))


def _obstacle(instruction: Instruction, machine: Machine) -> str | None:
    from foretell.planner.placement.on_blocks import obstacle

    return obstacle(instruction, machine)


def _densifying(instruction: Instruction, seconds: float, held: float) -> Iterator[Advice]:
    for result in (
        x.info for x in instruction.results if x.info.has_elements and not x.info.sparse
    ):
        for operand in (x.info for x in instruction.operands if x.info.sparse):
            grows = result.bytes >= max(_NOTABLE_BYTES, _NOTABLE_GROWTH * operand.bytes)
            if grows and (operand.rows, operand.cols) == (result.rows, result.cols):
                span = instruction.origin.span
                sizes = f"from {memory(operand.bytes)} to {memory(result.bytes)}"
                text = f"{span.text()} makes a sparse matrix dense, {sizes}"
                spared = 1 - operand.bytes / result.bytes
                yield Advice(
                    "densifies", span, text, spared * seconds, spared * min(held, result.bytes)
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
        rest = "; make it full size once, and assign into it"
    elif instruction.opcode == "<assign>" and first.info.sparse:
        rest = ", as it is sparse; build it in one call of table"
    elif instruction.opcode == "<assign>" and not instruction.in_place:
        rest = ", as its old value is still needed"
    else:
        return
    yield Advice("copies", span, copies + rest, (seconds or 0) * (1 - 1 / runs))


def _parsing(
    instruction: Instruction, runs: float, seconds: float, total: float, machine: Machine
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
        then = estimate.seconds * runs
        text = f"{seconds / total:.0%} of the time is parsing; as {better} the read would take "
        yield Advice("slow-format", instruction.origin.span, text + duration(then), seconds - then)


def _declined(forecast: Forecast, notable: float) -> Iterator[Advice]:
    """Advice on lines where fusion was declined, if the unfused operators take much of the time."""
    unfused: defaultdict[tuple[Source, int], float] = defaultdict(float)
    for step in forecast.steps:
        span = step.instruction.origin.span
        operator = catalog.find_operator(step.instruction.opcode)
        if operator and isinstance(operator.fusion, Elementwise | Reduce) and not step.native:
            unfused[span.source, span.line] += step.seconds or 0
    for firing in forecast.firings:
        if firing.declined and unfused.pop((firing.span.source, firing.span.line), 0) >= notable:
            yield Advice("not-fused", firing.span, f"not fused: {firing.declined}")
