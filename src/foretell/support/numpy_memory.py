"""NumPy's interface for replacing the allocator of arrays, which it offers only to C.

A handler holds for the current context, and an array keeps the one that allocated it.
"""

from __future__ import annotations

import ctypes
from ctypes import PYFUNCTYPE, c_void_p, py_object
from importlib import import_module

from foretell.support.capsules import capsule_pointer, new_capsule

_SET_HANDLER, _GET_HANDLER, _DEFAULT_HANDLER = 304, 305, 306
"""Positions in the table of NumPy's C API."""
_CAPSULE_NAME = b"mem_handler"


class Handler(ctypes.Structure):
    """NumPy's `PyDataMem_Handler`."""

    _fields_ = (
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        *[(name, c_void_p) for name in ("context", "malloc", "calloc", "realloc", "free")],
    )


_api = import_module("numpy._core._multiarray_umath")._ARRAY_API
_table = ctypes.cast(capsule_pointer(_api, None), ctypes.POINTER(c_void_p))

install = PYFUNCTYPE(py_object, py_object)(_table[_SET_HANDLER])
installed = PYFUNCTYPE(py_object)(_table[_GET_HANDLER])
DEFAULT = py_object.from_address(_table[_DEFAULT_HANDLER]).value
"""The default handler. It is a capsule, like what `install` takes and `installed` returns."""


def copy_of(capsule: object) -> Handler:
    return Handler.from_buffer_copy(Handler.from_address(capsule_pointer(capsule, _CAPSULE_NAME)))


def capsule_of(handler: Handler, *needed: object) -> object:
    """A capsule for the handler. It and `needed` are never freed, as arrays outlive modules."""
    ctypes.pythonapi.Py_IncRef(py_object((handler, needed, _CAPSULE_NAME)))
    return new_capsule(ctypes.addressof(handler), _CAPSULE_NAME, None)
