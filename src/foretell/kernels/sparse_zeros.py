"""What a sparse CPlan gives at the elements that its driver does not store."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from foretell import catalog
from foretell.kernels.cplan import CONSTANT, CPlan, Layout
from foretell.kernels.sparse_shapes import DRIVER, ENTRIES, is_elementwise
from foretell.ops.matrices.elementwise import DIVISIONS
from foretell.ops.operator import Context
from foretell.ops.values import Value
from foretell.support.lazy import np

_MASKS = {"*": ((0, 1), (1, 0)), **dict.fromkeys(DIVISIONS, ((0, 1),))}
"""The positions of a mask, and of the function of a low-rank product that it hides."""


def mask_position(op: str, zero: Sequence[bool], low_rank: Sequence[bool]) -> int | None:
    """The input whose zeros give zero under the outer template, if there is one."""
    return next((at for at, other in _MASKS.get(op, ()) if zero[at] and low_rank[other]), None)


class Backgrounds:
    """A node's background is the value that it has at all unstored elements alike."""

    def __init__(self, cplan: CPlan, context: Context) -> None:
        self._nodes = nodes = cplan.nodes
        self._kernels = {
            at: catalog.operator(node.op).bind(context)
            for at, node in enumerate(nodes)
            if node.layout is ENTRIES and is_elementwise(node)
        }
        self._low_rank: set[int] = set()
        for at, node in enumerate(nodes):
            computed = node.layout is ENTRIES and node.inputs
            if computed and (at not in self._kernels or self._low_rank.intersection(node.inputs)):
                self._low_rank.add(at)
        # A total can count the unstored elements in afterwards. Everything else needs them to be 0.
        self._any_value: set[int] = set()
        self._zero = {at for at in cplan.outputs if nodes[at].layout is ENTRIES}
        for node in nodes:
            if node.layout is not ENTRIES:
                needs = self._any_value if node.layout is Layout.TOTAL else self._zero
                needs.update(at for at in node.inputs if nodes[at].layout is ENTRIES)

    def of(self, operands: Mapping[int, Value]) -> dict[int, float] | None:
        """The background of each node, or None if visiting the stored entries is not enough. In
        `operands`, numbers are floats and vectors are arrays."""
        known = {DRIVER: 0.0}
        with np.errstate(all="ignore"):
            for at in self._kernels:
                if (background := self._of_node(at, known, operands)) is not None:
                    known[at] = background
        enough = all(known.get(at) == 0 for at in self._zero) and self._any_value.issubset(known)
        return known if enough else None

    def masks(self, known: Mapping[int, float]) -> tuple[tuple[int, int], ...]:
        """Each node that has a computed mask, and the mask's position. Such a mask may be zero at
        an entry, and must hide the product there just as it would if it had been stored."""
        found = ((at, self._mask_position(at, known)) for at in self._kernels)
        return tuple(
            (at, x) for at, x in found if x is not None and self._nodes[at].inputs[x] != DRIVER
        )

    def _mask_position(self, at: int, known: Mapping[int, float]) -> int | None:
        op, inputs = self._nodes[at].op, self._nodes[at].inputs
        zero = [known.get(source) == 0 for source in inputs]
        return mask_position(op, zero, [source in self._low_rank for source in inputs])

    def _of_node(
        self, at: int, known: Mapping[int, float], operands: Mapping[int, Value]
    ) -> float | None:
        node = self._nodes[at]
        if self._mask_position(at, known) is not None:
            return 0.0
        values: list[Value] = []
        for source in node.inputs:
            if self._nodes[source].op == CONSTANT:
                values.append(self._nodes[source].value)
            elif self._nodes[source].layout is not ENTRIES:
                values.append(operands[source])
            elif source in known:
                values.append(np.full((1, 1), known[source]))
            else:
                return None
        if not any(self._nodes[source].layout is ENTRIES for source in node.inputs):
            return None  # a row vector with a column vector: as large as the dense matrix
        elements = self._kernels[at](*values)
        first: float = elements.item(0)
        return first if elements.size == 1 or (elements == first).all() else None
