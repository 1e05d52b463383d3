"""Runs a function on stand-ins."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from foretell.frontends.arrays.nodes import Node, opened
from foretell.frontends.python.capture.outcomes import Needed
from foretell.frontends.python.hints import Retrace
from foretell.frontends.python.stand_ins import StandIn, leaves
from foretell.frontends.python.steps import attributes, calls, operators
from foretell.frontends.python.trace import MOST_STEPS, MOST_VALUES, NEEDS_A_VALUE, TOO_LONG, Trace


class Tracer(Trace):
    def operate(self, operation: Callable[..., Any], *operands: Any) -> Any:
        return operators.operate(self, operation, *operands)

    def attribute(self, target: StandIn, name: str) -> Any:
        return attributes.attribute(self, target, name)

    def call(self, callee: StandIn, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return calls.call(self, callee, args, kwargs)

    def run(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Traces a call, and returns its result with stand-ins in it."""
        with opened(self.scope):  # inside a scope, nothing is computed automatically
            names = self.guards.unpack("args", len(args))
            labelled = zip(args, names, _parameter_names(function, len(args)), strict=True)
            given = [self.admit(*argument) for argument in labelled]
            options = self.admit(kwargs, "kwargs")
            result = self.admit(function, "function")(*given, **options)
            if self.is_outdated:
                raise Retrace
            if [*islice(leaves(result), MOST_VALUES, MOST_VALUES + 1)]:
                self.stop("its result is a very large list or dict", is_final=True)
            if changed := self.changed_copies():
                reason = f"it changes a {type(changed[0]).__name__} that the caller can see"
                self.give_up(reason, changed, takes_time=False)
            if self.has_joined and self.compares_identity:
                self.refuse("`is` may compare a value that depends on a loop or a branch")
        return result

    def completed(self, roots: Sequence[Node]) -> list[Node]:
        """The roots, followed by unused results that may raise an error. Loops and branches lose
        the variables that none of these need."""
        needed, further = Needed(self), []
        needed.add(roots)
        for results, views in reversed(self.may_fail):
            terms = [*results, *[x._term for x in views]]
            if any(x.node in needed.nodes for x in terms) or any(
                all(x._term is not y for y in results) for x in views
            ):
                continue
            if results[0].node.scope not in (None, self.scope):
                self.refuse("a loop or a branch has an unused step that may raise an error")
                continue
            further.append(results[0].node)
            needed.add(further[-1:])
        needed.drop_the_rest()
        return [*roots, *further]

    def should_retrace(self, failure: BaseException) -> bool:
        """Whether a retrace may succeed. Sets a hint to capture or unroll a loop differently."""
        hints, reason = self.hints, str(failure)
        if not hints.allows_another_trace(self.steps):
            return False
        if self.is_outdated or isinstance(failure, Retrace):
            return True
        if getattr(failure, "is_final", False):
            return False
        if reason == TOO_LONG:
            loops = [(x.key, False) for x in self.open_loops if x.key and not x.is_captured]
        else:
            loops = [
                (x.key, True)
                for x in self.open_loops
                if x.is_captured and x.iterations * (self.steps - x.steps_before) <= MOST_STEPS
            ]
            loops[:0] = [(key, True) for key in self.ended_loops if reason == NEEDS_A_VALUE]
            loops[:0] = [(key, True) for key in self.growing_loops]
        if any(hints.switch(key, was_captured=how) for key, how in reversed(loops)):
            return True
        has_loops = any(x.payload.keyword != "if" for x in self.controls)
        may_unroll = has_loops and hints.captures_any and self.unrolled_steps <= MOST_STEPS
        hints.captures_any = False
        return may_unroll


def _parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    names: list[str] = []
    with suppress(TypeError, ValueError):
        parameters = inspect.signature(function).parameters.values()
        names = [x.name for x in parameters if x.kind < x.VAR_POSITIONAL]
    return [*names, *[f"argument{at + 1}" for at in range(len(names), count)]][:count]
