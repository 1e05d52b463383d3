"""Pooling and its gradients. Padding never wins a maximum, and counts as zeros in an average."""

from __future__ import annotations

import math
import sys
from typing import Any

from foretell.ops.nn.windows import Geometry, for_each_block
from foretell.ops.storage import dense
from foretell.ops.values import Dense, Matrix
from foretell.support.lazy import np

# NumPy's argmax restarts for each window, which pays off only for larger windows.
_MOST_TAPS_COMPARED_IN_TURN = 16


def _pool(geometry: Geometry, images: Matrix, combine: np.ufunc, fill: float) -> Dense:
    channels, down, across = geometry
    result = np.empty((images.shape[0], channels, down.positions, across.positions))

    def work(block: slice) -> None:
        windows, pooled = geometry.windows(geometry.padded(images[block], fill)), result[block]
        # NumPy reduces short axes slowly, so step through the taps while they are few.
        if geometry.taps <= geometry.positions:
            first, *others = [windows[(..., *tap)] for tap in np.ndindex(windows.shape[4:])]
            pooled[...] = first
            for tap in others:
                combine(pooled, tap, out=pooled)
        else:
            combine.reduce(windows, axis=(4, 5), out=pooled)

    for_each_block(work, len(result), geometry.working_elements(channels))
    return result.reshape(len(result), channels * geometry.positions)


def maxima(geometry: Geometry, images: Matrix) -> Dense:
    return _pool(geometry, images, np.maximum, -math.inf)


def averages(geometry: Geometry, images: Matrix) -> Dense:
    sums = _pool(geometry, images, np.add, 0.0)
    sums /= geometry.taps
    return sums


def _first_maxima(windows: Dense, taps: int) -> Any:
    """For each window, the tap of its first NaN, or else of its first maximum."""
    if taps > _MOST_TAPS_COMPARED_IN_TURN:
        return windows.reshape(-1, taps).argmax(axis=1)
    by_tap = dense(windows.transpose(4, 5, 0, 1, 2, 3)).reshape(taps, -1)
    largest = by_tap.max(axis=0)
    misses = by_tap != largest
    if np.isnan(largest).any():
        misses &= by_tap == by_tap
    winners, searching = np.zeros(len(largest), np.uint8), np.ones(len(largest), bool)
    for missed in misses[:-1]:
        searching &= missed
        winners += searching.view(np.uint8)
    return winners


def maxima_gradient(geometry: Geometry, images: Matrix, gradient: Matrix) -> Dense:
    """Each window's gradient goes to its first maximum."""
    channels, down, across = geometry
    result = np.empty(images.shape)
    if not len(result):
        return result
    shape = (1, channels, down.padded, across.padded)
    places = geometry.windows(np.arange(image := math.prod(shape)).reshape(shape))
    corners, offsets = places[..., 0, 0].flatten(), places[0, 0, 0, 0].flatten()
    del places

    def work(block: slice) -> None:
        canvas = dense(images[block])
        # An element of minus infinity must win against the padding.
        if down.padding or across.padding:
            canvas = np.maximum(canvas, -sys.float_info.max)
        canvas = geometry.padded(canvas, -math.inf)
        winners = _first_maxima(geometry.windows(canvas), geometry.taps)
        elements = offsets.take(winners).reshape(len(canvas), -1)
        elements += corners
        elements += np.arange(0, canvas.size, image)[:, None]
        sums = np.bincount(elements.ravel(), dense(gradient[block]).ravel(), canvas.size)
        result[block] = geometry.cropped(dense(sums.reshape(canvas.shape)))

    for_each_block(work, len(result), geometry.working_elements(channels))
    return result


def averages_gradient(geometry: Geometry, images: Matrix, gradient: Matrix) -> Dense:
    channels, down, across = geometry
    result = np.empty(images.shape)

    def work(block: slice) -> None:
        shares = dense(gradient[block]) / geometry.taps
        shares = shares.reshape(-1, channels, down.positions, across.positions, 1, 1)
        windows = np.broadcast_to(shares, (*shares.shape[:4], down.window, across.window))
        result[block] = geometry.overlaid(windows)

    for_each_block(work, len(result), geometry.working_elements(channels))
    return result
