"""The arrays that are alive at the peak, in words and as JSON."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from foretell.forecast.external import LiveArray, Peak, Place
from foretell.reports.units import memory, outline, printable

PlaceName = Callable[[Place | None], str]

_MOST_ARRAYS = 5
_LEAST_SHARE = 0.01
_LEAST_BYTES = 1e6


def array_name(array: LiveArray) -> str:
    if array.name is None:
        return "a temporary" if array.copies == 1 else f"{array.copies:,} temporaries"
    return printable(array.name) + f" ({array.copies:,} arrays)" * (array.copies > 1)


def peak_lines(peak: Peak | None, place_name: PlaceName) -> Iterator[str]:
    """Describes the peak in words, leaving out arrays that are negligible next to the process."""
    if peak is None:
        return
    if (total := sum(array.bytes for array in peak.arrays)) >= _LEAST_BYTES:
        largest = peak.arrays[:_MOST_ARRAYS]
        shown = [array for array in largest if array.bytes >= _LEAST_SHARE * total] or largest
        yield _sizes(peak, shown, place_name)
        alike: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for array in (x for x in shown if x.shape):
            name = array.name or array_name(array).replace("a temp", "the temp")
            alike[outline(array.shape, array.dtype)][name] = None
        shapes = "; ".join(f"{', '.join(names)}: {shape}" for shape, names in alike.items())
        yield from [printable(f"  {shapes}")] * bool(shapes)
    if peak.shares:
        shares = ", ".join(f"{printable(purpose)} {memory(size)}" for purpose, size in peak.shares)
        yield f"the peak by purpose: {shares}"


def _sizes(peak: Peak, shown: Sequence[LiveArray], place_name: PlaceName) -> str:
    where, parts = place_name(peak.place), []
    for array in shown:
        made = place_name(array.place)
        is_news = bool(made) and (made != where or None not in (array.name, array.shape))
        parts.append(f"{array_name(array)} {memory(array.bytes)}" + f" ({made})" * is_news)
    rest = peak.arrays[len(shown) :]
    if (size := sum(x.bytes for x in rest)) >= _LEAST_SHARE * sum(x.bytes for x in peak.arrays):
        parts.append(f"{sum(array.copies for array in rest):,} more with {memory(size)}")
    return "at the peak" + f", {where}" * bool(where) + f": {', '.join(parts)}"


def peak_json(peak: Peak | None) -> dict[str, Any]:
    arrays, shares = (peak.arrays, peak.shares) if peak else ((), ())
    return {
        "peak_at": peak and peak.place and place_json(peak.place),
        "alive_at_peak": [
            {
                "name": array.name,
                "shape": None if array.shape is None else [*array.shape],
                "dtype": array.dtype,
                "bytes": round(array.bytes),
                "copies": array.copies,
                **place_json(array.place),
            }
            for array in arrays
        ],
        "peak_shares": [{"purpose": name, "bytes": round(size)} for name, size in shares],
    }


def place_json(place: Place | None) -> dict[str, Any]:
    return {"file": place and place.file, "line": place and place.line}
