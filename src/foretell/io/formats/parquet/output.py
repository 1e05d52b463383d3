"""Writes a matrix or a frame as Parquet."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial

from foretell.io.arrow import from_numpy
from foretell.io.costs import (
    PARQUET_BYTES_FOR_A_CHUNK,
    PARQUET_BYTES_FOR_A_COLUMN,
    parquet_encoder_bytes,
    parquet_group_rows,
    parquet_writer_bytes,
)
from foretell.io.formats.parquet.files import KIND_KEY
from foretell.io.room import require_memory
from foretell.io.rows import Rows
from foretell.io.sink import Entries, Sink
from foretell.ir.info import ELEMENT_BYTES
from foretell.ops.claims import claim
from foretell.ops.frame_schema import default_names
from foretell.ops.storage import dense
from foretell.ops.values import Value, is_sparse
from foretell.support.lazy import np, pa


def _require_room(sink: Sink, cols: int, needed: float) -> None:
    what = f"{sink.path}: writing {cols:,} columns as Parquet"
    require_memory(needed, sink.room, what, "other formats need less memory")


def write_matrix(matrix: Rows, sink: Sink) -> Entries:
    import pyarrow.parquet

    rows, cols = matrix.shape
    admit = partial(_require_room, sink, cols)
    admit(parquet_writer_bytes(rows, cols))
    schema = pa.schema([(name, pa.float64()) for name in default_names(cols)])
    options = {"use_dictionary": False, "store_schema": False}
    with pyarrow.parquet.ParquetWriter(sink.stream, schema, **options) as writer:
        for band in matrix.bands(parquet_group_rows(rows, cols), admit) if rows else ():
            column = band.shape[0] * ELEMENT_BYTES
            claim(column * cols * (1 + is_sparse(band)) + parquet_encoder_bytes(column))
            columns = np.add(dense(band).T, 0.0, order="C")
            del band
            writer.write_table(pa.Table.from_arrays([*map(from_numpy, columns)], schema=schema))
            del columns
    return {}


def write_frame(frame: Value, sink: Sink) -> Entries:
    return write_frame_blocks([frame], sink)


def write_frame_blocks(tables: Iterable[Value], sink: Sink) -> Entries:
    import pyarrow.parquet

    with ExitStack() as stack:
        for groups, table in enumerate(tables, 1):
            for_each = PARQUET_BYTES_FOR_A_COLUMN + groups * PARQUET_BYTES_FOR_A_CHUNK
            pages = parquet_encoder_bytes(table.get_total_buffer_size())
            _require_room(sink, table.num_columns, table.num_columns * for_each + pages)
            claim(pages)
            if groups == 1:
                schema = table.schema.with_metadata({KIND_KEY: b"frame"})
                writer = stack.enter_context(pyarrow.parquet.ParquetWriter(sink.stream, schema))
            writer.write_table(table)
    return {}
