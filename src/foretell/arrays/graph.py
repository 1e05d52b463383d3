"""The nodes that some results need, and their structure as a key for a cache of plans."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from foretell.arrays.nodes import CONTROL, NUMBER, PARAMETER, Control, Node
from foretell.ir.hops import LITERAL
from foretell.ir.info import ELEMENT_OF, Info, Kind, matrix_info
from foretell.ops.values import Value, is_scalar, is_sparse


class Graph:
    """A snapshot, as another thread may give a node its value and drop its inputs."""

    def __init__(self, roots: Sequence[Node]) -> None:
        self.roots = roots
        self.order: list[Node] = []
        """Each node once, after those that it needs, the bodies of loops included."""
        self.inputs: dict[Node, tuple[Node, ...]] = {}
        self.values: dict[Node, Value] = {}
        """Of the leaves that have one. One matrix is one leaf, however often it was wrapped."""
        self.aliases: dict[Node, Node] = {}
        self.numbers: list[Node] = []
        self.parameters: list[Node] = []
        self._positions: dict[Node, int] = {}
        self._by_memory: dict[object, Node] = {}
        self._structure: list[object] = []
        for root in roots:
            self._walk(root)

    def key(self) -> object:
        return tuple(self._structure), tuple([self._positions[root] for root in self.roots])

    def needs(self, node: Node) -> tuple[Node, ...]:
        inputs = self.inputs.get(node, ())
        if node.op != CONTROL:
            return inputs
        control: Control = node.payload
        return (*inputs, *control.carried, *[x for body in control.regions for x in body.results])

    def _walk(self, root: Node) -> None:
        pending = [root]
        while pending:
            node = pending[-1]
            if node in self._positions:
                pending.pop()
            elif node in self.inputs:
                self._place(pending.pop())
            else:
                inputs = node.inputs
                if (value := node.value) is not None:
                    self._leaf(pending.pop(), value)
                else:
                    self.inputs[node] = inputs
                    pending += reversed(self.needs(node))

    def _leaf(self, node: Node, value: Value) -> None:
        first = self._by_memory.setdefault(_memory_of(value) or node, node)
        if first is not node:
            self.aliases[node], self._positions[node] = first, self._positions[first]
            return
        self.values[node] = value
        self._add(node, size_key(value))

    def _place(self, node: Node) -> None:
        detail: object = node.payload
        if node.op == NUMBER:
            self.numbers.append(node)
            detail = type(detail)
        elif node.op == LITERAL:
            detail = repr(detail)  # which tells 1 from 1.0 and True
        elif node.op == PARAMETER:
            self.parameters.append(node)
            detail = node.payload.info
        elif node.op == CONTROL:
            detail = node.payload.keyword, len(node.payload.carried)
        needed = tuple([self._positions[x] for x in self.needs(node)])
        self._add(node, (node.op, detail, needed, node.site and (id(node.site[0]), node.site[1])))

    def _add(self, node: Node, structure: object) -> None:
        self._positions[node] = len(self.order)
        self.order.append(node)
        self._structure.append(structure)


def _memory_of(value: Any) -> object:
    if is_scalar(value):
        return None
    parts = (value.data, value.indices, value.indptr) if is_sparse(value) else (value,)
    return value.shape, *[x.__array_interface__["data"][0] for x in parts]


def size_key(value: Value) -> object:
    """Values with the same key can share a plan."""
    if is_scalar(value):
        return type(value)
    return (value.shape, int(value.nnz).bit_length()) if is_sparse(value) else value.shape


def general_info(value: Value) -> Info:
    """What holds of all values with that key."""
    if is_scalar(value):
        return Info(Kind.SCALAR, ELEMENT_OF[type(value)])
    rows, cols = map(int, value.shape)
    if not is_sparse(value):
        return matrix_info(rows, cols)
    return matrix_info(rows, cols, density=value.nnz / max(1, rows * cols), sparse=True)
