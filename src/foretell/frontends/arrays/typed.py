"""Terms that are arrays of the IR, with NumPy's own rank and dtype, and the choice of that form.

Sparse storage, federated sites, the GPU, native loops and the algebraic rewrites take matrices.
So a step stays with those where they give just what NumPy does, and an operand is one already.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from foretell.errors import ScriptError
from foretell.frontends.arrays.nodes import Node, in_a_loop, node, node_of, number, untyped
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import (
    BOOL,
    EXACT_INTEGERS,
    FLOAT,
    SINGLE,
    Term,
    has_native_form,
    is_small,
)
from foretell.ir.info import INTEGER, Info, Scalar, array_info, constant
from foretell.ops.core.conversions import AS_ARRAY, PACKED
from foretell.ops.core.products import MATMUL
from foretell.ops.operator import Operator
from foretell.ops.partition import unsplittable
from foretell.ops.planning.matrix_forms import MATRIX_FORMS
from foretell.ops.roles import Role

_VIEWS = frozenset(
    ("np.view", "np.transpose", "np.reshape", "np.broadcast_to", "np.windows", "np.view_as")
)


class Integer(NamedTuple):
    """A length or a position, as a scalar of the IR."""

    node: Node
    info: Info


def integer(value: Term | int) -> Integer:
    if isinstance(value, int):
        return Integer(number(value), constant(value))
    known = value.constant
    return Integer(untyped(value.node), INTEGER if known is None else constant(known))


def is_pinned(term: Term) -> bool:
    """Whether it must stay a matrix, and so is computed in float64 whatever its dtype."""
    return term.sparse or term.node.at_sites


def stays_a_matrix(term: Term) -> bool:
    """Whether a matrix may take any values of its dtype."""
    return term.dtype == FLOAT or is_pinned(term) or (in_a_loop() and has_native_form(term.dtype))


def may_be_matrices(terms: Iterable[Term]) -> bool:
    return all(len(x.shape) <= 2 and x.dtype.kind != "c" for x in terms)


def suits_matrices(
    terms: Sequence[Term], *dtypes: np.dtype[Any], bounds: tuple[int, int] | None = None
) -> bool:
    """`dtypes` are those that the step computes in, with the result's last. An integer result
    lies within `bounds`, were it not for overflow."""
    if not may_be_matrices(terms) or any(x.kind == "c" for x in dtypes):
        return False
    if any(map(is_pinned, terms)):
        return True
    shaped = [x for x in terms if x.shape]
    if shaped and all(x.is_typed for x in shaped):
        return False
    if all(x in (FLOAT, BOOL) for x in dtypes) or (
        in_a_loop() and all(map(has_native_form, dtypes)) and all(map(is_small, terms))
    ):
        return True
    if any(x.kind == "f" and x != FLOAT for x in dtypes) or not all(map(_is_exact, terms)):
        return False
    return dtypes[-1].kind not in "iu" or (bounds is not None and holds(dtypes[-1], *bounds))


def _is_exact(term: Term) -> bool:
    """Whether float64 is certain to hold its integers."""
    if term.dtype.kind not in "iu" or term.dtype.itemsize < FLOAT.itemsize:
        return True
    return holds(term.dtype, *term.limits) if term.limits else not term.is_typed


def holds(dtype: np.dtype[Any], least: int, most: int) -> bool:
    """Whether both that integer dtype and float64 hold all that lies between the two."""
    whole = np.iinfo(dtype)
    return max(whole.min, -EXACT_INTEGERS) <= least and most <= min(whole.max, EXACT_INTEGERS)


def typed(term: Term, dtype: np.dtype[Any] | None = None) -> Term:
    """A `dtype` is for a Python number or for float64, which need no cast to get there."""
    if term.node.typed is not None:
        return term
    dtype = term.dtype if dtype is None else dtype
    made = node_of(AS_ARRAY.name, term.node, term.ndim, dtype.name)
    made.typed = term.ndim, dtype
    limits = term.limits if dtype == term.dtype else None
    return Term(made, term.shape, dtype, limits=limits, strides=term.strides)


def call(operator: Operator, *operands: Term | Integer | Scalar | None) -> Any:
    """A term, or a tuple of them. Their shapes and dtypes come from the operator's own rule."""
    result = result_info(operator, *operands)
    if (form := MATRIX_FORMS.get(operator.name)) and _needs_form(operator, form, operands):
        return _in_matrix_form(form, operands, result)
    given = [typed(x) if isinstance(x, Term) else x for x in operands]
    made = node_of(operator.name, *[x.node if isinstance(x, tuple) else x for x in given])
    if result.items is None:
        return _term(made, result)
    return tuple(_term(node_of("<result>", made, at), x) for at, x in enumerate(result.items))


def _needs_form(operator: Operator, form: Operator, operands: Sequence[Any]) -> bool:
    terms = [x for x in operands if isinstance(x, Term)]
    if operator.role in (Role.BY_MATRIX, Role.LOCATE):  # rewrites or native loops know these
        return suits_matrices(terms, terms[0].dtype if operator.role is Role.BY_MATRIX else FLOAT)
    runs_at_sites = terms[0].node.at_sites and form.partition is not unsplittable
    return may_be_matrices(terms) and (terms[0].sparse or runs_at_sites)


def _in_matrix_form(form: Operator, operands: Sequence[Any], result: Info) -> Term:
    given = [x.column() if isinstance(x, Term) else x for x in operands[: len(form.parameters)]]
    shape = tuple([x.exact for x in result.dims or ()])
    made = Term(node(form.name, *given), shape, np.dtype(result.dtype))
    is_row = (operands[0].ndim, len(shape)) == (2, 1) and given[1] == 0
    return made.moved(made.node, shape, is_row=is_row)


def result_info(operator: Operator, *operands: Term | Integer | Scalar | None) -> Info:
    try:
        return operator.rule(*map(_info_of, operands))
    except ScriptError as error:
        raise here(error) from None


def _info_of(operand: Term | Integer | Scalar | None) -> Info:
    if isinstance(operand, Term):
        return array_info(operand.shape, operand.dtype.name)
    return operand.info if isinstance(operand, Integer) else constant(operand)


def _term(made: Node, info: Info) -> Term:
    shape, dtype = tuple([x.exact for x in info.dims or ()]), np.dtype(info.dtype)
    made.typed = len(shape), dtype
    return Term(made, shape, dtype)


def delivered(term: Term) -> Node:
    """Its node as a result of a plan, where a view has become an array of its own."""
    if not term.shape or term.node.op not in _VIEWS:
        return term.node
    made = node_of(PACKED.name, term.node)
    made.typed, made.called_at = term.node.typed, term.node.called_at
    return made


def as_matrix_product(term: Term) -> Term:
    """For a step that needs little of a float32 product, such as its diagonal. As a matrix's, the
    product is open to the rewrites that never compute it whole. Any other term stays as it is."""
    made = term.node
    is_product = made.op == MATMUL.name and made.typed == (2, SINGLE)
    if not (is_product and (factors := made.inputs)) or is_small(term):
        return term
    left, right = (as_matrix_product(term._replace(node=x)).node for x in factors)
    product = node("%*%", left, right)
    product.called_at = made.called_at
    return term._replace(node=product)
