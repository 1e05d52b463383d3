"""Takes the rows of matrices through several iterations of a kernel, a block at a time.

A stencil reads one buffer and writes the other in turn. Each iteration trails the one before by the
stencil's radius, so the rows that it reads are ready, and those that it overwrites are no longer
needed. Each thread has a band of rows, of which each iteration leaves out `radius` more rows at
either end. The wedges that this leaves between the bands are computed afterwards.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

from foretell.backends.cpu.shared_parts import run_parts

_LEAST_WEDGES_IN_A_BAND = 2

Sweep = Callable[[Sequence[tuple[int, int]], int], None]
"""Takes iterations, each with its first row, and a number of rows. It runs them on one thread, in
blocks from the top, and takes each block through the iterations in their order."""


def run_stencil(sweep: Sweep, iterations: int, rows: int, radius: int, threads: int) -> None:
    wedge = 2 * radius * iterations
    bands = min(threads, rows // (_LEAST_WEDGES_IN_A_BAND * wedge))
    if not bands:
        for at in range(iterations):
            sweep([(at, 0)], rows)
        return

    def between(at: int, start: int, stop: int) -> None:
        if start < stop:
            sweep([(at, start)], stop - start)

    def band(ends: tuple[int, int]) -> None:
        top, bottom = ends
        for at in range(iterations):
            between(at, top and top + at * radius, top + wedge - at * radius)
        skewed = [(at, top + wedge - at * radius) for at in range(iterations)]
        sweep(skewed, bottom - top - wedge)

    def wedge_at(row: int) -> None:
        for at in range(iterations):
            between(at, row - at * radius, min(rows, row + at * radius))

    borders = [rows * at // bands for at in range(bands + 1)]
    run_parts(band, [*pairwise(borders)], threads, calls_blas=False)
    run_parts(wedge_at, borders[1:], threads, calls_blas=False)
