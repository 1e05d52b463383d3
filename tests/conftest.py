import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from foretell.cost.machine import Machine
from foretell.cost.profiles import save_profile
from foretell.runtime.crowding import CROWD
from foretell.settings import Settings
from tests.support.sites import Site, data_folder

_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("seeded", derandomize=True, **_COMMON)
settings.register_profile("long", max_examples=3000, **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))

# A background job ignores Ctrl-C, and so would the processes that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_xdist_auto_num_workers():
    """xdist would count cores that a container may not use. Each worker starts its own servers."""
    return min(Settings().thread_count, 4)


@pytest.fixture(autouse=True, scope="session")
def _temporary_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FORETELL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        # The tests crowd each other, and those that compare bits need BLAS to keep its threads.
        patch.setattr(CROWD, "free_cores", lambda: None)
        save_profile(Machine(threads=2))  # so that no test calibrates by accident
        yield


@pytest.fixture(scope="session")
def cluster(_temporary_cache):
    """The address of a scheduler with two worker processes, of one thread and 2 GB each."""
    import dask.config

    from foretell.backends.blocks.dask.local import LocalCluster

    running = LocalCluster(workers=2, threads=1, memory=2_000_000_000)
    os.environ.update(running.client_environment)
    dask.config.refresh()
    yield running.address
    running.close()


@pytest.fixture(scope="session")
def sites(tmp_path_factory, _temporary_cache):
    """Three federated workers."""
    root = tmp_path_factory.mktemp("sites")
    running = [Site(data_folder(root / name), "--memory", "50MB") for name in "abc"]
    yield running
    for site in running:
        site.stop()
