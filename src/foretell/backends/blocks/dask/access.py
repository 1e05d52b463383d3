"""Connects to a cluster. Dask itself is imported only then."""

from __future__ import annotations

from typing import TYPE_CHECKING

from foretell.errors import ResourceError

if TYPE_CHECKING:
    from foretell.backends.blocks.dask.link import ClusterResources
    from foretell.backends.blocks.dask.store import DaskStore
    from foretell.blocked.store import Capacity
    from foretell.ops.operator import Context
    from foretell.settings import Settings


def survey(settings: Settings) -> ClusterResources:
    """The workers, threads and memory of the running cluster that the settings name."""
    _require_dask()
    from foretell.backends.blocks.dask.connection import link_for

    return link_for(settings.cluster).survey()


def connect(context: Context, capacity: Capacity) -> DaskStore:
    """A store on the cluster."""
    _require_dask()
    cluster, local = context.settings.cluster, None
    if cluster in (None, "local"):  # first, so that it starts while this process loads Dask
        from foretell.backends.blocks.dask.local import local_cluster

        threads = max(1, capacity.slots // capacity.workers)
        local = local_cluster(capacity.workers, threads, capacity.worker_bytes)
    from foretell.backends.blocks.dask.connection import link_for
    from foretell.backends.blocks.dask.store import DaskStore

    link = link_for(local.address, local.credentials) if local else link_for(cluster)
    if local is None:
        link.check_workers()
    return DaskStore(link, context, capacity)


def _require_dask() -> None:
    from importlib.util import find_spec

    if not (find_spec("dask") and find_spec("distributed")):
        raise ResourceError("a cluster needs Dask: pip install 'foretell[distributed]'")
