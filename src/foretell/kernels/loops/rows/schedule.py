"""What a back end needs to run an array plan block by block. It holds no number of rows.

Threads claim *chunks* of rows, and take each block of a chunk through all stages. A chunk has its
own partial totals, so it makes no difference which thread takes it.
"""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

from foretell.kernels.loops.nest import Nest

_FEWEST_FLOPS_IN_A_CHUNK = 500_000
_FEWEST_CHUNKS_FOR_A_THREAD = 3
_FLOPS_TO_MOVE_A_BYTE = 0.5
_MOST_CHUNKS = 256
_MOST_PARTIAL_BYTES = 2**23
_CHUNKS_ALWAYS_ALLOWED = 8
_FLOPS_FOR_A_PARTIAL_BYTE = 64
"""So that clearing and combining a chunk's totals is a small part of its work."""


class Area(Enum):
    SCRATCH = "scratch"
    """Memory that belongs to one thread."""
    PARTIALS = "partials"
    """The partial totals of one chunk."""
    NONE = "none"
    """No memory: a POSITION uses its place only as a number."""


class Place(NamedTuple):
    """Where an array lies, with a stride for each axis; or an access, with one for each loop."""

    array: int | Area
    """The operands come first, and then the results."""
    offset: int
    strides: tuple[int, ...]
    pitch: int = 0
    """What each row before the block adds to the offset. All are in bytes."""


class PerRow(NamedTuple):
    """An extent that is a multiple of the rows in the block."""

    times: int = 1


Extent = int | PerRow


class NestStage(NamedTuple):
    nest: Nest
    extents: tuple[Extent, ...]
    places: tuple[Place, ...]
    """By access."""
    for_a_short_block: NestStage | None = None
    """The stage for a block with fewer rows. If it is set, this one serves only whole blocks."""


class ProductStage(NamedTuple):
    """Elements of `left` are broadcast, and vectors run along the rows of the other two."""

    dtype: str
    left: Place
    right: Place
    result: Place
    extents: tuple[Extent, Extent, Extent]
    """The result's rows, the depth, and the result's columns."""
    tile: tuple[int, int]
    """The rows and the vectors that stay in registers."""
    accumulates: bool = False
    prefetches: tuple[tuple[Place, int], ...] = ()
    """Places, each with the cache lines to fetch for each term. Strides are along the extents."""


class CopyStage(NamedTuple):
    item_bytes: int
    source: Place
    target: Place
    extents: tuple[Extent, ...]


Stage = NestStage | ProductStage | CopyStage


class Total(NamedTuple):
    """A result that is reduced over all rows."""

    result: int
    function: str
    dtype: str
    """The dtype of the partial results."""
    shape: tuple[int, ...]
    place: Place


class Schedule(NamedTuple):
    block_rows: int
    prologue: tuple[Stage, ...]
    """Stages that each thread runs once."""
    stages: tuple[Stage, ...]
    totals: tuple[Total, ...]
    arrays: int
    """The number of operands and results."""
    numbers: tuple[int, ...]
    """The operands that are one float64, which a launch passes in place of an address."""
    scratch_bytes: int
    partial_bytes: int


class RowLaunch(NamedTuple):
    schedule: Schedule
    overwritable: list[list[int]]
    """By result, the operands that it may overwrite."""
    takes_any_rows: bool
    """Whether it can run on any range of the first axis of its operands and results."""
    flops_per_row: float
    bytes_per_row: int
    """Counts the operands and the results."""

    def rows_in_a_chunk(self, rows: int) -> int:
        """Depends on sizes alone, so that sums have one order on any number of threads."""
        partial_bytes, block_rows = self.schedule.partial_bytes, self.schedule.block_rows
        fewest_flops = _FEWEST_FLOPS_IN_A_CHUNK + partial_bytes * _FLOPS_FOR_A_PARTIAL_BYTE
        worthwhile = (
            int(rows * (self.flops_per_row + self.bytes_per_row * _FLOPS_TO_MOVE_A_BYTE))
            // fewest_flops
        )
        if worthwhile < 2:
            return rows
        affordable = max(_CHUNKS_ALWAYS_ALLOWED, _MOST_PARTIAL_BYTES // (partial_bytes or 1))
        blocks = -(-rows // block_rows)
        return -(-blocks // min(worthwhile, affordable, _MOST_CHUNKS)) * block_rows


def threads_for(chunks: int) -> int:
    return chunks // _FEWEST_CHUNKS_FOR_A_THREAD or 1


def most_of(extent: Extent, block_rows: int) -> int:
    return extent.times * block_rows if isinstance(extent, PerRow) else extent
