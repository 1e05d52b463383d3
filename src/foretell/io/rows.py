"""A matrix, array or frame as a writer sees it: blocks of rows that can be iterated repeatedly."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from foretell.blocked.matrix import Blocked
from foretell.blocked.thunks import stacked
from foretell.io.matrices import count_non_zeros
from foretell.io.sink import Sink
from foretell.ops.values import Matrix, Value, describe

RowWriter = Callable[[Matrix, int, Sink], None]
"""Takes a block and the index of its first row."""


class Rows:
    def __init__(
        self,
        shape: tuple[int, ...],
        blocks: Callable[[], Iterable[Matrix]],
        nnz: int | None = None,
        columns: Value = None,
        dtype: str = "",
    ) -> None:
        self.shape = shape
        self.columns = columns
        """For a frame, a table with its columns and no rows."""
        self.dtype = dtype
        """The dtype if it is an array, whose non-zeros are not counted."""
        self._blocks = blocks
        self._nnz = nnz

    @staticmethod
    def of(matrix: Blocked | Matrix) -> Rows:
        if isinstance(matrix, Blocked) and matrix.info.is_frame:
            return Rows(matrix.shape, matrix.blocks, 0, matrix.first_row.slice(0, 0))

        def blocks() -> Iterable[Matrix]:
            return matrix.blocks() if isinstance(matrix, Blocked) else [matrix]

        dtype = describe(matrix).dtype
        return Rows(tuple(map(int, matrix.shape)), blocks, 0 if dtype else None, dtype=dtype)

    def blocks(self) -> Iterator[Matrix]:
        nnz = 0
        for block in self._blocks():
            nnz += count_non_zeros(block) if self._nnz is None else 0
            yield block
        self._nnz = nnz if self._nnz is None else self._nnz

    @property
    def nnz(self) -> int:
        """The number of non-zeros. Counting takes a pass, unless there has been one."""
        if self._nnz is None:
            self._nnz = sum(map(count_non_zeros, self._blocks()))
        return self._nnz

    def bands(self, height: int, admit: Callable[[float], None]) -> Iterator[Matrix]:
        """Blocks of this height, except the last. A matrix with no rows is one band.

        Before a band is gathered from several blocks, `admit` is called with the bytes that it
        needs.
        """
        held: list[Matrix] = []
        rows = 0
        for block in self.blocks():
            start = 0
            while start < block.shape[0] or not (self.shape[0] or held):
                held.append(block[start : start + height - rows])
                start, rows = start + held[-1].shape[0], rows + held[-1].shape[0]
                if rows == height:
                    band, held, rows = stacked(*held), [], 0
                    yield band
                    del band
                elif rows < self.shape[0] and block.shape[0] < self.shape[0]:
                    so_far = sum(describe(x).bytes for x in held)
                    admit(2 * so_far * min(height, self.shape[0]) / rows)
        if held:
            yield stacked(*held)

    def write(self, write_rows: RowWriter, sink: Sink) -> None:
        """`write_rows` must be the format's function of that name, as workers may have run it."""
        first_row = 0
        for block in self.blocks():
            write_rows(block, first_row, sink)
            first_row += block.shape[0] if self.shape else 0
