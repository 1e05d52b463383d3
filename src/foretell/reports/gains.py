"""What a piece of advice would save, as shares of the total time and peak."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol, TypeVar

from foretell.reports.totals import Totals

OVER_BUDGET = "over-budget"

_LEAST_SHARE = 0.01


class Advised(Protocol):
    @property
    def kind(self) -> str: ...
    @property
    def text(self) -> str: ...
    @property
    def seconds_saved(self) -> float: ...
    @property
    def bytes_saved(self) -> float: ...


A = TypeVar("A", bound=Advised)


class Gain(NamedTuple):
    """A share is None if its total is unknown."""

    share_of_time: float | None
    share_of_peak: float | None

    def __str__(self) -> str:
        shares = zip(self, ("time", "peak"), strict=True)
        return " and ".join(f"{x:.0%} of the {of}" for x, of in shares if x and x >= _LEAST_SHARE)


def gain_of(advice: Advised, totals: Totals) -> Gain:
    def share(part: float, whole: float | None) -> float | None:
        return min(max(part, 0) / whole, 1.0) if whole else None

    seconds = totals.seconds_of_later_calls or totals.seconds
    return Gain(share(advice.seconds_saved, seconds), share(advice.bytes_saved, totals.peak_bytes))


def ranked(advice: Iterable[A], totals: Totals) -> list[A]:
    """Sorts advice by the share that it saves, after any warning that the program does not fit."""

    def worth(x: Advised) -> tuple[bool, float, float, float]:
        share = max(part or 0 for part in gain_of(x, totals))
        return x.kind == OVER_BUDGET, share, x.seconds_saved, x.bytes_saved

    return sorted(advice, key=worth, reverse=True)


def advice_json(advice: Advised, totals: Totals) -> dict[str, Any]:
    return {
        "kind": advice.kind,
        "text": advice.text,
        "seconds_saved": max(advice.seconds_saved, 0),
        "bytes_saved": max(round(advice.bytes_saved), 0),
        **gain_of(advice, totals)._asdict(),
    }
