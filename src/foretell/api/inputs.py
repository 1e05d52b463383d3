"""What a Python value is to DML: a scalar, a matrix, a frame or a list."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, islice
from typing import Any

from foretell.errors import NoValueError, UnsupportedError, UsageError
from foretell.frontends import tables
from foretell.frontends.exchange import to_scalar, to_value
from foretell.ir.info import ANY_NUMBER, ElementType, Info, Kind, constant, matrix_info
from foretell.ir.sizes import Size
from foretell.ops.values import (
    ListValue,
    Value,
    describe,
    is_array,
    is_federated,
    is_scalar,
    list_info,
)
from foretell.support.lazy import np

Kinds = Mapping[str, Kind]
"""For inputs that could be read in two ways, the one that the program needs."""

_MOST_READINGS = 16
_LONGEST_DESCRIBED = 64


def readings(inputs: Mapping[str, Any]) -> Iterator[Kinds]:
    """The ways to read the inputs: all as their usual kind, then ever more as their other one."""
    yield {}
    others = [(name, kind) for name, x in inputs.items() if (kind := _other_kind(name, x))]
    subsets = (x for count in range(1, len(others) + 1) for x in combinations(others, count))
    yield from map(dict, islice(subsets, _MOST_READINGS))


def _other_kind(name: str, value: Any) -> Kind | None:
    if tables.is_tabular(value) and tables.is_all_numeric(name, value):
        return Kind.MATRIX if tables.is_arrow_table(value) else Kind.FRAME
    return Kind.MATRIX if isinstance(value, list | tuple) and _holds_only_numbers(value) else None


def _holds_only_numbers(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_holds_only_numbers, value))
    return isinstance(value, int | float | np.number | np.bool_)


def to_input(name: str, value: Any, kind: Kind | None = None) -> Value:
    """Converts an input to a runtime value. `kind` decides what a table or a list stands for."""
    if hasattr(value, "_foretell_term"):
        value = _computed(name, value)
    if is_federated(value):
        return value
    if is_scalar(value) or value is None or hasattr(value, "__fspath__"):
        return to_scalar(name, value)
    if _is_mapping(value):
        if not all(isinstance(key, str) for key in value):
            raise UsageError(f"the keys of {name} must be strings")
        entries = tuple([to_input(f"{name}[{key!r}]", x) for key, x in value.items()])
        return ListValue(entries, tuple(value) or None)
    if isinstance(value, list | tuple) and kind is not Kind.MATRIX:
        return ListValue(tuple([to_input(f"{name}[{at}]", x) for at, x in enumerate(value)]))
    if tables.is_tabular(value):
        if kind is Kind.FRAME or (kind is None and _is_usually_a_frame(name, value)):
            return tables.to_frame(name, value)
        return to_value(name, tables.to_elements(name, value))
    if np.ma.isMaskedArray(value):
        raise UnsupportedError(f"{name} is a masked array; fill it with .filled(np.nan)")
    converted = to_value(name, value)
    if not is_scalar(converted):
        elements = value.tocsr().data if hasattr(value, "tocsr") else np.asarray(value)
        tables.require_exact_integers(name, elements)
    return converted


def _is_mapping(value: Any) -> bool:
    """Excludes SciPy's dok_array, which is a dict too."""
    return isinstance(value, Mapping) and not hasattr(value, "tocsr")


def _is_usually_a_frame(name: str, table: Any) -> bool:
    return tables.is_arrow_table(table) or not tables.is_all_numeric(name, table)


def _computed(name: str, array: Any) -> Any:
    held = array._foretell_term.node.value
    if held is not None and array.ndim == 2:
        return held.array if is_array(held) else held  # `compute` would copy it
    if (at_sites := array._foretell_at_sites()) is not None:
        return at_sites
    try:
        return array.compute()
    except NoValueError as error:
        raise NoValueError(f"{name} has no value: {error.message}", error.location) from None


def input_info(name: str, value: Any, kind: Kind | None = None) -> Info:
    """As `info_of(to_input(...))`, but a lazy array is not computed, so it may be a placeholder."""
    if hasattr(value, "_foretell_term"):
        return _lazy_info(name, value)
    if isinstance(value, list | tuple) and len(value) > _LONGEST_DESCRIBED and kind is None:
        return Info(Kind.LIST, rows=Size.of(len(value)))
    if _is_mapping(value) or (isinstance(value, list | tuple) and kind is not Kind.MATRIX):
        entries = value.items() if isinstance(value, Mapping) else enumerate(value)
        return list_info(tuple([input_info(f"{name}[{key!r}]", x) for key, x in entries]))
    return info_of(to_input(name, value, kind))


def _lazy_info(name: str, array: Any) -> Info:
    term = array._foretell_term
    if (at_sites := array._foretell_at_sites()) is not None:
        return describe(at_sites)
    stated: Info | None = getattr(term.node.payload, "info", None)
    if term.ndim > 2 or term.dtype.kind == "c":
        found = f"{term.ndim} dimensions of {term.dtype}"
        raise UsageError(f"{name} must have one or two dimensions of real numbers, not {found}")
    if stated is not None and not stated.is_array:
        return stated
    if term.sparse or not term.shape or None in term.shape:  # this needs the value
        try:
            return info_of(to_input(name, array))
        except NoValueError:
            pass
    return matrix_info(*(*term.shape, 1)[:2]) if term.shape else ANY_NUMBER


def info_of(value: Value) -> Info:
    return constant(value) if is_scalar(value) else describe(value)


class Specializer:
    """Treats each scalar input as a constant of the plan, until it has had a second value."""

    def __init__(self, first: Sequence[Info]) -> None:
        self._first = first
        self._varying: frozenset[int] = frozenset()

    def infos_for(self, values: Sequence[Value]) -> list[Info]:
        infos = [*map(info_of, values)]
        self._varying |= {at for at, x in enumerate(infos) if x != self._first[at]}
        return [_general(x) if at in self._varying else x for at, x in enumerate(infos)]


def _general(info: Info) -> Info:
    if info.items is not None:
        return info._replace(items=tuple(map(_general, info.items)))
    # A boolean stays a constant: it has at most two plans, and each drops the other's branches.
    return info if info.element_type is ElementType.BOOLEAN else info._replace(value=None)
