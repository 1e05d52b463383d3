"""The standard's extension for Fourier transforms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from foretell.array_api._creation import asarray
from foretell.array_api._dispatch import lazily
from foretell.frontends.arrays.array import Array


def _along_one(transform: Callable[..., Any]) -> Callable[..., Array]:
    def function(
        x: Array, /, *, n: int | None = None, axis: int = -1, norm: str = "backward"
    ) -> Array:
        return lazily(transform, x, n, axis, norm)

    function.__name__ = transform.__name__
    return function


def _along_several(transform: Callable[..., Any]) -> Callable[..., Array]:
    def function(
        x: Array,
        /,
        *,
        s: Sequence[int] | None = None,
        axes: Sequence[int] | None = None,
        norm: str = "backward",
    ) -> Array:
        return lazily(transform, x, s, axes, norm)

    function.__name__ = transform.__name__
    return function


fft, ifft = _along_one(np.fft.fft), _along_one(np.fft.ifft)
rfft, irfft = _along_one(np.fft.rfft), _along_one(np.fft.irfft)
hfft, ihfft = _along_one(np.fft.hfft), _along_one(np.fft.ihfft)
fftn, ifftn = _along_several(np.fft.fftn), _along_several(np.fft.ifftn)
rfftn, irfftn = _along_several(np.fft.rfftn), _along_several(np.fft.irfftn)


def fftfreq(n: int, /, *, d: float = 1.0, dtype: Any = None, device: Any = None) -> Array:
    return asarray(np.fft.fftfreq(n, d), dtype=dtype, device=device)


def rfftfreq(n: int, /, *, d: float = 1.0, dtype: Any = None, device: Any = None) -> Array:
    return asarray(np.fft.rfftfreq(n, d), dtype=dtype, device=device)


def fftshift(x: Array, /, *, axes: int | Sequence[int] | None = None) -> Array:
    return lazily(np.fft.fftshift, x, axes)


def ifftshift(x: Array, /, *, axes: int | Sequence[int] | None = None) -> Array:
    return lazily(np.fft.ifftshift, x, axes)
