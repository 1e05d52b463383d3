"""What a call of a jitted function does beside its plan, as its front end tells a report."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from foretell.ir.spans import Span


class PythonStep(NamedTuple):
    span: Span
    reason: str
    is_unknown: bool = False
    """Its time and memory cannot be told."""


class UncapturedLoop(NamedTuple):
    span: Span
    is_pythons: bool
    """Or else it is unrolled into a plan."""
    reason: str
    cause: Span | None = None
    """Where that reason lies."""
    runs: float = 0.0
    iterations: float = 0.0
    """In all runs. These two are 0 for a loop of the plan, which the forecast counts."""


class JitCall(NamedTuple):
    calls: int = 1
    """How many the plan is made for."""
    is_native: bool = False
    """All of it is one native function."""
    lent: Collection[str] = ()
    copied: Sequence[str] = ()
    """Of the arguments that it changes: those that it updates where they lie, and the others."""
    traced_steps: int = 0
    python_steps: Sequence[PythonStep] = ()
    in_numpy: Collection[Span] = ()
    """The steps of the parts that are no plans."""
    why_no_plan: str = ""
    """The reason, if NumPy runs the whole function."""
    loops: Sequence[UncapturedLoop] = ()
    assumptions: Sequence[tuple[Span, str]] = ()
    listed_bytes: float = 0.0
    """The bytes of the arrays that Python gathers in lists."""

    @property
    def is_all_in_numpy(self) -> bool:
        return bool(self.why_no_plan)

    def leaves_to_numpy(self, span: Span) -> bool:
        return self.is_all_in_numpy or span in self.in_numpy
