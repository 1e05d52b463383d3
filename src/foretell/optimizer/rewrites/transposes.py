"""Rules that drop a transpose, or move it to a smaller matrix."""

from __future__ import annotations

from foretell.ir.hops import Hop
from foretell.optimizer.rewrites.rule import Match, is_transpose, rule

_OTHER_AXIS = {
    f"{axis}{name}": f"{other}{name}"
    for axis, other in (("row", "col"), ("col", "row"))
    for name in ("Sums", "Means", "Mins", "Maxs")
}


@rule("double-transpose", "t", gives="nothing, as the transposes cancel")
def double_transpose(here: Match, operand: Hop) -> Hop | None:
    """t(t(X)) is X."""
    return operand.inputs[0] if is_transpose(operand) else None


@rule(
    "aggregate-of-transpose",
    "sum",
    "mean",
    "min",
    "max",
    *_OTHER_AXIS,
    reassociates=True,
    gives="a reduction along the other axis, with no transpose",
)
def aggregate_of_transpose(here: Match, operand: Hop) -> Hop | None:
    """sum(t(X)) is sum(X), and rowSums(t(X)) is t(colSums(X))."""
    if not is_transpose(operand) or here.is_shared(operand):
        return None
    op = here.hop.op
    return (
        here("t", here(_OTHER_AXIS[op], *operand.inputs))
        if op in _OTHER_AXIS
        else here(op, *operand.inputs)
    )
