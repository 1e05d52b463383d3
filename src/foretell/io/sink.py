"""All that a writer is given."""

from __future__ import annotations

import math
from typing import Any, BinaryIO, NamedTuple

from foretell.io.options import Options

Entries = dict[str, Any]
"""Keys and values for a `.mtd` file."""


class Sink(NamedTuple):
    path: str
    stream: BinaryIO
    """It may be unable to seek."""
    options: Options
    threads: int
    room: float = math.inf
    """Bytes: see `foretell.io.room`."""
