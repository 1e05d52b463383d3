"""The history of one value, as users hold it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from foretell.ir.info import Scalar
from foretell.lineage import files
from foretell.lineage.as_dml import dml_text
from foretell.lineage.items import Items, opcode_of
from foretell.lineage.patches import Patch
from foretell.lineage.printing import item_lines
from foretell.lineage.trace import Application, Output, Trace


class LineageItem:
    """How one value was computed. Two are equal if their operators, literals and inputs are."""

    def __init__(self, items: Items, number: int, trace: Trace | None = None) -> None:
        self._items = items
        self._number = number
        self._trace = trace
        self._arrays: Mapping[str, Any] = {}
        """The input arrays that it starts from, if they are available."""

    @staticmethod
    def _of(trace: Trace) -> LineageItem:
        items = Items()
        return LineageItem(items, items.add(trace), trace)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> LineageItem:
        """Loads a `.lineage` file, or the one beside a result."""
        return LineageItem._of(files.load(os.fspath(path)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Saves the history as a `.lineage` file."""
        files.save(os.fspath(path), files.Records.of(self._trace or self._as_trace()))

    def _as_trace(self) -> Trace:
        order = self._items.ancestry([self._number])
        places = {number: at for at, number in enumerate(order)}
        nodes = [
            self._items.nodes[x]._replace(inputs=tuple(places[y] for y in self._items.inputs[x]))
            for x in order
        ]
        return Trace([Application(Patch(nodes, [len(nodes) - 1]), ())], Output(0, 0))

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
        """A literal's value."""
        return self._items.nodes[self._number].value

    @property
    def fingerprint(self) -> str | None:
        """The digest of a file's or an input array's contents."""
        source = self._items.source_of(self._number)
        return source and source[1]

    @property
    def place(self) -> tuple[str, int] | None:
        """The file and the line that first computed it."""
        node = self._items.nodes[self._number]
        return (node.file, node.line) if node.line else None

    def to_dml(self) -> str:
        """The history as a DML script with no loops or branches."""
        return dml_text(self._items, self._number)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LineageItem):
            return NotImplemented
        both = Items()
        return both.adopt(self._items, self._number) == both.adopt(other._items, other._number)

    __hash__ = None  # type: ignore[assignment]

    def __str__(self) -> str:
        return "\n".join(item_lines(self._items, [self._number]))

    def __repr__(self) -> str:
        return f"<LineageItem {self.opcode}>"
