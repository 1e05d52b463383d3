"""SystemDS's binary format: blocks of a matrix or frame in a Hadoop SequenceFile."""

from foretell.io.formats.binary.blocks import read_blocks
from foretell.io.formats.binary.frame import (
    frame_tasks,
    read_frame,
    read_header,
    write_frame,
    write_frame_blocks,
)
from foretell.io.formats.binary.matrix import read_matrix, write_matrix

__all__ = [
    "frame_tasks",
    "read_blocks",
    "read_frame",
    "read_header",
    "read_matrix",
    "write_frame",
    "write_frame_blocks",
    "write_matrix",
]
