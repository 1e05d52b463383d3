"""Running totals down the columns: a pass for what each block carries over, and one to apply it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from foretell import catalog
from foretell.backends.blocks.strategies.strategy import Job, Operation, Strategy, offers
from foretell.backends.blocks.strategies.tasks import of_pieces, rows_of, run_each
from foretell.blocked.matrix import Blocked, ranges_for
from foretell.blocked.recipes import Call
from foretell.blocked.store import GATHER, KEEP
from foretell.ir.info import CELL_BYTES
from foretell.ops.storage import dense
from foretell.ops.values import Matrix, Value
from foretell.support.lazy import np

# A block's own product may overflow where the running one does not, so products go in turn.
_REGROUPED = ("cumsum", "cummin", "cummax")


def _continued(opcode: str, carry: Matrix | None, block: Matrix) -> Matrix:
    kernel = catalog.operator(opcode).kernel
    if carry is None:
        return kernel(block)
    cells = np.zeros((block.shape[0] + 1, block.shape[1]))
    cells[:1, : carry.shape[1]] = carry  # which leaves the first weight of cumsumprod zero
    cells[1:] = dense(block)
    return kernel(cells)[1:]


def _last(opcode: str, carry: Matrix | None, block: Matrix) -> Matrix:
    return _continued(opcode, carry, block)[-1:].copy()


def _carries(job: Job, carry: Matrix | None, blocks: Sequence[Call]) -> list[Matrix | None]:
    """Into each block, and out of the last."""
    opcode, carries = job.operation.opcode, [carry]
    if opcode in _REGROUPED and not job.context.settings.strict_math:
        tasks = [Call(_last, opcode, None, x).weighing(x.weight) for x in blocks]
        for total in run_each(job.store, tasks, GATHER):
            carries.append(_last(opcode, carries[-1], total))
    else:
        for block in blocks:
            carries += run_each(job.store, [Call(_last, opcode, carries[-1], block)], GATHER)
    return carries


def _run(job: Job, matrix: Blocked) -> list[Value]:
    store, row = job.store, CELL_BYTES * matrix.shape[1]
    blocks = [rows_of(matrix, x) for x in ranges_for([matrix], row)]
    wave = max(1, int(store.capacity.block_bytes / row))  # so that the carries fit in a block
    pieces, carry = [], None
    for first in range(0, len(blocks), wave):
        own = blocks[first : first + wave]
        *carries, carry = _carries(job, carry, own)
        pairs = zip(carries, own, strict=True)
        tasks = [Call(_continued, job.operation.opcode, x, y).weighing(y.weight) for x, y in pairs]
        pieces += run_each(store, tasks, KEEP)
    return [of_pieces(store, pieces)]


@offers(*_REGROUPED, "cumprod", "cumsumprod")
def running(_: Operation) -> Iterator[Strategy]:
    yield Strategy("", (True,), (True,), _run, work=2, passes=2)
