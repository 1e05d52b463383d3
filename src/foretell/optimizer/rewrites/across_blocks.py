"""Lets the rules see how a centred sparse matrix was made, in the later blocks that use it.

`Z = (S - colMeans(S)) / colSds(S)` is dense. Each later block gets that expression in place of `Z`,
over variables that hold `S` and the two vectors, so that a loop over `Z %*% v` can stay sparse.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import count

from foretell.ir.blocks import BasicBlock, Block, Body, If, Statement
from foretell.ir.hops import LITERAL, VARIABLE, Hop, rebuild, walk
from foretell.ir.program import Program
from foretell.ir.spans import Origin
from foretell.ops.matrices.elementwise import DIVISIONS
from foretell.optimizer.rewrites.products import matrix_and_small
from foretell.optimizer.rewrites.rule import is_transpose
from foretell.support.recursion import recursive

_LEAST_GROWTH = 4
"""The least ratio of the dense matrix's bytes to the sparse one's."""
_MOST_STEPS = 10

_Shapes = Collection[tuple[int, ...]]


def with_definitions(program: Program) -> tuple[Program, _Shapes]:
    """The program with such variables expanded, and the sorted shape of each of them."""
    blocks = [x for x in program.blocks() if isinstance(x, BasicBlock)]
    if not any(steps_from_sparse(hop) for block in blocks for hop in block.assigned.values()):
        return program, ()
    substitution = _Substitution()
    changed = program.map_functions(lambda x: x._replace(body=substitution.body(x.body, {})))
    return changed, substitution.shapes


@recursive
def makes_dense(body: Body, shapes: _Shapes) -> bool:
    """Whether a block that is expected to run has a dense matrix of such a shape."""
    for block in body:
        hops = block.hops if isinstance(block, BasicBlock) else ()
        if any(_shape_of(x) in shapes and not x.info.sparse for x in hops):
            return True
        usual = block.bodies[1:] if isinstance(block, If) and block.is_rare else block.bodies
        if any(makes_dense(inner, shapes) for inner in usual):
            return True
    return False


def _shape_of(matrix: Hop) -> tuple[int, ...]:
    return tuple(sorted(matrix.info.shape or ()))


class _Substitution:
    def __init__(self) -> None:
        self.shapes: set[tuple[int, ...]] = set()
        self._numbers = count(1)

    @recursive
    def body(self, body: Body, known: dict[str, Hop]) -> Body:
        """`known` has the expression for each such variable, at the start of the body."""
        return tuple(self._blocks(body, known))

    def _blocks(self, body: Body, known: dict[str, Hop]) -> Iterator[Block]:
        for block in body:
            if isinstance(block, BasicBlock) and not block.usage.reads.isdisjoint(known):
                block = self._with_expressions(block, known)
            known = {x: hop for x, hop in known.items() if x not in block.usage.writes}
            if isinstance(block, BasicBlock):
                yield self._with_parts_stored(block, known)
            else:
                yield block.with_bodies(*[self.body(inner, known) for inner in block.bodies])

    def _with_expressions(self, block: BasicBlock, known: dict[str, Hop]) -> BasicBlock:
        def copy(hop: Hop) -> Hop:
            return Hop(hop.op, hop.inputs, hop.origin, hop.info, hop.payload)

        copies = rebuild(walk(known.values()), copy)

        def expanded(hop: Hop) -> Hop:
            if hop.op != VARIABLE or hop.payload not in known:
                return hop
            self.shapes.add(_shape_of(known[hop.payload]))
            return copies[known[hop.payload]]

        return block.rewritten(expanded)

    def _with_parts_stored(self, block: BasicBlock, known: dict[str, Hop]) -> BasicBlock:
        """Adds the block's own definitions to `known`, and stores their operands."""
        stores: list[Statement] = []

        def stored(part: Hop) -> Hop:
            if part.op == LITERAL:
                return part
            stores.append(Statement(f"{part.origin.name}_part{next(self._numbers)}", part))
            return Hop(VARIABLE, (), Origin(part.span), part.info, stores[-1].target)

        for name, hop in block.assigned.items():
            steps = steps_from_sparse(hop)
            if steps:
                expression = stored(below := steps[0])
                for step in steps[1:]:
                    inputs = [expression if x is below else stored(x) for x in step.inputs]
                    expression, below = step.with_inputs(tuple(inputs)), step
                known[name] = expression
        return block.replace(statements=(*block.statements, *stores)) if stores else block


def steps_from_sparse(dense: Hop) -> list[Hop]:
    """The sparse matrix and the shifts, scalings and transposes that make `dense`, if any do."""
    steps = [dense]
    while len(steps) <= _MOST_STEPS and (hop := steps[0]).info.shape and not hop.info.sparse:
        is_step = hop.op in ("+", "-", "*", *DIVISIONS)
        parts = matrix_and_small(hop, hop.op in ("+", "*")) if is_step else None
        if not (parts or is_transpose(hop) or hop.op == "<declared>"):
            return []
        steps.insert(0, parts[0] if parts else hop.inputs[0])
    grows = steps[0].info.sparse and steps[0].info.bytes * _LEAST_GROWTH < dense.info.bytes
    return steps if grows else []
