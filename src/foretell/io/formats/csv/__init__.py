"""Delimited text, as programs and people save it."""

from foretell.io.formats.csv.frame import frame_tasks, read_frame
from foretell.io.formats.csv.matrix import read_blocks, read_matrix
from foretell.io.formats.csv.output import write_frame, write_frame_rows, write_matrix, write_rows

__all__ = [
    "frame_tasks",
    "read_blocks",
    "read_frame",
    "read_matrix",
    "write_frame",
    "write_frame_rows",
    "write_matrix",
    "write_rows",
]
