"""How large the columns of a row group become as they are decoded."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

from foretell.io.arrow import from_numpy
from foretell.io.formats.parquet.files import opened
from foretell.io.formats.parquet.pages import Page, pages_of
from foretell.io.room import require_memory
from foretell.io.source import Part, quoted
from foretell.support.lazy import np, pa, pc

BYTES_FOR_A_DECODER = 8000
COPIES_OF_A_PAGE = 3

_SMALL_CHUNK_BYTES = 2**21
_BYTES_FOR_A_CODE = 4
_CODES_PER_BATCH = 2**16
_STRINGS_PER_BATCH = 2**10
_ROWS_PER_BAND = 2**8


class Extent(NamedTuple):
    """The bytes of a row group once it is decoded, and how they are spread over its rows."""

    height: int
    even: float
    """The bytes that every row has."""
    bands: Any = None
    """The further bytes of text in each band of rows."""
    longest: float = 0
    """The most such text in any one row."""

    @property
    def total(self) -> float:
        return self.height * self.even + (float(self.bands.sum()) if self.longest else 0)

    def batches(self, at_once: int) -> Any:
        """An upper bound on the bytes of each batch of this height."""
        starts = np.arange(0, self.height, at_once)
        stops = np.minimum(starts + at_once, self.height)
        even = (stops - starts) * self.even
        if not self.longest:
            return even
        before = np.concatenate([[0], np.cumsum(self.bands)])
        text = before[-(-stops // _ROWS_PER_BAND)] - before[starts // _ROWS_PER_BAND]
        return even + np.minimum(text, (stops - starts) * self.longest)


def _chunks(file: Any, group: int, names: Collection[str]) -> Iterator[Any]:
    """The metadata of these columns in one row group. Arrow aborts the process if it is asked
    for damaged metadata, but raises an error if it meets that in a read of no rows."""
    schema, metadata = file.metadata.schema, file.metadata.row_group(group)
    for at in range(metadata.num_columns):
        if schema.column(at).path in names:
            next(file.reader.iter_batches(0, [group], [at], use_threads=False), None)
            yield metadata.column(at)


def decoder_bytes(
    file: Any, group: int, names: Collection[str], stream: BinaryIO
) -> dict[str, float]:
    """The memory for each column while it is read: its dictionary and its largest page."""
    needs = dict.fromkeys(names, 0.0)
    for chunk in _chunks(file, group, needs):
        held = chunk.total_uncompressed_size
        if held > _SMALL_CHUNK_BYTES:  # pages of numbers are all alike
            count = None if chunk.physical_type == "BYTE_ARRAY" else 2
            held = _held_bytes(list(islice(pages_of(chunk, stream), count)))
        needs[chunk.path_in_schema] += BYTES_FOR_A_DECODER + COPIES_OF_A_PAGE * held
    return needs


def _held_bytes(pages: Sequence[Page]) -> int:
    dictionary = sum(x.size for x in pages if not x.rows)
    return dictionary + max((x.size for x in pages if x.rows), default=0)


def extents(
    part: Part, names: Collection[str], row_bytes: float, room: float, *, is_exact: bool
) -> list[Extent]:
    """The extent of each row group, with these text columns. Dictionaries and shared prefixes hide
    the amount of text, so they are decoded. Plain text is decoded only if `is_exact`."""
    found, names = [], set(names)
    with (
        opened(part, room, read_dictionary=list(names)) as (coded, _),
        opened(part, room, metadata=coded.metadata) as (plain, stream),
    ):
        for at in range(coded.num_row_groups):
            group = coded.metadata.row_group(at)
            height, even, longest = group.num_rows, row_bytes, 0
            bands = np.zeros(-(-height // _ROWS_PER_BAND))
            for name, chunk in {x.path_in_schema: x for x in _chunks(coded, at, names)}.items():
                is_text = chunk.physical_type == "BYTE_ARRAY"
                is_coded = is_text and chunk.has_dictionary_page
                is_coded &= not any("DELTA" in x for x in chunk.encodings)
                size = chunk.total_uncompressed_size
                if is_coded and size <= _SMALL_CHUNK_BYTES + _BYTES_FOR_A_CODE * height:
                    file, at_once = coded, _CODES_PER_BATCH
                elif is_text and height and (is_exact or "DELTA_BYTE_ARRAY" in chunk.encodings):
                    pages = list(pages_of(chunk, stream))
                    require_page_room(part, name, COPIES_OF_A_PAGE * _held_bytes(pages), room)
                    widest = max((x.size // x.rows for x in pages if x.rows), default=0)
                    widest = max(1, widest, _longest_entry(coded, at, name) if is_coded else 0)
                    file, at_once = plain, min(1 + _SMALL_CHUNK_BYTES // widest, _STRINGS_PER_BATCH)
                else:
                    even += size / max(1, height)
                    continue
                batches = file.iter_batches(at_once, [at], [name], use_threads=False)
                longest += _add_text(bands, batches)
            found.append(Extent(height, even, bands, longest))
    return found


def require_page_room(part: Part, name: str, needed: float, room: float) -> None:
    what = f"{part.name}: a page of column {quoted(name)}"
    require_memory(needed, room, what, "write it with smaller pages")


def _longest_entry(coded: Any, group: int, name: str) -> int:
    """The length of the longest entry in a column's dictionary, which comes with its first row."""
    batches = islice(coded.iter_batches(1, [group], [name], use_threads=False), 1)
    entries = (getattr(y, "dictionary", y) for x in batches for y in x.columns)
    return max((int(_lengths(x).max(initial=0)) for x in entries), default=0)


def _add_text(bands: Any, batches: Iterator[Any]) -> int:
    """Adds the batches' bytes of text to `bands`, and returns the most in any row."""
    start = longest = 0
    for batch in batches:
        lengths = sum(map(_lengths, batch.columns), np.zeros(batch.num_rows))
        first, offset = divmod(start, _ROWS_PER_BAND)
        sums = np.bincount(np.arange(offset, offset + len(lengths)) // _ROWS_PER_BAND, lengths)
        bands[first : first + len(sums)] += sums
        start, longest = start + len(lengths), max(longest, int(lengths.max(initial=0)))
    return longest


def _lengths(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        lengths = pc.binary_length(column.dictionary).take(column.indices)
    else:
        lengths = pc.binary_length(column.cast(pa.large_binary()))
    lengths = lengths.cast(pa.int64())
    if lengths.null_count:
        lengths = pc.fill_null(lengths, from_numpy(np.zeros(1, np.int64))[0])
    return np.frombuffer(lengths.buffers()[1], np.int64, len(lengths), 8 * lengths.offset)
