"""The kind of work that a hop does."""

from __future__ import annotations

from foretell import catalog
from foretell.ir.hops import LEAVES, Hop
from foretell.ops.roles import Role


def role_of(hop: Hop) -> Role | None:
    return None if hop.op in LEAVES else catalog.operator(hop.op).role
