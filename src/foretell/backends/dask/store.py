"""Turns a run of tasks into one Dask graph, and its futures into results."""

from __future__ import annotations

import asyncio
import operator
import pickle
import pkgutil
import uuid
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from dask.task_spec import DataNode, Task, TaskRef

from foretell.backends.dask.entry import version
from foretell.backends.dask.link import Link
from foretell.backends.dask.packing import Handle, Packer, parcel
from foretell.backends.dask.tasks import DenseOutcome, Orders, Outcome, reports, usable
from foretell.blocked.recipes import Recipe, Shaped
from foretell.blocked.store import GATHER, KEEP, Capacity, Piece
from foretell.ops.operator import Context
from foretell.ops.values import Matrix

_ENTRY = "foretell.backends.dask.entry:enter"
_PARTS_IN_A_TOTAL = 5
"""A task has room for six totals."""
_PAUSE_FOR_LOST_BLOCKS = 0.1

Key = tuple[str, int]
_Rows = tuple[int, int, int]
"""A matrix's id, and a range."""


class _Graph:
    """Its tasks name only the standard library, so a worker without foretell can say so."""

    def __init__(self, known: dict[_Rows, Any]) -> None:
        self.name = uuid.uuid4().hex
        self.nodes: dict[Key, Any] = {}
        self.sent: dict[_Rows, Key] = {}
        self._known = known

    def add(self, name: str, *arguments: Any, needs: Sequence[Key]) -> Key:
        key = f"{name}-{self.name}", len(self.nodes)
        entry = Task(None, pkgutil.resolve_name, _ENTRY)
        references = map(TaskRef, needs)
        self.nodes[key] = Task(key, operator.call, entry, version(), name, *arguments, *references)
        return key

    def send(self, matrix: Matrix, rows: slice) -> Any:
        """As part of the graph, and not scattered, so that the scheduler can send it again."""
        start, stop, _ = rows.indices(matrix.shape[0])
        which = id(matrix), start, stop
        if which in self._known:
            return self._known[which].key
        if which not in self.sent:
            key = self.sent[which] = f"sent-{self.name}", len(self.nodes)
            part = matrix if stop - start == matrix.shape[0] else matrix[rows]
            self.nodes[key] = DataNode(key, parcel(part))
        return self.sent[which]

    def tree(self, orders: bytes, level: Sequence[Key]) -> Key:
        while len(level) > 1:
            count = -(-len(level) // _PARTS_IN_A_TOTAL)
            size = len(level)
            groups = [level[size * x // count : size * (x + 1) // count] for x in range(count)]
            level = [self.add("combined", orders, needs=x) for x in groups]
        return level[0]


class DaskStore:
    is_remote = True

    def __init__(
        self,
        link: Link,
        context: Context,
        capacity: Capacity,
        inputs: Callable[[], Sequence[Matrix]],
    ) -> None:
        self.capacity = capacity
        self._link = link
        self._context = context
        memory = int(capacity.worker_bytes) or None
        there = context.settings.replace(cluster=None, execution="local", memory=memory)
        self._settings = pickle.dumps(there)
        self._room = capacity.cache_bytes / capacity.workers
        self._current_inputs = inputs
        self._inputs: Sequence[Matrix] = ()
        self._sent_inputs: dict[_Rows, Any] = {}

    def run(self, tasks: Sequence[Recipe], outputs: Sequence[str]) -> list[Any]:
        if not tasks:
            return [[] if x in (KEEP, GATHER) else None for x in outputs]
        if (inputs := self._current_inputs()) is not self._inputs:
            self._inputs, self._sent_inputs = inputs, {}
        graph = _Graph(self._sent_inputs)
        orders = pickle.dumps(Orders(graph.name, self._settings, outputs, self._room))
        packed = map(Packer(graph.send).packed, tasks)
        blocks = [graph.add("block", orders, at, x, needs=y) for at, (x, y) in enumerate(packed)]

        def only(positions: tuple[int, ...]) -> list[Key]:
            if len(positions) in (0, len(outputs)):
                return blocks if positions else []
            return [graph.add("picked", positions, needs=[x]) for x in blocks]

        parts = only(tuple(at for at, x in enumerate(outputs) if x not in (KEEP, GATHER)))
        gathered = only(tuple(at for at, x in enumerate(outputs) if x == GATHER))
        fetched = [*gathered, graph.tree(orders, parts)] if parts else gathered
        kept = blocks if KEEP in outputs else []

        futures = self._submitted(graph, [*kept, *fetched])
        try:
            sizes, values = self._link.wait(
                self._ended(tasks, futures[: len(kept)], futures[len(kept) :])
            )
            self._relay([*sizes, *values])
        except BaseException:
            for future in futures:  # a traceback would hold on to them
                future.release()
            raise

        def result(at: int, output: str) -> Any:
            if output == KEEP:
                pairs = zip(futures, sizes, strict=False)
                return [Piece(Handle(future, at), *size.values[at]) for future, size in pairs]
            if output == GATHER:
                return [usable(x.values[at]) for x in values[: len(gathered)]]
            return usable(values[-1].values[at])

        return [result(*x) for x in enumerate(outputs)]

    def _submitted(self, graph: _Graph, keys: Sequence[Key]) -> list[Any]:
        inputs = set(map(id, self._inputs))
        lasting = {which: key for which, key in graph.sent.items() if which[0] in inputs}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = self._link.submit(graph.nodes, [*keys, *lasting.values()])
        self._sent_inputs.update(zip(lasting, futures[len(keys) :], strict=True))
        return futures[: len(keys)]

    async def _ended(
        self, tasks: Sequence[Recipe], kept: list[Any], fetched: list[Any]
    ) -> tuple[list[Any], list[Any]]:
        client = self._link.client
        sizes: dict[Key, Outcome] = {}
        while missing := [x for x in kept if x.key not in sizes]:
            for future in missing:
                if error := await future.exception():
                    raise error
            for task, future in zip(tasks, kept, strict=True):
                if isinstance(task, Shaped) and future.type is DenseOutcome:
                    sizes[future.key] = Outcome([(task.shape, None)])
            if len(sizes) == len(kept):
                break
            # Asked of the workers, since a task for it might run elsewhere and fetch the block.
            asked = await client.run(reports, [x.key for x in missing], on_error="ignore")
            for answer in asked.values():
                sizes.update(answer)
            if len(sizes) < len(kept):
                await asyncio.sleep(_PAUSE_FOR_LOST_BLOCKS)
        return [sizes[x.key] for x in kept], await client.gather(fetched) if fetched else []

    def _relay(self, outcomes: Sequence[Outcome]) -> None:
        for outcome in outcomes:
            for text in outcome.warnings:
                self._context.warn(text)
            if outcome.error is not None:
                raise outcome.error
