"""Decides when to split an operator among threads, if its lines or elements are independent."""

from __future__ import annotations

from foretell.ir.info import ELEMENT_BYTES, Info
from foretell.ops.threads import MOST_THREADS
from foretell.ops.work import Pace, Work

ELEMENTS_IN_A_PIECE = 2**15
_FEWEST_PIECES = 4


def axis_to_share(x: Info, along: int | None = None) -> int | None:
    """The first axis, other than `along`, that splits the array into cache-sized pieces."""
    if not (x.lengths and x.elements >= _FEWEST_PIECES * ELEMENTS_IN_A_PIECE):
        return None
    fitting = (
        at for at, length in enumerate(x.lengths) if x.elements <= ELEMENTS_IN_A_PIECE * length
    )
    return next((at for at in fitting if at != along), None)


def shared_if(axis: int | None, work: Work) -> Work:
    """Adjusts `work` for a split along `axis`. Each thread holds a copy of a piece, and its
    result."""
    if axis is None:
        return work
    pieces = 2 * MOST_THREADS * ELEMENTS_IN_A_PIECE * ELEMENT_BYTES
    return work._replace(pace=Pace.IRREGULAR_PIECES, rare_scratch=work.rare_scratch + pieces)
