"""Functions that roll or pad an array, by joining views and broadcasts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from foretell.frontends.arrays import layouts
from foretell.frontends.arrays.conversion import term_of
from foretell.frontends.arrays.elementwise import cast
from foretell.frontends.arrays.functions import axes
from foretell.frontends.arrays.functions.axes import (
    along,
    array_of,
    flat,
    length_arithmetic,
    lengths,
    shape_error,
    with_length,
)
from foretell.frontends.arrays.functions.joining import concatenate
from foretell.frontends.arrays.functions.scans import cumprod, cumsum
from foretell.frontends.arrays.functions.shapes import flip
from foretell.frontends.arrays.implementations import implements
from foretell.frontends.arrays.terms import INT, PACKED, Term, shape_text, unsupported

_PADS_FROM_WITHIN = ("edge", "reflect", "symmetric", "wrap")


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Term:
    term = whole = array_of(a)
    if axis is None:
        return axes.rearranged(roll(flat(term), shift, 0), lengths(term))._replace(strides=PACKED)
    shifts, chosen = axes.entries(shift), axes.entries(axis)
    if 1 in (len(shifts), len(chosen)):
        shifts, chosen = shifts * len(chosen), chosen * len(shifts)
    if len(shifts) != len(chosen) or any(term_of(x).shape for x in shifts):
        raise shape_error("roll needs one shift for each axis")
    for by, at in zip(map(term_of, shifts), chosen, strict=True):
        term = _rolled(
            term, cast(by, INT) if by.constant is None else by, axes.one_axis(at, term.ndim)
        )
    return layouts.like(term, whole)


def _rolled(term: Term, by: Term, axis: int) -> Term:
    size = axes.length(term, axis)
    by = by if by.constant is None else term_of(by.constant)
    cut = length_arithmetic(
        np.remainder, length_arithmetic(np.subtract, 0, by), length_arithmetic(np.maximum, size, 1)
    )
    if cut.constant == 0:
        return term
    parts = along(term, axis, slice(cut, None)), along(term, axis, slice(cut))
    return axes.rearranged(concatenate(parts, axis), lengths(term))


def _pairs(given: Any, ndim: int) -> Any:
    """One (before, after) pair for each axis."""
    try:
        return np.broadcast_to(given, (ndim, 2))
    except ValueError:
        raise shape_error(
            f"np.pad needs one value, one pair, or a pair for each of {ndim} axes"
        ) from None


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = None) -> Term:
    term = whole = array_of(array)
    if mode != "constant" and (mode not in _PADS_FROM_WITHIN or None in term.shape):
        raise unsupported(f"np.pad with mode={mode!r} of shape {shape_text(term.shape)}")
    if mode != "constant" and constant_values is not None:
        raise shape_error(f"np.pad with mode={mode!r} takes no constant_values")
    if (given := np.asarray(pad_width)).dtype.kind != "i":
        raise unsupported("widths of np.pad that are not signed integers")
    if (given < 0).any():
        raise shape_error("the widths of np.pad must not be negative")
    if not term.shape:
        return term
    values = _pairs(0 if constant_values is None else constant_values, term.ndim)
    for at, widths in enumerate(_pairs(given, term.ndim).tolist()):
        if not any(widths):
            continue
        if mode == "constant":
            sides = [with_length(lengths(term), at, x) for x in widths]
            before, after = (axes.filled(values[at, x], sides[x], term.dtype) for x in (0, 1))
        else:
            before, after = _margins(term, at, widths[0], widths[1], mode)
        term = concatenate([*[before] * bool(widths[0]), term, *[after] * bool(widths[1])], at)
    return layouts.as_asked(term, whole, "A")


def _margins(term: Term, axis: int, before: int, after: int, mode: Any) -> list[Term]:
    if not (size := term.shape[axis]):
        raise shape_error(f"np.pad cannot extend an empty axis with mode={mode!r}")
    if mode == "edge":
        edges = [along(term, axis, slice(x, x + 1)) for x in (0, size - 1)]
        sides = [with_length(lengths(term), axis, x) for x in (before, after)]
        return [*map(axes.widened, edges, sides)]
    skipped = int(mode == "reflect")
    if max(before, after) + skipped > size:
        # Only the positions near the ends matter, so the rest is left out.
        near = min(size, before + after + 1)
        ends = np.union1d(np.arange(near), np.arange(size - near, size))
        padded = np.pad(ends, (before, after), mode)
        return [along(term, axis, x) for x in (padded[:before], padded[before + len(ends) :])]
    if mode == "wrap":
        return [along(term, axis, x) for x in (slice(size - before, size), slice(after))]
    runs = slice(skipped, before + skipped), slice(size - after - skipped, size - skipped)
    return [flip(along(term, axis, x), axis) for x in runs]


def _register_cumulative(name: str, scan: Callable[..., Term], identity: int) -> None:
    """Registers a scan of the array API standard, which may start with the identity."""

    @implements(getattr(np, name))
    def cumulative(
        x: Any, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
    ) -> Term:
        if axis is None and array_of(x).ndim > 1:
            raise shape_error(f"{name} needs an axis for an array of more than one dimension")
        term, at = axes.lines_along(x, axis)
        widths = [(int(include_initial and other == at), 0) for other in range(term.ndim)]
        return pad(scan(term, at, dtype), widths, constant_values=identity)


_register_cumulative("cumulative_sum", cumsum, 0)
_register_cumulative("cumulative_prod", cumprod, 1)
