"""Libraries and attributes that load at first use, so that a script pays only for what it needs.

Import `np` and the rest from here in any module that may load before a matrix exists, and do not
touch them at module level there.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

__all__ = [
    "after_import",
    "arrow_loads_pandas",
    "cached_property",
    "fft",
    "linalg",
    "load_modules",
    "np",
    "pa",
    "pc",
    "sp",
    "special",
    "trim_imports",
]

after_import: list[Callable[[], None]] = []
"""Callbacks that run whenever a library may have been loaded."""

_UNUSED_BY_SCIPY = ("f2py", "testing", "polynomial")
_trims_imports = False


class LazyModule:
    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, attribute: str) -> Any:
        value = getattr(_imported(self.__name), attribute)
        for listener in after_import:
            listener()
        setattr(self, attribute, value)
        return value


def trim_imports() -> None:
    """Keeps SciPy and Arrow from loading large packages that they do not need. That changes state
    which others could see, so it is only for a process of our own."""
    global _trims_imports
    _trims_imports = True


def arrow_loads_pandas() -> bool:
    return not _trims_imports


def _imported(name: str) -> Any:
    if _trims_imports and name.startswith("scipy.") and name not in sys.modules:
        return _scipy_module(name)
    if _trims_imports and name.startswith("pyarrow"):
        _let_arrow_miss_pandas()
    return importlib.import_module(name)


class _WithoutPandas:
    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


@cache
def _let_arrow_miss_pandas() -> None:
    """Hides pandas from Arrow, which looks for it only at its first conversion each way."""
    arrow, finder = importlib.import_module("pyarrow"), _WithoutPandas()
    sys.meta_path.insert(0, finder)
    try:
        arrow.array([""], arrow.string()).to_numpy(zero_copy_only=False)
    finally:
        sys.meta_path.remove(finder)


def _scipy_module(name: str) -> Any:
    """Imports from SciPy, which copies all of NumPy's names and so would load all its packages."""
    names = vars(importlib.import_module("numpy"))
    deferred = {x: LazyModule(f"numpy.{x}") for x in _UNUSED_BY_SCIPY if x not in names}
    names.update(deferred)
    try:
        return importlib.import_module(name)
    finally:
        for key, stand_in in deferred.items():
            if names.get(key) is stand_in:
                del names[key]


class _CachedProperty:
    """A `cached_property` with no lock. If threads race, one value wins.

    That of Python 3.11 holds one lock for all instances, which a forked child, or a recursion that
    continues on another thread, would wait for forever.
    """

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))


@cache
def load_modules(package: str, names: tuple[str, ...]) -> None:
    """Imports modules that register their definitions. They import the registry, so it cannot
    import them at its top."""
    for name in names:
        importlib.import_module(f"{package}.{name}")


if TYPE_CHECKING:
    from functools import cached_property

    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    import scipy.fft as fft
    import scipy.linalg as linalg
    import scipy.sparse as sp
    import scipy.special as special
else:
    cached_property = _CachedProperty
    np = LazyModule("numpy")
    pa = LazyModule("pyarrow")
    pc = LazyModule("pyarrow.compute")
    fft = LazyModule("scipy.fft")
    linalg = LazyModule("scipy.linalg")
    sp = LazyModule("scipy.sparse")
    special = LazyModule("scipy.special")
