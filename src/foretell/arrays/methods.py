"""The operators and methods of an array that only call NumPy's function of the same meaning."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from foretell.arrays.terms import is_matrix_class, unsupported

if TYPE_CHECKING:
    from foretell.arrays.array import Array

_MATRIX_CLASSES = "values from np.matrix or from SciPy's matrix classes"


def _as_method(function: Callable[..., Any]) -> Callable[..., Array]:
    def method(self: Array, *args: Any, **kwargs: Any) -> Any:
        return function(self, *args, **kwargs)

    method.__name__, method.__doc__ = function.__name__, f"As `np.{function.__name__}`."
    return method


_transpose, _reshape = _as_method(np.transpose), _as_method(np.reshape)


class NumPyMethods(NDArrayOperatorsMixin):
    __slots__ = ()
    __pandas_priority__ = 5000  # above a DataFrame's, so that `frame + x` is left to us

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
    swapaxes, searchsorted = _as_method(np.swapaxes), _as_method(np.searchsorted)
    maximum, minimum = _as_method(np.maximum), _as_method(np.minimum)
    power, count_nonzero = _as_method(np.power), _as_method(np.count_nonzero)
    real, imag = property(_as_method(np.real)), property(_as_method(np.imag))

    @property
    def T(self: Any) -> Array:
        return _transpose(self)

    mT = T

    def transpose(self: Any, *axes: Any) -> Array:
        return _transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def reshape(self: Any, *shape: Any, order: str = "C") -> Array:
        return _reshape(self, shape[0] if len(shape) == 1 else shape, order=order)

    def flatten(self: Any, order: str = "C") -> Array:
        flat: Array = self.ravel(order).copy()
        return flat

    def sort(self: Any, axis: int = -1, kind: Any = None) -> None:
        self[...] = np.sort(self, operator.index(axis), kind)

    def fill(self: Any, value: Any) -> None:
        self[...] = value

    def __mul__(self: Any, other: Any) -> Any:
        return self @ other if _means_a_product(self, other) else super().__mul__(other)

    def __rmul__(self: Any, other: Any) -> Any:
        return np.matmul(other, self) if _means_a_product(self, other) else super().__rmul__(other)

    def __imul__(self: Any, other: Any) -> Any:
        _refuse_ambiguous_star(self, other)
        return super().__imul__(other)

    def __pow__(self: Any, other: Any) -> Any:
        if self._foretell_term.star_is_product:
            raise unsupported(f"** on {_MATRIX_CLASSES}", "write .power(n), or products with @")
        return super().__pow__(other)


def _means_a_product(array: Any, other: Any) -> bool:
    if is_matrix_class(other) and array.ndim > 0:
        return True
    _refuse_ambiguous_star(array, other)
    return False


def _refuse_ambiguous_star(array: Any, other: Any) -> None:
    theirs = getattr(other, "_foretell_term", None)
    is_ambiguous = array._foretell_term.star_is_product or (theirs and theirs.star_is_product)
    if is_ambiguous and array.ndim and np.ndim(other):
        raise unsupported(f"* on {_MATRIX_CLASSES}", "write @ or .multiply() to say which is meant")
