"""`x[key]` and `x[key] = value`."""

from __future__ import annotations

from typing import Any

from foretell.ir.info import Info, array_info
from foretell.ops.core import keys
from foretell.ops.core.elementwise import FUNCTIONS
from foretell.ops.core.family import (
    ARRAY,
    X,
    array_operator,
    dims_of,
    one_pass,
    require_broadcasts_into,
)
from foretell.ops.operator import Operator
from foretell.ops.parameters import ANY, TEXT, Parameter
from foretell.ops.roles import Role
from foretell.ops.work import Pace, Work, no_work

_KEY = Parameter("pattern", TEXT), Parameter("entry", ANY, None)
_VALUE = Parameter("value", ARRAY)
_INDEX_BYTES = 8
_CACHED_BYTES = 16e6
_STEPS_OF_A_MISS, _STEPS_OF_A_KEPT_ELEMENT = 5, 5
"""Both are between the best and worst cases: sorted or random positions, smooth or noisy masks."""
_STEPS_OF_A_ROW = 10


def _selected(x: Info, pattern: Info, *operands: Info) -> Info:
    dims = keys.selected_dims(dims_of(x), pattern.value, operands)
    letters = pattern.value.replace(keys.NEW_AXIS, "").rstrip(keys.WHOLE_AXIS + keys.GAP)
    is_run = letters.lstrip(keys.POSITION) in ("", keys.WINDOW) or letters == keys.MASK
    is_run = is_run or (letters == keys.POSITIONS and operands[0].packed)
    return array_info(dims, x.dtype, packed=x.packed and is_run)


def _select(x: Any, pattern: str, *operands: Any) -> Any:
    return x[keys.numpy_key(pattern, operands)]


def _picking_cost(source: Info, picked: Info, pattern: Info, operands: tuple[Info, ...]) -> Work:
    """NumPy first converts indices to 64-bit integers, and also a mask that is not the whole
    key."""
    arrays = [x for x in operands if x.is_array]
    is_lone_mask = pattern.value == keys.MASK and len(dims_of(picked)) == 1
    converted = (x for x in arrays if x.dtype != "int64" and not is_lone_mask)
    scratch = sum(
        x.elements * _INDEX_BYTES * len(dims_of(x)) ** (x.dtype == "bool") for x in converted
    )
    traffic = 2 * picked.bytes + sum(x.bytes for x in arrays) + 2 * scratch
    if is_lone_mask:
        steps = source.elements / 4 + picked.elements * _STEPS_OF_A_KEPT_ELEMENT
        return Work(steps, traffic, scratch, Pace.IRREGULAR)
    picks = min(picked.elements, max((x.elements for x in arrays), default=0))
    each = _STEPS_OF_A_MISS * (source.bytes > _CACHED_BYTES) + _STEPS_OF_A_ROW * (
        picked.elements > picks
    )
    steps = sum(x.elements for x in arrays) + picks * each + picked.elements / 8
    return Work(steps, traffic, scratch, Pace.IRREGULAR)


def _gathering(name: str, **others: Any) -> Operator:
    def cost(result: Info, x: Info, pattern: Info, *operands: Info) -> Work:
        return _picking_cost(x, result, pattern, operands)

    return array_operator(
        name, Role.GATHER, (X, *_KEY), _selected, _select, cost, variadic=True, **others
    )


VIEW = array_operator("np.view", Role.VIEW, (X, *_KEY), _selected, _select, no_work, variadic=True)
GATHER = _gathering("np.take")
COMPRESS = _gathering("np.compress", sized_by_data=True)
"""A gather whose key has a mask."""


def _assigned(x: Info, value: Info, pattern: Info, *operands: Info) -> Info:
    require_broadcasts_into(dims_of(value), dims_of(_selected(x, pattern, *operands)))
    return array_info(dims_of(x), x.dtype, packed=x.packed)


def _assign_in_place(x: Any, value: Any, pattern: str, *operands: Any) -> Any:
    x[keys.numpy_key(pattern, operands)] = value
    return x


def _assign(x: Any, *operands: Any) -> Any:
    return _assign_in_place(x.copy("A"), *operands)


def _assignment_cost(result: Info, x: Info, value: Info, pattern: Info, *operands: Info) -> Work:
    region = _selected(x, pattern, *operands)
    is_scatter = any(y.is_array for y in operands)
    work = _picking_cost(x, region, pattern, operands) if is_scatter else one_pass()(region, value)
    return work._replace(bytes=work.bytes + 2 * result.bytes)


def _assigning(name: str, role: Role) -> Operator:
    return array_operator(
        name,
        role,
        (X, _VALUE, *_KEY),
        _assigned,
        _assign,
        _assignment_cost,
        in_place=_assign_in_place,
        variadic=True,
        fills_dense=True,
    )


UPDATE, SCATTER = _assigning("np.update", Role.UPDATE), _assigning("np.put", Role.SCATTER)


def _combine_in_place(x: Any, value: Any, function: str, pattern: str, *operands: Any) -> Any:
    key = keys.numpy_key(pattern, operands)
    if pattern == keys.POSITIONS:  # NumPy has a far quicker loop for a lone index
        key = key[0]
    FUNCTIONS[function].ufunc.at(x, key, *[value] * (value is not None))
    return x


def _combining_cost(result: Info, x: Info, value: Info, _: Info, *key: Info) -> Work:
    region = _selected(x, *key)
    work = _picking_cost(x, region, key[0], key[1:])
    is_quick = key[0].value == keys.POSITIONS and len(dims_of(x)) == len(dims_of(region)) == 1
    steps = region.elements * (1 if is_quick and value.dtype == x.dtype else 12)
    return work._replace(flops=steps, bytes=work.bytes + 2 * result.bytes)


COMBINE = array_operator(
    "np.ufunc.at",
    None,
    (X, Parameter("value", ARRAY, None), Parameter("ufunc", TEXT), *_KEY),
    lambda x, value, _, *key: _assigned(x, value if value.is_array else _selected(x, *key), *key),
    lambda x, *operands: _combine_in_place(x.copy("A"), *operands),
    _combining_cost,
    in_place=_combine_in_place,
    variadic=True,
    fills_dense=True,
)
"""A scatter that applies an elementwise function once for each occurrence of a position."""
