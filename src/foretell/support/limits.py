"""The stated limits on a script, and on the files that describe data, plans and machines."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from io import BufferedIOBase
    from typing import BinaryIO

SOURCE_BYTES = 16 * 2**20
NESTING = 500
"""The depth of nested brackets, operands and bodies. A flat chain such as a + b + c counts once."""
CALL_DEPTH = 5_000

METADATA_BYTES = 16 * 2**20
PROFILE_BYTES = 2**20
POLICY_BYTES = 16 * 2**20
PLAN_BYTES = 64 * 2**20
COST_GRAPH_BYTES = 256 * 2**20
TRACE_BYTES = 256 * 2**20

_BYTES_IN_A_READ = 2**20


def over_limit(most: int, kind: str) -> str:
    return f"over {most >> 20} MiB, which is the limit for {kind}"


def read_limited(stream: BinaryIO | BufferedIOBase, most: int, kind: str) -> bytes:
    """All of a stream, or a ValueError. A file that is too large is not read at all."""
    pieces, size = [], 0
    is_too_large = stored_bytes(stream) > most
    while not is_too_large and (piece := stream.read(_BYTES_IN_A_READ)):
        pieces.append(piece)
        size += len(piece)
        is_too_large = size > most
    if is_too_large:
        raise ValueError(f"it is {over_limit(most, kind)}")
    return b"".join(pieces)


def stored_bytes(stream: BinaryIO | BufferedIOBase) -> int:
    """The size of the stream's file, or 0 if the system does not report one."""
    try:
        return os.fstat(stream.fileno()).st_size
    except OSError:
        return 0
