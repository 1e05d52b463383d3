"""The array's operators and methods that just call the matching NumPy function."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from foretell.errors import UnknownFunctionError
from foretell.frontends.arrays.matrix_classes import is_matrix_class, refused
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.protocols import call_function, ufunc_result
from foretell.frontends.arrays.terms import left_to_numpy
from foretell.support.lazy import sp

SPARSE_UFUNC_METHODS = frozenset(
    {"sqrt", "log1p", "expm1", "sign", "floor", "ceil", "rint", "trunc", "sin", "tan", "tanh"}
)
_POWER_SHORTCUTS: dict[tuple[str, type, float], Any] = {
    **{(kind, float, 0.5): np.sqrt for kind in "fc"},
    **{(kind, int, 2): np.square for kind in "bc"},
    ("c", int, -1): np.reciprocal,
}
_REMEDIES = {
    **dict.fromkeys(
        ("tocsr", "tocsc", "tocoo", "tolil"),
        "remove the call, as foretell chooses sparse formats itself",
    ),
    **dict.fromkeys(("nnz", "getnnz"), "write .count_nonzero()"),
    **dict.fromkeys(("A", "todense"), "write .toarray()"),
    "A1": "write np.ravel(x)",
    "I": "write np.linalg.inv(x)",
}


def _as_method(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return function(self, *args, **kwargs)

    method.__name__, method.__doc__ = function.__name__, f"As `np.{function.__name__}`."
    return method


def _part(function: Callable[..., Any]) -> property:
    def assign(self: Any, value: Any) -> None:
        function(self)[...] = value

    return property(_as_method(function), assign)


_transpose, _reshape = _as_method(np.transpose), _as_method(np.reshape)
_ravel = _as_method(np.ravel)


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
    squeeze, multiply = _as_method(np.squeeze), _as_method(np.multiply)
    argsort, nonzero = _as_method(np.argsort), _as_method(np.nonzero)
    take, repeat = _as_method(np.take), _as_method(np.repeat)
    swapaxes, searchsorted = _as_method(np.swapaxes), _as_method(np.searchsorted)
    maximum, minimum = _as_method(np.maximum), _as_method(np.minimum)
    power, count_nonzero = _as_method(np.power), _as_method(np.count_nonzero)
    choose, argpartition = _as_method(np.choose), _as_method(np.argpartition)
    real, imag = _part(np.real), _part(np.imag)

    @property
    def T(self: Any) -> Any:
        return _transpose(self)

    mT = property(_as_method(np.matrix_transpose))

    def transpose(self: Any, *axes: Any) -> Any:
        return _transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def reshape(self: Any, *shape: Any, order: str = "C") -> Any:
        return _reshape(self, shape[0] if len(shape) == 1 else shape, order=order)

    def conj(self: Any) -> Any:
        if self.dtype.kind == "c":
            return np.conjugate(self)
        return self.copy() if self._term.sparse or not self.ndim else self

    conjugate = conj

    def ravel(self: Any, order: str = "C") -> Any:
        is_row = is_matrix_class(self)
        return _reshape(self, (1, -1), order=order) if is_row else _ravel(self, order)

    def flatten(self: Any, order: str = "C") -> Any:
        return self.ravel(order).copy()

    def view(self: Any, dtype: Any = None) -> Any:
        given = self, self.dtype if dtype is None else dtype
        return call_function(type(self), np.ndarray.view, given, {})

    def compress(self: Any, condition: Any, axis: Any = None) -> Any:
        return np.compress(condition, self, axis)

    def sort(self: Any, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
        self[...] = np.sort(self, operator.index(axis), kind, stable=stable)

    def partition(self: Any, kth: Any, axis: int = -1) -> None:
        self[...] = np.partition(self, kth, operator.index(axis))

    def fill(self: Any, value: Any) -> None:
        self[...] = value

    def __matmul__(self: Any, other: Any) -> Any:
        if type(other) is not type(self):
            return super().__matmul__(other)
        return type(self)(ufunc_result(np.matmul, (self._foretell_term, other._foretell_term)))

    def __mul__(self: Any, other: Any) -> Any:
        return self @ other if _means_a_product(self, other) else super().__mul__(other)

    def __rmul__(self: Any, other: Any) -> Any:
        return np.matmul(other, self) if _means_a_product(self, other) else super().__rmul__(other)

    def __imul__(self: Any, other: Any) -> Any:
        _refuse_ambiguous_star(self, other)
        return super().__imul__(other)

    def __pow__(self: Any, other: Any) -> Any:
        _refuse_ambiguous_power(self)
        shortcut = _power_shortcut(self, other)
        return shortcut(self) if shortcut else super().__pow__(other)

    def __ipow__(self: Any, other: Any) -> Any:
        _refuse_ambiguous_power(self)
        shortcut = _power_shortcut(self, other)
        return shortcut(self, out=self) if shortcut else super().__ipow__(other)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in SPARSE_UFUNC_METHODS and self._term.sparse:
                return partial(getattr(np, name), self)
            if name in _REMEDIES:
                message = f"foretell does not support .{name}; {_REMEDIES[name]}"
                raise here(UnknownFunctionError(message))
            if name.startswith("_") or not _would_have(self, name):
                raise AttributeError(f"'Array' object has no attribute {name!r}", name=name)
            raise here(UnknownFunctionError(left_to_numpy(f".{name}")))


def _power_shortcut(array: Any, exponent: Any) -> Any:
    """The ufunc that NumPy's `**` uses for this exponent, if any. It differs from `np.power` at
    infinities, and in the dtype for booleans."""
    if not array.ndim or type(exponent) not in (int, float):
        return None
    return _POWER_SHORTCUTS.get((array.dtype.kind, type(exponent), exponent))


def _would_have(array: Any, name: str) -> bool:
    return hasattr(sp.csr_matrix((1, 1)) if array._term.sparse else np.ndarray, name)


def _means_a_product(array: Any, other: Any) -> bool:
    """Whether `*` is a matrix product. That is certain only if `other` is a real matrix, as a lazy
    one may have been wrapped as an array."""
    if not isinstance(other, NumPyMethods) and is_matrix_class(other) and array.ndim > 0:
        return True
    _refuse_ambiguous_star(array, other)
    return False


def _refuse_ambiguous_star(array: Any, other: Any) -> None:
    if (is_matrix_class(array) or is_matrix_class(other)) and array.ndim and np.ndim(other):
        raise refused("*", "write @ or .multiply() to say which is meant")


def _refuse_ambiguous_power(array: Any) -> None:
    if is_matrix_class(array):
        raise refused("**", "write .power(n), or products with @")
