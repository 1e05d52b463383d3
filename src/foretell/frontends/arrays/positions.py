"""Positions in the user's Python code."""

from __future__ import annotations

import linecache
import sys
from itertools import islice
from types import CodeType, FrameType
from typing import TypeVar

from foretell.errors import ForetellError
from foretell.ir.spans import Source, Span
from foretell.support.silencing import ignoring_warnings

CodePosition = tuple[CodeType, int]
"""A function, and the offset of an instruction in it. It is cheap to take and to compare."""

_PASSED_OVER = ("foretell.", "numpy.", "scipy.", "pandas.", "functools.")
_BYTES_IN_AN_INSTRUCTION = 2
_Error = TypeVar("_Error", bound=ForetellError)


class _PassedOver(dict[object, bool]):
    """Caches, by module name, whether a frame belongs to a library rather than the user."""

    def __missing__(self, module: object) -> bool:
        return self.setdefault(module, f"{module}.".startswith(_PASSED_OVER))


_is_passed_over = _PassedOver()


def caller(known_frames: int = 1) -> FrameType:
    frame = sys._getframe(known_frames)
    while _is_passed_over[frame.f_globals.get("__name__")] and (outer := frame.f_back):
        frame = outer
    return frame


def current_position() -> CodePosition:
    frame = caller(2)
    return frame.f_code, frame.f_lasti


def here(error: _Error) -> _Error:
    """The error, placed at the user's current line."""
    error.location = Spans().of(current_position()).location()
    return error


class Spans:
    """Maps code positions to spans, with one Source for each file. Code from `exec` is blank."""

    def __init__(self) -> None:
        self._sources: dict[str, Source] = {}
        self._spans: dict[tuple[str, CodePosition], Span] = {}

    def of(self, called_at: CodePosition) -> Span:
        key = called_at[0].co_filename, called_at  # code objects compare equal across files
        if key not in self._spans:
            self._spans[key] = self._span(*called_at)
        return self._spans[key]

    def _span(self, code: CodeType, offset: int) -> Span:
        positions = islice(code.co_positions(), offset // _BYTES_IN_AN_INSTRUCTION, None)
        first, last, start, end = next(positions, (None,) * 4)
        first = first or code.co_firstlineno
        source = self._source(code.co_filename, last or first)
        begin = _offset(source, first, start or 0)
        return Span(source, begin, _offset(source, last or first, end), begin)

    def _source(self, name: str, lines_needed: int) -> Source:
        if name not in self._sources:
            self._sources[name] = Source(name, "".join(linecache.getlines(name)))
        source = self._sources[name]
        if (missing := lines_needed - len(source.lines)) > 0:
            source.extend("\n" * missing)
        return source


def _offset(source: Source, line: int, utf8_column: int | None) -> int:
    before = source.lines[line - 1].encode()[:utf8_column].decode(errors="ignore")
    return source.line_starts[line - 1] + len(before)


class StatementSpans(Spans):
    """Spans for a report by line, in which a statement of several lines counts as its first."""

    def __init__(self) -> None:
        super().__init__()
        self._first_lines: dict[Source, dict[int, int]] = {}

    def _span(self, code: CodeType, offset: int) -> Span:
        span = super()._span(code, offset)
        if (source := span.source) not in self._first_lines:
            self._first_lines[source] = _first_lines(source.text)
        first = self._first_lines[source].get(span.line, 0)
        # False if the statement encloses the code, as with a lambda.
        is_own = first >= code.co_firstlineno
        return span._replace(focus=source.line_starts[first - 1]) if is_own else span


def _first_lines(text: str) -> dict[int, int]:
    """Maps each continuation line of a statement, or of a block's head, to its first line."""
    import ast

    try:
        with ignoring_warnings():
            statements = [x for x in ast.walk(ast.parse(text)) if isinstance(x, ast.stmt)]
    except (SyntaxError, ValueError, RecursionError):
        return {}
    found: dict[int, int] = {}
    for statement in statements:
        parts = [x for x in ast.iter_child_nodes(statement) if isinstance(x, ast.expr)]
        last = max((x.end_lineno or 0 for x in parts), default=0)
        found |= dict.fromkeys(range(statement.lineno + 1, last + 1), statement.lineno)
    return found
