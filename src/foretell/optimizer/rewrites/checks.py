"""Rules that drop a run-time check once it is certain to pass."""

from __future__ import annotations

from foretell.ir.hops import Hop
from foretell.ir.info import ElementType
from foretell.ops.matrices.casts import has_declared_type
from foretell.optimizer.rewrites.rule import Match, rule

_NO_CHECK = "nothing, as the check is certain to pass"


@rule("type-as-declared", "<declared>", gives=_NO_CHECK)
def type_as_declared(here: Match, value: Hop, type_name: Hop, role: Hop) -> Hop | None:
    return value if has_declared_type(value.info, type_name.payload) else None


@rule("boolean-condition", "<condition>", gives=_NO_CHECK)
def boolean_condition(here: Match, value: Hop) -> Hop | None:
    return value if value.info.element_type is ElementType.BOOLEAN else None


@rule("double-result", "<widen>", gives=_NO_CHECK)
def double_result(here: Match, value: Hop) -> Hop | None:
    return value if value.info.element_type is ElementType.FP64 else None
