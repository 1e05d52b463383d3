"""Measures one point: the time, the memory and the result of a call at one sizing."""

from __future__ import annotations

import math
import os
import sys
import tracemalloc
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from foretell.frontends.scripts.dry_run.accounts.process import Process
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.sampling.sample_inputs import (
    Ran,
    SampleInputs,
    Source,
    may_change_receiver,
)
from foretell.frontends.scripts.dry_run.sampling.sizing import Sizing
from foretell.frontends.scripts.dry_run.values.calls import (
    MOST_ITEMS,
    Call,
    Repeated,
    Same,
    View,
    leaves,
    mapped,
)
from foretell.frontends.scripts.dry_run.values.elements import sample_of
from foretell.frontends.scripts.dry_run.values.objects import PLAIN, arrays_in, shape_of
from foretell.frontends.scripts.dry_run.values.specs import ArraySpec

_ITEMS_KEPT = 4
_SECONDS_TIMED_AGAIN = 5e-4
_MOST_TIMINGS = 2


class Seen(NamedTuple):
    """The description of a library's object in a result."""

    kind: type
    shape: tuple[int, ...] | None
    holds: tuple[int, ...]


class Point(NamedTuple):
    sizing: Sizing
    seconds: float
    running: float
    """The total seconds of all runs at this point."""
    peak: float
    retained: float
    """`peak` and `retained` are the bytes that Python and NumPy allocated, beyond the operands."""
    other_peak: float
    other_retained: float
    """The `other` figures are what the resident size shows beyond those allocations."""
    operand_bytes: float
    result: Any
    changed: tuple[Seen, dict[str, Any]] | None
    """The first operand if the call changed it, and the attributes that the call set."""
    overwritten: Any
    """The sample values of the first operand, if that is an array which the call overwrote."""

    @property
    def bytes(self) -> float:
        return self.operand_bytes + self.peak + max(self.other_peak, 0.0)


def measured(source: Source, sizing: Sizing, sample_inputs: SampleInputs, run: Run) -> Point:
    """Runs the call twice, since tracing memory slows it down, and a first run warms the caches."""
    process = run.memory.process
    run.allocations.limit(math.inf)  # which still refuses what the process has no room for
    try:
        call, completed = sample_inputs.call_at(source, sizing)
        start = process.clock()
        peak, retained = _traced(call)
    finally:
        run.allocations.limit(None)
    running, seconds = process.clock() - start, math.inf
    for _ in range(_MOST_TIMINGS):
        result = None
        if may_change_receiver(call) or source.factories:
            del call
            call, _ = sample_inputs.call_at(source, sizing)
        receiver = call.args[0] if may_change_receiver(call) else None
        receiver = None if isinstance(receiver, np.ndarray | np.generic) else receiver
        before, shape_before = dict(getattr(receiver, "__dict__", {})), shape_of(receiver)
        owners = {id(x): at for at, y in enumerate(call.leaves()) for x in arrays_in(y)}
        result, timing = _timed(call, process)
        running, seconds = running + timing.seconds, min(seconds, timing.seconds)
        if not timing.is_doubtful:
            break
    operand_bytes = sum({id(x): x.nbytes for y in call.leaves() for x in arrays_in(y)}.values())

    operands = {id(x): at for at, x in enumerate(call.leaves()) if not isinstance(x, PLAIN)}
    tree = mapped(lambda x: _summary(x, operands, owners), result)
    after = getattr(receiver, "__dict__", {})
    new = {k: x for k, x in after.items() if before.get(k, before) is not x}
    is_changed = receiver is not None and (
        bool(new) or result is None or result is receiver or shape_of(receiver) != shape_before
    )
    changed = None
    if is_changed:
        public = {k: x for k, x in new.items() if not k.startswith("_")}
        changed = _seen(receiver, owners), mapped(lambda x: _summary(x, operands, owners), public)
    if is_changed or any(type(x) in (Seen, Repeated) for x in leaves(tree)):
        sample_inputs.keep(
            source, sizing, Ran(result, receiver, completed), retained + operand_bytes
        )
    first = call.args[0] if call.args else None
    is_in_place = result is None or (result is first and may_change_receiver(call))
    elements = sample_of(first) if type(first) is np.ndarray and is_in_place else None
    others = timing.peak - peak, timing.retained - retained
    return Point(
        completed, seconds, running, peak, retained, *others, operand_bytes, tree, changed, elements
    )


class _Timing(NamedTuple):
    seconds: float
    peak: float
    retained: float
    """`peak` and `retained` are changes of the resident size."""
    is_doubtful: bool


def _timed(call: Call, process: Process) -> tuple[Any, _Timing]:
    """Times a call. A time spent mostly in the kernel is doubtful, because a virtual machine is
    sometimes slow to provide memory."""
    process.trim()
    process.take_peak()
    resident, faulting = process.resident(), process.seconds_in_faults()
    in_system, waited, start = os.times().system, process.seconds_waited(), perf_counter()
    result = call.run()
    whole = perf_counter() - start
    waited = process.seconds_waited() - waited
    is_doubtful = whole < _SECONDS_TIMED_AGAIN or os.times().system - in_system + waited > whole / 2
    whole = max(whole - waited, whole / 100)
    seconds = max(whole - process.seconds_in_faults() + faulting, whole / 4)
    peak = process.take_peak() - resident
    process.trim()
    return result, _Timing(seconds, peak, process.resident() - resident, is_doubtful)


def _traced(call: Call) -> tuple[float, float]:
    arrow = sys.modules.get("pyarrow")
    in_arrow = arrow.total_allocated_bytes() if arrow else 0
    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    tracemalloc.reset_peak()
    before = tracemalloc.get_traced_memory()[0]
    try:
        result = call.run()
        retained, peak = tracemalloc.get_traced_memory()
        in_arrow = max(0, arrow.total_allocated_bytes() - in_arrow) if arrow else 0
        del result
    finally:
        if not was_tracing:
            tracemalloc.stop()
    return peak - before + in_arrow, retained - before + in_arrow


def _seen(value: Any, owners: dict[int, int]) -> Seen:
    holds = {
        owners[id(x)] for x in arrays_in(value) if id(x) in owners and x.size > MOST_ITEMS // 16
    }
    return Seen(type(value), shape_of(value), tuple(sorted(holds)))


def _summary(value: Any, operands: dict[int, int], owners: dict[int, int]) -> Any:
    if isinstance(value, PLAIN):
        return value
    if isinstance(value, np.generic):
        return ArraySpec.of(np.asarray(value)) if value.dtype.kind in "biufc" else value
    if id(value) in operands:
        return Same(operands[id(value)])
    if type(value) is np.ndarray:
        owner = owners.get(id(arrays_in(value)[0]))
        return ArraySpec.of(value) if owner is None else View(ArraySpec.of(value), owner)
    if type(value) in (list, tuple):
        items = mapped(lambda x: _summary(x, operands, owners), [*value[:_ITEMS_KEPT]])
        return Repeated(items, len(value))
    return _seen(value, owners)
