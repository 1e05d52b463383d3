"""Where a plan runs and why, in the words of the default report."""

from __future__ import annotations

from foretell.cost.capacity import room
from foretell.cost.machine import Machine
from foretell.reports.labels import is_reblock
from foretell.reports.summary.contents import Note, Summary
from foretell.reports.summary.lines import Line
from foretell.reports.summary.site_wording import site_summaries
from foretell.reports.units import counted, memory
from foretell.runtime.placement import Home, Placement, Reason

_AT_SITES = {Reason.INPUT: "its input is there", Reason.NO_FORM: "the sites cannot run it"}


def homes_of(summary: Summary) -> set[Home]:
    return {x.placement.runs_at for x in summary.forecast.instructions if x.placement} - {
        Home.LOCAL
    }


def where_it_runs(summary: Summary) -> str:
    homes, cluster = homes_of(summary), summary.machine.cluster
    if homes == {Home.GPU}:
        return "here and on the GPU"
    also = ", and on the GPU" * (Home.GPU in homes)
    if Home.SITES in homes:
        return f"here and at {counted(len(site_summaries(summary)), 'site')}{also}"
    if cluster and Home.CLUSTER in homes:
        return f"here and on {counted(cluster.workers, 'worker')}{also}"
    return f"streamed in blocks{also}" if homes else "all local"


def moved_and_tasks(summary: Summary) -> tuple[float, float]:
    steps = [
        x for line in summary.lines for x in line.operations.values() if x.runs_at is not Home.GPU
    ]
    steps = [x for x in steps if not (x.instruction.placement and x.instruction.placement.traffic)]
    return sum(x.moved_bytes for x in steps), sum(x.tasks for x in steps)


def store_description(summary: Summary) -> str | None:
    """The remote budget and parallelism, and what passes through the cluster or the disk."""
    cluster, (moved, tasks) = summary.machine.cluster, moved_and_tasks(summary)
    is_used = bool(homes_of(summary) - {Home.GPU, Home.SITES})
    per_iteration = any(x.has("per_iteration") and x.tasks for x in summary.lines)
    work = (
        counted(round(tasks), "task")
        + " (counting one iteration of an unbounded loop)" * per_iteration
    )
    if cluster is None:
        return f"disk: {work}, {memory(moved)} read and written" if is_used else None
    size = (
        f"cluster: {counted(cluster.workers, 'worker')}, each with "
        f"{counted(cluster.threads, 'thread')} and {memory(cluster.memory)}"
    )
    if not is_used:
        return f"{size}; unused, because no step would be faster"
    return f"{size}; {work}, {memory(moved)} over the network"


def placement_notes(summary: Summary) -> list[Note]:
    """One note for each line that is not simply local: reads first, and then the others by time."""
    chosen = [
        (line, step.instruction.origin.span, step.instruction.placement)
        for line in summary.lines
        if (step := line.decisive) is not None and step.instruction.placement is not None
    ]
    chosen.sort(key=lambda x: (not is_reblock(x[2].strategy), -(x[0].seconds or 0)))
    return [
        (summary.calls.shown_at(span), _note(line, placement, summary.machine))
        for line, span, placement in chosen
    ]


def _note(line: Line, placement: Placement, machine: Machine) -> str:
    where = line.home_name(placement.runs_at)
    figures = [
        counted(round(line.tasks), "task") * bool(line.tasks),
        f"moves {memory(line.moved_bytes)}" * bool(line.moved_bytes),
    ]
    cost = ", ".join(filter(None, figures))
    return f"{where}, because {_reason(placement, machine)}" + f"; {cost}" * bool(cost)


def _reason(placement: Placement, machine: Machine) -> str:
    if placement.reason is Reason.MEMORY and placement.needed_bytes > (free := room(machine)):
        return f"it needs {memory(placement.needed_bytes)} and the budget leaves {memory(free)}"
    if (placement.traffic or placement.runs_at is Home.SITES) and placement.reason in _AT_SITES:
        return _AT_SITES[placement.reason]
    return {
        Reason.PRIVACY: "its rows may not leave them",
        Reason.FORCED: "the settings force it",
        Reason.MEMORY: "other steps need the memory",
        Reason.INPUT: "its input is in blocks",
        Reason.COST: "that is faster",
        Reason.NO_FORM: "it cannot run in blocks",
        Reason.NO_GPU_FORM: "it cannot run on the GPU",
        Reason.GPU_MEMORY: f"it would need {memory(placement.gpu_bytes)} on the GPU",
    }[placement.reason]
