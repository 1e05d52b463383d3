"""Opens one Parquet file, if there is room for its footer."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from foretell.io.room import require_memory
from foretell.io.source import Part
from foretell.support.lazy import pa

KIND_KEY = b"foretell.data_type"

_BUFFER_BYTES = 2**16  # for each column; without a buffer, a row group is read whole
_FOOTER_GROWTH = 25


def footer_bytes(stream: BinaryIO) -> int:
    """The size of the footer once it is parsed. It describes each column of each row group."""
    end = stream.seek(0, os.SEEK_END)
    stream.seek(max(0, end - 8))
    tail = stream.read(8)
    stored = int.from_bytes(tail[:4], "little")
    return _FOOTER_GROWTH * stored if tail[4:] == b"PAR1" and stored < end else 0


@contextmanager
def opened(part: Part, room: float, **options: Any) -> Iterator[tuple[Any, BinaryIO]]:
    """The `ParquetFile` and its bytes."""
    import pyarrow.parquet

    try:
        with part.open() as stream:
            what = f"{part.name}: the list of its columns and row groups"
            require_memory(footer_bytes(stream), room, what)
            options.update(buffer_size=_BUFFER_BYTES, pre_buffer=False)
            yield pyarrow.parquet.ParquetFile(stream, **options), stream
    except (pa.ArrowException, OSError, ValueError) as error:
        raise part.error(f"cannot read it as Parquet: {error!s:.160}") from None
