"""Calls of the C library that Python does not offer."""

from __future__ import annotations

import ctypes
import os
from functools import cache


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: int | bytes, returns: type = ctypes.c_long) -> int:
    """Calls a C function. Bytes are passed by address, and a result of -1 raises an `OSError`."""
    function = _library()[name]
    function.restype = returns
    result: int = function(*(ctypes.c_long(x) if isinstance(x, int) else x for x in arguments))
    if result == -1:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result
