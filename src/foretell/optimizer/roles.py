"""The kind of work that a hop does."""

from __future__ import annotations

from foretell import catalog
from foretell.ir.hops import FUSED, LEAVES, Hop
from foretell.ops.fusion_roles import FusionRole
from foretell.ops.roles import Role


def role_of(hop: Hop) -> Role | None:
    return None if hop.op in LEAVES or hop.op == FUSED else catalog.operator(hop.op).role


def fusion_role_of(hop: Hop) -> FusionRole | None:
    return None if hop.op in LEAVES or hop.op == FUSED else catalog.operator(hop.op).fusion
