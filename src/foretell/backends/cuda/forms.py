"""Which operations have a form (an implementation) on the GPU, for the planner and the runtime."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from foretell.backends.blocks.strategies.strategy import Operation
from foretell.backends.cuda.library import DeviceValue
from foretell.ir.hops import FUSED
from foretell.ir.info import ElementType
from foretell.ops.roles import Role
from foretell.support.lazy import load_modules

_FAMILIES = ("arrays", "fused", "generators", "linalg", "reorg")
_MOST_SPARSE_ENTRIES = 2**31 - 1

Run = Callable[..., DeviceValue]
"""Takes and gives values on the device. It may assume that the operator's rule accepted them."""
Offer = Callable[[Operation], Run | None]
_Function = TypeVar("_Function", bound=Callable[..., DeviceValue])

ANY_OPERATOR = "*any*"


class _Entry(NamedTuple):
    offer: Offer
    takes_sparse: bool


_offers: dict[str | Role | None, _Entry] = {}


def offers(*opcodes: str | Role, sparse: bool = False) -> Callable[[_Function], _Function]:
    """Registers a function that gives the form for an operation, if it has one.

    The offer of a role serves all its operators.
    """

    def register(offer: _Function) -> _Function:
        _offers.update(dict.fromkeys(opcodes, _Entry(offer, sparse)))
        return offer

    return register


def form_of(*opcodes: str | Role, sparse: bool = False) -> Callable[[_Function], _Function]:
    """Registers a form that always applies."""

    def register(run: _Function) -> _Function:
        offers(*opcodes, sparse=sparse)(lambda _: run)
        return run

    return register


def form_for(operation: Operation, *, strict_math: bool = False) -> Run | None:
    """The operation's form, or None. Shapes must be exact, but a scalar's value may be unknown."""
    load_modules(__package__, _FAMILIES)
    values = (*operation.operands, *operation.results)
    large = [x for x in values if x.is_matrix or x.is_array]
    if not any(x.lengths for x in large) or not all(
        x.lengths is not None and x.elements for x in large
    ):
        return None
    if not all(x.is_matrix or x.is_array or x.is_scalar or x.is_absent for x in values):
        return None
    takes_text = operation.opcode == "rand" or operation.role is not None
    if not takes_text and any(x.element_type is ElementType.STRING for x in values):
        return None
    if not (operation.role or operation.cplan) and any(x.is_array for x in values):
        return None
    keys = FUSED if operation.cplan else operation.opcode, operation.role, ANY_OPERATOR
    entry = next(_offers[key] for key in keys if key in _offers)
    if sparse := [x for x in large if x.sparse]:
        longest = max(max(x.stored_elements, x.max_rows, x.max_cols) for x in sparse)
        if strict_math or not entry.takes_sparse or longest > _MOST_SPARSE_ENTRIES:
            return None
    return entry.offer(operation)
