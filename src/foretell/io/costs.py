"""The cost rules of `read` and `write`."""

from __future__ import annotations

import math

from foretell.io.format_table import Format, format_named, format_to_write
from foretell.ir.info import ELEMENT_BYTES, Info, Kind
from foretell.ops.frame_schema import BYTES_FOR_A_COLUMN
from foretell.ops.work import Library, Pace, Work

_TEXT_BYTES_PER_NUMBER = 12
ARROW_FROM_BYTES = 2**22
"""Python parses a smaller file in less time than Arrow takes to import."""
ARROW_FROM_ELEMENTS = 100_000
"""Python writes fewer elements in less time than Arrow takes to import."""
_SLOWER_BY_PYTHON = 5
_SLOWER_IF_ENCODED = 4
_SLOWER_IF_LISTED = 1.8
_BYTES_IN_FLIGHT = 30e6
_CHUNK_BYTES = 2**19
BYTES_FOR_A_CHARACTER = 12
_BYTES_FOR_A_LISTED_ELEMENT = 22
_LONGEST_NUMBER = 25
_LINES_HELD = 2
_BYTES_IN_BUFFERS = 8e6
BYTES_FOR_AN_ELEMENT_OF_A_LONG_LINE = 200
BYTES_FOR_A_LISTED_FRAME_ELEMENT = 350
_COPIES_OF_LISTED_TEXT = 4
COPIES_TO_PARSE_A_FRAME = 3
BYTES_TO_REGROUP_AN_ENTRY = 120

PARQUET_BYTES_FOR_A_COLUMN = 5000
PARQUET_BYTES_FOR_A_CHUNK = 1400
"""Memory for the footer's entry on one column of one row group."""
PARQUET_DECODER_BYTES = 64e6
"""Under a budget, the most memory for the columns that are decoded at the same time."""
_PARQUET_PAGE_BYTES = 6e6
_ELEMENTS_PER_ROW_GROUP = 2**20
_FEWEST_ROWS_IN_A_GROUP = 128
_COPIES_OF_A_ROW_GROUP = 2
_COPIES_TO_ENCODE = 5
_MOST_ENCODER_BYTES = 40e6


def parquet_group_rows(rows: float, cols: float) -> int:
    """The rows per row group that balance the memory for one group and for the footer."""
    balanced = math.sqrt(rows * PARQUET_BYTES_FOR_A_CHUNK / ELEMENT_BYTES / _COPIES_OF_A_ROW_GROUP)
    return int(max(1, _ELEMENTS_PER_ROW_GROUP // max(cols, 1), balanced, _FEWEST_ROWS_IN_A_GROUP))


def parquet_writer_bytes(rows: float, cols: float) -> float:
    height = parquet_group_rows(rows, cols)
    elements = _COPIES_OF_A_ROW_GROUP * min(rows, height) * ELEMENT_BYTES
    return cols * (
        PARQUET_BYTES_FOR_A_COLUMN + elements + PARQUET_BYTES_FOR_A_CHUNK * rows / height
    )


def parquet_encoder_bytes(size: float) -> float:
    """The memory for the dictionary and the pages of a column of at most `size` bytes."""
    return min(_COPIES_TO_ENCODE * size, _MOST_ENCODER_BYTES)


def _with_parquet_columns(work: Work, value: Info, *, reads: bool) -> Work:
    """Each column has its own buffers and metadata, which in a wide file outweigh the elements."""
    rows, cols = value.max_rows, value.max_cols
    if not reads:
        held = parquet_writer_bytes(rows, cols)
        rare, pages = work.rare_scratch + held / 2, parquet_encoder_bytes(value.bytes)
        return work._replace(scratch=held, rare_scratch=rare, claimed_scratch=pages)
    pages = min(3 * rows * ELEMENT_BYTES, _PARQUET_PAGE_BYTES) * cols
    usual = 3 * PARQUET_BYTES_FOR_A_COLUMN * cols + min(pages, PARQUET_DECODER_BYTES)
    return work._replace(scratch=work.scratch + usual, rare_scratch=work.rare_scratch + pages)


def _with_long_lines(work: Work, cols: float) -> Work:
    """A line of CSV is held whole, along with its values and the line before it."""
    held = cols * (_LINES_HELD * _LONGEST_NUMBER + 2 * ELEMENT_BYTES)
    return work._replace(scratch=work.scratch + held) if held > _CHUNK_BYTES else work


def _with_long_rows(work: Work, value: Info, file_format: Format) -> Work:
    """Writers, and the LIBSVM reader, handle whole rows and claim the memory for them."""
    if file_format.is_plain:
        row: float = 2 * ELEMENT_BYTES * value.max_cols
    else:
        row = min(value.max_cols, value.stored_elements) * BYTES_FOR_AN_ELEMENT_OF_A_LONG_LINE
    return work._replace(claimed_scratch=work.claimed_scratch + row)


def _transfer(value: Info, file_format: Format, *, reads: bool) -> Work:
    elements = sum(
        x.elements * (1 if file_format.stores_zeros else x.density) for x in value.items or [value]
    )
    numbers = elements * file_format.numbers_per_element
    if not numbers:
        is_plain = file_format.is_plain
        flops = value.bytes * (1 if is_plain else _SLOWER_IF_ENCODED)
        pace = Pace.READ if reads else Pace.WRITE
        arrow = (Library.FILES,) if file_format.needs_arrow else ()
        decoded = 0 if is_plain else value.bytes
        rare = 2 * decoded + min(value.bytes * (1 if is_plain else 4), _BYTES_IN_BUFFERS)
        work = Work(flops, 0, decoded / 4, pace, loads=arrow, rare_scratch=rare)
        is_table = file_format.name == "parquet" and value.kind in (Kind.MATRIX, Kind.FRAME)
        return _with_parquet_columns(work, value, reads=reads) if is_table else work
    text, pace = numbers * _TEXT_BYTES_PER_NUMBER, Pace.PARSE if reads else Pace.FORMAT
    if not (text >= ARROW_FROM_BYTES if reads else elements >= ARROW_FROM_ELEMENTS):
        objects = min(text, _CHUNK_BYTES) * BYTES_FOR_A_CHARACTER
        return Work(numbers * _SLOWER_BY_PYTHON, value.bytes + text, objects, pace)
    loads = (Library.FILES,)
    kept = min(_BYTES_IN_FLIGHT * (1 if reads else 2), text * BYTES_FOR_A_CHARACTER)
    return Work(numbers, value.bytes + text, 0, pace, loads=loads, rare_scratch=kept, kept=kept)


def read_cost(result: Info, path: Info, format_name: Info, *_: Info) -> Work:
    file_format = format_named(str(format_name.value or "csv").lower())
    work = _transfer(result, file_format, reads=True)
    if file_format.name == "csv" and result.is_matrix:
        work = _with_long_lines(work, result.max_cols)
    if file_format.name == "csv" and result.is_frame:
        work = work._replace(claimed_scratch=COPIES_TO_PARSE_A_FRAME * result.bytes)
    if file_format.numbers_per_element == 2:  # a line holds a whole row, as indexes and values
        work = _with_long_rows(work, result, file_format)
    if not (result.sparse or (file_format.numbers_per_element and not file_format.stores_zeros)):
        return work
    if result.is_frame:  # each element becomes several Python objects
        objects = result.elements * BYTES_FOR_A_LISTED_FRAME_ELEMENT
        work = work._replace(claimed_scratch=objects + _COPIES_OF_LISTED_TEXT * result.bytes)
    # Elements that come with their indexes are gathered, joined and then put in order.
    listed = _BYTES_FOR_A_LISTED_ELEMENT * result.elements * result.density
    return work._replace(
        flops=work.flops * (1 if file_format.stores_zeros else _SLOWER_IF_LISTED),
        scratch=work.scratch + listed,
        rare_scratch=work.rare_scratch + listed,
        kept=work.kept + listed / 2,
    )


def write_cost(result: Info, value: Info, path: Info, format_name: Info, *_: Info) -> Work:
    file_format = written_format(value, path, format_name)
    work = _with_long_rows(_transfer(value, file_format, reads=False), value, file_format)
    if value.sparse and file_format.name == "binary":  # its entries are sorted into square blocks
        entries = value.stored_elements * BYTES_TO_REGROUP_AN_ENTRY
        work = work._replace(claimed_scratch=work.claimed_scratch + entries)
    columns = value.max_cols * BYTES_FOR_A_COLUMN * value.is_frame
    return work._replace(allocates=False, rare_scratch=work.rare_scratch + columns)


def written_format(value: Info, path: Info, format_name: Info, *_: Info) -> Format:
    """The format that a write would use, as far as that can be told."""
    return format_to_write(str(format_name.value or "").lower(), str(path.value or ""))
