"""Reads cost graphs with what a `RunMetadata` adds: op types, executions and transfers."""

from __future__ import annotations

import os
from collections import defaultdict

from foretell.costgraph.graph import Execution, Recording, graph_of
from foretell.costgraph.model import Node
from foretell.costgraph.reading import Run, chosen_run, display_name, parsed_run, runs_at
from foretell.costgraph.schema import Proto
from foretell.costgraph.step_stats import (
    LABEL,
    RECEIVES,
    SENDS,
    add_traced_graph,
    canonical,
    is_stream,
    rendezvous,
)


def read(path: str | os.PathLike[str], tag: str | None = None) -> Recording:
    """Reads a file, a folder of event files, or "-". It takes the run with `tag`, or the last."""
    return _recording(chosen_run(path, tag), display_name(path))


def read_all(path: str | os.PathLike[str]) -> list[Recording]:
    """Like `read`, but returns every run, in the order written. There is at least one."""
    return [_recording(run, display_name(path)) for run in runs_at(path)]


def parse(data: bytes | str, file: str = "<data>") -> Recording:
    """Like `read`, but from a file's contents."""
    return _recording(parsed_run(data, file), file)


def _recording(run: Run, file: str) -> Recording:
    outermost = run.message.DESCRIPTOR.name if run.tag is None else "Event records"
    recording = Recording(graph_of(run), outermost, run.tag, file=file)
    if not run.is_bare and not recording.graph.nodes:
        add_traced_graph(recording, run.message)
    elif not run.is_bare:
        names = _Names(recording.graph.nodes)
        _add_partitions(recording, run.message.partition_graphs, names)
        _add_executions(recording, run.message.step_stats, names)
    return recording


class _Names:
    """Finds a node by its name, and by its device too where the name recurs."""

    def __init__(self, nodes: list[Node]) -> None:
        self._only: dict[str, int | None] = {}
        self._on_device: dict[tuple[str, str], int] = {}
        # _SOURCE and _SINK have no device, but they open a partition whose other nodes do.
        device = ""
        for index in reversed(range(len(nodes))):
            name = nodes[index].name
            device = nodes[index].device or device
            self._only[name] = None if name in self._only else index
            self._on_device[name, canonical(device)] = index

    def find(self, name: str, device: str) -> int | None:
        index = self._only.get(name)
        return self._on_device.get((name, canonical(device))) if index is None else index


def _add_partitions(recording: Recording, partitions: Proto, names: _Names) -> None:
    sends: dict[tuple[bytes, ...], int] = {}
    receivers: dict[tuple[bytes, ...], list[int]] = defaultdict(list)
    for partition in partitions:
        for node in partition.node:
            index = names.find(node.name, node.device)
            if index is None:
                continue
            recording.ops[index] = node.op
            if node.op in SENDS:
                sends[rendezvous(node)] = index
            elif node.op in RECEIVES:
                receivers[rendezvous(node)].append(index)
    # If the partitions leave out a Send, the pairs are better found by name.
    nodes = recording.graph.nodes
    if partitions and all(i in recording.ops for i, node in enumerate(nodes) if node.is_final):
        pairs = [(send, to) for key, send in sends.items() for to in receivers[key]]
        recording.transfers = sorted(pairs)


def _add_executions(recording: Recording, step_stats: Proto, names: _Names) -> None:
    for stats in step_stats.dev_stats:
        device = stats.device
        if is_stream(device):
            continue
        for run in stats.node_stats:
            index = names.find(run.node_name, device)
            if index is None:
                continue
            recording.executions.append(
                Execution(index, device, run.all_start_micros, run.op_end_rel_micros, run.thread_id)
            )
            if index not in recording.ops and (label := LABEL.search(run.timeline_label)):
                recording.ops[index] = label[1]
