"""Broadcasts, casts and elementwise functions. They give formulas, and write no loop."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from foretell.backends.cpu.loops.arrays import (
    Array,
    Axis,
    Element,
    Shape,
    elements_of,
    literal,
    viewed,
)
from foretell.backends.cpu.loops.code import ONE, Extent, LoopCode, UnsupportedError
from foretell.backends.cpu.loops.sweeps import copied, evaluated_if_0d
from foretell.errors import ScriptError
from foretell.kernels.loops.nest import Form
from foretell.ops.core.elementwise import FUNCTIONS, WHERE, loop_of, operand_dtypes
from foretell.ops.core.family import REAL_OF
from foretell.support.lazy import np

_MOST_ELEMENTS_IN_A_FORMULA = 48
"""A formula this small mostly stays in registers."""


def common_shape(code: LoopCode, shapes: Sequence[Shape]) -> Shape:
    """The broadcast shape. A length known only at run time must match: it is not broadcast."""
    lengths = []
    for axis in range(-max(map(len, shapes)), 0):
        found = [x[axis] for x in shapes if len(x) >= -axis and x[axis] != ONE]
        lengths.append(reduce(code.agreed, found) if found else ONE)
    return tuple(lengths)


def broadcast(code: LoopCode, array: Array, shape: Shape) -> Array:
    if array.shape == shape:
        return array
    lead = len(shape) - len(array.shape)
    if lead < 0:
        raise UnsupportedError
    own: list[Extent] = [*[ONE] * lead, *array.shape]
    repeats = any(mine == ONE != wanted for mine, wanted in zip(own, shape, strict=True))
    if repeats and array.is_formula:
        array = copied(code, array)
    axes = [
        Axis(wanted) if mine == ONE else Axis(code.agreed(wanted, mine), (at - lead,))
        for at, (mine, wanted) in enumerate(zip(own, shape, strict=True))
    ]
    return viewed(code, array, axes)._replace(shape=shape)


def together(code: LoopCode, arrays: Sequence[Array]) -> list[Array]:
    """The arrays broadcast to one shape. Those with no dimensions are left as they are."""
    shape = common_shape(code, [x.shape for x in arrays])
    return [broadcast(code, x, shape) if x.shape else x for x in arrays]


def cast(code: LoopCode, array: Array, dtype: str) -> Array:
    element = array.element
    if dtype == "float16":
        raise UnsupportedError
    if dtype == array.dtype:
        return array
    if element.form is Form.LITERAL and array.dtype not in REAL_OF:
        with np.errstate(all="ignore"):
            number = np.array(element.number, array.dtype).astype(dtype).real.item()
        return literal(number, dtype)._replace(shape=array.shape)
    return evaluated_if_0d(code, Array(Element(Form.CAST, dtype, (element,)), array.shape))


def applied(code: LoopCode, function: str, *operands: Array | float) -> Array:
    """Applies an elementwise function. A plain number takes the dtype of the first array."""
    model = next(x for x in operands if isinstance(x, Array))
    arrays = [x if isinstance(x, Array) else literal(x, model.dtype) for x in operands]
    try:
        dtypes = operand_dtypes(function, *[x.dtype for x in arrays])
    except ScriptError:
        raise UnsupportedError from None
    arrays = together(code, [*map(partial(cast, code), arrays, dtypes)])
    result = Array(
        Element(
            Form.APPLY,
            _result_dtype(function, dtypes),
            tuple([x.element for x in arrays]),
            function,
        ),
        max((x.shape for x in arrays), key=len),
    )
    is_long = len(elements_of([result.element])) > _MOST_ELEMENTS_IN_A_FORMULA
    return copied(code, result) if is_long else evaluated_if_0d(code, result)


def _result_dtype(function: str, dtypes: Sequence[str]) -> str:
    if function in FUNCTIONS:
        return loop_of(function, *dtypes)[-1]
    return dtypes[-1] if function == WHERE.function else REAL_OF[dtypes[0]]
