"""Lets a kernel write `U[a:b, c:d] = ...` straight into the new U, as stencils need.

The kernel leaves margins around its result, and the assignment only fills those from the old U.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from foretell.ir.hops import Hop
from foretell.kernels.cplan import Layout, Margins, Template
from foretell.optimizer.fusion.dense.construction import FusedGroup

_LEAST_SHARE = 0.75
"""A smaller block is better copied into the old matrix."""


def with_margins(group: FusedGroup, only_user: Mapping[Hop, Hop]) -> FusedGroup:
    cplan = group.fusion.on_matrices
    nodes, assignments = list(cplan.nodes), []
    for hop, at in zip(group.outputs, cplan.outputs, strict=True):
        user = only_user.get(hop)
        if user is None or nodes[at].layout is not Layout.ROWS:
            continue
        if (margins := _margins(hop, user)) is None:
            continue
        strided = hop.info.max_rows > 1 and hop.info.max_cols < user.info.max_cols
        if strided and (cplan.template is not Template.ROW or hop.info.max_cols == 1):
            continue
        nodes[at] = nodes[at]._replace(margins=margins, stride=user.info.max_cols * strided)
        assignments.append(user)
    fusion = group.fusion._replace(cplan=cplan._replace(nodes=tuple(nodes)))
    return group._replace(fusion=fusion, assignments=tuple(assignments))


def _margins(block: Hop, user: Hop) -> Margins | None:
    if user.op != "<assign>" or user.inputs[1] is not block or not user.info.is_matrix:
        return None
    target, _, *ranges = [x.info for x in user.inputs]
    if not target.shape or target.sparse or block.info.elements < _LEAST_SHARE * target.elements:
        return None
    starts: Sequence[float | None] = [1 if x.is_absent else x.value for x in ranges[::2]]
    if starts[0] is None or starts[1] is None:
        return None
    top, left = int(starts[0]) - 1, int(starts[1]) - 1
    bottom = target.max_rows - top - block.info.max_rows
    right = target.max_cols - left - block.info.max_cols
    margins = Margins(top, bottom, left, right)
    return margins if min(margins) >= 0 and any(margins) else None
