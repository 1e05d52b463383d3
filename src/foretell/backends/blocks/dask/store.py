"""Turns a run of tasks into one Dask graph, and its futures into results."""

from __future__ import annotations

import asyncio
import math
import operator
import pickle
import pkgutil
import uuid
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

from dask.task_spec import DataNode, Task, TaskRef

from foretell import catalog
from foretell.backends.blocks.dask import totals
from foretell.backends.blocks.dask.copies import Copies
from foretell.backends.blocks.dask.entry import software
from foretell.backends.blocks.dask.link import Link
from foretell.backends.blocks.dask.packing import Handle, Packer, parcel
from foretell.backends.blocks.dask.tasks import DenseOutcome, Outcome, RunOptions, reports, usable
from foretell.blocked.store import GATHER, KEEP, LIGHT_BYTES, Capacity, Piece
from foretell.blocked.thunks import Call, Shaped, Thunk
from foretell.ops.operator import Context
from foretell.ops.values import Matrix
from foretell.support.silencing import ignoring_warnings

_ENTRY = "foretell.backends.blocks.dask.entry:enter"
_PARTS_IN_A_TOTAL = 5
"""A task has room for six partial results."""
_PAUSE_FOR_LOST_BLOCKS = 0.1
_ROUNDS_UNQUEUED = 2
"""Dask does not queue a group that has fewer tasks than this for each thread."""

Key = tuple[str, str, int]
_Rows = tuple[int, int, int]
"""A matrix's id, and the start and stop of its rows."""
_LEAST_WEIGHT = 2**9
"""The bytes of a thunk itself."""


class _Graph:
    """A Dask graph. It names only the standard library, so a worker lacking foretell says so."""

    def __init__(self, known: dict[_Rows, Any], is_small: bool) -> None:
        self.name = uuid.uuid4().hex
        # Dask queues a large group of tasks as a whole. But it looks at every group that it holds
        # for each new graph, so a long loop of small passes must not leave one for each.
        self._group = "foretell" if is_small else self.name
        self.nodes: dict[Key, Any] = {}
        self.sent: dict[_Rows, Key] = {}
        self._known = known

    def _key(self, name: str) -> Key:
        return f"{name}-{self._group}", self.name, len(self.nodes)

    def add(self, name: str, *arguments: Any, needs: Sequence[Key]) -> Key:
        key = self._key(name)
        entry = Task(None, pkgutil.resolve_name, _ENTRY)
        references = map(TaskRef, needs)
        self.nodes[key] = Task(key, operator.call, entry, software(), name, *arguments, *references)
        return key

    def send(self, matrix: Matrix, rows: slice) -> Any:
        """Adds rows to the graph. Unlike scattered data, the scheduler can send them again."""
        start, stop, _ = rows.indices(matrix.shape[0])
        which = id(matrix), start, stop
        if which in self._known:
            return self._known[which].key
        if which not in self.sent:
            key = self.sent[which] = self._key("sent")
            part = matrix if stop - start == matrix.shape[0] else matrix[rows]
            self.nodes[key] = DataNode(key, parcel(part))
        return self.sent[which]

    def tree(self, options: bytes, level: Sequence[Key]) -> Key:
        while len(level) > 1:
            count = -(-len(level) // _PARTS_IN_A_TOTAL)
            size = len(level)
            groups = [level[size * x // count : size * (x + 1) // count] for x in range(count)]
            level = [self.add("combined", options, needs=x) for x in groups]
        return level[0]


def _pieces(future: Any, sizes: Outcome, own: slice) -> Iterator[Piece]:
    for at in range(len(sizes.values))[own]:
        piece = sizes.values[at]
        yield piece._replace(handle=Handle(future, at, piece.bytes))


class DaskStore:
    is_remote = True

    def __init__(self, link: Link, context: Context, capacity: Capacity) -> None:
        self.capacity = capacity
        self._link = link
        self._context = context
        memory = int(capacity.worker_bytes) or None
        there = context.settings.replace(cluster=None, execution="local", memory=memory)
        self._settings = pickle.dumps(there)
        self._room = capacity.cache_bytes / capacity.workers
        self._inputs: Sequence[Matrix] = ()
        self._sent_inputs: dict[_Rows, Any] = {}
        self._copies = Copies()

    def hold(self, inputs: Sequence[Matrix]) -> None:
        """Until the next call, these matrices do not change, and so are sent only once. The
        workers drop those of the last call."""
        self._inputs, self._sent_inputs = inputs, {}

    def run(self, tasks: Sequence[Thunk], outputs: Sequence[str]) -> list[Any]:
        if not tasks:
            return [[] if x in (KEEP, GATHER) else None for x in outputs]
        bundles = list(bundled(tasks, self.capacity.slots))
        if totals.are_small(tasks):
            return self._totalled(tasks, bundles, outputs)
        return self._run(bundles, outputs)

    def _totalled(
        self, tasks: Sequence[Thunk], bundles: Sequence[Sequence[Thunk]], outputs: Sequence[str]
    ) -> list[Any]:
        slots, order = self.capacity.slots, list(range(len(tasks)))
        if len(bundles) == len(tasks) > slots and (inputs := totals.main_inputs(tasks)):
            holders, threads = self._link.holders(inputs), max(1, slots // self.capacity.workers)
            groups = totals.grouped_by_holder([x.key for x in inputs], holders, threads)
            bundles = [[tasks[at] for at in group] for group in groups]
            order.sort(key=[at for group in groups for at in group].__getitem__)
        gathered = self._run(bundles, [GATHER] * len(outputs))
        return [
            reduce(catalog.operator(output).bind(self._context), [parts[at] for at in order])
            for output, parts in zip(outputs, gathered, strict=True)
        ]

    def _run(self, bundles: Sequence[Sequence[Thunk]], outputs: Sequence[str]) -> list[Any]:
        graph = _Graph(self._sent_inputs, len(bundles) <= _ROUNDS_UNQUEUED * self.capacity.slots)
        options = pickle.dumps(RunOptions(graph.name, self._settings, outputs, self._room))
        packed = map(Packer(graph.send).packed, bundles)
        blocks = [graph.add("block", options, at, x, needs=y) for at, (x, y) in enumerate(packed)]

        def only(*wanted: bool) -> list[Key]:
            if all(wanted) or not any(wanted):
                return blocks if any(wanted) else []
            return [graph.add("picked", wanted, needs=[x]) for x in blocks]

        parts = only(*[x not in (KEEP, GATHER) for x in outputs])
        gathered = only(*[x == GATHER for x in outputs])
        fetched = [*gathered, graph.tree(options, parts)] if parts else gathered
        kept = blocks if KEEP in outputs else []

        futures = self._submitted(graph, [*kept, *fetched])
        try:
            sizes, values = self._link.wait(
                self._ended(bundles, futures[: len(kept)], futures[len(kept) :])
            )
            self._relay([*sizes, *values])
        except BaseException:
            for future in futures:  # a traceback would hold on to them
                future.release()
            raise

        def result(at: int, output: str) -> Any:
            own = slice(at, None, len(outputs))
            if output == KEEP:
                return [y for x in zip(futures, sizes, strict=False) for y in _pieces(*x, own)]
            if output == GATHER:
                return [usable(y) for x in values[: len(gathered)] for y in x.values[own]]
            return usable(values[-1].values[at])

        return [result(*x) for x in enumerate(outputs)]

    def fetch(self, tasks: Sequence[Thunk]) -> list[Matrix]:
        known = self._copies.results(tasks, self._context, self._gathered)
        return self._gathered(tasks) if known is None else known

    def _gathered(self, tasks: Sequence[Thunk]) -> list[Matrix]:
        return list(self.run(tasks, [GATHER])[0])

    def _submitted(self, graph: _Graph, keys: Sequence[Key]) -> list[Any]:
        inputs = set(map(id, self._inputs))
        lasting = {which: key for which, key in graph.sent.items() if which[0] in inputs}
        with ignoring_warnings(UserWarning):  # that the graph is large
            futures = self._link.submit(graph.nodes, [*keys, *lasting.values()])
        self._sent_inputs.update(zip(lasting, futures[len(keys) :], strict=True))
        return futures[: len(keys)]

    async def _ended(
        self, bundles: Sequence[Sequence[Thunk]], kept: list[Any], fetched: list[Any]
    ) -> tuple[list[Any], list[Any]]:
        client = self._link.client
        sizes: dict[Key, Outcome] = {}
        while missing := [x for x in kept if x.key not in sizes]:
            for future in missing:
                if error := await future.exception():
                    raise error
            for bundle, future in zip(bundles, kept, strict=True):
                if future.type is DenseOutcome and all(isinstance(x, Shaped) for x in bundle):
                    sizes[future.key] = Outcome(
                        [Piece(None, x.shape, None, dtype=x.dtype) for x in bundle]
                    )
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


def bundled(thunks: Sequence[Thunk], slots: int) -> Iterator[list[Thunk]]:
    """Bundles light thunks into Dask tasks, as a task would cost more to schedule than to run.

    A bundle holds consecutive thunks, whose blocks will move together. Every slot still gets work.
    """
    most = max(1, -(-len(thunks) // slots))
    bundle, load = list[Thunk](), 0.0
    for thunk in thunks:
        weight = max(thunk.weight, _LEAST_WEIGHT) if isinstance(thunk, Call) else math.inf
        if bundle and (len(bundle) == most or load + weight > LIGHT_BYTES):
            yield bundle
            bundle, load = [], 0.0
        bundle.append(thunk)
        load += weight
    yield bundle
