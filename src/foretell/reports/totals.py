"""The totals of a forecast, for any kind of program."""

from __future__ import annotations

from typing import NamedTuple

from foretell.reports.units import duration


class Totals(NamedTuple):
    """The fields are named as in `Plan` and the JSON. None means unknown."""

    seconds: float | None = None
    seconds_low: float | None = None
    seconds_high: float | None = None
    peak_bytes: int | None = None
    peak_bytes_high: int | None = None
    peak_bytes_bound: int | None = None
    seconds_of_later_calls: float | None = None
    seconds_without_jit: float | None = None

    @property
    def time_range(self) -> str:
        """The range as text. Empty if there is none, or if both ends print the same."""
        if self.seconds_low is None or self.seconds_high is None:
            return ""
        low, high = duration(self.seconds_low), duration(self.seconds_high)
        return f"{low} to {high}" * (low != high)


def whole_bytes(size: float | None) -> int | None:
    return None if size is None else round(size)
