"""`outer` and `ppred`, which take an elementwise operator by its name."""

from __future__ import annotations

from collections.abc import Mapping

from foretell.ir.hops import LITERAL, Hop
from foretell.ir.info import Info, matrix_info
from foretell.ir.sizes import ONE
from foretell.ops.matrices import bits, elementwise, logic, math_functions
from foretell.ops.operator import Builder, Macro, Operator
from foretell.ops.parameters import FLAG, MATRIX, NUMERIC, TEXT, OperandError, Parameter
from foretell.ops.partition import Partition, by_aligned_rows, by_first_operand
from foretell.ops.requirements import require_addressable, require_choice
from foretell.ops.values import Matrix
from foretell.ops.work import Work, no_work

_COMPARISONS = {
    operator.name: operator
    for operator in (
        logic.LESS,
        logic.LESS_OR_EQUAL,
        logic.GREATER,
        logic.GREATER_OR_EQUAL,
        logic.EQUAL,
        logic.NOT_EQUAL,
    )
}
_BINARY = {
    **{
        operator.name: operator
        for family in (elementwise, logic, bits)
        for operator in vars(family).values()
        if isinstance(operator, Operator) and len(operator.parameters) == 2
    },
    "min": elementwise.ELEMENT_MIN,
    "max": elementwise.ELEMENT_MAX,
    "&&": logic.AND,
    "||": logic.OR,
}


def _named_by(name: Hop, operators: Mapping[str, Operator]) -> Operator | None:
    return operators.get(name.payload) if name.op == LITERAL else None


def _cost(result: Info, x: Info, y: Info, name: Info) -> Work:
    return _BINARY.get(name.value, elementwise.DIVIDE).cost(result, x, y)


def _may_be_alike(x: Info, y: Info) -> bool:
    """Whether `outer` may have two matrices of one shape, which SystemDS combines elementwise. Two
    vectors of one shape are an error."""
    same = not x.rows.differs(y.rows) and not x.cols.differs(y.cols)
    return same and 1 not in (x.rows.exact, x.cols.exact, y.rows.exact, y.cols.exact)


def _require_vectors(column: Info, row: Info, *, repeated: bool = False) -> None:
    is_row = not row.rows.differs(1) or (repeated and not row.rows.differs(column.rows))
    if (column.cols.differs(1) or not is_row) and not _may_be_alike(column, row):
        raise OperandError("outer needs a column vector and a row vector, but got {0} and {1}")
    require_addressable("outer", column.rows, row.cols)


def _outer_rule(column: Info, row: Info, name: Info) -> Info:
    require_choice("outer", "its operator", name, 2, [*_BINARY, "log"])
    _require_vectors(column, row)
    return matrix_info(column.rows, row.cols)


def _outer(column: Matrix, row: Matrix, name: str) -> Matrix:
    if name == "log":
        log = math_functions.NATURAL_LOG.kernel
        return elementwise.DIVIDE.kernel(log(column), log(row))
    return _BINARY[name].kernel(column, row)


def _outer_partition(column: Info, row: Info, name: Info) -> Partition | None:
    return None if _may_be_alike(column, row) else by_first_operand()(column, row, name)


OUTER = Operator(
    name="outer",
    parameters=(Parameter("x", MATRIX), Parameter("y", MATRIX), Parameter("op", TEXT)),
    rule=_outer_rule,
    kernel=_outer,
    cost=_cost,
    partition=_outer_partition,
    shown_as=("b(outer)", "outer"),
)


def _checked_column(column: Info, row: Info, repeated: Info) -> Info:
    _require_vectors(column, row, repeated=repeated.value is not False)
    return column if _may_be_alike(column, row) else column._replace(cols=ONE)


OUTER_CHECK = Operator(
    name="<outer>",
    internal=True,
    parameters=(Parameter("x", MATRIX), Parameter("y", MATRIX), Parameter("repeated", FLAG)),
    rule=_checked_column,
    kernel=lambda column, *_: column,
    cost=no_work,
    shown_as=("u(outercheck)", "outercheck"),
)
"""Returns the column once both shapes are checked, as broadcasting would accept far more."""


def _expand_outer(build: Builder, column: Hop, row: Hop, name: Hop) -> Hop:
    operator = _named_by(name, _BINARY)
    if operator is None:
        return build(OUTER.name, column, row, name)
    # SystemDS also takes a row that a product has repeated, `ones %*% t(seq(1, n))`, with "==".
    repeated = operator is logic.EQUAL and row.op == "%*%"
    return build(operator.name, build(OUTER_CHECK.name, column, row, repeated), row)


OUTER_CALL = Macro(name="outer", parameters=OUTER.parameters, expand=_expand_outer)


def _ppred_rule(x: Info, y: Info, name: Info) -> Info:
    require_choice("ppred", "its operator", name, 2, _COMPARISONS)
    result = _COMPARISONS.get(name.value, logic.EQUAL).rule(x, y)
    return matrix_info(result.rows, result.cols) if result.is_matrix else result


PPRED = Operator(
    name="ppred",
    parameters=(Parameter("x", NUMERIC), Parameter("y", NUMERIC), Parameter("op", TEXT)),
    rule=_ppred_rule,
    kernel=lambda x, y, name: _COMPARISONS[name].kernel(x, y),
    cost=_cost,
    partition=by_aligned_rows,
    shown_as=("b(ppred)", "ppred"),
)


def _expand_ppred(build: Builder, x: Hop, y: Hop, name: Hop) -> Hop:
    operator = _named_by(name, _COMPARISONS)
    return build(PPRED.name, x, y, name) if operator is None else build(operator.name, x, y)


PPRED_CALL = Macro(name="ppred", parameters=PPRED.parameters, expand=_expand_ppred)
