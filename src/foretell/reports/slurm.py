"""The `#SBATCH` lines of a job, and its time against the number of cores."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from foretell.cost.machine import Machine
from foretell.errors import ScriptError
from foretell.reports.tables import table
from foretell.reports.totals import Totals
from foretell.reports.units import counted, duration, memory, printable

_TIME_MARGIN = 0.5
_MEMORY_MARGIN = 0.2
_FEWEST_MINUTES = 2
_MEBIBYTE = 2**20
_NOTABLY_SLOWER = 1.1
_CORES = (1, 2, 4, 8, 16, 32)

SecondsAt = Callable[[int, float], float | None]
"""Forecasts a program again, with that many threads and that memory budget."""


class Job(NamedTuple):
    title: str
    machine: Machine
    seconds_at: SecondsAt
    obstacle: str
    """Why the forecast has no total, if it has none."""
    measured: Totals = Totals()
    uses_gpu: bool = False
    on_gpu: Sequence[str] = ()
    """Comments on what the job needs of the GPU, which no `#SBATCH` line can request."""


def slurm_text(job: Job, totals: Totals) -> str:
    expected, longest, largest = totals.seconds, totals.seconds_high, totals.peak_bytes_high
    if expected is None or longest is None or largest is None:
        lack = "time" if longest is None or expected is None else "peak memory"
        reason = f": {printable(job.obstacle)}" * bool(job.obstacle)
        raise ScriptError(f"the job cannot be sized for Slurm, as its {lack} is unknown{reason}")
    machine, seconds_at = job.machine, cache(job.seconds_at)
    seconds = max(longest, job.measured.seconds or 0)
    peak = max(largest, job.measured.peak_bytes or 0)
    minutes = max(_FEWEST_MINUTES, math.ceil(seconds * (1 + _TIME_MARGIN) / 60))
    size, why = _memory(peak, machine, seconds_at)
    time_from, peak_from = (
        "the measured" if x > top else "the top of the range,"
        for x, top in ((seconds, longest), (peak, largest))
    )
    requests = [
        f"--time={minutes // 60}:{minutes % 60:02}:00",
        f"--mem={size}M",
        f"--cpus-per-task={machine.threads}",
        *["--gpus=1"] * job.uses_gpu,
    ]
    comments = [
        f"{job.title}: about {duration(expected)}, {memory(totals.peak_bytes or 0)} at peak",
        f"time    {time_from} {duration(seconds)}, plus {_TIME_MARGIN:.0%}, "
        + (f"and at least {_FEWEST_MINUTES} min" if minutes == _FEWEST_MINUTES else "rounded up"),
        f"memory  {peak_from} {memory(peak)}, {why}",
        *job.on_gpu,
        *["The workers are not counted, and need jobs of their own."] * bool(machine.cluster),
        *_against_cores(expected, machine, seconds_at),
    ]
    lines = [*(f"#SBATCH {x}" for x in requests), *(f"# {printable(x)}" for x in ["", *comments])]
    return "\n".join(["#!/bin/sh", *map(str.rstrip, lines)])


def _memory(peak: float, machine: Machine, seconds_at: SecondsAt) -> tuple[int, str]:
    """The memory to request, in Slurm's megabytes, and the reason. Less memory may give a slower
    plan."""
    budget, size = machine.budget(), peak * (1 + _MEMORY_MARGIN)
    why = f"plus {_MEMORY_MARGIN:.0%}"
    if peak > budget:
        return math.ceil(size / _MEBIBYTE), f"{why}; that is over the budget of {memory(budget)}"
    usual = seconds_at(machine.threads, budget)
    while usual and size < budget:
        if (seconds_at(machine.threads, size) or math.inf) <= _NOTABLY_SLOWER * usual:
            break
        size, why = size * 1.5, "raised because the job would run slower with less"
    if size >= budget:
        return math.floor(budget / _MEBIBYTE), f"and the rest of the budget of {memory(budget)}"
    return math.ceil(size / _MEBIBYTE), why


def _against_cores(expected: float, machine: Machine, seconds_at: SecondsAt) -> Iterator[str]:
    if not (usual := seconds_at(machine.threads, machine.budget())):
        return
    counts = {*_CORES, machine.threads, *(2**x for x in range(machine.threads.bit_length()))}
    # As ratios, since a forecast may hold more than the cost model does, such as a pilot's times.
    times = {
        cores: expected * seconds / usual
        for cores in sorted(counts)
        if (seconds := seconds_at(cores, machine.budget()))
    }
    enough = next(x for x in times if times[x] <= _NOTABLY_SLOWER * min(times.values()))
    last = max(machine.threads, 4 * enough)
    rows = [
        {
            "cores": str(cores),
            "time": duration(seconds),
            "core time": duration(cores * seconds),
            "": "; ".join(
                ["asked for above"] * (cores == machine.threads)
                + ["more cores gain under 10%"] * (cores == enough < max(times))
            ),
        }
        for cores, seconds in times.items()
        if cores <= last
    ]
    yield ""
    yield from table(["cores", "time", "core time", ""], rows, left={""})
    if enough < machine.threads:
        yield f"To ask for {counted(enough, 'core')}, forecast it again with --threads {enough}."
