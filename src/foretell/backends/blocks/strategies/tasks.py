"""Helpers that build and run the tasks of strategies."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from foretell import catalog
from foretell.blocked.matrix import Blocked, cut_up, of_pieces, ranges_for, weight
from foretell.blocked.store import KEEP, Store
from foretell.blocked.thunks import Call, Given, Shared, Thunk, compact, one_result
from foretell.ir.info import Info
from foretell.ops.operator import Context
from foretell.ops.values import Matrix, Value, is_array, is_matrix

_FEWEST_COARSE_RANGES = 4


def rows_of(matrix: Blocked, rows: range) -> Call:
    """A thunk for contiguous rows, which any kernel can read."""
    return Call(compact, matrix.rows(rows.start, rows.stop)).with_sizes(weight(rows, [matrix]))


def rearranged(
    source: Blocked, info: Info, function: Callable[..., Value], *options: Any
) -> Blocked:
    """Rearranges the elements within each row, by `function(block, *options)`."""

    def rows(start: int, stop: int) -> Thunk:
        return Call(function, source.rows(start, stop), *options)

    return Blocked(source.store, info, rows, sources=[source], is_cheap=is_at_hand(source))


def is_at_hand(source: Blocked) -> bool:
    """Whether a view of `source` is cheaper to recompute than to store."""
    return source.is_stored or source.is_cheap


def _apply(context: Context, opcode: str, *operands: Value) -> Value:
    operator = catalog.operator(opcode)
    return operator.kernel(*[context] * operator.needs_context, *operands)


def applied(opcode: str, *operands: Thunk) -> Call:
    """A thunk that applies an operator by its name, since few kernels can be pickled."""
    return Call(_apply, Given.CONTEXT, opcode, *operands)


def block_calls(function: Callable[..., Value], *operands: Any, widest: float = 0.0) -> list[Call]:
    """A call for each block. `function` gets the range of rows, and those rows of each Blocked."""
    whole = [Shared(x) if is_matrix(x) or is_array(x) else x for x in operands]
    split = [x for x in operands if isinstance(x, Blocked)]

    def call(rows: range) -> Call:
        own = [rows_of(x, rows) if isinstance(x, Blocked) else x for x in whole]
        return Call(function, rows, *own).with_sizes(weight(rows, split, widest))

    return [call(x) for x in ranges_for(split, widest)]


def run_each(
    store: Store, calls: Sequence[Call], output: str, totals_bytes: float = math.inf
) -> Any:
    """Runs calls that have one result each. `output` is as for `Store.run`."""
    tasks = [Call(one_result, x).with_sizes(x.weight, totals_bytes) for x in calls]
    return store.run(tasks, [output])[0]


def coarse_ranges(store: Store, height: int, row_bytes: float) -> list[range]:
    """As few ranges as memory allows, for work that pairs each range with each block."""
    capacity = store.capacity
    most = int(capacity.block_bytes / max(row_bytes, 1.0))
    if capacity.block_rows:
        most = max(capacity.block_rows, min(most, -(-height // _FEWEST_COARSE_RANGES)))
    return cut_up((0, height), max(1, most))


def in_bands(store: Store, height: int, row_bytes: float, band: Callable[[range], Matrix]) -> Value:
    """A reduction too large for one task, computed one band of rows at a time in this process."""
    return of_bands(store, coarse_ranges(store, height, row_bytes), band)


def of_bands(store: Store, bands: Sequence[range], band: Callable[[range], Matrix]) -> Value:
    if len(bands) == 1:
        return band(bands[0])
    return of_pieces(
        store, [run_each(store, [Call(compact, Shared(band(x)))], KEEP)[0] for x in bands]
    )
