"""Carries items through a whole program: its inputs, calls, loops and outputs."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count

from foretell.ir.blocks import BasicBlock, Block, Call, For, Statement, all_blocks, map_blocks
from foretell.ir.hops import LITERAL, Hop, literal
from foretell.ir.info import INTEGER, Info
from foretell.ir.program import Function, Program
from foretell.ir.spans import Span
from foretell.lineage.patches import ARRAY, VALUE, Node, Patch, registered
from foretell.optimizer.liveness import with_liveness
from foretell.planner.lineage.blocks import BlockInstrumenter, item_of, operation, variable
from foretell.planner.lineage.taint import traced_variables

_BY_VALUE = registered(Patch([Node(VALUE, value=0)], [0]))


class Instrumented:
    def __init__(
        self, program: Program, inputs: Mapping[str, Info], *, saves: bool, is_called: bool
    ) -> None:
        """A program that `is_called` by a traced one takes an item for each input after its inputs,
        and returns one for each output after its outputs."""
        self.patches: list[Patch] = []
        self._saves = saves
        self._temporaries = count()
        main = program.main
        given = [x for x in main.parameters if is_called or not inputs[x].is_scalar]
        self._traced = traced_variables(program, [*given, *main.results * is_called])
        self._callees = program.functions
        live = with_liveness(program)
        functions = {key: self._function(key, x) for key, x in live.functions.items()}
        parameters = tuple(map(item_of, main.parameters)) * is_called
        entry = [] if is_called else self._entry(main, inputs)
        body = (*entry, *self._body(None, live.main))
        main = main._replace(
            parameters=(*main.parameters, *parameters),
            results=(*main.results, *tuple(map(item_of, main.results)) * is_called),
            body=body,
        )
        self.program = Program(main, functions)
        self.inputs = {**inputs, **dict.fromkeys(parameters, INTEGER)}

    def _entry(self, main: Function, inputs: Mapping[str, Info]) -> list[Block]:
        span, statements = main.span._replace(end=main.span.start), []
        for name in (x for x in main.parameters if x in self._traced[None]):
            value, patch = variable(name, span), _BY_VALUE
            if not inputs[name].is_scalar:
                nodes = [
                    Node(LITERAL, value=name),
                    Node(VALUE, value=0),
                    Node(ARRAY, (0, 1), variable=name),
                ]
                self.patches.append(patch := registered(Patch(nodes, [2])))
                is_here = not _lies_at_sites(inputs[name])
                value = (
                    operation("<lineage of value>", span, value) if is_here else literal("", span)
                )
            statements.append(
                Statement(item_of(name), operation("<lineage step>", span, patch.name, value))
            )
        return [BasicBlock(span=span, statements=tuple(statements))] if statements else []

    def _function(self, key: str, function: Function) -> Function:
        traced = self._traced[key]
        return function._replace(
            parameters=_with_items(function.parameters, function.parameters, traced),
            results=_with_items(function.results, function.results, traced),
            body=self._body(key, function),
        )

    def _body(self, key: str | None, function: Function) -> tuple[Block, ...]:
        traced = self._traced[key]

        def change(block: Block) -> Iterator[Block]:
            if isinstance(block, BasicBlock):
                block = BlockInstrumenter(block, traced, self.patches, self._saves).block()
            elif isinstance(block, Call):
                block = self._call(block)
            block = block.replace(dead=frozenset())  # liveness is found again
            yield from self._loop(block, traced) if isinstance(block, For) else [block]

        # A parfor takes the items of its results even if they turn out to have no value.
        loops = (x for x in all_blocks(function.body) if isinstance(x, For))
        unset = {y for x in loops for y in _shared(x) if y in traced} - {*function.parameters}
        span = function.span._replace(end=function.span.start)
        first = [_block(span, [(item_of(x), literal(0, span)) for x in sorted(unset)])] * bool(
            unset
        )
        return (*first, *map_blocks(function.body, change))

    def _call(self, call: Call) -> Call:
        callee, traced = self._callees[call.function], self._traced[call.function]
        return call.replace(
            arguments=_with_items(call.arguments, callee.parameters, traced),
            results=_with_items(call.results, callee.results, traced),
        )

    def _loop(self, loop: For, traced: Collection[str]) -> list[Block]:
        span, body = loop.span, loop.body
        counter = variable(loop.counter, span)
        if loop.counter in traced:
            step = operation("<lineage step>", span, _BY_VALUE.name, counter)
            body = (_block(span, [(item_of(loop.counter), step)]), *body)
        before: list[Block] = []
        after: list[Block] = []
        for name in (x for x in _shared(loop) if x in traced):
            run, first, link, low, high = (f"_chain{next(self._temporaries)}" for _ in range(5))
            item = item_of(name)
            kept = zip((first, low, high), (item, *loop.bounds), strict=False)
            before.append(
                _block(span, [*_fresh(span, item, run), *[(x, variable(y, span)) for x, y in kept]])
            )
            noted = (variable(x, span) for x in (run, loop.counter, link, item))
            body = (
                _block(span, _fresh(span, first, link, item)),
                *body,
                _block(span, [(None, operation("<lineage iteration>", span, *noted))]),
            )
            whole = operation(
                "<lineage chained>", span, *[variable(x, span) for x in (run, first, low, high)]
            )
            after.append(_block(span, [(None, whole), (item, whole)]))
        return [*before, loop.replace(body=body), *after]


def _lies_at_sites(value: Info) -> bool:
    """Whether a value is federated. It then gets no fingerprint, which would need its elements."""
    return value.spread is not None or any(map(_lies_at_sites, value.items or ()))


def _shared(loop: For) -> Sequence[str]:
    """The variables that a parfor's iterations may fill in from several threads."""
    parallel = loop.parallel
    return () if not parallel or parallel.in_order_because else (*parallel.merged, *parallel.summed)


def _fresh(span: Span, at_first: str, *names: str) -> list[tuple[str | None, Hop]]:
    link = operation("<lineage link>", span, variable(at_first, span))
    return [(name, link) for name in (None, *names)]


def _block(span: Span, statements: Sequence[tuple[str | None, Hop]]) -> BasicBlock:
    return BasicBlock(span=span, statements=tuple(Statement(*x) for x in statements))


def _with_items(
    names: Sequence[str], declared: Sequence[str], traced: Collection[str]
) -> tuple[str, ...]:
    """Each item follows its value, since a call may take only the first results."""
    pairs = zip(names, declared, strict=False)
    return tuple(x for name, inner in pairs for x in (name, item_of(name))[: 1 + (inner in traced)])
