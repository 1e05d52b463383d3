"""`einsum`: sums of products in index notation.

One summed index at a time is removed by a matrix product, so BLAS and sparsity both apply.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from foretell.ir.info import DOUBLE, ELEMENT_BYTES, UNKNOWN, Info, matrix_info
from foretell.ir.sizes import ONE, UNKNOWN_SIZE, Size
from foretell.ops.claims import claim
from foretell.ops.linalg import products
from foretell.ops.matrices import elementwise
from foretell.ops.matrices.reorg import TRANSPOSE
from foretell.ops.operator import Context, Operator
from foretell.ops.parameters import MATRIX, TEXT, OperandError, Parameter
from foretell.ops.requirements import require_addressable
from foretell.ops.storage import dense, sparse_bytes, valid_matrix
from foretell.ops.values import Matrix, describe, is_sparse
from foretell.ops.work import Pace, Work
from foretell.support.lazy import np

_FORMULA = re.compile(r"([a-zA-Z]{1,2}(?:,[a-zA-Z]{1,2})*)->([a-zA-Z]{0,2})")
_UNIT = "1"
"""The label of an axis of length 1."""


class _Factor(NamedTuple):
    axes: str
    """The labels of its rows and of its columns."""
    matrix: Matrix


def _parse(formula: str, operand_count: int) -> tuple[list[str], str]:
    match = _FORMULA.fullmatch("".join(formula.split()))
    if match is None:
        raise OperandError(
            'einsum needs a formula such as "ij,jk->ik", with one or two letters for each matrix '
            "and at most two for the result, but got {0}"
        )
    terms, output = match[1].split(","), match[2]
    if len(terms) != operand_count:
        raise OperandError(f"einsum needs {len(terms)} matrices for {{0}}, but got {operand_count}")
    if len(set(output)) < len(output) or not set(output) <= set(match[1]):
        raise OperandError("einsum needs distinct result indices that its operands have, in {0}")
    return terms, output


def _index_sizes(terms: Sequence[str], operands: Sequence[Info]) -> dict[str, Size]:
    sizes = {_UNIT: ONE}
    for position, (term, x) in enumerate(zip(terms, operands, strict=True), 1):
        if len(term) == 1 and x.rows.differs(1) and x.cols.differs(1):
            raise OperandError(f"einsum needs a vector for the index {term}, not {{{position}}}")
        sides = (x.rows, x.cols) if len(term) == 2 else (x.rows.times(x.cols),)
        for index, side in zip(term, sides, strict=True):
            known = sizes.get(index, UNKNOWN_SIZE)
            if known.differs(side):
                raise OperandError(
                    f"einsum needs the index {index} to have one size, "
                    f"but it has {known} and then {side} in {{{position}}}"
                )
            sizes[index] = known.meet(side)
    return sizes


def _rule(formula: Info, *operands: Info) -> Info:
    if formula.value is None:
        return UNKNOWN
    terms, output = _parse(formula.value, len(operands))
    sizes = _index_sizes(terms, operands)
    if not output:
        return DOUBLE
    rows, cols = (sizes[index] for index in output.ljust(2, _UNIT))
    require_addressable("einsum", rows, cols)
    return matrix_info(rows, cols)


def _plan(terms: Sequence[str], output: str, sizes: Mapping[str, int]) -> list[str] | None:
    """The row, summed and column index of each product, with the smallest results first.

    None if some step would leave more than two indices.
    """
    groups = [set(term) for term in terms]
    steps = []
    while summed := sorted(set().union(*groups) - set(output)):
        links = {k: set().union(*[g for g in groups if k in g]) - {k} for k in summed}
        possible = [k for k in summed if len(links[k]) <= 2]
        if not possible:
            return None
        index = min(possible, key=lambda k: math.prod(sizes[other] for other in links[k]))
        row, col, *_ = *sorted(links[index]), _UNIT, _UNIT
        steps.append(row + index + col)
        groups = [*[g for g in groups if index not in g], links[index]]
    return steps


def _as_factor(term: str, matrix: Matrix) -> _Factor:
    if len(term) == 1:
        return _Factor(term + _UNIT, dense(matrix).reshape(-1, 1))
    if term[0] == term[1]:
        return _Factor(term[0] + _UNIT, np.array(matrix.diagonal()).reshape(-1, 1))
    return _Factor(term, matrix)


def _elementwise_product(factors: Sequence[_Factor], axes: str) -> Matrix:
    def oriented(factor: _Factor) -> Matrix:
        if all(mine in (wanted, _UNIT) for mine, wanted in zip(factor.axes, axes, strict=True)):
            return factor.matrix
        if not is_sparse(factor.matrix):
            return factor.matrix.T
        TRANSPOSE.claim_room(factor.matrix)
        return valid_matrix(factor.matrix.T)

    # With a sparse matrix first, two vectors never meet in a dense outer product.
    matrices = sorted(map(oriented, factors), key=lambda matrix: not is_sparse(matrix))
    return reduce(_times, matrices)


def _times(left: Matrix, right: Matrix) -> Matrix:
    elementwise.MULTIPLY.claim_room(left, right)
    return elementwise.MULTIPLY.kernel(left, right)


def _contract(context: Context, factors: list[_Factor], step: str) -> list[_Factor]:
    row, index, col = tuple(step)
    involved = [x for x in factors if index in x.axes]
    on_right = [col != _UNIT and col in x.axes for x in involved]
    pairs = list(zip(involved, on_right, strict=True))
    left = _elementwise_product([x for x, right in pairs if not right], row + index)
    if any(on_right):
        right = _elementwise_product([x for x, right in pairs if right], index + col)
    else:
        right = np.ones((left.shape[1], 1))
    products.PRODUCT.claim_room(left, right)
    product = _Factor(row + col, products.PRODUCT.kernel(context, left, right))
    return [*[x for x in factors if index not in x.axes], product]


def _lengths(terms: Sequence[str], operands: Sequence[Info]) -> dict[str, int]:
    return {index: size.high or 0 for index, size in _index_sizes(terms, operands).items()}


def _einsum(context: Context, formula: str, *operands: Matrix) -> Matrix | float:
    terms, output = _parse(formula, len(operands))
    lengths = _lengths(terms, [describe(x) for x in operands])
    steps = _plan(terms, output, lengths)
    axes = output.ljust(2, _UNIT)
    if steps is None:
        arrays = [
            dense(x).reshape([lengths[index] for index in term])
            for term, x in zip(terms, operands, strict=True)
        ]
        result = np.einsum(f"{','.join(terms)}->{output}", *arrays, optimize=True)
        result = np.reshape(result, [lengths[index] for index in axes])
    else:
        factors = list(map(_as_factor, terms, operands))
        for step in steps:
            factors = _contract(context, factors, step)
        result = _elementwise_product(factors, axes)
    if not output:
        return float(result[0, 0]) + 0.0
    if is_sparse(result):
        return result
    claim(result.nbytes * (not result.flags.c_contiguous))
    return dense(result)


def _cost(result: Info, formula: Info, *operands: Info) -> Work:
    terms, output = _parse(formula.value, len(operands))
    lengths = _lengths(terms, operands)
    steps = _plan(terms, output, lengths) or ["".join(lengths)]
    density = min(x.density if x.sparse else 1.0 for x in operands)
    flops = 2 * density * sum(math.prod(lengths[index] for index in step) for step in steps)
    # Each step needs its result, and the elementwise products that feed it.
    scratch = sum(x.bytes for x in operands) if len(operands) > 1 else 0.0
    scratch += ELEMENT_BYTES * sum(lengths[step[0]] * lengths[step[-1]] for step in steps[:-1])
    traffic = result.bytes + sum(x.bytes for x in operands) + scratch
    if not any(x.sparse for x in operands):
        return Work(flops, traffic, scratch, Pace.BLAS)
    # Any step may be a sparse product that fills in.
    filled = max(lengths[step[0]] * lengths[step[-1]] for step in steps)
    rare = 2 * sparse_bytes(filled, 0) + 2 * sum(x.bytes for x in operands if x.sparse)
    return Work(flops, traffic, scratch, Pace.IRREGULAR, claimed_scratch=rare, claims=True)


EINSUM = Operator(
    name="einsum",
    parameters=(Parameter("formula", TEXT), Parameter("x", MATRIX)),
    variadic=True,
    rule=_rule,
    kernel=_einsum,
    cost=_cost,
    needs_context=True,
    shown_as=("m(einsum)", "einsum"),
    calls_blas=True,
)
