import pytest

from foretell.backends.streaming import StreamingStore
from foretell.blocked.store import Capacity
from tests.support.operators import RecordingContext


@pytest.fixture(params=["disk", "cluster"])
def make_store(request):
    def make(block_rows=None, block_bytes=1e6):
        capacity = Capacity(1e9, block_bytes, block_rows, cache_bytes=1e9)
        if request.param == "disk":
            return StreamingStore(RecordingContext(), capacity)
        from foretell.backends.dask import connect

        context = RecordingContext(cluster=request.getfixturevalue("cluster"))
        return connect(context, capacity._replace(slots=2))

    return make
