"""Loop-invariant code motion: computes before a loop what is the same in every iteration."""

from __future__ import annotations

from collections.abc import Container, Iterator
from itertools import count

from foretell import catalog
from foretell.cost.machine import Machine
from foretell.ir.blocks import BasicBlock, Block, Body, For, If, Statement, While
from foretell.ir.hops import DEFINED, LEAVES, VARIABLE, Hop, literal, walk
from foretell.ir.info import Kind
from foretell.ir.program import Program
from foretell.ir.spans import Origin
from foretell.ops.fusion_roles import Elementwise, Product
from foretell.ops.operator import Effect
from foretell.optimizer.deferred import INVARIANT_MOTION
from foretell.optimizer.driver import PassContext
from foretell.optimizer.effects import effect_of, functions_that_read_the_clock, reads_the_clock
from foretell.optimizer.prices import work_seconds
from foretell.optimizer.roles import fusion_role_of

_WORTH_KEEPING = 4
"""How many times more it must cost to recompute a value than to read it."""
_ALWAYS_AFFORDABLE_BYTES = 8e6


def run(program: Program, context: PassContext) -> Program:
    names = (f"_fixed{number}" for number in count(1))
    timed = functions_that_read_the_clock(program)

    def hoist(block: Block) -> Body:
        if (
            not isinstance(block, For | While)
            or not _can_precede(block)
            or reads_the_clock(block, timed)
        ):
            return (block,)
        mover = _Mover(block.usage.writes, context.machine, names)
        body = tuple([mover.block(inner) for inner in block.body])
        if not mover.hoisted:
            return (block,)
        # A rewrite's check has the place of the whole expression, which has not moved with it.
        staying = {x.span for b in body if isinstance(b, BasicBlock) for x in b.hops if x.inputs}
        for statement in mover.hoisted:
            if statement.hop.span not in staying:
                context.record(INVARIANT_MOTION.name, statement.hop.span)
        before = BasicBlock(span=block.span, statements=tuple(mover.hoisted))
        return (*_guarded(before, block), block.replace(body=body))

    return program.map_blocks(hoist)


def _can_precede(loop: For | While) -> bool:
    """Whether code before the loop can tell that the loop will run, and hoisting can pay."""
    if loop.iterations.times is not None and loop.iterations.times < 2:
        return False
    if isinstance(loop, For):
        return len(loop.bounds) == 2 or loop.iterations.times is not None
    return all(isinstance(block, BasicBlock) and not _has_effects(block) for block in loop.test)


def _guarded(before: BasicBlock, loop: For | While) -> Body:
    if isinstance(loop, For):
        return (before,)
    # The other branch assigns too, or the values would count as alive from the function's start.
    unused = tuple(Statement(name, literal(0, loop.span)) for name, _ in before.statements)
    otherwise = (before.replace(statements=unused),)
    guard = If(span=loop.span, condition=loop.condition, then=(before,), otherwise=otherwise)
    return (*[block.replace() for block in loop.test], guard)


def _has_effects(block: BasicBlock) -> bool:
    return any(effect_of(hop) is not Effect.NONE for hop in block.hops)


class _Mover:
    """Hoists invariant hops from the blocks of one loop's body, which it must be given in order."""

    def __init__(self, changing: Container[str], machine: Machine, names: Iterator[str]) -> None:
        self._changing = changing
        self._machine = machine
        self._names = names
        self._after_effects = False
        self.hoisted: list[Statement] = []

    def block(self, block: Block) -> Block:
        if not isinstance(block, BasicBlock):
            self._after_effects = True
            return block
        savings: dict[Hop, float] = {}
        """For each invariant hop, the seconds that it costs on each iteration, with its inputs."""
        for hop in block.hops:
            self._after_effects |= effect_of(hop) is Effect.ACTS
            if self._is_invariant(hop) and all(operand in savings for operand in hop.inputs):
                savings[hop] = self._seconds(hop) + sum(savings[x] for x in set(hop.inputs))

        needed = {statement.hop for statement in block.statements}
        factors = {
            operand
            for hop in block.hops
            if isinstance(fusion_role_of(hop), Product)
            for operand in hop.inputs
        }
        moved: dict[Hop, Hop] = {}
        for hop in reversed(block.hops):
            if hop not in needed:
                continue
            if hop in savings and self._pays(hop, savings[hop], hop in factors):
                name = hop.origin.name + next(self._names)
                self.hoisted.insert(0, Statement(name, hop))
                moved[hop] = Hop(VARIABLE, (), Origin(hop.span), hop.info, name)
            else:
                needed.update(hop.inputs)
        if not moved:
            return block
        replaced = dict(moved)
        for hop in block.hops:
            if hop in needed and hop not in moved:
                replaced[hop] = hop.with_inputs(tuple([replaced[x] for x in hop.inputs]))
        return block.with_hops(replaced)

    def _is_invariant(self, hop: Hop) -> bool:
        if hop.op in LEAVES:
            return hop.op != DEFINED and not (hop.op == VARIABLE and hop.payload in self._changing)
        operator = catalog.operator(hop.op)
        if operator.effect is not Effect.NONE or hop.info.kind is Kind.UNKNOWN:
            return False
        # An error must not overtake the output that comes before it.
        sized = all(x.info.is_number or x.info.shape for x in hop.inputs)
        cannot_fail = sized and (operator.fusion is not None or hop.op in ("t", "<gram>"))
        return cannot_fail or not self._after_effects

    def _seconds(self, hop: Hop) -> float:
        role = fusion_role_of(hop)
        if isinstance(role, Elementwise) and hop.info.is_matrix and not hop.info.sparse:
            # Inside a kernel, only its arithmetic counts.
            return (
                hop.info.elements * role.flops / (self._machine.fused_rate * self._machine.threads)
            )
        if hop.op == "t" and 1 not in (hop.info.max_rows, hop.info.max_cols):
            return 2 * _WORTH_KEEPING * self._read_seconds(hop)
        return work_seconds(self._machine, hop)

    def _read_seconds(self, hop: Hop) -> float:
        return hop.info.bytes / self._machine.bandwidth(hop.info.bytes, threaded=True)

    def _pays(self, hop: Hop, saving: float, is_factor: bool) -> bool:
        info = hop.info
        if not hop.inputs or not (info.is_scalar or info.is_matrix):
            return False
        if not info.is_bounded or saving == float("inf"):
            # Inside a chain of products, the order may change once sizes are known.
            is_gram = hop.op == "<gram>" and not is_factor
            is_small = info.is_scalar or 1 in (info.rows.exact, info.cols.exact) or is_gram
            return is_small and saving > 0
        # Keeping it must not need more memory than the variables that it comes from.
        sources = sum(x.info.bytes for x in walk([hop]) if x.op == VARIABLE)
        affordable = info.bytes <= max(sources, _ALWAYS_AFFORDABLE_BYTES)
        return affordable and saving > _WORTH_KEEPING * self._read_seconds(hop)
