"""A trace with its patches applied: one item for each distinct operation."""

from __future__ import annotations

from collections.abc import Iterable

from foretell import catalog
from foretell.ir.hops import LITERAL
from foretell.ir.info import Scalar
from foretell.lineage.patches import ARRAY, ITEM, READ, VALUE, Node
from foretell.lineage.trace import Output, Trace

_UNCHANGED_BY_DECLARATION = ("matrix", "frame", "list", "value")


class Items:
    """Items by number, each after its inputs. Equal histories get one number."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        """Each item's node. A node's own `inputs` refer to its patch, and mean nothing here."""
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

    def adopt(self, other: Items, number: int, numbers: dict[int, int] | None = None) -> int:
        """Copies an item of `other`, and returns its number here. `numbers` maps its ancestors'."""
        if other is self:
            return number
        numbers = {} if numbers is None else numbers
        for old in other.ancestry([number]):
            node, inputs = other.nodes[old], other.inputs[old]
            is_literal = node.op == LITERAL
            numbers[old] = (
                self._literal(node.value)
                if is_literal
                else self.operation(node, tuple(numbers[x] for x in inputs))
            )
        return numbers[number]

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
