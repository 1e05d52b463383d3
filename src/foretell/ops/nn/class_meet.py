"""The common refinement of two partitions of the columns, row by row.

A row labels each column with its class, or with zero for none. The narrower matrix counts as
padded with zeros, and a matrix of one row applies to each row of the other.
"""

from __future__ import annotations

from foretell.ir.info import Info, matrix_info, results_info
from foretell.ir.sizes import Size
from foretell.ops.nn.windows import block_bytes, row_blocks
from foretell.ops.parameters import OperandError
from foretell.ops.storage import dense
from foretell.ops.values import Dense, Matrix
from foretell.ops.work import Pace, Work
from foretell.support.lazy import np

_WORKING_COPIES = 12


def rule(left: Info, right: Info) -> Info:
    if left.rows.differs(1) and right.rows.differs(1) and left.rows.differs(right.rows):
        raise OperandError("rowClassMeet needs the same number of rows in {0} and {1}, or one row")
    rows = left.rows.join(right.rows)
    if left.rows.exact == 1 or right.rows.exact == 1:
        rows = right.rows if left.rows.exact == 1 else left.rows
    cols = Size(max(left.cols.low, right.cols.low), left.cols.join(right.cols).high)
    return results_info(*[matrix_info(rows, cols)] * 2)


def cost(result: Info, left: Info, right: Info) -> Work:
    rows, cols = max(left.max_rows, right.max_rows), min(left.max_cols, right.max_cols)
    scratch = block_bytes(rows, _WORKING_COPIES * cols)
    return Work(40 * rows * cols, result.bytes + left.bytes + right.bytes, scratch, Pace.IRREGULAR)


def _refine(left: Dense, right: Dense, labels: Dense, sizes: Dense) -> None:
    left, right = np.broadcast_arrays(left, right)
    rows, cols = np.nonzero((left != 0) & (right != 0))
    keys = np.stack([right[rows, cols], left[rows, cols], rows])
    order = np.lexsort(keys)
    keys = keys[:, order]
    opens = np.ones(len(rows), dtype=bool)
    opens[1:] = (keys[:, 1:] != keys[:, :-1]).any(axis=0)
    classes = np.cumsum(opens) - 1
    # The sort is stable, so a class starts with its leftmost member. Number those along each row.
    leaders = rows[order[opens]], cols[order[opens]]
    is_leader = np.zeros(left.shape, dtype=bool)
    is_leader[leaders] = True
    members = rows[order], cols[order]
    labels[members] = is_leader.cumsum(axis=1)[leaders][classes]
    sizes[members] = np.bincount(classes)[classes]


def meet(left: Matrix, right: Matrix) -> tuple[Dense, Dense]:
    """Each element's class, numbered by first appearance in its row, and the size of that class."""
    rows = right.shape[0] if left.shape[0] == 1 else left.shape[0]
    shared, cols = sorted((left.shape[1], right.shape[1]))
    labels, sizes = np.zeros((rows, cols)), np.zeros((rows, cols))
    for block in row_blocks(rows, _WORKING_COPIES * shared):
        first, second = (
            dense(x[slice(None) if x.shape[0] == 1 else block, :shared]) for x in (left, right)
        )
        _refine(first, second, labels[block], sizes[block])
    return labels, sizes
