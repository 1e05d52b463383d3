"""Heavy libraries, imported at first use, so that a script pays only for what it needs.

Import `np` and the rest from here in any module that may load before a matrix exists, and do not
touch them at module level there.
"""

from __future__ import annotations

import importlib
from functools import cache
from typing import TYPE_CHECKING, Any

__all__ = ["fft", "linalg", "load_modules", "np", "pa", "pc", "sp", "special"]


class LazyModule:
    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, attribute: str) -> Any:
        value = getattr(importlib.import_module(self.__name), attribute)
        setattr(self, attribute, value)
        return value


@cache
def load_modules(package: str, names: tuple[str, ...]) -> None:
    """For modules that register what they define, and import the registry to do so."""
    for name in names:
        importlib.import_module(f"{package}.{name}")


if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    import scipy.fft as fft
    import scipy.linalg as linalg
    import scipy.sparse as sp
    import scipy.special as special
else:
    np = LazyModule("numpy")
    pa = LazyModule("pyarrow")
    pc = LazyModule("pyarrow.compute")
    fft = LazyModule("scipy.fft")
    linalg = LazyModule("scipy.linalg")
    sp = LazyModule("scipy.sparse")
    special = LazyModule("scipy.special")
