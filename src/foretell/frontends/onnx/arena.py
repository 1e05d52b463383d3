"""The memory that ONNX Runtime takes for the tensors of a run.

The first run takes each buffer from an arena, which grows by regions and gives nothing back. Later
runs take one block for all of them, often from a new region. Only pages that are written count.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from foretell.frontends.onnx.graph import Graph, Node
from foretell.frontends.onnx.kernels import VIEW, Task
from foretell.frontends.onnx.layout import summand

_FIRST_REGION = 2**20
_MOST_BYTES_WASTED = 2**27
"""A free chunk is split if it is twice as large as needed, or larger by this many bytes."""
_IN_PLACE = ("Relu", "LeakyRelu", "Sigmoid", "Tanh", "Clip", "HardSigmoid", "Elu", "Selu")


@dataclass(eq=False)
class Buffer:
    name: str
    """The name of the first tensor in the buffer."""
    bytes: float
    first: int
    last: int
    """`first` and `last` are the positions of the nodes between which the buffer is live."""
    is_planned: bool = True
    """Whether it is part of the single block of later runs. A model's output and a kernel's scratch
    are not."""


class _Chunk(NamedTuple):
    size: float
    region: int
    start: float


def buffers_of(graph: Graph, tasks: Mapping[Node, Task | None]) -> list[Buffer]:
    """The buffers of a run. Each lives from its first tensor to the last use of any view of it."""
    last_read = {name: at for at, node in enumerate(graph.nodes) for name in node.inputs}
    last_read |= dict.fromkeys(graph.outputs, len(graph.nodes))
    homes: dict[str, Buffer] = {}
    buffers = []
    for at, node in enumerate(graph.nodes):
        task = tasks[node]
        is_view = task is not None and task.kernel == VIEW
        for name in (x for x in node.outputs if x in graph.tensors):
            is_output, last = name in graph.outputs, last_read.get(name, at)
            source = node.inputs[0] if is_view or node.op in _IN_PLACE else summand(graph, node)
            home = homes.get(source or "")
            if is_view and home is None and not is_output:
                continue
            is_spent = home is not None and home.last == at and node.inputs.count(source or "") == 1
            if home is None or is_output or not (is_view or is_spent):
                home = Buffer(name, graph.tensors[name].bytes, at, last, not is_output)
                buffers.append(home)
            homes[name], home.last = home, max(home.last, last)
        if task is not None and task.work.scratch:
            buffers.append(Buffer("", task.work.scratch, at, at, is_planned=False))
    return buffers


def arena_bytes(graph: Graph, buffers: Sequence[Buffer]) -> float:
    buffers = buffers if graph.computes_shapes() else _with_reuse(graph, buffers)
    arena = _Arena()
    arena.run(buffers)
    block = _block_bytes([x for x in buffers if x.is_planned])
    arena.run([Buffer("", block, -1, len(graph.nodes)), *(x for x in buffers if not x.is_planned)])
    return sum(arena.written)


def _with_reuse(graph: Graph, buffers: Sequence[Buffer]) -> list[Buffer]:
    """Lets a tensor reuse the buffer of a dead one of the same shape, which is therefore held in
    between."""
    kept: list[Buffer] = []
    by_shape: dict[object, list[Buffer]] = {}
    for buffer in buffers:
        alike = by_shape.setdefault(graph.tensors.get(buffer.name), []) if buffer.is_planned else []
        if dead := [x for x in alike if x.last < buffer.first]:
            max(dead, key=lambda x: x.last).last = buffer.last
        else:
            kept.append(Buffer(**vars(buffer)))
            alike.append(kept[-1])
    return kept


def _with_the_dead(buffers: Sequence[Buffer]) -> Iterator[tuple[Buffer, list[Buffer]]]:
    """Yields each buffer with those that have died since the previous one."""
    alive: list[Buffer] = []
    for buffer in buffers:
        yield buffer, [x for x in alive if x.last < buffer.first]
        alive = [*(x for x in alive if x.last >= buffer.first), buffer]


def _block_bytes(buffers: Sequence[Buffer]) -> float:
    """The size of the single block. Each buffer goes into the smallest gap that holds it, or else
    at the end."""
    starts: dict[Buffer, float] = {}
    size = 0.0
    for buffer, dead in _with_the_dead(buffers):
        for other in dead:
            del starts[other]
        gaps, end = [], 0.0
        for other, start in sorted(starts.items(), key=lambda x: x[1]):
            gaps.append((start - end, end))
            end = max(end, start + other.bytes)
        fitting = [gap for gap in (*gaps, (size - end, end)) if gap[0] >= buffer.bytes]
        starts[buffer] = min(fitting)[1] if fitting else end
        size = max(size, starts[buffer] + buffer.bytes)
    return size


class _Arena:
    def __init__(self) -> None:
        self.written: list[float] = []
        """The bytes that have been written in each region."""
        self._free: list[_Chunk] = []
        self._next_region = _FIRST_REGION

    def run(self, buffers: Sequence[Buffer]) -> None:
        held: dict[Buffer, _Chunk] = {}
        for buffer, dead in _with_the_dead(buffers):
            for other in dead:
                self._give_back(held.pop(other))
            held[buffer] = self._take(max(buffer.bytes, 1))
        for chunk in held.values():
            self._give_back(chunk)

    def _take(self, size: float) -> _Chunk:
        if not any(x.size >= size for x in self._free):
            self._grow(size)
        self._free.remove(chunk := min(x for x in self._free if x.size >= size))
        if chunk.size >= 2 * size or chunk.size - size >= _MOST_BYTES_WASTED:
            self._free.append(_Chunk(chunk.size - size, chunk.region, chunk.start + size))
            chunk = chunk._replace(size=size)
        self.written[chunk.region] = max(self.written[chunk.region], chunk.start + size)
        return chunk

    def _grow(self, size: float) -> None:
        was_enough = self._next_region >= size
        while self._next_region < size:
            self._next_region *= 2
        self._free.append(_Chunk(self._next_region, len(self.written), 0))
        self.written.append(0.0)
        self._next_region *= 1 + was_enough

    def _give_back(self, chunk: _Chunk) -> None:
        for other in [x for x in self._free if x.region == chunk.region]:
            if chunk.start == other.start + other.size or other.start == chunk.start + chunk.size:
                self._free.remove(other)
                chunk = _Chunk(chunk.size + other.size, chunk.region, min(chunk.start, other.start))
        self._free.append(chunk)
