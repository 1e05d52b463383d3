"""Finds the implementation of a NumPy function, loading each family on first use.

An implementation has NumPy's signature, without what is not supported. It passes its operands
through `term_of`, and returns a term, a tuple or list of them, or a plain value.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

from foretell.errors import UnsupportedError
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import Term, left_to_numpy

_FAMILIES = (
    "products", "reductions", "shapes", "filling", "joining", "selecting", "linalg", "norms",
    "diagonals", "statistics", "ordering", "contractions", "curves", "padding", "scans",
    "searching", "counting", "elementwise", "viewing", "quantiles", "sets", "fourier",
)  # fmt: skip
_Function = TypeVar("_Function", bound=Callable[..., Any])


class ViewRule(NamedTuple):
    """How a function gives a view. Both callables take the base, the view and other arguments."""

    inverse: Callable[..., Term]
    """Gives the base's new value from the view's new value."""
    copies: Callable[..., bool | None] = lambda *_, **__: False
    """Whether NumPy would give a copy after all, or None if that is unknown."""
    position: int = 0
    """The base's position among the arguments. Only the first is tracked; others need `copies`."""


_implementations: dict[object, Callable[..., Any]] = {}
_view_rules: dict[object, ViewRule] = {}
view_rule_of = _view_rules.get


def implements(
    *functions: object, view: ViewRule | None = None
) -> Callable[[_Function], _Function]:
    """Registers an implementation. One with a `view` must set NumPy's strides itself."""

    def register(implementation: _Function) -> _Function:
        _implementations.update(dict.fromkeys(functions, implementation))
        _view_rules.update(dict.fromkeys(functions, view) if view else {})
        return implementation

    return register


def implementation_of(function: Any) -> Callable[..., Any]:
    if function in _implementations:
        return _implementations[function]
    for family in _FAMILIES:
        import_module(f"{__package__}.functions.{family}")
        if function in _implementations:
            return _implementations[function]
    module = getattr(function, "__module__", None) or "numpy"
    name = f"{module.replace('numpy', 'np')}.{function.__name__}"
    raise here(UnsupportedError(left_to_numpy(name)))
