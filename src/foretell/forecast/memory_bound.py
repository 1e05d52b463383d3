"""An upper bound on peak memory that no run exceeds. It uses only sizes that are certain."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from foretell.cost.capacity import BYTES_FOR_A_THREAD
from foretell.cost.estimates import instruction_estimate
from foretell.cost.machine import Machine
from foretell.forecast.expected_plan import plan_for_the_bound
from foretell.forecast.text_bound import text_bytes
from foretell.ir.blocks import For
from foretell.ir.formulas import formula_program
from foretell.ir.info import ELEMENT_BYTES, Info
from foretell.ops.planning.fallback import FALLBACK
from foretell.ops.storage import STAY_SPARSE_BELOW, prefers_sparse, stays_sparse
from foretell.ops.work import Library
from foretell.optimizer.sizes.inference import infer_block
from foretell.planner.footprint import Footprint
from foretell.planner.lowering import lower
from foretell.planner.pipeline import Compiled
from foretell.runtime.instructions import CodeBlock, Instruction, instructions_of

_MARGIN_ON_LIBRARIES = 1.1
_MARGIN_ON_VALUES = 1.03
_BYTES_FOR_AN_INSTRUCTION = 2e4
_POOLS_OF_IDLE_MEMORY = 2
_COPIES_TO_TURN_SPARSE = 0.7
_MOST_TEMPORARIES = 3


def memory_bound(compiled: Compiled, machine: Machine) -> float | None:
    plan = plan_for_the_bound(compiled)
    steps = list(instructions_of(plan))
    results = [x.info for step in steps for x in step.results]
    if any(map(_has_open_text, (*results, *compiled.inputs.values()))):
        return None  # its strings may have any length
    # A file that is expected to be dense may turn out to be mostly zeros.
    in_doubt = any(map(_may_read_sparse, steps))
    at_worst = partial(_at_worst, machine=machine, in_doubt=in_doubt)
    heap = Footprint(
        plan, compiled.inputs, machine, workers=lambda _: machine.threads, at_worst=at_worst
    ).heap
    if not math.isfinite(heap.peak_in_use):
        return None
    is_parallel = any(isinstance(x, For) and x.parallel for x in plan.blocks())
    text = text_bytes(plan, dict(compiled.inputs)) * (machine.threads if is_parallel else 1)
    if not math.isfinite(text):
        return None
    if in_doubt:
        heap.load([Library.SPARSE, Library.RANDOM])
    is_replanned = any(isinstance(x, CodeBlock) and x.recompile for x in compiled.plan.blocks())
    has_kernels = any(x.fusion for x in instructions_of(compiled.plan))
    if is_replanned or has_kernels or any(x.opcode == FALLBACK.name for x in steps):
        heap.load([Library.KERNEL_COMPILER])
    # Small blocks may split a hole in the allocator's pool, so that a medium one no longer fits.
    middling = max((x.bytes for x in results if x.bytes <= machine.recycled_bytes), default=0)
    values = min(
        heap.peak_with_holes + middling, heap.peak_in_use + _POOLS_OF_IDLE_MEMORY * middling
    )
    fixed = (machine.interpreter.bytes + heap.fixed) * _MARGIN_ON_LIBRARIES
    fixed += machine.threads * BYTES_FOR_A_THREAD + len(steps) * _BYTES_FOR_AN_INSTRUCTION
    modelled = fixed + (values + text) * _MARGIN_ON_VALUES
    return max(modelled, (machine.interpreter.bytes + heap.peak) * _MARGIN_ON_VALUES)


def _has_open_text(info: Info) -> bool:
    return (info.is_frame and info.most_text is None) or any(map(_has_open_text, info.items or ()))


def _at_worst(
    instruction: Instruction, machine: Machine, in_doubt: bool
) -> tuple[Instruction, float]:
    worst = _resized(instruction, _fullest, _fullest)
    if _may_read_sparse(worst):
        return worst, _COPIES_TO_TURN_SPARSE * worst.results[0].info.bytes
    if instruction.opcode == FALLBACK.name:
        return worst, _bytes_as_written(instruction, machine)
    if instruction.fusion is None:
        return worst, max(0.0, _most_added(instruction, machine) - _added(worst, machine))
    # A kernel that meets the other format falls back on operators, each with its own result.
    elements = [
        new.info.elements
        for old, new in zip(instruction.operands, worst.operands, strict=True)
        if (not new.info.sparse if old.info.sparse else in_doubt and _may_turn_sparse(new.info))
    ]
    operators = sum(bool(node.inputs) for node in instruction.fusion.cplan.nodes)
    held = min(operators - 1, _MOST_TEMPORARIES)
    return worst, held * max(elements, default=0) * ELEMENT_BYTES


def _resized(
    step: Instruction, operand: Callable[[Info], Info], result: Callable[[Info], Info]
) -> Instruction:
    return step._replace(
        operands=tuple([x._replace(info=operand(x.info)) for x in step.operands]),
        results=tuple([x._replace(info=result(x.info)) for x in step.results]),
    )


def _added(step: Instruction, machine: Machine) -> float:
    estimate = instruction_estimate(machine, step)
    return sum(x.info.bytes for x in step.results) + estimate.most_scratch if estimate else 0.0


def _most_added(step: Instruction, machine: Machine) -> float:
    """A sparse matrix that could be full may take more scratch while it is still sparse."""
    if not any(x.info.sparse for x in (*step.operands, *step.results)):
        return 0.0
    forms = (_resized(step, _fullest_sparse, x) for x in (_fullest, _fullest_sparse))
    return max(_added(x, machine) for x in forms)


def _bytes_as_written(fallback: Instruction, machine: Machine) -> float:
    """The peak memory of the expression that a rewrite falls back on, without its operands."""
    _, _, *operands, formula = fallback.operands
    program = formula_program(formula.info.value, len(operands), fallback.origin.span)
    inputs = dict(zip(program.main.parameters, [x.info for x in operands], strict=True))
    plan = program.map_basic_blocks(lambda x: lower(infer_block(x, dict(inputs)), overwrites=False))
    at_worst = partial(_at_worst, machine=machine, in_doubt=False)
    return Footprint(plan, {}, machine, at_worst=at_worst).heap.peak_in_use


def _fullest_sparse(info: Info) -> Info:
    fullest = _fullest(info)
    if not info.sparse:
        return fullest
    return fullest._replace(density=min(fullest.density, STAY_SPARSE_BELOW), sparse=True)


def _may_read_sparse(step: Instruction) -> bool:
    """An .npy file stays dense."""
    if step.opcode != "read" or step.operands[1].info.value == "npy":
        return False
    return _may_turn_sparse(step.results[0].info)


def _may_turn_sparse(info: Info) -> bool:
    is_dense = info.is_matrix and not info.sparse
    return is_dense and prefers_sparse(info.max_rows, info.max_cols, info.nnz.low)


def _fullest(info: Info) -> Info:
    if info.items is not None:
        return info._replace(items=tuple(map(_fullest, info.items)))
    if info.is_frame and info.most_text is not None:
        return info.with_most_text()
    if not (info.is_matrix and info.elements):
        return info
    density = 1.0 if info.nnz.high is None else min(1.0, info.nnz.high / info.elements)
    return info._replace(density=density, sparse=info.sparse and stays_sparse(density))
