"""Plans a block again when its sizes are known, and compiles the functions that `eval` names."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple

from foretell.cost.machine import Machine
from foretell.ir.blocks import BasicBlock, For, While
from foretell.ir.hops import VARIABLE
from foretell.ir.info import UNKNOWN
from foretell.ir.program import Function, Program
from foretell.ir.spans import Source, Span
from foretell.ops.planning.fallback import AS_WRITTEN, FALLBACK
from foretell.optimizer.driver import PassContext
from foretell.planner.lowering import BlockIds, lower, numbered
from foretell.planner.pipeline import Compiled, compile_program, optimize_block
from foretell.planner.placement.need import placed
from foretell.planner.plan_cache import Cause, PlanCache
from foretell.runtime.executor import BlockPlans
from foretell.runtime.instructions import CodeBlock
from foretell.runtime.native_loops import changed_by
from foretell.settings import Settings
from foretell.support.lazy import cached_property

CallTranslator = Callable[[str, str, Sequence[str | None]], Program]


class RecompileEvent(NamedTuple):
    """A block has been planned again."""

    hops: BasicBlock
    code: CodeBlock
    cause: Cause
    ids: BlockIds
    compiled: Compiled
    """The program that the block is part of: the script, or a function that `eval` linked."""
    script: Source


class Recompiler:
    """Calls `on_recompile` on the thread that needs the plan, which may be a parfor's worker."""

    def __init__(
        self,
        compiled: Compiled,
        settings: Settings,
        machine: Machine,
        translate_call: CallTranslator,
        *,
        on_recompile: Callable[[RecompileEvent], object] | None = None,
        caller: Recompiler | None = None,
    ) -> None:
        self._compiled = compiled
        self._settings = settings
        self._machine = machine
        self._translate_call = translate_call
        self._on_recompile = on_recompile
        self._later_formulas: dict[str, Span] = {}
        # Shared with linked functions, so that no id has two meanings in one run.
        self._free_ids: Iterator[int] = caller._free_ids if caller else count(compiled.free_id)
        self._script: Source = caller._script if caller else compiled.plan.main.span.source

    @property
    def compiled(self) -> Compiled:
        return self._compiled

    def plans_for(self, block: CodeBlock) -> BlockPlans:
        assert block.recompile is not None
        general = self._compiled.blocks[block.recompile.block]
        again = partial(self._compile_block, block.recompile.block)
        return PlanCache(block, block.recompile, general, self._settings, self._machine, again).plan

    def _compile_block(self, number: int, block: BasicBlock, cause: Cause) -> CodeBlock:
        hops = optimize_block(block, PassContext(self._settings, self._machine, []))
        self._later_formulas |= _formulas_in([hops])
        ids = numbered(hops, self._free_ids, self._planned_ids[number])
        code = self._placed(hops, lower(hops, ids=ids), cause)
        if self._on_recompile:
            self._on_recompile(RecompileEvent(hops, code, cause, ids, self._compiled, self._script))
        return code

    def _placed(self, hops: BasicBlock, code: CodeBlock, cause: Cause) -> CodeBlock:
        inputs = {hop.payload: hop.info for hop in hops.hops if hop.op == VARIABLE}
        outputs = tuple({*inputs, *hops.assigned} - hops.dead)
        alone = Program(Function("", tuple(inputs), outputs, (code,), code.span), {})
        remote = {name: home for name, home in cause.remote.items() if name in inputs}
        steady = {x for x in inputs if x in hops.assigned or x not in self._changing} - hops.dead
        context = self._settings, self._machine, remote, cause.expected_runs, steady
        (block,) = placed(alone, inputs, *context).main.body
        assert isinstance(block, CodeBlock)
        return block

    @cached_property
    def _changing(self) -> set[str]:
        """The variables that some loop assigns."""
        loops = (x for x in self._compiled.plan.blocks() if isinstance(x, For | While))
        return {name for loop in loops for name in changed_by(loop)} if self._machine.gpu else set()

    @cached_property
    def _planned_ids(self) -> list[BlockIds]:
        blocks = self._compiled.hops.blocks()
        return [self._compiled.ids[x] for x in blocks if isinstance(x, BasicBlock)]

    def _place_of(self, formula: str) -> Span:
        places = _formulas_in(self._compiled.blocks) | self._later_formulas
        return places.get(formula, self._compiled.plan.main.span)

    def link(
        self, scope: str, name: str, labels: Sequence[str | None], takes_items: bool
    ) -> tuple[Program, Recompiler]:
        settings = self._settings
        if scope == AS_WRITTEN:
            program, settings = _as_written(name, len(labels), self._place_of(name), settings)
        else:
            program = self._translate_call(scope, name, labels)
        inputs = dict.fromkeys(program.main.parameters, UNKNOWN)
        # It may be called again after any file has changed.
        compiled = compile_program(
            program,
            inputs,
            settings,
            self._machine,
            trust_files=False,
            takes_items=takes_items,
            free_ids=self._free_ids,
        )
        return compiled.plan, Recompiler(
            compiled,
            settings,
            self._machine,
            self._translate_call,
            on_recompile=self._on_recompile,
            caller=self,
        )


def _formulas_in(blocks: Sequence[BasicBlock]) -> dict[str, Span]:
    hops = (hop for block in blocks for hop in block.hops if hop.op == FALLBACK.name)
    return {hop.inputs[-1].payload: hop.span for hop in hops}


def _as_written(
    formula: str, operands: int, span: Span, settings: Settings
) -> tuple[Program, Settings]:
    """The fallback of a rewrite whose check failed. The step that runs it is traced already."""
    from foretell.ir.formulas import formula_program
    from foretell.optimizer.rewrites.engine import RULES

    disabled = settings.disable.union(rule.name for rule in RULES if rule.checked)
    return formula_program(formula, operands, span), settings.replace(
        disable=disabled, lineage=False
    )
