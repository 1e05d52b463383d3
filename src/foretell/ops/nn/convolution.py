"""Convolution and its two gradients, each one matrix product for a block of images."""

from __future__ import annotations

from foretell.ops.nn.windows import Geometry, row_blocks
from foretell.ops.storage import dense
from foretell.ops.values import Dense, Matrix
from foretell.support.lazy import np


def _patches(geometry: Geometry, images: Matrix) -> Dense:
    """A column for each position in each image, holding the cells under the filter."""
    windows = geometry.windows(geometry.padded(images))
    patches: Dense = windows.transpose(1, 4, 5, 0, 2, 3)
    return dense(patches.reshape(geometry.channels * geometry.taps, -1))


def _by_filter(geometry: Geometry, outputs: Matrix) -> Dense:
    """A row for each filter, with the columns of `_patches`."""
    maps = dense(outputs).reshape(outputs.shape[0], -1, geometry.positions)
    return maps.transpose(1, 0, 2).reshape(maps.shape[1], -1)


def convolve(geometry: Geometry, images: Matrix, filters: Matrix) -> Dense:
    weights = dense(filters)
    count, maps = images.shape[0], len(weights)
    result = np.empty((count, maps, geometry.positions))
    for block in row_blocks(count, geometry.working_cells(maps)):
        products = weights @ _patches(geometry, images[block])
        result[block] = products.reshape(maps, -1, geometry.positions).transpose(1, 0, 2)
    return result.reshape(count, maps * geometry.positions)


def filter_gradient(geometry: Geometry, images: Matrix, gradient: Matrix) -> Dense:
    maps = gradient.shape[1] // geometry.positions
    result = np.zeros((maps, geometry.channels * geometry.taps))
    for block in row_blocks(images.shape[0], geometry.working_cells(maps)):
        result += _by_filter(geometry, gradient[block]) @ _patches(geometry, images[block]).T
    return result


def image_gradient(geometry: Geometry, filters: Matrix, gradient: Matrix) -> Dense:
    weights = dense(filters)
    channels, down, across = geometry
    axes = (channels, down.window, across.window, -1, down.positions, across.positions)
    result = np.empty((gradient.shape[0], geometry.image_cells))
    for block in row_blocks(len(result), geometry.working_cells(len(weights))):
        patches = weights.T @ _by_filter(geometry, gradient[block])
        result[block] = geometry.overlaid(patches.reshape(axes).transpose(3, 0, 4, 5, 1, 2))
    return result
