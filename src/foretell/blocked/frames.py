"""Copies and serializes the blocks of a frame, which are Arrow tables."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any

from foretell.ops.values import Value
from foretell.support.lazy import pa


def standalone(frame: Value) -> Value:
    """A copy of a frame. A slice keeps its whole source alive, and pickles all of it."""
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
    """Writes a frame in Arrow's IPC format. `write` gets the frame's own buffers, uncopied."""
    with pa.ipc.new_stream(pa.PythonFile(_Outlet(write), "w"), frame.schema) as writer:
        writer.write_table(frame)


def deserialized(content: Any) -> Value:
    """The frame that `serialize` wrote, as a view of `content`."""
    return pa.ipc.open_stream(pa.py_buffer(content)).read_all()
