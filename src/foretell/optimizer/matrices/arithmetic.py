"""Elementwise functions, reductions and products, as operators on matrices.

A matrix holds float64. So a result of another dtype is rounded, or checked and wrapped around.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from foretell import catalog
from foretell.ir.hops import Hop
from foretell.ir.info import EXACT_INTEGERS
from foretell.ops.core.elementwise import COMPARISON_SYMBOLS, FUNCTIONS, operand_dtypes
from foretell.ops.core.family import axes_in, dims_of
from foretell.ops.matrices.numpy_elements import CONVERSION, derived_name
from foretell.ops.roles import Role
from foretell.optimizer.matrices import patterns
from foretell.optimizer.matrices.picker import Form, Picker, is_matrix_only, line_of, rank_of
from foretell.optimizer.roles import role_of
from foretell.support.lazy import np

Translation = str | Callable[..., Hop]

_IN_ANY_DTYPE: dict[str, Translation] = {
    **COMPARISON_SYMBOLS,
    "minimum": "pmin",
    "maximum": "pmax",
    "logical_not": "!",
    "logical_and": "&",
    "logical_or": "|",
    "logical_xor": "xor",
    "isnan": "is.nan",
    "isinf": "is.infinite",
    "where": "ifelse",
    "isfinite": lambda pick, x: pick("<", pick("abs", x), math.inf),
}
_BY_DTYPE: dict[str, dict[str, Translation]] = {
    "bool": {
        "add": "|",
        "bitwise_or": "|",
        "multiply": "&",
        "bitwise_and": "&",
        "bitwise_xor": "xor",
        "invert": "!",
    },
    "float64": {
        "add": "+",
        "subtract": "-",
        "multiply": "*",
        "divide": "<divide>",
        "power": "^",
        "negative": "<minus>",
        "square": "<square>",
        "absolute": "abs",
        "fabs": "abs",
        **{x: x for x in ("sqrt", "exp", "log", "floor", "ceil")},
        **{x: x for x in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
        **{f"arc{x}": f"a{x}" for x in ("sin", "cos", "tan")},
        "reciprocal": lambda pick, x: pick("<divide>", 1.0, x),
        "expit": lambda pick, x: pick("/", 1.0, pick("+", 1.0, pick("exp", pick("<minus>", x)))),
    },
}
"""The functions that DML has. An operator for any other function or dtype is derived from NumPy."""
_REDUCTIONS = {
    **dict.fromkeys(("add", "logical_or", "logical_and"), ("sum", "Sums")),
    **dict.fromkeys(("minimum", "fmin"), ("min", "Mins")),
    **dict.fromkeys(("maximum", "fmax"), ("max", "Maxs")),
    "multiply": ("prod", "Prods"),
}
_KEEPING_ELEMENTS = (Role.TRANSPOSE, Role.RESHAPE, Role.VIEW, Role.GATHER)
_GROWTH: dict[str | None, Callable[[list[int]], int]] = {
    **dict.fromkeys(("add", "subtract", "negative"), sum),
    **dict.fromkeys(("absolute", "minimum", "maximum", "where"), max),
    "multiply": math.prod,
    "square": lambda sizes: sizes[0] ** 2,
}
"""A bound on a result's magnitude, from bounds on the operands' magnitudes."""
_DEEPEST_BOUND = 6
_MOST_TERMS = 2**40


def loop_of(hop: Hop) -> tuple[str, ...]:
    return operand_dtypes(catalog.operator(hop.op).function, *[x.info.dtype for x in hop.inputs])


def translation_of(hop: Hop) -> Translation | None:
    function, loop = catalog.operator(hop.op).function, loop_of(hop)
    is_small = loop[0] == "int64" and function in _GROWTH and _largest(hop) < EXACT_INTEGERS
    by_dtype = _BY_DTYPE.get("float64" if is_small else loop[0], {})
    translation = _IN_ANY_DTYPE.get(function) or by_dtype.get(function)
    return translation or (derived_name(function, *loop) if function in FUNCTIONS else None)


def elementwise(pick: Picker, hop: Hop) -> Form | None:
    if (translation := translation_of(hop)) is None:
        return None
    if (part := patterns.triangle(pick, hop)) is not None:
        return part
    vectors = [x for x in hop.inputs if rank_of(x) == 1]
    is_row = rank_of(hop) == 1 and all(x in pick.forms and pick.forms[x].is_row for x in vectors)
    operands = [
        pick.matrix(x, as_row=is_row or rank_of(hop) == 2, rounds=dtype[0] in "fb")
        for x, dtype in zip(hop.inputs, loop_of(hop), strict=True)
    ]
    if translation == "<divide>" and patterns.constant_of(hop.inputs[1]):
        translation = "/"  # which differs only for a divisor of -0.0
    if isinstance(translation, str):
        return Form(pick(translation, *operands, origin=hop.origin), is_row)
    return Form(translation(pick, *operands), is_row)


def cast(pick: Picker, hop: Hop) -> Form:
    value, is_row = pick.form(hop.inputs[0])
    given, wanted = hop.inputs[0].info.dtype, hop.info.dtype
    if value.info.is_scalar and wanted == "float64":
        return Form(pick("as.double", value))
    return Form(value if np.can_cast(given, wanted) else _cast(pick, value, given, wanted), is_row)


def _cast(pick: Picker, value: Hop, given: str, wanted: str) -> Hop:
    if wanted == "bool":
        return pick("!=", value, 0)
    return pick(derived_name(CONVERSION, given, wanted), value)


def _stored_as(pick: Picker, value: Hop, dtype: str) -> Hop:
    """Rounds or wraps a result, which is exact or was computed in float64, to `dtype`."""
    if dtype in ("float64", "int64", "uint64") or (
        dtype[0] == "f" and not is_matrix_only(value.info)
    ):
        return value
    return _cast(pick, value, "float64" if dtype[0] == "f" else "int64", dtype)


def _largest(hop: Hop, depth: int = _DEEPEST_BOUND) -> int:
    """A bound on the magnitudes of a hop's integers."""
    role, function = role_of(hop), patterns.function_of(hop)
    most: int = 1 if hop.info.dtype == "bool" else 2 ** (8 * int(hop.info.element_bytes))
    if (number := patterns.constant_of(hop)) is not None and isinstance(number, int):
        return abs(number) if hop.info.dtype == "int64" else most
    if role is Role.LOCATE:
        return _MOST_TERMS
    if not depth or most == 1:
        return most
    is_widened = role is Role.CAST and np.can_cast(hop.inputs[0].info.dtype, hop.info.dtype)
    if role in _KEEPING_ELEMENTS or is_widened:
        return _largest(hop.inputs[0], depth - 1)
    if hop.info.dtype == "int64" and function in _GROWTH:
        return _GROWTH[function]([_largest(x, depth - 1) for x in hop.inputs])
    is_sum = role is Role.MATMUL or (role is Role.REDUCE and hop.inputs[1].info.value == "add")
    return _largest_sum(hop, depth - 1) if is_sum and hop.info.dtype == "int64" else most


def _largest_sum(hop: Hop, depth: int = _DEEPEST_BOUND) -> int:
    arrays = [x for x in hop.inputs if x.info.is_array]
    terms = dims_of(arrays[0].info)[-1].high if len(arrays) > 1 else arrays[0].info.elements
    return (terms or _MOST_TERMS) * math.prod(_largest(x, depth) for x in arrays)


def _summed(pick: Picker, hop: Hop, total: Callable[..., Hop], *operands: Hop) -> Hop:
    """A sum. For integers, the sum of magnitudes is checked, as a partial sum may be rounded."""
    result = total(*operands)
    if hop.info.dtype[0] in "iu" and _largest_sum(hop) >= EXACT_INTEGERS:
        magnitudes = total(*[pick("abs", x) for x in operands])
        result = pick("<exact sum>", result, magnitudes, "this sum")
    return result


def reduction(pick: Picker, hop: Hop) -> Form | None:
    array, (function, axes_text, dtype, _) = hop.inputs[0], [x.info.value for x in hop.inputs[1:]]
    axes = axes_in(axes_text)
    if not axes:
        return cast(pick, hop)
    if function not in _REDUCTIONS:
        return None
    is_whole = len(axes) == rank_of(array)
    op = (
        _REDUCTIONS[function][0] if is_whole else ("col", "row")[axes[0]] + _REDUCTIONS[function][1]
    )
    elements, total = pick.form(array).hop, "sum" if is_whole else ("colSums", "rowSums")[axes[0]]
    count = pick("length" if is_whole else ("nrow", "ncol")[axes[0]], elements)
    if function in ("fmin", "fmax"):
        gaps, worst = pick("is.nan", elements), math.inf if function == "fmin" else -math.inf
        found = pick(op, pick("ifelse", gaps, worst, elements))
        result = pick("ifelse", pick("<", pick(total, gaps), count), found, math.nan)
    elif function == "add":
        result = _stored_as(pick, _summed(pick, hop, lambda x: pick(op, x), elements), dtype)
    elif function == "logical_and":  # by counting, so that a sparse matrix is not negated
        result = pick("==", pick(op, elements), count)
    else:
        result = pick(op, elements, origin=hop.origin)
        if function == "multiply" and dtype[0] in "iu":
            result = pick("<exact sum>", result, result, "this product")
        result = result if function in ("minimum", "maximum") else _stored_as(pick, result, dtype)
    if FUNCTIONS[function].ufunc.identity is None and not all(
        dims_of(array.info)[x].low for x in axes
    ):
        message = f"zero-size array to reduction operation {function} which has no identity"
        result = pick("<provided>", result, pick(">", count, 0), message)
    if is_whole:
        return Form(pick("as.matrix", result) if hop.info.dims else result)
    return Form(result, rank_of(hop) == 1 and axes[0] == 0)


def running_sum(pick: Picker, hop: Hop) -> Form | None:
    """Converts only a sum along rows, which sites can run. Other scans need local, dense data."""
    array, *attributes = hop.inputs
    is_by_row = [x.info.value for x in attributes] == ["add", 1, "float64"]
    return Form(pick("rowcumsum", pick.matrix(array))) if is_by_row else None


def is_vector(factor: Hop) -> bool:
    return role_of(factor) is Role.RESHAPE and rank_of(factor.inputs[0]) == 1


def product(pick: Picker, hop: Hop) -> Form:
    are_vectors = [*map(is_vector, hop.inputs)]
    is_dot = all(are_vectors) and hop.info.lengths == (1, 1)
    is_dot = is_dot and all(x.info.lengths for x in hop.inputs)

    def multiplied(left: Hop, right: Hop) -> Hop:
        if is_dot:  # as a sum, it joins the kernels around it
            turns_left = left.op == "t" or right.op != "t"
            pair = (pick.transposed(left), right) if turns_left else (left, right.inputs[0])
            return pick("as.matrix", pick("sum", pick("*", *pair)))
        if are_vectors[0] and left.op == "t":  # so that the vector stays a column
            return pick("t", pick("%*%", pick.transposed(right), left.inputs[0]))
        return pick("%*%", left, right, origin=hop.origin)

    result = _summed(pick, hop, multiplied, *[_factor(pick, x) for x in hop.inputs])
    return Form(_stored_as(pick, result, hop.info.dtype))


def _factor(pick: Picker, factor: Hop) -> Hop:
    if factor not in pick.forms and patterns.is_diagonal(factor):
        return patterns.diagonal_matrix(pick, factor)
    return pick.matrix(factor)


def fitted(pick: Picker, hop: Hop, line: Hop, is_row: bool) -> Form | None:
    """Gives a row or a column the hop's dimensions, of which at most one is over 1."""
    if rank_of(hop) == 1:
        return line_of(line, is_row)
    if rank_of(hop) == 2:
        is_long_row = hop.info.cols.exact != 1
        fits = is_row == is_long_row or hop.info.lengths == (1, 1)
        return Form(line if fits else pick.transposed(line))
    if line.op == "as.matrix":
        return Form(line.inputs[0])
    if is_matrix_only(line.info):
        return Form(pick("as.scalar", line))
    element = pick(
        "<as array>", line, 1, hop.info.dtype
    )  # a scalar of DML would lose a zero's sign
    pick.unchanged[hop] = pick("np.reshape", element)
    return None
