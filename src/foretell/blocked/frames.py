"""What a store does to a block that is a frame, and so an Arrow table."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any

from foretell.ops.values import Value
from foretell.support.lazy import pa


def standalone(frame: Value) -> Value:
    """A copy. A slice would keep its whole source alive, and take all of that into a pickle."""
    columns = [pa.concat_arrays(x.chunks) if x.num_chunks else x for x in frame.columns]
    return pa.Table.from_arrays(columns, schema=frame.schema) if columns else frame


class _Outlet(io.RawIOBase):
    def __init__(self, write: Callable[[Any], object]) -> None:
        self._write = write

    def writable(self) -> bool:
        return True

    def write(self, content: Any) -> int:
        self._write(content)
        return len(content)


def serialize(frame: Value, write: Callable[[Any], object]) -> None:
    """In Arrow's IPC format. `write` gets the frame's own buffers, with no copy."""
    with pa.ipc.new_stream(pa.PythonFile(_Outlet(write), "w"), frame.schema) as writer:
        writer.write_table(frame)


def deserialized(content: Any) -> Value:
    """The frame's elements stay where they lie in `content`."""
    return pa.ipc.open_stream(pa.py_buffer(content)).read_all()
