"""Convolution and its two gradients, as matrix products for each block of images.

The windows are copied into a matrix of patches, in long runs: along the rows of an image if it has
few channels, and else along its channels, which are first moved to the last axis.
"""

from __future__ import annotations

import math

from foretell.ops.nn.windows import Geometry, for_each_block, row_blocks, threads_for
from foretell.ops.storage import dense
from foretell.ops.threads import MOST_THREADS, share_out, slices
from foretell.ops.values import Dense, Matrix
from foretell.support.lazy import np

_MOST_ELEMENTS_IN_PARTIAL_SUMS = 2**21


def _patches(geometry: Geometry, images: Matrix) -> Dense:
    """A column for each position in each image, holding the elements under the filter."""
    last, length = geometry.has_many_channels, geometry.channels * geometry.taps
    windows = geometry.windows(geometry.padded(images, channels_last=last))
    if last:
        return dense(windows.transpose(0, 2, 3, 4, 5, 1)).reshape(-1, length).T
    return dense(windows.transpose(1, 4, 5, 0, 2, 3)).reshape(length, -1)


def _swapped(weights: Dense, outer: int) -> Dense:
    """Transposes the matrix, of `outer` rows, that each row of the weights holds."""
    rows, cols = weights.shape
    return dense(weights.reshape(rows, outer, cols // outer).swapaxes(1, 2)).reshape(rows, cols)


def _by_filter(geometry: Geometry, outputs: Matrix) -> Dense:
    """A row for each filter, with the columns of `_patches`."""
    maps = dense(outputs).reshape(outputs.shape[0], -1, geometry.positions)
    return maps.transpose(1, 0, 2).reshape(maps.shape[1], -1)


def convolve(geometry: Geometry, images: Matrix, filters: Matrix) -> Dense:
    weights = dense(filters)
    if geometry.has_many_channels:
        weights = _swapped(weights, geometry.channels)
    count, maps = images.shape[0], len(weights)
    result = np.empty((count, maps, geometry.positions))

    def work(block: slice) -> None:
        patches = _patches(geometry, images[block])
        if block.stop - block.start == 1:
            np.matmul(weights, patches, out=result[block.start])
        else:
            result[block] = (weights @ patches).reshape(maps, -1, geometry.positions).swapaxes(0, 1)

    for_each_block(work, count, geometry.working_elements(maps), calls_blas=True)
    return result.reshape(count, maps * geometry.positions)


def partial_sum_count(filter_elements: int) -> int:
    """Partial sums of the filters' gradient. Their number, like the result, ignores the threads."""
    return max(1, min(MOST_THREADS, _MOST_ELEMENTS_IN_PARTIAL_SUMS // max(filter_elements, 1)))


def filter_gradient(geometry: Geometry, images: Matrix, gradient: Matrix) -> Dense:
    maps = gradient.shape[1] // geometry.positions
    shape, working = (maps, geometry.channels * geometry.taps), geometry.working_elements(maps)
    blocks = row_blocks(images.shape[0], working)
    step = math.ceil(len(blocks) / partial_sum_count(math.prod(shape)))
    groups = [(np.zeros(shape), blocks[x]) for x in slices(len(blocks), max(step, 1))]

    def work(group: tuple[Dense, list[slice]]) -> None:
        total, own = group
        for block in own:
            total += _by_filter(geometry, gradient[block]) @ _patches(geometry, images[block]).T

    share_out(work, groups, most_threads=threads_for(working), calls_blas=True)
    result = groups[0][0] if groups else np.zeros(shape)
    for total, _ in groups[1:]:
        result += total
    return _swapped(result, geometry.taps) if geometry.has_many_channels else result


def image_gradient(geometry: Geometry, filters: Matrix, gradient: Matrix) -> Dense:
    weights, last = dense(filters), geometry.has_many_channels
    maps, (channels, down, across) = len(weights), geometry
    taps, positions = (down.window, across.window), (down.positions, across.positions)
    if last:  # a matrix for each tap, so that its part of the gradient is laid out like an image
        weights = dense(weights.reshape(maps, channels, geometry.taps).transpose(2, 0, 1))
    result = np.empty((gradient.shape[0], geometry.image_elements))

    def work(block: slice) -> None:
        outputs = _by_filter(geometry, gradient[block])
        if last:
            shares = (dense(outputs.T) @ weights).reshape(*taps, -1, *positions, channels)
            windows = shares.transpose(2, 5, 3, 4, 0, 1)
        else:
            shares = (weights.T @ outputs).reshape(channels, *taps, -1, *positions)
            windows = shares.transpose(3, 0, 4, 5, 1, 2)
        result[block] = geometry.overlaid(windows, channels_last=last)

    for_each_block(work, len(result), geometry.working_elements(maps), calls_blas=True)
    return result
