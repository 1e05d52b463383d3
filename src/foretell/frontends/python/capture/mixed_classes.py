"""Steps on values whose class depends on the path that led to them."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import apply, cast
from foretell.frontends.arrays.terms import Term
from foretell.frontends.python.capture import joins
from foretell.frontends.python.capture.joins import PathValue, Type, Unbound, tag_of
from foretell.frontends.python.numbers import either
from foretell.frontends.python.stand_ins import (
    Call,
    StandIn,
    TracedArray,
    arrays_in,
    mapped,
    record_of,
)
from foretell.frontends.python.trace import Trace

_MOST_COMBINATIONS = 16
DEPENDS_ON_THE_PATH = "the type of a number depends on which branches were taken"


def require_bound(trace: Trace, array: TracedArray) -> None:
    if Unbound in array.kinds and array.tag:
        trace.require(apply(np.not_equal, array.tag, tag_of(Unbound)))


def classes_of(array: TracedArray) -> list[type]:
    return sorted(array.kinds - {Unbound}, key=tag_of) or [array.kind]


def step(trace: Trace, call: Call, plain_step: Callable[[Call], Any]) -> Any:
    """Records a step for each combination of classes. Usually all give one type, and then the step
    on the wide dtype serves for all."""
    arrays = [*dict.fromkeys(arrays_in((call.args, call.kwargs)))]
    for array in arrays:
        require_bound(trace, array)
    mixed = [x for x in arrays if len(classes_of(x)) > 1]
    changes, first_risk = trace.changes, len(trace.may_fail)
    usual = plain_step(call)
    if not mixed or trace.changes > changes:
        return usual
    combinations = [*product(*map(classes_of, mixed))]
    if len(combinations) > _MOST_COMBINATIONS:
        trace.stop(DEPENDS_ON_THE_PATH)
    last_risk, could_fail = len(trace.may_fail), trace.can_fail
    paths = []
    for kinds in combinations:
        own = {x: _as_class(trace, x, kind) for x, kind in zip(mixed, kinds, strict=True)}
        args, kwargs = mapped(lambda x: own.get(record_of(x), x), (call.args, dict(call.kwargs)))  # noqa: B023
        paths.append(joins.path_of(trace, plain_step(Call(call.function, args, kwargs))))
    if {*map(joins.types_of, paths)} == {joins.types_of(joins.path_of(trace, usual))}:
        del trace.may_fail[last_risk:]
        trace.can_fail = could_fail
        return usual
    del trace.may_fail[first_risk:last_risk]
    numbers = [x for x in paths if isinstance(x, PathValue) and not x.type.shape]
    if len(numbers) < len(paths):
        trace.stop(DEPENDS_ON_THE_PATH)
    result: Any = None
    for kinds, number in zip(combinations, numbers, strict=True):
        holds = reduce(lambda a, b: apply(np.logical_and, a, b), map(_has_class, mixed, kinds))
        other = number if result is None else joins.path_of(trace, result)
        assert isinstance(other, PathValue)
        result = joins.chosen(trace, holds, number, other)
    return result


def _has_class(number: TracedArray, kind: type) -> Term:
    return apply(np.equal, number.tag, tag_of(kind))


def _as_class(trace: Trace, number: TracedArray, kind: type) -> StandIn:
    """The number as one class. Where its tag differs this gives 1, on which no arithmetic fails."""
    wide = number.lazy._foretell_term._replace(weak=False)
    term = either(_has_class(number, kind), wide, cast(term_of(1), wide.dtype))
    return joins.stand_in_for(trace, Type(frozenset({kind}), (), np.dtype(kind)), term, None)
