"""Windows that slide over images. A row of a matrix is one image, channel after channel."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from foretell.ir.info import CELL_BYTES
from foretell.ops.storage import dense
from foretell.ops.values import Dense, Matrix
from foretell.support.lazy import np

# Enough for BLAS to reach its pace, and little enough to be reused from the cache.
_BLOCK_CELLS = 2**19


class Axis(NamedTuple):
    length: int
    window: int
    stride: int
    padding: int

    @property
    def padded(self) -> int:
        return self.length + 2 * self.padding

    @property
    def positions(self) -> int:
        return (self.padded - self.window) // self.stride + 1

    @property
    def inside(self) -> slice:
        return slice(self.padding, self.padding + self.length)


class Geometry(NamedTuple):
    """Its arrays of windows have the axes image, channel, position (two) and tap (two)."""

    channels: int
    down: Axis
    across: Axis

    @property
    def image_cells(self) -> int:
        return self.channels * self.down.length * self.across.length

    @property
    def taps(self) -> int:
        return self.down.window * self.across.window

    @property
    def positions(self) -> int:
        return self.down.positions * self.across.positions

    def working_cells(self, maps: int) -> int:
        """For one image: its padded copy, all its windows, and `maps` values for each position."""
        padded = self.channels * self.down.padded * self.across.padded
        return padded + (self.channels * self.taps + maps) * self.positions

    def canvas(self, images: int, fill: float = 0.0) -> Dense:
        return np.full((images, self.channels, self.down.padded, self.across.padded), fill)

    def inside(self, canvas: Dense) -> Dense:
        return canvas[:, :, self.down.inside, self.across.inside]

    def padded(self, images: Matrix, fill: float = 0.0) -> Dense:
        cells = dense(images).reshape(-1, self.channels, self.down.length, self.across.length)
        if not self.down.padding and not self.across.padding:
            return cells
        canvas = self.canvas(len(cells), fill)
        self.inside(canvas)[...] = cells
        return canvas

    def cropped(self, canvas: Dense) -> Dense:
        return self.inside(canvas).reshape(len(canvas), self.image_cells)

    def windows(self, canvas: Any, writeable: bool = False) -> Any:
        size = (self.down.window, self.across.window)
        every = np.lib.stride_tricks.sliding_window_view(canvas, size, (2, 3), writeable=writeable)
        return every[:, :, :: self.down.stride, :: self.across.stride]

    def overlaid(self, windows: Dense) -> Dense:
        """The images in which each cell is the sum over the windows that cover it."""
        canvas = self.canvas(len(windows))
        targets = self.windows(canvas, writeable=True)
        # With either the tap or the position fixed, no cell is met twice.
        if self.taps <= self.positions:
            for tap in np.ndindex(windows.shape[4:]):
                targets[(..., *tap)] += windows[(..., *tap)]
        else:
            for row, col in np.ndindex(windows.shape[2:4]):
                targets[:, :, row, col] += windows[:, :, row, col]
        return self.cropped(canvas)


def _rows_in_block(cells_per_row: float) -> int:
    return max(1, int(_BLOCK_CELLS // max(cells_per_row, 1)))


def row_blocks(rows: int, cells_per_row: float) -> Iterator[slice]:
    step = _rows_in_block(cells_per_row)
    return (slice(start, start + step) for start in range(0, rows, step))


def block_bytes(rows: int, cells_per_row: float) -> float:
    return min(rows, _rows_in_block(cells_per_row)) * cells_per_row * CELL_BYTES
