"""What the front end tells a report about a jitted function's call, apart from its plan."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from foretell.ir.spans import Span


class PythonStep(NamedTuple):
    span: Span
    reason: str
    is_unknown: bool = False
    """Whether the step's time and memory are unknown."""


class UncapturedLoop(NamedTuple):
    span: Span
    is_pythons: bool
    """Whether Python runs the loop. Otherwise it is unrolled into a plan."""
    reason: str
    cause: Span | None = None
    """The source position of the reason."""
    runs: float = 0.0
    iterations: float = 0.0
    """The total over all runs. Like `runs`, it is 0 for a loop in the plan, which the forecast
    counts."""


class JitCall(NamedTuple):
    calls: int = 1
    """The number of calls that the plan is made for."""
    is_native: bool = False
    """Whether the whole call is one native function."""
    lent: Collection[str] = ()
    copied: Sequence[str] = ()
    """The arguments that the function changes are either `lent`, and updated in place, or
    `copied`."""
    traced_steps: int = 0
    python_steps: Sequence[PythonStep] = ()
    in_numpy: Collection[Span] = ()
    """The steps of the parts that are left to NumPy."""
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
