"""`cbind`, `rbind`, `t` and `rev` on frames."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from foretell.ir.info import ELEMENT_BYTES, Info
from foretell.ir.sizes import UNKNOWN_SIZE, Size
from foretell.ops.claims import claim
from foretell.ops.frame_columns import (
    Frame,
    concatenated,
    in_common_type,
    make_frame,
    taken,
    text_column,
    with_columns,
)
from foretell.ops.frame_family import by_rows_of_each_frame, form_of, same_elements
from foretell.ops.frame_schema import BYTES_FOR_A_COLUMN
from foretell.ops.matrices import binding, reorg
from foretell.ops.number_text import LONGEST_NUMBER
from foretell.ops.parameters import OperandError
from foretell.ops.values import frame_info
from foretell.ops.work import no_work
from foretell.support.lazy import np


def _joined_text(parts: Sequence[Info], axis: int) -> int | None:
    if any(x.most_text is None or not x.is_bounded for x in parts):
        return None
    text = sum(x.most_text or 0 for x in parts)
    # Numbers below or above strings become text.
    return text + LONGEST_NUMBER * sum(x.elements for x in parts) * bool(text and axis == 0)


def _joined_rule(axis: int) -> Callable[..., Info]:
    def rule(*parts: Info) -> Info:
        shared, shared_by = UNKNOWN_SIZE, ""
        for at, part in enumerate(parts):
            side = (part.cols, part.rows)[axis]
            if shared.differs(side):
                raise OperandError(binding.mismatch(axis, shared_by, f"{{{at}}}"))
            if shared.meet(side) != shared:
                shared, shared_by = shared.meet(side), f"{{{at}}}"
        length = reduce(Size.plus, [(part.rows, part.cols)[axis] for part in parts])
        elements = sum(x.elements for x in parts)
        element_bytes = (
            sum(x.bytes for x in parts) / elements if elements else parts[0].element_bytes
        )
        shape = ((length, shared), (shared, length))[axis]
        return frame_info(*shape, element_bytes=element_bytes, most_text=_joined_text(parts, axis))

    return rule


def _side_by_side(*frames: Frame) -> Frame:
    """If two names clash, all columns get default names."""
    names = [name for frame in frames for name in frame.column_names]
    columns = [column for frame in frames for column in frame.columns]
    return make_frame(columns, frames[0].num_rows, names if _are_distinct(names) else None)


def _are_distinct(names: Sequence[str]) -> bool:
    return len(set(names)) == len(names)


def _stacked(*frames: Frame) -> Frame:
    filled = [frame for frame in frames if frame.num_rows] or frames[:1]
    parts = zip(*[frame.columns for frame in filled], strict=True)
    columns = [concatenated(in_common_type(part)) for part in parts]
    return make_frame(columns, sum(frame.num_rows for frame in frames), frames[0].column_names)


def _transposed(frame: Frame) -> Frame:
    rows, cols = frame.shape
    elements = concatenated(in_common_type(frame.columns)) if cols else text_column([])
    claim(rows * (BYTES_FOR_A_COLUMN + 2 * cols * ELEMENT_BYTES))
    by_row = taken(elements, np.arange(rows * cols).reshape(cols, rows).T.ravel())
    return make_frame([by_row.slice(row * cols, cols) for row in range(rows)], cols)


CBIND = form_of(
    binding.CBIND,
    rule=_joined_rule(1),
    kernel=_side_by_side,
    cost=no_work,
    partition=by_rows_of_each_frame,
)
RBIND = form_of(binding.RBIND, rule=_joined_rule(0), kernel=_stacked)
TRANSPOSE = form_of(
    reorg.TRANSPOSE,
    rule=lambda x: frame_info(x.cols, x.rows, element_bytes=x.element_bytes),
    kernel=_transposed,
)
REV = form_of(
    reorg.REV,
    rule=same_elements,
    kernel=lambda x: with_columns(x, [column[::-1] for column in x.columns]),
)
