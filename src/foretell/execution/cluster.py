"""The resources of a run that has a cluster."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from foretell.backends.blocks.dask.access import connect
from foretell.blocked.store import Capacity, Store
from foretell.cost.capacity import cluster_capacity
from foretell.execution.remote_loops import run_on
from foretell.execution.resources import MachineResources
from foretell.ir.blocks import For
from foretell.ops.language.loops import LoopRange
from foretell.ops.operator import Context
from foretell.ops.values import Value, lies_elsewhere
from foretell.planner.recompiler import Recompiler
from foretell.planner.remote_parfor import RemoteParfor
from foretell.runtime.backend import Blocks
from foretell.runtime.block_code import Variables
from foretell.runtime.parfor_plan import IterationCost
from foretell.runtime.profiler import Profiler
from foretell.settings import forces_blocks
from foretell.support.lazy import cached_property

if TYPE_CHECKING:
    from foretell.backends.blocks.dask.store import DaskStore


class ClusterResources(MachineResources):
    _inputs: Sequence[Value] = ()

    def hold(self, inputs: Sequence[Value]) -> None:
        self._inputs = inputs
        if "_store" in vars(self):  # it is connected
            self._store.hold(inputs)

    def blocks(self) -> Blocks:
        return self._engine(lambda: self._store)

    def remote_loop(self, loop: For, recompiler: object) -> _RemoteLoop:
        assert isinstance(recompiler, Recompiler)
        parfor = RemoteParfor(loop, recompiler.compiled, self._here, self._capacity)
        return _RemoteLoop(parfor, lambda: self._store, self._context)

    @property
    def _capacity(self) -> Capacity:
        assert self._machine.cluster is not None
        return cluster_capacity(self._here, self._machine.cluster, self._context.settings)

    @cached_property
    def _store(self) -> DaskStore:
        store = connect(self._context, self._capacity)
        store.hold(self._inputs)
        return store


class _RemoteLoop:
    def __init__(self, parfor: RemoteParfor, store: Callable[[], Store], context: Context) -> None:
        self._parfor = parfor
        self._store = store
        self._context = context

    def __call__(
        self,
        counted: LoopRange,
        variables: Variables,
        cost: Callable[[], IterationCost | None],
        threads: int,
        observers: Sequence[object],
    ) -> bool:
        """Runs the loop on the cluster if that beats local `threads`. Returns whether it did."""
        parfor, is_forced = self._parfor, forces_blocks(self._context.settings)
        if not (is_forced or parfor.gains(counted.iterations, cost(), threads, 0.0)):
            return False
        if (sent := parfor.shipment) is None or not parfor.fits(
            size := sent.variable_bytes(variables)
        ):
            return False
        if not is_forced:  # when it is, even a small matrix lies in blocks
            reads_blocks = any(lies_elsewhere(variables.get(x)) for x in sent.reads)
            if reads_blocks or not parfor.gains(counted.iterations, cost(), threads, size):
                return False
        profiler = next((x for x in observers if isinstance(x, Profiler)), None)
        run_on(self._store(), sent, counted, variables, self._context, profiler)
        parfor.start_seconds = 0.0
        return True
