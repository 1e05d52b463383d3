"""Samples calls that the cost model does not cover, and caches the outcomes for similar
operands."""

from __future__ import annotations

import gc
import os
import warnings
from typing import Any

import numpy as np

from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.sampling.results import outcome_of
from foretell.frontends.scripts.dry_run.sampling.sample_inputs import (
    Factory,
    SampleInputs,
    Source,
    Table,
    with_copied_receiver,
)
from foretell.frontends.scripts.dry_run.sampling.size_sweep import (
    LEAST_BYTES,
    MOST_BYTES,
    SizeSweep,
)
from foretell.frontends.scripts.dry_run.sampling.sizing import (
    Groups,
)
from foretell.frontends.scripts.dry_run.values.calls import Call, Outcome
from foretell.frontends.scripts.dry_run.values.specs import ArraySpec

_MOST_ELEMENTS_DRAWN = 2**19


class Sampler:
    def __init__(self, run: Run) -> None:
        self._run = run
        os.makedirs(folder := os.path.join(run.job.scratch, "sample-inputs"), exist_ok=True)
        self._sample_inputs = SampleInputs(folder)
        self._known: dict[Any, tuple[Call, Outcome]] = {}

    def outcome(self, call: Call) -> Outcome:
        """Returns the outcome of a call whose operands are specs, factories, tables and real
        values."""
        key = self._run.ledger.current, call.name, *map(_key, call.leaves())
        if key not in self._known:
            self._run.memory.release_freed_pages()
            source = Source(with_copied_receiver(call))  # as it is before this call
            try:
                with self._run.unhooked(), warnings.catch_warnings(action="ignore"):
                    fit = SizeSweep(self._run, self._sample_inputs, source).fit()
            finally:
                self._sample_inputs.are_definite = False
                if self._run.bytes_to_spare() < MOST_BYTES:
                    self._sample_inputs.shrink_to(LEAST_BYTES)
                gc.collect(1)
                self._run.memory.process.trim()
            self._known[key] = call, outcome_of(source, fit, self._run.job.pace)
        return self._known[key][1]

    def small(self, call: Call) -> Call:
        """Shrinks the call's arrays to what a picture can show, and leaves its numbers
        unchanged."""
        numbers = [x for x in call.leaves() if type(x) is int]
        source = Source(call.mapped(lambda x: 0 if type(x) is int else x))
        level = (groups := Groups(source.lengths)).first_level
        while groups.sizes_at(level) != groups.full:
            if source.elements_at(groups.sizing(groups.sizes_at(2 * level))) > _MOST_ELEMENTS_DRAWN:
                break
            level *= 2
        made, _ = self._sample_inputs.call_at(
            source, groups.sizing(groups.sizes_at(level)), copies=False
        )
        return made.mapped(lambda x: numbers.pop(0) if type(x) is int and numbers else x)

    def peek(self, factory: Factory) -> Any:
        """Builds the factory's object at any small size."""
        return self._sample_inputs.any_of(factory)


def _key(value: Any) -> Any:
    """Returns a cache key, which is equal for operands that give the same outcome."""
    if type(value) in (ArraySpec, np.ndarray):
        return value.shape, value.dtype, value.strides
    if isinstance(value, float | np.inexact):
        return float
    if isinstance(value, int | np.integer | str | Table | None):
        return value
    return (len(value), _key(value[0])) if type(value) in (list, tuple) and value else id(value)
