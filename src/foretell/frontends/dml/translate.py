"""Translates a script, and the functions that it reaches, to the IR."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from foretell.errors import ScriptError, suggestion
from foretell.frontends.body_builder import BodyBuilder
from foretell.frontends.dml import syntax
from foretell.frontends.dml.expressions import ExpressionTranslator
from foretell.frontends.dml.libraries import search_path
from foretell.frontends.dml.modules import Module, Modules, UserFunction
from foretell.frontends.dml.syntax import (
    Assignment,
    Call,
    Declaration,
    Expression,
    Name,
    Statement,
    Target,
)
from foretell.ir import blocks
from foretell.ir.blocks import Body
from foretell.ir.hops import Hop
from foretell.ir.info import Scalar
from foretell.ir.program import Function, Program
from foretell.ir.spans import Origin, Source, Span
from foretell.support.lazy import cached_property
from foretell.support.recursion import recursive


class Translator:
    def __init__(
        self, source: Source, arguments: Mapping[str, Scalar], library: str | None
    ) -> None:
        self.modules = Modules(source, search_path(library))
        self.arguments = arguments
        self.has_parfor = False
        self._functions: dict[str, Function] = {}
        self._pending: dict[str, UserFunction] = {}

    def script(self, inputs: Sequence[str], outputs: Sequence[str]) -> Program:
        module = self.modules.main
        source = module.script.source
        translator = _BodyTranslator(self, module, inputs, module.script.statements)
        body = translator.whole()
        for output in outputs:
            if output not in translator.builder.assigned:
                hint = suggestion(output, [x for x in translator.builder.assigned if x[0] != "_"])
                raise ScriptError(f"{source.name} never assigns the output {output}{hint}")
        for definition in module.script.functions.values():
            self.require(UserFunction(module, definition))  # to report errors in unused ones too
        span = Span(source, 0, len(source.text), 0)
        return self._program(Function(source.name, tuple(inputs), tuple(outputs), body, span))

    def call_by_name(self, scope: str, name: str, labels: Sequence[str | None]) -> Program:
        """A program that passes its inputs to a function and outputs the list of its results."""
        from foretell.frontends.dml import eval_calls

        module = eval_calls.scope_of(self.modules, self.modules.named(scope), name)
        inputs, span = eval_calls.input_names(len(labels)), eval_calls.span_showing(name)
        statements = eval_calls.eval_statements(self.modules, module, name, labels)
        body = _BodyTranslator(self, module, inputs, statements).whole()
        return self._program(Function("eval", inputs, (eval_calls.OUTPUT,), body, span))

    def require(self, function: UserFunction) -> str:
        if function.key not in self._functions:
            self._pending[function.key] = function
        return function.key

    def _program(self, main: Function) -> Program:
        try:
            while self._pending:
                key, function = next(iter(self._pending.items()))
                self._functions[key] = self._function(function)
                del self._pending[key]
        except ScriptError:
            self._pending.clear()
            self._functions.clear()  # some may call the one that failed
            raise
        if self.has_parfor:
            from foretell.frontends.dml.parfor.analysis import check_outputs

            check_outputs(Program(main, self._functions))
        return Program(main, self._functions).pruned()

    def _function(self, function: UserFunction) -> Function:
        definition = function.definition
        parameters = tuple(declaration.variable.name for declaration in definition.parameters)
        results = tuple(declaration.variable.name for declaration in definition.results)
        translator = _BodyTranslator(self, function.module, parameters, definition.body)
        body = translator.whole(definition.results)
        return Function(definition.name, parameters, results, body, definition.span)


class _BodyTranslator:
    def __init__(
        self,
        environment: Translator,
        module: Module,
        parameters: Sequence[str],
        statements: list[Statement],
    ) -> None:
        self.builder = BodyBuilder(parameters)
        self._environment = environment
        self._expressions = ExpressionTranslator(environment, module, self.builder)
        self._statements = statements

    def whole(self, results: Sequence[Declaration] = ()) -> Body:
        return self._body(self._statements, results)

    @cached_property
    def _outliving_counters(self) -> set[str]:
        from foretell.frontends.dml.counters import outliving_counters

        return outliving_counters(self._statements)

    @recursive
    def _body(self, statements: list[Statement], results: Sequence[Declaration] = ()) -> Body:
        def fill() -> None:
            for statement in statements:
                self._statement(statement)
            for result in results:
                self._result(result)

        return self.builder.collect(fill)

    def _result(self, result: Declaration) -> None:
        name, span = result.variable.name, result.variable.span
        if name not in self.builder.assigned:
            hint = suggestion(name, [x for x in self.builder.assigned if x[0] != "_"])
            raise ScriptError(f"the result {name} is never assigned{hint}", span.location())
        if result.type_name != "double":
            return
        widen = syntax.assign(
            result.variable, syntax.Operation(span, "<widen>", (result.variable,))
        )
        if self.builder.always_assigns(name):
            self._store(widen.targets[0], widen.value)
        else:
            self._statement(syntax.if_exists(result.variable, widen))

    def _statement(self, statement: Statement) -> None:
        match statement:
            case Assignment():
                self.builder.statement_span = statement.span
                self._assignment(statement)
            case syntax.If(span, condition, then, otherwise):
                rare = _rare_condition(condition)
                test = self._condition(rare or condition)
                bodies = self._body(then), self._body(otherwise)
                branch = blocks.If(span=span, condition=test, then=bodies[0], otherwise=bodies[1])
                self.builder.add(branch.replace(is_rare=True) if rare else branch)
            case syntax.While():
                self._while(statement)
            case syntax.For():
                self._for_keeping_counter(statement)

    def _condition(self, condition: Expression) -> str:
        span = self.builder.statement_span = condition.span
        inputs = (self._expressions.value(condition),)
        hop = self.builder.operation("<condition>", inputs, Origin(span, (span,)))
        return self.builder.temporary("pred", hop)

    def _while(self, loop: syntax.While) -> None:
        conditions: list[str] = []
        test = self.builder.collect(lambda: conditions.append(self._condition(loop.condition)))
        body = self._loop_body(loop.body)
        self.builder.add(
            blocks.While(span=loop.span, test=test, condition=conditions[0], body=body)
        )

    def _for_keeping_counter(self, loop: syntax.For) -> None:
        """Translates a loop, and copies out the counter's last value if that is needed."""
        if loop.options is not None or loop.counter.name not in self._outliving_counters:
            self._for(loop)
            return
        span, may_be_empty = loop.counter.span, len(loop.bounds) == 3
        last = Name(span, self.builder.temporary("last"))
        if not may_be_empty:
            self._statement(syntax.assign(last, syntax.Literal(span, 0)))
        self._for(loop._replace(body=[*loop.body, syntax.assign(last, loop.counter)]))
        keep = syntax.assign(loop.counter, last)
        self._statement(syntax.if_exists(last, keep) if may_be_empty else keep)

    def _for(self, loop: syntax.For) -> None:
        self.builder.statement_span = loop.counter.span.through(loop.bounds[-1].span)
        hops = self._expressions.values(loop.bounds)
        bounds = tuple([self.builder.temporary("bound", hop) for hop in hops])
        counter = loop.counter.name
        before = set(self.builder.assigned_above) if loop.options is not None else set()
        was_assigned = counter in self.builder.assigned
        self.builder.assigned.add(counter)
        body = self._loop_body(loop.body)
        if not was_assigned:
            self.builder.assigned.discard(counter)
        parallel = None
        if loop.options is not None:
            from foretell.frontends.dml.parfor.analysis import parallelism

            self._environment.has_parfor = True
            parallel = parallelism(loop, blocks.usage_of(body), before, self._environment.arguments)
        self.builder.add(
            blocks.For(span=loop.span, counter=counter, bounds=bounds, body=body, parallel=parallel)
        )

    def _loop_body(self, statements: list[Statement]) -> Body:
        # A later iteration may read what an earlier one assigned further down.
        self.builder.assigned.update(
            target.variable.name
            for statement in syntax.all_statements(statements)
            if isinstance(statement, Assignment) and not statement.accumulates
            for target in statement.targets
            if target.indexed is None
        )
        return self._body(statements)

    def _assignment(self, statement: Assignment) -> None:
        targets: Sequence[Target] = statement.targets
        value = statement.value
        if isinstance(value, Call):
            targets = self._expressions.without_surplus(value, targets)
        if isinstance(value, Call) and (len(targets) != 1 or self._expressions.ends_block(value)):
            direct = all(target.indexed is None for target in targets)
            variables = [
                target.variable.name if direct else self.builder.temporary("value")
                for target in targets
            ]
            self._expressions.call(value, variables)
            for target, variable in () if direct else zip(targets, variables, strict=True):
                self._store(target, Name(value.span, variable))
        else:
            self._store(targets[0], value)

    def _store(self, target: Target, value: Expression) -> None:
        hop: Hop
        if target.indexed is None:
            hop = self._expressions.value(value)
        else:
            whole, *ranges = target.indexed.operands
            update = syntax.Operation(target.indexed.span, "<assign>", (whole, value, *ranges))
            hop = self._expressions.value(update)
        self.builder.assign(target.variable.name, hop)


def _rare_condition(condition: Expression) -> Expression | None:
    """The condition inside `is.rare(...)`, with which a library marks a branch for unusual data."""
    if isinstance(condition, Call) and condition.span.source.in_library:
        is_marked = condition.name == "is.rare" and len(condition.operands) == 1
        return condition.operands[0] if is_marked else None
    return None
