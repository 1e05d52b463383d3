"""Translates a graph of nodes to the IR."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from foretell import catalog
from foretell.frontends.arrays.graph import Graph
from foretell.frontends.arrays.nodes import (
    AS_ARRAY,
    CARRIED,
    CONTROL,
    NUMBER,
    OUTCOME,
    Control,
    Node,
    Scope,
    Subgraph,
)
from foretell.frontends.arrays.outline import Outline, Variables
from foretell.frontends.arrays.positions import CodePosition, Spans
from foretell.frontends.body_builder import BodyBuilder, must_end_block
from foretell.ir.blocks import Body, For, If, While
from foretell.ir.hops import LITERAL, Hop, literal
from foretell.ir.program import Function, Program
from foretell.ir.spans import Origin, Span
from foretell.ops.planning.python_steps import PYTHON_STEP


def translate(
    graph: Graph,
    inputs: Mapping[Node, str],
    name: str,
    called_at: CodePosition,
    outline: Outline | None = None,
) -> Program:
    """The program that computes the graph's roots. `inputs` names the leaves, and the numbers that
    are not to be constants. `called_at` is where the results were asked for."""
    outputs = tuple(f"result{at}" for at in range(1, len(graph.roots) + 1))
    translator = (
        _Translator(graph, inputs, called_at, Spans())
        if outline is None
        else _ReportTranslator(graph, inputs, outline.start or called_at, outline, outputs)
    )
    body = translator.body(None, graph.roots, outputs)
    whole = Span(translator.span.source, 0, len(translator.span.source.text), translator.span.focus)
    return Program(Function(name, tuple(inputs.values()), outputs, body, whole), {})


def _with_constant_arrays_late(graph: Graph, nodes: Sequence[Node]) -> list[Node]:
    """Moves each array that is made only from numbers, like a triangular mask, to its first reader.
    Otherwise a read or a loop could end the block in between, and the array would be stored."""
    order: list[Node] = []
    waiting: dict[Node, int] = {}
    for at, node in enumerate(nodes):
        needed = graph.needs(node)
        are_plain = (x in waiting or x.op in (LITERAL, NUMBER) for x in needed)
        if needed and node.typed and not node.is_converted and node.op != "read" and all(are_plain):
            waiting[node] = at
            continue
        due, pending = {}, [*needed]
        while pending:
            if (operand := pending.pop()) in waiting:
                due[waiting.pop(operand)] = operand
                pending += graph.needs(operand)
        order += [*[due[x] for x in sorted(due)], node]
    return [*order, *waiting]


class _Translator:
    """Assigns each result to a variable, as any later block may need it. Most of those are dead."""

    def __init__(
        self,
        graph: Graph,
        inputs: Mapping[Node, str],
        called_at: CodePosition,
        spans: Spans,
        *,
        in_order: bool = False,
    ) -> None:
        self._graph = graph
        self._builder = BodyBuilder(inputs.values())
        self._spans = spans
        self.span = self._spans.of(called_at)
        self._variables = dict(inputs)
        self._outcomes: dict[Node, Sequence[str]] = {}
        self._results: dict[Node, Hop] = {}
        self._arrays: dict[Hop, Hop] = {}
        controls = [x.payload for x in graph.order if x.op == CONTROL]
        nested: Collection[Scope] = {body.scope for x in controls for body in x.regions}
        self._members: defaultdict[Scope | None, list[Node]] = defaultdict(list)
        # In source order, an array is read before it is changed, and so needs no copy.
        order = sorted(graph.order, key=lambda x: x.serial) if controls or in_order else graph.order
        for node in _with_constant_arrays_late(graph, order):
            if node not in inputs and node.op not in (LITERAL, NUMBER, CARRIED):
                self._members[node.scope if node.scope in nested else None].append(node)

    def body(self, scope: Scope | None, results: Sequence[Node], targets: Sequence[str]) -> Body:
        span = self.span

        def fill() -> None:
            self._nodes_of(scope)
            self._assign(targets, results, span)

        return self._builder.collect(fill)

    def _nodes_of(self, scope: Scope | None) -> None:
        for node in self._members[scope]:
            self._node(node)

    def _name(self, node: Node) -> str:
        return ""

    def _variable(self, purpose: str, *values: Node) -> str:
        return self._builder.temporary(purpose)

    def _assign(self, targets: Sequence[str], values: Sequence[Node], span: Span) -> None:
        hops = [self._hop(x, span) for x in values]  # read all first, as they may swap
        for target, hop in zip(targets, hops, strict=True):
            self._store(target, hop, self._builder.statement_span or span)

    def _in_main_file(self, span: Span) -> Span:
        """A block's span must lie in one file, though a trace may run through several."""
        return span if span.source is self.span.source else self.span

    def _store(self, variable: str, hop: Hop, span: Span) -> None:
        self._builder.statement_span = self._in_main_file(span)
        self._builder.assign(variable, hop)

    def _hop(self, node: Node, span: Span) -> Hop:
        node = self._graph.aliases.get(node, node)
        if node in self._variables:
            hop = self._builder.value_of(self._variables[node], span)
        else:
            hop = self._results.get(node) or literal(node.payload, span)
        if not (node.typed and self._graph.is_converted(node)):
            return hop
        rank, dtype = node.typed
        operands = hop, literal(rank, span), literal(dtype.name, span)
        return self._arrays.setdefault(hop, Hop(AS_ARRAY, operands, Origin(span)))

    def _node(self, node: Node) -> None:
        assert node.called_at is not None
        span, inputs = self._spans.of(node.called_at), self._graph.inputs[node]
        if node.op == CONTROL:
            self._control(node, span)
            return
        if node.op == OUTCOME:
            self._variables[node] = self._outcomes[inputs[0]][node.payload]
            return
        self._builder.statement_span = self._in_main_file(span)
        operands = tuple([x.called_at and self._spans.of(x.called_at) for x in inputs])
        origin = Origin(span, operands, name=self._name(node))
        hop = self._builder.operation(node.op, tuple([self._hop(x, span) for x in inputs]), origin)
        operator = catalog.operator(node.op)
        if operator.results > 1:  # no variable can hold several results, so unpack them at once
            self._results[node] = hop
            for other in self._members[node.scope]:
                if self._graph.inputs[other][:1] == (node,):
                    self._node(other)
            return
        if node not in self._variables:
            self._variables[node] = self._variable("value", node)
            self._store(self._variables[node], hop, span)
        if must_end_block(operator):
            self._builder.end_block()

    def _control(self, node: Node, span: Span) -> None:
        control: Control = node.payload
        builder, inputs = self._builder, self._graph.inputs[node]
        results = control.regions[-1].results
        heads = control.carried[-len(results) :] or control.regions[0].results
        pairs = zip(heads, results, strict=False)
        state = self._outcomes[node] = [self._variable("state", *pair) for pair in pairs]
        outer, self.span = self.span, self._in_main_file(span)
        if control.keyword == "if":
            condition = self._condition(inputs[0], span)
            then, otherwise = (self.body(*x, state) for x in control.regions)
            builder.add(If(span=span, condition=condition, then=then, otherwise=otherwise))
        elif control.keyword == "while":
            self._assign(state, inputs, span)
            self._variables.update(zip(control.carried, state, strict=True))
            test, condition = self._test(control.regions[0], span)
            body = self.body(*control.regions[1], state)
            builder.add(While(span=span, test=test, condition=condition, body=body))
        else:
            counter = self._variable("counter", control.carried[0])
            bounds = [builder.temporary("bound") for _ in range(3)]
            self._assign([*bounds, *state], inputs, span)
            self._variables.update(zip(control.carried, [counter, *state], strict=True))
            body = self.body(*control.regions[0], state)
            builder.add(For(span=span, counter=counter, bounds=tuple(bounds), body=body))
        self.span = outer

    def _condition(self, value: Node, span: Span) -> str:
        variable = self._builder.temporary("pred")
        self._store(variable, Hop("<condition>", (self._hop(value, span),), Origin(span)), span)
        return variable

    def _test(self, test: Subgraph, span: Span) -> tuple[Body, str]:
        conditions: list[str] = []

        def fill() -> None:
            self._nodes_of(test.scope)
            conditions.append(self._condition(test.results[0], span))

        return self._builder.collect(fill), conditions[0]


class _ReportTranslator(_Translator):
    """A translator that uses the user's names, and gives each Python step its own block."""

    def __init__(
        self,
        graph: Graph,
        inputs: Mapping[Node, str],
        called_at: CodePosition,
        outline: Outline,
        outputs: Sequence[str],
    ) -> None:
        super().__init__(graph, inputs, called_at, outline.spans, in_order=bool(outline.borders))
        self._outline, self._names = outline, Variables([*inputs.values(), *outputs])

    def _name(self, node: Node) -> str:
        return self._outline.name_of(node)

    def _variable(self, purpose: str, *values: Node) -> str:
        if values[-1].op == PYTHON_STEP.name:
            return self._builder.temporary("python")
        known = (self._outline.names.get(x) for x in values if x.called_at)
        name = next(filter(None, known), "") or self._name(values[-1]) * (purpose == "value")
        if not name and purpose == "state" and values[-1].typed and values[-1].op != CARRIED:
            name = self._name(values[-1])
        return self._names.new(name or ("iteration" if purpose == "counter" else "number"))

    def _nodes_of(self, scope: Scope | None) -> None:
        outline, nodes = self._outline, self._members[scope]
        spans = [self._spans.of(x.called_at) if x.called_at else self.span for x in nodes]
        if scope in outline.python_scopes or (scope and spans and spans[0] in outline.in_numpy):
            self._leave_to_python(spans[0] if spans else self.span)
        for at, node in enumerate(nodes):
            last = nodes[max(0, at - 1)]
            sides = {bisect_left(outline.borders, x.serial) for x in (last, node)}
            ends_a_step = spans[at - 1] != spans[at] and spans[at - 1] in outline.in_numpy
            is_apart = len(sides) > 1 or (at and ends_a_step and last.typed and last.typed[0])
            if node.op == PYTHON_STEP.name:
                self._builder.end_block()
            elif is_apart and last.op != PYTHON_STEP.name and not self._needs_no_border(node):
                self._leave_to_python(spans[at - 1])
            self._node(node)

    def _needs_no_border(self, node: Node) -> bool:
        regions = node.payload.regions if node.op == CONTROL else ()
        return node.op == OUTCOME or any(x.scope in self._outline.python_scopes for x in regions)

    def _leave_to_python(self, span: Span) -> None:
        self._builder.end_block()
        self._builder.statement_span = self._in_main_file(span)
        self._builder.operation(PYTHON_STEP.name, (), Origin(span))
        self._builder.end_block()
