"""Runs a function on stand-ins."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from foretell.frontends.arrays.graph import Graph
from foretell.frontends.arrays.nodes import Node, opened
from foretell.frontends.python import attributes, calls, operators
from foretell.frontends.python.stand_ins import StandIn
from foretell.frontends.python.trace import Trace


class Tracer(Trace):
    def operate(self, operation: Callable[..., Any], *operands: Any) -> Any:
        return operators.operate(self, operation, *operands)

    def attribute(self, target: StandIn, name: str) -> Any:
        return attributes.attribute(self, target, name)

    def call(self, callee: StandIn, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return calls.call(self, callee, args, kwargs)

    def run(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """The result, with stand-ins in it."""
        with opened(self.scope):  # in which nothing is computed unasked
            names = self.guards.unpack("args", len(args))
            labelled = zip(args, names, _parameter_names(function, len(args)), strict=True)
            given = [self.admit(*argument) for argument in labelled]
            options = self.admit(kwargs, "kwargs")
            result = self.admit(function, "function")(*given, **options)
            if changed := self.changed_copies():
                reason = f"it changes a {type(changed[0]).__name__} that the caller can see"
                self.give_up(reason, changed, takes_time=False)
        return result

    def needed_for_errors(self, roots: Sequence[Node]) -> list[Node]:
        """Results that nothing uses, but whose computation may raise an error."""
        needed, reached = [], set(Graph(roots).order)
        for terms in reversed(self.may_fail):
            if terms and not any(x.node in reached for x in terms):
                needed.append(terms[0].node)
                reached.update(Graph(needed[-1:]).order)
        return needed


def _parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    names: list[str] = []
    with suppress(TypeError, ValueError):
        parameters = inspect.signature(function).parameters.values()
        names = [x.name for x in parameters if x.kind < x.VAR_POSITIONAL]
    return [*names, *[f"argument{at + 1}" for at in range(len(names), count)]][:count]
