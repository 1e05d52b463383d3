"""A trace for `explain` that accepts placeholders, and notes names and how each loop runs."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from traceback import walk_stack, walk_tb
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from foretell.frontends.arrays.array import Array
from foretell.frontends.arrays.graph import Graph
from foretell.frontends.arrays.nodes import PARAMETER, Node, opened
from foretell.frontends.arrays.positions import CodePosition
from foretell.frontends.python.hints import TraceHints
from foretell.frontends.python.source.control_flow import HOOKS, RESULT
from foretell.frontends.python.stand_ins import StandIn, TracedArray, TracedObject, record_of
from foretell.frontends.python.steps.calls import is_installed
from foretell.frontends.python.trace import OpenLoop, default_kind
from foretell.frontends.python.tracer import Tracer
from foretell.support.lazy import sp

_SHORT = 32

Stack = Iterable[tuple[FrameType, int]]


class Reason(NamedTuple):
    called_at: CodePosition
    text: str


class FollowedLoop(NamedTuple):
    """A loop that was traced one iteration at a time."""

    called_at: CodePosition
    runs: float
    iterations: int
    why: Reason
    is_pythons: bool


@dataclass
class Findings:
    """What the traces of one function have shown, besides their hints."""

    start: CodePosition
    asked_at: CodePosition
    """The call of `explain`."""
    hints: TraceHints = field(default_factory=TraceHints)
    refusals: dict[Hashable, Reason] = field(default_factory=dict)
    """By loop, the first reason why it could not be captured."""
    steps: int = 0


class ExplainTracer(Tracer):
    def __init__(self, findings: Findings) -> None:
        super().__init__(None, findings.hints, is_whole_function=True)
        self.findings = findings
        self.followed: list[FollowedLoop] = []
        self.placeholders: set[Node] = set()
        self.has_lazy_arguments = False
        self._iterations: dict[int, int] = {}
        """By depth, the iterations of the open loops so far."""
        self._frames: list[FrameType] = []
        """The frames that were open at the last step. An ended frame keeps its variables."""
        self._names: dict[Node, tuple[int, str]] = {}
        """For each node, the depth and variable of the outermost function that held it."""

    @property
    def names(self) -> dict[Node, str]:
        self.note_names()
        return {node: name for node, (_, name) in self._names.items()}

    def release(self) -> None:
        self.findings.steps += self.steps
        super().release()

    def count_step(self, count: int = 1) -> None:
        self.note_names()
        super().count_step(count)

    def note_names(self) -> None:
        earlier, self._frames = self._frames, [*self.own_frames()][::-1]
        ended = [x for x in enumerate(earlier) if x[1] not in self._frames]
        for depth, frame in [*enumerate(self._frames), *ended]:
            for variable, value in frame.f_locals.items():
                name = "result" if variable == RESULT else variable.removeprefix(f"{HOOKS}_")
                if type(record := record_of(value)) is TracedObject:
                    for attribute, held in record.attributes.items():
                        self._note_name(held, depth, f"{name}.{attribute}")
                elif name != "item" or name == variable:  # the user's loop variable follows
                    self._note_name(value, depth, name)

    def _note_name(self, value: Any, depth: int, name: str) -> None:
        if type(record := record_of(value)) is TracedArray:
            node = record.lazy._term.node
            if record.variable in self.labels:
                depth, name = -1, self.labels[record.variable]
            if depth < self._names.get(node, (sys.maxsize,))[0]:
                self._names[node] = depth, name

    def own_frames(self, stack: Stack | None = None) -> Iterator[FrameType]:
        """The frames of the user's own code, innermost first."""
        for frame, _ in walk_stack(sys._getframe()) if stack is None else stack:
            if frame.f_code is Tracer.run.__code__:
                return
            is_own = is_installed(self.findings.start[0]) or not is_installed(frame.f_code)
            if is_own and frame.f_builtins is not vars(builtins):
                yield frame

    def position(self) -> CodePosition:
        """The innermost position in the user's own code, or else where the function begins."""
        frame = next(self.own_frames(), None)
        return (frame.f_code, frame.f_lasti) if frame else self.findings.start

    def position_of(self, error: BaseException) -> CodePosition:
        frame = next(self.own_frames(reversed([*walk_tb(error.__traceback__)])), None)
        return (frame.f_code, frame.f_lasti) if frame else self.findings.start

    def place(self, graph: Graph) -> None:
        """Gives each node that was made outside the function the position of its operand."""
        for made in graph.order:
            if made.called_at == self.findings.asked_at:
                made.called_at = (
                    next((x.called_at for x in made.inputs[:1]), None) or self.findings.start
                )

    def should_retrace(self, failure: BaseException) -> bool:
        before = dict(self.hints.captured), self.hints.captures_any
        may_try = super().should_retrace(failure)
        changed = [x for x, how in self.hints.captured.items() if how != before[0].get(x)]
        for key in changed + [None] * (before[1] != self.hints.captures_any):
            self.findings.refusals.setdefault(key, Reason(self.position_of(failure), str(failure)))
        return may_try

    def count_iteration(self) -> None:
        depth = len(self.open_loops)
        self._iterations[depth] = self._iterations.get(depth, 0) + 1

    def end_loop(self) -> None:
        self.note_names()
        loop, iterations = self.open_loops[-1], self._iterations.pop(len(self.open_loops), 0)
        if not loop.is_captured:
            why, is_pythons = self.why_followed(loop, iterations)
            self.followed.append(
                FollowedLoop(self.position(), self.weight, iterations, why, is_pythons)
            )
        super().end_loop()

    def why_followed(self, loop: OpenLoop, iterations: int) -> tuple[Reason, bool]:
        """Why a loop was not captured, and whether Python runs it."""
        refusals = self.findings.refusals
        if loop.key is None:
            text = "its items are Python objects" if iterations > 1 else "it does not repeat"
        elif refusal := refusals.get(loop.key) or refusals.get(None):
            return refusal, False
        else:
            text = (
                "it is short, and its iterations may be fused"
                if iterations <= _SHORT
                else "it computes only constants"
            )
        return Reason(self.position(), text), False

    def _lazy_array(self, value: Array, variable: str) -> StandIn:
        """Admits a placeholder as a NumPy or SciPy array whose elements nothing reads."""
        term = value._foretell_term
        if (
            term.node.op == PARAMETER
            and term.shape
            and (like := _without_elements(value)) is not None
        ):
            node = self._parameter(variable, term.node.payload.info)
            node.typed, node.is_converted = term.node.typed, term.node.is_converted
            with opened(self.scope):
                lazy = Array(term._replace(node=node))
            record = self.arrays[node] = TracedArray(lazy, default_kind(term), variable, like)
            record.pattern, self.first_terms[record] = record if term.sparse else None, lazy._term
            self.placeholders.add(node)
            return self._stand_ins.setdefault(id(lazy), StandIn(self, record))
        self.has_lazy_arguments = True
        return super()._lazy_array(value, variable)


def _without_elements(placeholder: Array) -> Any:
    """A like array that takes no memory, or None if the shape is too large for NumPy."""
    if placeholder._term.sparse:
        return sp.csr_array((1, 1), dtype=placeholder.dtype)
    with suppress(ValueError):
        return np.broadcast_to(np.zeros((), placeholder.dtype), placeholder.shape)
    return None
