"""SystemDS's binary format: blocks of a matrix or frame in a Hadoop SequenceFile."""

from foretell.io.formats.binary.blocks import read_blocks
from foretell.io.formats.binary.frame import read_frame, read_header, write_frame
from foretell.io.formats.binary.matrix import read_matrix, write_matrix

__all__ = ["read_blocks", "read_frame", "read_header", "read_matrix", "write_frame", "write_matrix"]
