"""Tells when a matrix or an array may be overwritten."""

from __future__ import annotations

from collections.abc import Iterable
from sys import getrefcount
from types import NoneType
from typing import Any

from foretell.ops.values import ArrayValue, Value, is_dense
from foretell.support.lazy import np


class Loan:
    """An array of the caller's, which a program may overwrite as if it had made it."""

    def __init__(self, array: Any) -> None:
        self._array, self.__array_interface__ = array, array.__array_interface__

    def taken(self) -> ArrayValue:
        return ArrayValue(np.asarray(self))


def _references(value: Value) -> int:
    return getrefcount(value)


def _references_to_a_local() -> int:
    local = object()
    return _references(local)


# Measured, as it differs between versions of CPython.
_ONLY_THE_CALLER = _references_to_a_local()


def is_exclusive(value: Value) -> bool:
    """Whether only the caller's local variable refers to a dense value or to its elements."""
    return getrefcount(value) == _ONLY_THE_CALLER and _owns_its_elements(value)


def _references_to_the_array(value: ArrayValue) -> int:
    return getrefcount(value.array)


_ONLY_THE_WRAPPER = _references_to_the_array(ArrayValue(object()))  # type: ignore[arg-type]


def _owns_its_elements(value: Value) -> bool:
    if type(value) is ArrayValue:
        is_alone = _references_to_the_array(value) == _ONLY_THE_WRAPPER
        return is_alone and _owns_its_elements(value.array)
    if not (is_dense(value) and value.flags.writeable):
        return False
    return type(value.base) in (NoneType, Loan) or _is_only_view(value)


def _references_to_the_base(view: Any) -> int:
    return getrefcount(view.base)


def _is_only_view(view: Any) -> bool:
    """Whether a view covers an array that nothing else refers to, as after a reshape."""
    # An attribute of NumPy's counts just as a slot does.
    if _references_to_the_base(view) != _ONLY_THE_WRAPPER or not _owns_its_elements(view.base):
        return False
    return bool(view.flags.forc and view.nbytes == view.base.nbytes)


def _references_to_an_argument() -> int:
    local = object()
    return (lambda *arguments: getrefcount(arguments[0]))(local)


_ONLY_AN_ARGUMENT = _references_to_an_argument()


def exclusive_arguments(arguments: tuple[Value, ...], positions: Iterable[int]) -> list[int]:
    """Like `is_exclusive`, from inside a function that was called with `*arguments`."""
    return [
        at
        for at in positions
        if getrefcount(arguments[at]) == _ONLY_AN_ARGUMENT and _owns_its_elements(arguments[at])
    ]
