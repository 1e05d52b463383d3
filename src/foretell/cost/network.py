"""The network between a client and its sites. Its figures are assumed, and not calibrated."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from foretell.backends.federated.access import is_loopback
from foretell.runtime.placement import Traffic

SECONDS_FOR_A_STEP = 3e-4
"""The time to check, send and decode one step, for each site."""
SECONDS_TO_CONNECT = 0.25
BYTES_FOR_FLIGHT = 60e6
"""The time to connect and the memory for Arrow Flight are mostly for loading that library."""


class Network(NamedTuple):
    bandwidth: float
    """Bytes a second, which all sites share."""
    round_trip_seconds: float


LOOPBACK = Network(500e6, 1e-3)
BETWEEN_SITES = Network(12.5e6, 0.02)


def transfer_seconds(traffic: Sequence[Traffic]) -> float:
    """The time for some traffic. The sites are asked at the same time."""
    waiting = sending = 0.0
    for site, sent, received, requests in traffic:
        network = LOOPBACK if is_loopback(site.rpartition(":")[0]) else BETWEEN_SITES
        waiting = max(waiting, requests * network.round_trip_seconds)
        sending += (sent + received) / network.bandwidth + SECONDS_FOR_A_STEP
    return waiting + sending
