"""The passes in order, from a translated program to a runtime program."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from foretell.cost.machine import Machine
from foretell.errors import UsageError, suggestion
from foretell.ir.blocks import BasicBlock
from foretell.ir.hops import Hop
from foretell.ir.info import Info
from foretell.ir.program import Function, Program
from foretell.optimizer.branch_removal import BRANCH_REMOVAL
from foretell.optimizer.common_subexpressions import COMMON_SUBEXPRESSIONS
from foretell.optimizer.constant_folding import CONSTANT_FOLDING
from foretell.optimizer.deferred import (
    ARRAY_FUSION,
    BLOCK_MERGING,
    BLOCK_SPLITTING,
    FUSION,
    INLINING,
    INVARIANT_MOTION,
    ITERATION_BATCHING,
    MASKS,
    NATIVE_LOOPS,
    REWRITES,
    SPARSE_FUSION,
    TIME_TILING,
    VECTORIZATION,
)
from foretell.optimizer.driver import Firing, PassContext, run_passes
from foretell.optimizer.frequencies import FREQUENCIES
from foretell.optimizer.liveness import DEAD_CODE, LIVENESS
from foretell.optimizer.sizes.files import FileFact, FileSizes
from foretell.optimizer.sizes.propagation import propagate_sizes
from foretell.planner.lowering import BlockIds, lower, numbered
from foretell.planner.open_sizes import open_sizes
from foretell.planner.placement.need import is_federated, placed
from foretell.runtime.instructions import CodeBlock
from foretell.settings import Settings

# Inlining comes before size propagation, and all the rest after it.
PROGRAM_PASSES = (
    BRANCH_REMOVAL,
    CONSTANT_FOLDING,
    BLOCK_MERGING,
    DEAD_CODE,
    COMMON_SUBEXPRESSIONS,
    MASKS,
    REWRITES,
    VECTORIZATION,
    COMMON_SUBEXPRESSIONS,
    INVARIANT_MOTION,
    BLOCK_SPLITTING,
    LIVENESS,
    FREQUENCIES,
)
_BLOCK_PASSES = (NATIVE_LOOPS, SPARSE_FUSION, FUSION, ARRAY_FUSION, ITERATION_BATCHING)
KERNEL_PASSES = (*_BLOCK_PASSES, TIME_TILING)
"""These passes keep the blocks as they are, one for one."""
RECOMPILE_PASSES = (CONSTANT_FOLDING, REWRITES, COMMON_SUBEXPRESSIONS, *_BLOCK_PASSES)


class Compiled(NamedTuple):
    inputs: Mapping[str, Info]
    hops: Program
    plan: Program
    firings: list[Firing]
    files: list[FileFact]
    blocks: list[BasicBlock]
    """Each block as it was before KERNEL_PASSES, by `Recompilation.block`."""
    ids: Mapping[BasicBlock, BlockIds]
    """The ids of the steps in each block of `hops`."""
    free_id: int
    """No step has this id or a later one."""
    patches: Sequence[object] | None = None
    """If lineage is recorded: the patches that the plan names, which must live as long as it."""


def check_disabled_names(settings: Settings) -> None:
    if not settings.disable:
        return
    from foretell.optimizer.rewrites.engine import RULES, rules_on_arrays

    passes = dict.fromkeys((INLINING, *PROGRAM_PASSES, *KERNEL_PASSES))
    names = [x.name for x in passes if x.optional]
    names += [rule.name for rule in (*RULES, *rules_on_arrays())]
    for name in sorted(settings.disable.difference(names)):
        hint = suggestion(name, names) or f"; choose from {', '.join(names)}"
        raise UsageError(f"there is no pass or rule {name}{hint}")


def compile_program(
    program: Program,
    inputs: Mapping[str, Info],
    settings: Settings,
    machine: Machine,
    *,
    runs: int = 1,
    trust_files: bool = True,
    takes_items: bool = False,
    free_ids: Iterator[int] | None = None,
) -> Compiled:
    context = PassContext(settings, machine, [], runs)
    is_traced = takes_items or settings.lineage or _asks_for_lineage(program)
    files = FileSizes(trusted=trust_files, settings=settings)
    program, instrumented = _with_matrices(program, inputs, files, settings, is_traced), None
    if is_traced:
        from foretell.planner.lineage.program import Instrumented

        instrumented = Instrumented(program, inputs, saves=settings.lineage, is_called=takes_items)
        program, inputs = instrumented.program, instrumented.inputs
    program = run_passes(program, [INLINING], context)
    general = run_passes(propagate_sizes(program, inputs, files), PROGRAM_PASSES, context)
    optimized = run_passes(general, KERNEL_PASSES, context)

    blocks = _basic_blocks(general)
    numbers = {block: number for number, block in enumerate(_basic_blocks(optimized))}
    free_ids = free_ids or count(1)
    ids = {block: numbered(block, free_ids) for block in numbers}

    def lowered(block: BasicBlock) -> CodeBlock:
        number = numbers[block]
        if not settings.optimize:
            return lower(block, ids=ids[block], overwrites=False)
        return lower(block, open_sizes(blocks[number], number), ids=ids[block])

    plan = optimized.map_basic_blocks(lowered)
    if is_federated(plan):
        from foretell.planner.placement.privacy import require_privacy

        require_privacy(plan)
    plan = placed(plan, inputs, settings, machine, runs=runs)
    facts = list(files.facts.values())
    compiled = Compiled(
        inputs, optimized, plan, context.firings, facts, blocks, ids, next(free_ids)
    )
    return compiled._replace(patches=instrumented.patches) if instrumented else compiled


def _with_matrices(
    program: Program,
    inputs: Mapping[str, Info],
    files: FileSizes,
    settings: Settings,
    is_traced: bool,
) -> Program:
    """Converts arrays to matrices. It runs before lineage is added, so that traces read as DML."""
    hops = [hop for block in _basic_blocks(program) for hop in block.hops]
    if not any(_may_lead_to_matrices(hop, is_traced) for hop in hops):
        return program
    from foretell.optimizer.matrices.selection import with_matrices

    written = files.written
    sized = propagate_sizes(program, inputs, files)
    files.written = written
    return with_matrices(sized, optimizes=settings.optimize, everywhere=is_traced)


def _may_lead_to_matrices(hop: Hop, is_traced: bool) -> bool:
    """Goes by names, since asking for roles would load operators that a script may never reach."""
    if hop.op == "<as array>":
        return bool(hop.inputs[1].payload)
    return hop.op in ("np.matmul", "np.linalg.solve", "np.linalg.inv") or (
        is_traced and hop.op.startswith("np.")
    )


def _asks_for_lineage(program: Program) -> bool:
    hops = (hop for block in _basic_blocks(program) for hop in block.hops)
    return any(hop.op in ("lineage", "<lineage>") for hop in hops)


def optimize_block(block: BasicBlock, context: PassContext) -> BasicBlock:
    """Plans a block again, once its infos have been renewed."""
    program = Program(Function("", (), (), (block,), block.span), {})
    (optimized,) = _basic_blocks(run_passes(program, RECOMPILE_PASSES, context))
    return optimized


def _basic_blocks(program: Program) -> list[BasicBlock]:
    return [block for block in program.blocks() if isinstance(block, BasicBlock)]
