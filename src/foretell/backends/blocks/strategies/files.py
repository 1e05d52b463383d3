"""Reading and writing files a block at a time."""

from __future__ import annotations

from collections.abc import Iterator

from foretell.backends.blocks.strategies.strategy import Job, Operation, Strategy, offers
from foretell.io.costs import written_format
from foretell.io.format_table import format_named
from foretell.io.operators import WRITE, read_in_blocks, stored_format
from foretell.ir.info import Kind
from foretell.ops.values import Value


def _read(job: Job, *operands: Value) -> list[Value]:
    return [read_in_blocks(job.context, job.store, *operands)]


@offers("read")
@offers("read", on=Kind.ARRAY)
def reading(operation: Operation) -> Iterator[Strategy]:
    name = stored_format(*operation.operands)
    if name is None or not operation.results[0].has_elements:
        return
    file_format, split = format_named(name), (False,) * len(operation.operands)
    if file_format.is_plain:
        yield Strategy("rblk", split, (True,), _read, defers=True, work=0, is_cheap=True)
    elif file_format.defines("read_blocks"):
        yield Strategy("csvrblk" if name == "csv" else "rblk", split, (True,), _read)


@offers("read", on=Kind.FRAME)
def reading_frames(operation: Operation) -> Iterator[Strategy]:
    name = stored_format(*operation.operands)
    if name is not None and format_named(name).defines("frame_tasks"):
        split = (False,) * len(operation.operands)
        yield Strategy("csvrblk" if name == "csv" else "rblk", split, (True,), _read)


@offers("write")
@offers("write", on=Kind.ARRAY)
@offers("write", on=Kind.FRAME)
def writing(operation: Operation) -> Iterator[Strategy]:
    def run(job: Job, *operands: Value) -> list[Value]:
        return [WRITE.bind(job.context)(*operands)]

    value, file_format = operation.operands[0], written_format(*operation.operands)
    takes_tables = any(map(file_format.defines, ("write_frame_rows", "write_frame_blocks")))
    if value.is_matrix or value.is_array or (value.is_frame and takes_tables):
        split = (True, *[False] * (len(operation.operands) - 1))
        passes = file_format.passes_to_write
        yield Strategy("", split, (False,) * len(operation.results), run, passes=passes)
