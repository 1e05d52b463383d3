"""Sketches of encoded tables, whose width depends on their categories."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from foretell.forecast.sketches import counting
from foretell.forecast.sketches.made_elements import whole_numbers
from foretell.forecast.sketches.moved_elements import as_numbers
from foretell.forecast.sketches.sketch import (
    Doubt,
    Sketch,
    resampled,
    results_of,
    sample_shape,
    with_extremes,
)
from foretell.ir.info import Info
from foretell.ir.sizes import Size
from foretell.ops.storage import created_info
from foretell.support.lazy import np

if TYPE_CHECKING:
    from foretell.ops.frames.transforms.spec import Treatment


def encoded(_: str, operands: Sequence[Sketch], info: Info) -> Sketch | None:
    from foretell.ops.frame_schema import default_names
    from foretell.ops.frames.transforms.spec import parse_spec, treatments

    frame, spec, embedding = operands
    if spec.value is None or not frame.info.shape or not info.items:
        return None
    rows, cols = frame.info.shape
    planned = treatments(parse_spec(spec.value), frame.names or default_names(cols))
    columns = list(frame.sample.T) if frame.is_whole_along(1) else [None] * cols
    parts = [_part(*x, frame, embedding.info) for x in zip(planned, columns, strict=True)]
    if None in parts:
        return None
    codes, widths, entries = zip(*filter(None, parts), strict=True)
    width = sum(widths)
    matrix = created_info(rows, width, density=sum(entries) / max(1, width))
    elements = None
    is_sampled = frame.is_whole_along(1) and frame.info.elements
    if width == cols == 1 and planned[0].coding and not is_sampled and rows:
        elements = whole_numbers(1, codes[0], sample_shape(matrix), seed=0)
    elif width == cols and is_sampled and not any(x.is_dummy_coded for x in planned):
        coded = np.column_stack([*map(_coded, planned, columns, codes)])
        elements = with_extremes(coded, sample_shape(matrix))
    doubt = max(frame.doubt, Doubt.SAMPLED if is_sampled else Doubt.GUESSED)
    result = Sketch(
        matrix, elements, doubt, at_bound=frame.at_bound or frame.doubt is Doubt.GUESSED
    )
    meta = info.items[1]._replace(rows=Size.of(max(codes)), element_bytes=frame.info.element_bytes)
    return results_of(result, Sketch(meta, items=(result,)))


def applied(_: str, operands: Sequence[Sketch], info: Info) -> Sketch | None:
    frame, meta = operands[0], operands[2]
    if not meta.items or not frame.info.shape or not meta.items[0].info.shape:
        return None
    like = meta.items[0]
    matrix = created_info(frame.info.rows, like.info.cols, density=like.info.density)
    elements = None if like.sample is None else resampled(like.sample, sample_shape(matrix))
    return replace(like, info=matrix, sample=elements, at_bound=frame.at_bound)


def _part(
    treatment: Treatment, column: Any, frame: Sketch, embedding: Info
) -> tuple[int, int, float] | None:
    """For one column: its number of codes, the number of columns that it becomes, and their
    non-zeros in a row."""
    from foretell.ops.frames.transforms.spec import Coding

    coding, rows = treatment.coding, frame.info.max_rows
    if coding is None:
        return 0, 1, 1
    if coding in (Coding.BIN, Coding.HASH):
        codes = treatment.directives[coding.value].code_count
    elif column is None:
        codes = None if treatment.is_dummy_coded or coding is Coding.WORDS else rows
    elif coding is Coding.WORDS:
        words = [word for text in column for word in str(text).lower().split()]
        codes = counting.distinct(words, len(words) * rows // max(1, len(column)))
        return codes, codes, min(codes, len(words) / max(1, len(column)))
    else:
        codes = counting.labels_in(column, rows, frame.doubt)
    if codes is None:
        return None
    if coding is Coding.EMBEDDING:
        return codes, embedding.max_cols, embedding.max_cols
    return codes, codes if treatment.is_dummy_coded else 1, 1


def _coded(treatment: Treatment, column: Any, codes: int) -> Any:
    """The sample of an encoded column. Binned and hashed codes are only in the right range."""
    if treatment.coding is None:
        return as_numbers(column)
    labels, found = np.unique(column.astype(str), return_inverse=True)
    return np.ceil((found + 1) * codes / len(labels))
