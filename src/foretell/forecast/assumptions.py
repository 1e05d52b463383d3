"""Parses and looks up assumptions: what a user or an earlier run says the compiler cannot know."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from foretell.errors import UsageError, suggestion
from foretell.ir.blocks import BasicBlock, For, If, While
from foretell.ir.hops import Hop
from foretell.ir.program import Program
from foretell.ir.spans import Source, Span

_SUBJECTS = {
    "trips": "loop",
    "rows": "matrix of unknown height",
    "cols": "matrix of unknown width",
    "sparsity": "matrix",
    "taken": "undecided `if`",
    "depth": "function that recurses",
}
DEEPEST_RECURSION = 1000
"""The deepest recursion that a forecast follows."""
_SHARES = ("sparsity", "taken")
_LARGEST_COUNT = 2**62
_MOST_PLACES_LISTED = 8
_FORM = re.compile(r"(?:(?:(.+):)?(\d{1,9})|([A-Za-z][\w.]*)):\s*(\w+)\s*=(.*)")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_TARGETS = re.compile(r"(?:^|[;{)])\s*(?:([A-Za-z][\w.]*)|\[([^\]]*)\])\s*(?:=(?!=)|<-)")

Notes = dict[tuple[Span, str], None]
"""An ordered set of notes, each with its source position."""


class Assumption(NamedTuple):
    file: str | None
    """None for the main script."""
    line: int | None
    variable: str | None
    key: str
    value: float
    learned: bool = False
    """Whether it was learned from an earlier run. If so, it may match nothing, and known facts
    override it."""
    code: tuple[str, int] | None = None
    """The result of `code_at`. If known, it is used instead of `line`, which an edit above would
    shift."""

    def __str__(self) -> str:
        place = self.variable or (f"{self.file}:{self.line}" if self.file else self.line)
        value = self.value if self.value % 1 else int(self.value)
        return f"{place}:{self.key}={value}"

    def described(self) -> str:
        value, subject = self.value, self.variable or "the result"
        said = {
            "trips": f"the loop runs {value:,.0f} iterations",
            "rows": f"{subject} has {value:,.0f} rows",
            "cols": f"{subject} has {value:,.0f} columns",
            "sparsity": f"{subject} has a sparsity of {value:.3g}",
            "taken": f"the condition is true in {value:.0%} of its runs",
            "depth": f"the function recurses {value:,.0f} calls deep",
        }[self.key]
        return f"{said}, {'as in the earlier run' if self.learned else 'as given'}"


def parse_assumption(text: str) -> Assumption:
    """Parses `PLACE:KEY=VALUE`, where PLACE is `LINE`, `FILE:LINE` or a variable."""
    form = _FORM.fullmatch(str(text).strip())
    if form is None:
        raise UsageError(
            f"an assumption is PLACE:KEY=VALUE, such as 14:trips=200 or X:rows=1e6, not {text!r}"
        )
    file, line, variable, key, written = form.groups()
    if key not in _SUBJECTS:
        hint = suggestion(key, _SUBJECTS) or f"; choose from {', '.join(_SUBJECTS)}"
        raise UsageError(f"there is no such thing to assume as {key}{hint}")
    try:
        value = float(_THOUSANDS.sub("", written) if key not in _SHARES else written)
    except ValueError:
        value = math.nan
    if key in _SHARES and not 0 <= value <= 1:
        raise UsageError(f"{key} must be a share from 0 to 1, not {written!r}")
    if key not in _SHARES and not (0 <= value <= _LARGEST_COUNT and value.is_integer()):
        raise UsageError(f"{key} must be a whole number, 0 or more, not {written!r}")
    if key == "depth" and not 1 <= value <= DEEPEST_RECURSION:
        raise UsageError(f"depth must be from 1 to {DEEPEST_RECURSION:,}, not {written!r}")
    return Assumption(file, int(line) if line else None, variable, key, value)


def place_of(span: Span, main: Source) -> str:
    """The PLACE by which an assumption refers to `span`."""
    if span.source is main:
        return str(span.line)
    return f"{os.path.basename(span.source.name)}:{span.line}"


def code_at(source: Source, line: int) -> tuple[str, int]:
    """The text of a line, and the number of identical lines above it."""
    text = source.lines[line - 1].strip()
    return text, sum(above.strip() == text for above in source.lines[: line - 1])


class Assumptions:
    """Finds the assumptions for a place, and records which ones matched."""

    def __init__(self, given: Iterable[Assumption], main: Source) -> None:
        # The user's assumptions override learned ones, and later ones override earlier ones.
        self._given = sorted(given, key=lambda assumption: not assumption.learned)[::-1]
        self._main = main
        self._asked: dict[str, dict[str, None]] = {key: {} for key in _SUBJECTS}
        self._matched: set[Assumption] = set()

    def __bool__(self) -> bool:
        return bool(self._given)

    def place_of(self, span: Span) -> str:
        return place_of(span, self._main)

    def find(self, key: str, span: Span, variable: str | None = None) -> Assumption | None:
        """The assumption for the code at `span`, or for a use of `variable` there."""
        if not self._given:
            return None
        if variable is None:
            self._asked[key][place_of(span, self._main)] = None
        found = self._for(key, span, variable)
        self._matched.update(found)
        return found[0] if found else None

    def match_unreached(self, program: Program, reached: Container[Hop]) -> None:
        """Matches the assumptions for code that the forecast did not reach. One assumption may make
        the place of another unreachable, which is not an error."""
        for block in program.blocks() if self._given else ():
            if isinstance(block, For | While):
                self.find("trips", block.span)
            elif isinstance(block, If) and block.known is None:
                self.find("taken", block.span)
            for hop in block.hops if isinstance(block, BasicBlock) else ():
                if hop not in reached and hop.inputs and not hop.info.is_bounded:
                    for key in ("rows", "cols"):
                        self._matched.update(self._for(key, hop.span, None))

    def _for(self, key: str, span: Span, variable: str | None) -> list[Assumption]:
        return [x for x in self._given if x.key == key and self._is_for(x, span, variable)]

    def require_all_matched(self) -> None:
        for assumption in self._given:
            if not (assumption.learned or assumption in self._matched):
                subject, places = _SUBJECTS[assumption.key], list(self._asked[assumption.key])
                listed = ", ".join(places[:_MOST_PLACES_LISTED])
                listed += ", ..." * (len(places) > _MOST_PLACES_LISTED)
                hint = f"there is one at line {listed}" if places else "the plan has none"
                raise UsageError(f"--assume {assumption} matches no {subject}; {hint}")

    def _is_for(self, assumption: Assumption, span: Span, variable: str | None) -> bool:
        if variable is not None:
            return assumption.variable == variable
        if assumption.variable is not None:
            is_size = assumption.key not in ("trips", "taken", "depth")
            return is_size and span.source is self._main and assumption.variable in _assigned(span)
        if not _is_at(assumption, span):
            return False
        if assumption.file is None:
            return span.source is self._main
        name, wanted = os.path.normpath(span.source.name), os.path.normpath(assumption.file)
        return name == wanted or name.endswith(os.sep + wanted)


def _is_at(assumption: Assumption, span: Span) -> bool:
    if assumption.code is None:
        return assumption.line == span.line
    same_text = span.source.lines[span.line - 1].strip() == assumption.code[0]
    return same_text and code_at(span.source, span.line) == assumption.code


def _assigned(span: Span) -> Iterator[str]:
    """The variables that the expression is assigned to. They are read from the source, as the
    optimizer drops the names of values that stay within a block."""
    before = span.source.text[span.source.line_starts[span.line - 1] : span.focus]
    for single, several in _TARGETS.findall(before)[-1:]:
        yield from (name.strip() for name in (single or several).split(","))
