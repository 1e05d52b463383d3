"""Estimates a fused kernel on arrays from its loop nests, which know dtypes and strides."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from foretell.cost.machine import Machine
from foretell.ir.info import Info
from foretell.kernels.cplan import ArrayPlan
from foretell.kernels.loops.functions import element_flops, is_inlined
from foretell.kernels.loops.launches import expected_launch
from foretell.kernels.loops.nest import Form, Nest, Value
from foretell.kernels.loops.rows.planning import expected_row_launch
from foretell.kernels.loops.rows.schedule import NestStage, ProductStage, Stage, threads_for
from foretell.kernels.loops.tasks import threads_worth

_CODE_OF_A_CALL = 30
_CODE_OF_A_REDUCTION = 25
_CODE_OF_AN_ACCESS = 4
_CODE_OF_A_NEST = 20
_CODE_OF_A_PRODUCT = 70
_SHARE_WITHOUT_MASKS = 0.7
"""A stage has less code than a nest: its remainder loop is scalar, not a masked vector loop."""


class NestWork(NamedTuple):
    flops: float
    traffic: float
    scratch: float
    threads: int
    sweeps: int


def nest_work(machine: Machine, plan: ArrayPlan) -> NestWork:
    if plan.rows:
        return _work_on_rows(machine, plan)
    launch = expected_launch(plan)
    largest = max(launch.sweeps, key=lambda x: x.flops)
    threads = min(machine.threads, len(largest.tasks), threads_worth(largest.flops))
    scratch = launch.parts * sum(x.bytes for x in plan.results) * (launch.parts > 1)
    scratch += threads * launch.scratch
    return NestWork(launch.flops, launch.traffic, scratch, threads, len(launch.sweeps))


def _work_on_rows(machine: Machine, plan: ArrayPlan) -> NestWork:
    launch = expected_row_launch(plan)
    chunks = -(-plan.rows // launch.rows_in_a_chunk(plan.rows))
    threads = min(machine.threads, threads_for(chunks))
    scratch = chunks * launch.schedule.partial_bytes + threads * launch.schedule.scratch_bytes
    traffic = sum(x.bytes for x in (*[x.info for x in plan.operands], *plan.results))
    return NestWork(plan.rows * launch.flops_per_row, traffic, scratch, threads, 1)


def flops_to_store(machine: Machine, array: Info) -> float:
    """The cost in flops of storing an array: one more kernel writes it, and another reads it."""
    seconds = 2 * array.bytes / machine.bandwidth(2 * array.bytes, threaded=True)
    if array.bytes > machine.recycled_bytes:
        seconds += array.bytes / machine.fresh_page_bandwidth / machine.threads
    return (seconds + machine.kernel_call_seconds) * machine.fused_rate * machine.threads


def nest_code(plan: ArrayPlan) -> Hashable:
    """A key for a plan's code. Plans with the same key are compiled once."""
    return (
        expected_row_launch(plan).schedule if plan.rows else frozenset(expected_launch(plan).nests)
    )


def nest_code_size(plan: ArrayPlan) -> float:
    """The size of a plan's code, in the unit of `Machine.compile_seconds_per_flop`."""
    if plan.rows:
        return sum(map(_code_of_stage, expected_row_launch(plan).schedule.stages))
    return sum(map(_code_of_nest, expected_launch(plan).nests))


def _code_of_stage(stage: Stage) -> float:
    if isinstance(stage, NestStage):
        return _code_of_nest(stage.nest) * _SHARE_WITHOUT_MASKS
    return _CODE_OF_A_PRODUCT if isinstance(stage, ProductStage) else _CODE_OF_A_NEST


def _code_of_nest(nest: Nest) -> float:
    return _CODE_OF_A_NEST + sum(_code_of(nest, x) for x in nest.values)


def _code_of(nest: Nest, value: Value) -> float:
    operands = [nest.values[at] for at in value.inputs]
    if value.form is not Form.APPLY:
        return {Form.REDUCE: _CODE_OF_A_REDUCTION, Form.LOAD: _CODE_OF_AN_ACCESS}.get(value.form, 1)
    if not is_inlined(value.function, operands):
        return _CODE_OF_A_CALL / 2
    return min(max(1.0, element_flops(value.function, operands[-1].dtype)), _CODE_OF_A_CALL)
