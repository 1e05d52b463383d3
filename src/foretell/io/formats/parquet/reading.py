"""Reads Parquet as a matrix or a frame, whole or in tasks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from foretell.blocked.matrix import Blocked
from foretell.blocked.store import Store
from foretell.blocked.thunks import Call
from foretell.io.blockwise.tasks import (
    Resumable,
    matrix_of,
    run_in_order,
    runs,
    stored_as_part,
    task_bytes,
)
from foretell.io.formats.parquet.batches import Batch, Decoder
from foretell.io.formats.parquet.expansion import Extent, extents
from foretell.io.formats.parquet.outline import File, Outline, outline_of
from foretell.io.formats.parquet.types import is_numeric
from foretell.io.frames import require_frame_room
from foretell.io.matrices import require_room, stack_rows
from foretell.io.room import require_memory
from foretell.io.source import Source, quoted
from foretell.ir.info import ELEMENT_BYTES, Info, matrix_info
from foretell.ops.frame_schema import BYTES_FOR_A_COLUMN, filled_names, notes_of, with_notes
from foretell.ops.storage import dense
from foretell.ops.values import Dense, Matrix, Value, frame_info
from foretell.support.lazy import np, pa

_BYTES_PER_BATCH = 2**23
_FEWEST_ROWS = 256
_FILES_SAMPLED = 8
_BYTES_FOR_A_DATE = 32
_LEEWAY = 1.25  # so that text of nearly even length is cut evenly

Stretch = Callable[[], Iterable[Batch]]


def read_header(source: Source) -> Info:
    outline = outline_of(source)
    rows, cols = outline.shape
    if outline.was_frame or not all(map(is_numeric, outline.schema.types)):
        has_text = pa.string() in outline.schema.types
        return frame_info(rows, cols, most_text=None if has_text else 0)
    return matrix_info(rows, cols)


def _stretches(decoder: Decoder, groups: Sequence[Extent], most: float) -> Iterator[Stretch]:
    """Splits a file into tasks, each of some small row groups or a part of a large one."""
    for run in runs([x.total for x in groups], most):
        if height := sum(x.height for x in groups[run]):
            at_once, cuts = height, [slice(0, 1)]
            if len(groups[run]) == 1:
                at_once, cuts = _cut(groups[run.start], most, len(decoder.keys))
            batches = Resumable(decoder.batches, range(len(groups))[run], at_once)
            for cut in cuts:
                yield partial(batches.items, cut.start, cut.stop, is_last=cut is cuts[-1])


def _cut(group: Extent, most: float, cols: int) -> tuple[int, list[slice]]:
    """A batch height that fits even where the text is longest, and the runs of such batches."""
    at_once = -(-group.height // max(1, math.ceil(group.total / most)))
    while (
        at_once > 1 and group.batches(at_once).max() > _LEEWAY * most + group.longest + group.even
    ):
        at_once = -(-at_once // 2)
    return at_once, list(runs(group.batches(at_once) + BYTES_FOR_A_COLUMN * cols, most))


def _matrix_decoders(source: Source) -> list[Decoder]:
    outline = outline_of(source)
    require_room(source, *outline.shape, 0)
    for field, stored in zip(outline.schema, outline.stored_types, strict=True):
        if not is_numeric(field.type):
            raise source.error(
                f"expected numbers in column {quoted(field.name)}, found {stored}; "
                'pass data_type="frame" to read it, or columns=[...] to read the others'
            )
    doubles = pa.schema([pa.field("", pa.float64())] * len(outline.keys))
    return [Decoder(x, outline.keys, doubles, True, source.room) for x in outline.files]


def _as_rows(batch: Batch) -> Dense:
    columns = np.empty((len(batch.columns), batch.height))
    for at, column in enumerate(batch.columns):
        # Through the buffers, since Arrow's own conversion imports pandas.
        valid, values = column.buffers()
        columns[at] = np.frombuffer(values, np.float64, len(column), 8 * column.offset)
        if column.null_count:
            bits = np.unpackbits(np.frombuffer(valid, np.uint8), bitorder="little")
            columns[at, bits[column.offset :][: len(column)] == 0] = np.nan
    return columns.T


def read_matrix(source: Source) -> Matrix:
    rows, cols = outline_of(source).shape
    height = max(_BYTES_PER_BATCH // ELEMENT_BYTES // max(cols, 1), _FEWEST_ROWS)
    decoders = _matrix_decoders(source)
    batches = (y for x in decoders for y in x.batches(range(len(x.file.heights)), height))
    return stack_rows(source, map(_as_rows, batches), rows, cols)


def read_blocks(source: Source, store: Store) -> Blocked | Matrix:
    rows, cols = outline_of(source).shape
    if not (rows and cols):
        return read_matrix(source)
    most = task_bytes(store, rows * cols * ELEMENT_BYTES)
    tasks = [
        Call(_block, stretch, rows, cols)
        for x in _matrix_decoders(source)
        for stretch in _stretches(
            x, [Extent(y, cols * ELEMENT_BYTES) for y in x.file.heights], most
        )
    ]
    return matrix_of(store, run_in_order(store, tasks)[0], cols)


def _block(stretch: Stretch, all_rows: int, cols: int) -> tuple[Matrix, None]:
    blocks = [_as_rows(x) for x in stretch()]
    block = blocks[0] if len(blocks) == 1 else np.concatenate([np.zeros((0, cols)), *blocks])
    return stored_as_part(dense(block), all_rows), None


def _frame_sizes(source: Source, outline: Outline, *, is_exact: bool) -> list[list[Extent]]:
    """The extent of each row group of each file, when it is read as a frame."""
    require_frame_room(source, 0, len(outline.keys))
    for field, stored in zip(outline.schema, outline.stored_types, strict=True):
        if pa.types.is_nested(stored):
            raise source.error(
                f"a frame cannot hold column {quoted(field.name)}, of {stored!s:.80}; "
                "pass columns=[...] to read the others"
            )
    texts = [x for x, y in zip(outline.keys, outline.schema.types, strict=True) if y == pa.string()]
    dates = sum(map(pa.types.is_temporal, outline.stored_types))
    row = ELEMENT_BYTES * len(outline.keys) + _BYTES_FOR_A_DATE * dates

    def sizes(file: File) -> list[Extent]:
        if names := [x[0] for x in texts if x not in file.constants]:
            return extents(file.part, names, row, source.room, is_exact=is_exact)
        return [Extent(x, row) for x in file.heights]

    return [sizes(x) for x in outline.files]


def _frame_tasks(
    source: Source, sizes: Sequence[Sequence[Extent]], most: float
) -> list[Callable[[], Value]]:
    outline = outline_of(source)
    decoders = [Decoder(x, outline.keys, outline.schema, False, source.room) for x in outline.files]
    stretches = [y for x in zip(decoders, sizes, strict=True) for y in _stretches(*x, most)]
    return [partial(_table, x, outline.schema) for x in stretches or [list]]


def sample_frame(source: Source) -> Info:
    outline = outline_of(source)
    some = outline._replace(files=outline.files[:: 1 + len(outline.files) // _FILES_SAMPLED])
    sizes = _frame_sizes(source, some, is_exact=False)
    element_bytes = sum(y.total for x in sizes for y in x) / max(1, math.prod(some.shape))
    return frame_info(*outline.shape, element_bytes=max(ELEMENT_BYTES, round(element_bytes)))


def frame_tasks(source: Source, most_bytes: float) -> list[Callable[[], Value]]:
    return _frame_tasks(source, _frame_sizes(source, outline_of(source), is_exact=True), most_bytes)


def read_frame(source: Source) -> Value:
    outline = outline_of(source)
    sizes = _frame_sizes(source, outline, is_exact=math.isfinite(source.room))
    total = round(sum(y.total for x in sizes for y in x))
    require_room(source, *outline.shape, total)
    require_memory(total, source.room, f"{source.path}: the whole frame")
    most = max(_BYTES_PER_BATCH, _FEWEST_ROWS * ELEMENT_BYTES * len(outline.keys))
    return pa.concat_tables([task() for task in _frame_tasks(source, sizes, most)])


def _table(stretch: Stretch, schema: Any) -> Value:
    batches = list(stretch())
    columns = [
        pa.chunked_array([x.columns[at] for x in batches], held)
        for at, held in enumerate(schema.types)
    ]
    table = pa.Table.from_arrays(columns, filled_names(schema.names))
    return with_notes(table, map(notes_of, schema))
