"""NumPy's functions, by their names there.

An implementation has NumPy's signature, less what is not supported. It passes its operands through
`term_of`, and returns a term, a tuple or list of them, or a plain value.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar

from foretell.arrays.terms import Term, unsupported

_FAMILIES = (
    "products", "reductions", "shapes", "filling", "joining", "selecting", "linalg", "norms",
    "diagonals", "statistics", "ordering", "contractions",
)  # fmt: skip
_Function = TypeVar("_Function", bound=Callable[..., Any])

_implementations: dict[object, Callable[..., Any]] = {}
_views: dict[object, tuple[Callable[..., Term], Callable[..., bool] | None]] = {}


def implements(
    *functions: object,
    inverse: Callable[..., Term] | None = None,
    copies: Callable[..., bool] | None = None,
) -> Callable[[_Function], _Function]:
    """`inverse` is for a function that gives a view. It takes the operand, the view's new value and
    the other arguments, and gives the operand's new value. `copies` takes the same, and says
    whether NumPy would give a copy after all."""

    def register(implementation: _Function) -> _Function:
        _implementations.update(dict.fromkeys(functions, implementation))
        _views.update(dict.fromkeys(functions, (inverse, copies)) if inverse else {})
        return implementation

    return register


def implementation_of(function: Any) -> Callable[..., Any]:
    for family in _FAMILIES:
        if function in _implementations:
            break
        import_module(f"{__name__}.{family}")
    if function not in _implementations:
        module = getattr(function, "__module__", None) or "numpy"
        name = f"{module.replace('numpy', 'np')}.{function.__name__}"
        raise unsupported(name, "call .compute() on its operands to hand them to NumPy")
    return _implementations[function]


def inverse_of(function: object, *args: Any, **options: Any) -> Callable[..., Term] | None:
    """The arguments are those that the inverse takes."""
    inverse, copies = _views.get(function, (None, None))
    return None if copies and copies(*args, **options) else inverse
