"""A parser for the lenient JSON of specs: quotes are optional, and extra commas are ignored."""

from __future__ import annotations

import re
from typing import TypeAlias

from foretell.errors import ScriptError
from foretell.ops.frame_columns import quoted

Node: TypeAlias = "str | list[Node] | dict[str, Node]"
"""Numbers and booleans stay as text, because a category such as 007 must keep its spelling."""

_DEEPEST_NESTING = 20
_GAP = re.compile(r"(?:\s+|//[^\n]*|/\*.*?\*/)*+", re.DOTALL)
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""", re.DOTALL)
_WORD = re.compile(r"""(?:(?!//|/\*)[^{}\[\]:,"'\n])+""")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED = {"f": "\f", "n": "\n", "r": "\r", "t": "\t", **{mark: mark for mark in "\"'/\\"}}


def _unescaped(text: str) -> str:
    r"""Other backslashes stay, for the `\s` or `\b` of a regex."""

    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, escape[0])

    # A character beyond 16 bits is escaped as a surrogate pair.
    halves = _ESCAPE.sub(character, text).encode("utf-16-le", "surrogatepass")
    return halves.decode("utf-16-le", "replace")


class _Reader:
    def __init__(self, text: str, subject: str) -> None:
        self._text = text
        self._subject = subject
        self._at = 0

    def document(self) -> dict[str, Node]:
        if not self._takes("{"):
            raise self._expected("{")
        members = self._members(1)
        if self._next():
            raise self._expected("nothing more")
        return members

    def _next(self) -> str:
        if gap := _GAP.match(self._text, self._at):
            self._at = gap.end()
        return self._text[self._at : self._at + 1]

    def _takes(self, mark: str) -> bool:
        found = self._next() == mark
        self._at += found
        return found

    def _expected(self, wanted: str) -> ScriptError:
        rest = " ".join(self._text[self._at :].split())
        return ScriptError(
            f"{self._subject} needs {wanted} at character {self._at + 1}, "
            f"but {f'has {quoted(rest)}' if rest else 'ends there'}"
        )

    def _has_more(self, closing: str, is_first: bool) -> bool:
        if not is_first and self._next() not in (",", closing):
            raise self._expected(f"a comma or {closing}")
        while self._takes(","):
            pass
        return not self._takes(closing)

    def _members(self, depth: int) -> dict[str, Node]:
        members: dict[str, Node] = {}
        while self._has_more("}", not members):
            key = self._atom("a key or }")
            if not self._takes(":"):
                raise self._expected(f"a colon after {quoted(key)}")
            if key in members:
                raise ScriptError(f"{self._subject} gives {quoted(key)} twice")
            members[key] = self._value(depth)
        return members

    def _value(self, depth: int) -> Node:
        if depth > _DEEPEST_NESTING:
            raise ScriptError(f"{self._subject} is nested more than {_DEEPEST_NESTING} deep")
        if self._takes("{"):
            return self._members(depth + 1)
        if not self._takes("["):
            return self._atom("a value")
        entries: list[Node] = []
        while self._has_more("]", not entries):
            entries.append(self._value(depth + 1))
        return entries

    def _atom(self, wanted: str) -> str:
        is_quoted = self._next() in ("'", '"')
        match = (_QUOTED if is_quoted else _WORD).match(self._text, self._at)
        if match is None:
            raise self._expected("a closed quote" if is_quoted else wanted)
        self._at = match.end()
        return _unescaped(match[0][1:-1]) if is_quoted else match[0].strip()


def parse_object(text: str, subject: str = "the transform spec") -> dict[str, Node]:
    return _Reader(text, subject).document()
