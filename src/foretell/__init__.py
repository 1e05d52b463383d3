"""EXPLAIN for array programs: forecast time and memory, then run on fused kernels."""

from typing import TYPE_CHECKING, Any

from foretell.errors import (
    ForetellError,
    IndexingError,
    InternalError,
    NoValueError,
    ScriptError,
    ShapeError,
    UnsupportedError,
    UsageError,
)

if TYPE_CHECKING:
    from foretell.api.plan import Plan
    from foretell.api.program import Program, compile
    from foretell.arrays.array import Array
    from foretell.arrays.control import cond, fori_loop, while_loop
    from foretell.arrays.creation import asarray, compute, placeholder, read, write
    from foretell.arrays.jit import jit
    from foretell.settings import Settings

__all__ = [
    "Array",
    "ForetellError",
    "IndexingError",
    "InternalError",
    "NoValueError",
    "Plan",
    "Program",
    "ScriptError",
    "Settings",
    "ShapeError",
    "UnsupportedError",
    "UsageError",
    "asarray",
    "compile",
    "compute",
    "cond",
    "fori_loop",
    "jit",
    "placeholder",
    "read",
    "while_loop",
    "write",
]

# Loaded at first use, so that importing one layer does not import those above it.
_HOMES = {
    "Array": "arrays.array",
    "asarray": "arrays.creation",
    "compute": "arrays.creation",
    "placeholder": "arrays.creation",
    "read": "arrays.creation",
    "write": "arrays.creation",
    "cond": "arrays.control",
    "fori_loop": "arrays.control",
    "while_loop": "arrays.control",
    "jit": "arrays.jit",
    "Plan": "api.plan",
    "Program": "api.program",
    "compile": "api.program",
    "Settings": "settings",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'foretell' has no attribute {name!r}")
    from importlib import import_module

    globals()[name] = getattr(import_module(f"foretell.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
