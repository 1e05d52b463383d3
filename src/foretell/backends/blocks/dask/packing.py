"""Pickles thunks, so that the scheduler needs neither foretell nor time to read them."""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import cloudpickle

from foretell.backends.blocks.dask.block_cache import size_of
from foretell.backends.blocks.strategies.by_partition import BlockOperation
from foretell.blocked.thunks import Shared, Slice, Thunk, to_send
from foretell.ops.values import Matrix, holds_elements, is_frame
from foretell.support.lazy import np

_LARGEST_EMBEDDED_BYTES = 2**15
"""A smaller value is cheaper to repeat in each task than to fetch from another worker."""

Parcel = tuple[bytes, list[Any]]
"""A pickle, and its arrays' memory, which Dask sends with no copy."""


class Handle(NamedTuple):
    """Refers to a stored block by a task's future and the position among its results."""

    future: Any
    position: int
    bytes: int


class Packer:
    """Pickles the tasks of one graph. `send` adds a matrix's rows to the graph, and gives a key."""

    def __init__(self, send: Callable[[Matrix, slice], Any]) -> None:
        self._send = send
        self._steps: dict[BlockOperation, bytes] = {}

    def packed(self, thunks: Sequence[Thunk]) -> tuple[bytes, list[Any]]:
        """The pickled thunks, and the keys of the Dask tasks that they depend on."""
        needs: dict[Any, int] = {}

        def need(key: Any) -> int:
            return needs.setdefault(key, len(needs))

        def reference(part: Any) -> Any:
            kind = type(part)
            if kind is Handle:
                return "kept", need(part.future.key), part.position
            if kind is BlockOperation:
                if part not in self._steps:
                    self._steps[part] = cloudpickle.dumps(part)
                return "step", self._steps[part]
            if kind is Shared and _is_large(part.value, slice(None)):
                return "sent", need(self._send(part.value, slice(None)))
            if kind is Slice and _is_large(part.matrix, part.rows):
                return "sent", need(self._send(part.matrix, part.rows))
            return None

        stream = io.BytesIO()
        pickler = _Pickler(stream)
        pickler.reference = reference
        try:
            pickler.dump(thunks)
        finally:
            del pickler.reference
        return stream.getvalue(), list(needs)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    reference: Callable[[Any], Any]

    def persistent_id(self, part: Any) -> Any:
        return self.reference(part)


def _is_large(value: Any, rows: slice) -> bool:
    if is_frame(value):  # only a parcel leaves out the rest of a sliced frame
        return True
    has_rows = holds_elements(value) and bool(value.shape)
    return has_rows and size_of_rows(value, rows) > _LARGEST_EMBEDDED_BYTES


def size_of_rows(matrix: Matrix, rows: slice) -> float:
    """The bytes in `rows`, assuming that all rows are the same size."""
    height = int(matrix.shape[0])
    return size_of(matrix) * len(range(height)[rows]) / max(height, 1)


def parcel(matrix: Matrix) -> Parcel:
    buffers: list[pickle.PickleBuffer] = []
    header = pickle.dumps(to_send(matrix), protocol=5, buffer_callback=buffers.append)
    return header, [np.frombuffer(x.raw(), np.uint8) for x in buffers]


def _opened(sent: Parcel) -> Matrix:
    header, buffers = sent
    buffers[:] = [x.copy() if x.ctypes.data % 8 else x for x in buffers]
    return pickle.loads(header, buffers=buffers)


class Unpacker(pickle.Unpickler):
    """Unpickles thunks. A Stored's handle becomes a task's outcome and a position. Steps are cached
    for each `owner`, as their kernels depend on its settings."""

    def __init__(self, payload: bytes, needs: Sequence[Any], owner: object) -> None:
        super().__init__(io.BytesIO(payload))
        self._needs = needs
        self._owner = owner

    def persistent_load(self, reference: Any) -> Any:
        kind, which, *position = reference
        if kind == "step":
            return _step(which, self._owner)
        needed = self._needs[which]
        return Shared(_opened(needed)) if kind == "sent" else (needed, *position)


@lru_cache(maxsize=128)
def _step(payload: bytes, _owner: object) -> Any:
    return pickle.loads(payload)
