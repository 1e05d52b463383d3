"""Applies the operators in `ops/core/` to terms."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from foretell import catalog
from foretell.errors import ScriptError
from foretell.frontends.arrays.nodes import (
    AS_ARRAY,
    NUMBER,
    OUTCOME,
    Node,
    as_scalar,
    node,
    number,
    typed_as,
)
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import Shape, Term
from foretell.ir.info import INTEGER, Info, Scalar, array_info, constant
from foretell.ops.core.conversions import PACKED
from foretell.ops.core.shapes import TRANSPOSE
from foretell.ops.operator import Operator
from foretell.ops.roles import VIEWING

_Type = tuple[Shape, np.dtype[Any]]


class Integer(NamedTuple):
    """A length or a position, as a scalar of the IR."""

    node: Node
    known: int | None


def integer(value: Term | int) -> Integer:
    if isinstance(value, int):
        return Integer(number(value), value)
    return Integer(as_scalar(value.node), value.constant)


def side(term: Term, axis: int) -> Integer:
    return Integer(term.length(axis), term.shape[axis])


def typed(term: Term, dtype: np.dtype[Any] | None = None) -> Term:
    """Turns a number into a 0-d array, of any dtype at no cost. An array is returned as it is."""
    if not term.is_number:
        return term
    dtype = term.dtype if dtype is None else dtype
    if term.node.op == NUMBER:
        return Term(typed_as(number(term.node.payload), 0, dtype), (), dtype)
    made = node(AS_ARRAY, term.node, 0, dtype.name)
    made.typed = 0, dtype
    return Term(made, (), dtype)


def call(operator: Operator, *operands: Term | Integer | Scalar | None) -> Any:
    """Applies an operator, whose size rule gives the shape and dtype of the term or terms."""
    inputs: list[Node | Scalar | None] = []
    outlines: list[Any] = []
    for operand in operands:
        if isinstance(operand, Term):
            inputs.append(typed(operand).node)
            outlines.append((operand.shape, operand.dtype))
        elif isinstance(operand, Integer):
            inputs.append(operand.node)
            outlines.append(... if operand.known is None else operand.known)
        else:
            inputs.append(operand)
            outlines.append(operand)
    try:
        results = _result_types(operator.name, *outlines)
    except ScriptError as error:
        raise here(error) from None
    made = node(operator.name, *inputs)
    if operator.results == 1:
        return _term(made, *results[0])
    return tuple(_term(node("<result>", made, at), *x) for at, x in enumerate(results))


@lru_cache(maxsize=4096, typed=True)
def _result_types(name: str, *outlines: Any) -> list[_Type]:
    result = catalog.operator(name).rule(*map(_info_of, outlines))
    return [
        (tuple([size.exact for size in x.dims or ()]), np.dtype(x.dtype))
        for x in result.items or [result]
    ]


def _info_of(outline: Any) -> Info:
    """The info for a (shape, dtype) pair, a constant, or an ellipsis for any integer."""
    if isinstance(outline, tuple):
        return array_info(outline[0], outline[1].name)
    return INTEGER if outline is ... else constant(outline)


def _term(made: Node, shape: Shape, dtype: np.dtype[Any]) -> Term:
    made.typed = len(shape), dtype
    return Term(made, shape, dtype)


def of_input(leaf: Node, shape: Shape, dtype: np.dtype[Any], *, is_flipped: bool) -> Term:
    """The term for an input's leaf. With `is_flipped`, the leaf holds the transpose."""
    term = Term(leaf, shape[::-1] if is_flipped else shape, dtype)
    return call(TRANSPOSE, term, "1,0") if is_flipped else term


def result_node(term: Term) -> Node:
    """The term's node as a result of a plan, for which a view is copied into its own array."""
    made = term.node
    if not (term.shape and made.inputs and made.op != OUTCOME):
        return made
    if catalog.operator(made.op).role not in VIEWING:
        return made
    packed = node(PACKED.name, made)
    packed.typed, packed.called_at = made.typed, made.called_at
    return packed
