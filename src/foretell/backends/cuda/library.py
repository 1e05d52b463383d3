"""CuPy, loaded at first use: why there may be no GPU to use, and what its errors mean."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias

from foretell.errors import ResourceError
from foretell.support.lazy import LazyModule

cp: Any = LazyModule("cupy")
cpx: Any = LazyModule("cupyx")
cpsp: Any = LazyModule("cupyx.scipy.sparse")

DeviceValue: TypeAlias = Any
"""A scalar, a CuPy array or CSR matrix, or for an array with no dimensions, NumPy's scalar."""

_NO_DEVICE = 100
_OLDEST_CUPY = 14, 1
"""In older ones, a sparse matrix times a dense one of over a million rows may give zeros."""
_PACKAGES = ("cupy.", "cupy_backends.", "cuda.")
_MATH_LIBRARIES = ("cublas", "cufft", "cusolver", "cusparse")


class DeclinedError(Exception):
    """The CPU must run this call instead, and gives its usual result or error."""


@cache
def why_unusable() -> str | None:
    try:
        import cupy
    except ModuleNotFoundError as error:
        if error.name == "cupy":
            return "CuPy is not installed; install foretell's gpu extra (Linux and Windows only)"
        return f"CuPy does not load: {error}"
    except (ImportError, OSError, RuntimeError) as error:
        return f"CuPy does not load: {_in_one_line(error)}"
    if tuple(map(int, re.findall(r"\d+", cupy.__version__)[:2])) < _OLDEST_CUPY:
        return (
            f"CuPy {cupy.__version__} gives wrong results for large sparse products; "
            f"install {_OLDEST_CUPY[0]}.{_OLDEST_CUPY[1]} or later"
        )
    try:
        cupy.cuda.runtime.getDeviceCount()
    except (RuntimeError, OSError) as error:
        if getattr(error, "status", None) == _NO_DEVICE:
            return "CUDA finds no device"
        return f"there is no NVIDIA driver that CuPy can use ({error})"
    try:
        card, least = (
            int(cupy.cuda.Device().compute_capability),
            min(cupy.cuda.nvrtc.getSupportedArchs()),
        )
    except (ImportError, OSError, RuntimeError) as error:
        return f"CUDA does not load: {_in_one_line(error)}"
    if card < least:
        return (
            f"the card has compute capability {card / 10}, and CUDA's compiler needs {least / 10}"
        )
    return None


def require_gpu() -> None:
    if cause := why_unusable():
        raise ResourceError(f"cannot run on a GPU: {cause}. `explain --gpu` works without one")


def is_from_math_library(error: Exception) -> bool:
    """Whether cuBLAS, cuFFT, cuSOLVER or cuSPARSE refused a call, for its size or its memory.

    It goes by the module's name, since to import the class would load that whole library.
    """
    return type(error).__module__.rpartition(".")[2] in _MATH_LIBRARIES


@contextmanager
def reporting_failures() -> Iterator[None]:
    """Wraps any call that waits for the device, as that is when an earlier kernel's fault shows."""
    try:
        yield
    except Exception as error:
        # CuPy loads each of CUDA's libraries at its first use.
        if isinstance(error, ImportError) or type(error).__module__.startswith(_PACKAGES):
            raise ResourceError(f"the GPU failed: {_in_one_line(error)}") from None
        raise


def _in_one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
