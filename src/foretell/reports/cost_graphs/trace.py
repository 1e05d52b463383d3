"""A cost graph's timeline as Chrome trace events, which Perfetto opens."""

from __future__ import annotations

import heapq
import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, count
from typing import Any

from foretell.costgraph.analysis import Analysis, analyze
from foretell.costgraph.graph import Execution, Recording

Event = dict[str, Any]
Point = tuple[float, float]


def trace_json(recording: Recording) -> str:
    """A process for each device, a track for each thread, and times in µs from the first start."""
    events = list(_Trace(analyze(recording)).events())
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}, separators=(",", ":"))


def origin_us(analysis: Analysis) -> int:
    return min((execution.start_us for execution in analysis.timeline), default=0)


def in_lanes(executions: Iterable[Execution]) -> Iterator[tuple[Execution, int]]:
    """The executions in order of time, each with the lowest lane in which it overlaps no other."""
    busy: list[tuple[int, int]] = []
    free: list[int] = []
    for execution in sorted(executions, key=lambda x: (x.start_us, x.duration_us)):
        while busy and busy[0][0] <= execution.start_us:
            heapq.heappush(free, heapq.heappop(busy)[1])
        lane = heapq.heappop(free) if free else len(busy)
        heapq.heappush(busy, (execution.start_us + execution.duration_us, lane))
        yield execution, lane


def retimed(curve: Iterable[Point], clock: Sequence[float], times: Sequence[float]) -> list[Point]:
    """Moves a curve between two clocks, each given as the start of every step, then the end."""
    return [(times[max(bisect_right(clock, time) - 1, 0)], level) for time, level in curve]


def memory_curves(analysis: Analysis) -> dict[str, list[Point]]:
    """Each device's curve of (µs, bytes). In a recorded graph, changes fall where the nodes first
    started."""
    if analysis.timeline_is_simulated:
        return {device: list(held.curve) for device, held in analysis.memory.items()}
    origin, order = origin_us(analysis), analysis.memory_order
    first = {x.node: x.start_us for x in sorted(analysis.timeline, key=lambda x: -x.start_us)}
    end = max(x.start_us + x.duration_us for x in analysis.timeline)
    times = [*accumulate((first.get(node, origin) - origin for node in order), max), end - origin]
    clock = list(accumulate((analysis.costs[node] for node in order), initial=0))
    return {device: retimed(held.curve, clock, times) for device, held in analysis.memory.items()}


class _Trace:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._origin = origin_us(analysis)
        devices = [*sorted({x.device for x in analysis.timeline}), *analysis.memory]
        self._pids = {device: pid for pid, device in enumerate(dict.fromkeys(devices), 1)}
        self._first_slices: dict[int, Event] = {}

    def events(self) -> Iterator[Event]:
        for device, pid in self._pids.items():
            name = device or "no device"
            yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
        yield from self._slices()
        yield from self._flows()
        for device, curve in memory_curves(self._analysis).items():
            levels: dict[float, float] = {}
            for time, level in curve:  # of several changes at one time, the peak must survive
                levels[time] = max(level, levels.get(time, 0))
            counter = {"ph": "C", "name": "memory", "pid": self._pids[device]}
            yield from (counter | {"ts": time, "args": {"bytes": x}} for time, x in levels.items())

    def _slices(self) -> Iterator[Event]:
        analysis, tids = self._analysis, count(len(self._pids) + 1)
        critical = set(analysis.critical_path)
        threads: defaultdict[tuple[str, int], list[Execution]] = defaultdict(list)
        for execution in analysis.timeline:
            threads[execution.device, execution.thread].append(execution)
        for (device, thread), executions in sorted(threads.items()):
            # Perfetto drops slices that overlap on one track without nesting.
            tracks: list[Event] = []
            for execution, lane in in_lanes(executions):
                if lane == len(tracks):
                    tracks.append({"pid": self._pids[device], "tid": next(tids)})
                    name = "simulated" if analysis.timeline_is_simulated else f"thread {thread}"
                    name += f" ({lane + 1})" * bool(lane)
                    yield tracks[lane] | {"ph": "M", "name": "thread_name", "args": {"name": name}}
                node = execution.node
                event = tracks[lane] | {
                    "ph": "X",
                    "name": analysis.nodes[node].name,
                    "cat": analysis.recording.ops.get(node, "node"),
                    "ts": execution.start_us - self._origin,
                    "dur": max(execution.duration_us, 0),
                    "args": {
                        "output_bytes": sum(analysis.structure.sizes[node]),
                        "slack_us": analysis.slack[node],
                        "critical": node in critical,
                    },
                }
                self._first_slices.setdefault(node, event)
                yield event

    def _flows(self) -> Iterator[Event]:
        """A flow binds to the slice around its time, so each end sits at its slice's start."""
        slices = self._first_slices
        for number, (source, target, size) in enumerate(dict.fromkeys(self._crossings()), 1):
            if slices[source]["ts"] > slices[target]["ts"]:
                continue
            flow = {"name": "transfer", "cat": "transfer", "id": number, "args": {"bytes": size}}
            for node, phase in ((source, {"ph": "s"}), (target, {"ph": "f", "bp": "e"})):
                yield flow | phase | {key: slices[node][key] for key in ("pid", "tid", "ts")}

    def _crossings(self) -> Iterator[tuple[int, int, int]]:
        """The source, target and bytes of each edge between devices. A Send or Recv often leaves no
        record, and its neighbours then stand in for it."""
        structure, slices = self._analysis.structure, self._first_slices
        for edge in structure.edges:
            sources, targets = [edge.source], [edge.target]
            if edge.kind == "control":
                continue
            if edge.kind == "transfer":
                if edge.source not in slices:
                    sources = [x.source for x in structure.data_inputs(edge.source)]
                if edge.target not in slices:
                    targets = [x.target for x in structure.outputs[edge.target] if x.kind == "data"]
            for source in filter(slices.__contains__, sources):
                for target in filter(slices.__contains__, targets):
                    if slices[source]["pid"] != slices[target]["pid"]:
                        yield source, target, edge.bytes
