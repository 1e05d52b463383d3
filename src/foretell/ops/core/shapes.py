"""Operators that give the same elements another shape, or lay arrays end to end."""

from __future__ import annotations

from functools import reduce

from foretell.errors import ShapeError
from foretell.ir.info import Info, array_info
from foretell.ir.sizes import ONE, Size
from foretell.ops.core.family import (
    X,
    array_operator,
    axes_in,
    count_of,
    dims_of,
    dims_text,
    one_pass,
    requested_dims,
    requested_shape,
    require_broadcasts_into,
)
from foretell.ops.parameters import TEXT, WHOLE, Parameter
from foretell.ops.roles import Role
from foretell.ops.work import Work, no_work
from foretell.support.lazy import np

_LENGTHS = Parameter("length", WHOLE, None)


def _transpose_rule(x: Info, axes: Info) -> Info:
    dims, order = dims_of(x), axes_in(axes.value)
    long_axes = [at for at in order if dims[at] != ONE]
    packed = x.packed and long_axes == sorted(long_axes)
    return array_info([dims[at] for at in order], x.dtype, packed=packed)


TRANSPOSE = array_operator(
    "np.transpose",
    Role.TRANSPOSE,
    (X, Parameter("axes", TEXT)),
    _transpose_rule,
    lambda x, axes: x.transpose(axes_in(axes)),
    no_work,
)


def _reshape_rule(x: Info, *lengths: Info) -> Info:
    dims, count = [*requested_dims(lengths)], count_of(dims_of(x))
    if count.differs(count_of(dims)):
        shapes = f"of shape {dims_text(dims_of(x))} into {dims_text(tuple(dims))}"
        raise ShapeError(f"cannot reshape an array {shapes}")
    free = [at for at, size in enumerate(dims) if size.exact is None]
    if len(free) == 1 and (rest := count_of([x for x in dims if x.exact is not None]).low):
        dims[free[0]] = Size(count.low // rest, count.high and count.high // rest)
    return array_info(dims, x.dtype, packed=x.packed)


def _reshape_cost(result: Info, x: Info, *_: Info) -> Work:
    long_sides = [[size for size in dims_of(y) if size != ONE] for y in (result, x)]
    is_view = x.packed or long_sides[0] == long_sides[1]
    return no_work() if is_view else one_pass()(result, x)


RESHAPE = array_operator(
    "np.reshape",
    Role.RESHAPE,
    (X, _LENGTHS),
    _reshape_rule,
    lambda x, *lengths: x.reshape(requested_shape(lengths)),
    _reshape_cost,
    variadic=True,
)


def _broadcast_rule(x: Info, *lengths: Info) -> Info:
    require_broadcasts_into(dims_of(x), dims := requested_dims(lengths))
    return array_info(dims, x.dtype)


BROADCAST = array_operator(
    "np.broadcast_to",
    Role.BROADCAST,
    (X, _LENGTHS),
    _broadcast_rule,
    lambda x, *lengths: np.broadcast_to(x, requested_shape(lengths)),
    no_work,
    variadic=True,
)


def _concatenate_rule(axis: Info, *parts: Info) -> Info:
    shapes = [*map(dims_of, parts)]
    sides = enumerate(zip(*shapes, strict=False))
    dims = [reduce(Size.plus if at == axis.value else Size.meet, x) for at, x in sides]
    if len({*map(len, shapes)}) > 1 or any(x.high is not None and x.high < x.low for x in dims):
        raise ShapeError(f"cannot join arrays of shapes {', '.join(map(dims_text, shapes))}")
    return array_info(dims, parts[0].dtype, packed=all(x.packed for x in parts))


CONCATENATE = array_operator(
    "np.concatenate",
    Role.CONCATENATE,
    (Parameter("axis", WHOLE), X),
    _concatenate_rule,
    lambda axis, *parts: np.concatenate(parts, axis),
    one_pass(),
    variadic=True,
    fills_dense=True,
)

POSITIONS = array_operator(
    "np.arange",
    Role.POSITIONS,
    (Parameter("length", WHOLE),),
    lambda length: array_info(requested_dims([length]), "int64", packed=True),
    lambda length: np.arange(*requested_shape([length]), dtype=np.int64),
    one_pass(),
    fills_dense=True,
)
