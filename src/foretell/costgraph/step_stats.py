"""Builds a cost graph from the `step_stats` of a run that recorded none."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from foretell.costgraph.graph import Execution, Recording
from foretell.costgraph.messages import shape_of
from foretell.costgraph.model import InputInfo, Node, OutputInfo
from foretell.costgraph.schema import Proto

LABEL = re.compile(r" = ([\w>]+)\((.*)", re.DOTALL)  # in "[memory note] name = Op(inputs)"
SENDS, RECEIVES = ("_Send", "_HostSend"), ("_Recv", "_HostRecv")

_NO_WORK = ("_SOURCE", "_SINK", "RecvTensor")
_PERSISTENT = ("Const", "HostConst", "Variable", "VariableV2")
_PASSING_ON = ("Identity", "Reshape", "Squeeze", "ExpandDims", "Enter", "Switch", "Exit")
"""Ops whose outputs are taken to be aliases, where the trace has no address to tell."""
_INPUT = re.compile(r"(\^?)(.*?)(?::([0-9]{1,4}))?", re.DOTALL)
_RECEIVED = re.compile(r"(/_|_S|_G)[0-9]+$")
_MOST_OUTPUTS = 10_000

_Key = tuple[str, str]
"""A node's device and name."""


class _Source(NamedTuple):
    name: str
    port: int
    is_control: bool


def canonical(device: str) -> str:
    """One spelling for /device:CPU:0 and /cpu:0."""
    return device.lower().replace("/device:", "/")


def is_stream(device: str) -> bool:
    """Whether it is a GPU's stream, which repeats the ops that its device has listed."""
    return "/stream:" in device or device.endswith("/memcpy")


def rendezvous(node: Proto) -> tuple[bytes, ...]:
    """What a Send and its Recv have in common."""
    return tuple(node.attr[key].s for key in ("tensor_name", "send_device", "recv_device"))


def add_traced_graph(recording: Recording, run: Proto) -> None:
    """Adds a node for each op that ran, in order of start. Edges skip Send and Recv."""
    definitions = _Definitions(run.partition_graphs)
    records, nodes = _records(run.step_stats), recording.graph.nodes
    kernels = _kernel_times(run.step_stats)
    for (device, name), runs in records.items():
        index, (op, _) = len(nodes), definitions.described((device, name), runs[0])
        nodes.append(_node(device, name, index, op, runs))
        recording.ops |= {index: op} if op else {}
        on_gpu = kernels.get(name) if "gpu:" in canonical(device) else None
        for at, record in enumerate(runs):
            time = max(record.op_end_rel_micros, 0)
            if on_gpu is not None:  # the op's own time is only that of the launch
                time = on_gpu // len(runs) + (at < on_gpu % len(runs))
            nodes[index].compute_cost += time
            start = record.all_start_micros
            recording.executions.append(Execution(index, device, start, time, record.thread_id))
    _connect(nodes, records, definitions)
    recording.is_traced = bool(nodes)


def _records(step_stats: Proto) -> dict[_Key, list[Proto]]:
    found = defaultdict(list)
    for stats in (x for x in step_stats.dev_stats if not is_stream(x.device)):
        for record in stats.node_stats:
            label = LABEL.search(record.timeline_label)
            is_transfer = label is not None and label[1] in (*SENDS, *RECEIVES)
            if record.node_name not in _NO_WORK and not is_transfer:
                found[stats.device, record.node_name].append(record)
    return dict(sorted(found.items(), key=lambda x: min(run.all_start_micros for run in x[1])))


def _kernel_times(step_stats: Proto) -> Counter[str]:
    """Each node's GPU time. A kernel is recorded as NAME:OP, on its stream and in `stream:all`."""
    times, streams = Counter[str](), [x for x in step_stats.dev_stats if "/stream:" in x.device]
    for stats in [x for x in streams if x.device.endswith("/stream:all")] or streams:
        for record in stats.node_stats:
            times[record.node_name.partition(":")[0]] += max(record.op_end_rel_micros, 0)
    return times


def _node(device: str, name: str, index: int, op: str, runs: list[Proto]) -> Node:
    """The node for an op, with the largest sizes of all its runs."""
    node = Node(name, device, index)
    for output in (x for run in runs for x in run.output if 0 <= x.slot < _MOST_OUTPUTS):
        node.output_info += [OutputInfo() for _ in range(len(node.output_info), output.slot + 1)]
        tensor = output.tensor_description
        size = tensor.allocation_description.requested_bytes
        if size >= node.output_info[output.slot].size:
            node.output_info[output.slot] = OutputInfo(size, -1, shape_of(tensor), tensor.dtype)
    stats = [run.memory_stats for run in runs]
    node.temporary_memory_size = max(x.temp_memory_size + x.device_temp_memory_size for x in stats)
    if op in _PERSISTENT:
        node.persistent_memory_size = sum(output.size for output in node.output_info)
    return node


def _connect(
    nodes: list[Node], records: dict[_Key, list[Proto]], definitions: _Definitions
) -> None:
    on_device = {key: index for index, key in enumerate(records)}
    anywhere = {name: index for (_, name), index in reversed(on_device.items())}
    addresses = [
        {x.slot: x.tensor_description.allocation_description.ptr for x in runs[0].output}
        for runs in records.values()
    ]
    for node, (key, runs) in zip([*nodes], records.items(), strict=True):
        read: dict[int, int] = {}
        op, sources = definitions.described(key, runs[0])
        for name, port, is_control in sources:
            source = on_device.get((node.device, name), anywhere.get(name))
            while source is None and _RECEIVED.search(name):
                source = anywhere.get(name := _RECEIVED.sub("", name))
            if is_control:
                node.control_input += [source] if source is not None and source < node.id else []
                continue
            if source is None:  # such as a feed, which leaves no record
                source = anywhere[name] = len(nodes)
                nodes.append(Node(name, node.device, source))
                addresses.append({})
            if outputs := nodes[source].output_info:  # one that was never made has no record
                outputs += [OutputInfo() for _ in range(len(outputs), port + 1)]
            read.setdefault(addresses[source].get(port, 0), len(node.input_info))
            node.input_info.append(InputInfo(source, port))
        for slot, output in enumerate(node.output_info):
            if address := addresses[node.id].get(slot):
                output.alias_input_port = read.get(address, -1)
            elif op in _PASSING_ON:
                output.alias_input_port = 0


class _Definitions:
    """Each node's op and inputs: from the partitions if the file has them, or else its label."""

    def __init__(self, partitions: Proto) -> None:
        every = [node for partition in partitions for node in partition.node]
        self._nodes = {(canonical(node.device), node.name): node for node in every}
        sent = {rendezvous(x): x.input[0] for x in every if x.op in SENDS and x.input}
        self._received = {x.name: sent.get(rendezvous(x)) for x in every if x.op in RECEIVES}

    def described(self, key: _Key, record: Proto) -> tuple[str, Iterator[_Source]]:
        if (node := self._nodes.get((canonical(key[0]), key[1]))) is not None:
            return node.op, map(self._source, node.input)
        if (label := LABEL.search(record.timeline_label)) is None:
            return "", iter(())
        return label[1], map(self._source, filter(None, label[2].partition(")")[0].split(", ")))

    def _source(self, text: str) -> _Source:
        source = _parsed(text)
        sent = self._received.get(source.name)
        return _parsed(sent)._replace(is_control=source.is_control) if sent else source


def _parsed(text: str) -> _Source:
    match = _INPUT.fullmatch(text)
    assert match is not None
    return _Source(match[2], int(match[3] or 0), bool(match[1]))
