"""The result of a rewrite if its checks hold, and otherwise that of the expression as written."""

from __future__ import annotations

from foretell.ir.info import Info, matrix_info
from foretell.ops.operator import Context, Operator
from foretell.ops.parameters import FLAG, NUMERIC, Parameter
from foretell.ops.values import ListValue, Value
from foretell.ops.work import no_work

AS_WRITTEN = "<as written>"
"""The scope of a call whose name is the text of a formula (`ir.formulas`)."""


def _rule(rewritten: Info, *_: Info) -> Info:
    """Facts about the rewritten result's elements need not hold for the expression as written."""
    if not rewritten.is_matrix:
        return rewritten._replace(value=None)
    return rewritten._replace(nnz=matrix_info(rewritten.rows, rewritten.cols).nnz)


def _kernel(context: Context, rewritten: Value, holds: bool, *rest: Value) -> Value:
    return rewritten if holds else context.call(AS_WRITTEN, rest[-1], ListValue(rest[:-1]))


FALLBACK = Operator(
    name="<fallback>",
    internal=True,
    parameters=(
        Parameter("rewritten", NUMERIC),
        Parameter("holds", FLAG),
        Parameter("operands and formula"),
    ),
    variadic=True,
    rule=_rule,
    kernel=_kernel,
    cost=no_work,
    self_checking=True,
    needs_context=True,
    runs_program=True,
    ignores_elements=True,
    shown_as=("m(fallback)", "fallback"),
)
