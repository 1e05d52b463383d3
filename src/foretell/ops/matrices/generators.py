"""Matrices made from a description: `matrix` and `seq`; also `outer`, `ppred` and storage hints."""

from __future__ import annotations

import math

from foretell.errors import ScriptError
from foretell.ir.hops import LITERAL, Hop
from foretell.ir.info import ELEMENT_BYTES, ElementType, Info, Kind, matrix_info
from foretell.ir.sizes import Size
from foretell.ops.matrices.named_operations import OUTER, OUTER_CALL, OUTER_CHECK, PPRED, PPRED_CALL
from foretell.ops.number_text import parse_double
from foretell.ops.operator import MOST_ELEMENTS_BY_SHORTCUT, Builder, Macro, Operator
from foretell.ops.parameters import (
    ANY,
    FLAG,
    MATRIX,
    NUMBER,
    WHOLE,
    Accepts,
    OperandError,
    Parameter,
)
from foretell.ops.partition import Partition
from foretell.ops.requirements import MOST_ELEMENTS, requested_shape
from foretell.ops.storage import dense, from_entries, index_type, row_of_each_entry
from foretell.ops.values import Dense, ListValue, Matrix, Value, is_scalar, is_sparse
from foretell.ops.work import Pace, Work, no_work
from foretell.support.lazy import np, sp

# The imported operators are re-exported so that `catalog` finds them here.
__all__ = [
    "OUTER",
    "OUTER_CALL",
    "OUTER_CHECK",
    "PPRED",
    "PPRED_CALL",
    "sequence_length",
    "step_between",
]

# A matrix of zeros is usually filled in afterwards, and its dense pages cost nothing until then.
_FEWEST_ELEMENTS_FOR_SPARSE_ZEROS = 2**25


# matrix


def _zeros_are_sparse(rows: int, cols: int) -> bool:
    return cols > 1 and rows * cols >= _FEWEST_ELEMENTS_FOR_SPARSE_ZEROS


def _fill_rule(number: Info, rows: Info, cols: Info) -> Info:
    height, width = requested_shape("matrix", rows, cols)
    if number.value is None:
        return matrix_info(height, width)
    if number.value != 0:
        return matrix_info(height, width, nnz=height.times(width))
    sparse = _zeros_are_sparse(height.low, width.low)
    return matrix_info(height, width, nnz=0, density=0.0, sparse=sparse)


def _fill_block(block: range, rows: int, number: float, _: int, cols: int, *__: Value) -> Matrix:
    """A block of rows, in the storage format that the whole matrix would have."""
    shape = len(block), cols
    if number != 0:
        return np.full(shape, float(number))
    return sp.csr_array(shape) if _zeros_are_sparse(rows, cols) else np.zeros(shape)


def _fill(number: float, rows: int, cols: int) -> Matrix:
    return _fill_block(range(rows), rows, number, rows, cols)


def _small_fill(number: Value, rows: Value, cols: Value, *options: Value) -> Dense | None:
    """The shortcut for a small matrix. In a loop, the number often differs on each call."""
    if type(number) not in (float, int) or type(rows) is not int or type(cols) is not int:
        return None
    if rows < 1 or not 0 < rows * cols <= MOST_ELEMENTS_BY_SHORTCUT:
        return None
    if options and type(options[0]) is not bool:
        return None
    filled = np.empty((rows, cols))
    filled.fill(number + 0.0)
    return filled


def _fill_partition(*operands: Info) -> Partition | None:
    whole = (False,) * len(operands)
    return Partition(whole, block_kernel=_fill_block) if operands[0].is_number else None


def _fills_dense(data: Info, *_: Info) -> bool:
    return data.is_number and bool(data.value)


def _fill_cost(result: Info, *_: Info) -> Work:
    return Work(0, 0) if result.density == 0 else Work(result.elements, result.bytes)


FILL = Operator(
    name="<matrix>",
    internal=True,
    parameters=(Parameter("data", NUMBER), Parameter("rows", WHOLE), Parameter("cols", WHOLE)),
    rule=_fill_rule,
    kernel=_fill,
    shortcut=_small_fill,
    sized_by=lambda *_: (1, 2),
    cost=_fill_cost,
    fills_dense=_fills_dense,
    partition=_fill_partition,
    shown_as=("dg(rand)", "rand"),
)


def _matrix_rule(data: Info, rows: Info, cols: Info, *_: Info) -> Info:
    if data.is_scalar and data.element_type is not ElementType.STRING:
        return _fill_rule(data, rows, cols)
    height, width = requested_shape("matrix", rows, cols)
    given = data.rows.times(data.cols) if data.is_matrix else data.rows
    if data.value is not None:
        given = Size.of(len(data.value.split()))
    if given.differs(height.times(width)):
        raise OperandError(
            f"matrix cannot arrange the {given} values of {{0}} as {height} x {width}"
        )
    if data.is_matrix:
        return matrix_info(height, width, nnz=data.nnz, density=data.density, sparse=data.sparse)
    return matrix_info(height, width)


def _numbers_in(text: str) -> list[float]:
    numbers = []
    for word in text.split():
        number = parse_double(word)
        if number is None:
            raise ScriptError(f'matrix cannot read "{word[:40]}" as a number')
        numbers.append(number)
    return numbers


def _reshape(matrix: Matrix, rows: int, cols: int, by_row: bool) -> Matrix:
    if not is_sparse(matrix):
        return dense(matrix.reshape((rows, cols), order="C" if by_row else "F"))
    old_rows, old_cols = row_of_each_entry(matrix).astype(np.int64), matrix.indices.astype(np.int64)
    if by_row:
        new_rows, new_cols = np.divmod(old_rows * matrix.shape[1] + old_cols, max(cols, 1))
    else:
        new_cols, new_rows = np.divmod(old_cols * matrix.shape[0] + old_rows, max(rows, 1))
    del old_rows, old_cols
    index = index_type(rows, cols, matrix.nnz)
    new_rows, new_cols = new_rows.astype(index), new_cols.astype(index)
    return from_entries(matrix.data, new_rows, new_cols, (rows, cols))


def _matrix(data: Value, rows: int, cols: int, by_row: bool, _dimnames: Value) -> Matrix:
    if isinstance(data, str):
        # As in SystemDS, text is laid out by row whatever `byrow` says.
        return np.array(_numbers_in(data)).reshape(rows, cols)
    if is_scalar(data):
        return _fill(float(data), rows, cols)
    if isinstance(data, ListValue):
        if not all(type(item) in (float, int, bool) for item in data.items):
            raise ScriptError("matrix needs a list that holds only numbers")
        data = np.array(data.items, dtype=np.float64)
    return _reshape(data, rows, cols, by_row)


def _matrix_cost(result: Info, data: Info, _rows: Info, _cols: Info, by_row: Info, _: Info) -> Work:
    if data.element_type is ElementType.STRING or data.kind is Kind.LIST:
        return Work(10 * result.elements, result.bytes, 12 * result.bytes, Pace.PARSE)
    if data.is_scalar:
        return _fill_cost(result)
    if data.sparse:
        work = Work(
            (6 if by_row.value else 10) * data.stored_elements,
            6 * data.bytes,
            3 * data.bytes,
            Pace.IRREGULAR,
        )
        return work._replace(rare_scratch=data.bytes + ELEMENT_BYTES * result.max_rows)
    return no_work() if by_row.value else Work(8 * result.elements, 4 * result.bytes, result.bytes)


_DATA = Accepts(
    "a number, a string, a matrix or a list", frozenset({Kind.SCALAR, Kind.MATRIX, Kind.LIST})
)

RESHAPE = Operator(
    name="matrix",
    parameters=(
        Parameter("data", _DATA),
        Parameter("rows", WHOLE),
        Parameter("cols", WHOLE),
        Parameter("byrow", FLAG, True),
        Parameter("dimnames", ANY, None),
    ),
    rule=_matrix_rule,
    kernel=_matrix,
    shortcut=_small_fill,
    sized_by=lambda *_: (1, 2),
    cost=_matrix_cost,
    fills_dense=_fills_dense,
    partition=_fill_partition,
    shown_as=("r(rshape)", "rshape"),
)


def _expand_matrix(build: Builder, data: Hop, rows: Hop, cols: Hop, *options: Hop) -> Hop:
    if data.op == LITERAL and not isinstance(data.payload, str):
        return build(FILL.name, data, rows, cols)
    return build(RESHAPE.name, data, rows, cols, *options)


MATRIX_CALL = Macro(name="matrix", parameters=RESHAPE.parameters, expand=_expand_matrix)


# seq


def step_between(first: float, last: float, step: float | None) -> float:
    return (1.0 if first <= last else -1.0) if step is None else step


def sequence_length(first: float, last: float, step: float | None) -> int:
    """How many numbers `seq` gives."""
    step = step_between(first, last, step)
    if not all(map(math.isfinite, (first, last, step))):
        raise ScriptError(f"seq needs finite numbers, but got {first}, {last} and {step}")
    if first == last:
        return 1
    if step == 0 or (step > 0) != (last > first):
        raise ScriptError(f"seq cannot get from {first:g} to {last:g} in steps of {step:g}")
    if all(float(number).is_integer() for number in (first, last, step)):
        steps: float = (int(last) - int(first)) // int(step)
    else:
        # Rounded as SystemDS rounds it, which decides whether a fractional step reaches `last`.
        steps = last / step - first / step
    if not steps < MOST_ELEMENTS:
        raise ScriptError(
            f"seq from {first:g} to {last:g} in steps of {step:g} "
            "has more elements than can be addressed"
        )
    return 1 + math.floor(steps)


def _seq_rule(first: Info, last: Info, step: Info) -> Info:
    if first.value is None or last.value is None or (step.value is None and not step.is_absent):
        return matrix_info(Size(1, None), 1)
    return matrix_info(sequence_length(first.value, last.value, step.value), 1)


def _seq_block(block: range, _: int, first: float, last: float, step: float | None) -> Dense:
    numbers = np.arange(block.start, block.stop, dtype=np.float64).reshape(-1, 1)
    if (step := step_between(first, last, step)) != 1:
        numbers *= step
    numbers += first
    return numbers


def _seq(first: float, last: float, step: float | None) -> Dense:
    length = sequence_length(first, last, step)
    return _seq_block(range(length), length, first, last, step)


def _short_seq(first: Value, last: Value, step: Value) -> Dense | None:
    """The shortcut for a short ascending sequence of whole numbers."""
    if not {type(first), type(last)} <= {int, float} or not (
        step is None or (type(step) is int and step == 1)
    ):
        return None
    if first % 1 or last % 1 or not 0 <= first <= last <= MOST_ELEMENTS_BY_SHORTCUT:
        return None
    return np.arange(first + 0.0, last + 1.0).reshape(-1, 1)


SEQ = Operator(
    name="seq",
    fills_dense=True,
    parameters=(
        Parameter("from", NUMBER),
        Parameter("to", NUMBER),
        Parameter("incr", NUMBER, None),
    ),
    forms={3: ("from", "to", "incr")},  # so that R's label for the step, by, is accepted
    rule=_seq_rule,
    kernel=_seq,
    shortcut=_short_seq,
    cost=lambda result, *_: Work(4 * result.elements, 3 * result.bytes),
    partition=lambda *_: Partition((False,) * 3, block_kernel=_seq_block),
    shown_as=("dg(seq)", "seq"),
)


# Storage hints


def _storage_hint(name: str) -> Operator:
    """foretell chooses the storage itself, so a hint returns its operand."""
    table = Accepts("a matrix or a frame", MATRIX.kinds | {Kind.FRAME})
    return Operator(
        name=name,
        parameters=(Parameter("x", table), Parameter("method", ANY, None)),
        rule=lambda x, _: x,
        kernel=lambda x, _: x,
        cost=no_work,
        shown_as=(f"u({name})", name),
    )


COMPRESS = _storage_hint("compress")
DECOMPRESS = _storage_hint("decompress")
