"""Products of all elements or of each column. Blocks are multiplied in order, as in memory.

A block's own product may overflow where the running one does not.
"""

from __future__ import annotations

from collections.abc import Iterator

from foretell.backends.blocks.strategies.strategy import Job, Operation, Strategy, offers
from foretell.backends.blocks.strategies.tasks import rows_of, run_each
from foretell.blocked.matrix import Blocked, ranges_for
from foretell.blocked.store import GATHER
from foretell.blocked.thunks import Call
from foretell.ir.info import ELEMENT_BYTES
from foretell.ops.fusion_roles import Axis
from foretell.ops.matrices.aggregate_family import shaped
from foretell.ops.storage import dense
from foretell.ops.values import Dense, Matrix, Value
from foretell.support.lazy import np


def _continued(carry: Dense, block: Matrix) -> Dense:
    """The carry holds each line's product so far, and below it the line's largest magnitude."""
    elements = dense(block).reshape(-1, carry.shape[1])
    largest = np.maximum(carry[1], abs(elements).max(axis=0))
    return np.stack([np.multiply.reduce(np.vstack([carry[:1], elements]), 0), largest])


def _run(job: Job, matrix: Blocked) -> list[Value]:
    axis = Axis.ALL if job.operation.opcode == "prod" else Axis.COLUMNS
    carry = np.ones((2, 1 if axis is Axis.ALL else matrix.shape[1]))
    for rows in ranges_for([matrix], ELEMENT_BYTES * matrix.shape[1]):
        (carry,) = run_each(job.store, [Call(_continued, carry, rows_of(matrix, rows))], GATHER)
    products, largest = carry
    # As in memory, an overflow that met a zero among finite elements gives zero.
    return [shaped(np.where(np.isnan(products) & np.isfinite(largest), 0.0, products + 0.0), axis)]


@offers("prod", "colProds")
def in_turn(_: Operation) -> Iterator[Strategy]:
    yield Strategy("", (True,), (False,), _run)
