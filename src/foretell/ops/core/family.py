"""What all operators on arrays share: their operands, their errors and their costs."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any

from foretell.errors import ForetellError, IndexingError, ScriptError, ShapeError
from foretell.ir.info import ANY_ARRAY, ELEMENT_BYTES, UNKNOWN, Dims, Info, Kind, results_info
from foretell.ir.sizes import ONE, UNKNOWN_SIZE, Size
from foretell.ops.operator import Kernel, Operator
from foretell.ops.parameters import TEXT, Accepts, Parameter
from foretell.ops.roles import Role
from foretell.ops.values import ArrayValue, Value
from foretell.ops.work import CostRule, Pace, Work
from foretell.support.lazy import np

ARRAY = Accepts("an array", frozenset({Kind.ARRAY}), ANY_ARRAY)
X, Y = Parameter("x", ARRAY), Parameter("y", ARRAY)
DTYPE = Parameter("dtype", TEXT)
COMPLEX_OF = {"float32": "complex64", "float64": "complex128"}
REAL_OF = {whole: part for part, whole in COMPLEX_OF.items()}

_STEPS_TO_START_A_LINE = 25
"""NumPy calls its inner loop once for each line that it cannot merge with the next."""


def array_operator(
    name: str,
    role: Role | None,
    parameters: Sequence[Parameter],
    rule: Callable[..., Info],
    kernel: Callable[..., Any],
    cost: CostRule,
    *,
    in_place: Callable[..., Any] | None = None,
    **others: Any,
) -> Operator:
    """Defines a core operator. Its kernels take and return NumPy arrays, and may let NumPy raise
    for bad operands. Its rule sees only arrays whose rank and dtype are known."""
    results = others.get("results", 1)

    def known_rule(*operands: Info) -> Info:
        if any(x.kind is Kind.UNKNOWN or (x.is_array and x.dims is None) for x in operands):
            return UNKNOWN if results == 1 else results_info(*[UNKNOWN] * results)
        return rule(*operands)

    return Operator(
        name=name,
        internal=True,
        role=role,
        parameters=tuple(parameters),
        rule=known_rule,
        kernel=_on_values(kernel),
        in_place=in_place and _on_values(in_place),
        cost=cost,
        self_checking=True,
        shown_as=(re.sub("[<> ]", "", name),) * 2,
        **others,
    )


def _on_values(kernel: Callable[..., Any]) -> Kernel:
    def run(*operands: Value) -> Value:
        try:
            result = kernel(*[x.array if type(x) is ArrayValue else x for x in operands])
        except (ValueError, IndexError, OverflowError) as error:
            raise _in_own_terms(error) from None
        if type(result) is np.ndarray:
            return ArrayValue(result)
        return tuple(map(_as_value, result)) if isinstance(result, tuple) else _as_value(result)

    return run


def _as_value(result: Any) -> Value:
    return (
        ArrayValue(np.asarray(result)) if isinstance(result, (np.generic, np.ndarray)) else result
    )


def _in_own_terms(error: Exception) -> Exception:
    if isinstance(error, ForetellError) or "array is too big" in str(error):
        return error
    if isinstance(error, np.linalg.LinAlgError):
        from foretell.ops.linalg_error import LinearAlgebraError

        return LinearAlgebraError(str(error))
    if isinstance(error, IndexError):
        return IndexingError(str(error))
    return (ShapeError if isinstance(error, ValueError) else ScriptError)(str(error))


@cache
def axes_in(text: str) -> tuple[int, ...]:
    """Parses an attribute that lists axes, such as "0,2"."""
    return tuple(map(int, text.split(","))) if text else ()


def axes_text(axes: Sequence[int]) -> str:
    return ",".join(map(str, axes))


def dims_of(array: Info) -> Dims:
    assert array.dims is not None
    return array.dims


def dims_text(dims: Dims) -> str:
    """The shape as NumPy prints it, with ? for an unknown length."""
    lengths = ["?" if x.exact is None else str(x.exact) for x in dims]
    return f"({', '.join(lengths)}{',' * (len(lengths) == 1)})"


def requested_dims(lengths: Sequence[Info]) -> Dims:
    """The dimensions that scalar operands ask for. A single absent operand means rank 0."""
    if any(x.value is not None and x.value < 0 for x in lengths):
        raise ShapeError("negative dimensions are not allowed")
    known = (x.value for x in lengths if not x.is_absent)
    return tuple(UNKNOWN_SIZE if x is None else Size.of(int(x)) for x in known)


def requested_shape(lengths: Sequence[Value]) -> tuple[int, ...]:
    shape = tuple([int(x) for x in lengths if x is not None])
    if shape and min(shape) < 0:
        raise ShapeError("negative dimensions are not allowed")
    return shape


def count_of(dims: Sequence[Size]) -> Size:
    return reduce(Size.times, dims, ONE)


def broadcast(*shapes: Dims) -> Dims:
    lengths = []
    for axis in range(-max(map(len, shapes)), 0):
        found = [x[axis] for x in shapes if len(x) >= -axis and x[axis] != ONE] or [ONE]
        certain = [x for x in found if not x.allows(1)]
        length = reduce(Size.meet, certain) if certain else reduce(Size.join, found)
        if length.high is not None and length.high < length.low:
            listed = " ".join(map(dims_text, shapes))
            raise ShapeError(f"operands could not be broadcast together with shapes {listed}")
        lengths.append(length)
    return tuple(lengths)


def require_broadcasts_into(given: Dims, wanted: Dims) -> None:
    pairs = zip(reversed(given), reversed(wanted), strict=False)
    if len(given) > len(wanted) or any(not x.allows(1) and x.differs(y) for x, y in pairs):
        shapes = f"from shape {dims_text(given)} into shape {dims_text(wanted)}"
        raise ShapeError(f"could not broadcast {shapes}")


def width_of(array: Info) -> float:
    """An element's cost in a vector loop, relative to float64. NumPy does not vectorize float16."""
    return 8.0 if array.dtype == "float16" else array.element_bytes / ELEMENT_BYTES


def line_steps(largest: Info, operands: Sequence[Info]) -> float:
    """The cost of starting NumPy's inner loops, or 0 if one loop covers all operands."""
    if all(x.elements == 1 or (x.packed and x.dims == largest.dims) for x in operands):
        return 0.0
    lengths = [x.high or 1 for x in dims_of(largest) if x != ONE]
    return _STEPS_TO_START_A_LINE * largest.elements / (lengths[-1] if lengths else 1)


def one_pass(flops: float = 1, pace: Pace = Pace.VECTOR) -> CostRule:
    """A cost rule of `flops` per element of the largest array, scaled by the dtype's width."""

    def cost(result: Info, *operands: Info) -> Work:
        arrays = [x for x in (*operands, result) if x.is_array]
        largest = max(arrays, key=lambda x: (x.elements, x.element_bytes))
        width = max(map(width_of, arrays)) if pace is Pace.VECTOR else 1.0
        steps = flops * width * largest.elements + line_steps(largest, arrays[:-1])
        return Work(steps, sum(x.bytes for x in arrays), pace=pace)

    return cost
