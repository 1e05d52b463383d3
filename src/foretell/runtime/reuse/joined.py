"""A deferred `cbind` or `rbind`, whose products can be computed from its parts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from foretell.ir.info import matrix_info
from foretell.ops.values import Dense, Elsewhere
from foretell.runtime.placement import Home
from foretell.support.lazy import np

ROWS, COLUMNS = 0, 1


class Parts(NamedTuple):
    matrices: Sequence[Dense]
    axis: int


class Joined(Elsewhere):
    """Like a matrix in blocks, it is collected when a kernel needs it."""

    backend = Home.LOCAL.value

    def __init__(self, parts: Parts, key: bytes) -> None:
        self.content: Parts | Dense = parts
        """The parts, until the matrix is collected."""
        self.key = key
        self.uses = 0
        extents = list(parts.matrices[0].shape)
        extents[parts.axis] = sum(x.shape[parts.axis] for x in parts.matrices)
        self.shape = extents[0], extents[1]
        self.info = matrix_info(*self.shape)

    @property
    def is_apart(self) -> bool:
        return isinstance(self.content, Parts)

    def collected(self) -> Dense:
        content = self.content
        if isinstance(content, Parts):
            content = self.content = np.concatenate(*content, out=np.empty(self.shape))
        return content

    def by_columns(self) -> Dense | None:
        """The matrix in column order, if its parts are. That is quicker to make and to multiply."""
        content = self.content
        if not isinstance(content, Parts) or content.axis != COLUMNS:
            return None
        if not all(x.flags.f_contiguous for x in content.matrices):
            return None
        if len(content.matrices) > 1:
            matrix = np.concatenate(*content, out=np.empty(self.shape, order="F"))
            content = self.content = Parts([matrix], COLUMNS)
        return content.matrices[0]
