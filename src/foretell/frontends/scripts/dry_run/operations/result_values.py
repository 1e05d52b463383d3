"""Computes the sample values of a modelled call's result."""

from __future__ import annotations

import operator
from math import prod
from typing import Any

import numpy as np

from foretell.frontends.scripts.dry_run.operations.modelling import FILLS
from foretell.frontends.scripts.dry_run.values import elements
from foretell.frontends.scripts.dry_run.values.calls import Call, leaves
from foretell.frontends.scripts.dry_run.values.specs import ArraySpec
from foretell.ops.roles import Role

_LONGEST_AXIS = 32


def elements_made(call: Call, role: Role | None, result: ArraySpec) -> Any:
    """Returns the result's sample values, or else the first operand's. The call's arrays are
    specs."""
    arrays = [x for x in call.leaves() if type(x) is ArraySpec]
    try:
        found = _elements(call, role, result, arrays)
    except (ValueError, TypeError, IndexError, ArithmeticError):
        found = None
    if found is None:
        found = arrays[0].elements if arrays else np.ones(elements.COUNT)
    found = np.asarray(found)
    is_sample = found.shape == (elements.COUNT,)
    return elements.converted(found if is_sample else elements.sample_of(found), result.dtype)


def _elements(call: Call, role: Role | None, result: ArraySpec, arrays: list[ArraySpec]) -> Any:
    if call.function in FILLS:
        fill = FILLS[call.function]
        return _elements_of(
            [*call.args[1:], call.kwargs.get("fill_value")][0] if fill is None else fill
        )
    if call.function is operator.setitem:
        return _elements_of(call.args[2])
    if role is Role.ELEMENTWISE:
        options = {k: x for k, x in call.kwargs.items() if k not in ("out", "where")}
        given = call._replace(kwargs=options).mapped(_own_elements)
        return next(leaves(given.run()))
    if role in (Role.REDUCE, Role.LOCATE):
        return _reduced(call, role, result, arrays[0])
    if role is Role.SCAN:
        return np.cumsum(arrays[0].elements) if len(result.shape) == 1 else arrays[0].elements
    if role is Role.MATMUL and len(arrays) == 2:
        first, second = arrays
        return elements.total_of(
            first.elements * elements.shuffled(second.elements, 1), first.shape[-1]
        )
    if role is Role.CONCATENATE:
        every = np.stack([elements.converted(x.elements, result.dtype) for x in arrays])
        ends = np.cumsum([float(prod(x.shape)) for x in arrays])
        owners = np.searchsorted(
            ends, (np.arange(elements.COUNT) + 0.5) * ends[-1] / elements.COUNT
        )
        return every[owners, np.arange(elements.COUNT)]
    return None


def _elements_of(value: Any) -> Any:
    return value.elements if type(value) is ArraySpec else np.asarray(value)


def _own_elements(value: Any) -> Any:
    if type(value) is np.ndarray and value.ndim:
        return elements.sample_of(value)
    return value.elements.copy() if type(value) is ArraySpec else value


def _reduced(call: Call, role: Role, result: ArraySpec, operand: ArraySpec) -> Any:
    """Applies the reduction to a small array, and scales the result if it is a sum."""
    terms = prod(operand.shape) / max(prod(result.shape), 1)
    if call.name.rpartition(".")[2] in ("sum", "count_nonzero") or call.name == "np.add.reduce":
        values = operand.elements != 0 if "count" in call.name else operand.elements
        if result.shape:
            return elements.total_of(values, terms).round(0 if result.dtype.kind in "iu" else 300)
        is_count = values.dtype.kind == "b"
        return elements.true_count(values, round(terms)) if is_count else values.mean() * terms
    if role is Role.LOCATE:
        return elements.shuffled(np.arange(elements.COUNT), 1) * round(terms) // elements.COUNT
    longest = max(2, round((_LONGEST_AXIS**2 * 2) ** (1 / len(operand.shape))))
    small = np.resize(operand.elements, [min(x, longest) for x in operand.shape])
    small = operand.elements.reshape(-1, *[1] * (small.ndim - 1)) if not result.shape else small
    options = {k: x for k, x in call.kwargs.items() if k != "out"}
    return call._replace(kwargs=options).mapped(lambda x: small if x is operand else x).run()
