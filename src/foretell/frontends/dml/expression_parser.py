"""Parses expressions, by precedence climbing."""

from __future__ import annotations

from foretell.errors import ScriptError
from foretell.frontends.dml.lexer import ARGUMENT, NAME, NUMBER, STRING, Token, string_value
from foretell.frontends.dml.syntax import Argument, Call, Expression, Literal, Name, Operation
from foretell.frontends.dml.token_stream import TokenStream
from foretell.ir.spans import Span
from foretell.ops.number_text import parse_integer
from foretell.support.lazy import cached_property
from foretell.support.recursion import recursive

_LOOSEST_FIRST = [
    ["|", "||"],
    ["&", "&&"],
    ["prefix !"],
    ["<", "<=", ">", ">=", "==", "!="],
    ["+", "-"],
    ["*", "/"],
    ["%%", "%/%"],
    ["%*%"],
    ["prefix -", "prefix +"],
    ["^"],
]
_PRECEDENCE = {op: level for level, ops in enumerate(_LOOSEST_FIRST, 1) for op in ops}
_SYNONYMS = {"||": "|", "&&": "&"}
_BOOLEANS = {"TRUE": True, "FALSE": False}
KEYWORDS = frozenset({"if", "else", "for", "parfor", "while", "function", "in", *_BOOLEANS})


class ExpressionParser(TokenStream):
    @recursive
    def expression(self, tighter_than: int = 0) -> Expression:
        self.descend()
        start = self.next.span.start
        left = self._prefixed()
        while (level := _PRECEDENCE.get(self.next.kind, 0)) > tighter_than:
            symbol = self.take()
            right = self.expression(level - 1 if symbol.kind == "^" else level)
            span = self.since(symbol.span)._replace(start=start)
            left = Operation(span, _SYNONYMS.get(symbol.kind, symbol.kind), (left, right))
        self.ascend()
        return left

    def name(self, wanted: str = "a name") -> Name:
        if self.next.text in KEYWORDS:
            raise self.unexpected(wanted)
        token = self.expect(NAME, wanted)
        return Name(token.span, token.text)

    def call(self, function: Name) -> Call:
        arguments = self.listed("(", self._argument)
        names, operands = tuple(a[0] for a in arguments), tuple(a[1] for a in arguments)
        return Call(self.since(function.span), function.name, operands, names)

    def index(self, target: Expression) -> Operation:
        opener = self.expect("[")
        rows = self._range(target, "nrow")
        cols = self._range(target, "ncol") if self.skip(",") else (self._nothing(),) * 2
        if self.next.kind == ",":
            raise ScriptError(
                "an index has at most two parts: rows and columns", self.next.span.location()
            )
        self.close(opener)
        span = self.since(opener.span)._replace(start=target.span.start)
        return Operation(span, "<index>", (target, *rows, *cols))

    def _prefixed(self) -> Expression:
        level = _PRECEDENCE.get(f"prefix {self.next.kind}")
        if level is None:
            operand = self._primary()
            while self.next.kind == "[" and not self._at_targets():
                operand = self.index(operand)
            return operand
        symbol = self.take()
        operand = self.expression(level)
        span = self.since(symbol.span)
        if symbol.kind == "+":
            return operand
        if (
            symbol.kind == "-"
            and isinstance(operand, Literal)
            and type(operand.value) in (int, float)
        ):
            return Literal(span, -operand.value)  # type: ignore[operator]
        return Operation(span, "!" if symbol.kind == "!" else "<minus>", (operand,))

    def _at_targets(self) -> bool:
        """Whether `[a, b] =` follows, which looks like an index as line breaks mean nothing."""
        return self.ahead(1).kind == NAME and self.position in self._assigned_brackets

    @cached_property
    def _assigned_brackets(self) -> set[int]:
        """The positions of each [ whose ] comes just before an assignment."""
        found, opened = set(), []
        for at, token in enumerate(self.tokens):
            if token.kind == "[":
                opened.append(at)
            elif token.kind == "]" and opened:
                opener = opened.pop()
                if self.tokens[at + 1].kind in ("=", "<-"):
                    found.add(opener)
        return found

    def _primary(self) -> Expression:
        token = self.next
        if token.kind == NUMBER:
            return Literal(self.take().span, _number(token))
        if token.kind == STRING:
            return Literal(self.take().span, string_value(token))
        if token.kind == ARGUMENT:
            return Argument(self.take().span, token.text[1:])
        if self.at_word(*_BOOLEANS):
            return Literal(self.take().span, _BOOLEANS[token.text])
        if token.kind == "[":
            entries = self.listed("[", self.expression)
            return Operation(self.since(token.span), "<list>", (self._nothing(), *entries))
        if self.skip("("):
            inner = self.expression()
            self.close(token)
            return inner
        name = self.name("an expression")
        if self.next.kind != "(":
            return name
        call = self.call(name)
        # SystemDS lets a call end in a semicolon even in the middle of an expression.
        if self.next.kind == ";" and self.ahead(1).kind in (")", "]", ",", *_PRECEDENCE):
            self.take()
        return call

    def _argument(self) -> tuple[Name | None, Expression]:
        if self.next.kind == NAME and self.ahead(1).kind == "=":
            token = self.take()
            self.take()
            return Name(token.span, token.text), self.expression()
        return None, self.expression()

    def _range(self, target: Expression, size: str) -> tuple[Expression, Expression]:
        if self.next.kind in (",", "]"):
            return self._nothing(), self._nothing()
        first = Literal(self.next.span, 1) if self.next.kind == ":" else self.expression()
        colon = self.next.span
        if not self.skip(":"):
            return first, self._nothing()
        if self.next.kind in (",", "]"):
            return first, Operation(colon, size, (target,))
        return first, self.expression()

    def _nothing(self) -> Literal:
        span = self.next.span
        return Literal(Span(span.source, span.start, span.start, span.start), None)


def _number(token: Token) -> int | float:
    text = token.text.rstrip("Ll")
    if not text.isdigit():
        return float(text)
    integer = parse_integer(text)
    if integer is None:
        message = "this integer does not fit in 64 bits; add .0 to make it a double"
        raise ScriptError(message, token.span.location())
    return integer
