"""Estimates one call of a fully compiled plan from Python, for comparison with NumPy."""

from __future__ import annotations

from collections.abc import Mapping

from foretell import catalog
from foretell.cost.estimates import code_of, compile_seconds, instruction_estimate
from foretell.cost.machine import Machine
from foretell.cost.native_loops import native_cost
from foretell.forecast.middle_iterations import MiddleIterations
from foretell.forecast.plain_numpy import NumpyTime, at_least, calls_of, with_runs
from foretell.ir.blocks import BasicBlock, Block, For, While, all_blocks
from foretell.ir.hops import LEAVES, Hop
from foretell.ir.info import NOTHING, Info
from foretell.ops.roles import Role
from foretell.planner.pipeline import Compiled
from foretell.runtime.instructions import CodeBlock, Instruction, instructions_of

CALLS_TO_ENTER = 45
_CALLS_TO_ENTER_NATIVE_CODE = 25
_CALLS_FOR_A_STEP = 3
_CALLS_FOR_A_CALL_BACK = 12
_CALLS_FOR_A_KERNEL = 30
_CALLS_FOR_A_BLOCK = 1
"""All these are in units of `Machine.matrix_call_seconds`, beside the estimates of the steps."""
_SECONDS_TO_WAKE_THREADS = 5e-5
_MOST_ELEMENTS_TO_SHRINK = 2**14
_SHARE_LEFT_BY_LATER_FUSION = 0.5


def steady_seconds(
    compiled: Compiled, machine: Machine, plain: NumpyTime, *, is_native: bool
) -> float:
    """Iterations and sizes that the compiler does not know are taken from `plain`. `is_native` says
    that the whole program is one function."""
    code = [x for x in compiled.plan.blocks() if isinstance(x, CodeBlock)]
    planned = [x for x in compiled.hops.blocks() if isinstance(x, BasicBlock)]
    native = {
        x: unfused
        for x, hops, unfused in zip(code, planned, compiled.blocks, strict=True)
        if (is_native or hops.native) and not _shrinks(x, compiled)
    }
    entered = set[Block](compiled.plan.blocks() if is_native else ())
    seconds, calls = 0.0, 0.0 if is_native else CALLS_TO_ENTER
    for block, runs in with_runs(compiled.plan.main.body, plain.iterations):
        if isinstance(block, For | While) and block.native and block not in entered:
            entered.update(all_blocks((block,)))
            calls += runs * _CALLS_TO_ENTER_NATIVE_CODE
        elif isinstance(block, CodeBlock) and block in native:
            seconds += runs * sum(_natively(machine, x, plain.sizes) for x in native[block].hops)
        elif isinstance(block, CodeBlock):
            is_open = bool(block.recompile and block.recompile.sized)
            seconds += runs * sum(_by_executor(machine, x, is_open) for x in block.instructions)
            calls += runs * _CALLS_FOR_A_BLOCK
    return seconds + calls * machine.matrix_call_seconds


def compiling_seconds(compiled: Compiled, machine: Machine) -> float:
    """The time to compile the plan's kernels."""
    plans = [x.fusion.cplan for x in instructions_of(compiled.plan) if x.fusion]
    return sum({code_of(x): compile_seconds(machine, x) for x in plans}.values())


def _shrinks(block: CodeBlock, compiled: Compiled) -> bool:
    """Whether a block keeps filtering large arrays, and so starts too large for native code."""
    steps = [x for x in block.instructions if x.fusion is None and x.operands]
    picks = [x for x in steps if catalog.operator(x.opcode).sized_by_data]
    is_large = any(x.elements > _MOST_ELEMENTS_TO_SHRINK for x in compiled.inputs.values())
    return is_large and not all(x.operands[0].info.is_bounded for x in picks)


def _natively(machine: Machine, hop: Hop, sizes: Mapping[object, Info]) -> float:
    if hop.op in LEAVES:
        return 0.0
    result, *operands = (sizes.get(MiddleIterations.key_of(x), x.info) for x in (hop, *hop.inputs))
    operator = catalog.operator(hop.op)
    if (cost := native_cost(machine, operator, result, operands)) is None:
        return 0.0  # in a branch that is hoped to be rare
    calls = (_CALLS_FOR_A_CALL_BACK + calls_of(operator.role, result, operands)) * cost.calls_back
    is_told = all(x.shape for x in (result, *operands) if x.has_elements)
    return cost.seconds * is_told + calls * machine.matrix_call_seconds


def _by_executor(machine: Machine, step: Instruction, is_open: bool) -> float:
    """A block that `is_open` gets its kernels only when it has seen its sizes."""
    if step.fusion is None:
        operands, results = (
            tuple([x._replace(info=at_least(x.info)) for x in values])
            for values in (step.operands, step.results)
        )
        step = step._replace(operands=operands, results=results)
    estimate = instruction_estimate(machine, step)
    seconds = estimate.seconds if estimate else machine.matrix_call_seconds
    if step.fusion is not None:
        alone = instruction_estimate(machine._replace(threads=1), step)
        waking = _SECONDS_TO_WAKE_THREADS * bool(alone and alone.seconds > seconds)
        return seconds + waking + _CALLS_FOR_A_KERNEL * machine.matrix_call_seconds
    if not any(x.info.has_elements for x in (*step.operands, *step.results)):
        return seconds
    result = step.results[0].info if step.results else NOTHING
    role = catalog.operator(step.opcode).role
    if is_open and role in (Role.ELEMENTWISE, Role.REDUCE):
        seconds *= _SHARE_LEFT_BY_LATER_FUSION
    calls = _CALLS_FOR_A_STEP + calls_of(role, result, [x.info for x in step.operands])
    return seconds + calls * machine.matrix_call_seconds
