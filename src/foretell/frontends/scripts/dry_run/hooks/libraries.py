"""Calls from the user's code into libraries. A call really runs unless an operand is fake, or the
call proves too large or too slow."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from time import perf_counter
from types import FrameType
from typing import Any

import numpy as np

from foretell.frontends.scripts.dry_run.hooks import hdf5
from foretell.frontends.scripts.dry_run.hooks.real_results import RealResults
from foretell.frontends.scripts.dry_run.operations.files import READERS
from foretell.frontends.scripts.dry_run.operations.outcomes import frozen, holds_fakes
from foretell.frontends.scripts.dry_run.operations.simulator import Simulator
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.sampling.sample_inputs import Source, table_for
from foretell.frontends.scripts.dry_run.sampling.size_sweep import SamplingError
from foretell.frontends.scripts.dry_run.values.calls import Call, leaves
from foretell.frontends.scripts.dry_run.values.fake_arrays import FAKE_TYPES, FakeArray
from foretell.frontends.scripts.dry_run.values.objects import shape_of

_DRAWING = ("matplotlib", "mpl_toolkits", "pylab", "seaborn", "plotly")
_LARGEST_BLOCK_OF_A_LIBRARY = 2**27
_LEAST_SECONDS = 0.3
_SHARE_OF_THE_SPARE_TIME = 0.35
_SHORTEST_LENGTH_TO_SHRINK = 200
_SECONDS_TO_FILL_MEMORY = 3e-3
_HOOKS_BEFORE_ORIGINAL = 5000


class _TooLargeError(BaseException):
    """Interrupts a library call. As a `BaseException`, it bypasses the library's own handlers."""


class _Running:
    def __init__(self, run: Run, call: Call, loops: int, *, may_run_long: bool) -> None:
        self.call, self.loops, self.may_run_long = call, loops, may_run_long
        self.start, self.totals = perf_counter(), run.ledger.totals()
        self.hooks, self.irregular_steps = run.ledger.hooks_run, run.ledger.irregular_steps


class Libraries:
    def __init__(self, run: Run, simulator: Simulator, loops: Sequence[Any]) -> None:
        self._run, self._simulator, self._loops = run, simulator, loops
        self._running: list[_Running] = []
        self._too_large: dict[tuple[int, str], float] = {}
        """For each statement and call, the weight of the lightest operands that have proved too
        large."""
        self.noted = RealResults(run, simulator).noted

    def call(self, package: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        run, call = self._run, Call(function, args, kwargs)
        run.ledger.pause()
        run.ledger.discount(run.ledger.call_seconds)
        try:
            call = run.tensors.for_numpy(call, package) if run.tensors else call
            is_simulated = self._must_simulate(call)
        finally:
            run.ledger.resume()
        if not is_simulated:
            return self._run_really(call, package, may_run_long=package in _DRAWING)
        if package == "h5py":
            return hdf5.written(run, call)
        if package in _DRAWING:
            return self._drawn(call)
        try:
            return self._simulator.apply(call)
        except SamplingError as error:
            if self._has_fakes(call):
                run.stop(str(error))
        return self._run_really(call, package, may_run_long=True)

    def _has_fakes(self, call: Call) -> bool:
        shadows, shadow_of = self._run.shadows, self._simulator.shadow_of
        for value in (getattr(call.function, "__self__", call.function), *call.leaves()):
            if type(value) in FAKE_TYPES or (shadows and shadow_of(value) is not value):
                return True
            if type(value) in (list, tuple) and holds_fakes(value):
                return True
        return False

    def _must_simulate(self, call: Call) -> bool:
        run = self._run
        if self._has_fakes(call):
            return True
        if paths := [
            x for x in (*call.args, *call.kwargs.values()) if isinstance(x, str | os.PathLike)
        ]:
            if call.function in READERS:
                with run.bookkeeping():
                    return self._simulator.outcomes.files.outcome(call) is not None
            partly_written = self._simulator.outcomes.files.partly_written
            is_reading = any(x in call.name.lower() for x in ("read", "load"))
            if is_reading and partly_written and partly_written & {*map(os.path.abspath, paths)}:
                run.stop(
                    "it reads back a file that it wrote, which the dry run did not write in full"
                )
            if any(table_for(call, x) for x in paths):
                return True
        if run.job.sampled_lines and run.place in run.job.sampled_lines and _can_shrink(call):
            return True
        lightest = self._too_large.get((run.ledger.current, call.name)) if self._too_large else None
        return lightest is not None and _weight(call) >= lightest

    def _run_really(self, call: Call, package: str, *, may_run_long: bool) -> Any:
        run, ledger, allocations = self._run, self._run.ledger, self._run.allocations
        ledger.pause()
        outer_limit, ran_original, statement = (
            allocations.largest,
            run.hooks.runs_original,
            ledger.current,
        )
        self._running.append(
            running := _Running(run, call, len(self._loops), may_run_long=may_run_long)
        )
        largest = run.largest_real if package == "numpy" else _LARGEST_BLOCK_OF_A_LIBRARY
        allocations.limit(None if may_run_long else largest)
        ledger.resume()
        try:
            result = self._with_files_redirected(call)
        except (MemoryError, _TooLargeError) as error:
            if may_run_long or (isinstance(error, _TooLargeError) and error.args[0] is not running):
                raise
        else:
            if perf_counter() - running.start > _SECONDS_TO_FILL_MEMORY:
                run.look_at_memory(after=call.name)
            return self.noted(result)
        finally:
            ledger.pause()
            ledger.seconds[statement] -= allocations.blocks * allocations.seconds_for_a_block
            self._running.pop()
            allocations.limit(outer_limit)
            run.hooks.runs_original = ran_original
            ledger.resume()
        with run.bookkeeping():
            ledger.add(-ledger.added_since(running.totals))
            self._too_large[statement, call.name] = _weight(call)
        try:
            return self._simulator.apply(call)
        except SamplingError as error:
            if run.bytes_to_spare() < 0 or not self._is_slow(running):
                run.stop(str(error))
        del self._too_large[statement, call.name]
        return self._run_really(call, package, may_run_long=True)

    def _with_files_redirected(self, call: Call) -> Any:
        """Runs the call, and retries a failed one with paths into the overlay. A library written in
        C bypasses Python's file functions, so the kernel refuses its writes."""
        try:
            return call.run()
        except (OSError, RuntimeError) as error:
            if (redirected := self._run.writes.redirected(call.args, dict(call.kwargs))) is None:
                raise
            if isinstance(error, FileNotFoundError):
                with suppress(FileNotFoundError):
                    return Call(call.function, *redirected).run()
                raise  # this error has the path as the script wrote it
        return Call(call.function, *redirected).run()

    def _drawn(self, call: Call) -> Any:
        """Runs a plotting call on small arrays, and only once, because each call adds to the
        figure."""
        run, simulator = self._run, self._simulator
        with run.bookkeeping(), run.unhooked():
            run.ledger.irregular_steps += 1
            fakes = call.mapped(simulator.shadow_of)
            if any(type(x) is FakeArray and x.nbytes > run.largest_real for x in fakes.leaves()):
                run.assume(
                    "drawn",
                    "plotting a large array takes no more time or memory than plotting a small one",
                )
            small = simulator.outcomes.sampler.small(frozen(fakes))
        return small.run()

    def _is_slow(self, running: _Running) -> bool:
        return perf_counter() - running.start > _LEAST_SECONDS

    def check(self, frame: FrameType | None) -> None:
        """Interrupts the running call if it is too slow or too large. The timer calls this method,
        with the frame that it has stopped."""
        if not self._running or self._run.ledger.is_paused or not _may_raise_in(frame):
            return
        run, outermost, innermost = self._run, self._running[0], self._running[-1]
        is_regular = run.ledger.irregular_steps == innermost.irregular_steps
        calls_back_often = run.ledger.hooks_run - innermost.hooks > _HOOKS_BEFORE_ORIGINAL
        if is_regular and calls_back_often and len(self._loops) == innermost.loops:
            run.hooks.runs_original = True
        most = max(_LEAST_SECONDS, run.seconds_to_spare() * _SHARE_OF_THE_SPARE_TIME)
        is_over = perf_counter() - outermost.start > most or run.bytes_to_spare() < 0
        if is_over and not outermost.may_run_long:
            outermost.may_run_long = True
            if _can_shrink(outermost.call):
                raise _TooLargeError(outermost)


def _may_raise_in(frame: FrameType | None) -> bool:
    """Whether an exception may be raised in the frame. In foretell's own code, NumPy's allocator
    could not pass the exception on, and an import would be left half done."""
    if frame is None or str(frame.f_globals.get("__name__")).startswith("foretell."):
        return False
    while frame is not None and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is None


def _can_shrink(call: Call) -> bool:
    return (
        max(Source(call.with_receiver_as_operand()).lengths, default=0)
        >= _SHORTEST_LENGTH_TO_SHRINK
    )


def _weight(call: Call) -> float:
    """Returns a rough measure of the size of the call's operands."""
    weight = 1.0
    for value in leaves((getattr(call.function, "__self__", None), call.args, call.kwargs)):
        lengths = [value] if type(value) is int else shape_of(value) or ()
        weight *= float(np.prod([max(abs(x), 1) for x in lengths], dtype=float)) ** 0.25
    return weight
