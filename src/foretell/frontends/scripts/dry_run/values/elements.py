"""The sample values of a fake array.

They tell roughly what share a mask selects or how many classes there are, and they fill sample
inputs. The values of two arrays pair up by position, so `x > 0` and `x < 0` still exclude each
other.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

COUNT = 1024
_POSITIONS = np.arange(COUNT)
_LONGEST_DRAWS = (65537, 65521, 65519, 65497, 65479, 65449, 65447)
"""A larger sample input reuses this many random draws. The counts differ between operands, so that
the elements of two inputs do not pair up in the same way again."""
_PLACES = (_POSITIONS + (_POSITIONS * 0.618034) % 1) / COUNT
"""The relative positions of the sample values in their array. They are uneven, to hit every
column."""
_SCATTERING_STEP = 389


def sample_of(array: Any) -> Any:
    """Takes sample values from a real array. They keep their order if the array has one
    dimension."""
    if array.size == 0:
        return np.zeros(COUNT, array.dtype)
    spread = _PLACES * array.size
    return np.asarray(array).flat[np.minimum(spread.astype(np.intp), array.size - 1)]


def element(elements: Any, place: float | None, draw: int) -> Any:
    """Picks one element. On a grid such as `linspace` makes, that is the value at `place`, from 0
    to 1."""
    if place is not None and elements.dtype.kind == "f" and (elements[1:] > elements[:-1]).all():
        return np.interp(place, _PLACES, elements)
    return elements[draw * _SCATTERING_STEP % COUNT]


def shuffled(elements: Any, seed: int) -> Any:
    """Reorders sample values, so that two views of one array do not pair each element with
    itself."""
    return elements[(_POSITIONS * _SCATTERING_STEP + seed * 97) % COUNT] if seed else elements


def mixed(old: Any, new: Any, share: float, seed: int) -> Any:
    """Returns the sample values after that share of the elements has been overwritten."""
    chosen = shuffled(_POSITIONS, seed + 1)[: max(1, round(share * COUNT))]
    elements = old.copy()
    elements[chosen] = converted(new, old.dtype)[chosen]
    return elements


def converted(elements: Any, dtype: Any) -> Any:
    if elements.dtype == dtype:
        return elements
    if elements.dtype.kind not in "biufc" or dtype.kind not in "biufc":
        return np.ones(COUNT, dtype)
    return (elements if dtype.kind == "c" else elements.real).astype(dtype)


def true_count(elements: Any, size: int) -> int:
    """Estimates the number of true elements. If no sample value is true, half of one counts as
    true."""
    return round(size * max(int(np.count_nonzero(elements)), 0.5) / COUNT)


def total_of(elements: Any, terms: float) -> Any:
    """Returns sample values for sums of `terms` independent elements."""
    mean = elements.mean()
    return mean * terms + (elements - mean) * terms**0.5


def filled(elements: Any, shape: Sequence[int], seed: int = 0) -> Any:
    """Returns a real array whose values have the distribution of the sample values."""
    size = prod(shape)
    if elements.dtype.kind in "fc" and np.isinf(elements).any():
        elements = np.where(np.isinf(elements), 1, elements)
    if size <= 1:
        return np.full(shape, elements[COUNT // 2], elements.dtype)
    is_real = elements.dtype.kind in "iuf"
    if (
        is_real
        and len(shape) == 1
        and elements[0] < elements[-1]
        and (elements[1:] >= elements[:-1]).all()
    ):
        return _between(elements, np.linspace(0, COUNT - 1, size))
    places = np.random.default_rng(seed).random(
        min(size, _LONGEST_DRAWS[seed % len(_LONGEST_DRAWS)])
    ) * (COUNT - 1)
    if not is_real or len(np.unique(elements)) <= COUNT // 2:
        return np.resize(elements[places.round().astype(np.intp)], shape)
    drawn, copies = _between(np.sort(elements), places), -(-size // len(places))
    # Each copy is shifted a little, so that distinct values stay distinct. It is also reordered,
    # or else each row of a table of points would have a close neighbour in every copy.
    spacing = float(np.nanmedian(np.diff(np.sort(elements)))) * COUNT / len(places)
    shifts = (np.arange(copies) * (spacing / copies)).astype(elements.dtype)
    made = np.empty(copies * len(drawn), elements.dtype)
    order = np.random.default_rng(seed).permutation(len(drawn) if copies > 1 else 0)
    for at, part in enumerate(made.reshape(copies, -1)):
        np.add(drawn := drawn.take(order) if at else drawn, shifts[at], out=part)
    return made[:size].reshape(shape)


def _between(ordered: Any, places: Any) -> Any:
    return np.interp(places, _POSITIONS, ordered).astype(ordered.dtype, copy=False)
