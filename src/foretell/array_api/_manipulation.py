"""The standard's functions that reshape, join and pick."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from foretell.array_api._dispatch import Axes, lazily, several
from foretell.frontends.arrays import layouts
from foretell.frontends.arrays.array import Array
from foretell.frontends.arrays.conversion import term_of

_Several = int | tuple[int, ...]


def broadcast_shapes(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    return np.broadcast_shapes(*shapes)


def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    return tuple(several(np.broadcast_arrays, *arrays))


def broadcast_to(x: Array, /, shape: tuple[int, ...]) -> Array:
    return lazily(np.broadcast_to, x, shape)


def concat(arrays: Sequence[Array], /, *, axis: int | None = 0) -> Array:
    return lazily(np.concatenate, arrays, axis)


def stack(arrays: Sequence[Array], /, *, axis: int = 0) -> Array:
    return lazily(np.stack, arrays, axis)


def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    return tuple(moveaxis(x, axis, 0))


def expand_dims(x: Array, /, axis: _Several = 0) -> Array:
    return lazily(np.expand_dims, x, axis)


def squeeze(x: Array, /, axis: _Several) -> Array:
    return lazily(np.squeeze, x, axis)


def flip(x: Array, /, *, axis: Axes = None) -> Array:
    return lazily(np.flip, x, axis)


def moveaxis(x: Array, source: _Several, destination: _Several, /) -> Array:
    return lazily(np.moveaxis, x, source, destination)


def permute_dims(x: Array, /, axes: tuple[int, ...]) -> Array:
    return lazily(np.transpose, x, axes)


def reshape(x: Array, /, shape: tuple[int, ...], *, copy: bool | None = None) -> Array:
    result = lazily(np.reshape, x, shape)
    if copy is False and layouts.reshaped(term_of(x), term_of(result).shape, "C").is_copy:
        raise ValueError("this array cannot take that shape without a copy")
    return result.copy() if copy else result


def repeat(x: Array, repeats: int | Array, /, *, axis: int | None = None) -> Array:
    return lazily(np.repeat, x, repeats, axis)


def roll(x: Array, /, shift: _Several, *, axis: Axes = None) -> Array:
    return lazily(np.roll, x, shift, axis)


def tile(x: Array, repetitions: tuple[int, ...], /) -> Array:
    return lazily(np.tile, x, repetitions)


def take(x: Array, indices: Array, /, *, axis: int | None = None) -> Array:
    return lazily(np.take, x, indices, axis)


def take_along_axis(x: Array, indices: Array, /, *, axis: int = -1) -> Array:
    return lazily(np.take_along_axis, x, indices, axis)
