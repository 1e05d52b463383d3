"""The store on this machine: tasks run one after another, and stored blocks go to disk.

The system's page cache holds as many blocks as it has room for, outside the budget.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from foretell import catalog
from foretell.blocked.scratch import OnDisk, ScratchFile
from foretell.blocked.store import GATHER, KEEP, Capacity, Piece
from foretell.blocked.thunks import Thunk, compact, evaluate
from foretell.ops.operator import Context
from foretell.ops.values import Matrix

_LARGEST_SHARED_FILE = 2**25


class StreamingStore:
    is_remote = False

    def __init__(self, context: Context, capacity: Capacity) -> None:
        self._context = context
        self.capacity = capacity
        self._latest: Callable[[], ScratchFile | None] = lambda: None

    def _open_file(self) -> ScratchFile:
        """Small results share a file, or a loop that keeps many would run out of descriptors."""
        file = self._latest()
        if file is None or file.size > _LARGEST_SHARED_FILE:
            file = ScratchFile()
            self._latest = weakref.ref(file)
        return file

    def run(self, tasks: Sequence[Thunk], outputs: Sequence[str]) -> list[Any]:
        files = [self._open_file()] * len(outputs)
        results: list[Any] = [[] if x in (KEEP, GATHER) else None for x in outputs]
        for task in tasks:
            self._take(evaluate(task, self._context, OnDisk.rows), outputs, files, results)
        return results

    def fetch(self, tasks: Sequence[Thunk]) -> list[Matrix]:
        return list(self.run(tasks, [GATHER])[0])

    def _take(
        self, values: Any, outputs: Sequence[str], files: list[ScratchFile], results: list[Any]
    ) -> None:
        for at, (value, output) in enumerate(zip(values, outputs, strict=True)):
            if output == KEEP:
                results[at].append(Piece.of(files[at].add(value), value))
            elif output == GATHER:
                results[at].append(compact(value))
            elif results[at] is None:
                results[at] = compact(value)
            else:
                results[at] = catalog.operator(output).bind(self._context)(results[at], value)
