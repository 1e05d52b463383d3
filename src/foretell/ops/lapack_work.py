"""The cost of LAPACK's routines, for factorizations of both matrices and arrays."""

from __future__ import annotations

import math
from typing import NamedTuple

from foretell.ops.work import Pace, Serial

_LARGEST_CACHED_SIDE = 2000
_SLOWDOWN_PER_DOUBLING, _MOST_SLOWDOWN = 0.5, 1.7


class RoutineCost(NamedTuple):
    """The cost model of one routine. Its large blocks run at nearly the rate of a matrix product.
    The panels between them use one thread, and dominate for a small or narrow matrix."""

    square_flops: float
    """The coefficient of the cube of the shorter side."""
    square_steps: float
    """Steps in panels: the coefficient of the square of the shorter side."""
    tall_flops: float = 0
    tall_steps: float = 0
    """The `tall_` coefficients are the same, with one factor replaced by the longer side."""
    sweeps: bool = False
    """Whether each column rereads the rest of the matrix, which is slow beyond the cache."""

    def flops(self, rows: int, cols: int) -> float:
        side = min(rows, cols)
        flops = (self.tall_flops * max(rows, cols) + self.square_flops * side) * side**2
        doublings = math.log2(max(1, side / _LARGEST_CACHED_SIDE)) * self.sweeps
        return flops * min(1 + _SLOWDOWN_PER_DOUBLING * doublings, _MOST_SLOWDOWN)

    def panels(self, rows: int, cols: int, times: float = 1, passes: float = 0) -> Serial:
        """The serial work. `passes` adds steps per element, for the checks around the routine."""
        steps = (self.tall_steps + passes) * rows * cols + self.square_steps * min(rows, cols) ** 2
        return Serial(times * steps, Pace.PANELS)


LU = RoutineCost(2 / 3, 3.8)
INVERSE = RoutineCost(8 / 3, 4)
TRIANGULAR_INVERSE = RoutineCost(0.4, 1)
CHOLESKY = RoutineCost(0.39, 3)
REFLECTIONS = RoutineCost(0, 0, 1.4, 22, sweeps=True)
QR = RoutineCost(0, 0, 2.7, 48, sweeps=True)
SYMMETRIC_VALUES = RoutineCost(1.9, 37, sweeps=True)
SYMMETRIC_VECTORS = RoutineCost(5.2, 45, sweeps=True)
GENERAL_VALUES = RoutineCost(14, 150)
GENERAL_VECTORS = RoutineCost(24, 200)
SINGULAR_VALUES = RoutineCost(7.6, 12, 1.7, 25, sweeps=True)
SINGULAR_VECTORS = RoutineCost(11, 40, 4.5, 60, sweeps=True)
