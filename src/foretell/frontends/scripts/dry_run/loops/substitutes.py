"""Substitutes real arrays for fake ones while a loop's original code runs.

A loop that only picks elements or rows then runs at its true speed. Each substitute has the full
shape, but strides that make it overlap a few elements.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.values import elements
from foretell.frontends.scripts.dry_run.values.fake_arrays import FakeArray
from foretell.frontends.scripts.dry_run.values.variables import variables

_LONGEST_AXIS_WITH_ELEMENTS = 2**16

Substitutes = dict[int, tuple[Any, FakeArray]]
"""Each substitute with its fake array, by the id of the substitute."""


def substitute_real_arrays(run: Run) -> Substitutes:
    real: dict[int, tuple[Any, FakeArray]] = {}
    for variable in [*variables(run.is_own)]:
        fake = variable.value
        if type(fake) is FakeArray and not isinstance(variable.holder, tuple):
            if id(fake) not in real:
                real[id(fake)] = _overlapping(fake), fake
            variable.assign(real[id(fake)][0])
            run.has_made_up_values = True
    return {id(array): (array, fake) for array, fake in real.values() if fake.shape}


def restore_fake_arrays(run: Run, substitutes: Substitutes) -> None:
    for variable in [*variables(run.is_own)] if substitutes else ():
        if id(variable.value) in substitutes and not isinstance(variable.holder, tuple):
            variable.assign(substitutes[id(variable.value)][1])


def _overlapping(fake: FakeArray) -> Any:
    if not fake.shape:
        return fake.sample_value
    steps = [x <= _LONGEST_AXIS_WITH_ELEMENTS for x in fake.shape]
    length = 1 + sum(x * step for x, step in zip(fake.shape, steps, strict=True))
    strides = [step * fake.dtype.itemsize for step in steps]
    return np.ndarray(fake.shape, fake.dtype, elements.filled(fake.elements, [length]), 0, strides)
