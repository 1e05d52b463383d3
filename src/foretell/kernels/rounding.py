"""Finds the elementwise expressions that give the same bits on every back end."""

from __future__ import annotations

from functools import cache

from foretell.ops.fusion_roles import Elementwise

_ROUNDED_CORRECTLY = frozenset(
    {"fabs", "floor", "ceil", "trunc", "rint", "sqrt", "copysign", "fmod"}
)


class _Calls:
    """Stands for the ElementMath and for every value, and notes the functions that are called."""

    def __init__(self) -> None:
        self.functions: set[str] = set()

    def call(self, function: str, *_: object) -> _Calls:
        self.functions.add(function)
        return self

    def select(self, *_: object) -> _Calls:
        return self

    __add__ = __sub__ = __mul__ = __truediv__ = __neg__ = select
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = select
    __lt__ = __le__ = __gt__ = __ge__ = __and__ = __or__ = __xor__ = __invert__ = select
    __eq__ = __ne__ = select  # type: ignore[assignment]


@cache
def rounds_alike(role: Elementwise, operands: int) -> bool:
    calls = _Calls()
    role.expression(calls, *[calls] * operands)
    return calls.functions <= _ROUNDED_CORRECTLY
