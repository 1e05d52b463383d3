"""Brings the measurements of a parfor's iterations back from the workers."""

from __future__ import annotations

import io
import pickle
from collections.abc import Iterable, Sequence
from typing import Any

from foretell.ir.spans import Source
from foretell.runtime.profiler import BlockProfile, Profiler


class _Packer(pickle.Pickler):
    def persistent_id(self, part: Any) -> Any:
        return (part.name, part.text) if isinstance(part, Source) else None


class _Unpacker(pickle.Unpickler):
    """Sources compare by identity, so spans must come to lie in this process's own."""

    def __init__(self, payload: bytes, sources: dict[tuple[str, str], Source]) -> None:
        super().__init__(io.BytesIO(payload))
        self._sources = sources

    def persistent_load(self, key: Any) -> Source:
        return self._sources.setdefault(key, Source(*key))


def packed(profiler: Profiler) -> bytes:
    stream = io.BytesIO()
    _Packer(stream).dump((profiler.operations, profiler.blocks))
    return stream.getvalue()


def merge(
    profiler: Profiler, payloads: Sequence[bytes], sources: Iterable[Source], seconds: float
) -> None:
    """The times of all workers are scaled to add up to the `seconds` that the loop took."""
    known = {(x.name, x.text): x for x in sources}
    parts = [_Unpacker(x, known).load() for x in payloads]
    busy = sum(x.seconds for operations, _ in parts for x in operations.values())
    busy += sum(x.own_seconds for _, blocks in parts for x in blocks.values())
    share = seconds / (busy or 1)
    for operations, blocks in parts:
        for key, theirs in operations.items():
            theirs.seconds *= share
            if (own := profiler.operations.setdefault(key, theirs)) is not theirs:
                own.calls += theirs.calls
                own.seconds += theirs.seconds
        for place, theirs in blocks.items():
            block = profiler.blocks.setdefault(place, BlockProfile(theirs.block))
            block.runs += theirs.runs
            block.count += theirs.count
            block.natively |= theirs.natively
            block.own_seconds += theirs.own_seconds * share
