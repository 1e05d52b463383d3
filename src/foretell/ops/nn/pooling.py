"""Pooling and its gradients. Padding never wins a maximum, and counts as zeros in an average."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator

from foretell.ops.nn.windows import Geometry, row_blocks
from foretell.ops.storage import dense
from foretell.ops.values import Dense, Matrix
from foretell.support.lazy import np


def _blocks(geometry: Geometry, images: Matrix) -> Iterator[slice]:
    return row_blocks(images.shape[0], geometry.working_cells(geometry.channels))


def _pool(geometry: Geometry, images: Matrix, combine: np.ufunc, fill: float) -> Dense:
    channels, down, across = geometry
    result = np.full((images.shape[0], channels, down.positions, across.positions), fill)
    for block in _blocks(geometry, images):
        windows, pooled = geometry.windows(geometry.padded(images[block], fill)), result[block]
        # NumPy reduces short axes slowly, so step through the taps while they are few.
        if geometry.taps <= geometry.positions:
            for tap in np.ndindex(down.window, across.window):
                combine(pooled, windows[(..., *tap)], out=pooled)
        else:
            combine.reduce(windows, axis=(4, 5), out=pooled)
    return result.reshape(len(result), channels * geometry.positions)


def maxima(geometry: Geometry, images: Matrix) -> Dense:
    return _pool(geometry, images, np.maximum, -math.inf)


def averages(geometry: Geometry, images: Matrix) -> Dense:
    sums = _pool(geometry, images, np.add, 0.0)
    sums /= geometry.taps
    return sums


def maxima_gradient(geometry: Geometry, images: Matrix, gradient: Matrix) -> Dense:
    """Each window's gradient goes to its first maximum."""
    result = np.empty(images.shape)
    for block in _blocks(geometry, images):
        # Raised so that a cell of minus infinity still wins against the padding.
        canvas = geometry.padded(np.maximum(dense(images[block]), -sys.float_info.max), -math.inf)
        winners = geometry.windows(canvas).reshape(-1, geometry.taps).argmax(axis=1)
        places = geometry.windows(np.arange(canvas.size).reshape(canvas.shape))
        corners, offsets = places[..., 0, 0].ravel(), places[0, 0, 0, 0].ravel()
        sums = np.bincount(corners + offsets[winners], dense(gradient[block]).ravel(), canvas.size)
        result[block] = geometry.cropped(dense(sums.reshape(canvas.shape)))
    return result


def averages_gradient(geometry: Geometry, images: Matrix, gradient: Matrix) -> Dense:
    channels, down, across = geometry
    result = np.empty(images.shape)
    for block in _blocks(geometry, images):
        shares = dense(gradient[block]) / geometry.taps
        shares = shares.reshape(-1, channels, down.positions, across.positions, 1, 1)
        windows = np.broadcast_to(shares, (*shares.shape[:4], down.window, across.window))
        result[block] = geometry.overlaid(windows)
    return result
