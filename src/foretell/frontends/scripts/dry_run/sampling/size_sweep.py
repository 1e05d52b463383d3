"""Runs a call on ever larger sample inputs, for as long as that is cheap and informative."""

from __future__ import annotations

import math
import re

import numpy as np

from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.sampling.fitting import Fit, Probe
from foretell.frontends.scripts.dry_run.sampling.points import Point, measured
from foretell.frontends.scripts.dry_run.sampling.sample_inputs import Factory, SampleInputs, Source
from foretell.frontends.scripts.dry_run.sampling.sizing import Groups, Sizes
from foretell.frontends.scripts.dry_run.values.calls import Call, CallError, class_module

LEAST_BYTES, MOST_BYTES = 25e6, 200e6
"""The bytes that one point may take, when memory is short and when it is not."""
_STEPS = (4.0, 2.0, 1.5)
_ELEMENTS_THAT_SHOW_GROWTH = 30_000
_ELEMENTS_BEYOND_A_BLOCK = 250_000
"""Some functions work in blocks, so that their scratch space stops growing."""
_LEAST_SECONDS, _SECONDS_OF_A_QUICK_POINT = 0.02, 0.05
_SECONDS_FOR_A_POINT = 3e-3
_SHARE_OF_THE_SPARE_TIME, _SHARE_FOR_A_MAIN_CALL = 0.12, 0.3
_LEAST_RATIO_OF_A_PROBE = 3
_MOST_FAILED_ELEMENTS = 2**23
_SECONDS_THAT_SHOW_A_LINE, _BYTES_BEYOND_THE_CACHE = 0.04, 40e6
_EXPONENTS = (
    (r"scipy\.linalg.*(triangular|banded|_solve|norm|toeplitz|circulant|hankel|diag|kron)", 1.0),
    (r"scipy\.linalg", 1.5),
    (r"numpy.*(linalg|einsum|convolve|correlate|cov|corrcoef|dot|matmul|inner)", None),
    (r"numpy|pandas|scipy\.(fft|ndimage|special|stats|sparse\._)", 1.0),
)
"""The exponent of a function's time in the amount of data, by the first pattern that matches its
name. Sample inputs would mislead: LAPACK gains speed as matrices grow, and other code loses speed
beyond the cache."""


class SamplingError(Exception):
    """The call fails on smaller operands."""


class SizeSweep:
    def __init__(self, run: Run, sample_inputs: SampleInputs, source: Source) -> None:
        self._run, self._sample_inputs, self._source = run, sample_inputs, source
        self._groups = Groups(source.lengths)
        self._points: dict[Sizes, Point] = {}
        self._error: Exception | None = None
        name = _full_name(source.call)
        self._exponent = next((x for pattern, x in _EXPONENTS if re.match(pattern, name)), None)
        self._building = 0.0
        """The seconds that building the operands of the last point took."""

    def fit(self) -> Fit:
        sizes = self._highest()
        shrunk = [at for at, full in enumerate(self._groups.full) if sizes[at] < full]
        probes = [self._probe(sizes, group) for group in shrunk]
        return Fit(self._points[sizes], probes, self._fixed_seconds(), self._exponent)

    def _fixed_seconds(self) -> float:
        """Returns the call's fixed cost, which only a point with little data shows."""
        small = (
            x for at, x in self._points.items() if self._elements(at) < _ELEMENTS_THAT_SHOW_GROWTH
        )
        return min((x.seconds for x in small), default=0.0)

    def _elements(self, sizes: Sizes) -> float:
        return self._source.elements_at(self._groups.sizing(sizes))

    def _probe(self, sizes: Sizes, group: int) -> Probe:
        """Finds a point with at most a third of the data in one group, and measures a new one if
        needed."""
        groups, base = self._groups, self._points[sizes]

        def is_apart(other: Sizes) -> bool:
            ratios = [sizes[group] / other[group], self._elements(sizes) / self._elements(other)]
            if other in self._points:
                ratios.append(base.bytes / max(self._points[other].bytes, 1))
            return max(ratios) >= _LEAST_RATIO_OF_A_PROBE

        half, quarter = (groups.smaller(sizes, group, x) for x in (2, 4))
        known = [x for x in self._points if x == (*sizes[:group], x[group], *sizes[group + 1 :])]
        near = [x for x in sorted(known, reverse=True) if quarter <= x < sizes]
        for other in [*filter(is_apart, [*near, half]), quarter, half]:
            if other != sizes and (point := self._point(other)) is not None:
                return Probe(point, sizes[group] / other[group], groups.full[group] / sizes[group])
        raise SamplingError(self._error)

    def _point(self, sizes: Sizes) -> Point | None:
        if sizes in self._points:
            return self._points[sizes]
        memory, start = self._run.memory, self._run.memory.process.clock()
        resident, sizing = memory.process.resident(), self._groups.sizing(sizes)
        try:
            if not self._points:  # a first call imports, and fills caches
                self._sample_inputs.call_at(self._source, sizing)[0].run()
                start = memory.process.clock()
            point = measured(self._source, sizing, self._sample_inputs, self._run)
        except Exception as error:
            # Its frames would keep the script's arrays alive.
            error.__cause__ = error.__context__ = None
            self._error = error.with_traceback(None)
            if not isinstance(error, np.linalg.LinAlgError) or self._sample_inputs.are_definite:
                return None
            self._sample_inputs.are_definite = True
            return self._point(sizes)
        self._building = max(
            0.0, memory.process.clock() - start - point.running - _SECONDS_FOR_A_POINT
        )
        if not self._points:  # what a library loads on its first use is the script's
            loaded = memory.process.resident() - resident - point.operand_bytes - point.retained
            memory.count_as_the_scripts(max(loaded, 0.0))
        return self._points.setdefault(sizes, point)

    def _lowest_level(self) -> float:
        groups, level = self._groups, self._groups.first_level
        while self._point(sizes := groups.sizes_at(level)) is None:
            assert self._error is not None
            if sizes == groups.full and not isinstance(self._error, MemoryError):
                raise CallError(self._error)
            level *= 2
            if (
                sizes == groups.full
                or self._elements(groups.sizes_at(level)) > _MOST_FAILED_ELEMENTS
            ):
                raise SamplingError(self._error)
        self._source.smallest = groups.sizing(sizes)
        return level

    def _highest(self) -> Sizes:
        groups, level = self._groups, self._lowest_level()
        sizes, before = groups.sizes_at(level), None
        # Where small sizes failed, the first that works cannot be made smaller for a probe.
        needed = 2 * level if level > groups.first_level else level
        while sizes != groups.full:
            steps = (x for x in _STEPS if self._affords(before, sizes, groups.sizes_at(x * level)))
            step = next(steps, 2.0 if level < needed else None)
            if step is None or self._point(groups.sizes_at(step * level)) is None:
                break
            before, level = sizes, step * level
            sizes = groups.sizes_at(level)
            if step == _STEPS[-1]:
                break
        return sizes

    def _affords(self, before: Sizes | None, sizes: Sizes, higher: Sizes) -> bool:
        run, share, point = self._run, self._groups.share, self._points[sizes]
        growth, in_data = (
            share(higher) / share(sizes),
            self._elements(higher) / self._elements(sizes),
        )
        if growth <= 1 or (sizes[-1] < higher[-1] < 2 * sizes[-1] - 2 and in_data < 3):
            return False  # too small a step to be worth its time
        in_time = in_memory = max(in_data, growth)
        is_constant = False
        if before is not None:
            last = self._points[before]
            steps = math.log(growth) / math.log(share(sizes) / share(before))
            in_time = min(max(in_time, (point.seconds / last.seconds) ** steps), in_time**2)
            in_memory = max(in_data, (max(point.bytes, 1) / max(last.bytes, 1)) ** steps)
            is_line = self._exponent == 1 or in_time < 1.25 * max(in_data, growth) ** 1.1
            is_shown = (
                point.seconds > _SECONDS_THAT_SHOW_A_LINE or point.bytes > _BYTES_BEYOND_THE_CACHE
            )
            if is_line and is_shown and self._exponent != 1.5 and share(sizes) < 1 / 4:
                return False
            is_constant = point.peak < 1.5 * last.peak and point.seconds < 1.5 * last.seconds
        room = max(min(MOST_BYTES, run.bytes_to_spare() / 1.3), LEAST_BYTES)
        if point.bytes * in_memory > room:
            return False
        fixed, is_small = self._fixed_seconds(), self._elements(sizes) < _ELEMENTS_THAT_SHOW_GROWTH
        if is_constant and not is_small and point.seconds < _SECONDS_FOR_A_POINT:
            return False
        if is_small and point.seconds < 2 * fixed and in_data <= 2 * _STEPS[0] ** 2:
            return True  # its fixed cost hides its growth
        is_quick = point.seconds * in_time < _SECONDS_OF_A_QUICK_POINT
        is_worth_building = self._building * in_data < 4 * _SECONDS_OF_A_QUICK_POINT
        if self._elements(sizes) < _ELEMENTS_BEYOND_A_BLOCK and is_quick and is_worth_building:
            return True
        work = max(point.seconds - fixed, point.seconds / 10)
        full = work / share(sizes) ** min(math.log(in_time) / math.log(growth), 3)
        is_main = full > max(sum(run.ledger.seconds), 1.0)
        share_of_time = _SHARE_FOR_A_MAIN_CALL if is_main else _SHARE_OF_THE_SPARE_TIME
        most = max(min(full, run.seconds_to_spare() * share_of_time), _LEAST_SECONDS)
        return 2 * work * in_time + self._building * in_data <= most


def _full_name(call: Call) -> str:
    """Returns the qualified name. An operator or a method takes the module of its first operand."""
    module = str(getattr(call.function, "__module__", None) or "")
    if call.args and module.startswith(("_operator", "builtins", "foretell")):
        first = call.args[0]
        kind = first.kind if type(first) is Factory else type(first)
        module = "numpy" if class_module(kind).startswith("foretell") else class_module(kind)
    return f"{module}.{call.name}"
