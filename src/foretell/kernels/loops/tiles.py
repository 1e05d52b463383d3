"""The part of a product of matrices that stays in registers."""

from __future__ import annotations

_MOST_ACCUMULATORS = 12
"""The accumulators and the factors together fill 16 registers."""
_ACCUMULATORS_AT_PEAK = 8
"""Two units, each with four multiply-adds in flight."""


def best_tile(rows: int, columns: int, lanes: int) -> tuple[int, int]:
    """The tile's rows and vectors. One with too few accumulators would wait for their latency."""

    def parts(total: int, size: int) -> list[tuple[int, int]]:
        return [(total // size, size), (total % size > 0, total % size)]

    def cost(tile: tuple[int, int]) -> float:
        return sum(
            times * more * (max(height * vectors, _ACCUMULATORS_AT_PEAK) + (height + vectors) / 8)
            for times, height in parts(rows, tile[0])
            for more, vectors in parts(-(-columns // lanes), tile[1])
        )

    tiles = [(height, vectors) for height in range(1, 7) for vectors in range(1, 5)]
    return min((x for x in tiles if x[0] * x[1] <= _MOST_ACCUMULATORS), key=cost)
