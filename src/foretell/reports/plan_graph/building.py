"""A plan as a cost graph: a node for each instruction, with its time over all its runs."""

from __future__ import annotations

from itertools import accumulate
from typing import NamedTuple

from foretell.cost.estimates import instruction_estimate
from foretell.cost.libraries import is_on_gpu
from foretell.costgraph.graph import CostGraph, Recording
from foretell.costgraph.model import AggregatedCost, InputInfo, Node, Shape
from foretell.ir.blocks import Block, Call, For
from foretell.ir.info import INTEGER
from foretell.ir.spans import Span
from foretell.ops.planning.placing import DOWNLOAD
from foretell.reports.labels import physical_label
from foretell.reports.plan_graph.curves import gpu_curve, process_curve
from foretell.reports.plan_graph.node_outputs import aliases, is_guessed, output_of, whole
from foretell.reports.plan_graph.nodes import (
    START_UP,
    Names,
    aggregated,
    microseconds,
    start_up_node,
    without_slashes,
)
from foretell.reports.plan_graph.outline import Entry, Outline, keyword
from foretell.reports.plan_graph.timing import Timing, add_measurements, forecast_timings
from foretell.reports.plan_graph.workers import (
    GPU_DEVICE,
    LOCAL_DEVICE,
    WorkerGraph,
    one_after_another,
)
from foretell.reports.summary.contents import Summary
from foretell.runtime.instructions import Instruction
from foretell.runtime.placement import Home


class PlanStep(NamedTuple):
    """What a node stands for."""

    span: Span | None
    """None for start-up and inputs."""
    code: str
    scope: tuple[str, ...]
    """The enclosing functions, loops and branches, and then the step's line."""
    runs: float
    seconds: float | None
    actual_seconds: float | None
    actual_calls: int | None
    per_iteration: bool = False
    """Whether it is in a loop of unknown length, so that `runs` and `seconds` are for one
    iteration."""
    joins_line: int | None = None
    """For the head of a loop or branch, or a later call: the line that its scope leaves out."""
    caller: Span | None = None
    """For a step in a library, the user's call."""


class PlanGraph(NamedTuple):
    recording: Recording
    """The graph, with measured costs if there are any. Its first node is start-up."""
    steps: list[PlanStep]
    memory: list[tuple[float, float]]
    """The forecast curve of (seconds, resident bytes). A loop appears as one stretched
    iteration."""
    gpu_memory: list[tuple[float, float]]


def plan_graph(summary: Summary) -> PlanGraph:
    return _Builder(summary).graph()


class _Builder:
    """A step's id is its position in the outline plus one, as start-up comes first."""

    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._forecast = summary.forecast
        self._outline = Outline(summary.forecast.plan)
        self._entries = list(self._outline.entries)
        self._timings = forecast_timings(self._entries, summary.forecast)
        if summary.actual:
            add_measurements(self._entries, self._timings, summary.actual.profiler)
        self._names = Names()
        self._called: set[str] = set()
        self._flops = self._traffic = 0.0

    def graph(self) -> PlanGraph:
        nodes, steps, ops = [], [], {}
        start_up, first_step = self._start_up()
        for position, (entry, timing) in enumerate(zip(self._entries, self._timings, strict=True)):
            steps.append(self._step(entry, timing))
            ops[position + 1] = _label(entry)
            nodes.append(self._node(position, "/".join([*steps[-1].scope, _name(entry)])))
        for before, after in self._outline.predecessors():
            nodes[after].control_input.append(before + 1)
        for position in self._outline.outputs():
            nodes[position].is_final = True
        nodes.insert(START_UP, start_up)
        steps, ops = [first_step, *steps], {START_UP: "start-up", **ops}
        if (spread := self._on_workers(nodes)) is not None:
            nodes, own = spread.nodes, set(spread.own)
            ops = {at: ops[origin] for at, origin in enumerate(spread.origins)}
            steps = [
                steps[origin] if at in own else _untimed(steps[origin])
                for at, origin in enumerate(spread.origins)
            ]
        recording = Recording(
            CostGraph(nodes, self._aggregated()),
            ops=ops,
            executions=one_after_another(nodes),
            file=self._summary.main.name,
        )
        subjects = [entry.subject for entry in self._entries]
        starts = accumulate(
            (x.seconds or 0 for x in self._timings), initial=self._forecast.startup.seconds
        )
        clock = list(starts)
        interpreter = self._summary.machine.interpreter.bytes
        memory = process_curve(self._forecast, interpreter, subjects, clock)
        return PlanGraph(recording, steps, memory, gpu_curve(subjects, clock))

    def _on_workers(self, nodes: list[Node]) -> WorkerGraph | None:
        placements, split = {}, {}
        for position, entry in enumerate(self._entries):
            placement = entry.subject.placement if isinstance(entry.subject, Instruction) else None
            if placement is not None and placement.runs_at is Home.CLUSTER:
                placements[position + 1] = placement
                split[position + 1] = [
                    placement.split[x] for x, _ in self._outline.inputs(position)
                ]
        cluster = self._summary.machine.cluster
        return WorkerGraph(nodes, placements, split, cluster.workers) if cluster and split else None

    def _start_up(self) -> tuple[Node, PlanStep]:
        expected, actual = self._forecast.startup, self._summary.actual
        measured = actual and max(0, actual.seconds - sum(x.actual_seconds for x in self._timings))
        node = start_up_node(expected.seconds if measured is None else measured, expected.bytes)
        calls = 1 if actual else None
        return node, PlanStep(None, "start-up", (), 1, expected.seconds, measured, calls)

    def _step(self, entry: Entry, timing: Timing) -> PlanStep:
        scope = entry.scope
        if isinstance(entry.subject, Instruction):
            inlined = [f"{name}()" for name, _ in reversed(entry.span.calls)]
            scope = (*scope, *inlined, f"line {entry.span.line}")
        joins_line = entry.span.line if isinstance(entry.subject, Block) else None
        if isinstance(entry.subject, Call) and entry.subject.function not in self._called:
            self._called.add(entry.subject.function)
            joins_line = None  # it heads the function's own scope
        is_input, is_measured = isinstance(entry.subject, str), self._summary.actual is not None
        return PlanStep(
            None if is_input else entry.span,
            str(entry.subject) if is_input else entry.span.text(80),
            scope,
            timing.runs,
            timing.seconds,
            timing.actual_seconds if is_measured else None,
            timing.actual_calls if is_measured else None,
            timing.per_iteration,
            joins_line,
            self._summary.calls.caller_of(entry.subject),
        )

    def _node(self, position: int, name: str) -> Node:
        entry, timing = self._entries[position], self._timings[position]
        inputs = self._outline.inputs(position)
        seconds = timing.actual_seconds if self._summary.actual else timing.seconds or 0
        node = Node(
            name=self._names.distinct(name),
            device=LOCAL_DEVICE,
            id=position + 1,
            input_info=[InputInfo(at + 1, port) for _, (at, port) in inputs],
            compute_cost=microseconds(seconds),
        )
        # A step that reads only values from before its loop or branch must still wait for that
        # head.
        gate = -1 if entry.parent is None else entry.parent
        if not any(gate <= at < position for _, (at, _) in inputs):
            node.control_input.append(gate + 1)
        if isinstance(entry.subject, Instruction):
            self._describe(node, entry, timing, [operand for operand, _ in inputs])
        elif isinstance(entry.subject, For):
            node.output_info = [output_of(INTEGER)]
        elif isinstance(entry.subject, str):
            node.output_info = [output_of(self._forecast.inputs[entry.subject])]
            node.is_final = True  # the caller holds it
        node.compute_time = node.compute_cost - node.memory_time
        return node

    def _describe(self, node: Node, entry: Entry, timing: Timing, operands: list[int]) -> None:
        instruction = entry.subject
        assert isinstance(instruction, Instruction)
        if is_on_gpu(instruction) and instruction.opcode != DOWNLOAD.name:
            node.device = GPU_DEVICE
        overwrites = id(instruction) not in self._forecast.copying
        estimate = instruction_estimate(self._summary.machine, instruction, overwrites=overwrites)
        node.output_info = [output_of(x.info) for x in instruction.results]
        is_measured = self._summary.actual is not None
        if not (timing.runs or timing.actual_calls or timing.seconds is None):
            for output in node.output_info:  # as TensorFlow marks a branch that was not taken
                output.size = -1
            return
        seen = timing.profile
        if seen and seen.shape is not None and len(node.output_info) == 1:
            node.output_info[0].size, node.output_info[0].shape = seen.bytes, Shape.of(*seen.shape)
        elif entry.replanned or any(is_guessed(x.info) for x in instruction.results):
            node.inaccurate = not (is_measured and instruction.results[0].info.is_scalar)
        node.inaccurate |= not is_measured and (timing.assumed or timing.seconds is None)
        if estimate is None:
            return
        for result, operand in aliases(instruction, estimate, overwrites).items():
            if operand in operands:
                node.output_info[result].alias_input_port = operands.index(operand)
        node.temporary_memory_size = whole(estimate.scratch)
        waiting = estimate.memory_seconds / (estimate.seconds or 1)  # a deferred step takes 0 s
        node.memory_time = whole(node.compute_cost * waiting)
        runs = timing.actual_calls or timing.runs
        self._flops += runs * estimate.flops
        self._traffic += runs * estimate.traffic

    def _aggregated(self) -> list[AggregatedCost]:
        actual = self._summary.actual
        seconds = actual.seconds if actual else self._forecast.seconds
        return aggregated(seconds, self._flops, self._traffic)


def _untimed(step: PlanStep) -> PlanStep:
    """For a worker's share of a step, whose time is counted once, at the driver's node."""
    return step._replace(seconds=0.0, actual_seconds=step.actual_seconds and 0.0)


def _label(entry: Entry) -> str:
    subject = entry.subject
    if isinstance(subject, Instruction):
        return physical_label(subject)
    return keyword(subject) if isinstance(subject, Block) else "input"


def _name(entry: Entry) -> str:
    return without_slashes(entry.subject if isinstance(entry.subject, str) else _label(entry))
