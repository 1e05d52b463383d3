"""How the variables of a loop change from iteration to iteration, so that most iterations can be
skipped."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from foretell.forecast.resizing import resized
from foretell.forecast.sketches.sketch import Doubt, Sketch, is_same, list_of
from foretell.ir.hops import Hop
from foretell.ir.info import UNKNOWN, ElementType, Info, Kind, constant
from foretell.ir.sizes import UNKNOWN_SIZE, Size

_NOTABLE_FILL = 1.05


class Trend:
    """How one variable changes, judged by its sketches after the last few iterations."""

    def __init__(self, seen: Sequence[Sketch]) -> None:
        figures = [_figures(x) for x in seen]
        if len({len(x) for x in figures}) > 1:
            figures = [()] * len(seen)
        steps = [[y - x for x, y in zip(*pair, strict=True)] for pair in pairwise(figures)]
        self.step = [sum(x) / len(steps) for x in zip(*steps, strict=True)]
        """The average change in an iteration of its value, its length or its two sides."""
        self.is_even = all(math.isclose(a, b) for a, b in zip(steps[0], steps[-1], strict=True))
        before, last = seen[-2:]
        self.changes = not is_same(before, last)
        entries = enumerate(zip(before.items, last.items, strict=False))
        self._steady = {at for at, pair in entries if is_same(*pair)}
        is_counted = not last.info.is_scalar or (
            last.info.element_type is ElementType.INT64 and last.doubt < Doubt.GUESSED
        )
        self.is_unsettled = (
            (is_counted and not self.is_even)
            or before.info.kind is not last.info.kind
            or _fills(before.info, last.info)
        )
        """Whether later iterations may have other sizes, in a way that cannot be extrapolated."""
        is_known = last.doubt < Doubt.GUESSED and (last.value is not None or last.is_whole)
        is_plain_count = self.is_even and last.info.is_scalar and bool(self.step)
        self.computes = self.changes and (last.is_list or (is_known and not is_plain_count))
        """Whether skipping iterations would lose what is known of the value."""

    def after(self, sketch: Sketch, iterations: int) -> Sketch:
        figures = _figures(sketch)
        if not (self.changes and iterations):
            return sketch
        if len(figures) != len(self.step) or not figures:
            return sketch.without_contents()
        ahead = [x + step * iterations for x, step in zip(figures, self.step, strict=True)]
        if sketch.info.is_scalar:
            if not self.is_even:
                return sketch.doubted(Doubt.GUESSED)
            value = round(ahead[0]) if type(sketch.value) is int else ahead[0]
            return replace(sketch, info=constant(value))
        sides = [max(0, round(x)) for x in ahead]
        if sketch.is_list:
            items = [
                x if at in self._steady else x.without_contents()
                for at, x in enumerate(sketch.items)
            ]
            names = sketch.names if sides[0] == len(items) else None
            return list_of(items, names, sides[0]) if items else sketch
        return _with_sides(sketch, *map(Size.of, sides))

    def after_any_iterations(self, sketch: Sketch) -> Sketch:
        if not self.changes:
            return sketch
        if sketch.info.is_scalar or not any(x > 0 for x in self.step):
            return sketch.without_contents()
        if not sketch.info.has_elements:
            return Sketch(Info(Kind.LIST) if sketch.is_list else UNKNOWN, is_noted=True)
        sides = sketch.info.rows, sketch.info.cols
        grown = [UNKNOWN_SIZE if step > 0 else x for x, step in zip(sides, self.step, strict=True)]
        return replace(_with_sides(sketch, *grown), is_noted=True)


def _with_sides(sketch: Sketch, rows: Size, cols: Size) -> Sketch:
    info = resized(sketch.info._replace(nnz=UNKNOWN.nnz), rows, cols)
    return replace(sketch, info=info, sample=None, doubt=Doubt.NONE)


def _figures(sketch: Sketch) -> tuple[float, ...]:
    if sketch.number is not None:
        return (sketch.number,)
    return (sketch.info.rows.low,) if sketch.is_list else sketch.info.shape or ()


def _fills(before: Info, after: Info) -> bool:
    is_fuller = after.density > _NOTABLE_FILL * before.density
    return before.sparse != after.sparse or (after.sparse and is_fuller)


def turning_points(margins: Sequence[Mapping[Hop, float]]) -> dict[Hop, int]:
    """For each comparison whose operands converge at a constant rate, the iterations until they
    meet. `margins` has their differences in each of the last few iterations."""
    found = {}
    for hop, last in margins[-1].items():
        if all(hop in x for x in margins):
            steps = [b[hop] - a[hop] for a, b in pairwise(margins)]
            is_even = steps[0] and math.isclose(steps[0], steps[-1])
            if is_even and 0 <= (iterations := -last / steps[-1]) < 2**62:
                found[hop] = math.floor(iterations)
    return found
