"""NumPy's ufuncs, casts and broadcasts, as cellwise operators on scalars and matrices."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from foretell.errors import ShapeError
from foretell.frontends.arrays import layouts
from foretell.frontends.arrays.integers import BEYOND, hull, integral
from foretell.frontends.arrays.narrow_floats import (
    NARROW_FLOATS,
    as_stored,
    rounded,
    with_narrow_numbers,
)
from foretell.frontends.arrays.nodes import NUMBER, Node, node, untyped
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import (
    BOOL,
    Shape,
    Term,
    broadcast_shape,
    exact,
    shape_text,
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
    "reciprocal": lambda x: node("<divide>", 1.0, x),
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


def form_of(name: str, dtype: np.dtype[Any]) -> Form | None:
    special = _ON_BOOLEANS if dtype == BOOL else _ON_INTEGERS if dtype.kind in "iu" else {}
    return special.get(name, _FORMS.get(name))


def _with_signed_zeros(name: str, terms: Sequence[Term], dtype: np.dtype[Any]) -> Form | None:
    """DML's operators and rewrites take -0.0 for 0.0, as sparse storage does."""
    if dtype.kind != "f" or any(x.sparse for x in terms):
        return None
    first, last = (x.node.payload if x.node.op == NUMBER else None for x in (terms[0], terms[-1]))
    if name == "divide" and not last:
        return "<divide>"
    if name in ("power", "float_power") and last == -1:
        return lambda x, _: node("<divide>", 1.0, x)
    zeros = [x == 0 and math.copysign(1, x) > 0 for x in (first, last)]
    if name == "add" and any(zeros):
        return lambda *operands: node("<unsigned>", operands[zeros[0]])
    return None


def apply(ufunc: Any, terms: list[Term], dtype: np.dtype[Any]) -> Term:
    name = ufunc.__name__
    form = _with_signed_zeros(name, terms, dtype) or form_of(name, dtype)
    assert form is not None
    if name == "power" and dtype.kind in "iu" and terms[1].bounds[0] >= 0:
        form = "^"
    if terms[0].dtype in NARROW_FLOATS or terms[-1].dtype in NARROW_FLOATS:
        terms = with_narrow_numbers(terms, name)
    result = cellwise(form, terms, dtype)
    if _stays_sparse(ufunc, terms, result.shape):
        result = result._replace(sparse=True)
    return integral(name, terms, result) if dtype.kind in "iu" else as_stored(result)


def cellwise(form: Form, terms: Sequence[Term], dtype: np.dtype[Any]) -> Term:
    """An integer result still needs `exact` or `scalar`."""
    shape = broadcast_shape(*[x.shape for x in terms])
    is_row = len(shape) == 1 and all(x.is_row for x in terms if x.shape)
    as_rows = is_row or len(shape) == 2
    operands = [
        untyped(x.node) if not x.shape else x.row() if as_rows else x.column() for x in terms
    ]
    made = node(form, *operands) if isinstance(form, str) else form(*operands)
    weak = dtype != BOOL and all(x.weak for x in terms)
    return Term(made, shape, dtype, is_row, weak=weak, strides=layouts.following(shape, terms))


def where(terms: list[Term], dtype: np.dtype[Any]) -> Term:
    if dtype in NARROW_FLOATS:
        terms[1:] = with_narrow_numbers(terms[1:], "where")
    result = cellwise("ifelse", terms, dtype)._replace(weak=False)
    return exact(result, *hull(terms[1:]), "where") if dtype.kind in "iu" else result


def cast(term: Term, dtype: np.dtype[Any]) -> Term:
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


def narrowed(term: Term, before: np.dtype[Any]) -> Term:
    """After a cast from that dtype, rounded then and there."""
    if term.is_typed or term.dtype not in NARROW_FLOATS or np.can_cast(before, term.dtype):
        return term
    return term._replace(node=rounded(term.node, term.dtype))


def broadcast_to(term: Term, shape: Shape, lengths: Sequence[Node]) -> Term:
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
