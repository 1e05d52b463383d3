"""What a call of a plan takes from Python once all is compiled, to be held against NumPy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from foretell import catalog
from foretell.cost.estimates import code_of, compile_seconds, instruction_estimate
from foretell.cost.machine import Machine
from foretell.cost.native_loops import native_cost
from foretell.forecast.plain_numpy import at_least, calls_of, with_runs
from foretell.ir.blocks import BasicBlock, Block, For, While, all_blocks
from foretell.ir.hops import LEAVES
from foretell.ir.info import Info, results_info
from foretell.ir.spans import Span
from foretell.ops.operator import Operator
from foretell.ops.roles import Role
from foretell.planner.pipeline import Compiled
from foretell.runtime.instructions import CodeBlock, Instruction, instructions_of

CALLS_TO_ENTER = 45
_CALLS_TO_ENTER_NATIVE_CODE = 25
_CALLS_FOR_A_STEP = 3
_CALLS_FOR_A_CALL_BACK = 12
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
            seconds += runs * sum(_in_a_native_loop(machine, x) for x in block.instructions)
        elif isinstance(block, CodeBlock):
            is_open = bool(block.recompile and block.recompile.sized)
            seconds += runs * sum(_by_executor(machine, x, is_open) for x in block.instructions)
            calls += runs * _CALLS_FOR_A_BLOCK
    return seconds + calls * machine.matrix_call_seconds


def native_seconds(compiled: Compiled, machine: Machine, trips: Mapping[Span, float]) -> float:
    """With the whole program as one native function."""
    code = [x for x in compiled.plan.blocks() if isinstance(x, CodeBlock)]
    unfused: dict[Block, BasicBlock] = dict(zip(code, compiled.blocks, strict=True))
    seconds = 0.0
    for block, runs in with_runs(compiled.plan.main.body, trips):
        for hop in unfused[block].hops if block in unfused else ():
            if hop.op not in LEAVES:
                operator, operands = catalog.operator(hop.op), [x.info for x in hop.inputs]
                seconds += runs * (_natively(machine, operator, hop.info, operands) or 0.0)
    return seconds


def compiling_seconds(compiled: Compiled, machine: Machine) -> float:
    """Of its kernels."""
    plans = [x.fusion.cplan for x in instructions_of(compiled.plan) if x.fusion]
    return sum({code_of(x): compile_seconds(machine, x) for x in plans}.values())


def _result(step: Instruction) -> Info:
    results = [x.info for x in step.results]
    return results[0] if len(results) == 1 else results_info(*results)


def _natively(
    machine: Machine, operator: Operator, result: Info, operands: Sequence[Info]
) -> float | None:
    if (cost := native_cost(machine, operator, result, operands)) is None:
        return None
    calls = (_CALLS_FOR_A_CALL_BACK + calls_of(operator.role, result, operands)) * cost.calls_back
    return cost.seconds + calls * machine.matrix_call_seconds


def _in_a_native_loop(machine: Machine, step: Instruction) -> float:
    if step.fusion is None:
        operator, operands = catalog.operator(step.opcode), [x.info for x in step.operands]
        if (seconds := _natively(machine, operator, _result(step), operands)) is not None:
            return seconds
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
    role = catalog.operator(step.opcode).role
    if is_open and role in (Role.ELEMENTWISE, Role.REDUCE):
        seconds *= _SHARE_LEFT_BY_LATER_FUSION
    calls = _CALLS_FOR_A_STEP + calls_of(role, _result(step), [x.info for x in step.operands])
    return seconds + calls * machine.matrix_call_seconds
