"""A cluster, as a machine profile describes it."""

from __future__ import annotations

from typing import NamedTuple

from foretell.runtime.resources import usable_bytes
from foretell.settings import Settings

BYTES_FOR_DASK = 60e6
_SECONDS_TO_START_WORKERS = 2.0


class Cluster(NamedTuple):
    """Each worker is assumed to compute as fast as the machine that the profile describes."""

    workers: int
    threads: int
    memory: float
    """The threads and the memory are those of each worker."""
    network_bandwidth: float = 3e8
    """Bytes a second, for each worker and for the driver."""
    task_seconds: float = 3e-3
    """What each task adds to a pass, whatever its work."""
    round_trip_seconds: float = 0.02
    connect_seconds: float = 1.0
    """The time to load Dask and reach the workers, and for them to load their libraries."""
    shares_machine: bool = False
    """Whether the workers run on the driver's machine."""


def cluster_for(described: Cluster | None, threads: int, settings: Settings) -> Cluster:
    """The cluster to plan for. A profile's comes first, so that a plan needs no live cluster."""
    cluster = described
    if cluster is None and settings.cluster in (None, "local"):
        workers = settings.workers or threads
        memory = settings.memory or usable_bytes() / (workers + 1)
        cluster = Cluster(workers, max(1, threads // workers), memory, shares_machine=True)
        cluster = cluster._replace(connect_seconds=_SECONDS_TO_START_WORKERS)
    elif cluster is None:
        from foretell.backends.blocks.dask.access import survey

        found = survey(settings)
        cluster = Cluster(found.workers, found.threads, found.memory, shares_machine=found.is_here)
    return cluster._replace(workers=settings.workers or cluster.workers)
