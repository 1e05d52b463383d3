"""An observer that measures a run: each operation's time and result, and each loop's iterations."""

from __future__ import annotations

import math
from collections.abc import Sequence
from threading import Lock, local
from time import perf_counter
from typing import NamedTuple

from foretell.ir.blocks import Block
from foretell.ir.spans import Span
from foretell.ops.values import Dense, Value, describe, is_array, is_dense, is_elsewhere, is_sparse
from foretell.runtime.instructions import Instruction
from foretell.support.lazy import np
from foretell.support.recursion import StackLocal

_MOST_ELEMENTS_COUNTED = 2**15


class Share(NamedTuple):
    """The part of a library function's step that ran for one of the user's calls."""

    runs: int = 0
    """For a loop, its iterations."""
    seconds: float = 0.0


class OperationProfile:
    """`shape`, `nnz` and `bytes` are those of its largest result."""

    def __init__(self, instruction: Instruction) -> None:
        self.instruction = instruction
        self.calls = 0
        self.seconds = 0.0
        self.shape: tuple[int, ...] | None = None
        self.dtype = ""
        """Empty unless the result is an array."""
        self.nnz: int | None = None
        self.nnz_sampled = False
        self.bytes = 0
        self.gpu_seconds = 0.0
        """Measured between two events on the device."""
        self.fused_spans: set[Span] = set()
        """For a kernel: the source positions that it covered, in any of its versions."""
        self.by_caller: dict[Span, Share] = {}

    @property
    def rows_and_cols(self) -> tuple[int, int]:
        """For an array, its first axis and the rest."""
        rows, *others = self.shape or (1,)
        return rows, math.prod(others)

    def note(self, result: Value) -> None:
        shape = getattr(result, "shape", None)
        if shape is None or (self.shape is not None and math.prod(shape) <= math.prod(self.shape)):
            return
        self.shape = tuple(map(int, shape))
        if is_array(result) or is_elsewhere(result):
            self.dtype = describe(result).dtype
        if is_sparse(result):
            self.nnz, self.nnz_sampled = int(result.nnz), False
            self.bytes = result.data.nbytes + result.indices.nbytes + result.indptr.nbytes
            return
        self.bytes = round(result.info.bytes) if is_elsewhere(result) else result.nbytes
        if is_dense(result):
            self.nnz = round(sampled_density(result) * result.size)
            self.nnz_sampled = result.size >= 2 * _MOST_ELEMENTS_COUNTED


class BlockProfile:
    def __init__(self, block: Block) -> None:
        self.block = block
        self.runs = 0
        self.natively = False
        self.count = 0
        """A loop's iterations, or how often a condition was true."""
        self.own_seconds = 0.0
        """The time outside the instructions and blocks within it. For a native loop, nearly all."""
        self.by_caller: dict[Span, Share] = {}


class Saving(NamedTuple):
    times: int = 0
    seconds: float = 0.0
    """The time that the reused work took when it was first done."""


class _Timers(StackLocal):
    def __init__(self) -> None:
        super().__init__()
        self.starts: list[float] = []
        self.nested = [0.0]
        self.caller: Span | None = None


class _DeviceClock(local):
    """Where the GPU's engine leaves an instruction's time, while a profiler waits for that."""

    is_on = False
    seconds = 0.0
    held = 0

    def add(self, seconds: float, held: int) -> None:
        self.seconds += seconds
        self.held = held


device_clock = _DeviceClock()


class Profiler:
    """Times are busy times, so those of a parfor's workers add up to more than the wall time."""

    watches_native_loops = False

    def __init__(self) -> None:
        self.operations: dict[tuple[Span, str], OperationProfile] = {}
        self.blocks: dict[tuple[Span, type], BlockProfile] = {}
        self.gpu_peak_bytes = 0
        """The most GPU memory that matrices took between instructions."""
        self.savings: dict[tuple[Span, str], Saving] = {}
        """By place, and by what was reused there: a "result", a "call" or "parts"."""
        self._kernels: dict[tuple[Span, str], object] = {}
        self._latest_caller: Span | None = None
        self._timers = _Timers()
        self._lock = Lock()

    @property
    def gpu_seconds(self) -> float:
        return sum(x.gpu_seconds for x in self.operations.values())

    def before(self, instruction: Instruction, operands: Sequence[Value]) -> None:
        device_clock.is_on = True
        self._start()

    def after(self, instruction: Instruction, results: Sequence[Value]) -> None:
        seconds = self._stop()
        on_gpu, held = device_clock.seconds, device_clock.held
        device_clock.is_on, device_clock.seconds, device_clock.held = False, 0.0, 0
        key = instruction.origin.span, instruction.opcode
        with self._lock:
            profile = self.operations.get(key)
            if profile is None:
                profile = self.operations[key] = OperationProfile(instruction)
            if instruction.fusion and self._kernels.get(key) is not instruction.fusion:
                self._kernels[key] = instruction.fusion
                profile.fused_spans.update(x.span for x in instruction.fusion.operator_origins)
            profile.calls += 1
            profile.seconds += seconds
            self._share(profile.by_caller, key[0], 1, seconds)
            profile.gpu_seconds += on_gpu
            self.gpu_peak_bytes = max(self.gpu_peak_bytes, held)
            for result in results:
                profile.note(result)

    def calling(self, call: Span) -> None:
        if (own := call.outside_library) is not None:
            self._timers.caller = self._latest_caller = own

    def entering(self, block: Block) -> None:
        self._start()

    def leaving(self, block: Block, count: int, natively: bool) -> None:
        seconds = self._stop()
        key = block.span, type(block)
        with self._lock:
            profile = self.blocks.get(key)
            if profile is None:
                profile = self.blocks[key] = BlockProfile(block)
            profile.runs += 1
            profile.natively |= natively
            profile.count += count
            profile.own_seconds += seconds
            self._share(profile.by_caller, block.span, count, seconds)

    def reused(self, span: Span, kind: str, seconds: float) -> None:
        with self._lock:
            before = self.savings.get((span, kind), Saving())
            self.savings[span, kind] = Saving(before.times + 1, before.seconds + seconds)

    def _share(self, shares: dict[Span, Share], span: Span, count: int, seconds: float) -> None:
        """Charges a library's step to its caller. A parfor's workers use the latest caller."""
        if span.source.in_library and (caller := self._timers.caller or self._latest_caller):
            before = shares.get(caller, Share())
            shares[caller] = Share(before.runs + count, before.seconds + seconds)

    def _start(self) -> None:
        timers = self._timers
        timers.nested.append(0.0)
        timers.starts.append(perf_counter())

    def _stop(self) -> float:
        """The time since the matching start, less that of what ran inside."""
        timers = self._timers
        elapsed = perf_counter() - timers.starts.pop()
        inside = timers.nested.pop()
        timers.nested[-1] += elapsed
        return elapsed - inside


def sampled_density(matrix: Dense) -> float:
    # An odd stride, so that a sample does not keep to the same columns.
    elements = matrix.reshape(-1) if matrix.flags.c_contiguous else matrix.flat  # no copy
    sample = elements[:: matrix.size // _MOST_ELEMENTS_COUNTED | 1]
    return int(np.count_nonzero(sample)) / max(1, sample.size)
