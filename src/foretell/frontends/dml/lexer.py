"""Splits source text into tokens."""

from __future__ import annotations

import re
from typing import NamedTuple

from foretell.errors import ScriptError
from foretell.ir.spans import Source, Span

# The kind of a symbol is its own text.
NAME, NUMBER, STRING, ARGUMENT, END = "name", "number", "string", "argument", "end"

_WORD = r"[A-Za-z][A-Za-z0-9_]*(?:\.[A-Za-z][A-Za-z0-9_]*)*"
_TOKEN = re.compile(
    rf"""(?:\s+|\#[^\n]*|/\*.*?\*/|(?<=\))\.(?=\s))*+  # SystemDS overlooks a full stop
    (?:(?P<name>(?:{_WORD}::)?{_WORD})
      |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?[Ll]?)
      |(?P<string>"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+')
      |(?P<argument>\$(?:[A-Za-z][A-Za-z0-9_]*|[0-9]+))
      |(?P<symbol>%\*%|%/%|%%|<-|[<>=!+]=|&&|\|\||/(?!\*)|[-+*^<>=!&|()\[\]{{}},;:])
      |(?P<end>\Z)
      |(?P<stray>.))""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", '"': '"', "'": "'", "\\": "\\"}
_STRAY = {
    '"': "this string is never closed",
    "'": "this string is never closed",
    "/": "this comment is never closed",
    "%": "unexpected %; the remainder is %% and the matrix product is %*%",
    "@": "unexpected @; the matrix product is %*%",
    "$": "$ must be followed by the name or number of an argument",
    "_": "a name must start with a letter",
}


class Token(NamedTuple):
    kind: str
    text: str
    span: Span


def tokenize(source: Source) -> list[Token]:
    tokens = []
    for match in _TOKEN.finditer(source.text):
        kind = match.lastgroup or END
        text, start = match[kind], match.start(kind)
        if kind == END:
            break
        span = Span(source, start, match.end(), start)
        if kind == "stray":
            raise ScriptError(_STRAY.get(text, f"unexpected character {text!r}"), span.location())
        tokens.append(Token(text if kind == "symbol" else kind, text, span))
    end = tokens[-1].span.end if tokens else 0
    return [*tokens, Token(END, "", Span(source, end, end, end))]


def string_value(token: Token) -> str:
    """The string with its escapes replaced. Other backslashes stay, for regular expressions."""
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[0]), token.text[1:-1])
