"""What each way to run a step costs, given which of its operands are in blocks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

from foretell.backends.blocks.strategies.strategy import Operation, Strategy
from foretell.backends.blocks.strategies.transposes import swapped_info
from foretell.blocked.matrix import row_bytes
from foretell.blocked.store import BLOCKS_IN_A_TASK, COPIES_OF_AN_ARRIVING_BLOCK, LIGHT_BYTES
from foretell.cost.capacity import cluster_capacity, disk_capacity
from foretell.cost.estimates import instruction_estimate
from foretell.cost.machine import Machine
from foretell.ir.info import Info
from foretell.ops.work import Pace
from foretell.runtime.instructions import Instruction
from foretell.runtime.placement import Home
from foretell.settings import Settings

_CALLS_IN_A_STREAMED_TASK = 8
_CALLS_TO_CHOOSE_A_STRATEGY = 10
_SPEED_OF_A_MAPPING = 3
"""The speed of a memory-mapped file, relative to a read, which copies."""
_TASKS_TO_SHUFFLE_A_BLOCK = 4
_ROUNDS_IN_A_SHUFFLE = 3
_SHARE_OF_BLOCKS_HELD = 0.5


class Price(NamedTuple):
    compute: float = 0.0
    transfer: float = 0.0
    moved: float = 0.0
    tasks: float = 0

    @property
    def seconds(self) -> float:
        return self.compute + self.transfer

    def plus(self, *others: Price) -> Price:
        return Price(*map(sum, zip(self, *others, strict=True)))

    def times(self, factor: float) -> Price:
        return Price(*[x * factor for x in self])


class BlockPricing:
    """Prices work on the run's store of blocks: the cluster if there is one, and else the disk."""

    def __init__(self, machine: Machine, settings: Settings) -> None:
        self._machine = machine
        self._cluster = cluster = machine.cluster
        self.home = Home.CLUSTER if cluster else Home.DISK
        worker = machine
        if cluster is None:
            self.capacity = disk_capacity(machine, settings)
        else:
            self.capacity = cluster_capacity(machine, cluster, settings)
            worker = machine.shared_by(cluster.workers) if cluster.shares_machine else machine
            worker = worker._replace(threads=cluster.threads)
        is_recycled = self.capacity.block_bytes <= machine.recycled_bytes
        self._worker = worker._replace(recycled_bytes=math.inf) if is_recycled else worker
        self.start_seconds = cluster.connect_seconds if cluster else 0.0

    def blocks(self, *infos: Info) -> int:
        """The number of blocks. On a cluster, small blocks that share a task count as one."""
        if any(x.is_array for x in infos):  # whose rows may be of quite different kinds
            return max(self._blocks(x.max_rows, row_bytes(x)) for x in infos)
        rows = max((x.max_rows for x in infos), default=1)
        return self._blocks(rows, max((row_bytes(x) for x in infos), default=0))

    def _blocks(self, rows: int, widest: float) -> int:
        count = max(1, -(-rows // self.capacity.rows_in_a_block(rows, widest)))
        if self._cluster is None or rows * widest >= count * LIGHT_BYTES:
            return count
        return min(count, max(self.capacity.slots, math.ceil(rows * widest / LIGHT_BYTES)))

    def driver_bytes(self, whole: float, largest: float, *, collects: bool = False) -> float:
        """What this process holds while blocks pass through it, or results come back."""
        block = min(self.capacity.block_bytes, largest)
        if self._cluster is None:
            return whole + block * BLOCKS_IN_A_TASK * _SHARE_OF_BLOCKS_HELD
        return block * COPIES_OF_AN_ARRIVING_BLOCK if collects else whole

    def collecting(self, info: Info) -> Price:
        if self._cluster is None:
            copying = Price(info.bytes / self._machine.fresh_page_bandwidth)
            return copying.plus(self.reading(info), self._tasks(self.blocks(info)))
        rounds = -(-self.blocks(info) // self.capacity.slots)
        return self._sending(info.bytes).plus(
            self._tasks(self.blocks(info), rounds), self.reading(info)
        )

    def scattering(self, info: Info) -> Price:
        return self._sending(info.bytes).plus(self.keeping(info), self._tasks(self.blocks(info)))

    def reading(self, info: Info, passes: float = 1.0) -> Price:
        """The price of reading a matrix from the store or from its file."""
        size = passes * info.bytes * (info.bytes > self.capacity.cache_bytes)
        return self._on_disk(size, self._machine.rate(Pace.READ) * _SPEED_OF_A_MAPPING)

    def scanning(self, infos: Sequence[Info]) -> Price:
        """The price of one pass over the matrices, with no work on their elements."""
        return self._tasks(self.blocks(*infos)).plus(*map(self.reading, infos))

    def keeping(self, info: Info) -> Price:
        size = max(0.0, info.bytes - self.capacity.cache_bytes)
        return self._on_disk(size, self._machine.rate(Pace.WRITE))

    def checkpoint(self, info: Info) -> Price:
        return self.keeping(info).plus(self._tasks(self.blocks(info)))

    def from_file(self, info: Info, is_local: bool) -> Price:
        """One pass over a matrix that workers leave in its file."""
        cluster, machine = self._cluster, self._machine
        if cluster is None or not (is_local and cluster.shares_machine):
            workers = cluster.workers if cluster else 1
            return Price(transfer=self._sending(info.bytes, workers).seconds)
        return self._on_disk(info.bytes, machine.rate(Pace.READ) * _SPEED_OF_A_MAPPING)

    def loading(self, info: Info, is_local: bool) -> Price:
        """A checkpoint of a file, which copies it into fresh pages."""
        workers = self._cluster.workers if self._cluster else 1
        copying = Price(info.bytes / self._worker.fresh_page_bandwidth / workers)
        return self.checkpoint(info).plus(copying, self.from_file(info, is_local))

    def transposing(self, info: Info) -> Price:
        """The price of a transpose: a shuffle from blocks of rows to blocks of columns."""
        blocks = max(self.blocks(info), self.blocks(swapped_info(info)))
        tasks = self._tasks(blocks * _TASKS_TO_SHUFFLE_A_BLOCK, _ROUNDS_IN_A_SHUFFLE)
        return self._exchanging(info.bytes, blocks).plus(tasks)

    def _exchanging(self, size: float, blocks: int) -> Price:
        workers = min(self._cluster.workers, blocks) if self._cluster else 1
        storing = self._on_disk(size, self._machine.rate(Pace.WRITE))
        return self._sending(size, workers).plus(storing)

    def running(self, instruction: Instruction, operation: Operation, strategy: Strategy) -> Price:
        """The part of a step's price that does not depend on where its operands and results are."""
        estimate = instruction_estimate(self._worker, instruction, overwrites=False)
        values = enumerate((*operation.operands, *operation.results))
        as_read = [swapped_info(x) if at in strategy.by_columns else x for at, x in values]
        blocks = self.blocks(*compress(as_read, (*strategy.split, *strategy.stacked)))
        workers = min(self._cluster.workers, blocks) if self._cluster else 1
        price = Price(strategy.work * (estimate.seconds if estimate else 0.0) / workers)
        price = price.plus(Price(_CALLS_TO_CHOOSE_A_STRATEGY * self._machine.checked_call_seconds))
        if not strategy.defers:
            passes = math.ceil(strategy.passes)
            price = price.plus(self._tasks(blocks * passes, min(passes, 2)))
        if strategy.shuffled:
            transposed = strategy.shuffled_to_columns(operation)
            replicated = strategy.shuffled - sum(x.bytes for x in transposed)
            price = price.plus(
                self._exchanging(replicated, blocks), *map(self.transposing, transposed)
            )
        shared = _bytes_of(operation.operands, strategy.split)
        totals = _bytes_of(operation.results, strategy.stacked)
        combining = Price(3 * totals * blocks / workers / self._machine.thread_bandwidth)
        return price.plus(combining, self._sending(shared * workers + totals * workers))

    def slicing(self, info: Info) -> Price:
        """The price of sending a local matrix to tasks, block by block."""
        return self._sending(info.bytes)

    def _tasks(self, count: int, rounds: int = 1) -> Price:
        if self._cluster is None:
            return Price(
                count * _CALLS_IN_A_STREAMED_TASK * self._machine.checked_call_seconds, tasks=count
            )
        seconds = count * self._cluster.task_seconds + rounds * self._cluster.round_trip_seconds
        return Price(transfer=seconds, tasks=count)

    def _sending(self, size: float, links: int = 1) -> Price:
        if self._cluster is None:
            return Price()
        return Price(transfer=size / self._cluster.network_bandwidth / links, moved=size)

    def _on_disk(self, size: float, cached_rate: float) -> Price:
        """What the system cannot cache goes at the speed of the disk itself."""
        cluster, machine = self._cluster, self._machine
        disks = 1 if cluster is None or cluster.shares_machine else cluster.workers
        rate = machine.disk_bandwidth if size / disks > machine.file_cache() else cached_rate
        return Price(transfer=size / rate / disks, moved=0.0 if cluster else size)


def _bytes_of(infos: Sequence[Info], in_blocks: Sequence[bool]) -> float:
    return sum(x.bytes for x, is_split in zip(infos, in_blocks, strict=True) if not is_split)
