"""When threads share out an operator that works on each line, or on each element, by itself."""

from __future__ import annotations

from foretell.ir.info import ELEMENT_BYTES, Info
from foretell.ops.threads import MOST_THREADS
from foretell.ops.work import Pace, Work

ELEMENTS_IN_A_PIECE = 2**15
_FEWEST_PIECES = 4


def axis_to_share(x: Info, along: int | None = None) -> int | None:
    """The first along which it can be cut into pieces that each fit in the cache."""
    if not (x.lengths and x.elements >= _FEWEST_PIECES * ELEMENTS_IN_A_PIECE):
        return None
    fitting = (
        at for at, length in enumerate(x.lengths) if x.elements <= ELEMENTS_IN_A_PIECE * length
    )
    return next((at for at in fitting if at != along), None)


def shared_if(axis: int | None, work: Work) -> Work:
    """Each thread holds the result for a piece, and a copy of that piece."""
    if axis is None:
        return work
    pieces = 2 * MOST_THREADS * ELEMENTS_IN_A_PIECE * ELEMENT_BYTES
    return work._replace(pace=Pace.IRREGULAR_PIECES, rare_scratch=work.rare_scratch + pieces)
