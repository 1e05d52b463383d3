"""How many iterations to expect of a `while` loop that may end before its limit."""

from __future__ import annotations

from collections.abc import Mapping

from foretell import catalog
from foretell.forecast.sketches.scalars import decision
from foretell.forecast.sketches.sketch import Sketch
from foretell.forecast.walk.state import Scope
from foretell.ir.blocks import BasicBlock, Iterations, While, all_blocks
from foretell.ir.hops import LEAVES, Hop
from foretell.ops.roles import Role
from foretell.optimizer.sizes.iterations import conjuncts_of

_FEWEST_ITERATIONS, _MOST_ITERATIONS = 10, 30
_ITERATIONS_TO_CONVERGE = 3
"""The expected iterations are this times the cube root of the limit, which people set far above
what is usually needed."""
_BITS_IN_A_NUMBER = 64


def expected_iterations(loop: While, limit: int, scope: Scope) -> Iterations:
    """The loop's test must be the last block that `scope` has walked."""
    test = scope.sketches
    open_terms = [x for x in conjuncts_of(loop) if x in test and decision(test[x]) is None]
    follows_a_bound = not open_terms and any(x.at_bound for x in test.values())
    if follows_a_bound or (open_terms and all(_guards_against_zero(x, test) for x in open_terms)):
        return Iterations(limit, is_limit=True)
    usual = round(
        min(max(_FEWEST_ITERATIONS, _ITERATIONS_TO_CONVERGE * limit ** (1 / 3)), _MOST_ITERATIONS)
    )
    if _is_on_single_elements(loop, scope):  # a search may end anywhere
        usual = max(usual, limit // 2)
    elif scope.walk.open_loops > 1:  # a line search or an inner solve starts near its goal
        usual //= 2
    return Iterations(limit, is_limit=True) if usual >= limit else Iterations(usual, most=limit)


def usual_limit(loop: While, scope: Scope) -> Iterations:
    """The iterations of a loop with no limit. A library's loop on scalars is assumed to go through
    the digits or bits of a number."""
    reads_elements = any(x.info.has_elements for seen in _seen(loop, scope) for x in seen.values())
    if loop.span.source.in_library and not reads_elements and _is_on_single_elements(loop, scope):
        return Iterations(_FEWEST_ITERATIONS, most=_BITS_IN_A_NUMBER)
    return Iterations()


def _seen(loop: While, scope: Scope) -> list[Mapping[Hop, Sketch]]:
    blocks = [x for x in all_blocks((loop,)) if isinstance(x, BasicBlock)]
    return [visit.sketches for x in blocks for visit in scope.frame.visits.get(x, {}).values()]


def _is_on_single_elements(loop: While, scope: Scope) -> bool:
    if any(x in scope.frame.callees for x in all_blocks((loop,))):
        return False
    return all(
        hop.op in LEAVES or _picks(hop) or all(seen[x].info.elements <= 1 for x in hop.inputs)
        for seen in _seen(loop, scope)
        for hop in seen
    )


def _picks(hop: Hop) -> bool:
    operator = catalog.operator(hop.op)
    return operator.indexes or operator.gives_length or operator.role in (Role.VIEW, Role.UPDATE)


def _guards_against_zero(term: Hop, test: Mapping[Hop, Sketch]) -> bool:
    """Whether a term tests a non-integer against zero. A count of changes reaches zero, but a norm
    hardly ever does."""
    if term.op not in (">", "!=") or term.inputs[1].info.value != 0:
        return False
    tested = test[term.inputs[0]].number
    return tested is None or tested % 1 != 0
