"""Splits a sparse CPlan's rows into chunks for threads. The split depends only on the sizes and the
sparsity pattern, so the order of a sum is the same on any number of threads."""

from __future__ import annotations

from typing import Any

from foretell.kernels.cplan import CPlan
from foretell.kernels.sparse_shapes import COLUMNS
from foretell.support.lazy import np

_FEWEST_STEPS_IN_A_CHUNK = 40_000
_WIDTH_OF_A_STEP = 8
_MOST_CHUNKS = 64
_ENTRIES_FOR_A_PARTIAL_ROW = 16
"""Each chunk clears a whole copy of a COLUMNS result, and the copies are added up afterwards."""
_ENTRIES_FOR_A_ROW_OF_TWO_PARTIALS = 4
_MOST_PARTIAL_ELEMENTS = 2**22
"""The limit on more than two copies, unless the number of entries is greater."""


def partial_width(cplan: CPlan) -> int:
    """The elements that each chunk needs of its own, for each column of the driver."""
    return sum(cplan.nodes[at].width for at in cplan.outputs if cplan.nodes[at].layout is COLUMNS)


def chunk_count(cplan: CPlan, rows: int, columns: int, entries: float) -> int:
    """The number of chunks: a power of two, which most thread counts divide."""
    widest = max(node.width for node in cplan.nodes)
    steps = (int(rows) + int(entries)) * (1 + widest / _WIDTH_OF_A_STEP)
    most = min(steps / _FEWEST_STEPS_IN_A_CHUNK, _MOST_CHUNKS, rows)
    if width := partial_width(cplan):
        worthwhile = entries / columns / _ENTRIES_FOR_A_PARTIAL_ROW
        affordable = max(_MOST_PARTIAL_ELEMENTS, entries) / columns / width
        fewest = 2 if entries / columns >= _ENTRIES_FOR_A_ROW_OF_TWO_PARTIALS else 1
        most = min(most, max(fewest, min(worthwhile, affordable)))
    return 1 << max(int(most).bit_length() - 1, 0)


def chunk_starts(row_starts: Any, chunks: int) -> Any:
    """The first row of each chunk and then the number of rows, for equal numbers of entries."""
    shares = np.arange(chunks + 1, dtype=np.int64) * int(row_starts[-1]) // chunks
    starts = row_starts.searchsorted(shares.astype(row_starts.dtype)).astype(np.int64)
    starts[-1] = len(row_starts) - 1
    return starts
