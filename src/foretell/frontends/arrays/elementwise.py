"""NumPy's ufuncs as cellwise operators, with NumPy's broadcasting and dtypes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from foretell.errors import ShapeError, UnsupportedError
from foretell.frontends.arrays import layouts
from foretell.frontends.arrays.conversion import beside_floats, require_real, term_of
from foretell.frontends.arrays.integers import BEYOND, integral
from foretell.frontends.arrays.narrow_floats import (
    NARROW_FLOATS,
    as_stored,
    rounded,
    with_narrow_numbers,
)
from foretell.frontends.arrays.nodes import NUMBER, Node, node
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import (
    BOOL,
    Shape,
    Term,
    broadcast_shape,
    exact,
    left_to_numpy,
    promoted,
    require_fitting,
    shape_text,
    unsupported,
)

Form = str | Callable[..., Node]


def _ignoring_nan(extreme: str) -> Form:
    def form(x: Node, y: Node) -> Node:
        either = node("ifelse", node("is.nan", y), x, node(extreme, x, y))
        return node("ifelse", node("is.nan", x), y, either)

    return form


def _log_add_exp(x: Node, y: Node) -> Node:
    gap = node("ifelse", node("==", x, y), 0.0, node("<minus>", node("abs", node("-", x, y))))
    return node("+", node("pmax", x, y), node("<log1p>", node("exp", gap)))


def _expit(x: Node) -> Node:
    return node("/", 1.0, node("+", 1.0, node("exp", node("<minus>", x))))


_FORMS: dict[str, Form] = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "negative": "<minus>",
    "power": "^",
    "float_power": "^",
    "square": "<square>",
    "fmod": "%%",
    "remainder": "<mod>",
    "floor_divide": "<floordiv>",
    "absolute": "abs",
    "fabs": "abs",
    "minimum": "pmin",
    "maximum": "pmax",
    "isnan": "is.nan",
    "isinf": "is.infinite",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
    "logical_not": "!",
    "logical_xor": "xor",
    "logical_and": "&",
    "logical_or": "|",
    "bitwise_xor": "bitwXor",
    "bitwise_and": "bitwAnd",
    "bitwise_or": "bitwOr",
    **{x: x for x in ("sqrt", "exp", "log", "floor", "ceil", "sign")},
    **{x: x for x in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"arc{x}": f"a{x}" for x in ("sin", "cos", "tan")},
    **{x: f"<{x}>" for x in ("log1p", "expm1", "log2", "log10", "exp2")},
    **{x: f"<{x}>" for x in ("rint", "trunc", "cbrt", "hypot", "erf", "erfc")},
    **{f"arc{x}": f"<a{x}>" for x in ("sinh", "cosh", "tanh", "tan2")},
    **dict.fromkeys(("positive", "conjugate"), lambda x: x),
    **dict.fromkeys(("deg2rad", "radians"), lambda x: node("*", x, math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: node("*", x, 180 / math.pi)),
    "reciprocal": lambda x: node("/", 1.0, x),
    "isfinite": lambda x: node("<", node("abs", x), math.inf),
    "fmin": _ignoring_nan("pmin"),
    "fmax": _ignoring_nan("pmax"),
    "logaddexp": _log_add_exp,
    "expit": _expit,
}
_ON_BOOLEANS: dict[str, Form] = {
    **dict.fromkeys(("add", "bitwise_or"), "|"),
    **dict.fromkeys(("multiply", "bitwise_and"), "&"),
    "bitwise_xor": "xor",
    "invert": "!",
}


def _zero_for_zero_divisor(op: str) -> Form:
    return lambda x, y: node("ifelse", node("==", y, 0), 0.0, node(op, x, y))


_ON_INTEGERS: dict[str, Form | None] = {
    "remainder": _zero_for_zero_divisor("<mod>"),
    "floor_divide": _zero_for_zero_divisor("<floordiv>"),
    "fmod": _zero_for_zero_divisor("%%"),
    "power": lambda x, y: node("^", x, node("<natural>", y)),
    "invert": lambda x: node("-", -1, x),
    "reciprocal": None,
}


def apply(ufunc: Any, *operands: Any) -> Term:
    name, terms = ufunc.__name__, [term_of(x) for x in operands]
    if name not in _FORMS and name not in _ON_BOOLEANS:
        raise here(UnsupportedError(left_to_numpy("np." * hasattr(np, name) + name)))
    if name == "power" and all(x.weak for x in terms) and _is_negative_integer(terms[1]):
        return apply(np.float_power, *terms)  # as Python does
    dtype = _result_dtype(ufunc, terms)
    special = _ON_BOOLEANS if dtype == BOOL else _ON_INTEGERS if dtype.kind in "iu" else {}
    form = special.get(name, _FORMS.get(name))
    if form is None:
        raise unsupported(f"np.{name} of integers")
    if name == "power" and dtype.kind in "iu" and terms[1].bounds[0] >= 0:
        form = "^"
    if terms[0].dtype in NARROW_FLOATS or terms[-1].dtype in NARROW_FLOATS:
        terms = with_narrow_numbers(terms, name)
    result = cellwise(form, terms, dtype)
    if _stays_sparse(ufunc, terms, result.shape):
        result = result._replace(sparse=True)
    return integral(name, terms, result) if dtype.kind in "iu" else as_stored(result)


def _is_negative_integer(term: Term) -> bool:
    return term.dtype.kind == "i" and term.bounds[0] < 0 and term.bounds[1] <= 0


def cellwise(form: Form, terms: Sequence[Term], dtype: np.dtype[Any]) -> Term:
    """An integer result still needs `exact` or `scalar`."""
    shape = broadcast_shape(*[x.shape for x in terms])
    is_row = len(shape) == 1 and all(x.is_row for x in terms if x.shape)
    as_rows = is_row or len(shape) == 2
    operands = [x.node if not x.shape else x.row() if as_rows else x.column() for x in terms]
    made = node(form, *operands) if isinstance(form, str) else form(*operands)
    weak = dtype != BOOL and all(x.weak for x in terms)
    return Term(made, shape, dtype, is_row, weak=weak, strides=layouts.following(shape, terms))


def where(condition: Any, yes: Any, no: Any) -> Term:
    terms = [term_of(condition), *beside_floats((yes, no))]
    dtype = promoted(*terms[1:])
    if dtype in NARROW_FLOATS:
        terms[1:] = with_narrow_numbers(terms[1:], "where")
    result = cellwise("ifelse", terms, dtype)._replace(weak=False)
    if dtype.kind not in "iu":
        return result
    ends = [end for term in terms[1:] for end in term.bounds]
    return exact(result, min(ends), max(ends), "where")


def mask_of(where: Any) -> Term:
    if (mask := term_of(where)).dtype != BOOL:
        raise here(UnsupportedError(f"where= needs booleans, not {mask.dtype}"))
    return mask


def cast(term: Term, dtype: Any) -> Term:
    require_real(dtype := np.dtype(dtype))
    if dtype == term.dtype:
        return term._replace(weak=False)
    value = term.node
    if dtype == BOOL:
        value = node("!=", value, 0)
    elif dtype.kind == "f" and not term.shape:
        is_narrowed = dtype in NARROW_FLOATS and value.op == NUMBER
        value = node("as.double", rounded(value, dtype) if is_narrowed else value)
    elif dtype.kind != "f" and term.dtype.kind == "f":
        value = node("<trunc>", as_stored(term).node)
    made = Term(value, term.shape, dtype, term.is_row, term.sparse)
    if dtype.kind not in "iu":
        return made
    return exact(made, *((-BEYOND, BEYOND) if term.dtype.kind == "f" else term.bounds), "astype")


def converted(term: Term, dtype: Any) -> Term:
    """A cast that the user asked for, which rounds to a narrower float then and there."""
    made = cast(term, dtype)
    if made.dtype in NARROW_FLOATS and not np.can_cast(term.dtype, made.dtype):
        made = made._replace(node=rounded(made.node, made.dtype))
    return made._replace(is_matrix_class=term.is_matrix_class)


def broadcast_to(term: Term, shape: Shape, lengths: Sequence[Node]) -> Term:
    """`lengths` are those of `shape`, which may be known only to the run."""
    if term.shape == shape and None not in shape:
        return term
    widened = broadcast_shape(term.shape, shape)
    if len(widened) > len(shape) or any(
        y == 1 != (x or 1) for x, y in zip(widened, shape, strict=True)
    ):
        shapes = f"from shape {shape_text(term.shape)} into shape {shape_text(shape)}"
        raise here(ShapeError(f"could not broadcast {shapes}"))
    if not shape:
        return term
    sides: list[Node | int] = [*lengths, 1]
    del sides[2:]
    if not term.shape:
        return term.moved(node("<matrix>", term.node, *sides), shape)
    zeros = Term(node("<matrix>", 0.0, *sides), shape)
    filled = cellwise("+", [zeros, term], term.dtype).node
    if None in (*shape, *term.shape):  # a length of 1 would give way to the term's
        fits = node("==", node("length", filled), node("*", *sides))
        filled = node("<provided>", filled, fits, "could not broadcast the value into that shape")
    return term.moved(filled, shape)


def _result_dtype(ufunc: Any, terms: Sequence[Term]) -> np.dtype[Any]:
    given = [(float if x.dtype.kind == "f" else int) if x.weak else x.dtype for x in terms]
    if all(x.weak for x in terms):
        given = [x.dtype for x in terms]
    try:
        *_, result = ufunc.resolve_dtypes((*given, None))
    except TypeError as error:
        raise here(UnsupportedError(str(error))) from None
    for term in terms:
        require_fitting(term, result)
    dtype: np.dtype[Any] = result
    return dtype


def _stays_sparse(ufunc: Any, terms: Sequence[Term], shape: Shape) -> bool:
    """As in SciPy: where the zeros of the sparse operands stay zeros."""
    thin = [x.sparse and x.shape == shape for x in terms]
    if not any(thin) or ufunc is np.multiply:
        return any(thin)
    if ufunc is np.divide:
        return thin[0] and not thin[1]
    if any(x.shape and not is_thin for x, is_thin in zip(terms, thin, strict=True)):
        return False
    cells = [x.node.payload if x.node.op == NUMBER else x.dtype.type(not x.shape) for x in terms]
    cells = [cell if x.weak else x.dtype.type(cell) for x, cell in zip(terms, cells, strict=True)]
    with np.errstate(all="ignore"):
        return bool(ufunc(*cells) == 0)
