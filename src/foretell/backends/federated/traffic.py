"""The bytes that pass between a client and each of its sites, forecast or measured."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock

from foretell.runtime.placement import Traffic


class Meter:
    def __init__(self) -> None:
        self._sites: dict[str, Traffic] = {}
        self._lock = Lock()

    def add(self, site: str, sent: float, received: float, requests: float = 1) -> None:
        with self._lock:
            _, *before = self._sites.get(site, Traffic(site))
            totals = map(sum, zip(before, (sent, received, requests), strict=True))
            self._sites[site] = Traffic(site, *totals)

    @property
    def totals(self) -> tuple[Traffic, ...]:
        return tuple(self._sites.values())


def summed(traffic: Iterable[Traffic]) -> tuple[Traffic, ...]:
    meter = Meter()
    for part in traffic:
        meter.add(*part)
    return meter.totals


current_meter: ContextVar[Meter | None] = ContextVar("current_meter", default=None)


@contextmanager
def metered() -> Iterator[Meter]:
    token = current_meter.set(meter := Meter())
    try:
        yield meter
    finally:
        current_meter.reset(token)
