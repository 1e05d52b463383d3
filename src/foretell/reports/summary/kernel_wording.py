"""What a report says about a fused kernel: what it passes over, and which lines it covers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from foretell.forecast.external import Place
from foretell.ir.spans import Span
from foretell.kernels.cplan import ArrayPlan, KernelPlan
from foretell.kernels.shapes import is_elementwise
from foretell.reports.places import label_of
from foretell.runtime.instructions import Operand


def scanned(plan: KernelPlan, operands: Sequence[Operand]) -> str:
    if isinstance(plan, ArrayPlan):
        return max((node.info for node in plan.nodes), key=lambda info: info.elements).outline
    largest = max(operands, key=lambda operand: operand.info.bytes).info
    unit = "entries" if plan.sparse else "elements" if is_elementwise(plan) else "rows"
    return f"{unit} of {largest.outline}"


def places_of(spans: Iterable[Span]) -> list[Place]:
    return sorted({Place(span.source.name, span.line) for span in spans})


def with_lines(spans: Iterable[Span], own: Place) -> str:
    """A suffix such as `, with lines 3, 4`, for the spans that are not at `own`."""
    others = [label_of(place, own.file) for place in places_of(spans) if place != own]
    return f", with line{'s' * (len(others) > 1)} {', '.join(others)}" * bool(others)
