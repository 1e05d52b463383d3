"""A whole cost graph, with the methods that read and write its files."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

from google.protobuf import json_format, text_format

from foretell.costgraph.messages import load_message, to_message
from foretell.costgraph.model import GraphFields
from foretell.costgraph.reading import Run, chosen_run, parsed_run
from foretell.errors import UsageError
from foretell.support.replacing import write_atomically

FORMATS = ("pb", "pbtxt", "pbjson")
_BY_SUFFIX = dict.fromkeys([".pbtxt", ".txtpb", ".textproto", ".txt"], "pbtxt")
_BY_SUFFIX |= dict.fromkeys([".json", ".pbjson"], "pbjson")


class CostGraph(GraphFields):
    __slots__ = ()

    @staticmethod
    def read(path: str | os.PathLike[str], tag: str | None = None) -> CostGraph:
        """Reads only the graph. `foretell.costgraph.read` also gives what else is recorded."""
        return graph_of(chosen_run(path, tag))

    @staticmethod
    def parse(data: bytes | str) -> CostGraph:
        """Like `read`, but from a file's contents."""
        return graph_of(parsed_run(data))

    def write(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """Writes "pb", "pbtxt" or "pbjson": by default what the suffix suggests, or else binary."""
        write(self, path, format)

    def to_bytes(self, format: str = "pb") -> bytes:
        return encode(self, format)

    def to_text(self) -> str:
        return self.to_bytes("pbtxt").decode()

    def to_json(self) -> str:
        return self.to_bytes("pbjson").decode()


@dataclass(slots=True)
class Execution:
    """One run of `graph.nodes[node]`. A node in a loop has one for each iteration."""

    node: int
    device: str
    start_us: int
    duration_us: int
    thread: int = 0


@dataclass(slots=True)
class Recording:
    """A graph, with what its container adds. Nodes are named by their index in `graph.nodes`."""

    graph: CostGraph
    message: str = "CostGraphDef"  # the outermost one: or "RunMetadata", or "Event records"
    tag: str | None = None
    ops: dict[int, str] = field(default_factory=dict)  # op types, where known
    executions: list[Execution] = field(default_factory=list)
    transfers: list[tuple[int, int]] | None = None  # (Send, Recv); None if the file does not say
    file: str = ""
    is_traced: bool = False  # the file has no cost graph, so this one was built from step_stats


def graph_of(run: Run) -> CostGraph:
    graph = CostGraph()
    load_message(graph, run.message if run.is_bare else run.message.cost_graph)
    return graph


def encode(graph: GraphFields, format: str) -> bytes:
    if format not in FORMATS:
        raise UsageError(f"the format of a cost graph is one of {', '.join(FORMATS)}, not {format}")
    message = to_message(graph)
    if format == "pb":
        return bytes(message.SerializeToString())
    if format == "pbtxt":
        return text_format.MessageToString(message, as_utf8=True).encode()
    return (json_format.MessageToJson(message) + "\n").encode()


def write(graph: GraphFields, path: str | os.PathLike[str], format: str | None = None) -> None:
    write_atomically(path, encode(graph, format or _BY_SUFFIX.get(Path(path).suffix.lower(), "pb")))
