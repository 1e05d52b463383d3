"""Where a writer's bytes go, along with its options."""

from __future__ import annotations

import math
from typing import Any, BinaryIO, NamedTuple

from foretell.io.options import Options

Entries = dict[str, Any]
"""Keys and values for a `.mtd` file."""


class Sink(NamedTuple):
    path: str
    stream: BinaryIO
    """It may not be seekable."""
    options: Options
    threads: int
    room: float = math.inf
    """The bytes of memory that the writer may use: see `foretell.io.room`."""
