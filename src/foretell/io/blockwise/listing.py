"""Turns elements in any order into blocks of rows, with only some of them in memory at a time.

Each task sorts its elements by row and stores them. A block then takes a slice from each table.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from foretell.blocked.matrix import Blocked, cut_up
from foretell.blocked.store import KEEP, Piece, Store
from foretell.blocked.thunks import Call, Stored, Thunk, one_result
from foretell.io.blockwise.tasks import gathered, matrix_of, run_in_order, task_bytes, whole
from foretell.io.matrices import (
    Elements,
    as_indexes,
    join_elements,
    matrix_of_elements,
    require_room,
)
from foretell.io.source import Source
from foretell.ir.info import ELEMENT_BYTES
from foretell.ops.storage import prefers_sparse
from foretell.ops.values import Dense, Matrix
from foretell.support.lazy import np

BYTES_FOR_AN_ELEMENT = 24
_SAMPLES_IN_A_TABLE = 256


class Summary(NamedTuple):
    elements: int
    last_col: int
    sampled_rows: Any
    """The rows of evenly spaced elements, ending with the last."""


class Assembly(NamedTuple):
    """How elements become a block."""

    source: Source
    cols: int
    is_sparse: bool
    add_repeats: bool = False
    prepare: Callable[[Source, Elements], Elements] | None = None

    def block(self, rows: range, *tables: Dense) -> tuple[Matrix, list[str]]:
        """The block for these rows, and its warnings."""
        warnings: list[str] = []
        source = Source(self.source.path, self.source.options, warnings.append)
        elements = join_elements([elements_of(x) for x in tables])
        elements = self.prepare(source, elements) if self.prepare else elements
        block = matrix_of_elements(
            source,
            elements._replace(rows=as_indexes(elements.rows - np.int64(rows.start))),
            len(rows),
            self.cols,
            add_repeats=self.add_repeats,
            first_row=rows.start,
            sparse=self.is_sparse,
        )
        return block, warnings


def table_of(elements: Elements) -> Dense:
    """A table of row, column and value, sorted by row. Doubles hold the indexes exactly."""
    table = np.empty((len(elements.values), 3))
    is_sorted = not (elements.rows[1:] < elements.rows[:-1]).any()
    order = slice(None) if is_sorted else np.argsort(elements.rows, kind="stable")
    for at, vector in enumerate(elements):
        table[:, at] = vector[order]
    return table


def elements_of(table: Dense) -> Elements:
    return Elements(as_indexes(table[:, 0]), table[:, 1].astype(np.int64), table[:, 2])


def _listed(produce: Callable[..., Elements], *arguments: Any) -> tuple[Dense, Summary]:
    table = table_of(produce(*arguments))
    sampled = table[:: -max(1, len(table) // _SAMPLES_IN_A_TABLE), 0][::-1].astype(np.int64)
    own = int(np.count_nonzero(table[:, 1] >= 0))
    return table, Summary(own, int(table[:, 1].max(initial=-1)), sampled)


class Listing:
    """All the elements of a file. A negative column marks one that `prepare` must handle."""

    def __init__(self, store: Store, tasks: Sequence[Call]) -> None:
        """Each task gives Elements."""
        self._store = store
        listed = run_in_order(store, [Call(_listed, x.function, *x.arguments) for x in tasks])
        self._tables: list[tuple[Piece, Summary]] = [
            x for x in zip(*listed, strict=True) if x[0].shape[0]
        ]
        summaries = [x for _, x in self._tables]
        self.count = sum(x.elements for x in summaries)
        """The number of elements that are not marked."""
        self.last_row = max((int(x.sampled_rows[-1]) for x in summaries), default=-1)
        self.last_col = max((x.last_col for x in summaries), default=-1)

    def matrix(
        self,
        source: Source,
        rows: int,
        cols: int,
        *,
        add_repeats: bool = False,
        prepare: Callable[[Source, Elements], Elements] | None = None,
    ) -> Blocked | Matrix:
        require_room(source, rows, cols, 0)
        if not (rows and cols):
            return np.zeros((rows, cols))
        count = sum(piece.shape[0] for piece, _ in self._tables)
        is_sparse = prefers_sparse(rows, cols, count)
        assembly = Assembly(source.for_tasks(), cols, is_sparse, add_repeats, prepare)
        cuts = self._cuts(rows, ELEMENT_BYTES * (1 if is_sparse else cols), count)
        tasks = [
            Call(assembly.block, range(*ends), *stretches)
            for ends, stretches in zip(pairwise(cuts), self._stretches(cuts), strict=True)
        ]
        pieces, warnings = run_in_order(self._store, tasks)
        for warning in next(filter(None, warnings), ()):
            source.warn(warning)
        return matrix_of(self._store, pieces, cols)

    def _cuts(self, rows: int, row_bytes: int, count: int) -> list[int]:
        """The block boundaries, such that no block has too many rows or too many elements."""
        cuts = {0, rows}
        if self._tables:
            sampled = np.concatenate([x.sampled_rows for _, x in self._tables])
            lengths = [len(x.sampled_rows) for _, x in self._tables]
            elements = np.repeat(np.divide([x.shape[0] for x, _ in self._tables], lengths), lengths)
            order = np.argsort(sampled)
            most = task_bytes(self._store, count * BYTES_FOR_AN_ELEMENT) / BYTES_FOR_AN_ELEMENT
            buckets = (np.cumsum(elements[order]) - 1) // max(most, 1)
            cuts.update(sampled[order][1:][np.diff(buckets) > 0].tolist())
        most_rows = max(1, int(self._store.capacity.block_bytes // row_bytes))
        return [0, *[x.stop for x in cut_up(sorted(cuts), most_rows)]]

    def _stretches(self, cuts: Sequence[int]) -> list[list[Thunk]]:
        """For each block, its slice of each table that has elements for it."""
        store, edges = self._store, np.array(cuts)
        found = gathered(store, [Call(_shares, whole(x), edges) for x, _ in self._tables])
        shares = [
            (block, Stored(piece.handle, slice(start, stop)))
            for (piece, _), own in zip(self._tables, found, strict=True)
            for block, start, stop in own
        ]
        thunks = [x for _, x in shares]
        if store.is_remote and len(shares) > 2 * (len(cuts) + len(found)):
            # Slice the tables where they are, or each block's worker would fetch every whole table.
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


def column_by_column(vector: Blocked, place: Callable[[Dense, int], Elements]) -> Listing:
    """Lists the values of a column-major file. `place` takes some, and the position of the
    first."""
    most = task_bytes(vector.store, vector.shape[0] * BYTES_FOR_AN_ELEMENT) // BYTES_FOR_AN_ELEMENT
    ranges = cut_up(vector.cuts, max(1, int(most)))
    return Listing(
        vector.store, [Call(place, vector.rows(x.start, x.stop), x.start) for x in ranges]
    )


def in_full_columns(rows: int, values: Dense, first: int) -> Elements:
    cols, places = np.divmod(np.arange(first, first + len(values)), rows)
    return Elements(places, cols, values.reshape(-1))
