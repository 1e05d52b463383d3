"""Encoding a frame: a pass that learns the metadata, and one that applies it to each block."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from foretell.backends.blocks.strategies.by_partition import mapped
from foretell.backends.blocks.strategies.strategy import Job, Operation, Strategy, offers
from foretell.backends.blocks.strategies.tasks import rows_of, run_each
from foretell.blocked.matrix import Blocked
from foretell.blocked.store import GATHER
from foretell.blocked.thunks import Call
from foretell.ir.info import Kind
from foretell.ops.frame_columns import Frame
from foretell.ops.frames.transforms.encoding import encoded_info
from foretell.ops.frames.transforms.fitting import Scan, fit
from foretell.ops.frames.transforms.operators import APPLY, ENCODE
from foretell.ops.frames.transforms.spec import parse_spec, treatments
from foretell.ops.values import Matrix, Value, describe


def _each_block(frame: Blocked, function: Callable[[Frame], Any]) -> Iterator[Any]:
    """Yields `function` of each block, holding only a few results in this process at a time."""
    blocks, batch = [rows_of(frame, x) for x in frame.ranges()], frame.store.capacity.batch
    for start in range(0, len(blocks), batch):
        calls = [Call(function, x).with_sizes(x.weight) for x in blocks[start : start + batch]]
        yield from run_each(frame.store, calls, GATHER)


def _apply(
    job: Job, frame: Blocked, spec: str, meta: Frame, embedding: Matrix | None
) -> list[Value]:
    """Encodes by the partition rule, once the metadata gives the size of the result's rows."""
    operands = frame, spec, meta, embedding
    infos = list(map(describe, operands))
    result = encoded_info(frame.info, frame.first_row.column_names, spec, meta, infos[-1])
    partition = APPLY.partition(*infos)
    assert partition is not None
    job = job._replace(operation=Operation(APPLY.name, infos, [result]))
    return list(mapped(job, partition, frame.shape[0], operands, defers=False))


def _encode(job: Job, frame: Blocked, spec: str, embedding: Matrix | None) -> list[Value]:
    scan = Scan(frame.shape[0], partial(_each_block, frame), job.store.capacity.task_bytes)
    meta = fit(scan, treatments(parse_spec(spec), frame.first_row.column_names))
    return [*_apply(job, frame, spec, meta, embedding), meta]


@offers(APPLY.name, on=Kind.FRAME)
def applying(_: Operation) -> Iterator[Strategy]:
    yield Strategy("", (True, False, False, False), (True,), _apply)


@offers(ENCODE.name, on=Kind.FRAME)
def encoding(_: Operation) -> Iterator[Strategy]:
    yield Strategy("", (True, False, False), (True, False), _encode, passes=2)
