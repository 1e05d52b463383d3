"""Splits a sparse product into blocks by the number of entries that each row can have.

The plan assumes evenly spread entries, and one full column can make that wrong by any factor.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

from foretell.backends.blocks.strategies.tasks import block_calls, run_each
from foretell.blocked.matrix import Blocked
from foretell.blocked.store import GATHER, Store
from foretell.ir.info import ELEMENT_BYTES, Info
from foretell.ops.sparse.product_entries import cuts_by_entries, pattern
from foretell.ops.storage import entries_in_lines, sparse_bytes
from foretell.ops.values import Dense, Matrix
from foretell.support.lazy import np


class Counted(NamedTuple):
    ranges: list[range]
    entries: float
    """An upper bound on the product's entries."""


def may_overflow(result: Info, store: Store) -> bool:
    """Whether a product that is expected to be sparse could be larger than a block."""
    return result.sparse and result.elements * ELEMENT_BYTES > store.capacity.block_bytes


def entries_in_columns(matrix: Blocked) -> Dense:
    counts: Dense = run_each(matrix.store, block_calls(_in_columns, matrix), "+")
    return counts


def by_left_rows(left: Blocked, lengths: Dense, width: int) -> Counted:
    """Splits `left %*% right`. `lengths` is a column that counts the entries in `right`'s rows."""
    calls = block_calls(_cut_block, left, lengths, width, _most_entries(left.store))
    found = np.concatenate(run_each(left.store, calls, GATHER))
    cuts = [*map(int, found[:, 0]), left.shape[0]]
    return Counted([range(*x) for x in pairwise(cuts)], float(found[:, 1].sum()))


def by_left_columns(left: Blocked, right: Blocked | None) -> Counted:
    """Splits `t(left) %*% right`, or `t(left) %*% left`."""
    terms = run_each(left.store, block_calls(_terms_in_rows, left, right), "+")
    entries = np.minimum(terms.ravel(), (right or left).shape[1])
    cuts = cuts_by_entries(entries, _most_entries(left.store))
    return Counted([range(*x) for x in pairwise(cuts)], float(entries.sum()))


def as_column(counts: Any) -> Dense:
    return np.asarray(counts, np.float64).reshape(-1, 1)


def _most_entries(store: Store) -> float:
    return store.capacity.block_bytes / sparse_bytes(1, 0)


def _in_columns(_: range, block: Matrix) -> Dense:
    return as_column(entries_in_lines(block, 1))


def _cut_block(rows: range, block: Matrix, lengths: Dense, width: int, most: float) -> Dense:
    """A row for each part of the block: its first row, and its entries."""
    entries = np.minimum((pattern(block) @ lengths).ravel(), width)
    starts = np.array(cuts_by_entries(entries, most)[:-1])
    return np.column_stack([starts + rows.start, np.add.reduceat(entries, starts)])


def _terms_in_rows(_: range, left: Matrix, right: Matrix | None) -> Dense:
    lengths = entries_in_lines(left if right is None else right, 0)
    return as_column(pattern(left).T @ as_column(lengths))
