"""Formats figures for people to read."""

from __future__ import annotations

from collections.abc import Sequence

_SECONDS = ((3600.0, 2, "h"), (60.0, 2, "min"), (1.0, 0.1, "s"), (1e-3, 1, "ms"), (1e-6, 0, "µs"))
_BYTES = ((1e15, "PB"), (1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB"))


def duration(seconds: float) -> str:
    unit, _, name = next(entry for entry in _SECONDS if seconds >= entry[0] * entry[1])
    return f"{_rounded(seconds / unit)} {name}"


def memory(size: float) -> str:
    for unit, name in _BYTES:
        if size >= unit:
            return f"{_rounded(size / unit)} {name}"
    return f"{size:.0f} B"


def outline(shape: Sequence[int] | None, dtype: str) -> str:
    return f"{' x '.join(f'{length:,}' for length in shape or ())} {dtype}".strip()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(text: str) -> str:
    """Replaces the characters that a terminal would act on with spaces."""
    return "".join(character if character.isprintable() else " " for character in text)


def _rounded(number: float) -> str:
    return (
        f"{number:,.0f}"
        if number >= 9.95
        else f"{number:.1f}"
        if number >= 0.995
        else f"{number:.2f}"
    )


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."
