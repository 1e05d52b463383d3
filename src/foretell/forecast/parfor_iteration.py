"""Estimates one iteration of a parfor, to choose its threads or send it to a cluster."""

from __future__ import annotations

from foretell.cost.machine import Machine
from foretell.forecast.timeline import Timeline
from foretell.ir.blocks import For
from foretell.ir.program import Program
from foretell.planner.footprint import peak_bytes
from foretell.runtime.parfor_plan import IterationCost


def iteration_cost(plan: Program, loop: For, machine: Machine) -> IterationCost | None:
    """None if sizes are unknown."""
    plan = plan._replace(main=plan.main._replace(body=loop.body))
    times = Timeline(plan, machine).times.values()
    peak = peak_bytes(plan, {}, machine)
    if peak is None or not times:
        return None
    seconds = sum(time.seconds for time in times)
    return IterationCost(seconds, seconds / sum(time.runs for time in times), peak)
