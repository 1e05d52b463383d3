"""Positions in the user's source."""

from __future__ import annotations

from bisect import bisect_right
from itertools import accumulate
from typing import NamedTuple

from foretell.errors import Location
from foretell.support.lazy import cached_property


class Source:
    """The text of one file, under the name that the user gave it."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text
        self.in_library = False

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.lines[:-1])]

    def extend(self, text: str) -> None:
        self.text += text
        for cached in ("lines", "line_starts"):
            vars(self).pop(cached, None)

    def line_at(self, offset: int) -> int:
        return bisect_right(self.line_starts, offset)


class Span(NamedTuple):
    """A range of source text, by character offsets."""

    source: Source
    start: int
    end: int
    focus: int
    """Where the caret goes: the operator of `a + b`, the name of a call."""
    calls: tuple[tuple[str, Span], ...] = ()
    """The enclosing inlined functions and where each was called, innermost first."""

    @property
    def line(self) -> int:
        return self.source.line_at(self.focus)

    @property
    def line_range(self) -> tuple[int, int]:
        return self.source.line_at(self.start), self.source.line_at(max(self.start, self.end - 1))

    @property
    def outside_library(self) -> Span | None:
        """This span, or if it is in a library, the user's call at which it was inlined."""
        spans = (self, *[call for _, call in self.calls])
        return next((span for span in spans if not span.source.in_library), None)

    def text(self, width: int = 40) -> str:
        """The source on one line, shortened to `width`."""
        end = min(self.end, self.start + 8 * width)
        text = " ".join(self.source.text[self.start : end].split())
        return text if len(text) <= width and end == self.end else text[: width - 3] + "..."

    def through(self, last: Span) -> Span:
        return Span(self.source, self.start, last.end, self.focus, self.calls)

    def location(self) -> Location:
        line = self.line
        base = self.source.line_starts[line - 1]
        underline = range(self.start - base, self.end - base)
        text = self.source.lines[line - 1]
        column = self.focus - base + 1
        calls = tuple((name, call.location()) for name, call in self.calls)
        in_library = self.source.in_library
        return Location(self.source.name, line, column, text, underline, in_library, calls)


def span_of_text(name: str, text: str) -> Span:
    """A span over a whole text that is in no file, for messages to quote."""
    return Span(Source(name, text), 0, len(text), 0)


class Origin(NamedTuple):
    """Where an operation and its operands were written, so that errors use the user's names."""

    span: Span
    operands: tuple[Span | None, ...] = ()
    folded: bool = False
    """The hop was folded to a literal from what the compiler knew of this run."""
    name: str = ""
    """For a report on NumPy code: the variable that holds its result, or else its text."""


def is_variable(name: str) -> bool:
    """Whether an `Origin.name` is a variable or an attribute, and not an expression."""
    return all(x.isidentifier() for x in name.split("."))
