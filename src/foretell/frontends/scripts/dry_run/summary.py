"""Builds the forecast from what a dry run has recorded."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from foretell.cost.machine import SHARE_OF_IDLE_MEMORY, Startup
from foretell.forecast.external import (
    Basis,
    ExternalForecast,
    LineCount,
    Note,
    Operation,
    Peak,
    Place,
    Stop,
)
from foretell.frontends.scripts.dry_run.accounts.ledger import PYTHON, Entry
from foretell.frontends.scripts.dry_run.run import Run

_FACTORS = {Basis.TIMED: 1.25, Basis.MODELLED: 1.4, Basis.COMPILED: 1.5, Basis.EXTRAPOLATED: 1.9}
"""The factor by which a time of each basis may be off, in nine runs out of ten."""
_MEMORY_MARGIN, _WIDE_MEMORY_MARGIN = 1.1, 1.3
_SHARE_WAITED_IF_BUSY = 0.25
_SHARE_TO_UNLOAD = 0.15
"""The share of the import time that Python spends again when it exits."""
_THREADS = (1, 2, 4, 8, 16, 32, 64, 128)


def forecast_of(run: Run, before: Startup, stop: Stop | None, *, is_call: bool) -> ExternalForecast:
    """`before` is the cost of the process up to the script's first line."""
    ledger, memory = run.ledger, run.memory
    seconds = _seconds(run, waited := run.share_waited())
    if waited > _SHARE_WAITED_IF_BUSY:
        run.assume(
            "busy", "this machine was busy, so the times are less accurate than usual", Place("", 0)
        )
    for path in run.writes.shortened:
        text = f"{path} was too large to copy, so the dry run read zeros after its start"
        run.assume(path, text, Place("", 0))
    importing = sum(seconds[x.index] for x in ledger.entries[1:] if x.statement.is_import)
    startup = before.seconds + importing * _SHARE_TO_UNLOAD * (not is_call)
    entries = [x for x in ledger.entries if ledger.runs[x.index] > 0 or seconds[x.index] > 1e-4]
    entries = [x for x in entries if x.index]
    entries.sort(key=lambda x: x.name == PYTHON)
    positions = {x.index: at for at, x in enumerate(entries)}
    operations = [_operation(x, ledger.runs[x.index], seconds[x.index], positions) for x in entries]
    idle = [*_first_uses(run)]
    waiting = sum(x.seconds or 0.0 for x in idle)
    parts = [(startup, Basis.TIMED), *[(x.seconds or 0.0, x.basis) for x in operations]]
    total = sum(x for x, _ in parts)
    spread = math.exp(sum(x * math.log(_FACTORS[basis]) for x, basis in parts) / (total or 1))
    spread *= 1 + waited
    spread *= _WIDE_MEMORY_MARGIN if run.has_guessed_sizes else 1
    is_known = stop is None and not run.unknown
    is_rough = run.has_guessed_sizes or any(
        x.basis is Basis.EXTRAPOLATED and x.scratch_bytes > memory.peak / 5 for x in entries
    )
    high = memory.peak * (_WIDE_MEMORY_MARGIN if is_rough else _MEMORY_MARGIN)
    # The ledger's seconds are not yet scaled to an idle CPU of the target machine.
    scale = sum(seconds) / (sum(max(0.0, x) for x in ledger.seconds) or 1)
    doubtful = min(ledger.doubtful_seconds * scale, total - startup)
    return ExternalForecast(
        run.job.title,
        run.main,
        total + waiting if is_known else None,
        (total - doubtful) / spread if is_known else None,
        total * spread + waiting / SHARE_OF_IDLE_MEMORY if is_known else None,
        Peak(
            memory.peak,
            high,
            memory.peak_place if memory.peak_place.line else None,
            memory.arrays_at_peak(),
        ),
        startup,
        before.bytes,
        [*operations, *idle],
        _lines(run, entries),
        {place: size for place, size in memory.line_peaks.items() if place.line},
        [(before.seconds + at, size) for at, size in memory.curve],
        [Note(place if place.line else None, text) for (place, _), text in run.assumed.items()],
        [Note(*x) for x in run.unknown.items()],
        stop=stop,
        is_call=is_call,
    )


def _first_uses(run: Run) -> Iterator[Operation]:
    for index, size in run.memory.first_used.items():
        statement = run.ledger.entries[index].statement
        if (seconds := run.machine.seconds_to_grow(size)) > 1e-3 and statement.place.line:
            name = "first use of memory"
            yield Operation(name, statement.place, statement.scope, 1, seconds, Basis.MODELLED)


def _seconds(run: Run, waited: float) -> list[float]:
    """Returns each entry's seconds. What really ran is scaled to an idle CPU of the target
    machine."""
    pace = run.job.pace * (1 - waited)
    pairs = zip(run.ledger.entries, run.ledger.seconds, strict=True)
    return [max(0.0, x) * (pace if entry.name == PYTHON else 1) for entry, x in pairs]


def _operation(entry: Entry, runs: float, seconds: float, positions: dict[int, int]) -> Operation:
    inputs = sorted(
        positions[x] for x in entry.inputs if positions.get(x, math.inf) < positions[entry.index]
    )
    return Operation(
        entry.name,
        entry.statement.place,
        entry.scope,
        round(runs),
        seconds,
        entry.basis,
        entry.results,
        entry.scratch_bytes,
        tuple(inputs),
        entry.flops * runs,
        entry.traffic * runs,
    )


def _lines(run: Run, entries: Sequence[Entry]) -> dict[Place, LineCount]:
    by_place: defaultdict[Place, list[Entry]] = defaultdict(list)
    for entry in entries:
        by_place[entry.statement.place].append(entry)
    return {
        place: LineCount(
            group[0].statement.code,
            round(
                max(
                    run.ledger.runs[x.index]
                    for x in [x for x in group if x.name == PYTHON] or group
                )
            ),
            any(x.at_most for x in group),
            any(x.per_iteration for x in group),
        )
        for place, group in by_place.items()
    }


def seconds_by_threads(run: Run, total: float) -> dict[int, float]:
    """Returns the total time for each number of threads. Only modelled operations gain from
    threads."""
    seconds = run.ledger.seconds
    costly = (x for x in run.ledger.entries if seconds[x.index] > total / 1000)
    priced = [(x.price, seconds[x.index], x.price(run.machine)) for x in costly if x.price]
    found = {}
    for threads in {*_THREADS, run.machine.threads}:
        machine = run.machine._replace(threads=threads)
        found[threads] = total + sum(x * (price(machine) / now - 1) for price, x, now in priced)
    return found
