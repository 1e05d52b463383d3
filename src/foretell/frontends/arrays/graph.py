"""The nodes that some results need, and their structure as a key for a cache of plans."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from foretell.frontends.arrays.nodes import CONTROL, DATA, NUMBER, PARAMETER, Control, Node
from foretell.frontends.arrays.operands import Watch
from foretell.ir.hops import LITERAL
from foretell.ir.info import ELEMENT_TYPE_OF, Info, Kind, matrix_info
from foretell.ops.values import (
    ArrayValue,
    Elsewhere,
    Value,
    describe,
    is_array,
    is_scalar,
    is_sparse,
)

_CONSTANTS = frozenset((LITERAL, NUMBER))


class Graph:
    """A snapshot of the nodes, as another thread may give one its value and drop its inputs."""

    def __init__(self, roots: Sequence[Node], *, rereads: bool = False) -> None:
        """With `rereads`, a file counts as unread, so that a trace can name it."""
        self.roots = roots
        self._rereads = rereads
        self.order: list[Node] = []
        """Each node once, after those that it needs, including the bodies of loops."""
        self.inputs: dict[Node, tuple[Node, ...]] = {}
        self.values: dict[Node, Value] = {}
        """The values of the leaves. One matrix is one leaf, however often it was wrapped."""
        self.aliases: dict[Node, Node] = {}
        self.is_federated = False
        self.numbers: list[Node] = []
        self.parameters: list[Node] = []
        self.watches: list[Watch] = []
        self.has_computed_nodes = False
        """Some operator in the graph has been part of an earlier computation."""
        self._positions: dict[Node, int] = {}
        self._by_memory: dict[object, Node] = {}
        self._structure: list[object] = []
        self._walk()

    def key(self) -> object:
        return tuple(self._structure), tuple(map(self._positions.__getitem__, self.roots))

    def is_converted(self, node: Node) -> bool:
        """Whether a node gives a scalar or matrix in place of its array. For a kept node, that
        depends on the value that its plan gave, which may be a sparse matrix."""
        if node in self.values:
            return node.typed is not None and not is_array(self.values[node])
        return node.is_converted

    def require_unchanged_operands(self) -> None:
        for watch in self.watches:
            watch.require_unchanged()

    def needs(self, node: Node) -> tuple[Node, ...]:
        inputs = self.inputs.get(node, ())
        if node.op != CONTROL or node not in self.inputs:
            return inputs
        control: Control = node.payload
        return (*inputs, *control.carried, *[x for body in control.regions for x in body.results])

    def _walk(self) -> None:
        """Sorts the nodes and builds the key, in one function as this runs at every `compute`."""
        order, positions, structure = self.order, self._positions, self._structure
        pending: list[Node | tuple[Node, tuple[Node, ...]]] = [*reversed(self.roots)]
        while pending:
            node = pending.pop()
            form: object
            if isinstance(node, tuple):  # its inputs are all in `order`
                node, needed = node
                called_at = node.called_at
                detail = node.payload if node.payload is None else self._detail(node)
                operands = tuple(map(positions.__getitem__, needed))
                form = node.op, detail, operands, called_at and (id(called_at[0]), called_at[1])
                self.has_computed_nodes |= node.was_computed
            elif node in positions:
                continue
            else:
                inputs, op = node.inputs, node.op
                if (value := node.value) is not None and not (op == "read" and self._rereads):
                    if self._is_alias(node, value):
                        continue
                    self.values[node], form = value, (size_key(value), node.typed)
                    self.has_computed_nodes |= node.was_computed and node.called_at is not None
                elif op in _CONSTANTS:
                    self.inputs[node] = ()
                    if op == NUMBER:
                        self.numbers.append(node)
                        form = type(node.payload), node.typed
                    else:
                        form = repr(node.payload)  # which tells 1 from 1.0 and True
                else:
                    self.inputs[node] = inputs
                    needed = self.needs(node) if op == CONTROL else inputs
                    pending.append((node, needed))
                    pending += needed[::-1]
                    continue
            positions[node] = len(order)
            order.append(node)
            structure.append(form)

    def _detail(self, node: Node) -> object:
        if node.op == PARAMETER:
            self.parameters.append(node)
            return node.payload.info, node.typed
        if node.op == CONTROL:
            return node.payload.keyword, len(node.payload.carried)
        if type(node.payload) is Watch:
            self.watches.append(node.payload)
            return node.typed
        return node.payload

    def _is_alias(self, node: Node, value: Value) -> bool:
        if is_scalar(value):
            return False
        if isinstance(value, Elsewhere):
            self.is_federated = True
            return False
        if node.op == DATA and node.payload:
            self.watches.append(node.payload)
        key = size_key(value) if is_array(value) else value.shape, node.typed, _owner_of(value)
        first = self._by_memory.setdefault(key, node)
        if first is not node and (addresses := _addresses(value)) != _addresses(self.values[first]):
            first = self._by_memory.setdefault((key, *addresses), node)
        if first is not node:
            self.aliases[node], self._positions[node] = first, self._positions[first]
        return first is not node


def _owner_of(matrix: Any) -> int:
    """The id of the object that owns the memory, which is much quicker to find than an address."""
    elements = _parts(matrix)[0]
    return id(elements if elements.base is None else elements.base)


def _parts(value: Value) -> tuple[Any, ...]:
    if is_sparse(value):
        return value.data, value.indices, value.indptr
    return (value.array if is_array(value) else value,)


def _addresses(value: Value) -> list[object]:
    return [(x.__array_interface__["data"][0], x.strides) for x in _parts(value)]


def size_key(value: Value) -> object:
    """Values with the same key can share a plan."""
    if is_scalar(value):
        return type(value)
    if isinstance(value, Elsewhere):
        return value.info
    if is_array(value):
        return value.shape, value.dtype, value.array.flags.c_contiguous
    return (value.shape, int(value.nnz).bit_length()) if is_sparse(value) else value.shape


def general_info(value: Value) -> Info:
    """The info that holds for all values with the same `size_key`."""
    if is_scalar(value):
        return Info(Kind.SCALAR, ELEMENT_TYPE_OF[type(value)])
    if isinstance(value, Elsewhere | ArrayValue):
        return describe(value)
    rows, cols = map(int, value.shape)
    if not is_sparse(value):
        return matrix_info(rows, cols)
    return matrix_info(rows, cols, density=value.nnz / max(1, rows * cols), sparse=True)
