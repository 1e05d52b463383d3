"""Decides whether a step whose shapes match may still raise an error for some values."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from foretell import catalog
from foretell.frontends.arrays.index_keys import axes_used, parse_key
from foretell.frontends.arrays.nodes import AS_ARRAY, NUMBER, Node
from foretell.frontends.arrays.terms import BOOL, INT, Term
from foretell.ops.roles import Role

_ON_DATA = (Role.GATHER, Role.SCATTER, Role.BY_MATRIX, Role.ALONG_AXIS, Role.ALONG_AXES)
_WITH_A_KEY = (Role.VIEW, Role.UPDATE, Role.GATHER, Role.SCATTER)
HUGE = 2**62
"""No run is long enough to count from below this to a 64-bit overflow."""
_LARGEST_COUNT = 2**12
_ADDING = (operator.add, operator.sub, operator.iadd, operator.isub)


def may_be_huge(term: Term) -> bool:
    """Whether a Python integer may be near 64 bits, beyond which a plan fails."""
    return term.is_number and term.dtype.kind == "i" and max(map(abs, term.bounds)) > HUGE


def is_counting(function: Any, operands: Sequence[Term]) -> bool:
    """Whether a step is like `count += 1`, which is safe if no other step gives a huge integer."""
    is_small = any(x.limits and max(map(abs, x.limits)) <= _LARGEST_COUNT for x in operands)
    return function in _ADDING and is_small and all(x.weak and x.dtype == INT for x in operands)


def may_raise(
    function: Any,
    args: Sequence[Any],
    operands: Sequence[Term],
    results: Sequence[Term],
    since: int,
) -> bool:
    """Whether a step may raise. `args` went to the lazy function, whose nodes follow `since`."""
    is_indexing = function in (operator.getitem, operator.setitem)
    if is_indexing and not _is_within(operands[0], args[1]):
        return True
    nodes = _made_since(results, since)
    has_lengths = any(not x.shape and x.dtype.kind in "iu" and x.constant is None for x in operands)
    return any(_is_risky(x, is_indexing=is_indexing, has_lengths=has_lengths) for x in nodes)


def _is_within(target: Term, key: Any) -> bool:
    axis = 0
    for part in parse_key(target, key).parts:
        length = target.shape[axis] if axes_used(part) else 1
        if type(part) is slice and part.step is not None and part.step.constant is None:
            return False
        if type(part) is Term and part.dtype == BOOL:
            if None in (*part.shape, *target.shape):
                return False
        elif type(part) is Term and not (
            length and -length <= part.bounds[0] <= part.bounds[1] < length
        ):
            return False
        axis += axes_used(part)
    return True


def _made_since(results: Sequence[Term], serial: int) -> set[Node]:
    found, pending = set[Node](), [x.node for x in results]
    while pending:
        if (node := pending.pop()).serial > serial and node.inputs and node not in found:
            found.add(node)
            pending += node.inputs
    return found


def _is_risky(node: Node, *, is_indexing: bool, has_lengths: bool) -> bool:
    """`has_lengths` says that an operand of the step may be an integer that sets a shape."""
    found = catalog.find_operator(node.op)
    role, dtype = found and found.role, node.typed and node.typed[1]
    if node.op == AS_ARRAY:
        return bool(dtype and dtype.kind in "iu" and dtype != "int64")
    if node.op == "<as scalar>":
        return node.inputs[0].typed == (0, "uint64")
    if node.op == "np.power" and dtype and dtype.kind == "i":
        return node.inputs[1].op != NUMBER or node.inputs[1].payload < 0
    if role is None:
        return node.op == "<provided>" or (node.op.startswith("np.") and node.op != "np.size")
    if role in _WITH_A_KEY and is_indexing:
        return False
    is_shaping = role in (Role.RESHAPE, Role.BROADCAST, Role.POSITIONS, Role.VIEW)
    return role in _ON_DATA or (is_shaping and has_lengths)
