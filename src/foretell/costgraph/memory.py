"""Peak memory of each device, if nodes run one at a time and buffers are freed after last use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from foretell.costgraph.aliases import aliased_input, reads_variable
from foretell.costgraph.structure import Edge, Structure

Kind = Literal["output", "temporary", "persistent", "copy", "carried"]


@dataclass(slots=True, eq=False)
class Buffer:
    """Storage, named by the node that made it. Aliases of it are not buffers of their own."""

    node: int
    port: int  # -1 where it is not an output
    bytes: int
    kind: Kind  # a "copy" came from another device; "carried" is from a loop's previous iteration
    device: str
    first: int  # the turns in the order between which it is alive, both included
    last: int


@dataclass(frozen=True, slots=True)
class DeviceMemory:
    peak_bytes: int
    peak_node: int
    """The node that is running when the peak is first reached."""
    persistent_bytes: int
    """Constants and variables: the part of the peak that is always there."""
    alive: list[Buffer]
    """What makes up the peak, largest first."""
    curve: list[tuple[int, int]]
    """(µs, bytes) at each change, on a clock that runs the nodes one after another."""


def device_memory(
    structure: Structure, order: Sequence[int], costs: Sequence[int]
) -> dict[str, DeviceMemory]:
    by_device: defaultdict[str, list[Buffer]] = defaultdict(list)
    for buffer in _Lifetimes(structure, order).buffers:
        if buffer.bytes > 0:
            by_device[buffer.device].append(buffer)
    clock = list(accumulate((costs[node] for node in order), initial=0))
    return {device: _profile(by_device[device], order, clock) for device in sorted(by_device)}


def _profile(buffers: list[Buffer], order: Sequence[int], clock: Sequence[int]) -> DeviceMemory:
    changes: defaultdict[int, int] = defaultdict(int, {0: 0, len(order): 0})
    persistent = 0
    for buffer in buffers:
        changes[buffer.first] += buffer.bytes
        if buffer.kind == "persistent":
            persistent += buffer.bytes
        else:
            changes[buffer.last + 1] -= buffer.bytes
    turns = sorted(changes)
    levels = list(accumulate(changes[turn] for turn in turns))
    peak = max(levels)
    peak_turn = turns[levels.index(peak)]
    alive = [buffer for buffer in buffers if buffer.first <= peak_turn <= buffer.last]
    alive.sort(key=lambda buffer: -buffer.bytes)
    curve = [(clock[turn], level) for turn, level in zip(turns, levels, strict=True)]
    return DeviceMemory(peak, order[peak_turn], persistent, alive, curve)


class _Lifetimes:
    def __init__(self, structure: Structure, order: Sequence[int]) -> None:
        self.buffers: list[Buffer] = []
        self._structure = structure
        self._end = len(order) - 1
        self._turns = [0] * len(order)
        for turn, node in enumerate(order):
            self._turns[node] = turn
        spans = ([self._turns[node] for node in cycle] for cycle in structure.cycles)
        self._loops = [(min(turns), max(turns)) for turns in spans]
        self._inside = {node: self._loops[cycle] for node, cycle in structure.cycle_of.items()}
        self._outputs: dict[tuple[int, int], Buffer] = {}
        self._copies: dict[tuple[int, int, str], Buffer] = {}
        self._carried: dict[tuple[int, int], Buffer] = {}
        self._weights: dict[Buffer | None, Buffer] = {}
        for node in order:
            if not structure.is_channel_end(node):
                self._run(node)
        for source, port in self._carried:
            if buffer := self._outputs.get((source, port)):
                buffer.last = max(buffer.last, self._loops[structure.cycle_of[source]][1])

    def _run(self, node: int) -> None:
        structure, turn = self._structure, self._turns[node]
        record, edges = structure.nodes[node], structure.data_inputs(node)
        loop_start, loop_end = self._loop_around(node)
        inputs = [None if edge.is_back else self._read(edge, loop_start) for edge in edges]
        if node in structure.cycle_of:
            self._carry(edges, inputs, loop_start)
        for buffer in filter(None, inputs):
            # What a loop reads from outside, it reads again on every iteration.
            until = loop_end if buffer.first < loop_start else turn
            buffer.last = max(buffer.last, self._end if self._is_fetch(node) else until)
        if structure.is_channel(node):
            return
        temporary = record.temporary_memory_size or (
            record.host_temp_memory_size + record.device_temp_memory_size
        )
        if temporary > 0:
            self._new(node, -1, temporary, "temporary")
        self._write(node, inputs)

    def _loop_around(self, node: int) -> tuple[int, int]:
        """The first and last turn of a node's loop. A reader of a running loop is inside it."""
        turn = self._turns[node]
        if self._inside and node not in self._inside:
            loops = (self._inside.get(edge.source) for edge in self._structure.inputs[node])
            if running := [loop for loop in loops if loop and loop[1] > turn]:
                self._inside[node] = max(running, key=lambda loop: loop[1])
        return self._inside.get(node, (0, turn))

    def _write(self, node: int, inputs: Sequence[Buffer | None]) -> None:
        structure = self._structure
        record = structure.nodes[node]
        unclaimed = record.persistent_memory_size or record.device_persistent_memory_size
        # Each read of a variable reports the same weights, and may call them persistent too.
        is_read = reads_variable(structure, node)
        kept = None if unclaimed <= 0 or is_read else self._new(node, -1, unclaimed, "persistent")
        for port, size in enumerate(structure.sizes[node]):
            buffer = None
            if is_read:
                if inputs[0] not in self._weights:
                    self._weights[inputs[0]] = self._new(node, port, size, "persistent")
                buffer = self._weights[inputs[0]]
                buffer.bytes = max(buffer.bytes, size, unclaimed)
            elif aliased_input(structure, node, port):
                buffer = inputs[max(record.output_info[port].alias_input_port, 0)]
            elif kept and (size == unclaimed or (size < unclaimed and not inputs)):
                # A constant reports its bytes twice.
                buffer, unclaimed = kept, unclaimed - size
            buffer = buffer or self._new(node, port, size, "output")
            if not inputs and self._is_feed(node):
                buffer.first = 0
            buffer.last = max(buffer.last, self._end if record.is_final else self._turns[node])
            self._outputs[node, port] = buffer

    def _read(self, edge: Edge, loop_start: int) -> Buffer | None:
        structure = self._structure
        buffer = self._outputs.get((edge.source, edge.port))
        device = structure.devices[edge.target]
        if buffer is None or buffer.device == device or structure.is_channel(edge.target):
            return buffer
        if not (device and buffer.device):
            return buffer
        key = (edge.source, edge.port, device)
        if key not in self._copies:
            # An invariant crosses once, ahead of the loop.
            turn = loop_start - 1 if buffer.first < loop_start else self._turns[edge.target]
            buffer.last = max(buffer.last, turn)
            copy = Buffer(edge.source, edge.port, edge.bytes, "copy", device, turn, turn)
            self.buffers.append(copy)
            self._copies[key] = copy
        return self._copies[key]

    def _carry(self, edges: Sequence[Edge], inputs: list[Buffer | None], loop_start: int) -> None:
        """A back edge reads the previous iteration's value, which takes the initial value's
        place."""
        for slot, edge in enumerate(edges):
            if not edge.is_back:
                continue
            key, start = (edge.source, edge.port), loop_start
            before = edges[slot - 1]
            has_initial = slot > 0 and not before.is_back and before.bytes == edge.bytes
            if has_initial and (initial := inputs[slot - 1]):
                start = max(start, self._turns[before.source] + 1)
                initial.last = max(initial.last, start - 1)
            if key not in self._carried:
                self._carried[key] = self._new(*key, edge.bytes, "carried")
                self._carried[key].last = self._turns[edge.target]
            carried = inputs[slot] = self._carried[key]
            carried.first = min(carried.first, start, self._turns[edge.target])
            if has_initial:
                inputs[slot - 1] = carried

    def _new(self, node: int, port: int, size: int, kind: Kind) -> Buffer:
        first, last = (0, self._end) if kind == "persistent" else (self._turns[node],) * 2
        buffer = Buffer(node, port, size, kind, self._structure.devices[node], first, last)
        self.buffers.append(buffer)
        return buffer

    def _is_feed(self, node: int) -> bool:
        return self._structure.nodes[node].name.startswith("_arg_") and not any(
            edge.kind == "transfer" for edge in self._structure.inputs[node]
        )

    def _is_fetch(self, node: int) -> bool:
        return self._structure.nodes[node].name.startswith("_retval_")
