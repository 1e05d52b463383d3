"""The exceptions that foretell raises, and the source locations in their messages."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

_EXCERPT_WIDTH = 120
_CALLS_SHOWN = 10


class Location(NamedTuple):
    """A place in a source file. Lines and columns count from 1."""

    file: str
    line: int
    column: int
    text: str
    """The whole source line."""
    underline: range
    """The offsets in `text` of the expression at fault."""
    in_library: bool = False
    calls: tuple[tuple[str, Location], ...] = ()
    """The inlined calls that enclose this place, innermost first."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The source line, and under it a caret."""
        caret = self.column - 1
        first = 0 if caret < _EXCERPT_WIDTH else caret - _EXCERPT_WIDTH // 2
        shown = self.text[first : first + _EXCERPT_WIDTH]
        marks = "".join(
            "^" if at == caret else "~" if at in self.underline else " "
            for at in range(first, max(first + len(shown), caret + 1))
        )
        printable = "".join(c if c.isprintable() else " " for c in shown)
        return f"  {printable}\n  {marks.rstrip()}"


class ForetellError(Exception):
    """The base of all errors that foretell raises on purpose."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.location = location
        self.calls: list[tuple[str, Location]] = []
        """The functions that were running and where each was called, innermost first."""
        self.kernel_node: int | None = None
        """Which node of a fused kernel failed, if that is known."""

    @property
    def _stack(self) -> list[tuple[str, Location]]:
        stack = [*self.location.calls] if self.location else []
        for name, place in self.calls:
            stack += [(name, place), *place.calls]
        return stack

    @property
    def shown_at(self) -> Location | None:
        """Where to report the error: the user's own line, if it arose inside a library."""
        places = [self.location, *[place for _, place in self._stack]] if self.location else []
        return next((place for place in places if not place.in_library), self.location)

    def __str__(self) -> str:
        if (shown := self.shown_at) is None:
            return f"error: {self.message}"
        lines = [f"{shown}: error: {self.message}"]
        lines += [shown.excerpt()] * bool(shown.text)
        lines += [f"  at {self.location}"] * (shown is not self.location)
        calls = [f"  in {name}(), called from {place}" for name, place in self._stack]
        if len(calls) > _CALLS_SHOWN:
            kept = _CALLS_SHOWN // 2
            calls[kept:-kept] = [f"  ... {len(calls) - 2 * kept} more calls"]
        return "\n".join(lines + calls)


class ScriptError(ForetellError):
    """An error in the user's script or files."""

    plan: Any = None
    """If the error ended a run that `explain` made, the `Plan` with what had run until then."""


class ResourceError(ScriptError):
    """The memory, disk, cluster or GPU that a plan needs is not available."""


class UsageError(ForetellError):
    """Wrong settings or arguments to foretell itself."""


class ShapeError(ScriptError, ValueError):
    """Arrays whose shapes do not fit together."""


class IndexingError(ScriptError, IndexError):
    """An index that is out of bounds, or of the wrong kind."""


class UnsupportedError(UsageError, TypeError):
    """An operation that foretell does not support, or that is invalid for these dtypes."""


class NoValueError(UsageError, TypeError):
    """The code asked for the value of a placeholder or of a loop's state, which has none."""


class UnknownFunctionError(UsageError, AttributeError):
    """A name that `foretell.library` does not have."""


class InternalError(ForetellError):
    """A bug in foretell."""


def suggestion(name: str, candidates: Iterable[str]) -> str:
    """A "did you mean" to end a message with, or nothing."""
    import difflib

    by_lower_case = {candidate.lower(): candidate for candidate in sorted(candidates)}
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.6)
    return f"; did you mean {by_lower_case[close[0]]}?" if close else ""
