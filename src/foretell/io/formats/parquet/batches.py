"""Decodes row groups into batches of rows, within the room that the budget leaves."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from tempfile import TemporaryFile
from typing import Any, BinaryIO, NamedTuple

from foretell.io.arrow import string
from foretell.io.blockwise.tasks import runs
from foretell.io.costs import PARQUET_DECODER_BYTES
from foretell.io.formats.parquet.expansion import (
    BYTES_FOR_A_DECODER,
    COPIES_OF_A_PAGE,
    decoder_bytes,
    require_page_room,
)
from foretell.io.formats.parquet.files import footer_bytes, opened
from foretell.io.formats.parquet.outline import File, Key, keys_of
from foretell.io.formats.parquet.types import converted
from foretell.io.room import require_memory
from foretell.io.source import quoted
from foretell.support.lazy import pa

_SHARE_FOR_DECODERS = 0.3
_BYTES_FOR_AN_ARRAY = 2000


class Batch(NamedTuple):
    height: int
    columns: list[Any]


class Decoder(NamedTuple):
    """Decodes one file. It can be pickled."""

    file: File
    keys: list[Key]
    schema: Any
    """The schema of the batches that it gives."""
    rounds: bool
    room: float

    def batches(self, groups: Iterable[int], height: int) -> Iterator[Batch]:
        """Batches of this height, except the last of each row group."""
        part, constants = self.file.part, self.file.constants
        types = dict(zip(self.keys, self.schema.types, strict=True))
        names = list(dict.fromkeys(x[0] for x in self.keys if x not in constants))
        with opened(part, self.room) as (file, stream):
            held = footer_bytes(stream) + _BYTES_FOR_AN_ARRAY * len(names)
            require_memory(held, self.room, f"{part.name}: a row of {len(names):,} columns")
            for group in groups:
                bunches = self._bunches(file, group, names, stream, held)
                readers = [self._decoded(file, group, x, height, types) for x in bunches]
                rows = 0
                for pieces in _side_by_side(readers):
                    stored = [column for x in pieces for column in x.columns]
                    keys = keys_of(name for x in pieces for name in x.schema.names)
                    found, count = dict(zip(keys, stored, strict=True)), pieces[0].num_rows
                    for key in constants.keys() & types.keys():
                        found[key] = pa.repeat(string(constants[key]).cast(types[key]), count)
                    rows += count
                    yield Batch(count, [found[key] for key in self.keys])
                if rows != self.file.heights[group]:
                    raise part.error(f"expected {self.file.heights[group]:,} rows, found {rows:,}")

    def _bunches(
        self, file: Any, group: int, names: list[str], stream: BinaryIO, held: float
    ) -> list[list[str]]:
        """The columns, in runs that can be decoded at the same time."""
        most = min(PARQUET_DECODER_BYTES, _SHARE_FOR_DECODERS * self.room)
        size = file.metadata.row_group(group).total_byte_size
        at_worst = COPIES_OF_A_PAGE * size + BYTES_FOR_A_DECODER * len(names)
        if math.isinf(self.room) or at_worst <= most or not names:
            return [names]
        needs = decoder_bytes(file, group, names, stream)
        largest = max(names, key=needs.__getitem__)
        require_page_room(self.file.part, largest, held + needs[largest], self.room)
        return [names[run] for run in runs(needs.values(), most)]

    def _decoded(
        self, file: Any, group: int, names: list[str], height: int, types: dict[Key, Any]
    ) -> Iterator[Any]:
        for batch in file.iter_batches(height, [group], names, use_threads=False):
            batch.validate(full=True)
            found = batch.schema.names
            pairs = zip(keys_of(found), batch.columns, strict=True)
            columns = [self._converted(key, column, types.get(key)) for key, column in pairs]
            yield pa.RecordBatch.from_arrays(columns, found) if columns else batch

    def _converted(self, key: Key, column: Any, held: Any) -> Any:
        if held is None:  # it only shares its name with a chosen column
            return pa.nulls(len(column))
        try:
            return converted(column, held, rounds=self.rounds)
        except pa.ArrowException as error:
            raise self.file.part.error(
                f"a frame cannot hold column {quoted(key[0])}: {error!s:.160}; "
                "pass columns=[...] to read the others"
            ) from None


def _side_by_side(readers: Sequence[Iterator[Any]]) -> Iterator[list[Any]]:
    """Zips the readers' batches. Only one reader runs at a time, so the others' batches wait on
    disk."""
    if len(readers) == 1:
        yield from ([batch] for batch in readers[0])
        return
    with TemporaryFile() as waiting:
        places, schemas = [], []
        for reader in readers:
            own, schema = [], None
            for batch in reader:
                own.append((waiting.tell(), waiting.write(batch.serialize())))
                schema = batch.schema
            places.append(own)
            schemas.append(schema)
        for row in zip(*places, strict=True):
            pieces = []
            for (start, size), schema in zip(row, schemas, strict=True):
                waiting.seek(start)
                pieces.append(pa.ipc.read_record_batch(pa.py_buffer(waiting.read(size)), schema))
            yield pieces
