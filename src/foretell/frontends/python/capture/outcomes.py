"""The nodes of captured loops and branches, and which of their variables a plan needs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from foretell.frontends.arrays.nodes import ABSTRACT, CONTROL, OUTCOME, Control, Node
from foretell.frontends.python.capture.regions import Adopted
from foretell.frontends.python.trace import Trace
from foretell.ir.hops import LITERAL


def outcomes_of(
    trace: Trace, control: Control, inputs: Sequence[Node], changed: Sequence[Adopted]
) -> Iterator[Node]:
    """Adds a control node, updates the changed arrays from its first outcomes, returns the rest."""
    made = Node(CONTROL, tuple(inputs), control)
    made.depth = ABSTRACT
    trace.controls.append(made)
    outcomes = (Node(OUTCOME, (made,), at) for at in range(len(control.regions[-1].results)))
    for adopted, outcome in zip(changed, outcomes, strict=False):
        outcome.typed = adopted.before.node.typed
        adopted.owner._overwrite(adopted.before._replace(node=outcome, limits=None, affine=None))
    return outcomes


class Needed:
    """The nodes that some roots need. A variable that only feeds itself is not among them."""

    def __init__(self, trace: Trace) -> None:
        self._aliases, self._controls = trace.aliases, {*trace.controls}
        self.nodes: set[Node] = set()
        self._variables: set[tuple[Node, int]] = set()
        self._heads = {
            head: (made, at)
            for made in trace.controls
            for at, head in enumerate(_last(made.payload.carried, made))
        }

    def add(self, roots: Iterable[Node]) -> None:
        pending = [*roots]
        while pending:
            if (current := pending.pop()) not in self.nodes:
                self.nodes.add(current)
                pending += self._sources(current)

    def _sources(self, current: Node) -> Sequence[Node]:
        if any(x in self._aliases for x in current.inputs):
            current.inputs = self._named(current.inputs)
        if current in self._heads:
            return self._variable(*self._heads[current])
        if current.op == OUTCOME and current.inputs[0] in self._controls:
            return [current.inputs[0], *self._variable(current.inputs[0], current.payload)]
        if current.op != CONTROL:
            return current.inputs
        regions = [x._replace(results=self._named(x.results)) for x in current.payload.regions]
        control = current.payload = current.payload._replace(regions=tuple(regions))
        if current not in self._controls:
            return [*current.inputs, *[x for region in regions for x in region.results]]
        tests = regions[0].results if control.keyword == "while" else ()
        return [*current.inputs[: {"if": 1, "for": 3, "while": 0}[control.keyword]], *tests]

    def _named(self, nodes: Sequence[Node]) -> tuple[Node, ...]:
        found = [*nodes]
        for at in range(len(found)):
            while found[at] in self._aliases:
                found[at] = self._aliases[found[at]]
        return tuple(found)

    def _variable(self, made: Node, at: int) -> Sequence[Node]:
        self._variables.add((made, at))
        control: Control = made.payload
        if control.keyword == "if":
            return self._named([x.results[at] for x in control.regions])
        return self._named([_last(made.inputs, made)[at], control.regions[-1].results[at]])

    def drop_the_rest(self) -> None:
        """Sets each variable that is not needed to a constant, which the optimizer removes."""
        nothing = Node(LITERAL, (), False)
        for made in self._controls & self.nodes:
            control: Control = made.payload

            def kept(nodes: Sequence[Node], made: Node = made) -> tuple[Node, ...]:
                own = _last(nodes, made)
                wanted = [
                    x if (made, at) in self._variables else nothing for at, x in enumerate(own)
                ]
                return *nodes[: len(nodes) - len(own)], *wanted

            tests = control.regions[: control.keyword == "while"]
            bodies = [x._replace(results=kept(x.results)) for x in control.regions[len(tests) :]]
            made.inputs = made.inputs if control.keyword == "if" else kept(made.inputs)
            made.payload = control._replace(regions=(*tests, *bodies))


def _last(nodes: Sequence[Node], made: Node) -> Sequence[Node]:
    """The last nodes, one for each variable of the control node."""
    return nodes[max(0, len(nodes) - len(made.payload.regions[-1].results)) :]
