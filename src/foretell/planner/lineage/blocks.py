"""Adds the steps that record lineage to one basic block."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from foretell.ir.blocks import BasicBlock, Statement
from foretell.ir.hops import LITERAL, VARIABLE, Hop, literal
from foretell.ir.info import Scalar
from foretell.ir.spans import Origin, Span
from foretell.lineage.patches import ITEM, READ, VALUE, Node, Patch, registered
from foretell.planner.lineage.taint import traced_hops

QUESTIONS = {"lineage": "<lineage text>", "<lineage>": "<lineage data>"}
_EVALS = {"<eval>": True, "<evalList>": False}
"""Whether each gives only the first result."""


def item_of(variable: str) -> str:
    return f"_item_{variable}"


def operation(op: str, span: Span, *operands: Hop | Scalar | None) -> Hop:
    inputs = tuple(x if isinstance(x, Hop) else literal(x, span) for x in operands)
    return Hop(op, inputs, Origin(span))


def variable(name: str, span: Span) -> Hop:
    return Hop(VARIABLE, (), Origin(span), payload=name)


class BlockInstrumenter:
    def __init__(
        self, block: BasicBlock, variables: Collection[str], patches: list[Patch], saves: bool
    ) -> None:
        """New patches are added to `patches`. With `saves`, each `write` also saves a trace."""
        self._block = block
        self._variables = variables
        self._patches = patches
        self._saves = saves
        self._traced = traced_hops(block, variables)
        self._names = {hop: name for name, hop in reversed(block.statements) if name}
        self._new: dict[Hop, Hop] = {}
        self._items: dict[Hop, Hop] = {}
        """The hops that give the items of variables, and of the results of `eval`."""
        self._before: dict[Hop, Hop] = {}
        """An effect that must come just ahead of a statement's."""

    def block(self) -> BasicBlock:
        block, statements = self._block, []
        for hop in block.hops:
            self._new[hop] = self._replacement(hop)
        saved: set[Hop] = set()  # a call may stand as a statement twice, and still runs once
        for target, hop in block.statements:
            if target is None and hop in self._before:
                statements.append(Statement(None, self._before[hop]))
            if target is not None or hop.op not in _EVALS:
                statements.append(Statement(target, self._new[hop]))
            if hop.op == "write" and self._saves and hop not in saved:
                saved.add(hop)
                (item,) = self._step(hop.inputs[:1], hop.span)
                save = operation("<lineage save>", hop.span, self._new[hop.inputs[1]], item)
                statements.append(Statement(None, save))
        outputs = {
            x: hop
            for x, hop in block.assigned.items()
            if x in self._variables and x not in block.dead
        }
        items = self._step(list(outputs.values()), block.span)
        statements += [Statement(item_of(x), item) for x, item in zip(outputs, items, strict=True)]
        return block.replace(statements=tuple(statements))

    def _replacement(self, hop: Hop) -> Hop:
        span, inputs = hop.span, tuple(self._new[x] for x in hop.inputs)
        if hop.op == VARIABLE and hop in self._traced:
            self._items[hop] = variable(item_of(hop.payload), span)
        elif hop.op == READ:
            self._before[hop] = operation("<lineage of file>", span, inputs[0])
        elif hop.op in QUESTIONS:
            return operation(QUESTIONS[hop.op], span, *self._step(hop.inputs, span))
        elif hop.op in _EVALS:
            (item,) = self._step(hop.inputs[1:2], span)
            call = self._before[hop] = operation(
                "<traced eval>", span, *inputs, item, _EVALS[hop.op]
            )
            self._items[hop] = operation("<result>", span, call, 1)
            return operation("<result>", span, call, 0)
        return hop.with_inputs(inputs)

    def _step(self, roots: Sequence[Hop], span: Span) -> list[Hop]:
        """The hops that give the roots' items. A root that is only passed on needs no step."""
        made = list(dict.fromkeys(x for x in roots if x not in self._items))
        if not made:
            return [self._items[x] for x in roots]
        nodes, arguments, places = self._patch_for(made)
        self._patches.append(patch := registered(Patch(nodes, [places[x] for x in made])))
        first = operation("<lineage step>", span, patch.name, *arguments)
        items = {x: operation("+", span, first, at) if at else first for at, x in enumerate(made)}
        return [self._items.get(x) or items[x] for x in roots]

    def _patch_for(self, roots: Sequence[Hop]) -> tuple[list[Node], list[Hop], dict[Hop, int]]:
        nodes: list[Node] = []
        arguments: list[Hop] = []
        places: dict[Hop, int] = {}

        def argument(op: str, hop: Hop) -> int:
            arguments.append(hop)
            nodes.append(Node(op, value=len(arguments) - 1))
            return len(nodes) - 1

        for hop in self._needed(roots):
            if hop.op == LITERAL:
                nodes.append(Node(LITERAL, value=hop.payload))
            elif hop in self._items:
                argument(ITEM, self._items[hop])
            elif hop not in self._traced:
                argument(VALUE, self._new[hop])
            else:
                inputs = [places[x] for x in _recorded_inputs(hop)]
                if hop.op == READ:
                    path = operation("<lineage path>", hop.span, self._new[hop.inputs[0]])
                    inputs = [argument(VALUE, path), *inputs, argument(VALUE, self._before[hop])]
                name = self._names.get(hop, "_")
                place = hop.span.source.name, hop.span.line
                nodes.append(Node(hop.op, tuple(inputs), None, *place, name * (name[0] != "_")))
            places[hop] = len(nodes) - 1
        return nodes, arguments, places

    def _needed(self, roots: Sequence[Hop]) -> list[Hop]:
        needed, pending = set(roots), list(roots)
        while pending:
            hop = pending.pop()
            if hop in self._traced and hop not in self._items:
                pending += [x for x in _recorded_inputs(hop) if x not in needed]
                needed.update(_recorded_inputs(hop))
        return [hop for hop in self._block.hops if hop in needed]


def _recorded_inputs(hop: Hop) -> Sequence[Hop]:
    """A file is known by its absolute path, however that was spelled."""
    return hop.inputs[1:] if hop.op == READ else hop.inputs
