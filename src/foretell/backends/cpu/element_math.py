"""The functions that an Elementwise expression may call."""

from __future__ import annotations

from collections.abc import Callable

from foretell.backends.cpu import trigonometry
from foretell.backends.cpu.assembly import Assembly
from foretell.backends.cpu.exp_log import exp, log, log1p
from foretell.backends.cpu.lanes import Lanes, Mask
from foretell.backends.cpu.libm import through_libm
from foretell.backends.cpu.power import fmod, power

_INTRINSICS = frozenset({"fabs", "floor", "ceil", "trunc", "rint", "sqrt", "copysign"})


class VectorMath:
    """The ElementMath for vectors of one length."""

    def __init__(self, code: Assembly, count: int) -> None:
        self._zero = Lanes.constant(code, count, 0.0)

    def lanes(self, value: Lanes | float) -> Lanes:
        return self._zero.like(value)

    def select(self, mask: Mask, yes: Lanes | float, no: Lanes | float) -> Lanes:
        return mask.select(yes, no)

    def call(self, function: str, *arguments: Lanes | float) -> Lanes:
        first, *others = map(self.lanes, arguments)
        if function in _INTRINSICS:
            return first.intrinsic(function, *others)
        if function in _OUR_OWN:
            return _OUR_OWN[function](first, *others)
        return through_libm(function, first, *others)


_OUR_OWN: dict[str, Callable[..., Lanes]] = {
    "exp": exp,
    "log": log,
    "log1p": log1p,
    "pow": power,
    "fmod": fmod,
    "sin": trigonometry.sin,
    "cos": trigonometry.cos,
    "atan": trigonometry.atan,
    "sinh": trigonometry.sinh,
    "cosh": trigonometry.cosh,
    "tanh": trigonometry.tanh,
}
