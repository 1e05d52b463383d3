"""Windows that slide over images. A row of a matrix is one image, channel after channel."""

from __future__ import annotations

from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

from foretell.ir.info import ELEMENT_BYTES
from foretell.ops.storage import dense
from foretell.ops.threads import MOST_THREADS, share_out, slices
from foretell.ops.values import Dense, Matrix
from foretell.support.lazy import np

# Large enough for BLAS to reach its full rate, and small enough to stay in the cache.
_BLOCK_ELEMENTS = 2**19
_MOST_ELEMENTS_ON_ALL_THREADS = 2**23


class ImageAxis(NamedTuple):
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
    """The sizes of images and windows. A tap is one element of a window.

    An array of windows has the axes image, channel, position (two) and tap (two).
    """

    channels: int
    down: ImageAxis
    across: ImageAxis

    @property
    def image_elements(self) -> int:
        return self.channels * self.down.length * self.across.length

    @property
    def taps(self) -> int:
        return self.down.window * self.across.window

    @property
    def positions(self) -> int:
        return self.down.positions * self.across.positions

    @property
    def has_many_channels(self) -> bool:
        """Whether a row of a window, with its channels, is longer than a row of positions."""
        return self.channels > 1 and self.channels * self.across.window > self.across.positions

    def working_elements(self, maps: int) -> int:
        """The elements for one image: its padded copy, its windows, and `maps` per position."""
        padded = self.channels * self.down.padded * self.across.padded
        return padded + (self.channels * self.taps + maps) * self.positions

    def canvas(self, images: int, fill: float = 0.0, *, channels_last: bool = False) -> Dense:
        """Blank padded images. `channels_last` changes the memory order, but not the axes."""
        plane = self.down.padded, self.across.padded
        if channels_last:
            return np.full((images, *plane, self.channels), fill).transpose(0, 3, 1, 2)
        return np.full((images, self.channels, *plane), fill)

    def inside(self, canvas: Dense) -> Dense:
        return canvas[:, :, self.down.inside, self.across.inside]

    def padded(self, images: Matrix, fill: float = 0.0, *, channels_last: bool = False) -> Dense:
        elements = dense(images).reshape(-1, self.channels, self.down.length, self.across.length)
        if not (self.down.padding or self.across.padding or channels_last):
            return elements
        canvas = self.canvas(len(elements), fill, channels_last=channels_last)
        self.inside(canvas)[...] = elements
        return canvas

    def cropped(self, canvas: Dense) -> Dense:
        return self.inside(canvas).reshape(len(canvas), self.image_elements)

    def windows(self, canvas: Any, writeable: bool = False) -> Any:
        _, down, across = self
        *outer, row, col = canvas.strides
        shape = (*canvas.shape[:2], down.positions, across.positions, down.window, across.window)
        # A stride may be far longer than the canvas, if there is only one position.
        steps = row * min(down.stride, down.padded), col * min(across.stride, across.padded)
        strides = (*outer, *steps, row, col)
        return np.lib.stride_tricks.as_strided(canvas, shape, strides, writeable=writeable)

    def overlaid(self, windows: Dense, *, channels_last: bool = False) -> Dense:
        """The images in which each element is the sum over the windows that cover it."""
        canvas = self.canvas(len(windows), channels_last=channels_last)
        targets = self.windows(canvas, writeable=True)
        # With either the tap or the position fixed, no element occurs twice.
        if self.taps <= self.positions:
            keys: list[Any] = [*product([...], *map(range, windows.shape[4:]))]
        else:
            keys = [*product([slice(None)], [slice(None)], *map(range, windows.shape[2:4]))]
        for key in keys:
            covered = targets[key]
            covered += windows[key]
        return self.cropped(canvas)


def _rows_in_block(elements_per_row: float) -> int:
    return max(1, int(_BLOCK_ELEMENTS // max(elements_per_row, 1)))


def row_blocks(rows: int, elements_per_row: float) -> list[slice]:
    return slices(rows, _rows_in_block(elements_per_row))


def threads_for(elements_per_row: float) -> int:
    """The most threads that may each hold a block."""
    return max(1, min(MOST_THREADS, int(_MOST_ELEMENTS_ON_ALL_THREADS // max(elements_per_row, 1))))


def for_each_block(
    work: Callable[[slice], None], rows: int, elements_per_row: float, *, calls_blas: bool = False
) -> None:
    blocks = row_blocks(rows, elements_per_row)
    share_out(work, blocks, most_threads=threads_for(elements_per_row), calls_blas=calls_blas)


def block_bytes(rows: int, elements_per_row: float) -> float:
    return min(rows, _rows_in_block(elements_per_row)) * elements_per_row * ELEMENT_BYTES
