import io
import pickle

import pytest

from foretell.backends.blocks.disk import StreamingStore
from foretell.blocked.scratch import OnDisk
from foretell.blocked.store import Capacity
from tests.support.operators import RecordingContext


class _Pickler(pickle.Pickler):
    def persistent_id(self, part):
        return "a handle" if isinstance(part, OnDisk) else None


class PicklingStore(StreamingStore):
    """Refuses a thunk that could not be sent to a worker by name."""

    def run(self, tasks, outputs):
        _Pickler(io.BytesIO()).dump(tasks)
        return super().run(tasks, outputs)


@pytest.fixture(params=["disk", "cluster"])
def make_store(request):
    def make(block_rows=None, block_bytes=1e6):
        capacity = Capacity(1e9, block_bytes, block_rows, cache_bytes=1e9)
        if request.param == "disk":
            return PicklingStore(RecordingContext(), capacity)
        from foretell.backends.blocks.dask.access import connect

        context = RecordingContext(cluster=request.getfixturevalue("cluster"))
        return connect(context, capacity._replace(slots=2))

    return make
