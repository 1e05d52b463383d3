"""Breaks a sparse CPlan into steps, and gathers these into loops over one block of rows.

Whatever has one value for each entry is computed in full vectors, across the ends of rows. Only
the steps that need to know the row of an entry loop over rows.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from foretell.kernels.cplan import INPUT, CNode, CPlan, Layout
from foretell.kernels.sparse_shapes import COLUMNS, DRIVER, ENTRIES, ROWS, is_elementwise


class Action(Enum):
    GIVEN = "given"
    """An operand or a constant."""
    ELEMENTWISE = "elementwise"
    COPY = "copy"
    MASK = "mask"
    """The second input, but zero wherever the first is."""
    PICK = "pick"
    """For each entry, the element of a vector at its column."""
    TOTAL = "total"
    SPREAD = "spread"
    """For each entry, the element of a vector at its row."""
    ROW_SUMS = "row sums"
    COLUMN_SUMS = "column sums"
    SAMPLE = "sample"
    """`U %*% t(V)` at the entries."""
    GATHER = "gather"
    """`S %*% V`, where `V` has several columns."""
    SCATTER = "scatter"
    """`t(S) %*% U`."""


MAPPED = frozenset({Action.ELEMENTWISE, Action.COPY, Action.MASK, Action.PICK, Action.TOTAL})
"""These can share a loop over entries, or over the elements of rows."""


class NodeAction(NamedTuple):
    action: Action
    node: CNode
    """Its inputs are positions of steps. In a product, the entries come first."""


class Schedule(NamedTuple):
    steps: tuple[NodeAction, ...]
    loops: tuple[tuple[int, ...], ...]
    """Each is several MAPPED steps, or one of another kind."""
    operands: tuple[int, ...]
    outputs: tuple[int, ...]
    scratch: tuple[int, ...]
    """The other steps whose values pass from one loop to another."""

    @property
    def widest(self) -> int:
        return max(step.node.width for step in self.steps)


def schedule_of(cplan: CPlan, masks: Mapping[int, int]) -> Schedule:
    """`masks` gives, for some nodes, the position of an input whose zeros give zero."""
    lowering = _Lowering()
    placed: list[int] = []
    for at, node in enumerate(cplan.nodes):
        renumbered = node._replace(inputs=tuple(placed[source] for source in node.inputs))
        placed.append(lowering.add_node(renumbered))
        if at in masks:
            inputs = (renumbered.inputs[masks[at]], placed[-1])
            placed[-1] = lowering.add(Action.MASK, CNode("", ENTRIES), inputs)
        if at in cplan.outputs:
            lowering.outputs.add(placed[-1])
    steps = tuple(lowering.steps)
    loops = _loops(steps)
    read = {x for loop in loops for at in loop for x in steps[at].node.inputs if x not in loop}
    return Schedule(
        steps,
        loops,
        operands=tuple(at for at, step in enumerate(steps) if step.node.op == INPUT),
        outputs=tuple(placed[at] for at in cplan.outputs),
        scratch=tuple(sorted(x for x in read - lowering.outputs if steps[x].node.inputs)),
    )


class _Lowering:
    def __init__(self) -> None:
        self.steps: list[NodeAction] = []
        self.outputs: set[int] = set()
        self._helpers: dict[int, int] = {}

    def add_node(self, node: CNode) -> int:
        if not node.inputs:
            return self.add(Action.GIVEN, node, ())
        if node.layout is Layout.TOTAL:
            return self.add(Action.TOTAL, node, node.inputs)
        if is_elementwise(node):
            inputs = map(self._at_entries, node.inputs) if node.layout is ENTRIES else node.inputs
            return self.add(Action.ELEMENTWISE, node, tuple(inputs))
        if node.layout is ENTRIES:
            if self._node(node.inputs[0]).width > 1:
                return self.add(Action.SAMPLE, node, node.inputs)
            factors = tuple(map(self._at_entries, node.inputs))
            return self.add(Action.ELEMENTWISE, node._replace(op="*"), factors)
        first, *others = sorted(node.inputs, key=lambda at: self._node(at).layout is not ENTRIES)
        if others and node.layout is ROWS and node.width == 1:
            return self.add(Action.ROW_SUMS, node, (self._terms(first, *others),))
        if others:
            action = Action.GATHER if node.layout is ROWS else Action.SCATTER
            return self.add(action, node, (first, *others))
        if node.layout is COLUMNS:
            return self.add(Action.COLUMN_SUMS, node, (first,))
        # Row sums read whole vectors, which only scratch has the room for.
        if first in self.outputs or not self._node(first).inputs:
            first = self._helper(Action.COPY, first)
        return self.add(Action.ROW_SUMS, node, (first,))

    def _terms(self, entries: int, vector: int) -> int:
        """The terms of `S %*% v`. One loop across rows keeps many random reads in flight."""
        terms = self.add(
            Action.ELEMENTWISE, CNode("*", ENTRIES), (entries, self._at_entries(vector))
        )
        if entries == DRIVER:
            return terms
        return self.add(Action.MASK, CNode("", ENTRIES), (entries, terms))

    def _node(self, at: int) -> CNode:
        return self.steps[at].node

    def add(self, action: Action, node: CNode, inputs: tuple[int, ...]) -> int:
        self.steps.append(NodeAction(action, node._replace(inputs=inputs)))
        return len(self.steps) - 1

    def _helper(self, action: Action, source: int) -> int:
        if source not in self._helpers:
            self._helpers[source] = self.add(action, CNode("", ENTRIES), (source,))
        return self._helpers[source]

    def _at_entries(self, at: int) -> int:
        action = {ROWS: Action.SPREAD, COLUMNS: Action.PICK}.get(self._node(at).layout)
        return at if action is None else self._helper(action, at)


def mapped_over(steps: tuple[NodeAction, ...], at: int) -> CNode:
    """The node whose layout and width say which elements a MAPPED step visits."""
    action, node = steps[at]
    return steps[node.inputs[0]].node if action is Action.TOTAL else node


def _loops(steps: tuple[NodeAction, ...]) -> tuple[tuple[int, ...], ...]:
    def kind(at: int) -> object:
        node = mapped_over(steps, at)
        return (node.layout, node.width) if steps[at].action in MAPPED else at

    computed = [at for at, step in enumerate(steps) if step.node.inputs]
    turn = dict.fromkeys(computed, 0)
    readers: defaultdict[int, list[int]] = defaultdict(list)
    for at in computed:
        for source in filter(turn.__contains__, steps[at].node.inputs):
            readers[source].append(at)
            turn[at] = max(turn[at], turn[source] + (kind(source) != kind(at)))
    # A step waits for its first reader, which may save storing its value.
    for at in reversed(computed):
        turn[at] = min((turn[x] - (kind(x) != kind(at)) for x in readers[at]), default=turn[at])

    loops: defaultdict[object, list[int]] = defaultdict(list)
    for at in sorted(computed, key=turn.__getitem__):
        loops[turn[at], kind(at)].append(at)
    return tuple(map(tuple, loops.values()))
