"""The driver's cache of small stored blocks, so that reading one again needs no round trip."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from foretell.backends.blocks.dask.packing import Handle
from foretell.blocked.store import LIGHT_BYTES
from foretell.blocked.thunks import Call, Stored, Thunk, copied, evaluate, leaves, one_result
from foretell.ops.operator import Context
from foretell.ops.values import Matrix

_MOST_BYTES = 2**20
_BYTES_FOR_AN_ENTRY = 2**9


class Copies:
    """Stored blocks never change. No future is held here, so workers still free their blocks."""

    def __init__(self) -> None:
        self._blocks: dict[tuple[Any, int], Matrix] = {}
        self._bytes = 0

    def results(
        self,
        tasks: Sequence[Thunk],
        context: Context,
        gather: Callable[[Sequence[Thunk]], list[Matrix]],
    ) -> list[Matrix] | None:
        """The results of tasks that only select elements. None if their blocks are not small."""
        read = (y.handle for x in tasks for y in leaves(x) if isinstance(y, Stored))
        handles = {_name(x): x for x in read}
        if not 0 < sum(x.bytes for x in handles.values()) <= LIGHT_BYTES:
            return None
        blocks: dict[Any, Any] = {x: self._blocks.get(x) for x in handles}
        missing = [handles[name] for name, block in blocks.items() if block is None]
        wanted = [Call(one_result, Stored(x, slice(None))).with_sizes(x.bytes) for x in missing]
        for handle, block in zip(missing, gather(wanted), strict=True):
            blocks[_name(handle)] = block
            self._add(handle, block)

        def rows(handle: Handle, own: slice) -> Matrix:
            return copied(blocks[_name(handle)][own])

        return [evaluate(x, context, rows)[0] for x in tasks]

    def _add(self, handle: Handle, block: Matrix) -> None:
        if self._bytes > _MOST_BYTES:
            self._blocks, self._bytes = {}, 0
        self._blocks[_name(handle)] = block
        self._bytes += handle.bytes + _BYTES_FOR_AN_ENTRY


def _name(handle: Handle) -> tuple[Any, int]:
    return handle.future.key, handle.position
