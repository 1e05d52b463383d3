"""The passes that matter only to some programs, and are imported only for those."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module

from foretell.ir.blocks import BasicBlock, For, While
from foretell.ir.hops import FUSED
from foretell.ir.info import Info
from foretell.ir.program import Program
from foretell.optimizer.driver import Pass, PassContext


def _deferred(name: str, module: str, applies: Callable[[Program], bool]) -> Pass:
    """A pass that imports `module` and calls its `run`, only for programs that it applies to."""

    def run(program: Program, context: PassContext) -> Program:
        if not applies(program):
            return program
        changed: Program = import_module(f"foretell.optimizer.{module}").run(program, context)
        return changed

    return Pass(name, run)


def _outside_native_loops(step: Pass) -> Pass:
    """Hides the blocks of native loops from a pass, since those are compiled as a whole."""

    def run(program: Program, context: PassContext) -> Program:
        inside = [x for x in program.blocks() if isinstance(x, BasicBlock) and x.native]
        if not inside:
            return step.run(program, context)
        blanks = {block: block.replace(statements=()) for block in inside}
        originals = {blank: block for block, blank in blanks.items()}
        changed = step.run(program.map_basic_blocks(lambda x: blanks.get(x, x)), context)
        return changed.map_basic_blocks(lambda x: originals.get(x, x))

    return step._replace(run=run)


def _has_value(test: Callable[[Info], bool]) -> Callable[[Program], bool]:
    def applies(program: Program) -> bool:
        blocks = (block for block in program.blocks() if isinstance(block, BasicBlock))
        return any(test(hop.info) for block in blocks for hop in block.hops)

    return applies


def _has_loop(program: Program) -> bool:
    return any(isinstance(block, For | While) for block in program.blocks())


def _repeats_a_kernel(program: Program) -> bool:
    blocks = (x for x in program.blocks() if isinstance(x, BasicBlock) and x.repetition)
    return any(hop.op == FUSED for block in blocks for hop in block.hops)


def _has_blocks(program: Program) -> bool:
    return len(program.main.body) > 1 or _has_matrix(program)


_has_matrix = _has_value(lambda info: info.is_matrix)
_has_array = _has_value(lambda info: info.is_array)

INLINING = _deferred("inlining", "inlining", lambda program: bool(program.functions))
BLOCK_MERGING = _deferred("block-merging", "block_merging", _has_blocks)
REWRITES = _deferred("rewrites", "rewrites.engine", lambda x: _has_blocks(x) or _has_array(x))
MASKS = _deferred("masks", "masks", _has_value(lambda x: x.dtype == "bool" and bool(x.dims)))
VECTORIZATION = _deferred("vectorization", "vectorization", _has_loop)
INVARIANT_MOTION = _deferred("invariant-motion", "invariant_motion", _has_loop)
BLOCK_SPLITTING = _deferred(
    "block-splitting", "block_splitting", _has_value(lambda x: x.has_elements and not x.shape)
)
NATIVE_LOOPS = _deferred("native-loops", "native_loops", _has_loop)
SPARSE_FUSION = _outside_native_loops(
    _deferred("sparse-fusion", "fusion.sparse.selection", _has_value(lambda x: x.sparse))
)
FUSION = _outside_native_loops(_deferred("fusion", "fusion.dense.selection", _has_matrix))
ARRAY_FUSION = _outside_native_loops(
    _deferred("array-fusion", "fusion.arrays.selection", _has_array)
)
ITERATION_BATCHING = _deferred("iteration-batching", "fusion.batching", _repeats_a_kernel)
TIME_TILING = _deferred("time-tiling", "fusion.time_tiling", _repeats_a_kernel)
