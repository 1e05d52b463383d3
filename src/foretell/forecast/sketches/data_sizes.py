"""Sketches of the results whose size or sparsity depends on what their operands hold."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from foretell import catalog
from foretell.forecast.resizing import resized
from foretell.forecast.sketches import counting, encodings
from foretell.forecast.sketches.elements import is_computable, on_samples
from foretell.forecast.sketches.sketch import (
    SAMPLE_SIDE,
    Doubt,
    Sketch,
    doubt_of,
    extents,
    resampled,
    sample_shape,
)
from foretell.ir.info import EXACT_INTEGERS, Info, constant, matrix_info
from foretell.ir.sizes import Size
from foretell.ops.fusion_roles import Elementwise, Product
from foretell.ops.storage import stays_sparse
from foretell.support.lazy import np

_FEWEST_KEPT = 3
"""If fewer rows of a sample are selected, the sample gives only an upper bound."""


def sized_by_data(op: str, operands: Sequence[Sketch], info: Info) -> Sketch | None:
    """`info` is from the size rule. None if the samples add nothing to it."""
    return _RULES[op](op, operands, info) if op in _RULES else None


def _largest_label(labels: Sketch) -> Info | None:
    if labels.sample is None and labels.number is None:
        return None
    largest = labels.number if labels.sample is None else np.nanmax(labels.sample, initial=0)
    return constant(int(largest)) if largest and 1 <= largest < EXACT_INTEGERS else None


def _by_labels(
    op: str, operands: Sequence[Sketch], sizes_at: dict[int, int], info: Info
) -> Sketch | None:
    """Sizes a result by its largest labels. `sizes_at` maps the position of each optional size
    operand to that of its labels."""
    infos, used = [x.info for x in operands], []
    for at, labels in sizes_at.items():
        is_open = infos[at].value is None or infos[at].value < 0
        if is_open and (largest := _largest_label(operands[labels])):
            infos[at] = largest
            used.append(operands[labels])
    doubt = max(doubt_of(used), Doubt.SAMPLED)
    at_bound = doubt > Doubt.SAMPLED or any(x.at_bound for x in used)
    return Sketch(catalog.operator(op).infer(infos) if used else info, at_bound=at_bound)


def _table(op: str, operands: Sequence[Sketch], info: Info) -> Sketch | None:
    made = _by_labels(op, operands, {3: 0, 4: 1}, info)
    if made is None or not (made.info.sparse and made.info.shape):
        return made
    rows, cols = (
        1.0 if x.sample is None or x.doubt > Doubt.SAMPLED else counting.skew(x.sample.flat, extent)
        for x, extent in zip(operands, made.info.shape, strict=False)
    )
    return replace(made, skew=(rows, cols))


def _aggregate(op: str, operands: Sequence[Sketch], info: Info) -> Sketch | None:
    return _by_labels(op, operands, {4: 1}, info)


def _unique(op: str, operands: Sequence[Sketch], info: Info) -> Sketch | None:
    data, direction = operands
    if is_computable(op, operands) and data.doubt < Doubt.GUESSED:
        return Sketch(matrix_info(*on_samples(op, operands).shape))
    if data.sample is None or not data.info.is_matrix or direction.value != "rc":
        return None
    count, seen = (
        counting.labels_in(data.sample, data.info.elements, data.doubt),
        np.unique(data.sample),
    )
    sized = matrix_info(count, 1)
    elements = resampled(seen[:, None], sample_shape(sized))
    doubt = max(data.doubt, Doubt.SAMPLED)
    return Sketch(sized, elements, doubt, at_bound=doubt is Doubt.GUESSED)


def _count_distinct(_: str, operands: Sequence[Sketch], info: Info) -> Sketch | None:
    data = operands[0]
    if data.sample is None or data.is_whole or not info.is_scalar:
        return None
    count = counting.labels_in(data.sample, data.info.elements, data.doubt)
    return Sketch(constant(count), doubt=max(data.doubt, Doubt.SAMPLED))


def _remove_empty(_: str, operands: Sequence[Sketch], info: Info) -> Sketch | None:
    target, margin, select, _empty = operands
    judged = target if select.info.is_absent else select
    if margin.value is None or not target.info.shape or not judged.info.is_matrix:
        return None
    if judged.sample is None or judged.doubt is Doubt.GUESSED:
        return None
    axis = int(margin.value == "cols")
    kept = (
        (judged.sample != 0).any(axis=1 - axis) if judged is target else judged.sample.ravel() != 0
    )
    extent, hits = extents(target)[axis], int(kept.sum())
    if len(kept) != min(extent, SAMPLE_SIDE) or not extent:
        return None
    if judged is target and not (kept.all() or target.is_whole_along(1 - axis)):
        return None
    is_rare = hits < _FEWEST_KEPT and extent > SAMPLE_SIDE
    count = round(extent * (_FEWEST_KEPT if is_rare else hits) / len(kept))
    sides = [info.rows, info.cols]
    sides[axis] = Size.of(max(count, sides[axis].low))
    made = Sketch(resized(info, *sides), at_bound=is_rare or target.at_bound, names=target.names)
    if target.sample is None or not hits or target.sample.shape[axis] != len(kept):
        return made
    elements = resampled(target.sample.compress(kept, axis), sample_shape(made.info))
    doubt = max(doubt_of(operands), Doubt.NONE if extent <= SAMPLE_SIDE else Doubt.SAMPLED)
    return replace(made, sample=elements, doubt=doubt)


def with_skew(op: str, operands: Sequence[Sketch], result: Sketch) -> Sketch:
    """Propagates skew. Non-zeros that crowd into a few rows or columns meet more often in a
    product."""
    skewed = [x for x in operands if x.skew != (1.0, 1.0)]
    if not (skewed and result.info.sparse):
        return result
    role = catalog.operator(op).fusion
    if op == "t":
        return replace(result, skew=skewed[0].skew[::-1])
    if isinstance(role, Elementwise) or op in ("<index>", "removeEmpty", "rbind"):
        return replace(result, skew=skewed[0].skew)
    if not isinstance(role, Product):
        return result
    left, right = operands
    rows, inner_left = left.skew[:: -1 if role.left_transposed else 1]
    inner_right, cols = right.skew[:: -1 if role.right_transposed else 1]
    return replace(
        result, info=_crowded(result.info, min(inner_left, inner_right)), skew=(rows, cols)
    )


def _crowded(product: Info, skew: float) -> Info:
    density = -math.expm1(skew * math.log1p(-product.density))
    return product._replace(density=density, sparse=stays_sparse(density))


_RULES: dict[str, Callable[[str, Sequence[Sketch], Info], Sketch | None]] = {
    "table": _table,
    "aggregate": _aggregate,
    "unique": _unique,
    "removeEmpty": _remove_empty,
    "countDistinct": _count_distinct,
    "countDistinctApprox": _count_distinct,
    "transformencode": encodings.encoded,
    "transformapply": encodings.applied,
}
