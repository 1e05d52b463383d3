"""Builds the outcome of a call at its full size, from the measured points."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np

from foretell.forecast.external import Basis
from foretell.frontends.arrays import layouts
from foretell.frontends.scripts.dry_run.sampling.fitting import Fit
from foretell.frontends.scripts.dry_run.sampling.points import Seen
from foretell.frontends.scripts.dry_run.sampling.sample_inputs import Factory, Ran, Source
from foretell.frontends.scripts.dry_run.sampling.sizing import LONGEST_KEPT
from foretell.frontends.scripts.dry_run.values.calls import (
    NewArray,
    NewObject,
    Outcome,
    Repeated,
    View,
    leaves,
    mapped,
)
from foretell.frontends.scripts.dry_run.values.specs import Access, ArraySpec

_Pick = Callable[[Ran], Any]
_TELLING_OF_STRUCTURE = (len, bool, operator.contains, isinstance)


def outcome_of(source: Source, fit: Fit, pace: float) -> Outcome:
    points, function = fit.points, source.call.function
    is_attribute = type(function) is Access and function.then is None
    results = _Results(source, fit, keeps_numbers=is_attribute or function in _TELLING_OF_STRUCTURE)
    tree = results.tree([x.result for x in points], lambda ran: ran.result)
    changed = None
    if fit.base.changed is not None:
        seen = [x.changed or fit.base.changed for x in points]
        names = [*seen[0][1]]
        attributes = results.tree(
            [{k: x[1].get(k) for k in names} for x in seen],
            lambda ran: {k: getattr(ran.receiver, k) for k in names},
        )
        changed = results.leaf([x[0] for x in seen], lambda ran: ran.receiver), attributes
    retained = fit.bytes(lambda x: x.retained, lambda x: x.other_retained)
    peak = fit.bytes(lambda x: x.peak, lambda x: x.other_peak)
    made = [*leaves((tree, changed))]
    in_arrays = sum(map(_bytes_of, made))
    objects = [x for x in made if type(x) is NewObject]
    weights = {id(x): float(np.prod(x.factory.shape or 1, dtype=float)) + 1e-9 for x in objects}
    rest = max(0.0, retained - in_arrays) * bool(objects)

    def sized(leaf: Any) -> Any:
        if type(leaf) is not NewObject:
            return leaf
        return leaf._replace(bytes=rest * weights[id(leaf)] / sum(weights.values()))

    tree, changed = mapped(sized, (tree, changed))
    basis = Basis.EXTRAPOLATED if fit.probes else Basis.TIMED
    scratch = max(0.0, peak - in_arrays - rest)
    written = None
    if fit.base.overwritten is not None and type(target := source.call.args[0]) is ArraySpec:
        written = 0, target._replace(elements=fit.base.overwritten)
    outcome = Outcome(tree, fit.seconds() * pace, basis, scratch, written=written, changed=changed)
    return outcome._replace(has_estimated_rows=_has_estimated_rows(source, fit))


def _has_estimated_rows(source: Source, fit: Fit) -> bool:
    results = [x.result for x in fit.points]
    has_data = source.factories or any(type(x) is ArraySpec for x in source.call.leaves())
    if not (has_data and all(type(x) is ArraySpec and x.shape for x in results)):
        return False
    rows = [x.shape[0] for x in results]
    return fit.exact_length(rows) is None and fit.length(rows) > max(
        source.lengths | source.derived
    )


def _bytes_of(leaf: Any) -> float:
    if type(leaf) is Repeated:
        return sum(map(_bytes_of, leaves(leaf.items))) / len(leaf.items) * leaf.length
    return leaf.spec.bytes if type(leaf) is NewArray else 0.0


def _with_matching_labels(sampled: tuple[Any, ...], full: tuple[Any, ...]) -> tuple[Any, ...]:
    """Where a call returns labels and their number, as `ndimage.label` does, the largest label at
    the full size is that number."""
    if [*map(type, sampled)] != [ArraySpec, int] or sampled[0].dtype.kind not in "iu":
        return full
    labels, (array, number) = sampled[0].elements, full
    if not 0 < sampled[1] / 2 < labels.max() <= sampled[1] or number > np.iinfo(labels.dtype).max:
        return full
    scaled = (labels / labels.max() * number).round().astype(labels.dtype)
    return NewArray(array.spec._replace(elements=scaled)), number


class _Results:
    def __init__(self, source: Source, fit: Fit, *, keeps_numbers: bool) -> None:
        self._source, self._fit, self._keeps_numbers = source, fit, keeps_numbers

    def tree(self, trees: Sequence[Any], pick: _Pick) -> Any:
        """Extrapolates a nested result. `trees` has the result at each point."""
        if type(trees[0]) in (list, tuple) and trees[0]:
            lengths = [x.length if type(x) is Repeated else len(x) for x in trees]
            if len(set(lengths)) > 1:
                trees = [
                    Repeated([*x[:1]], n) if type(x) is not Repeated else x
                    for x, n in zip(trees, lengths, strict=True)
                ]
                return self.leaf(trees, pick)
        flat = [[*leaves(x)] for x in trees]
        flat, positions = [x if len(x) == len(flat[0]) else flat[0] for x in flat], count()

        def leaf(_: Any) -> Any:
            at = next(positions)
            return self.leaf([x[at] for x in flat], lambda ran: [*leaves(pick(ran))][at])

        made = mapped(leaf, trees[0])
        return _with_matching_labels(trees[0], made) if type(made) is tuple else made

    def leaf(self, values: Sequence[Any], pick: _Pick) -> Any:
        first = values[0]
        if type(first) is Repeated:
            lists = [x if type(x) is Repeated else Repeated([*x], len(x)) for x in values]
            length = self._fit.length([x.length for x in lists])
            heads = [(x.items or first.items)[0] for x in lists]
            if isinstance(first.items[0], int | float | str):
                return Repeated(first.items, length)
            return Repeated([self.tree(heads, lambda ran: pick(ran)[0])], length)
        values = [x if type(x) is type(first) else first for x in values]
        if type(first) is ArraySpec:
            return NewArray(self._spec(values))
        if type(first) is View:
            return View(self._spec([x.spec for x in values]), first.operand)
        if type(first) is Seen:
            shape = None if first.shape is None else self._shape([x.shape for x in values])
            return NewObject(Factory(self._source, pick, first.kind, shape), 0.0, first.holds)
        if type(first) is int:
            return self._fit.length(values) if min(values) >= 0 else first
        if type(first) in (bool, float, complex) and not self._keeps_numbers:
            return NewArray(ArraySpec.of(np.asarray(first))._replace(is_weak=True))
        return first

    def _shape(self, shapes: Sequence[Any]) -> tuple[int, ...]:
        shapes = [x if x is not None and len(x) == len(shapes[0]) else shapes[0] for x in shapes]
        return tuple(self._fit.length(x) for x in zip(*shapes, strict=True))

    def _spec(self, specs: Sequence[ArraySpec]) -> ArraySpec:
        first, shape = specs[0], self._shape([x.shape for x in specs])
        order = sorted(
            range(len(shape)), key=lambda at: -abs((first.strides or [0] * len(shape))[at])
        )
        values = first.elements
        if first.dtype.kind in "iu":
            values = (values * self._growth_of_integers(specs)).astype(first.dtype)
        return ArraySpec(shape, first.dtype, layouts.in_order(shape, order) or (), values)

    def _growth_of_integers(self, specs: Sequence[ArraySpec]) -> float:
        """Returns the factor for integer sample values, since positions and counts grow with the
        lengths."""
        tops, sizing = [int(x.elements.max()) + 1 for x in specs], self._fit.base.sizing
        for full, length in sorted(sizing.items()):
            if length < full and 0.9 * length <= tops[0] <= length + 1:
                return full / length if full <= np.iinfo(specs[0].dtype).max else 1.0
        growth = self._fit.amount(tops) / tops[0] if tops[0] > LONGEST_KEPT else 1.0
        return growth if 1.5 < growth < max(sizing, default=0) / tops[0] else 1.0
