"""Which operators on arrays a kernel can hold."""

from __future__ import annotations

import math

from foretell import catalog
from foretell.ir.hops import Hop
from foretell.ir.info import Info
from foretell.kernels.loops import indexes
from foretell.kernels.loops.bodies import reduction_function
from foretell.kernels.loops.functions import (
    can_reduce,
    can_scan,
    is_inlined_power,
    kind_of,
    rounds_as_numpy,
)
from foretell.kernels.loops.plans import shape_of
from foretell.ops.core import keys
from foretell.ops.core.elementwise import operand_dtypes
from foretell.ops.roles import Role
from foretell.optimizer.roles import role_of

_FREE = (Role.TRANSPOSE, Role.RESHAPE, Role.BROADCAST, Role.VIEW, Role.CONVERSION)
_ALWAYS = (Role.CAST, Role.TRANSPOSE, Role.BROADCAST, Role.VIEW, Role.POSITIONS, Role.CONCATENATE)
_LONGEST_SIDE_OF_A_SMALL_PRODUCT = 16
_SMALLEST_UPDATED_SHARE = 1 / 8
"""NumPy writes a smaller part in place at little cost, where a kernel may have to copy the rest."""


def arguments_of(hop: Hop) -> list[Info]:
    return [x.info for x in hop.inputs]


def is_free(hop: Hop) -> bool:
    """Whether a candidate moves no elements by itself, as a view does."""
    return role_of(hop) in _FREE or (role_of(hop) is Role.SAME and hop.inputs[0].info.packed)


def is_candidate(hop: Hop) -> bool:
    arguments = arguments_of(hop)
    if not (hop.info.is_array and all(map(_is_settled, (hop.info, *arguments)))):
        return False
    role, dtype = role_of(hop), hop.info.dtype
    if role is Role.ELEMENTWISE:
        return _has_a_loop(hop)
    if role is Role.REDUCE:
        return can_reduce(reduction_function(hop.op, arguments), dtype)
    if role is Role.SCAN:
        return can_scan(reduction_function(hop.op, arguments), dtype)
    if role is Role.LOCATE:
        return can_reduce(reduction_function(hop.op, arguments), arguments[0].dtype)
    if role is Role.MATMUL:  # BLAS has no products of integers
        return is_small_product(hop) or kind_of(dtype) in "biu"
    if role is Role.RESHAPE:
        return indexes.splits_axes(shape_of(arguments[0]), shape_of(hop.info))
    if role is Role.UPDATE:
        return _fills_a_large_box(arguments)
    if role is Role.GATHER:
        picks = [x.dtype for x in arguments[2:] if x.is_array]
        return keys.MASK not in arguments[1].value and "uint64" not in picks
    if role is Role.CONVERSION:
        return _is_a_constant(hop)
    return role in _ALWAYS or (role is Role.SAME and len(arguments) == 1)


def is_product_for_blas(hop: Hop) -> bool:
    """Whether a hop multiplies two real matrices. Only a pass over rows can fuse that."""
    if role_of(hop) is not Role.MATMUL or not all(map(_is_settled, (hop.info, *arguments_of(hop)))):
        return False
    return hop.info.is_array and len(shape_of(hop.info)) == 2 and kind_of(hop.info.dtype) == "f"


def _is_settled(info: Info) -> bool:
    """Whether an attribute is known, or an array has a known, non-empty shape and no float16."""
    if not info.is_array:
        return info.is_absent or (info.is_scalar and info.value is not None)
    return info.dims is not None and all(x.exact for x in info.dims) and info.dtype != "float16"


def _is_a_constant(hop: Hop) -> bool:
    """Whether a conversion gives a constant that its dtype can hold."""
    number, dtype = hop.inputs[0].info.value, hop.info.dtype
    if number is None or hop.info.dims:
        return False
    if kind_of(dtype) not in "iu":
        return True
    bits = 8 * int(hop.info.element_bytes) - (kind_of(dtype) == "i")
    return bool(-(2**bits) * (kind_of(dtype) == "i") <= number < 2**bits)


def _has_a_loop(hop: Hop) -> bool:
    if not (function := catalog.operator(hop.op).function):
        return False
    dtypes = operand_dtypes(function, *[x.info.dtype for x in hop.inputs])
    if function == "power" and kind_of(dtypes[1]) == "i":  # a negative exponent is an error
        exponent = hop.inputs[1]
        is_known = role_of(exponent) is Role.CONVERSION and is_candidate(exponent)
        return is_known and is_inlined_power(dtypes[1], exponent.inputs[0].info.value)
    return "float16" not in dtypes


def is_small_product(hop: Hop) -> bool:
    """Whether a product does so little for each element that BLAS would only wait for memory."""
    *stack, rows, cols = shape_of(hop.info)
    if math.prod(stack) > 1 and min(rows, cols) == 1:
        return True
    inner = shape_of(hop.inputs[0].info)[-1]
    return min(rows * cols, max(inner, cols)) <= _LONGEST_SIDE_OF_A_SMALL_PRODUCT


def _fills_a_large_box(arguments: list[Info]) -> bool:
    target = arguments[0]
    taken = [x for x in indexes.selection(shape_of(target), arguments[2:]) if isinstance(x, range)]
    is_large = math.prod(map(len, taken)) >= _SMALLEST_UPDATED_SHARE * target.elements
    return is_large and all(x.step == 1 for x in taken)


def rounds_alike(hop: Hop) -> bool:
    """Whether every kernel, and NumPy too, gives the same bits for a candidate."""
    role = role_of(hop)
    if role is Role.ELEMENTWISE:
        function = catalog.operator(hop.op).function
        dtypes = operand_dtypes(function, *[x.info.dtype for x in hop.inputs])
        is_square = function == "power" and [x.info.value for x in hop.inputs[1].inputs[:1]] == [2]
        return rounds_as_numpy("square" if is_square else function, dtypes[-1])
    if role not in (Role.REDUCE, Role.MATMUL) or kind_of(hop.info.dtype) not in "fc":
        return True
    arguments = arguments_of(hop)
    if reduction_function(hop.op, arguments) in ("minimum", "maximum", "fmin", "fmax"):
        return True
    is_in_order = role is Role.REDUCE and len(indexes.reduced_axes(role, arguments)) == 1
    return (
        is_in_order
        and indexes.reduction_length(role, arguments) <= indexes.LONGEST_UNROLLED_REDUCTION
    )
