"""The pass over the rows of a dense CPlan."""

from __future__ import annotations

from foretell.errors import InternalError
from foretell.ir.info import ELEMENT_BYTES, ElementType, Info
from foretell.kernels.cplan import CNode, CPlan, Layout
from foretell.kernels.loops.launches import packed_strides
from foretell.kernels.loops.matrix_plans import array_plan
from foretell.kernels.loops.rows.planning import row_launch
from foretell.kernels.loops.rows.schedule import RowLaunch
from foretell.kernels.partition import averages
from foretell.kernels.shapes import check_cplan

_ROWS = 2**31 - 1
"""A placeholder for the number of rows, which is greater than any row's width."""


def computed_outputs(cplan: CPlan) -> list[int]:
    """The outputs without duplicates, and without those that are just operands."""
    return sorted({at for at in cplan.outputs if cplan.nodes[at].inputs})


def matrix_launch(cplan: CPlan, vector_width: int) -> RowLaunch:
    """A launch whose results are the computed outputs. For a mean over rows, it gives the sum."""
    if cplan.element_type is not ElementType.FP64:
        raise InternalError(f"there are no kernels for elements of type {cplan.element_type.value}")
    check_cplan(cplan)
    cplan = cplan._replace(outputs=tuple(computed_outputs(cplan)))
    plan, results = array_plan(cplan, _ROWS), [cplan.nodes[at] for at in cplan.outputs]
    outputs = [
        plan.nodes[at].inputs[0] if node.layout is Layout.TOTAL and averages(node) else at
        for at, node in zip(plan.outputs, results, strict=True)
    ]
    plan = plan._replace(outputs=tuple(outputs), rows=_ROWS, reassociates=cplan.reassociates)
    infos = [*[x.info for x in plan.operands], *plan.results]
    strides = [*map(_strides, [*cplan.operands, *results], infos)]
    return row_launch(plan, strides, vector_width)


def _strides(node: CNode, array: Info) -> tuple[int, ...]:
    return (node.stride * ELEMENT_BYTES, ELEMENT_BYTES) if node.stride else packed_strides(array)
