"""How large the columns of a row group become as they are decoded."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any, BinaryIO

from foretell.io.formats.parquet.files import opened
from foretell.io.source import Part
from foretell.support.lazy import pa, pc

BYTES_FOR_A_DECODER = 8000
COPIES_OF_A_PAGE = 3

_SMALL_CHUNK_BYTES = 2**21
_BYTES_FOR_A_CODE = 4
_CODES_PER_BATCH = 2**18


def _chunks(group: Any, names: Collection[str]) -> Iterator[Any]:
    chunks = map(group.column, range(group.num_columns))
    return (x for x in chunks if x.path_in_schema in names)


def decoder_bytes(group: Any, names: Collection[str], stream: BinaryIO) -> dict[str, float]:
    """What each column holds while it is being read: its dictionary and one page."""
    needs = dict.fromkeys(names, 0.0)
    for chunk in _chunks(group, needs):
        pages = chunk.total_uncompressed_size
        if pages > _SMALL_CHUNK_BYTES:
            starts = {chunk.data_page_offset, chunk.dictionary_page_offset} - {None, 0}
            pages = sum(_page_bytes(stream, x) for x in starts)
        needs[chunk.path_in_schema] += BYTES_FOR_A_DECODER + COPIES_OF_A_PAGE * pages
    return needs


def _page_bytes(stream: BinaryIO, start: int) -> int:
    """Arrow does not tell it. A page starts with its type and then this, in Thrift's coding."""
    stream.seek(start + 3)
    coded = 0
    for place, byte in enumerate(stream.read(5)):
        coded |= (byte & 127) << (7 * place)
        if byte < 128:
            break
    return coded >> 1


def text_bytes(part: Part, names: Collection[str], room: float) -> list[int]:
    """Of these columns, in each row group. A dictionary hides how often each string is used."""
    totals, names = [], set(names)
    with opened(part, room, read_dictionary=list(names)) as (file, _):
        for at in range(file.num_row_groups):
            group, total = file.metadata.row_group(at), 0
            most_if_coded = _SMALL_CHUNK_BYTES + _BYTES_FOR_A_CODE * group.num_rows
            for chunk in _chunks(group, names):
                is_coded = chunk.has_dictionary_page and chunk.physical_type == "BYTE_ARRAY"
                is_coded &= not any("DELTA" in x for x in chunk.encodings)
                if is_coded and chunk.total_uncompressed_size <= most_if_coded:
                    name = chunk.path_in_schema
                    batches = file.iter_batches(_CODES_PER_BATCH, [at], [name], use_threads=False)
                    total += sum(_spelled_bytes(x.column(0)) for x in batches)
                else:
                    total += chunk.total_uncompressed_size
            totals.append(total)
    return totals


def _spelled_bytes(column: Any) -> int:
    if not pa.types.is_dictionary(column.type):
        return int(column.nbytes)
    lengths = pc.binary_length(column.dictionary).take(column.indices)
    return int(pc.sum(lengths, min_count=0).as_py())
