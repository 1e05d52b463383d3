"""The forecast of one inference, from a graph as ONNX Runtime would run it."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from foretell.forecast.external import (
    Basis,
    ExternalForecast,
    LiveArray,
    Note,
    Operation,
    Peak,
    Place,
    Result,
    Stop,
)
from foretell.frontends.onnx.arena import Buffer, arena_bytes, buffers_of
from foretell.frontends.onnx.graph import Graph, Node
from foretell.frontends.onnx.kernels import VIEW, is_known, task_of
from foretell.frontends.onnx.loading import loading_of
from foretell.frontends.onnx.rates import Rates
from foretell.reports.units import counted

_TIME_RANGE = 0.75, 1.4
_MEMORY_RANGE = 1.25
_BYTES_OF_A_NODE = 12e3
"""The memory that a session holds for each node of the file, apart from weights."""
_MOST_ARRAYS = 10
_SIZED_BY_DATA = ("NonZero", "NonMaxSuppression", "Unique", "Compress", "Loop", "If")
_TOTALS = (
    "the time is of one inference in a warm session of ONNX Runtime, on {threads} of the CPU; "
    "the memory is the peak of a Python process that loads the model and runs it a few times"
)


class Forecaster:
    def __init__(self, graph: Graph, rates: Rates, file: str, written_nodes: int) -> None:
        self._graph, self._rates, self._place = graph, rates, Place(file, 0)
        self._tasks = {
            node: task_of(graph, node, rates.block) if graph.has_shapes(node) else None
            for node in graph.nodes
        }
        self._loading = loading_of(graph)
        self._process_bytes = rates.process_bytes + written_nodes * _BYTES_OF_A_NODE

    def seconds(self, threads: int) -> float | None:
        times = [self._node_seconds(node, threads) for node in self._graph.nodes]
        return None if None in times else sum(filter(None, times), self._rates.run_seconds)

    def forecast(self, title: str, threads: int) -> ExternalForecast:
        graph, seconds = self._graph, self.seconds(threads)
        low, high = (seconds and seconds * factor for factor in _TIME_RANGE)
        said = [_TOTALS.format(threads=counted(threads, "thread")), *graph.assumptions]
        if any(x.op == "QuantizeLinear" for x in graph.nodes):
            said.append("nodes between QuantizeLinear and DequantizeLinear run as they are written")
        return ExternalForecast(
            title,
            self._place.file,
            seconds,
            low,
            high,
            self._peak(),
            self._rates.run_seconds,
            self._process_bytes + self._loading.weights + self._loading.left_over,
            [*self._operations(threads)],
            lines={},
            assumptions=[Note(None, text) for text in said],
            unknowns=[Note(None, text) for text in self._unknowns()],
            stop=self._stop(),
        )

    def _node_seconds(self, node: Node, threads: int) -> float | None:
        if (task := self._tasks[node]) is None:
            return None
        weights = self._graph.bytes_of(x for x in node.inputs if x in self._graph.weights)
        weights = min(weights, task.work.bytes / (2 if task.kernel == "gather" else 1))
        return self._rates.seconds(task, weights, self._loading.weights, threads)

    def _operations(self, threads: int) -> Iterator[Operation]:
        graph = self._graph
        makers = {name: at for at, node in enumerate(graph.nodes) for name in node.outputs if name}
        for node, task in self._tasks.items():
            made = [graph.tensors[name] for name in node.outputs if name in graph.tensors]
            is_view = task is not None and task.kernel == VIEW
            yield Operation(
                node.label or node.op,
                self._place,
                _scope(node.name),
                1,
                self._node_seconds(node, threads),
                Basis.MODELLED,
                () if is_view else tuple(Result(x.shape, x.dtype, x.bytes) for x in made),
                task.work.scratch if task else 0.0,
                tuple(dict.fromkeys(makers[name] for name in node.inputs if name in makers)),
                node.flops,
                task.work.bytes if task else 0.0,
            )

    def _unknowns(self) -> Iterator[str]:
        nodes = [node for node, task in self._tasks.items() if task is None]
        unpriced = [x for x in nodes if self._graph.has_shapes(x) or not is_known(x.op)]
        for op, count in Counter(node.op for node in unpriced).items():
            first = next(node.name for node in unpriced if node.op == op)
            where = first if count == 1 else f"{count:,} nodes, the first of them {first}"
            yield f"the operator {op} has no cost model ({where})"

    def _stop(self) -> Stop | None:
        graph = self._graph
        for node in (x for x in graph.nodes if not graph.has_shapes(x)):
            why = "depends on the data" if node.op in _SIZED_BY_DATA else "cannot be inferred"
            return Stop(None, f"the output shape of {node.name} ({node.op}) {why}")
        return None

    def _peak(self) -> Peak:
        graph, loading = self._graph, self._loading
        buffers = buffers_of(graph, self._tasks)
        alive = _alive_at_fullest(buffers, len(graph.nodes))
        tensors, fed = sum(x.bytes for x in alive), graph.bytes_of(graph.inputs)
        shares = {"Python and ONNX Runtime": self._process_bytes, "weights": loading.weights}
        running = {
            "left over from loading": loading.left_over,
            "inputs": fed,
            "tensors": tensors,
            "the rest of the arena": max(arena_bytes(graph, buffers) - tensors, 0.0),
        }
        names = [*graph.inputs, *(x.name for x in alive if x.name)]
        if (copies := loading.peak - loading.weights) > sum(running.values()):
            running, names = {"copies of weights while loading": copies}, []
        shares |= running
        size = sum(shares.values())
        names += graph.weights & {name for node in graph.nodes for name in node.inputs}
        arrays = self._largest(names)
        return Peak(size, size * _MEMORY_RANGE, None, arrays, [x for x in shares.items() if x[1]])

    def _largest(self, names: Iterable[str]) -> list[LiveArray]:
        tensors = sorted((-self._graph.tensors[x].bytes, x, self._graph.tensors[x]) for x in names)
        return [
            LiveArray(name, x.shape, x.dtype, x.bytes, None)
            for _, name, x in tensors[:_MOST_ARRAYS]
        ]


def _alive_at_fullest(buffers: Sequence[Buffer], nodes: int) -> list[Buffer]:
    changes = [0.0] * (nodes + 2)
    for buffer in buffers:
        changes[buffer.first] += buffer.bytes
        changes[buffer.last + 1] -= buffer.bytes
    sizes = [*itertools.accumulate(changes)]
    at = sizes.index(max(sizes))
    return [x for x in buffers if x.first <= at <= x.last]


def _scope(name: str) -> tuple[str, ...]:
    """The scopes in a node's name. Exporters end a path with the operator, which is dropped. A name
    that is not a path is kept, to identify the node."""
    parts = [part for part in name.split("/") if part]
    return tuple(parts[:-1] if "/" in name else parts)
