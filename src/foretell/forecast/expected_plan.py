"""The plan that will really run: blocks recompiled for the sizes that they are expected to meet."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import count
from typing import NamedTuple

from foretell.forecast.assumptions import Assumptions
from foretell.forecast.certain_sizes import CertainSizes
from foretell.forecast.tally import Scale
from foretell.forecast.walk.records import Visit, outline
from foretell.forecast.walk.sized_program import Choice, SizedProgram, largest, typical, with_sizes
from foretell.forecast.walk.walker import walked
from foretell.ir.blocks import BasicBlock, Block, map_blocks
from foretell.ir.hops import Hop
from foretell.ir.info import UNKNOWN, Info
from foretell.ir.program import Program
from foretell.ir.spans import Origin, Span
from foretell.optimizer.driver import PassContext
from foretell.planner.lowering import BlockIds, lower, numbered
from foretell.planner.pipeline import Compiled, compile_program, optimize_block
from foretell.planner.placement.need import placed
from foretell.planner.plan_cache import FREE_PLANS, is_trivial, is_worth_planning_again
from foretell.planner.recompiler import CallTranslator
from foretell.runtime.instructions import CodeBlock

_LEAST_SHARE_OF_A_BOUND = 0.05
"""The least share of its forecast time that a block takes, if its sizes are only upper bounds."""
_NOTABLE_FILL = 0.1


class _Planned(BasicBlock):
    """A block before its kernels were chosen, with the plan that the compiler made of it."""

    general: BasicBlock
    code: CodeBlock
    ids: BlockIds


class _Made(NamedTuple):
    code: CodeBlock
    hops: int
    """The number of hops that are recompiled in a run."""


class ExpectedPlan:
    def __init__(
        self,
        compiled: Compiled,
        context: PassContext,
        given: Assumptions,
        translate_call: CallTranslator | None = None,
    ) -> None:
        self._compiled, self._context = compiled, context
        self._free_ids: Iterator[int] = count(compiled.free_id)
        self._made: dict[object, _Made] = {}
        self._varies = False
        self.linked: list[Compiled] = []
        """The compiled functions that `eval` calls."""
        self.scales: dict[Block, Scale] = {}
        link = translate_call and cache(partial(self._link, translate_call))
        self._main, walk = walked(_unlowered(compiled), compiled.inputs, given, link)
        for part in (compiled, *self.linked) if given else ():
            given.match_unreached(_unlowered(part), walk.last)
        self.notes, self.unknowns = walk.sketcher.notes, walk.sketcher.unknowns
        self.plan = self._planned(partial(typical, context.machine))
        """The plan with the usual sizes of each block."""
        self.replanned_hops = sum(x.hops for x in self._made.values())

    def largest_plan(self) -> Program | None:
        """The plan with the largest sizes of each block. None if those are the usual ones."""
        if not self._varies:
            return None
        self._context = self._context._replace(firings=[])
        return self._planned(partial(largest, self._context.machine))

    def _link(
        self,
        translate: CallTranslator,
        scope: str,
        name: str,
        labels: Sequence[str | None],
        span: Span,
    ) -> Program:
        program, (settings, machine, *_) = _at(span, translate(scope, name, labels)), self._context
        inputs = dict.fromkeys(program.main.parameters, UNKNOWN)
        self.linked.append(
            compile_program(
                program, inputs, settings, machine, trust_files=False, free_ids=self._free_ids
            )
        )
        return _unlowered(self.linked[-1])

    def _planned(self, choose: Callable[[Sequence[Visit]], Choice]) -> Program:
        program = SizedProgram(self._main, choose, self._block, _as_compiled).program
        return placed(program, self._compiled.inputs, *self._context[:2])

    def _block(self, block: BasicBlock, choice: Choice) -> CodeBlock:
        assert isinstance(block, _Planned)
        sketches = choice.visit.sketches.values()
        is_generic = choice.sizes > FREE_PLANS and not is_worth_planning_again(
            choice.seconds, block
        )
        key = block, is_generic, tuple([outline(x.info) for x in sketches])
        if key not in self._made:
            self._made[key] = self._compile(block, choice, is_generic)
        self._varies |= choice.sizes > 1
        code = self._made[key].code
        is_bound = any(x.at_bound and x.info.has_elements for x in sketches)
        if is_bound or choice.scale != 1:
            code = code.replace()  # as another call may have another scale
            self.scales[code] = Scale(choice.scale, _LEAST_SHARE_OF_A_BOUND if is_bound else 1.0)
        return code

    def _compile(self, planned: _Planned, choice: Choice, is_generic: bool) -> _Made:
        keys, context = planned.code.recompile, self._context
        block = with_sizes(planned, choice.visit, keys.valued if keys and not is_generic else ())
        if _is_unchanged(block, planned.general):
            return _Made(planned.code, 0)
        is_recompiled = keys is not None and bool(keys.sized or keys.valued)
        is_recompiled &= context.settings.fusion == "always" or not _is_trivial(block)
        # Native code takes arrays of any size, and only small matrices.
        is_recompiled &= not block.native or any(x.info.is_matrix for x in block.hops)
        replanned = len(block.hops) * min(choice.sizes, FREE_PLANS if is_generic else math.inf)
        hops, replanned = block, replanned * is_recompiled
        is_recompiled &= not is_generic
        if choice.visit.fits and (
            is_recompiled or any(x.fusion for x in planned.code.instructions)
        ):
            hops = optimize_block(block, context if is_recompiled else context._replace(firings=[]))
            if _is_sized(block) and not _is_sized(hops):
                hops = block
        ids = numbered(hops, self._free_ids, planned.ids)
        return _Made(
            lower(hops, keys, ids=ids, overwrites=context.settings.optimize), int(replanned)
        )


def _at(span: Span, call: Program) -> Program:
    """Moves a call to `span`, as the steps that `eval` puts around a function have no source text
    of their own."""

    def moved(hop: Hop) -> Hop:
        return Hop(hop.op, hop.inputs, Origin(span), hop.info, hop.payload)

    def placed_there(block: Block) -> list[Block]:
        return [
            (block.rewritten(moved) if isinstance(block, BasicBlock) else block).replace(span=span)
        ]

    return call._replace(
        main=call.main._replace(body=map_blocks(call.main.body, placed_there), span=span)
    )


def plan_for_the_bound(compiled: Compiled) -> Program:
    """The plan with sizes that are certain, for the memory bound. Blocks are not recompiled, as
    that only saves memory."""
    if _is_settled(compiled):
        return compiled.plan
    program = CertainSizes(_unlowered(compiled)).propagate(compiled.inputs)

    def plan(block: BasicBlock) -> CodeBlock:
        assert isinstance(block, _Planned)
        pairs = zip(block.hops, block.general.hops, strict=True)
        is_same = all(x.info == y.info or (x.info.is_scalar and y.info.is_scalar) for x, y in pairs)
        return block.code if is_same else lower(block, overwrites=False)

    return program.map_basic_blocks(plan)


def _is_settled(compiled: Compiled) -> bool:
    return all(
        hop.op != "read"
        and not (hop.op == "rand" and hop.info.sparse)
        and hop.info.is_bounded
        and (hop.info.shape or not hop.info.has_elements)
        for block in compiled.blocks
        for hop in block.hops
    )


def _unlowered(compiled: Compiled) -> Program:
    codes = [block for block in compiled.plan.blocks() if isinstance(block, CodeBlock)]
    generals = dict(
        zip(codes, zip(compiled.blocks, compiled.ids.items(), strict=True), strict=True)
    )

    def unlowered(block: Block) -> list[Block]:
        if not isinstance(block, CodeBlock):
            return [block]
        general, (marked, ids) = generals[block]
        fields = {name: getattr(general, name) for name in BasicBlock._fields}
        fields["native"] = marked.native
        return [_Planned(**fields, general=general, code=block.unplaced or block, ids=ids)]

    return compiled.plan.map_blocks(unlowered)


def _as_compiled(block: BasicBlock) -> CodeBlock:
    assert isinstance(block, _Planned)
    return block.code


def _is_unchanged(block: BasicBlock, general: BasicBlock) -> bool:
    return all(_costs_alike(x.info, y.info) for x, y in zip(block.hops, general.hops, strict=True))


def _costs_alike(new: Info, old: Info) -> bool:
    if new.is_matrix and old.is_matrix and new.shape:
        is_as_full = not new.sparse or math.isclose(new.density, old.density, rel_tol=_NOTABLE_FILL)
        return is_as_full and (new.shape, new.sparse) == (old.shape, old.sparse)
    return new == old or (new.is_scalar and old.is_scalar)


def _is_sized(block: BasicBlock) -> bool:
    return all(x.info.is_bounded and (x.info.shape or not x.info.has_elements) for x in block.hops)


def _is_trivial(block: BasicBlock) -> bool:
    return is_trivial([hop.info for hop in block.hops if hop.info.has_elements])
