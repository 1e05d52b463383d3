"""Calls the BLAS and LAPACK routines that NumPy links to but does not expose.

SciPy's wheels bring a second BLAS. It takes a quarter of a second to load, and its waiting threads
slow down NumPy's, so it is used only where NumPy's own routines cannot be found.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from foretell.support.capsules import capsule_name, capsule_pointer
from foretell.support.lazy import np

PREFIXES = {"float32": "s", "float64": "d"}
"""The first letter of a routine's name, by dtype."""
_BLAS = ("trmm", "trsm", "trsv")


class Routine(NamedTuple):
    function: Callable[..., None]
    integer: Any
    """The ctypes type of its integers."""

    def __call__(self, *arguments: Any) -> None:
        """Takes integers, letters and arrays. The routine reads an array as column-major."""
        pointers = [self._pointer(x) for x in arguments]
        letters = [ctypes.c_size_t(1) for x in arguments if isinstance(x, str)]  # for Fortran
        self.function(*pointers, *letters)

    def succeeds(self, *arguments: Any) -> bool:
        """Calls a routine whose last argument is a status, which the caller leaves out."""
        status = np.zeros(1, self.integer)
        self(*arguments, status)
        return not status[0]

    def _pointer(self, argument: Any) -> Any:
        if isinstance(argument, int):
            return ctypes.byref(self.integer(argument))
        if isinstance(argument, str):
            return argument.encode()
        return ctypes.c_void_p(argument.ctypes.data)


@cache
def routine(name: str) -> Routine:
    return of_numpy(name) or of_scipy(name)


def of_numpy(name: str) -> Routine | None:
    """Finds a routine by its name in the OpenBLAS of NumPy's wheels."""
    library = ctypes.CDLL(import_module("numpy.linalg._umath_linalg").__file__)
    function = getattr(library, f"scipy_{name}_64_", None)
    return None if function is None else Routine(function, ctypes.c_int64)


def of_scipy(name: str) -> Routine:
    module = import_module(f"scipy.linalg.cython_{'blas' if name[1:] in _BLAS else 'lapack'}")
    capsule = module.__pyx_capi__[name]
    signature = capsule_name(capsule)
    address = capsule_pointer(capsule, signature)
    integer = ctypes.c_int if b"int *" in signature else ctypes.c_int64
    return Routine(ctypes.CFUNCTYPE(None)(address), integer)
