"""Translates expressions to hops."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from foretell import catalog
from foretell.errors import ScriptError, suggestion
from foretell.frontends.body_builder import BodyBuilder, must_end_block
from foretell.frontends.dml import syntax
from foretell.frontends.dml.binding import bind
from foretell.frontends.dml.builtin_calls import SPECIAL_FORMS, builtin_call, in_hash_order, list_of
from foretell.frontends.dml.libraries import JAR_PREFIX, SystemdsLibrary
from foretell.frontends.dml.modules import Module, Modules, UserFunction
from foretell.frontends.dml.syntax import (
    Argument,
    Call,
    Expression,
    Literal,
    Name,
    Operation,
    Target,
)
from foretell.ir import blocks
from foretell.ir.hops import DEFINED, LITERAL, Hop, literal
from foretell.ir.info import Scalar
from foretell.ir.spans import Origin
from foretell.ops.language.unsupported import LEFT_OUT
from foretell.ops.operator import Builtin

_PREDEFINED = {"NaN": math.nan, "Inf": math.inf, "pi": math.pi}
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


class Environment(Protocol):
    modules: Modules
    arguments: Mapping[str, Scalar]

    def require(self, function: UserFunction) -> str:
        """Schedules a function for translation, and returns its key."""


class ExpressionTranslator:
    def __init__(
        self,
        environment: Environment,
        module: Module,
        body: BodyBuilder,
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        self._environment = environment
        self._module = module
        self._body = body
        self._aliases = aliases
        """For a default value: the temporary for each parameter. No other name is visible."""
        self._hoisted: dict[int, str] = {}

    def value(self, expression: Expression) -> Hop:
        return self.values([expression])[0]

    def values(self, expressions: Sequence[Expression]) -> list[Hop]:
        """The expressions as hops in this block. Parts that need their own block run first."""
        for expression in expressions:
            for part in self._parts(expression):
                if (
                    isinstance(part, Call)
                    and id(part) not in self._hoisted
                    and self.ends_block(part)
                ):
                    variable = self._body.temporary("value")
                    self.call(part, [variable])
                    self._hoisted[id(part)] = variable
        return [self._within_block(expression) for expression in expressions]

    def ends_block(self, call: Call) -> bool:
        if (callee := self._callee(call)) is None:
            return call.name in ("eval", "evalList")
        return isinstance(callee, UserFunction) or must_end_block(callee)

    def call(self, call: Call, targets: Sequence[str]) -> None:
        """Assign the leading results of a call to variables."""
        callee = self._callee(call)
        if isinstance(callee, UserFunction):
            _check_result_count(call, len(callee.definition.results), len(targets))
            self._call_function(call, callee, targets)
            return
        results = callee.results if callee else len(targets) if call.name in LEFT_OUT else 1
        _check_result_count(call, results, len(targets))
        operands = self.values(self._operands(call))
        if callee is None or getattr(callee, "is_barrier", False):
            operands = self._in_next_block(operands) if self.ends_block(call) else operands
        hop = self._apply(call, operands)
        if not targets:
            self._body.assign(None, hop)
        for position, target in enumerate(targets):
            self._body.assign(
                target, self._result(hop, position) if callee and results > 1 else hop
            )
        if self.ends_block(call):
            self._body.end_block()

    def without_surplus(self, call: Call, targets: Sequence[Target]) -> Sequence[Target]:
        """The targets that get a result. As in SystemDS, others are errors only when read."""
        callee = self._callee(call)
        if not isinstance(callee, UserFunction):
            return targets
        count = len(callee.definition.results)
        for variable, indexed in targets[count:]:
            error = _too_few_results(call, count, len(targets))
            if indexed or variable.name in self._body.assigned_above:
                raise error
            self._body.surplus_targets[variable.name] = error
        return targets[:count]

    def _callee(self, call: Call) -> UserFunction | Builtin | None:
        """The function that is called, or None for a special form."""
        if self._is_special(call):
            return None
        return self._environment.modules.resolve(self._module, call.name, call.span)

    def _in_next_block(self, hops: list[Hop]) -> list[Hop]:
        saved = [x if x.op == LITERAL else self._body.temporary("arg", x) for x in hops]
        self._body.end_block()
        pairs = zip(saved, hops, strict=True)
        return [self._body.value_of(x, hop.span) if isinstance(x, str) else x for x, hop in pairs]

    def _call_function(self, call: Call, function: UserFunction, targets: Sequence[str]) -> None:
        declarations = function.definition.parameters
        names = [declaration.variable.name for declaration in declarations]
        required = {d.variable.name for d in declarations if d.default is None}
        bound = bind(call, names, required, names)
        operands = self.values(call.operands)
        temporaries: dict[str, str] = {}
        defaults = ExpressionTranslator(self._environment, function.module, self._body, temporaries)
        # Given arguments first, so that a default may use any of them.
        for variable, type_name, default in sorted(
            declarations, key=lambda d: d[0].name not in bound
        ):
            if variable.name in bound:
                hop, span = operands[bound[variable.name]], call.operands[bound[variable.name]].span
            else:
                assert default is not None
                hop, span = defaults.value(default), default.span
            role = f"the parameter {variable.name} of {call.name}"
            inputs = (hop, literal(type_name, span), literal(role, span))
            declared = self._body.operation("<declared>", inputs, Origin(span, (span,)))
            temporaries[variable.name] = self._body.temporary("arg", declared)
        self._body.add(
            blocks.Call(
                span=call.span,
                function=self._environment.require(function),
                arguments=tuple(temporaries[name] for name in names),
                results=tuple(targets),
            )
        )
        self._body.declare(targets)

    def _is_special(self, call: Call) -> bool:
        return call.name in SPECIAL_FORMS and call.name not in self._module.script.functions

    def _operands(self, expression: Expression) -> Sequence[Expression]:
        """The operands that are evaluated."""
        if id(expression) in self._hoisted:
            return ()
        if isinstance(expression, Call) and self._is_special(expression):
            if expression.name == "exists" or expression.name in LEFT_OUT:
                return ()
            if expression.name == "ifdef":
                argument, *fallback = expression.operands or [expression]
                if not isinstance(argument, Argument) or len(fallback) != 1:
                    message = "ifdef takes an argument and a default, as in ifdef($n, 10)"
                    raise ScriptError(message, expression.span.location())
                return [argument] if argument.name in self._environment.arguments else fallback
        return syntax.operands_of(expression)

    def _parts(self, expression: Expression) -> list[Expression]:
        return syntax.subexpressions(expression, self._operands)

    def _within_block(self, expression: Expression) -> Hop:
        stack: list[Hop] = []
        for part in self._parts(expression):
            first = len(stack) - len(self._operands(part))
            stack[first:] = [self._translate(part, stack[first:])]
        return stack[0]

    def _translate(self, part: Expression, operands: list[Hop]) -> Hop:
        match part:
            case Literal(span, value):
                return literal(value, span)
            case Name():
                return self._variable(part)
            case Argument(span, name):
                if name not in self._environment.arguments:
                    hint = _how_to_pass(name)
                    raise ScriptError(f"the argument ${name} was not given{hint}", span.location())
                return literal(self._environment.arguments[name], span)
            case Operation(span, op, written):
                if op == "==" and _negates_comparison(part):
                    compared = operands[0]
                    return Hop(_OPPOSITE[compared.op], compared.inputs, compared.origin)
                origin = Origin(span, tuple([operand.span for operand in written]))
                return self._body.operation(op, tuple(operands), origin)
            case _ if id(part) in self._hoisted:
                return self._body.value_of(self._hoisted[id(part)], part.span)
        hop = self._apply(part, operands)
        several = hop.op[0] != "<" and catalog.operator(hop.op).results > 1
        return self._result(hop, 0) if several else hop

    def _result(self, results: Hop, position: int) -> Hop:
        inputs = (results, literal(position, results.span))
        return self._body.operation("<result>", inputs, Origin(results.span))

    def _apply(self, call: Call, operands: list[Hop]) -> Hop:
        if (callee := self._callee(call)) is not None:
            assert not isinstance(callee, UserFunction)
            return builtin_call(self._body, callee, call, operands)
        forms: dict[str, Callable[[], Hop]] = {
            "ifdef": lambda: operands[0],
            "exists": lambda: self._exists(call),
            **dict.fromkeys(LEFT_OUT, lambda: self._unsupported(call)),
            "list": lambda: self._list(call, operands),
        }
        return forms.get(call.name, lambda: self._eval(call, operands))()

    def _list(self, call: Call, entries: Sequence[Hop]) -> Hop:
        if isinstance(self._module.library, SystemdsLibrary):
            call, entries = in_hash_order(call, entries)
        return list_of(self._body, call, entries)

    def _eval(self, call: Call, operands: list[Hop]) -> Hop:
        if not operands:
            raise ScriptError(f"{call.name} needs the name of a function", call.span.location())
        passed = call._replace(operands=call.operands[1:], names=call.names[1:])
        arguments = list_of(self._body, passed, operands[1:])
        inputs = (operands[0], arguments, literal(self._module.name, call.span))
        origin = Origin(call.span, (call.operands[0].span,))
        return self._body.operation(f"<{call.name}>", inputs, origin)

    def _unsupported(self, call: Call) -> Hop:
        inputs = (literal(call.name, call.span),)
        return self._body.operation("<unsupported>", inputs, Origin(call.span))

    def _exists(self, call: Call) -> Hop:
        match call.operands:
            case (Name(_, name),) | (Literal(_, str() as name),):
                if name not in self._body.assigned or self._body.is_set_in_this_block(name):
                    return literal(name in self._body.assigned, call.span)
                return Hop(DEFINED, (), Origin(call.span), payload=name)
        raise ScriptError("exists takes the name of one variable", call.span.location())

    def _variable(self, variable: Name) -> Hop:
        name, span = variable.name, variable.span
        visible = self._body.assigned if self._aliases is None else self._aliases
        if name in visible:
            return self._body.value_of(name if self._aliases is None else self._aliases[name], span)
        if name in _PREDEFINED:
            return literal(_PREDEFINED[name], span)
        if self._aliases is None and name in self._body.surplus_targets:
            raise self._body.surplus_targets[name]
        hint = suggestion(
            name, [x for x in (*visible, *_PREDEFINED, "TRUE", "FALSE") if x[0] != "_"]
        )
        raise ScriptError(f"the variable {name} is not defined{hint}", span.location())


def _negates_comparison(equality: Operation) -> bool:
    """Whether `(X < 1) == 0` means `X >= 1`, which is 0 for NaN, as SystemDS's scripts expect."""
    if not equality.span.source.name.startswith(JAR_PREFIX):
        return False
    compared, zero = equality.operands
    is_zero = isinstance(zero, Literal) and type(zero.value) in (int, float) and zero.value == 0
    return is_zero and isinstance(compared, Operation) and compared.op in _OPPOSITE


def _how_to_pass(name: str) -> str:
    return "; pass it after -args" if name.isdigit() else f"; pass it as {name}=VALUE"


def _too_few_results(call: Call, available: int, wanted: int) -> ScriptError:
    count = f"{available} value{'s' * (available > 1)}, not {wanted}" if available else "nothing"
    return ScriptError(f"{call.name} returns {count}", call.span.location())


def _check_result_count(call: Call, available: int, wanted: int) -> None:
    if wanted > available:
        raise _too_few_results(call, available, wanted)
