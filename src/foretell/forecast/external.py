"""The forecast of a program that another engine runs, such as a Python script on NumPy.

There is no plan of ours behind it, only the operations that were seen. These records are plain
data, as they come from another process.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import NamedTuple


class Place(NamedTuple):
    file: str
    line: int
    """The first line of a statement. 0 if the program has no lines, like a stored model."""


class Note(NamedTuple):
    place: Place | None
    text: str


class Advice(NamedTuple):
    place: Place | None
    kind: str
    text: str
    seconds_saved: float = 0.0
    bytes_saved: float = 0.0


class Basis(Enum):
    """Where a time comes from."""

    MODELLED = "modelled"
    """The cost model estimated it."""
    TIMED = "timed"
    """The operation really ran, though perhaps for only some iterations of a loop."""
    EXTRAPOLATED = "extrapolated"
    """The operation was timed on smaller operands."""
    COMPILED = "compiled"
    """The time is the forecast of a function under `jit`."""


class Result(NamedTuple):
    shape: tuple[int, ...] | None
    dtype: str
    """For a value with no shape or no single dtype, the name of its class."""
    bytes: float


class Operation(NamedTuple):
    """All the runs of one operation at one place."""

    name: str
    """Such as `np.add` or `PCA.fit`. `python` is whatever else really ran on its line."""
    place: Place
    scope: tuple[str, ...]
    """The functions or modules around it, outermost first."""
    runs: float
    seconds: float | None
    """The time of all its runs. None if it cannot be estimated."""
    basis: Basis
    results: tuple[Result, ...] = ()
    """The results of its largest run, without views."""
    scratch_bytes: float = 0.0
    inputs: tuple[int, ...] = ()
    """The positions of the earlier operations whose results it reads."""
    flops: float = 0.0
    traffic: float = 0.0
    """Bytes read and written. Like `flops`, it is a total over all runs, and 0 if unknown."""
    is_on_gpu: bool = False


class LineCount(NamedTuple):
    code: str
    runs: float
    at_most: bool = False
    """Whether the line is in a loop that may end before its limit."""
    per_iteration: bool = False
    """Whether the line is in a loop of unknown length, of which one iteration is counted."""


class LiveArray(NamedTuple):
    """An array that is held at the peak, or several that one line has made."""

    name: str | None
    """None for a temporary."""
    shape: tuple[int, ...] | None
    dtype: str
    bytes: float
    """The total size of all `copies`."""
    place: Place | None
    """Where the array was created."""
    copies: int = 1


class Peak(NamedTuple):
    bytes: float
    """The resident size of the whole process."""
    high: float
    """The upper end of the range in which the peak is expected."""
    place: Place | None
    arrays: Sequence[LiveArray]
    """The largest first."""
    shares: Sequence[tuple[str, float]] = ()
    """The peak's bytes broken down by purpose, if known, as for the training of a network."""


class OnGpu(NamedTuple):
    """The part of a program that a GPU would run. Its times follow from the GPU's
    specifications."""

    peak: Peak
    seconds: float
    """The time of its kernels and transfers, in the dtypes that the program uses."""
    seconds_in_float32: float
    seconds_in_16_bits: float
    moved_bytes: float


class Stop(NamedTuple):
    """Why a program could not be followed, or did not run, to its end."""

    place: Place | None
    reason: str
    is_scripts_error: bool = False
    traceback: str = ""
    """The traceback of the script's error, as Python would print it."""


class MeasuredLine(NamedTuple):
    code: str
    calls: int
    seconds: float
    """Without the time of the user's own functions that it calls."""
    peak_bytes: float
    """The largest resident size of the process while the line ran."""


class Measured(NamedTuple):
    seconds: float
    peak_bytes: float
    lines: Mapping[Place, MeasuredLine]
    iterations: Mapping[Place, float] = {}
    """For each loop, the average number of iterations."""
    failure: Stop | None = None
    operation_seconds: Sequence[float] = ()
    """One for each operation, where the program has no lines."""


class ExternalForecast(NamedTuple):
    title: str
    """What is forecast, such as `python simulate.py --grid 2000`."""
    main: str
    """The file whose lines are known by their number alone."""
    seconds: float | None
    """The time of the whole process. None if something is unknown, or there is a `stop`."""
    seconds_low: float | None
    seconds_high: float | None
    peak: Peak
    """If there is a `stop`, the peak of the part before it."""
    startup_seconds: float
    startup_bytes: float
    """The start-up time and memory are those of the interpreter and its imports."""
    operations: Sequence[Operation]
    """In the order of their first runs."""
    lines: Mapping[Place, LineCount]
    line_peaks: Mapping[Place, float] = {}
    """The largest resident size of the process while a line runs, where that is known."""
    memory_curve: Sequence[tuple[float, float]] = ()
    """Seconds since the start, and resident bytes."""
    assumptions: Sequence[Note] = ()
    unknowns: Sequence[Note] = ()
    advice: Sequence[Advice] = ()
    stop: Stop | None = None
    is_call: bool = False
    """The forecast is for one call from Python, and not for a whole process."""
    measured: Measured | None = None
    gpu: OnGpu | None = None
