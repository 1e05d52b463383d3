"""Parquet: a matrix if all its columns are numbers, and otherwise a frame.

`pyarrow.dataset` is not used: it imports pandas, and its scanner reads ahead of any budget.
"""

from foretell.io.formats.parquet.output import write_frame, write_frame_blocks, write_matrix
from foretell.io.formats.parquet.reading import (
    frame_tasks,
    read_blocks,
    read_frame,
    read_header,
    read_matrix,
    sample_frame,
)

__all__ = [
    "frame_tasks",
    "read_blocks",
    "read_frame",
    "read_header",
    "read_matrix",
    "sample_frame",
    "write_frame",
    "write_frame_blocks",
    "write_matrix",
]
