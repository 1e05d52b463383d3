"""CuPy, loaded at first use, and the reasons why there may be no GPU to use."""

from __future__ import annotations

from functools import cache
from typing import Any, TypeAlias

from foretell.errors import ScriptError
from foretell.lazy import LazyModule

cp: Any = LazyModule("cupy")
cpx: Any = LazyModule("cupyx")
cpsp: Any = LazyModule("cupyx.scipy.sparse")

DeviceValue: TypeAlias = Any
"""A scalar, a CuPy array of float64, or a CuPy CSR matrix."""

_NO_DEVICE = 100


class DeclinedError(Exception):
    """The CPU is to run this call instead, and so gives its usual result or error."""


@cache
def why_unusable() -> str | None:
    try:
        import cupy
    except ModuleNotFoundError as error:
        if error.name == "cupy":
            return "CuPy is not installed; foretell's gpu extra brings it"
        return f"CuPy does not load: {error}"
    except (ImportError, OSError, RuntimeError) as error:
        return f"CuPy does not load: {' '.join(str(error).split())[:300]}"
    try:
        cupy.cuda.runtime.getDeviceCount()
    except (RuntimeError, OSError) as error:
        if getattr(error, "status", None) == _NO_DEVICE:
            return "CUDA finds no device"
        return f"there is no NVIDIA driver that CuPy can use ({error})"
    return None


def require_gpu() -> None:
    if cause := why_unusable():
        raise ScriptError(f"cannot run on a GPU: {cause}. `explain --gpu` needs none")
