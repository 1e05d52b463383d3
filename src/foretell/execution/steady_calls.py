"""What a call of a plan takes from Python once all is compiled, to be held against NumPy."""

from __future__ import annotations

from collections.abc import Mapping

from foretell import catalog
from foretell.cost.estimates import code_of, compile_seconds, instruction_estimate
from foretell.cost.machine import Machine
from foretell.cost.native_loops import native_cost
from foretell.forecast.plain_numpy import at_least, with_runs
from foretell.ir.blocks import BasicBlock, Block, For, While, all_blocks
from foretell.ir.spans import Span
from foretell.ops.roles import Role
from foretell.planner.pipeline import Compiled
from foretell.runtime.instructions import CodeBlock, Instruction, instructions_of

CALLS_TO_ENTER = 45
_CALLS_TO_ENTER_NATIVE_CODE = 25
_CALLS_FOR_A_STEP = 4
_CALLS_FOR_A_KERNEL = 20
_CALLS_FOR_A_BLOCK = 1
"""All these are in units of `Machine.matrix_call_seconds`, beside the estimates of the steps."""
_SHARE_LEFT_BY_LATER_FUSION = 0.5


def steady_seconds(compiled: Compiled, machine: Machine, trips: Mapping[Span, float]) -> float:
    """Through the executor. `trips` stand in for those that the compiler could not count."""
    code = [x for x in compiled.plan.blocks() if isinstance(x, CodeBlock)]
    planned = [x for x in compiled.hops.blocks() if isinstance(x, BasicBlock)]
    native: set[Block] = {x for x, hops in zip(code, planned, strict=True) if hops.native}
    seconds, calls = 0.0, float(CALLS_TO_ENTER)
    for block, runs in with_runs(compiled.plan.main.body, trips):
        if isinstance(block, For | While) and block.native and block not in native:
            native.update(x for x in all_blocks((block,)) if not isinstance(x, CodeBlock))
            calls += runs * _CALLS_TO_ENTER_NATIVE_CODE
        elif isinstance(block, CodeBlock) and block in native:
            seconds += runs * sum(_natively(machine, x) for x in block.instructions)
        elif isinstance(block, CodeBlock):
            is_open = bool(block.recompile and block.recompile.sized)
            seconds += runs * sum(_by_executor(machine, x, is_open) for x in block.instructions)
            calls += runs * _CALLS_FOR_A_BLOCK
    return seconds + calls * machine.matrix_call_seconds


def compiling_seconds(compiled: Compiled, machine: Machine) -> float:
    """Of its kernels."""
    plans = [x.fusion.cplan for x in instructions_of(compiled.plan) if x.fusion]
    return sum({code_of(x): compile_seconds(machine, x) for x in plans}.values())


def _natively(machine: Machine, step: Instruction) -> float:
    if step.fusion is None and len(step.results) == 1:
        operator, operands = catalog.operator(step.opcode), [x.info for x in step.operands]
        if cost := native_cost(machine, operator, step.results[0].info, operands):
            return cost.seconds
    return _by_executor(machine, step, is_open=False)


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
        return seconds + _CALLS_FOR_A_KERNEL * machine.matrix_call_seconds
    if not any(x.info.has_cells for x in (*step.operands, *step.results)):
        return seconds
    if is_open and catalog.operator(step.opcode).role in (Role.ELEMENTWISE, Role.REDUCE):
        seconds *= _SHARE_LEFT_BY_LATER_FUSION
    return seconds + _CALLS_FOR_A_STEP * machine.matrix_call_seconds
