"""The list of what is alive at a peak, as the page shows it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from foretell.forecast.external import Peak, Place
from foretell.reports.html.page import Json
from foretell.reports.peak import PlaceName, array_name
from foretell.reports.units import memory, outline

_MOST_LISTED = 100


class Held(NamedTuple):
    name: str
    bytes: float
    shape: str = ""
    place: str = ""
    line: int | None = None
    node: int | None = None
    """`line` and `node` are the positions of what a click selects."""


def held_list(caption: str, held: Sequence[Held], rest: Sequence[Held] = ()) -> Json:
    listed = list(held[:_MOST_LISTED])
    if others := held[_MOST_LISTED:]:
        listed.append(Held(f"{len(others):,} more", sum(x.bytes for x in others)))
    return {"caption": caption, "held": [x._asdict() for x in (*listed, *rest)]}


def plan_peak(
    peak: Peak,
    place_name: PlaceName,
    position_of: Callable[[Place | None], int | None],
    *,
    is_partial: bool = False,
) -> list[Json]:
    held = [
        Held(
            array_name(x),
            x.bytes,
            outline(x.shape, x.dtype),
            place_name(x.place),
            position_of(x.place),
        )
        for x in peak.arrays
    ]
    left = peak.bytes - sum(x.bytes for x in held)
    rest = [Held("Python, libraries and the rest", left)] * (left > 0)
    where = place_name(peak.place)
    caption = memory(peak.bytes) + " until the forecast stops" * is_partial
    caption += f", at {where}" * bool(where)
    if not (shares := sorted((Held(*share) for share in peak.shares), key=lambda x: -x.bytes)):
        return [held_list(caption, held, rest)]
    return [held_list(f"{caption}, by purpose", shares), held_list("by array", held, rest)]
