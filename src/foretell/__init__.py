"""EXPLAIN for array programs: forecast time and memory, then run on fused kernels.

`explain_call` forecasts any function as its libraries run it. `jit` compiles a function of NumPy
arrays, `asarray` makes a lazy array, `compile` takes DML, and `library` holds algorithms. Each of
those has an `explain`, which gives a `Plan`. `reports` shows compiled programs in detail, and
`costgraph` reads and analyses TensorFlow's cost graphs.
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
from foretell.support import forks as _forks  # noqa: F401  (its hooks guard all later imports)

if TYPE_CHECKING:
    from foretell import costgraph, library, reports
    from foretell.api.program import Program, compile
    from foretell.api.replaying import replay
    from foretell.frontends.arrays.array import Array
    from foretell.frontends.arrays.control import cond, fori_loop, while_loop
    from foretell.frontends.arrays.creation import asarray, compute, explain, placeholder
    from foretell.frontends.arrays.federation import federated
    from foretell.frontends.arrays.files import read, write
    from foretell.frontends.onnx.entry import explain_onnx
    from foretell.frontends.python.jit import jit
    from foretell.frontends.scripts.explaining import explain_call
    from foretell.reports.plan import Plan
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
    "explain_call",
    "explain_onnx",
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
    "Array": "frontends.arrays.array",
    "asarray": "frontends.arrays.creation",
    "compute": "frontends.arrays.creation",
    "placeholder": "frontends.arrays.creation",
    "explain": "frontends.arrays.creation",
    "federated": "frontends.arrays.federation",
    "read": "frontends.arrays.files",
    "write": "frontends.arrays.files",
    "cond": "frontends.arrays.control",
    "fori_loop": "frontends.arrays.control",
    "while_loop": "frontends.arrays.control",
    "explain_onnx": "frontends.onnx.entry",
    "explain_call": "frontends.scripts.explaining",
    "jit": "frontends.python.jit",
    "Plan": "reports.plan",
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
