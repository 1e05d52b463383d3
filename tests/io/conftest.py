import pytest

from foretell.io.text import fields, lines, output
from tests.io.blocks import TINY, on_disk
from tests.support.operators import RecordingContext


@pytest.fixture(params=["small", "large"])
def either_size(request, monkeypatch):
    """Runs a test twice: as it is, and as if its files were large enough for Arrow and threads."""
    if request.param == "large":
        monkeypatch.setattr(fields, "ARROW_FROM_BYTES", 0)
        monkeypatch.setattr(output, "ARROW_FROM_ELEMENTS", 0)
        monkeypatch.setattr(lines, "CHUNK_BYTES", 61)


@pytest.fixture
def workers(cluster):
    from foretell.backends.blocks.dask.access import connect

    capacity = TINY._replace(slots=2, workers=2, cache_bytes=1e9, worker_bytes=2e9, batch=8)
    return connect(RecordingContext(cluster=cluster), capacity)


@pytest.fixture(params=["disk", "workers"])
def store(request):
    return on_disk() if request.param == "disk" else request.getfixturevalue("workers")
