"""EXPLAIN for array programs: forecast time and memory, then run on fused kernels.

`jit` compiles a function of NumPy arrays, `asarray` makes a lazy array, `compile` takes DML, and
`library` holds algorithms. Each has an `explain`, which gives a `Plan`. `reports` shows compiled
programs in detail, and `costgraph` reads and analyses TensorFlow's cost graphs.
"""

from typing import TYPE_CHECKING, Any

from foretell.errors import (
    ForetellError,
    IndexingError,
    InternalError,
    NoValueError,
    ScriptError,
    ShapeError,
    UnknownFunctionError,
    UnsupportedError,
    UsageError,
)

if TYPE_CHECKING:
    from foretell import costgraph, library, reports
    from foretell.api.plan import Plan
    from foretell.api.program import Program, compile
    from foretell.api.replaying import replay
    from foretell.arrays.array import Array
    from foretell.arrays.control import cond, fori_loop, while_loop
    from foretell.arrays.creation import asarray, compute, explain, placeholder
    from foretell.arrays.federation import federated
    from foretell.arrays.files import read, write
    from foretell.python.jit import jit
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
    "UnknownFunctionError",
    "UnsupportedError",
    "UsageError",
    "asarray",
    "compile",
    "compute",
    "cond",
    "costgraph",
    "explain",
    "federated",
    "fori_loop",
    "jit",
    "library",
    "placeholder",
    "read",
    "replay",
    "reports",
    "while_loop",
    "write",
]

# Loaded at first use, so that importing one layer does not import those above it.
_HOMES = {
    "Array": "arrays.array",
    "asarray": "arrays.creation",
    "compute": "arrays.creation",
    "placeholder": "arrays.creation",
    "explain": "arrays.creation",
    "federated": "arrays.federation",
    "read": "arrays.files",
    "write": "arrays.files",
    "cond": "arrays.control",
    "fori_loop": "arrays.control",
    "while_loop": "arrays.control",
    "jit": "python.jit",
    "Plan": "api.plan",
    "Program": "api.program",
    "compile": "api.program",
    "replay": "api.replaying",
    "Settings": "settings",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'foretell' has no attribute {name!r}")
    from importlib import import_module

    if name not in _HOMES:
        return import_module(f"foretell.{name}")
    globals()[name] = getattr(import_module(f"foretell.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
