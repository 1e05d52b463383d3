"""The hooks that the code rewritten by `source.control_flow` calls."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from foretell.frontends.arrays.array import Array
from foretell.frontends.arrays.elementwise import apply
from foretell.frontends.python.capture import branches, counting, joins, lists
from foretell.frontends.python.capture.branches import Branch, condition
from foretell.frontends.python.capture.loops import ForLoop, WhileLoop
from foretell.frontends.python.capture.variables import Variables
from foretell.frontends.python.source.control_flow import Rewritten
from foretell.frontends.python.stand_ins import TracedArray, leaves, record_of
from foretell.frontends.python.trace import Trace


class Hooks:
    UNBOUND = joins.UNBOUND

    def __init__(self, trace: Trace, function: Rewritten) -> None:
        self._trace, self._function = trace, function

    def _variables(self, number: int) -> Variables:
        return Variables(sys._getframe(2), self._function.points[number])

    def branch(self, number: int, test: Any) -> Branch:
        return Branch(self._trace, self._variables(number), test)

    def for_loop(self, number: int, source: Any) -> ForLoop:
        key = id(self._function), number
        return ForLoop(self._trace, self._variables(number), key, self._trace.items_of(key, source))

    def while_loop(self, number: int) -> WhileLoop:
        return WhileLoop(self._trace, self._variables(number), (id(self._function), number))

    def counted(self, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        return counting.counted(self._trace, callee, *args, **kwargs)

    def item(self, table: Any, index: Any) -> Any:
        return lists.looked_up(self._trace, table, index)

    def is_sum(self, callee: Any) -> bool:
        return getattr(record_of(callee), "value", None) is sum

    def truth(self, value: Any) -> Any:
        holds = condition(self._trace, value)
        return holds if isinstance(holds, bool) else self._trace.traced(Array(holds), bool)

    def negated(self, value: Any) -> Any:
        holds = condition(self._trace, value)
        if isinstance(holds, bool):
            return not holds
        return self._trace.traced(Array(apply(np.logical_not, holds)), bool)

    def both(self, first: Any, second: Callable[[], Any]) -> Any:
        return branches.chosen(self._trace, first, second, lambda: _known(first, False))

    def either(self, first: Any, second: Callable[[], Any]) -> Any:
        return branches.chosen(self._trace, first, lambda: _known(first, True), second)

    def chosen(self, test: Any, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
        return branches.chosen(self._trace, test, yes, no)

    def assumed(self, test: Any, expected: bool) -> bool:
        """A test whose other arm raises. If it depends on data, the plan fails there instead."""
        holds = condition(self._trace, test)
        if isinstance(holds, bool):
            return holds
        self._trace.require(holds if expected else apply(np.logical_not, holds))
        return expected

    def result(self, value: Any) -> Any:
        """The function's result. It is bound on every path, although the flags hide that."""
        for record in map(record_of, leaves(value)):
            if type(record) is TracedArray and joins.Unbound in record.kinds:
                kinds = record.kinds - {joins.Unbound}
                record.kinds = kinds if len(kinds) > 1 else frozenset()
                record.tag = record.tag if record.kinds else None
        return value


def _known(value: Any, truth: bool) -> Any:
    """The value, simplified by knowing its truth."""
    record = record_of(value)
    return (
        truth if type(record) is TracedArray and record.kind is bool and not record.kinds else value
    )
