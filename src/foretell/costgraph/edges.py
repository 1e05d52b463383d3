"""The edges of a cost graph, with ids resolved inside partitions to indexes of nodes."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from foretell.costgraph.model import Node
from foretell.errors import ScriptError

_NUMBERED = re.compile(r"(.*(?:/_|_S|_G))([0-9]{1,18})", re.DOTALL)
_REPEATED = -1


@dataclass(slots=True)
class Edge:
    """An edge between two nodes, by their indexes. A transfer joins a Send to its Recv."""

    source: int
    target: int
    port: int  # the source's output; -1 on a control edge and 0 on a transfer
    kind: Literal["data", "control", "transfer"]
    is_back: bool = False
    bytes: int = 0


def partitions_of(nodes: Sequence[Node]) -> list[range]:
    starts = [index for index, node in enumerate(nodes) if not index or node.name == "_SOURCE"]
    return list(map(range, starts, [*starts[1:], len(nodes)]))


def listed_edges(nodes: Sequence[Node], partition: range) -> list[Edge]:
    """Each node's data edges in port order, and then its control edges."""
    indexes: dict[int, int] = {}
    for index in partition:
        indexes[nodes[index].id] = _REPEATED if nodes[index].id in indexes else index

    def resolved(node: Node, wanted: int, role: str) -> int:
        found = indexes.get(wanted)
        if found is not None and found != _REPEATED:
            return found
        owners = [repr(nodes[x].name) for x in partition if nodes[x].id == wanted]
        cause = f"both {owners[0]} and {owners[1]} have" if owners else "no node has"
        where = " in its partition" * (len(partition) < len(nodes))
        raise ScriptError(
            f"node {node.name!r} has {'an ambiguous' if owners else 'a dangling'} edge: "
            f"its {role} names id {wanted}, which {cause}{where}"
        )

    edges = []
    for index in partition:
        node = nodes[index]
        for entry in node.input_info:
            source, port = resolved(node, entry.preceding_node, "input"), entry.preceding_port
            # A producer that lists no outputs at all says nothing about its ports.
            if port < 0 or 0 < len(nodes[source].output_info) <= port:
                raise ScriptError(
                    f"node {node.name!r} has a dangling edge: it reads port {port} of "
                    f"{nodes[source].name!r}, which has no such output"
                )
            edges.append(Edge(source, index, port, "data"))
        for wanted in node.control_input:
            edges.append(Edge(resolved(node, wanted, "control input"), index, -1, "control"))
    return edges


def transfers_by_name(nodes: Sequence[Node], partitions: Sequence[range]) -> list[tuple[int, int]]:
    """Pairs by TensorFlow's naming, in which Send `P/_4` feeds Recv `P/_5` in another partition."""
    if len(partitions) < 2:
        return []
    receivers: defaultdict[str, list[tuple[int, range]]] = defaultdict(list)
    senders = []
    for partition in partitions:
        for index in partition:
            node = nodes[index]
            if not node.input_info:
                receivers[node.name].append((index, partition))
            if node.is_final and (match := _NUMBERED.fullmatch(node.name)):
                senders.append((index, f"{match[1]}{int(match[2]) + 1}"))
    return [
        (send, receive)
        for send, name in senders
        for receive, partition in receivers.get(name, ())
        if send not in partition
    ]
