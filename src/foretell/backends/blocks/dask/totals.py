"""Passes that give only small reductions, as each iteration of an iterative method does.

Their time is mostly the scheduler's. So the blocks on one worker share a task, and the driver
combines the results. It does so in block order, so rounding does not depend on where blocks are.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from foretell.backends.blocks.dask.packing import size_of_rows
from foretell.blocked.thunks import Call, Slice, Stored, Thunk, leaves

_MOST_BYTES = 2**21
_BYTES_FOR_AN_ENTRY = 2**10
_MOST_IN_A_GROUP = 8
"""A task cannot be cancelled once it runs."""


def are_small(tasks: Sequence[Thunk]) -> bool:
    sizes = (x.totals_bytes if isinstance(x, Call) else math.inf for x in tasks)
    return sum(sizes) + len(tasks) * _BYTES_FOR_AN_ENTRY <= _MOST_BYTES


def main_inputs(tasks: Sequence[Thunk]) -> list[Any] | None:
    """The future of each task's largest stored block, or None if the tasks cannot be grouped."""
    futures = []
    for task in tasks:
        parts = list(leaves(task))
        handles = [x.handle for x in parts if isinstance(x, Stored)]
        main = max(handles, key=lambda x: x.bytes, default=None)
        # A group holds all its rows from the driver at once.
        sent = sum(size_of_rows(x.matrix, x.rows) for x in parts if isinstance(x, Slice))
        if main is None or sent * _MOST_IN_A_GROUP > main.bytes:
            return None
        futures.append(main.future)
    return futures


def grouped_by_holder(
    keys: Sequence[Any], holders: Mapping[Any, Sequence[str]], threads: int
) -> list[list[int]]:
    """Groups of positions in `keys`, at least one per thread of a worker. A lost block is alone."""
    at_worker: defaultdict[str, list[int]] = defaultdict(list)
    for at, key in enumerate(keys):
        homes = holders.get(key) or [f"nowhere {at}"]
        at_worker[min(homes, key=lambda x: len(at_worker[x]))].append(at)
    groups = []
    for held in at_worker.values():
        count = min(len(held), threads * math.ceil(len(held) / (threads * _MOST_IN_A_GROUP)))
        groups += [held[first::count] for first in range(count)]
    return groups
