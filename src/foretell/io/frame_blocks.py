"""Reads a frame into blocks, from the tasks that its format offers."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from foretell.blocked.matrix import Blocked, empty_frame
from foretell.blocked.recipes import Call
from foretell.blocked.store import Store
from foretell.io.blockwise.tasks import run_in_order, share_of, whole
from foretell.io.format_table import Format
from foretell.io.frames import stated_types, with_schema
from foretell.io.source import Source
from foretell.ops.frame_schema import type_names
from foretell.ops.values import Value


def read_frame_blocks(source: Source, file_format: Format, store: Store) -> Value:
    """One with no cells is an ordinary frame."""
    tasks = file_format.module.frame_tasks(source, share_of(store, source.expected_bytes))
    pieces, types = run_in_order(store, [Call(_block, x) for x in tasks])
    if not any(rows * cols for rows, cols in (x.shape for x in pieces)):
        return with_schema(empty_frame(store, pieces), source)
    frame = Blocked.of_pieces(store, pieces)
    if stated_types(source, frame.shape[1]) in (None, types[0]):
        return frame
    convert = partial(Call, _converted, source.for_tasks())
    pieces, _ = run_in_order(store, [convert(top, whole(x)) for top, x in frame.ready])
    return Blocked.of_pieces(store, pieces)


def _block(task: Callable[[], Value]) -> tuple[Value, tuple[str, ...]]:
    block = task()
    return block, tuple(type_names(block))


def _converted(source: Source, first_row: int, block: Value) -> tuple[Value, None]:
    return with_schema(block, source, first_row), None
