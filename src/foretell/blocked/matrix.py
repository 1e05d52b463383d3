"""A matrix, array or frame that is never whole in memory, and gives any range of its rows.

An array's rows are the positions of its first axis, so it has at least one dimension.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

from foretell.blocked.store import COPIES_OF_AN_ARRIVING_BLOCK, GATHER, KEEP, Piece, Store
from foretell.blocked.thunks import Call, Shaped, Shared, Slice, Stored, Thunk, copied, stacked
from foretell.ir.info import Info, array_info, matrix_info
from foretell.ops.claims import claim
from foretell.ops.frame_schema import BYTES_FOR_A_COLUMN
from foretell.ops.storage import dense, stays_sparse, valid_matrix
from foretell.ops.values import ArrayValue, Elsewhere, Matrix, Value, describe, frame_info
from foretell.support.lazy import cached_property, np, sp

_SLACK_IN_A_BLOCK = 1.5
"""A stored block is split only if it is over this many times the wanted size."""


class Blocked(Elsewhere):
    """A value in blocks of rows. Unless it `is_stored`, rows are recomputed at each read."""

    def __init__(
        self,
        store: Store,
        info: Info,
        rows: Callable[[int, int], Thunk],
        *,
        sources: Sequence[Blocked] = (),
        cuts: Sequence[int] | None = None,
        is_stored: bool = False,
        is_cheap: bool = False,
        transpose_of: Blocked | None = None,
    ) -> None:
        """`rows` gives the thunk for a non-empty range of rows, and `sources` are what it reads.

        `cuts` are the first row of each stored block, then the height. They default to a source's.
        """
        assert info.lengths
        self.store = store
        self.backend = "SPARK" if store.is_remote else "OOC"
        self.shape = info.lengths
        if info.is_array:
            self.info = array_info(self.shape, info.dtype, packed=True)
        elif info.is_frame:
            self.info = frame_info(info.rows, info.cols, element_bytes=info.element_bytes)
        else:
            self.info = matrix_info(info.rows, info.cols, density=info.density, sparse=info.sparse)
        self.rows = rows
        self.is_stored = is_stored
        self.is_cheap = is_cheap
        """Cheap to recompute, as a file is: worth caching in workers' memory, but not on disk."""
        self.row_bytes: float = max([row_bytes(info), *[x.row_bytes for x in sources]])
        """The bytes in a row of the widest matrix in its pipeline."""
        self.depth: int = 0 if is_stored else 1 + max((x.depth for x in sources), default=0)
        self.cuts = _leading_cuts(sources, self.shape[0]) if cuts is None else cuts
        self.was_spilled = False
        self.holds: Sequence[Value] = [*{id(y): y for x in sources for y in x.holds}.values()]
        """The values in this process that its rows are computed from, and that it keeps alive."""
        self.transpose_of = transpose_of
        """Its source, if it is a deferred transpose. The first call of `rows` starts a shuffle."""
        self.pieces: Sequence[Piece] = ()
        """Its stored blocks, if it consists of nothing else."""
        self.ready: Sequence[tuple[int, Piece]] = ()
        """The stored blocks that it contains whole, each with its first row."""

    @staticmethod
    def of_pieces(store: Store, pieces: Sequence[Piece]) -> Blocked:
        """Stacks stored blocks. Those without rows are skipped, but at least one must have rows."""
        pieces = [x for x in pieces if x.shape[0]]
        cuts = list(accumulate((x.shape[0] for x in pieces), initial=0))
        info = _info_of(pieces, cuts[-1])
        handles = [x.handle for x in pieces]

        def rows(start: int, stop: int) -> Thunk:
            return joined([Stored(handles[at], x) for at, x in overlaps(cuts, start, stop)])

        matrix = Blocked(store, info, rows, cuts=cuts, is_stored=True)
        matrix.pieces, matrix.ready = pieces, list(zip(cuts, pieces, strict=False))
        return matrix

    @staticmethod
    def of(store: Store, matrix: Blocked | Matrix) -> Blocked:
        """`matrix` as blocks of `store`. An in-memory matrix is sent only as its rows are read."""
        if isinstance(matrix, Blocked):
            if matrix.store is store:
                return matrix
            dtype = matrix.info.dtype
            sent = (store.run([Shaped(Shared(x), x.shape, dtype)], [KEEP]) for x in matrix.blocks())
            return Blocked.of_pieces(store, [piece for ((piece,),) in sent])
        cut = Blocked(store, describe(matrix), lambda a, b: Slice(matrix, slice(a, b)))
        cut.holds = [matrix]
        return cut

    def head(self, count: int) -> Value:
        """The first `count` rows, as a value in this process. `count` must be at least 1."""
        tasks = self._tasks([range(min(count, self.shape[0]))])
        store = self.store
        return copied((store.fetch(tasks) if self.is_stored else store.run(tasks, [GATHER])[0])[0])

    @cached_property
    def first_row(self) -> Value:
        """The first row, which gives a frame's column names and types."""
        return self.head(1)

    def ranges(self) -> list[range]:
        return ranges_for([self])

    def kept(self) -> Blocked:
        """The same value, with every block computed and stored."""
        if self.is_stored:
            return self
        most = self.store.capacity.rows_in_a_block(self.shape[0], self.row_bytes)
        # Short blocks are merged, or appending rows in a loop would leave a block for each.
        pieces = {first: x for first, x in self.ready if 2 * x.shape[0] > most}
        ranges = _beside(pieces, self.ranges(), most) if self.ready else self.ranges()
        (made,) = self.store.run(self._tasks(ranges), [KEEP])
        pieces.update(zip([x.start for x in ranges], made, strict=True))
        return Blocked.of_pieces(self.store, [pieces[x] for x in sorted(pieces)])

    def blocks(self) -> Iterator[Matrix]:
        """Yields the blocks in order, with only a few in this process at a time."""
        ranges, store, capacity, done = self.ranges(), self.store, self.store.capacity, 0
        is_large = self.info.bytes > capacity.block_bytes * capacity.slots
        while left := len(ranges) - done:
            # A reader that keeps the blocks has less and less room for copies in transit.
            most = max(1, left // COPIES_OF_AN_ARRIVING_BLOCK) if is_large else left
            batch = self._tasks(ranges[done : done + min(most, capacity.batch)])
            yield from store.fetch(batch) if self.is_stored else store.run(batch, [GATHER])[0]
            done += len(batch)

    def bytes_to_collect(self) -> float:
        block = min(self.info.bytes, self.store.capacity.block_bytes)
        # A sparse matrix is joined from all its blocks at once.
        return self.info.bytes * (1 + self.info.sparse) + block * (
            COPIES_OF_AN_ARRIVING_BLOCK if self.store.is_remote else 1
        )

    def collected(self) -> Matrix:
        """The whole value, as a new one in this process."""
        if self.info.is_frame:
            return stacked(*map(_claimed_copy, self.blocks()))
        source = self.transpose_of or self
        if self.info.sparse and source is not self:
            return valid_matrix(source.collected().T)
        if self.info.sparse:
            return stacked(sp.csr_array((0, self.shape[1])), *map(sp.csr_array, self.blocks()))
        whole, done = np.empty(self.shape, self.info.dtype or np.float64), 0
        filled = whole if source is self else whole.swapaxes(0, 1)
        for block in source.blocks():
            elements = block.array if self.info.is_array else dense(block)
            filled[done : done + len(elements)] = elements
            done += len(elements)
        return ArrayValue(whole) if self.info.is_array else whole

    def _tasks(self, ranges: Sequence[range]) -> list[Thunk]:
        def task(rows: range) -> Call:
            shape = len(rows), *self.shape[1:]
            return Shaped(self.rows(rows.start, rows.stop), shape, self.info.dtype)

        return [task(x).with_sizes(weight(x, [self])) for x in ranges]


def _info_of(pieces: Sequence[Piece], height: int) -> Info:
    if pieces[0].dtype:
        return array_info((height, *pieces[0].shape[1:]), pieces[0].dtype)
    cols = pieces[0].shape[1]
    elements = max(1, height * cols)
    if pieces[0].frame_bytes is not None:
        return frame_info(height, cols, element_bytes=sum(x.bytes for x in pieces) / elements)
    density = sum(x.stored_elements for x in pieces) / elements
    return matrix_info(height, cols, density=density, sparse=stays_sparse(density))


def of_pieces(store: Store, pieces: Sequence[Piece]) -> Value:
    """Stacks stored blocks into a Blocked, or into an ordinary value if it has no elements."""
    shape = sum(x.shape[0] for x in pieces), *pieces[0].shape[1:]
    if 0 not in shape:
        return Blocked.of_pieces(store, pieces)
    if pieces[0].dtype:
        return ArrayValue(np.empty(shape, pieces[0].dtype))
    return np.zeros(shape) if pieces[0].frame_bytes is None else empty_frame(store, pieces)


def _claimed_copy(block: Value) -> Value:
    """Copies a frame's block, after claiming its bytes and the overhead of each column."""
    claim(block.nbytes + block.num_columns * BYTES_FOR_A_COLUMN)
    return copied(block)


def empty_frame(store: Store, pieces: Sequence[Piece]) -> Value:
    """A frame without elements. Its pieces still give the columns or the number of rows."""
    tasks = [Shaped(Stored(x.handle, slice(0, x.shape[0])), x.shape) for x in pieces]
    return copied(stacked(*store.fetch(tasks)))


def row_bytes(info: Info) -> float:
    return info.bytes / max(1, info.max_rows) if info.has_elements else 0.0


def weight(rows: range, matrices: Sequence[Blocked], widest_result: float = 0.0) -> float:
    """The `Call.weight` of a task that reads `rows` of each matrix."""
    return len(rows) * max(widest_result, *[x.row_bytes for x in matrices])


def joined(parts: Sequence[Thunk]) -> Thunk:
    return parts[0] if len(parts) == 1 else Call(stacked, *parts)


def overlaps(cuts: Sequence[int], start: int, stop: int) -> Iterator[tuple[int, slice]]:
    """For each block that overlaps the rows: its index, and the overlap as a slice of the block."""
    for at in range(bisect_right(cuts, start) - 1, bisect_left(cuts, stop)):
        yield at, slice(max(start, cuts[at]) - cuts[at], min(stop, cuts[at + 1]) - cuts[at])


def ranges_for(matrices: Sequence[Blocked], widest_result: float = 0.0) -> list[range]:
    """The rows of each task over `matrices`. They follow the stored blocks, so none moves."""
    height, capacity = matrices[0].shape[0], matrices[0].store.capacity
    most = capacity.rows_in_a_block(height, max(widest_result, *[x.row_bytes for x in matrices]))
    return cut_up(_leading_cuts(matrices, height) or (0, height), most, capacity.block_rows is None)


def cut_up(cuts: Sequence[int], most_rows: int, has_slack: bool = False) -> list[range]:
    ranges = []
    for start, stop in pairwise(cuts):
        is_near = has_slack and len(cuts) > 2 and stop - start <= _SLACK_IN_A_BLOCK * most_rows
        count = 1 if is_near else -(-(stop - start) // most_rows)
        ends = (start + (stop - start) * at // count for at in range(count + 1))
        ranges += [range(*pair) for pair in pairwise(ends)]
    return ranges


def _beside(pieces: Mapping[int, Piece], ranges: Sequence[range], most_rows: int) -> list[range]:
    """The ranges that `pieces` (keyed by first row) do not cover, with short neighbours merged."""
    left, covered = list[range](), 0
    for rows in ranges:
        if rows.start in pieces:
            covered = rows.start + pieces[rows.start].shape[0]
        if rows.start < covered:
            continue
        if left and left[-1].stop == rows.start and len(left[-1]) + len(rows) <= most_rows:
            rows = range(left.pop().start, rows.stop)
        left.append(rows)
    return left


def _leading_cuts(matrices: Sequence[Any], height: int) -> Sequence[int]:
    aligned = [x for x in matrices if x.cuts and x.shape[0] == height]
    return max(aligned, key=lambda x: x.row_bytes).cuts if aligned else ()
