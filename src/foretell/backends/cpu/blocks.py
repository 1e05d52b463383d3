"""Where a block of rows lies in memory, and how the next one is fetched meanwhile."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from foretell.backends.cpu.assembly import Assembly, Index
from foretell.backends.cpu.schedule import CELLS_IN_A_LINE, WIDEST_PREFETCHED, Schedule
from foretell.kernels.cplan import Layout


class Block(NamedTuple):
    rows: Index
    pointers: Mapping[int, str]
    """For each node that lives in memory row by row, its first cell in this block."""
    planes: Mapping[int, str]
    """For each node that lives in planes, the first of them."""


class Prefetch(NamedTuple):
    """Runs of cells that one stage fetches while it computes."""

    runs: Sequence[tuple[str, int]] = ()

    def trip(self, code: Assembly, number: Index, trips: int) -> None:
        for pointer, cells in self.runs:
            step = -(-cells // trips)
            share = code.advance(pointer, code.multiply(number, step))
            for line in range(0, step, CELLS_IN_A_LINE):
                code.prefetch(code.advance(share, line))


def shared_prefetches(code: Assembly, schedule: Schedule, block: Block) -> list[Prefetch]:
    """For each stage, a part of the operands' next block in proportion to its work.

    The CPU's own prefetcher idles while stages work in the cache. Stages along the rows fetch the
    operands of their own width, and get no part here.
    """
    nodes, height, stages = schedule.cplan.nodes, schedule.block_rows, schedule.stages
    hosts = [x.is_product or (bool(schedule.planes) and x.width > 1) for x in stages]
    fetched = {x.width for x, is_host in zip(stages, hosts, strict=True) if not is_host} - {1}
    runs = [
        (at, height * nodes[at].pitch)
        for at in schedule.operands
        if nodes[at].layout is Layout.ROWS and nodes[at].width not in fetched
        if nodes[at].pitch <= min(WIDEST_PREFETCHED, nodes[at].width + CELLS_IN_A_LINE)
    ]
    weights = [stage.flops * is_host for stage, is_host in zip(stages, hosts, strict=True)]
    cells_per_flop = sum(cells for _, cells in runs) / (sum(weights) or 1)
    prefetches, done = [], 0.0
    for weight in weights:
        start, stop = round(done * cells_per_flop), round((done + weight) * cells_per_flop)
        done += weight
        parts = []
        for at, cells in runs:
            first, last = max(start, 0), min(stop, cells)
            if first < last:
                parts.append((code.advance(block.pointers[at], cells + first), last - first))
            start, stop = start - cells, stop - cells
        prefetches.append(Prefetch(parts))
    return prefetches
