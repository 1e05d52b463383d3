"""A cursor over tokens, with the errors that all of the parser shares."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from foretell.errors import ScriptError
from foretell.frontends.dml.lexer import END, NAME, Token, tokenize
from foretell.ir.spans import Source, Span
from foretell.support import limits

T = TypeVar("T")

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_HINTS = {
    "<-": "; to compare with a negative number, write < -",
    "=": "; to compare, write ==",
    ":": "; outside an index or a for loop, write seq(from, to)",
}


class TokenStream:
    def __init__(self, source: Source) -> None:
        self.tokens = tokenize(source)
        self.position = 0
        self.next = self.tokens[0]
        self._depth = 0

    def ahead(self, count: int) -> Token:
        return self.tokens[min(self.position + count, len(self.tokens) - 1)]

    def take(self) -> Token:
        token = self.next
        self.next = self.ahead(1)
        self.position += 1
        return token

    def skip(self, kind: str) -> bool:
        found = self.next.kind == kind
        if found:
            self.take()
        return found

    def at_word(self, *words: str) -> bool:
        return self.next.kind == NAME and self.next.text in words

    def expect(self, kind: str, wanted: str | None = None) -> Token:
        if self.next.kind != kind:
            raise self.unexpected(wanted or kind)
        return self.take()

    def expect_word(self, word: str) -> None:
        if not self.at_word(word):
            raise self.unexpected(word)
        self.take()

    def close(self, opener: Token) -> Token:
        closer = _CLOSERS[opener.kind]
        if self.next.kind == closer:
            return self.take()
        # Past the end of the line, the opening bracket is the better clue.
        if self.next.kind == END or self.next.span.line > self.since(opener.span).line_range[1]:
            raise ScriptError(f"this {opener.kind} is never closed", opener.span.location())
        raise self.unexpected(closer)

    def listed(self, opening: str, item: Callable[[], T]) -> list[T]:
        """Items between brackets, separated by commas."""
        opener = self.expect(opening)
        items = []
        while self.next.kind != _CLOSERS[opening]:
            items.append(item())
            if not self.skip(","):
                break
        self.close(opener)
        return items

    def since(self, first: Span) -> Span:
        """From `first` through the last token taken."""
        return first.through(self.tokens[self.position - 1].span)

    def unexpected(self, wanted: str, hint: str = "") -> ScriptError:
        from foretell.frontends.dml.foreign_syntax import token_hint

        token = self.next
        found = "the end of the file" if token.kind == END else token.span.text()
        if wanted in ")]":
            hint = _HINTS.get(token.kind, "")
        hint = hint or token_hint(self.ahead(-1).text, token.text, self.ahead(1).text)
        return ScriptError(f"expected {wanted}, but found {found}{hint}", token.span.location())

    def descend(self) -> None:
        self._depth += 1
        if self._depth > limits.NESTING:
            message = f"this is nested more than {limits.NESTING} deep"
            raise ScriptError(message, self.next.span.location())

    def ascend(self) -> None:
        self._depth -= 1
