"""The network between a client and its sites. Its figures are assumed, and not calibrated."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from foretell.backends.federated.access import is_loopback
from foretell.runtime.placement import Traffic

SECONDS_FOR_A_STEP = 3e-4
"""To check, send and take apart one step, for each site."""
SECONDS_TO_CONNECT = 0.25
BYTES_FOR_FLIGHT = 60e6
"""These two are mostly for loading the library."""


class Network(NamedTuple):
    bandwidth: float
    """Bytes a second, which all sites share."""
    round_trip_seconds: float


LOOPBACK = Network(500e6, 1e-3)
BETWEEN_SITES = Network(12.5e6, 0.02)


def transfer_seconds(traffic: Sequence[Traffic]) -> float:
    """The sites are asked at the same time."""
    waiting = sending = 0.0
    for site, sent, received, requests in traffic:
        network = LOOPBACK if is_loopback(site.rpartition(":")[0]) else BETWEEN_SITES
        waiting = max(waiting, requests * network.round_trip_seconds)
        sending += (sent + received) / network.bandwidth + SECONDS_FOR_A_STEP
    return waiting + sending
