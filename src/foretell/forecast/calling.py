"""How a jitted function calls its plan, where that differs from one run of a script."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

from foretell.runtime.instructions import Instruction


class Calling(NamedTuple):
    calls: int = 1
    """The number of calls that the plan is made for."""
    native_compiling: float | None = None
    """The seconds to compile it as one native function, if it runs as one."""
    lent: Collection[str] = ()
    """The inputs that the function updates in place."""
    price: Callable[[Instruction], float | None] = lambda _: None
    """Gives the seconds of one run of an instruction that NumPy runs instead, and None for any
    other."""


ONE_RUN = Calling()
