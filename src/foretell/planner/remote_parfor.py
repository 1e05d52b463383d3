"""Decides whether a parfor runs on the cluster, for both the run and the forecast."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from typing import NamedTuple

from foretell.blocked.store import Capacity
from foretell.cost.capacity import room
from foretell.cost.machine import Machine
from foretell.ir import blocks
from foretell.ir.blocks import For
from foretell.ir.hops import VARIABLE
from foretell.ir.program import Function, Program
from foretell.ir.spans import Source
from foretell.ops.language.lists import EVAL, EVAL_LIST
from foretell.ops.values import describe
from foretell.planner.pipeline import Compiled
from foretell.runtime.block_code import Variables
from foretell.runtime.instructions import CodeBlock, Place, instructions_of
from foretell.runtime.parfor_plan import IterationCost
from foretell.support.lazy import cached_property

_COPIES_OF_THE_VARIABLES = 3
"""One copy of the originals, one that the iterations change, and one for the changes."""
_LEAST_GAIN = 1.25
_STAYS_HERE = frozenset({EVAL.name, EVAL_LIST.name, "read", "write", "time"})
"""These operators need this process's sources, files or clock."""
_TASKS_IN_A_SLOT = 4


class Shipment(NamedTuple):
    """A loop's body, ready to be sent."""

    loop: blocks.For
    payload: bytes
    reads: frozenset[str]
    sources: frozenset[Source]

    def variable_bytes(self, variables: Variables) -> float:
        return sum(describe(variables[x]).bytes for x in self.reads & variables.keys())


def shipment(loop: blocks.For, compiled: Compiled, machine: Machine) -> Shipment | None:
    """`machine` is one slot of a worker. None if the body cannot leave this process."""
    if compiled.patches is not None:  # its trace is kept here
        return None
    functions: dict[str, Function] = {}
    pending = [loop.body]
    while pending:
        for block in blocks.all_blocks(pending.pop()):
            if isinstance(block, blocks.Call) and block.function not in functions:
                functions[block.function] = compiled.plan.functions[block.function]
                pending.append(functions[block.function].body)
    plan = Program(Function("", (), (), loop.body, loop.span), functions)
    plan = plan.map_blocks(lambda x: [x.unplaced or x if isinstance(x, CodeBlock) else x])
    if any(x.opcode in _STAYS_HERE for x in instructions_of(plan)):
        return None
    try:
        payload = pickle.dumps((plan, compiled._replace(files=[], firings=[]), machine))
    except (RecursionError, pickle.PicklingError, TypeError, AttributeError):
        return None
    reads = {y for x in blocks.all_blocks(plan.main.body) for y in _reads(x, compiled)}
    spans = [x.span for x in plan.blocks()] + [x.origin.span for x in instructions_of(plan)]
    sources = {x.source for span in spans for x in (span, *[call for _, call in span.calls])}
    return Shipment(loop, payload, frozenset(reads | loop.outputs), frozenset(sources))


def _reads(block: blocks.Block, compiled: Compiled) -> Iterator[str]:
    if isinstance(block, CodeBlock):
        yield from (x.name for x in block.operands if x.place is Place.VARIABLE)
        if block.recompile is not None:
            hops = compiled.blocks[block.recompile.block].hops
            yield from (x.payload for x in hops if x.op == VARIABLE)
    elif isinstance(block, blocks.Call):
        yield from block.arguments
    elif isinstance(block, blocks.For):
        yield from block.bounds


def task_count(iterations: int, slots: int, most_workers: int | None) -> int:
    is_limited = most_workers is not None and most_workers < slots
    return min(
        iterations, most_workers if most_workers and is_limited else slots * _TASKS_IN_A_SLOT
    )


class RemoteParfor:
    """`size` is always the bytes of the variables that the loop takes along."""

    def __init__(self, loop: For, compiled: Compiled, machine: Machine, capacity: Capacity) -> None:
        assert machine.cluster is not None
        assert loop.parallel is not None
        self._loop = loop
        self._most_workers = loop.parallel.most_workers
        self._compiled = compiled
        self._machine = machine
        self._cluster = machine.cluster
        self._capacity = capacity
        self.start_seconds = machine.cluster.connect_seconds

    @cached_property
    def shipment(self) -> Shipment | None:
        slot = self._machine._replace(
            cluster=None, gpu=None, threads=1, memory=self._cluster.memory
        )
        return shipment(self._loop, self._compiled, slot)

    def fits(self, size: float) -> bool:
        most = min(self._capacity.task_bytes, room(self._machine))
        return size * _COPIES_OF_THE_VARIABLES <= most

    def tasks(self, iterations: int) -> int:
        return task_count(iterations, self._capacity.slots, self._most_workers)

    def moved_bytes(self, size: float) -> float:
        return size * (1 + self._cluster.workers)

    def seconds(self, iterations: int, iteration: IterationCost, size: float) -> float:
        """The loop's time on the workers, not counting the time to connect."""
        cluster, slots, tasks = self._cluster, self._capacity.slots, self.tasks(iterations)
        cores = self._machine.threads if cluster.shares_machine else slots
        overhead = cluster.round_trip_seconds + tasks * cluster.task_seconds
        sending = self.moved_bytes(size) / cluster.network_bandwidth
        return self._work(iterations, iteration) / min(slots, tasks, cores) + overhead + sending

    def gains(
        self, iterations: int, iteration: IterationCost | None, threads: int, size: float
    ) -> bool:
        """Whether the cluster beats this many local threads."""
        if iteration is None or iteration.peak_bytes > self._capacity.task_bytes:
            return False
        here = min(iteration.seconds * iterations, self._work(iterations, iteration) / threads)
        return here / _LEAST_GAIN > self.start_seconds + self.seconds(iterations, iteration, size)

    def _work(self, iterations: int, iteration: IterationCost) -> float:
        """The loop's seconds on one thread. Long kernels were timed on all of them."""
        threads = self._machine.threads if iteration.pays_for_threads(iterations) else 1
        return iteration.seconds * iterations * threads
