"""Builds the CPlan of one group."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from foretell.ir.hops import LITERAL, Hop
from foretell.ir.spans import Origin
from foretell.kernels.cplan import CONSTANT, INPUT, CNode, CPlan, Fusion, Layout, Template
from foretell.optimizer.fusion.dense.candidates import Candidate, candidate, keeps_one_shape
from foretell.optimizer.fusion.dense.expansions import steps_of
from foretell.optimizer.sizes.inference import make


class FusedGroup(NamedTuple):
    fusion: Fusion
    members: Sequence[Hop]
    operands: tuple[Hop, ...]
    outputs: tuple[Hop, ...]
    slices: tuple[Hop, ...] = ()
    """The indexing hops whose copies it saves."""
    assignments: tuple[Hop, ...] = ()
    """The assignments that need only fill the margins of its outputs."""


def construct(
    members: Sequence[Hop],
    candidates: Mapping[Hop, Candidate],
    needed_outside: Container[Hop],
    *,
    views: bool = False,
    reassociates: bool = False,
) -> FusedGroup:
    """With `views`, an operand that is a slice of a matrix is read without a copy."""
    outputs = tuple(hop for hop in members if hop in needed_outside)
    strides = _slices(members, candidates) if views else {}
    template = _template(members, outputs, strided=any(strides.values()))
    nodes: list[CNode] = []
    origins: list[Origin] = []
    operands: list[Hop] = []
    positions: dict[tuple[Hop, Layout], int] = {}

    def add(hop: Hop, op: str, layout: Layout, inputs: tuple[int, ...] = ()) -> None:
        whole = layout is not Layout.ROWS
        width = (
            1 if template is not Template.ROW else hop.info.elements if whole else hop.info.max_cols
        )
        positions[hop, layout] = len(nodes)
        value = float(hop.payload) if op == CONSTANT else 0.0
        nodes.append(CNode(op, layout, width, inputs, value, 0 if whole else strides.get(hop, 0)))
        origins.append(hop.origin)

    def compute(hop: Hop, found: Candidate) -> None:
        uses = list(zip(hop.inputs, found.operand_layouts, strict=True))
        for operand, layout in uses:
            if (operand, layout) in positions:
                continue
            # A folded value may differ in the next plan, which should still find this kernel.
            if operand.op == LITERAL and not operand.origin.folded:
                add(operand, CONSTANT, layout)
            else:
                add(operand, INPUT, layout)
                viewed = layout is Layout.ROWS and operand in strides
                operands.append(_as_passed(operand, viewed=viewed))
        add(hop, hop.op, found.layout, tuple(positions[use] for use in uses))

    for member in members:
        for step in steps_of(member):
            found = candidates.get(step) or candidate(step)
            assert found is not None
            compute(step, found)
        positions[member, candidates[member].layout] = len(nodes) - 1

    roots = tuple(positions[hop, candidates[hop].layout] for hop in outputs)
    fusion = Fusion(CPlan(template, tuple(nodes), roots, reassociates=reassociates), tuple(origins))
    return FusedGroup(fusion, members, tuple(operands), outputs, tuple(strides))


def _as_passed(operand: Hop, *, viewed: bool) -> Hop:
    if viewed:
        return Hop("<view>", operand.inputs, operand.origin, operand.info)
    return make("<dense>", (operand,), Origin(operand.span)) if operand.info.sparse else operand


def _template(members: Sequence[Hop], outputs: Sequence[Hop], *, strided: bool) -> Template:
    shapes = {x.info.shape for hop in members for x in hop.inputs if x.info.is_matrix}
    if strided or len(shapes) != 1 or not all(map(keeps_one_shape, members)):
        return Template.ROW
    only_totals = len(outputs) > 1 and all(hop.info.is_scalar for hop in outputs)
    return Template.MULTI_AGGREGATE if only_totals else Template.CELL


def _slices(members: Sequence[Hop], candidates: Mapping[Hop, Candidate]) -> dict[Hop, int]:
    """The operands that can be read where they lie in a larger matrix, each with its stride."""
    strides = {}
    for hop in members:
        for operand, layout in zip(hop.inputs, candidates[hop].operand_layouts, strict=True):
            if operand.op != "<index>" or layout is not Layout.ROWS:
                continue
            part, whole = operand.info, operand.inputs[0].info
            if whole.is_matrix and whole.cols.exact and not whole.sparse:
                contiguous = part.max_rows == 1 or part.max_cols == whole.max_cols
                strides[operand] = 0 if contiguous else whole.max_cols
    return strides
