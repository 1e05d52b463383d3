"""The operators and methods of an array that only call NumPy's function of the same meaning."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

if TYPE_CHECKING:
    from foretell.arrays.array import Array


def _as_method(function: Callable[..., Any]) -> Callable[..., Array]:
    def method(self: Array, *args: Any, **kwargs: Any) -> Any:
        return function(self, *args, **kwargs)

    method.__name__, method.__doc__ = function.__name__, f"As `np.{function.__name__}`."
    return method


class NumPyMethods(NDArrayOperatorsMixin):
    __slots__ = ()

    all, any = _as_method(np.all), _as_method(np.any)
    sum, prod = _as_method(np.sum), _as_method(np.prod)
    min, max = _as_method(np.min), _as_method(np.max)
    argmin, argmax = _as_method(np.argmin), _as_method(np.argmax)
    mean, var, std = _as_method(np.mean), _as_method(np.var), _as_method(np.std)
    cumsum, cumprod = _as_method(np.cumsum), _as_method(np.cumprod)
    dot, trace, diagonal = _as_method(np.dot), _as_method(np.trace), _as_method(np.diagonal)
    clip, round = _as_method(np.clip), _as_method(np.round)
    ravel, squeeze = _as_method(np.ravel), _as_method(np.squeeze)
    argsort, nonzero = _as_method(np.argsort), _as_method(np.nonzero)
    take, repeat = _as_method(np.take), _as_method(np.repeat)
    conj, multiply = _as_method(np.conjugate), _as_method(np.multiply)

    @property
    def T(self: Any) -> Array:
        return _as_method(np.transpose)(self)

    mT = T

    def transpose(self: Any, *axes: Any) -> Array:
        return _as_method(np.transpose)(self, axes[0] if len(axes) == 1 else axes or None)

    def reshape(self: Any, *shape: Any, order: str = "C") -> Array:
        return _as_method(np.reshape)(self, shape[0] if len(shape) == 1 else shape, order=order)

    def flatten(self: Any, order: str = "C") -> Array:
        flat: Array = self.ravel(order).copy()
        return flat
