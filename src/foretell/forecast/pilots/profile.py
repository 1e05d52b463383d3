"""What was measured in one run. These records are plain data, as they come from another process
or from a file."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from foretell.cost.machine import Startup
from foretell.forecast.external import Place


class Work(NamedTuple):
    """What one source line did, in all its runs."""

    calls: float = 0.0
    """The calls of its operations. For a native loop, the iterations."""
    seconds: float = 0.0
    elements: float = 0.0
    """The elements that its operations read and wrote."""
    held_bytes: float = 0.0
    """The largest total size of the live values after one of its operations."""
    is_native: bool = False
    """Whether the line is forecast to run in a native loop."""

    @property
    def elements_of_a_call(self) -> float:
        return self.elements / self.calls

    def plus(self, other: Work) -> Work:
        calls, seconds, elements = (a + b for a, b in zip(self[:3], other[:3], strict=True))
        held = max(self.held_bytes, other.held_bytes)
        return Work(calls, seconds, elements, held, self.is_native or other.is_native)


class Count(NamedTuple):
    """How often a loop or a branch ran."""

    runs: float
    total: float
    """The iterations, or how often the condition held."""

    @property
    def mean(self) -> float:
        return self.total / self.runs


class Shape(NamedTuple):
    """The shape of the largest result of an operation whose size depends on the data."""

    operator: str
    rows: float
    cols: float
    sparsity: float | None
    operand_rows: float
    """The rows of its tallest operand."""


class Profile(NamedTuple):
    size: float
    """The run's size as a share of the full job's."""
    iterations: Mapping[Place, Count] = {}
    taken: Mapping[Place, Count] = {}
    shapes: Mapping[Place, Shape] = {}
    lines: Mapping[Place, Work] = {}
    """In the order of their first runs."""
    native_loops: Mapping[Place, int] = {}
    """The last line of each native loop, by its first. All its work counts at the first."""
    startup: Startup | None = None
    """The cost of starting, loading libraries, planning and compiling. None if it was not measured
    separately."""
    peak_bytes: float = 0.0
    """The peak of a process that made only this run."""
    seconds: float = 0.0
    """The time of the whole run."""
    has_every_line: bool = True
    """False if the program may have gained lines since the run."""
    has_compiled: bool = False


class PilotRun(NamedTuple):
    label: str
    size: float
    """The run's size as a share of the job's."""
    seconds: float
    peak_bytes: float
