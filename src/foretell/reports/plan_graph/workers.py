"""Spreads the distributed nodes of a plan's graph over the workers, which become devices."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from foretell.costgraph.graph import Execution
from foretell.costgraph.model import InputInfo, Node, OutputInfo, Shape
from foretell.runtime.placement import Home, Placement

LOCAL_DEVICE = "/job:localhost/replica:0/task:0/device:CPU:0"
GPU_DEVICE = "/job:localhost/replica:0/task:0/device:GPU:0"
MOST_DEVICES = 64
"""In a larger cluster, each device stands for several workers."""

_Port = tuple[int, int]


def worker_device(number: int) -> str:
    return f"/job:worker/replica:0/task:{number}/device:CPU:0"


class WorkerGraph:
    """A graph in which each distributed node becomes one per worker, and one on the driver that
    waits for them.

    If the node splits a value that is on the driver, a node that does so comes first. The order is
    kept, since it shows which edges lead back to the start of a loop.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        placements: Mapping[int, Placement],
        split: Mapping[int, Sequence[bool]],
        workers: int,
    ) -> None:
        """Both mappings are by id, which is the position. `split` has a flag for each input."""
        self._old, self._placements, self._split = nodes, placements, split
        self._workers = range(min(workers, MOST_DEVICES))
        self._cut = {at: self._to_cut(nodes[at]) for at in placements}
        self.origins: list[int] = []
        """For each new node, the position of the one that it comes from."""
        self.own: list[int] = []
        """For each old node, the position of the new one that stands for it on the driver."""
        for at in range(len(nodes)):
            more = len(self._workers) + bool(self._cut[at]) if at in placements else 0
            self.origins += [at] * (more + 1)
            self.own.append(len(self.origins) - 1)
        self.nodes = [new for node in nodes for new in self._spread(node)]

    def _to_cut(self, node: Node) -> list[_Port]:
        ports = zip(_ports(node), self._split[node.id], strict=True)
        return list(
            dict.fromkeys(x for x, is_split in ports if is_split and not self._is_remote(x))
        )

    def _is_remote(self, port: _Port) -> bool:
        placement = self._placements.get(port[0])
        return placement is not None and placement.homes[port[1]] is Home.CLUSTER

    def _shard(self, at: int, worker: int) -> int:
        return self.own[at] - len(self._workers) + worker

    def _whole(self, port: _Port) -> list[InputInfo]:
        if self._is_remote(port):
            return [InputInfo(self._shard(port[0], x), port[1]) for x in self._workers]
        return [InputInfo(self.own[port[0]], port[1])]

    def _spread(self, node: Node) -> list[Node]:
        at, gates = node.id, [self.own[x] for x in node.control_input]
        if at not in self._placements:
            found = [self._whole(port) for port in _ports(node)]
            # An output names its alias by position, so further blocks go last.
            inputs = [x[0] for x in found] + [y for x in found for y in x[1:]]
            is_fetching = len(inputs) > len(found) or any(map(self._is_remote, _ports(node)))
            outputs = [
                replace(x, alias_input_port=-1) if is_fetching else x for x in node.output_info
            ]
            return [
                replace(
                    node,
                    id=self.own[at],
                    input_info=inputs,
                    output_info=outputs,
                    control_input=gates,
                )
            ]
        outputs = [replace(x, alias_input_port=-1) for x in node.output_info]
        node = replace(node, output_info=outputs)
        shards = [self._on_worker(node, worker, gates) for worker in self._workers]
        kept = [self._is_remote((at, port)) for port in range(len(node.output_info))]
        driver = Node(
            name=node.name,
            device=node.device,
            id=self.own[at],
            input_info=[InputInfo(x.id, k) for k, y in enumerate(kept) if not y for x in shards],
            output_info=[
                replace(self._part(x), size=0) if y else x
                for x, y in zip(node.output_info, kept, strict=True)
            ],
            control_input=[x.id for x in shards] * all(kept),
            is_final=node.is_final,
            inaccurate=node.inaccurate,
        )
        return [*[self._cutting(node, gates)] * bool(self._cut[at]), *shards, driver]

    def _cutting(self, node: Node, gates: list[int]) -> Node:
        ports = self._cut[node.id]
        return Node(
            name=f"{node.name} (cut)",
            device=node.device,
            id=self._shard(node.id, -1),
            input_info=[x for port in ports for x in self._whole(port)],
            output_info=[
                replace(self._part(self._old[at].output_info[port]), alias_input_port=position)
                for position, (at, port) in enumerate(ports)
                for _ in self._workers
            ],
            control_input=gates,
        )

    def _on_worker(self, node: Node, worker: int, gates: list[int]) -> Node:
        at, placement, inputs = node.id, self._placements[node.id], []
        for port, is_split in zip(_ports(node), self._split[at], strict=True):
            if not is_split:
                inputs += self._whole(port)
            elif self._is_remote(port):
                inputs.append(InputInfo(self._shard(port[0], worker), port[1]))
            else:
                part = self._cut[at].index(port) * len(self._workers) + worker
                inputs.append(InputInfo(self._shard(at, -1), part))
        outputs = [
            self._part(x) if placement.collects or home is Home.CLUSTER else x
            for x, home in zip(node.output_info, placement.homes, strict=True)
        ]
        return replace(
            node,
            name=f"{node.name} (worker {worker})",
            device=worker_device(worker),
            id=self._shard(at, worker),
            input_info=inputs,
            output_info=outputs,
            control_input=gates,
            is_final=False,
        )

    def _part(self, output: OutputInfo) -> OutputInfo:
        size = output.size // len(self._workers) if output.size > 0 else output.size
        return replace(output, size=size, shape=Shape(unknown_rank=True))


def _ports(node: Node) -> list[_Port]:
    return [(x.preceding_node, x.preceding_port) for x in node.input_info]


def one_after_another(nodes: list[Node]) -> list[Execution]:
    """The nodes' executions in sequence. Workers run in parallel, and the driver's next node waits
    for them."""
    clock, waited, executions = 0, 0, []
    for index, node in enumerate(nodes):
        is_here = node.device in (LOCAL_DEVICE, GPU_DEVICE)
        clock += waited * is_here
        executions.append(Execution(index, node.device, clock, node.compute_cost))
        if is_here:
            clock, waited = clock + node.compute_cost, 0
        else:
            waited = node.compute_cost
    return executions
