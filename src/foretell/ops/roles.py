"""The kinds of work that operators on arrays do. Fusion and blocks go by role, never by name.

Each role's docstring lists the operands. Attributes, such as axes, are literal operands.
"""

from __future__ import annotations

from enum import Enum


class Role(Enum):
    ELEMENTWISE = "elementwise"
    """All operands are arrays, which broadcast."""
    CAST = "cast"
    """An array, and the new dtype."""
    REDUCE = "reduce"
    """An array, the elementwise function that joins two elements, the axes, the dtype, and
    whether the axes stay with length 1."""
    LOCATE = "locate"
    """An array, an axis, and whether that stays with length 1. Gives positions, as in `argmax`."""
    SCAN = "scan"
    """An array, the elementwise function that joins two elements, the axis and the dtype."""
    MATMUL = "matmul"
    """Two stacks of matrices, which broadcast."""
    TRANSPOSE = "transpose"
    """An array, and its axes in their new order."""
    RESHAPE = "reshape"
    """An array, and each new length."""
    BROADCAST = "broadcast"
    """An array, and each new length."""
    VIEW = "view"
    """An array, and a key (`ops.core.keys`) with no arrays in it."""
    GATHER = "gather"
    """An array, and a key with arrays."""
    UPDATE = "update"
    """An array, the new values, and a key with no arrays."""
    SCATTER = "scatter"
    """An array, the new values, and a key with arrays."""
    REINTERPRET = "reinterpret"
    """An array, and a new way to read its memory: as overlapping windows, or as another dtype."""
    CONCATENATE = "concatenate"
    """The axis, and then arrays of one dtype."""
    POSITIONS = "positions"
    """A length. Gives 0, 1, 2 and so on, as in `arange`."""
    SAME = "same"
    """The result has the elements and the shape of the first operand."""
    CONVERSION = "conversion"
    """A conversion between an array and a matrix or a scalar."""
    ALONG_AXIS = "along an axis"
    """An array, and an axis. Each line along the axis is independent, as in a sort. Any further
    array is the same for all lines."""
    BY_MATRIX = "by matrix"
    """Each matrix in the last two axes is independent, as in a factorization."""
    ALONG_AXES = "along axes"
    """An array, and axes. Each subarray along those axes is independent, as in an FFT."""


VIEWING = (Role.VIEW, Role.TRANSPOSE, Role.RESHAPE, Role.BROADCAST, Role.REINTERPRET)
"""The roles whose result may share its operand's memory."""
