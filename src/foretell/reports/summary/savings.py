"""What a measured run reused, and the time that this saved."""

from __future__ import annotations

from typing import NamedTuple

from foretell.ir.spans import Span
from foretell.reports.summary.contents import Note, Summary
from foretell.reports.units import duration

_LONGEST_CODE = 50
_NOUNS = {"result": "the result of", "call": "the call", "parts": "parts of"}


class Reused(NamedTuple):
    shown_at: Span
    code: str
    kind: str
    times: int
    seconds: float


def savings_of(summary: Summary) -> list[Reused]:
    """What the run reused, the greatest saving first."""
    savings = summary.actual.profiler.savings if summary.actual else {}
    found = [
        Reused(summary.calls.shown_at(span), span.text(_LONGEST_CODE), kind, *saving)
        for (span, kind), saving in savings.items()
    ]
    return sorted(found, key=lambda x: -x.seconds)


def reuse_notes(summary: Summary) -> list[Note]:
    return [
        (x.shown_at, f"{_NOUNS[x.kind]} {x.code}, {_times(x.times)}, saved {duration(x.seconds)}")
        for x in savings_of(summary)
    ]


def reuse_total(summary: Summary) -> str:
    seconds = [x.seconds for x in savings_of(summary)]
    return f"; reuse saved {duration(sum(seconds))}" if seconds else ""


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"
