"""Finds the values that must be computed only once, because they are compared with themselves.

Two ways to compute D may round differently, and `diag(D) == rowMaxs(D)` would then be false
everywhere.
"""

from __future__ import annotations

from collections import Counter

from foretell.ir.blocks import BasicBlock
from foretell.ir.hops import Hop
from foretell.ops.fusion_roles import Product, Reduce
from foretell.optimizer.roles import fusion_role_of

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


def compared_with_themselves(block: BasicBlock) -> set[Hop]:
    """The hops whose elements reach comparisons by two paths, neither of which sums them."""
    ways: Counter[Hop] = Counter()
    for hop in reversed(block.hops):
        through = 1 if hop.op in COMPARISONS else min(ways[hop], 2)
        if through and not _sums(hop):
            ways.update(hop.inputs * through)
    return {hop for hop, count in ways.items() if count > 1}


def with_extremes_taken(block: BasicBlock) -> set[Hop]:
    """The operands of minima and maxima. A later block may compare an extreme with an element."""
    return {
        hop.inputs[0]
        for hop in block.hops
        if isinstance(fusion_role_of(hop), Reduce) and not _sums(hop)
    }


def _sums(hop: Hop) -> bool:
    role = fusion_role_of(hop)
    is_total = isinstance(role, Reduce) and role.combine == "+"
    return is_total or isinstance(role, Product) or hop.op == "trace"
