"""Gives each rewritten expression that has checks a fallback to the form as written.

This waits until all rules have fired, so that one rule can build on the result of another.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Container, Mapping

from foretell import catalog
from foretell.ir.blocks import BasicBlock
from foretell.ir.formulas import formula_text
from foretell.ir.hops import LEAVES, LITERAL, Hop
from foretell.ops.fusion_roles import Elementwise
from foretell.ops.planning.fallback import FALLBACK
from foretell.optimizer.rewrites.rule import Check, Match, is_transpose


def with_fallbacks(
    written: BasicBlock,
    replaced: Mapping[Hop, Hop],
    checks: Mapping[Hop, Collection[Check]],
    match_at: Callable[[Hop], Match],
) -> BasicBlock:
    """`replaced` maps the hops of `written` to their rewritten forms."""
    block = written.with_hops(replaced)
    if not any(hop in checks for hop in block.hops):
        return block
    original = {replaced[hop]: hop for hop in reversed(written.hops)}
    unstored = _computed_in_passing(written)
    unchecked: dict[Hop, Hop] = {}
    final: dict[Hop, Hop] = {}

    def is_operand(hop: Hop) -> bool:
        if hop.op in LEAVES:
            return hop.op != LITERAL
        return replaced[hop] in final and hop not in unstored

    for hop in block.hops:
        result = unchecked[hop] = hop.with_inputs(tuple([final[x] for x in hop.inputs]))
        if hop in original:
            here = match_at(original[hop])
            own = _split(hop, original.__contains__)[1]
            if tests := [check(here, unchecked[x]) for x in own for check in checks.get(x, ())]:
                operands, steps = _split(original[hop], is_operand)
                values = [final.get(replaced[x], x) for x in operands]
                formula = formula_text(operands, steps)
                result = here(FALLBACK.name, result, here.all_of(tests), *values, formula)
        final[hop] = result
    return block.with_hops(final)


def _computed_in_passing(block: BasicBlock) -> Container[Hop]:
    """Transposes and elementwise results, which would be stored only for a fallback to read."""
    readers = Counter(x for hop in block.hops for x in hop.inputs)
    readers.update(statement.hop for statement in block.statements)

    def is_fusible(hop: Hop) -> bool:
        on_numbers = all(x.info.is_matrix or x.info.is_number for x in hop.inputs)
        return (
            bool(hop.inputs)
            and on_numbers
            and isinstance(catalog.operator(hop.op).fusion, Elementwise)
        )

    matrices = [hop for hop in block.hops if hop.info.is_matrix]
    return {x for x in matrices if is_transpose(x) or (readers[x] == 1 and is_fusible(x))}


def _split(root: Hop, is_boundary: Callable[[Hop], bool]) -> tuple[list[Hop], list[Hop]]:
    """The nearest boundary hops below `root`, and the hops above them, each after its inputs."""
    boundary: list[Hop] = []
    inside: list[Hop] = []
    seen, stack = {root}, [(root, iter(root.inputs))]
    while stack:
        hop = next((x for x in stack[-1][1] if x not in seen), None)
        if hop is None:
            inside.append(stack.pop()[0])
            continue
        seen.add(hop)
        if is_boundary(hop):
            boundary.append(hop)
        else:
            stack.append((hop, iter(hop.inputs)))
    return boundary, inside
