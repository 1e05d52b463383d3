"""What elementwise operators share: broadcasting, sparsity, cost and dispatch on operand types."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

from foretell.ir.info import (
    ANY_NUMBER,
    ANY_SCALAR,
    ELEMENT_BYTES,
    ELEMENT_TYPE_OF,
    UNKNOWN,
    ElementType,
    Info,
    Kind,
    matrix_info,
)
from foretell.ir.sizes import ONE, UNKNOWN_SIZE, Size
from foretell.ops.claims import SMALLEST_CLAIM, claim
from foretell.ops.fusion_roles import Elementwise
from foretell.ops.operator import Kernel, Operator
from foretell.ops.parameters import NUMERIC, Accepts, OperandError, Parameter
from foretell.ops.partition import by_aligned_rows
from foretell.ops.sparse.elements import apply_to_sparse, merged
from foretell.ops.storage import stays_sparse
from foretell.ops.values import Dense, Value, is_dense, is_sparse
from foretell.ops.work import Pace, Work
from foretell.support.lazy import np

ScalarForm = tuple[Kernel, ElementType]
"""The function for one combination of scalar types, and the type that it returns."""
ScalarForms = Callable[..., ScalarForm | None]
"""Takes the operands' Python types. None means that the operator does not apply to them."""

WITH_STRINGS = Accepts("a scalar or a matrix", frozenset({Kind.SCALAR, Kind.MATRIX}))

_TYPE_OF = {element: python for python, element in ELEMENT_TYPE_OF.items()}
_FEWEST_ELEMENTS_REUSED = 4096
_NUMBER_TYPES = (float, int, bool)
_SPARSE_STEPS = 4
_BYTES_FOR_A_MERGED_ENTRY = 32
_ELEMENTS_IN_A_STEP = 6
_TYPICAL_ELEMENTS = (0.75, -1.5)
STRIP_ELEMENTS = 2**15
MOST_ELEMENTS_AT_ONCE = 2 * STRIP_ELEMENTS


def from_numpy(function: str) -> Callable[..., Any]:
    """NumPy's function of that name. It is looked up at each call, as NumPy may not be loaded
    yet."""
    return lambda *operands: getattr(np, function)(*operands)


def on_doubles(function: Callable[..., Any], result: ElementType = ElementType.FP64) -> ScalarForms:
    """The scalar forms of an operator that converts all numbers to doubles."""

    def converting(*numbers: float) -> Any:
        return function(*map(float, numbers))

    def converting_two(x: float, y: float) -> Any:
        return function(float(x), float(y))

    def forms(*types: type) -> ScalarForm | None:
        if str in types:
            return None
        if set(types) == {float}:
            return function, result
        return converting_two if len(types) == 2 else converting, result

    return forms


def elementwise(
    name: str,
    scalars: ScalarForms,
    arrays: Callable[..., Any],
    element: Elementwise | None,
    *,
    arity: int | tuple[str, ...] = 1,
    flops: float = 1,
    annihilated_by_zero: tuple[int, ...] = (),
    accepts: Accepts = NUMERIC,
    ufunc: str | None = None,
    **details: Any,
) -> Operator:
    """Defines an operator on scalars and on the elements of matrices, which broadcast as in NumPy.

    `arrays` takes float64 arrays and floats, and returns a new array. `flops` is its cost per
    element. A zero at a position in `annihilated_by_zero` usually gives zero, whatever the other
    operands are. `ufunc` names the matching NumPy function, if any, which can overwrite a dead
    operand.
    """
    names = ("x", "y", "z")[:arity] if isinstance(arity, int) else arity
    forms: dict[tuple[type, ...], ScalarForm | None] = {}
    kernels: dict[tuple[type, ...], Kernel] = {}

    def form_for(types: tuple[type, ...]) -> ScalarForm | None:
        if types not in forms:
            forms[types] = scalars(*types)
        return forms[types]

    as_doubles: Kernel = arrays if ufunc else lambda *operands: in_strips(arrays, operands)

    def kernel(*operands: Value) -> Value:
        types = tuple(map(type, operands))
        return (kernels.get(types) or kernel_for(types))(*operands)

    def kernel_for(types: tuple[type, ...]) -> Kernel:
        if all(map(ELEMENT_TYPE_OF.__contains__, types)):
            form = form_for(types)
            if form is None:
                raise TypeError(name)
            kernels[types] = form[0]
        elif {*types} <= {float, np.ndarray}:
            kernels[types] = as_doubles
        elif {*types} <= {*_NUMBER_TYPES, np.ndarray}:
            kernels[types] = on_dense_and_numbers
        else:
            kernels[types] = on_any_operands
        return kernels[types]

    def on_dense_and_numbers(*operands: Value) -> Value:
        return as_doubles(*[float(x) if type(x) in _NUMBER_TYPES else x for x in operands])

    def on_any_operands(*operands: Value) -> Value:
        numbers = [float(x) if type(x) in _NUMBER_TYPES else x for x in operands]
        if not all(type(x) is float or type(x) is np.ndarray or is_sparse(x) for x in numbers):
            raise TypeError(name)
        if any(map(is_sparse, numbers)):
            result = merged(ufunc, numbers)
            return apply_to_sparse(as_doubles, numbers) if result is None else result
        return as_doubles(*numbers)

    def specialize(*operands: Info) -> Kernel | None:
        if not all(x.is_scalar and x.element_type is not ElementType.UNKNOWN for x in operands):
            return None
        form = form_for(tuple(_TYPE_OF[x.element_type] for x in operands))
        return form[0] if form else None

    def rule(*operands: Info) -> Info:
        if any(x.is_matrix for x in operands):
            for position, operand in enumerate(operands):
                if operand.element_type is ElementType.STRING:
                    raise OperandError(
                        f"{name} cannot combine the string {{{position}}} with a matrix; "
                        "toString gives a matrix as text"
                    )
            return _matrix_result(name, operands, kernel, annihilated_by_zero)
        if not all(x.is_scalar for x in operands):
            return UNKNOWN
        possible = map(form_for, product(*map(_possible_types, operands)))
        elements = {form[1] for form in possible if form}
        if not elements:
            listed = " and ".join(f"{{{at}}}" for at in range(len(operands)))
            raise OperandError(f"{name} does not apply to {listed}")
        if len(elements) == 1 and ElementType.UNKNOWN not in elements:
            return Info(Kind.SCALAR, elements.pop())
        # Only an operator that takes strings can give one.
        numeric = accepts is NUMERIC or all(x.is_number for x in operands)
        return ANY_NUMBER if numeric else ANY_SCALAR

    def cost(result: Info, *operands: Info) -> Work:
        traffic = result.bytes + sum(x.bytes for x in operands)
        entries = sum(x.stored_elements for x in operands if x.sparse)
        if result.sparse:
            # The result for a zero is computed, and scanned, for each element of a dense operand.
            beside = max((x.elements for x in operands if not x.sparse), default=0)
            thin = [x for x in (result, *operands) if x.sparse]
            merges = len({x.density if x.pattern is None else x.pattern for x in thin}) > 1
            steps = entries * (_SPARSE_STEPS * (2.5 if merges else 1) + flops / 2)
            steps += beside * (flops + 2) / _ELEMENTS_IN_A_STEP
            scratch = result.bytes * (1.8 if merges else 0.3) + beside * ELEMENT_BYTES
            # NaN or infinity in a dense operand may fill whole lines.
            rare = result.bytes * (3 if beside > 1 else 1.5)
            return Work(steps, traffic, scratch, Pace.IRREGULAR, rare_scratch=rare, claims=True)
        steps = result.elements * flops + entries * 2 * _SPARSE_STEPS
        # Without a ufunc, the kernel needs masks, and sometimes a second result.
        temporary = 0 if ufunc else min(result.bytes, MOST_ELEMENTS_AT_ONCE * ELEMENT_BYTES)
        rare = 3 * temporary + entries * _BYTES_FOR_A_MERGED_ENTRY
        return Work(steps, traffic, temporary / 8, rare_scratch=rare, claims=entries > 0)

    def in_place(first: Dense, *others: Value) -> Value:
        if first.nbytes < SMALLEST_CLAIM:
            return kernel(first, *others)
        fits = all(
            type(x) in _NUMBER_TYPES or (is_dense(x) and x.shape == first.shape) for x in others
        )
        if not (ufunc and fits and first.size >= _FEWEST_ELEMENTS_REUSED):
            claim(first.nbytes)
            return kernel(first, *others)
        return getattr(np, ufunc)(first, *others, out=first)

    details.setdefault("shown_as", (f"{'ubt'[len(names) - 1]}({name})", name))
    return Operator(
        name=name,
        parameters=tuple(Parameter(parameter, accepts) for parameter in names),
        rule=rule,
        kernel=kernel,
        cost=cost,
        partition=by_aligned_rows,
        fusion=element,
        self_checking=True,
        specialize=specialize,
        sized_by=lambda *_: (),
        in_place=in_place if ufunc else None,
        **details,
    )


def _possible_types(scalar: Info) -> tuple[type, ...]:
    if scalar.element_type is ElementType.UNKNOWN:
        return _NUMBER_TYPES if scalar.numeric else tuple(ELEMENT_TYPE_OF)
    return (_TYPE_OF[scalar.element_type],)


def _broadcast(a: Size, b: Size) -> Size | None:
    if a == ONE or b == ONE:
        return b if a == ONE else a
    if not a.allows(1) and not b.allows(1):
        return None if a.differs(b) else a.meet(b)
    if a.allows(1) and b.allows(1):
        return a.join(b)
    return b if a.allows(1) else a


def _matrix_result(
    name: str, operands: Sequence[Info], kernel: Kernel, annihilated_by_zero: tuple[int, ...]
) -> Info:
    rows = cols = ONE
    for operand in operands:
        if operand.is_scalar:
            continue
        new_rows, new_cols = _broadcast(rows, operand.rows), _broadcast(cols, operand.cols)
        if new_rows is None or new_cols is None:
            listed = " and ".join(f"{{{at}}}" for at, x in enumerate(operands) if x.is_matrix)
            raise OperandError(
                f"{name} cannot combine {listed}: they need the same shape, "
                "or one must be a matching row or column vector"
            )
        rows, cols = new_rows, new_cols

    full = [x for x in operands if x.is_matrix and (x.rows, x.cols) == (rows, cols)]
    nnz, density = UNKNOWN_SIZE, 1.0
    if full and _keeps_zeros(operands, full, kernel):
        density = 1 - math.prod(1 - x.density for x in full)
        if all(x.value is not None or (x in full and x.shape) for x in operands):
            nnz = Size(0, sum(x.nnz.high or 0 for x in full))
    elif (thin := [x for x in full if x.sparse]) and _hides_dense_elements(operands, thin, kernel):
        density = 1 - math.prod(1 - x.density for x in thin)
    # Only an estimate: 0 * NaN is NaN.
    masks = [operands[at].density for at in annihilated_by_zero if operands[at] in full]
    density = min([density, *masks])
    sparse = any(x.sparse for x in full) and stays_sparse(density)
    return matrix_info(rows, cols, nnz=nnz, density=density, sparse=sparse)


def _keeps_zeros(operands: Sequence[Info], full: Sequence[Info], kernel: Kernel) -> bool:
    """Whether zeros in all full-size matrices give zero, taking any unknown operand to be 1."""
    if all(x.density == 1 for x in full):
        return False
    elements = [0.0 if x in full else 1.0 if x.value is None else x.value + 0.0 for x in operands]
    return bool(kernel(*elements) == 0)


def _hides_dense_elements(operands: Sequence[Info], thin: Sequence[Info], kernel: Kernel) -> bool:
    """Whether zeros in the sparse operands seem to give zero for any dense ones, as in `S / D`."""
    return all(
        kernel(
            *[0.0 if x in thin else element if x.value is None else x.value + 0.0 for x in operands]
        )
        == 0
        for element in _TYPICAL_ELEMENTS
    )


def in_strips(function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """Applies `function` in cache-sized strips to floats and arrays. Gives a new float64 array."""
    most = 1
    for operand in operands:
        most *= getattr(operand, "size", 1)
    if (
        most <= MOST_ELEMENTS_AT_ONCE
        or (whole := np.broadcast(*operands)).size <= MOST_ELEMENTS_AT_ONCE
    ):
        result = function(*operands)
        return result if result.dtype == np.float64 else result.astype(np.float64)
    result = np.empty(whole.shape)
    elements = np.atleast_2d(result)
    arrays = [np.atleast_2d(x) if np.ndim(x) else x for x in operands]
    rows, cols = elements.shape
    height = max(1, STRIP_ELEMENTS // cols)
    for top, left in product(range(0, rows, height), range(0, cols, STRIP_ELEMENTS)):
        strip = slice(top, top + height), slice(left, left + STRIP_ELEMENTS)
        elements[strip] = function(*[_part(x, *strip) for x in arrays])
    return result


def _part(operand: Any, down: slice, across: slice) -> Any:
    if type(operand) is not np.ndarray:
        return operand
    rows, cols = operand.shape
    return operand[down if rows > 1 else slice(None), across if cols > 1 else slice(None)]
