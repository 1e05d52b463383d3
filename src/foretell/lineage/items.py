"""A trace with its patches applied: one item for each distinct operation."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

from foretell import catalog
from foretell.ir.hops import LITERAL
from foretell.ir.info import Scalar
from foretell.lineage import files
from foretell.lineage.patches import ARRAY, ITEM, READ, VALUE, Node, Patch
from foretell.lineage.trace import Output, Step, Trace

_UNCHANGED_BY_DECLARATION = ("matrix", "frame", "list", "value")


class Items:
    """Items by number, each after its inputs. Equal histories get one number."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        """Their own `inputs` refer to a patch, and mean nothing here."""
        self.inputs: list[tuple[int, ...]] = []
        self._numbers: dict[object, int] = {}

    def add(self, trace: Trace) -> int:
        outputs: list[list[int]] = []
        for patch, arguments in trace.steps:
            made: list[int] = []
            for node in patch.nodes:
                if node.op in (ITEM, VALUE):
                    given = arguments[int(node.value or 0)]
                    if isinstance(given, Output):
                        made.append(outputs[given.step][given.position])
                    else:
                        made.append(self._literal(given))
                elif node.op == LITERAL:
                    made.append(self._literal(node.value))
                else:
                    made.append(self.operation(node, tuple([made[at] for at in node.inputs])))
            outputs.append([made[at] for at in patch.outputs])
        return outputs[trace.result.step][trace.result.position]

    def adopt(self, item: LineageItem, numbers: dict[int, int] | None = None) -> int:
        """It notes in `numbers` what the item's ancestors are called here."""
        if item._items is self:
            return item._number
        numbers = {} if numbers is None else numbers
        for old in item._items.ancestry([item._number]):
            node, inputs = item._items.nodes[old], item._items.inputs[old]
            is_literal = node.op == LITERAL
            numbers[old] = (
                self._literal(node.value)
                if is_literal
                else self.operation(node, tuple(numbers[x] for x in inputs))
            )
        return numbers[item._number]

    def _literal(self, value: Scalar | None) -> int:
        number = self._numbers.get(key := repr(value))
        return self._new(key, Node(LITERAL, value=value), ()) if number is None else number

    def operation(self, node: Node, inputs: tuple[int, ...]) -> int:
        if (
            node.op == "<declared>"
            and len(inputs) > 1
            and self.nodes[inputs[1]].value in _UNCHANGED_BY_DECLARATION
        ):
            return inputs[0]
        number = self._numbers.get(key := (node.op, inputs))
        return self._new(key, node, inputs) if number is None else number

    def _new(self, key: object, node: Node, inputs: tuple[int, ...]) -> int:
        self._numbers[key] = len(self.nodes)
        self.nodes.append(node)
        self.inputs.append(inputs)
        return len(self.nodes) - 1

    def ancestry(self, roots: Iterable[int]) -> list[int]:
        """The roots and all that they come from, in order."""
        needed = bytearray(len(self.nodes))
        for root in roots:
            needed[root] = True
        for number in reversed(range(len(needed))):
            for source in self.inputs[number] if needed[number] else ():
                needed[source] = True
        return [number for number, is_needed in enumerate(needed) if is_needed]

    def source_of(self, number: int) -> tuple[str, str] | None:
        """For a file or an array that the program was given: its name and its fingerprint."""
        inputs = self.inputs[number]
        if self.nodes[number].op not in (READ, ARRAY) or not inputs:
            return None
        return str(self.nodes[inputs[0]].value), str(self.nodes[inputs[-1]].value)


def opcode_of(op: str) -> str:
    """SystemDS's name, where there is one."""
    operator = catalog.find_operator(op)
    return operator.shown_as[1] if operator and operator.shown_as else op.strip("<>")


class LineageItem:
    """How one value was computed. Two are equal if their operators, literals and inputs are."""

    def __init__(self, items: Items, number: int, trace: Trace | None = None) -> None:
        self._items = items
        self._number = number
        self._trace = trace
        self._arrays: Mapping[str, Any] = {}
        """Those that it starts from, where they are at hand."""

    @staticmethod
    def _of(trace: Trace) -> LineageItem:
        items = Items()
        return LineageItem(items, items.add(trace), trace)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> LineageItem:
        """From a `.lineage` file, or from the one beside a result."""
        return LineageItem._of(files.load(os.fspath(path)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """As a `.lineage` file."""
        files.save(os.fspath(path), self._trace or self._as_trace())

    def _as_trace(self) -> Trace:
        order = self._items.ancestry([self._number])
        places = {number: at for at, number in enumerate(order)}
        nodes = [
            self._items.nodes[x]._replace(inputs=tuple(places[y] for y in self._items.inputs[x]))
            for x in order
        ]
        return Trace([Step(Patch(nodes, [len(nodes) - 1]), ())], Output(0, 0))

    @property
    def opcode(self) -> str:
        """The operator; "literal" for a scalar, "read" for a file and "array" for an input."""
        return opcode_of(self._items.nodes[self._number].op)

    @property
    def inputs(self) -> tuple[LineageItem, ...]:
        """The operands in order. One that was left out is a literal None."""
        operands = tuple(LineageItem(self._items, x) for x in self._items.inputs[self._number])
        for operand in operands:
            operand._arrays = self._arrays
        return operands

    @property
    def value(self) -> Scalar | None:
        """Of a literal."""
        return self._items.nodes[self._number].value

    @property
    def fingerprint(self) -> str | None:
        """Of the contents of a file or an array."""
        source = self._items.source_of(self._number)
        return source and source[1]

    @property
    def place(self) -> tuple[str, int] | None:
        """The file and the line that first computed it."""
        node = self._items.nodes[self._number]
        return (node.file, node.line) if node.line else None

    def to_dml(self) -> str:
        """As a script with no loops or branches."""
        from foretell.lineage.as_dml import dml_text

        return dml_text(self._items, self._number)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LineageItem):
            return NotImplemented
        both = Items()
        return both.adopt(self) == both.adopt(other)

    __hash__ = None  # type: ignore[assignment]

    def __str__(self) -> str:
        from foretell.lineage.printing import item_lines

        return "\n".join(item_lines(self._items, [self._number]))

    def __repr__(self) -> str:
        return f"<LineageItem {self.opcode}>"
