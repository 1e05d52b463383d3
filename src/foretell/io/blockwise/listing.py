"""Turns cells in any order into blocks of rows, with only a share of them in memory at a time.

Each task sorts its cells by row and keeps them. A block then takes a stretch from each of those.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from foretell.blocked.matrix import Blocked, cut_up
from foretell.blocked.store import KEEP, Piece, Store
from foretell.blocked.thunks import Call, Stored, Thunk, one_result
from foretell.io.blockwise.tasks import gathered, matrix_of, run_in_order, share_of, whole
from foretell.io.matrices import Cells, as_indexes, join_cells, matrix_of_cells, require_room
from foretell.io.source import Source
from foretell.ir.info import CELL_BYTES
from foretell.ops.storage import prefers_sparse
from foretell.ops.values import Dense, Matrix
from foretell.support.lazy import np

BYTES_FOR_A_CELL = 24
_SAMPLES_IN_A_TABLE = 256


class Summary(NamedTuple):
    cells: int
    last_col: int
    sampled_rows: Any
    """Evenly spread, and ending with the last."""


class Assembly(NamedTuple):
    """How cells become a block."""

    source: Source
    cols: int
    is_sparse: bool
    add_repeats: bool = False
    prepare: Callable[[Source, Cells], Cells] | None = None

    def block(self, rows: range, *tables: Dense) -> tuple[Matrix, list[str]]:
        """With its warnings."""
        warnings: list[str] = []
        source = Source(self.source.path, self.source.options, warnings.append)
        cells = join_cells([cells_of(x) for x in tables])
        cells = self.prepare(source, cells) if self.prepare else cells
        block = matrix_of_cells(
            source,
            cells._replace(rows=as_indexes(cells.rows - np.int64(rows.start))),
            len(rows),
            self.cols,
            add_repeats=self.add_repeats,
            first_row=rows.start,
            sparse=self.is_sparse,
        )
        return block, warnings


def table_of(cells: Cells) -> Dense:
    """A line for each cell, in order of rows. Doubles hold the indexes exactly."""
    table = np.empty((len(cells.values), 3))
    is_sorted = not (cells.rows[1:] < cells.rows[:-1]).any()
    order = slice(None) if is_sorted else np.argsort(cells.rows, kind="stable")
    for at, vector in enumerate(cells):
        table[:, at] = vector[order]
    return table


def cells_of(table: Dense) -> Cells:
    return Cells(as_indexes(table[:, 0]), table[:, 1].astype(np.int64), table[:, 2])


def _listed(produce: Callable[..., Cells], *arguments: Any) -> tuple[Dense, Summary]:
    table = table_of(produce(*arguments))
    sampled = table[:: -max(1, len(table) // _SAMPLES_IN_A_TABLE), 0][::-1].astype(np.int64)
    own = int(np.count_nonzero(table[:, 1] >= 0))
    return table, Summary(own, int(table[:, 1].max(initial=-1)), sampled)


class Listing:
    """All the cells of a file. A negative column marks one that `prepare` is to deal with."""

    def __init__(self, store: Store, tasks: Sequence[Call]) -> None:
        """Each task gives Cells."""
        self._store = store
        listed = run_in_order(store, [Call(_listed, x.function, *x.arguments) for x in tasks])
        self._tables: list[tuple[Piece, Summary]] = [
            x for x in zip(*listed, strict=True) if x[0].shape[0]
        ]
        summaries = [x for _, x in self._tables]
        self.count = sum(x.cells for x in summaries)
        """Of the cells that are not marked."""
        self.last_row = max((int(x.sampled_rows[-1]) for x in summaries), default=-1)
        self.last_col = max((x.last_col for x in summaries), default=-1)

    def matrix(
        self,
        source: Source,
        rows: int,
        cols: int,
        *,
        add_repeats: bool = False,
        prepare: Callable[[Source, Cells], Cells] | None = None,
    ) -> Blocked | Matrix:
        require_room(source, rows, cols, 0)
        if not (rows and cols):
            return np.zeros((rows, cols))
        count = sum(piece.shape[0] for piece, _ in self._tables)
        is_sparse = prefers_sparse(rows, cols, count)
        assembly = Assembly(source.for_tasks(), cols, is_sparse, add_repeats, prepare)
        cuts = self._cuts(rows, CELL_BYTES * (1 if is_sparse else cols), count)
        tasks = [
            Call(assembly.block, range(*ends), *stretches)
            for ends, stretches in zip(pairwise(cuts), self._stretches(cuts), strict=True)
        ]
        pieces, warnings = run_in_order(self._store, tasks)
        for warning in next(filter(None, warnings), ()):
            source.warn(warning)
        return matrix_of(self._store, pieces, cols)

    def _cuts(self, rows: int, row_bytes: int, count: int) -> list[int]:
        """So that no block has too many rows, or too many cells."""
        cuts = {0, rows}
        if self._tables:
            sampled = np.concatenate([x.sampled_rows for _, x in self._tables])
            lengths = [len(x.sampled_rows) for _, x in self._tables]
            cells = np.repeat(np.divide([x.shape[0] for x, _ in self._tables], lengths), lengths)
            order = np.argsort(sampled)
            most = share_of(self._store, count * BYTES_FOR_A_CELL) / BYTES_FOR_A_CELL
            buckets = (np.cumsum(cells[order]) - 1) // max(most, 1)
            cuts.update(sampled[order][1:][np.diff(buckets) > 0].tolist())
        most_rows = max(1, int(self._store.capacity.block_bytes // row_bytes))
        return [0, *[x.stop for x in cut_up(sorted(cuts), most_rows)]]

    def _stretches(self, cuts: Sequence[int]) -> list[list[Thunk]]:
        """For each block, its share of each table that has some."""
        store, edges = self._store, np.array(cuts)
        found = gathered(store, [Call(_shares, whole(x), edges) for x, _ in self._tables])
        shares = [
            (block, Stored(piece.handle, slice(start, stop)))
            for (piece, _), own in zip(self._tables, found, strict=True)
            for block, start, stop in own
        ]
        thunks = [x for _, x in shares]
        if store.is_remote and len(shares) > 2 * (len(cuts) + len(found)):
            # Cut apart where they lie, or each block's worker would fetch every whole table.
            (cut,) = store.run([Call(one_result, Call(np.array, x)) for x in thunks], [KEEP])
            thunks = [whole(x) for x in cut]
        stretches: list[list[Thunk]] = [[] for _ in cuts[1:]]
        for (block, _), thunk in zip(shares, thunks, strict=True):
            stretches[block].append(thunk)
        return stretches


def _shares(table: Dense, cuts: Any) -> Any:
    ends = np.searchsorted(table[:, 0], cuts)
    blocks = np.flatnonzero(np.diff(ends))
    return np.column_stack([blocks, ends[blocks], ends[blocks + 1]]).tolist()


def column_by_column(vector: Blocked, place: Callable[[Dense, int], Cells]) -> Listing:
    """`place` takes some of the values, and the position of the first."""
    most = share_of(vector.store, vector.shape[0] * BYTES_FOR_A_CELL) // BYTES_FOR_A_CELL
    ranges = cut_up(vector.cuts, max(1, int(most)))
    return Listing(
        vector.store, [Call(place, vector.rows(x.start, x.stop), x.start) for x in ranges]
    )


def in_full_columns(rows: int, values: Dense, first: int) -> Cells:
    cols, places = np.divmod(np.arange(first, first + len(values)), rows)
    return Cells(places, cols, values.reshape(-1))
