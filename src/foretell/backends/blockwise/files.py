"""Reading and writing files a block at a time."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterator

from foretell.backends.blockwise.strategy import Job, Operation, Strategy, offers
from foretell.blocked.matrix import Blocked
from foretell.blocked.recipes import Call
from foretell.blocked.scratch import mapped
from foretell.io.formats.npy import array_header, matrix_shape
from foretell.io.operators import stored_format
from foretell.io.options import Options
from foretell.io.source import Source
from foretell.ir.info import matrix_info
from foretell.ops.storage import dense
from foretell.ops.values import Value


@offers("read")
def reading(operation: Operation) -> Iterator[Strategy]:
    def run(job: Job, path: str, *_: Value) -> list[Value]:
        with open(path, "rb") as stream:
            header = array_header(Source(path, Options()), stream)
            offset, descriptor = stream.tell(), os.dup(stream.fileno())
        rows, cols = matrix_shape(header)

        def block(start: int, stop: int) -> Value:
            first = offset + start * cols * header.dtype.itemsize
            return dense(
                mapped(descriptor, first, header.dtype, (stop - start) * cols).reshape(-1, cols)
            )

        weakref.finalize(block, os.close, descriptor)
        return [
            Blocked(
                job.store, matrix_info(rows, cols), lambda a, b: Call(block, a, b), is_cheap=True
            )
        ]

    if stored_format(*operation.operands) == "npy":
        yield Strategy(
            "rblk",
            (False,) * len(operation.operands),
            (True,),
            run,
            defers=True,
            work=0,
            is_cheap=True,
        )
