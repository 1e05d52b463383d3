"""Runs reads and writes in memory and on blocks, so that tests can hold one against the other."""

from foretell.backends.blocks.disk import StreamingStore
from foretell.blocked.matrix import Blocked
from foretell.blocked.store import Capacity
from foretell.errors import ScriptError
from foretell.io.options import parse_options
from foretell.io.reading import read_value
from foretell.io.writing import write_value
from foretell.ops.storage import dense
from tests.support.operators import RecordingContext

TINY = Capacity(task_bytes=1e8, block_bytes=1e6, block_rows=7)


def on_disk():
    return StreamingStore(RecordingContext(), TINY)


def read_into(store, path, warn=print, **options):
    return read_value(str(path), parse_options(options), warn, 2, store)


def write_from(store, matrix, path, **options):
    value = Blocked.of(store, matrix) if store else matrix
    write_value(value, str(path), parse_options(options), 2)
    return path


def outcome(store, path, **options):
    """The elements and the warnings, or the error."""
    warnings = []
    try:
        value = read_into(store, path, warnings.append, **options)
        if isinstance(value, Blocked):
            value = value.collected()
        else:
            assert store is None or 0 in value.shape
    except ScriptError as error:
        return error.message
    return value.shape, (dense(value) + 0.0).tobytes(), warnings


def assert_reads_alike(store, path, **options):
    expected = outcome(None, path, **options)
    assert outcome(store, path, **options) == expected
    return expected
