"""Parses statements, function definitions and imports."""

from __future__ import annotations

import os

from foretell.errors import ScriptError, suggestion
from foretell.frontends.dml import syntax
from foretell.frontends.dml.expression_parser import ExpressionParser
from foretell.frontends.dml.lexer import END, NAME, STRING, string_value
from foretell.frontends.dml.syntax import (
    Call,
    Declaration,
    Expression,
    Name,
    Operation,
    Statement,
    Target,
)
from foretell.ir.spans import Source
from foretell.support.recursion import recursive

_SCALAR_TYPES = {
    "int": "integer",
    "integer": "integer",
    "double": "double",
    "boolean": "boolean",
    "string": "string",
    "unknown": "value",
}
_CONTAINER_TYPES = ("matrix", "frame", "list", "scalar")
_PARFOR_OPTIONS = frozenset(
    {"check", "par", "mode", "opt", "log", "profile"}
    | {"taskpartitioner", "tasksize", "datapartitioner", "resultmerge"}
)


def parse(source: Source) -> syntax.Script:
    return _Parser(source).script()


class _Parser(ExpressionParser):
    def script(self) -> syntax.Script:
        script = syntax.Script(self.next.span.source, [], {}, [])
        folder = ""
        while self.next.kind != END:
            if self.skip(";"):
                continue
            if self.at_word("setwd") and self.ahead(1).kind == "(":
                folder = self._path()
            elif self.at_word("source") and self.ahead(1).kind == "(":
                script.imports.append(self._import(folder))
            elif self._at_definition():
                function = self._function()
                if function.name in script.functions:
                    first = script.functions[function.name].span.line
                    message = f"the function {function.name} is already defined, at line {first}"
                    raise ScriptError(message, function.span.location())
                script.functions[function.name] = function
            else:
                script.statements.append(self._statement())
        return script

    def _path(self) -> str:
        self.take()
        opener = self.take()
        path = string_value(self.expect(STRING, "a path in quotes"))
        self.close(opener)
        return path

    def _import(self, folder: str) -> syntax.Import:
        first = self.next.span
        path = os.path.join(folder, self._path())
        self.expect_word("as")
        namespace = self.name("a name for the namespace").name
        return syntax.Import(self.since(first), path, namespace)

    def _at_definition(self) -> bool:
        word = self.ahead(2)
        is_function = word.kind == NAME and word.text in ("function", "externalFunction")
        return is_function and self.ahead(1).kind in ("=", "<-") and self.ahead(3).kind == "("

    def _function(self) -> syntax.FunctionDefinition:
        name = self.name()
        self.take()
        if self.at_word("externalFunction"):
            message = "externalFunction is not supported, since it calls Java"
            raise ScriptError(message, self.next.span.location())
        self.take()
        parameters, results = self._declarations(), []
        if self.at_word("return"):
            self.take()
            results = self._declarations()
        if self.next.kind != "{":
            raise self.unexpected("{" if results else "return or {")
        body = self._body()
        return syntax.FunctionDefinition(
            self.since(name.span), name.name, parameters, results, body
        )

    def _declarations(self) -> list[Declaration]:
        declarations = self.listed("(", self._declaration)
        seen = set()
        for variable, _, _ in declarations:
            if variable.name in seen:
                raise ScriptError(f"{variable.name} is declared twice", variable.span.location())
            seen.add(variable.name)
        return declarations

    def _declaration(self) -> Declaration:
        if self.next.kind == NAME and self.ahead(1).kind in (",", ")", "="):
            name = self.next.text
            message = f"{name} needs a type, as in double {name} or matrix[double] {name}"
            raise ScriptError(message, self.next.span.location())
        container = self.take().text.lower() if self.next.text.lower() in _CONTAINER_TYPES else None
        if container is None:
            type_name = self._scalar_type()
        elif self.next.kind == "[":
            opener = self.take()
            element = self._scalar_type()
            self.close(opener)
            type_name = element if container == "scalar" and element != "value" else container
        else:
            type_name = container
        variable = self.name()
        return Declaration(variable, type_name, self.expression() if self.skip("=") else None)

    def _scalar_type(self) -> str:
        word = self.name("a type")
        if word.name.lower() not in _SCALAR_TYPES:
            hint = suggestion(word.name, [*_SCALAR_TYPES, *_CONTAINER_TYPES])
            raise ScriptError(f"{word.name} is not a type{hint}", word.span.location())
        return _SCALAR_TYPES[word.name.lower()]

    @recursive
    def _body(self) -> list[Statement]:
        self.descend()
        if self.next.kind == "{":
            opener, statements = self.take(), []
            while self.next.kind not in ("}", END):
                if not self.skip(";"):
                    statements.append(self._statement())
            self.close(opener)
        else:
            statements = [self._statement()]
        self.ascend()
        return statements

    def _statement(self) -> Statement:
        if self.at_word("if"):
            return self._if()
        if self.at_word("while"):
            first = self.take().span
            condition, body = self._condition(), self._body()
            return syntax.While(self.since(first), condition, body)
        if self.at_word("for", "parfor"):
            return self._for()
        if self._at_definition() or (self.at_word("source", "setwd") and self.ahead(1).kind == "("):
            message = "functions are defined and imported only at the top level of a file"
            raise ScriptError(message, self.next.span.location())
        return self._assignment()

    def _condition(self) -> Expression:
        opener = self.expect("(", "( around the condition")
        condition = self.expression()
        self.close(opener)
        return condition

    def _if(self) -> syntax.If:
        first = self.take().span
        condition, then, otherwise = self._condition(), self._body(), []
        semicolons = 0
        while self.ahead(semicolons).kind == ";":
            semicolons += 1
        if self.ahead(semicolons)[:2] == (NAME, "else"):
            for _ in range(semicolons + 1):
                self.take()
            otherwise = self._body()
        return syntax.If(self.since(first), condition, then, otherwise)

    def _for(self) -> syntax.For:
        keyword = self.take()
        opener = self.expect("(")
        counter = self.name("a name for the counter")
        self.expect_word("in")
        bounds = self._bounds()
        options: dict[str, Expression] = {}
        while self.skip(","):
            option = self.name("an option")
            if option.name not in _PARFOR_OPTIONS:
                message = f"parfor has no option {option.name}"
                raise ScriptError(
                    message + suggestion(option.name, _PARFOR_OPTIONS), option.span.location()
                )
            self.expect("=")
            options[option.name] = self.expression()
        self.close(opener)
        body = self._body()
        parallel = keyword.text == "parfor"
        return syntax.For(
            self.since(keyword.span), counter, bounds, body, options if parallel else None
        )

    def _bounds(self) -> tuple[Expression, ...]:
        first = self.expression()
        if self.skip(":"):
            return first, self.expression()
        if isinstance(first, Call) and first.name == "seq" and len(first.operands) in (2, 3):
            order = {"from": 0, "to": 1, "incr": 2, "by": 2}
            places = [order.get(n.name, -1) if n else at for at, n in enumerate(first.names)]
            if sorted(places) == list(range(len(places))):
                return tuple(first.operands[places.index(at)] for at in range(len(places)))
        message = "a for loop needs a range: from:to, seq(from, to) or seq(from, to, step)"
        raise ScriptError(message, first.span.location())

    def _assignment(self) -> syntax.Assignment:
        first = self.next.span
        if self.next.kind == "[":
            targets = self.listed("[", lambda: self._target(self.name()))
        else:
            name = self.name("a statement")
            if self.next.kind == "(":
                call = self.call(name)
                return syntax.Assignment(call.span, (), call)
            targets = [self._target(name)]
        if self.next.kind not in ("=", "<-", "+=") or not targets:
            from foretell.frontends.dml.foreign_syntax import statement_hint

            hint = statement_hint(first.text(), self.next.text)
            raise self.unexpected("= to make this an assignment", hint)
        symbol = self.take()
        value = self.expression()
        if len(targets) > 1 and (symbol.kind == "+=" or not isinstance(value, Call)):
            raise ScriptError("several targets need = and a function call", symbol.span.location())
        if symbol.kind == "+=":
            span = self.since(symbol.span)._replace(start=first.start)
            value = Operation(span, "+", (targets[0].indexed or targets[0].variable, value))
        return syntax.Assignment(self.since(first), tuple(targets), value, symbol.kind == "+=")

    def _target(self, variable: Name) -> Target:
        if "::" in variable.name:
            raise ScriptError(f"cannot assign to {variable.name}", variable.span.location())
        return Target(variable, self.index(variable) if self.next.kind == "[" else None)
