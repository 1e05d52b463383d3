"""Parses a lambda, by precedence climbing."""

from __future__ import annotations

from typing import Any, NamedTuple

from foretell.ops.frames.java.lexer import END, LITERAL, NAME, Token, tokens_of
from foretell.ops.frames.java.values import CASTS, JavaError

NESTING = 64
"""The deepest nesting of brackets, arguments and prefix operators."""
HEIGHT = 200
"""The longest chain of operations that each take the result of the one before."""

_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >> >>>", "+ -", "* / %")
_PRECEDENCE = {symbol: at for at, level in enumerate(_LEVELS) for symbol in level.split()}
_PREFIXES = ("-", "+", "!", "~")
_CAST_TYPES = (*CASTS, "String")


class Node(NamedTuple):
    kind: str
    value: Any
    """A literal's value, a parameter's position, an operator, or the name of a member or type."""
    operands: tuple[Node, ...]
    height: int


def _node(kind: str, value: Any, *operands: Node) -> Node:
    height = 1 + max((operand.height for operand in operands), default=0)
    if height > HEIGHT:
        raise JavaError(f"it chains more than {HEIGHT} operations")
    return Node(kind, value, operands, height)


def parse(source: str) -> tuple[int, Node]:
    """The number of parameters, and the body."""
    if "->" not in source:
        raise JavaError('it must have the form "x -> expression"')
    return _Parser(tokens_of(source)).whole()


class _Parser:
    def __init__(self, tokens: list[Token]) -> None:
        self._tokens = tokens
        self._at = 0
        self._depth = 0
        self._parameters: list[str] = []

    def whole(self) -> tuple[int, Node]:
        bracketed = self._skip("(")
        while not self._parameters or self._skip(","):
            if self._peek().text == "String" and self._peek(1).kind == NAME:
                self._at += 1
            self._parameters.append(self._expect(NAME, "a parameter").text)
        if bracketed:
            self._expect(")")
        self._expect("->")
        if len(set(self._parameters)) < len(self._parameters):
            raise JavaError("two parameters have the same name")
        body = self._expression()
        self._expect(END, "an operator or the end")
        return len(self._parameters), body

    def _peek(self, ahead: int = 0) -> Token:
        return self._tokens[min(self._at + ahead, len(self._tokens) - 1)]

    def _skip(self, kind: str) -> bool:
        found = self._peek().kind == kind
        self._at += found
        return found

    def _expect(self, kind: str, wanted: str = "") -> Token:
        token = self._peek()
        if not self._skip(kind):
            raise JavaError(f"expected {wanted or kind}, found {token.text[:40]}")
        return token

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > NESTING:
            raise JavaError(f"it is nested more than {NESTING} deep")

    def _expression(self) -> Node:
        self._descend()
        node = self._binary(0)
        if self._skip("?"):
            chosen = self._expression()
            self._expect(":")
            node = _node("choice", None, node, chosen, self._expression())
        self._depth -= 1
        return node

    def _binary(self, lowest: int) -> Node:
        node = self._unary()
        while (level := _PRECEDENCE.get(symbol := self._peek().kind, -1)) >= lowest:
            self._at += 1
            self._descend()
            node = _node("binary", symbol, node, self._binary(level + 1))
            self._depth -= 1
        return node

    def _unary(self) -> Node:
        first, second, third = self._peek(), self._peek(1), self._peek(2)
        if first.kind in _PREFIXES:
            kind, value, length = "prefix", first.kind, 1
        elif (first.kind, third.kind) == ("(", ")") and second.text in _CAST_TYPES:
            kind, value, length = "cast", second.text, 3
        else:
            return self._postfix(self._primary())
        self._at += length
        self._descend()
        node = _node(kind, value, self._unary())
        self._depth -= 1
        return node

    def _postfix(self, node: Node) -> Node:
        while True:
            if self._skip("["):
                node = _node("index", None, node, self._expression())
                self._expect("]")
            elif self._skip("."):
                name = self._expect(NAME, "a method").text
                if self._skip("("):
                    node = _node("method", name, node, *self._listed(")"))
                else:
                    node = _node("field", name, node)
            else:
                return node

    def _listed(self, closer: str) -> list[Node]:
        entries: list[Node] = []
        while not self._skip(closer):
            if entries:
                self._expect(",", f", or {closer}")
            entries.append(self._expression())
        return entries

    def _primary(self) -> Node:
        if self._peek().kind == LITERAL:
            return _node("literal", self._expect(LITERAL).value)
        if self._skip("("):
            inner = self._expression()
            self._expect(")")
            return inner
        name = self._expect(NAME, "an expression").text
        if name in self._parameters:
            return _node("parameter", self._parameters.index(name))
        if name == "new":
            return self._creation(self._expect(NAME, "a type").text)
        return self._static_member(name)

    def _creation(self, type_name: str) -> Node:
        if self._skip("("):
            return _node("static", f"new {type_name}", *self._listed(")"))
        for symbol in "[]{":
            self._expect(symbol)
        entries = self._listed("}")
        if type_name in CASTS:
            entries = [_node("cast", type_name, entry) for entry in entries]
        return _node("array", None, *entries)

    def _static_member(self, owner: str) -> Node:
        if self._peek().kind != ".":
            raise JavaError(f"{owner} is not a parameter")
        # A package before the class name is ignored.
        while owner[0].islower() and self._peek(2).kind == "." and self._skip("."):
            owner = self._expect(NAME, "a class").text
        self._expect(".")
        name = f"{owner}.{self._expect(NAME, 'a method').text}"
        if self._skip("("):
            return _node("static", name, *self._listed(")"))
        return _node("constant", name)
