"""What a fused kernel on arrays takes: its loop nests know dtypes, strides and vectors."""

from __future__ import annotations

from typing import NamedTuple

from foretell.cost.machine import Machine
from foretell.ir.info import Info
from foretell.kernels.cplan import ArrayPlan
from foretell.kernels.loops.functions import element_flops, is_spelled
from foretell.kernels.loops.launches import expected_launch
from foretell.kernels.loops.nest import Form, Nest, Value
from foretell.kernels.loops.tasks import threads_worth

_CODE_OF_A_CALL = 30
_CODE_OF_A_FOLD = 25
_CODE_OF_AN_ACCESS = 4
_CODE_OF_A_NEST = 20


class NestWork(NamedTuple):
    flops: float
    traffic: float
    scratch: float
    threads: int
    sweeps: int


def nest_work(machine: Machine, plan: ArrayPlan) -> NestWork:
    launch = expected_launch(plan)
    largest = max(launch.sweeps, key=lambda x: x.flops)
    threads = min(machine.threads, len(largest.tasks), threads_worth(largest.flops))
    scratch = launch.parts * sum(x.bytes for x in plan.results) * (launch.parts > 1)
    scratch += threads * launch.scratch
    return NestWork(launch.flops, launch.traffic, scratch, threads, len(launch.sweeps))


def flops_to_store(machine: Machine, array: Info) -> float:
    """What kernels could compute while one more writes the array, and another reads it."""
    seconds = 2 * array.bytes / machine.bandwidth(2 * array.bytes, threaded=True)
    if array.bytes > machine.recycled_bytes:
        seconds += array.bytes / machine.fresh_page_bandwidth / machine.threads
    return (seconds + machine.kernel_call_seconds) * machine.fused_rate * machine.threads


def nest_code_size(plan: ArrayPlan) -> float:
    """In the unit of `Machine.compile_seconds_per_flop`."""
    nests = expected_launch(plan).nests
    return sum(_CODE_OF_A_NEST + sum(_code_of(nest, x) for x in nest.values) for nest in nests)


def _code_of(nest: Nest, value: Value) -> float:
    operands = [nest.values[at] for at in value.inputs]
    if value.form is not Form.APPLY:
        return {Form.FOLD: _CODE_OF_A_FOLD, Form.LOAD: _CODE_OF_AN_ACCESS}.get(value.form, 1)
    if not is_spelled(value.function, operands):
        return _CODE_OF_A_CALL / 2
    return min(max(1.0, element_flops(value.function, operands[-1].dtype)), _CODE_OF_A_CALL)
