"""Sketches of scalars, where an operator's size rule alone would say too little or too much."""

from __future__ import annotations

from collections.abc import Sequence

from foretell import catalog
from foretell.forecast.sketches.sketch import Doubt, Sketch, doubt_of, either, scalar
from foretell.ir.info import BOOLEAN, ElementType, Info
from foretell.optimizer.comparisons import COMPARISONS

_SETTLED_BY = {"&": False, "|": True}


def scalar_result(op: str, operands: Sequence[Sketch], info: Info) -> Sketch:
    """`info` is from the size rule, and has a value if all operands have one."""
    if op in _SETTLED_BY:
        settling = [x for x in operands if x.value is not None and bool(x.value) is _SETTLED_BY[op]]
        if settling:
            return scalar(_SETTLED_BY[op], min(x.doubt for x in settling))
    if op == "ifelse" and all(x.info.is_scalar for x in operands):
        test, yes, no = operands
        if (holds := decision(test)) is None:
            return either(yes, no)
        return (yes if holds else no).doubted(test.doubt)
    if op in COMPARISONS and not (
        all(map(_is_comparable, operands)) or has_a_guessed_limit(op, operands)
    ):
        return Sketch(BOOLEAN)
    if info.value is None:
        return Sketch(info, is_noted=any(x.is_noted for x in operands))
    if catalog.operator(op).gives_length:
        return Sketch(info, doubt=Doubt.LONGEST if operands[0].at_bound else Doubt.NONE)
    return Sketch(info, doubt=doubt_of(operands))


def decision(condition: Sketch) -> bool | None:
    is_known = condition.value is not None and condition.doubt < Doubt.GUESSED
    return bool(condition.value) if is_known else None


def has_a_guessed_limit(op: str, operands: Sequence[Sketch]) -> bool:
    """Whether a counter is compared with a limit that may be a guess, as in `i <= depth`."""
    if op not in ("<", "<=", ">", ">="):
        return False
    counter, limit = operands[:: 1 if op[0] == "<" else -1]
    is_count = limit.number is not None and limit.number >= 1 and limit.number % 1 == 0
    return (
        is_count
        and counter.doubt < Doubt.GUESSED
        and counter.info.element_type is ElementType.INT64
    )


def _is_comparable(operand: Sketch) -> bool:
    """Whether an operand may decide a comparison. A sample gives counts and labels well enough, but
    not whether a residual is small."""
    if operand.doubt in (Doubt.SAMPLED, Doubt.LONGEST) and type(operand.value) is float:
        return operand.value.is_integer()
    return operand.doubt < Doubt.GUESSED
