"""What the frame operators share."""

from __future__ import annotations

from typing import Any

from foretell.ir.info import ELEMENT_BYTES, Info
from foretell.ir.sizes import Size
from foretell.ops.frame_columns import BYTES_TO_CONVERT_AN_ELEMENT
from foretell.ops.frame_schema import BYTES_FOR_A_COLUMN
from foretell.ops.operator import Operator
from foretell.ops.parameters import FRAME, OperandError, Parameter
from foretell.ops.partition import Partition, unsplittable
from foretell.ops.storage import densified_bytes
from foretell.ops.values import frame_info
from foretell.ops.work import CostRule, Pace, Work

X = Parameter("x", FRAME)


def form_of(operator: Operator, **changes: Any) -> Operator:
    """The variant of a matrix operator for when its first operand is a frame."""
    first, *others = operator.parameters
    shared: dict[str, Any] = {
        "parameters": (first._replace(accepts=FRAME), *others),
        "rule": same_shape,
        "cost": per_element(),
        "partition": unsplittable,
        "self_checking": False,
        **dict.fromkeys(("frame_form", "fusion", "shortcut", "specialize", "in_place")),
    }
    return operator.replace(**(shared | changes))


def by_rows_of_each_frame(*operands: Info) -> Partition:
    """The partition rule that splits every frame operand. The frames must have the same height."""
    return Partition(tuple(x.is_frame for x in operands))


def same_shape(frame: Info, *_: Info) -> Info:
    return frame_info(frame.rows, frame.cols, element_bytes=frame.element_bytes)


def part_of(frame: Info, rows: Size, cols: Size) -> Info:
    """The info of a frame that holds some of another's elements, each at most once."""
    return frame_info(rows, cols, element_bytes=frame.element_bytes, most_text=frame.most_text)


def same_elements(frame: Info, *_: Info) -> Info:
    return part_of(frame, frame.rows, frame.cols)


def without_text(value: Info, *_: Info) -> Info:
    """The info of a frame of numbers or booleans that has the shape of `value`."""
    return frame_info(value.rows, value.cols, most_text=0)


def per_element(steps: float = 1, pace: Pace = Pace.IRREGULAR) -> CostRule:
    """A cost rule of `steps` for each element of the largest value. Kernels work on one column at a
    time, and claim the memory to convert it to text or to numbers."""

    def cost(*values: Info) -> Work:
        elements = max(value.elements for value in values)
        frames = [x for x in values if x.is_frame]
        rows, cols = max(x.max_rows for x in frames), max(x.max_cols for x in frames)
        scratch = cols * BYTES_FOR_A_COLUMN + rows * 2 * ELEMENT_BYTES + densified_bytes(*values)
        converting = rows * BYTES_TO_CONVERT_AN_ELEMENT + 4 * max(x.bytes for x in frames)
        traffic = sum(value.bytes for value in values)
        return Work(steps * elements, traffic, scratch, pace, claimed_scratch=converting)

    return cost


def require_entry_per_column(owner: str, frame: Info, row: Info) -> None:
    """The second operand must be one row, as wide as the first."""
    if row.rows.differs(1) or row.cols.differs(frame.cols):
        raise OperandError(
            f"{owner} needs one row with an entry for each column of {{0}}, but got {{1}}"
        )
