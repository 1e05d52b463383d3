"""Ordinary NumPy functions on arrays of several ranks and dtypes. `xp` is NumPy or `jax.numpy`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Workload(NamedTuple):
    function: Callable[[Any], Callable[..., Any]]
    """Takes the namespace."""
    inputs: Callable[[np.random.Generator], tuple[Any, ...]]
    tolerance: float
    """The largest error, as a share of the largest element of the result."""


def attention(xp: Any) -> Callable[..., Any]:
    """A layer norm, causal attention with 8 heads, and the residual."""

    def layer(x: Any, w_in: Any, w_out: Any) -> Any:
        batch, length, width = x.shape
        centered = x - x.mean(-1, keepdims=True)
        normed = centered / xp.sqrt((centered * centered).mean(-1, keepdims=True) + 1e-5)
        q, k, v = (normed @ w_in).reshape(batch, length, 3, 8, -1).transpose(2, 0, 3, 1, 4)
        scores = q @ k.swapaxes(-1, -2) / (width // 8) ** 0.5
        scores = xp.where(xp.arange(length)[:, None] >= xp.arange(length), scores, -1e9)
        weights = xp.exp(scores - scores.max(-1, keepdims=True))
        weights = weights / weights.sum(-1, keepdims=True)
        return x + (weights @ v).transpose(0, 2, 1, 3).reshape(batch, length, width) @ w_out

    return layer


def stencil(xp: Any) -> Callable[..., Any]:
    """Four steps of heat flow on a periodic grid."""

    def heat(u: Any) -> Any:
        for _ in range(4):
            around = sum(xp.roll(u, shift, axis) for axis in range(3) for shift in (1, -1))
            u = u + 0.1 * (around - 6 * u)
        return u

    return heat


def forces(xp: Any) -> Callable[..., Any]:
    def gravity(positions: Any, masses: Any) -> Any:
        apart = positions[None, :, :] - positions[:, None, :]
        squared = (apart * apart).sum(-1) + 1e-3
        pull = masses / (squared * xp.sqrt(squared))
        return (apart * pull[:, :, None]).sum(1)

    return gravity


def image(xp: Any) -> Callable[..., Any]:
    """To grey, a blur, and the strength of the edges."""

    def edges(pictures: Any) -> Any:
        rgb = pictures.astype(xp.uint16)
        grey = (77 * rgb[..., 0] + 150 * rgb[..., 1] + 29 * rgb[..., 2]) >> 8
        p = xp.pad(grey, ((0, 0), (1, 1), (1, 1)), mode="edge")
        across = p[:, :, :-2] + 2 * p[:, :, 1:-1] + p[:, :, 2:]
        blurred = ((across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]) >> 4).astype(xp.int16)
        dx = blurred[:, 1:-1, 2:] - blurred[:, 1:-1, :-2]
        dy = blurred[:, 2:, 1:-1] - blurred[:, :-2, 1:-1]
        return xp.clip(2 * (xp.abs(dx) + xp.abs(dy)), 0, 255).astype(xp.uint8)

    return edges


def spectral(xp: Any) -> Callable[..., Any]:
    """A split step of the nonlinear Schroedinger equation."""

    def step(psi: Any, potential: Any, k: Any) -> Any:
        psi = psi * xp.exp(-0.005j * (potential + xp.abs(psi) ** 2))
        squared = k[:, None] ** 2 + k[None, :] ** 2
        psi = xp.fft.ifft2(xp.fft.fft2(psi) * xp.exp(-0.005j * squared))
        return psi * xp.exp(-0.005j * (potential + xp.abs(psi) ** 2))

    return step


def _normal(rng: np.random.Generator, *shape: int, scale: float = 1) -> Any:
    return rng.standard_normal(shape, np.float32) * np.float32(scale)


WORKLOADS = {
    "attention": Workload(
        attention,
        lambda rng: (
            _normal(rng, 8, 512, 256),
            _normal(rng, 256, 768, scale=1 / 16),
            _normal(rng, 256, 256, scale=1 / 16),
        ),
        1e-4,
    ),
    "stencil": Workload(stencil, lambda rng: (rng.random((192, 192, 192)),), 1e-12),
    "forces": Workload(forces, lambda rng: (rng.random((3000, 3)), rng.random(3000)), 1e-10),
    "image": Workload(image, lambda rng: (rng.integers(0, 256, (8, 1080, 1920, 3), np.uint8),), 0),
    "spectral": Workload(
        spectral,
        lambda rng: (
            rng.random((1024, 1024)) + 1j * rng.random((1024, 1024)),
            rng.random((1024, 1024)),
            np.fft.fftfreq(1024, 1 / 64),
        ),
        1e-10,
    ),
}
