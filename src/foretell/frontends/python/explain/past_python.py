"""A trace for `explain` that continues past the steps which a call leaves to Python.

A loop with such a step is still traced once, into a loop of the IR, which a forecast multiplies.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from inspect import CO_GENERATOR
from itertools import islice
from math import prod
from typing import Any, NoReturn

import numpy as np

from foretell.frontends.arrays.array import Array
from foretell.frontends.arrays.elementwise import cast
from foretell.frontends.arrays.nodes import Node, Scope, current_scope, next_serial, node
from foretell.frontends.arrays.positions import CodePosition
from foretell.frontends.arrays.terms import BOOL, INT, Term
from foretell.frontends.python.capture.counting import Counted, as_counted
from foretell.frontends.python.explain import escapes
from foretell.frontends.python.explain.draws import drawn
from foretell.frontends.python.explain.watching import ExplainTracer, Findings, Reason
from foretell.frontends.python.hints import Retrace
from foretell.frontends.python.numbers import as_python
from foretell.frontends.python.source.bytecode import HANDLES
from foretell.frontends.python.stand_ins import Call, TracedObject, arrays_in, record_of
from foretell.frontends.python.steps.calls import is_quick, name_of
from foretell.frontends.python.trace import (
    MOST_STEPS,
    NEEDS_A_VALUE,
    NOT_KNOWN,
    TOO_LONG,
    OpenLoop,
    Refusal,
)
from foretell.ops.planning.python_steps import PYTHON_STEP

ENDS = ", and the forecast ends here"
_MOST_STEPS_FOLLOWED = 3 * MOST_STEPS
_MOST_STEPS_IN_ALL_TRACES = 8 * MOST_STEPS
_STEPS_TO_START = 200
_MOST_ITEMS_FOLLOWED = 16


@dataclass
class Attempts(Findings):
    """How each loop has been tried. The order is: captured, unrolled if it is short, captured at
    its middle iteration, and one iteration at a time."""

    unrolled: set[Hashable] = field(default_factory=set)
    """The loops that were unrolled in this trace or an earlier one."""
    at_the_middle: set[Hashable] = field(default_factory=set)
    shortens_lists: bool = False
    uncounted: set[Hashable] = field(default_factory=set)
    """The loops over a long iterator, of which only the first item is taken."""


class PastPythonTracer(ExplainTracer):
    is_explaining = True

    def __init__(self, attempts: Attempts) -> None:
        super().__init__(attempts)
        self._attempts = attempts
        self.left: dict[Reason, bool] = {}
        """The steps that Python runs, and whether the time of each is unknown."""
        self.handed_over: list[Node] = []
        self.borders: list[int] = []
        """The serial numbers at which a statement with such a step begins."""
        self.scopes_in_python: set[Scope | None] = set()
        self.python_loops: dict[CodePosition, Reason] = {}
        """The loops of the IR that Python runs, each with the first step that is the reason."""
        self.assumptions: dict[Reason, None] = {}
        self.listed_bytes = 0.0
        """The bytes of the arrays that those loops append to lists."""
        self.steered_at: CodePosition | None = None
        """A Python step without which a `while` loop might never end."""
        self._first_steps: dict[int, Reason] = {}
        """By the depth of each open loop, the first Python step within it."""
        self._statements: dict[int, tuple[object, int]] = {}
        """By the depth of each open function, its line and the first serial number there."""
        self._steps_at_the_last = 0
        self._loop_keys: dict[int, Hashable] = {}

    def count_step(self, count: int = 1) -> None:
        self.note_names()
        self._note_statements()
        is_lazy = self._frames and self._frames[-1].f_code.co_flags & CO_GENERATOR
        self.steps += min(count, 1) if is_lazy else count  # a generator may end early
        if self.steps - self._steps_at_the_last > MOST_STEPS or self.steps > _MOST_STEPS_FOLLOWED:
            self._try_shorter()
            if self.steps > _MOST_STEPS_FOLLOWED:
                self.stop("its loops are too long to follow one iteration at a time")
            self._note(TOO_LONG, ())

    def _note_statements(self) -> int:
        """Notes each open function's statement. Returns the innermost one's first serial number."""
        serial = next_serial()
        frames = [*self.own_frames()][::-1]
        self._statements = {
            depth: known if known and known[0] == line else (line, serial)
            for depth, frame in enumerate(frames)
            for line, known in [((frame.f_code, frame.f_lineno), self._statements.get(depth))]
        }
        return self._statements[len(frames) - 1][1] if frames else serial

    def refuse(self, reason: str, called_at: CodePosition | None = None) -> None:
        if called_at is None:
            self._try_unrolled(reason)
        self._note(reason, (), called_at=called_at)

    def give_up(self, reason: str, operands: Any = (), *, takes_time: bool = True) -> Any:
        if "needs" in reason:  # an unrolled loop may have the needed value
            self._try_unrolled(reason)
        if reason or takes_time:
            self._note(
                reason or "it uses the result of a step that runs in Python", operands, takes_time
            )
        else:
            self._hand_over(operands)
        return self.unknown()

    def call_unknown(self, call: Call) -> Any:
        function, operands = call.function, (call.args, call.kwargs)
        if function in (np.random.default_rng, np.random.RandomState):
            self._note("it makes a random generator", ())
            return self.constant(function(0))
        self._note_statements()
        if (array := drawn(self, call)) is not None:
            self._note("it draws random numbers", made := self.traced(array))
            return made
        is_slow = not (is_quick(function) or function is np.random.seed)
        self._note(f"it calls {name_of(function)}", operands, is_slow, may_steer=is_slow)
        return self.unknown()

    def _note(
        self,
        text: str,
        operands: Any,
        is_unknown: bool = False,
        *,
        called_at: CodePosition | None = None,
        may_steer: bool = True,
    ) -> Node:
        reason = Reason(called_at or self.position(), text)
        self.left[reason] = self.left.get(reason, False) or is_unknown
        self._steps_at_the_last = self.steps
        self.borders.append(self._note_statements())
        for depth, loop in enumerate(self.open_loops):
            self._first_steps.setdefault(depth, reason)
            if loop.is_captured:
                self.hints.captured.setdefault(loop.key, True)  # even if it is short
                if may_steer and loop.is_while and "as text" not in text:
                    self.steered_at = self.steered_at or reason.called_at
        return self._hand_over(operands, reason.called_at)

    def _hand_over(self, operands: Any, called_at: CodePosition | None = None) -> Node:
        nodes = [x.lazy._foretell_term.node for x in arrays_in(operands)]
        made = node(PYTHON_STEP.name, self.checks._foretell_term.node, *nodes)
        made.called_at = called_at or self.position()
        if current_scope() in self.python_scopes and not any(x.is_a_test for x in self.regions):
            self.checks._overwrite(Term(made, (), BOOL))
            self.scopes_in_python.update(x for region in self.regions for x in region.scopes)
        else:
            self.handed_over += [x for x in nodes if x.scope in (None, self.scope)]
        return made

    def _admit_object(self, value: Any, variable: str) -> Any:
        self.watched.append(admitted := super()._admit_object(value, variable))
        for region in self.regions:
            region.watch([admitted])
        return admitted

    def undecided(self) -> Term:
        return Term(self._note(NOT_KNOWN, ()), (), BOOL)

    def changed_in_a_region(self, container: Any, parts: list[Any]) -> None:
        if type(container) not in (list, dict):
            super().changed_in_a_region(container, parts)
        owner = self._owner_of(container)
        reason = f"it changes a {type(container).__name__}"
        if owner is None and id(container) not in self.variables_of_copies:
            self._try_unrolled(f"{reason} in a loop")
        old = {*map(id, parts)}
        values = container if type(container) is list else container.values()
        new = [x for x in values if id(x) not in old]
        if owner is None:
            self._note(reason, new)
        if type(container) is list:
            self.listed_bytes += self.weight * escapes.bytes_of(new)
        escapes.forget(self, container, parts, owner)

    def _owner_of(self, attributes: Any) -> TracedObject | None:
        records = (record_of(x) for _, _, x in self._admitted.values())
        objects = (x for x in records if type(x) is TracedObject)
        return next((x for x in objects if x.attributes is attributes), None)

    def items_of(self, loop: Hashable, source: Any) -> Any:
        counted, attempts = as_counted(source), self._attempts
        self._loop_keys[len(self.open_loops)] = loop
        if loop in attempts.uncounted and (items := [*islice(source, 1)]):
            attempts.at_the_middle.add(loop)
            attempts.refusals.setdefault(
                loop, Reason(self.position(), "it goes through an iterator")
            )
            iterations = as_python(cast(Term(self._hand_over(()), (), BOOL), INT))
            return Counted(0, self.traced(Array(iterations), int), 1, lambda _: items[0])
        is_long = type(source) in (list, tuple) and len(source) > _MOST_ITEMS_FOLLOWED
        if is_long and attempts.shortens_lists:
            counted = Counted(0, len(source), 1, source.__getitem__)
            attempts.at_the_middle.add(loop)
            attempts.refusals.setdefault(
                loop, Reason(self.position(), "it goes through a long list")
            )
        elif loop not in attempts.at_the_middle or self.hints.captured.get(loop) is False:
            return source
        if counted is None or not (known := counted.known):
            return source
        self.assumptions[Reason(self.position(), "each iteration is like the middle one")] = None
        item = counted.item
        return replace(counted, item=lambda _: item(known[len(known) // 2]))

    def end_loop(self) -> None:
        loop, depth = self.open_loops[-1], len(self.open_loops) - 1
        reason = self._first_steps.get(depth)
        if loop.key in self._attempts.at_the_middle:
            reason = reason or self.findings.refusals.get(loop.key)
        if loop.is_captured and reason and self.controls:
            self.python_loops.setdefault(self.position(), reason)
            self.scopes_in_python.update(x.scope for x in self.controls[-1].payload.regions)
            self.scopes_in_python.update(x for region in self.regions for x in region.scopes)
            for outer in range(depth):
                self._first_steps.setdefault(outer, reason)
        super().end_loop()
        self._first_steps.pop(depth, None)

    def why_followed(self, loop: OpenLoop, iterations: int) -> tuple[Reason, bool]:
        reason = self._first_steps.get(len(self.open_loops) - 1)
        return (reason, True) if reason else super().why_followed(loop, iterations)

    def stop(self, reason: str, *, is_final: bool = False) -> NoReturn:
        self.leave_captured_code(Reason(self.position(), reason))
        self.left.pop(Reason(self.position(), reason), None)
        self.left[Reason(self.position(), reason + ENDS)] = True
        raise Refusal(reason)

    def leave_captured_code(self, reason: Reason) -> None:
        """The trace cannot continue, so restart it if another may get further."""
        attempts, hints = self._attempts, self.hints
        if self._may_start_again():
            if self.growing_loops:
                hints.grows_lists = False
                raise Retrace
            self._try_unrolled(reason.text, reason.called_at)
            captured = [x for x in reversed(self.open_loops) if x.is_captured]
            fresh = [x for x in captured if x.key not in attempts.at_the_middle and not x.is_while]
            for loop in [*fresh, *captured]:
                attempts.refusals.setdefault(loop.key, reason)
                if loop in fresh:
                    attempts.at_the_middle.add(loop.key)
                    raise Retrace
                if hints.switch(loop.key, was_captured=True):
                    raise Retrace
        if self.regions or self.is_outdated:
            hints.rewrites = False
            raise Retrace

    def start_again(self) -> None:
        """Counts a restart. After too much tracing, control flow is no longer rewritten."""
        self.findings.steps += _STEPS_TO_START
        self.hints.rewrites &= self.findings.steps < 2 * _MOST_STEPS_IN_ALL_TRACES

    def _may_start_again(self) -> bool:
        may_start = self.findings.steps < _MOST_STEPS_IN_ALL_TRACES
        if may_start and self.is_outdated:
            raise Retrace
        return may_start

    def _try_unrolled(self, text: str, called_at: CodePosition | None = None) -> None:
        """Restarts with a loop unrolled, as a call would, if that may make one plan of the loop."""
        keys = [
            x.key
            for depth, x in enumerate(self.open_loops)
            if x.is_captured and depth not in self._first_steps
            if prod(y.iterations for y in self.open_loops[depth:]) * (self.steps - x.steps_before)
            <= MOST_STEPS
        ]
        keys[:0] = self.ended_loops * (text == NEEDS_A_VALUE)
        keys = [x for x in keys if x not in self._attempts.unrolled]
        if keys and self._may_start_again():
            self._attempts.unrolled.add(keys[-1])
            self.findings.refusals.setdefault(keys[-1], Reason(called_at or self.position(), text))
            self.hints.captured[keys[-1]] = False
            raise Retrace

    def _try_shorter(self) -> None:
        attempts = self._attempts
        if not self._may_start_again():
            return
        for loop in self.open_loops:
            is_open = loop.key is not None and self.hints.may_try(loop.key, captured=True)
            if is_open and not loop.is_captured:
                self.hints.captured[loop.key] = True
                raise Retrace
        if not attempts.shortens_lists and any(x.key is None for x in self.open_loops):
            attempts.shortens_lists = True
            raise Retrace
        depths = [at for at, x in enumerate(self.open_loops) if x.key is None]
        long = {
            self._loop_keys[x]
            for x in depths
            if self._iterations.get(x + 1, 0) > _MOST_ITEMS_FOLLOWED
        }
        if long - attempts.uncounted:
            attempts.uncounted |= long
            raise Retrace
        if not self.hints.passes_over_try and any(x.text == HANDLES for x in self.left):
            self.hints.passes_over_try = True
            raise Retrace
