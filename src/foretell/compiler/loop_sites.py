"""Whether a parfor runs on the cluster."""

from __future__ import annotations

from collections.abc import Callable

from foretell.blocked.store import Capacity, Store
from foretell.compiler.pipeline import Compiled
from foretell.compiler.remote_loops import Shipment, run_on, shipment, task_count
from foretell.cost.capacity import room
from foretell.cost.machine import Machine
from foretell.ir.blocks import For
from foretell.ops.loops import LoopRange
from foretell.ops.operator import Context
from foretell.runtime.block_code import Variables
from foretell.runtime.guard import lies_elsewhere
from foretell.runtime.parfor_plan import IterationCost
from foretell.settings import forces_blocks

_COPIES_OF_THE_VARIABLES = 3
"""As they were, as the iterations change them, and the changes."""
_LEAST_GAIN = 1.25


class RemoteLoop:
    def __init__(
        self,
        loop: For,
        compiled: Compiled,
        machine: Machine,
        capacity: Capacity,
        store: Callable[[], Store],
        context: Context,
    ) -> None:
        assert machine.cluster is not None
        assert loop.parallel is not None
        self._loop = loop
        self._most_workers = loop.parallel.most_workers
        self._compiled = compiled
        self._machine = machine
        self._cluster = machine.cluster
        self._capacity = capacity
        self._store = store
        self._context = context
        self._shipments: list[Shipment | None] = []
        self._start_seconds = machine.cluster.connect_seconds

    def __call__(
        self,
        counted: LoopRange,
        variables: Variables,
        cost: Callable[[], IterationCost | None],
        threads: int,
    ) -> bool:
        """Whether it ran the loop, which would else get so many threads here."""
        is_forced = forces_blocks(self._context.settings)
        gain = 0.0 if is_forced else self._gain(counted, cost(), threads)
        if not (is_forced or gain > 0) or (sent := self._shipment()) is None:
            return False
        size = sent.variable_bytes(variables)
        if size * _COPIES_OF_THE_VARIABLES > min(self._capacity.task_bytes, room(self._machine)):
            return False
        if not is_forced:  # when it is, even a small matrix lies in blocks
            sending = size * (1 + self._cluster.workers) / self._cluster.network_bandwidth
            if sending > gain or any(lies_elsewhere(variables.get(x)) for x in sent.reads):
                return False
        run_on(self._store(), sent, counted, variables, self._context)
        self._start_seconds = 0.0
        return True

    def _gain(self, counted: LoopRange, iteration: IterationCost | None, threads: int) -> float:
        """In seconds, before its variables are sent."""
        if iteration is None or iteration.peak_bytes > self._capacity.task_bytes:
            return 0.0
        cluster, slots = self._cluster, self._capacity.slots
        tasks = task_count(counted.trips, slots, self._most_workers)
        cores = self._machine.threads if cluster.shares_machine else slots
        alone = iteration.seconds * counted.trips
        # Long kernels were timed on all of this machine's threads, and a slot has one.
        work = alone * (self._machine.threads if iteration.pays_for_threads(counted.trips) else 1)
        overhead = self._start_seconds + cluster.round_trip_seconds + tasks * cluster.task_seconds
        here = min(alone, work / threads)
        return here / _LEAST_GAIN - work / min(slots, tasks, cores) - overhead

    def _shipment(self) -> Shipment | None:
        if not self._shipments:
            slot = self._machine._replace(cluster=None, threads=1, memory=self._cluster.memory)
            self._shipments.append(shipment(self._loop, self._compiled, slot))
        return self._shipments[0]
