"""The random stream behind `rand`.

Elements are numbered row by row and cut into segments whose length depends only on the sparsity.
Philox's key is the seed and its counter starts from the segment's number, so any range of elements
can be made without those before it, and comes out the same in any order and in either format.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

from foretell.ops.storage import index_type, valid_matrix
from foretell.ops.threads import share_out
from foretell.ops.values import Dense, Matrix
from foretell.support.lazy import np, sp

ENTRIES_IN_SEGMENT = 2**16
_LONGEST_SEGMENT = 2**44
"""Keeps the sum of a segment's gaps within 64 bits."""
_MOST_THREADS = 64
_FEWEST_ELEMENTS_FOR_THREADS = 2**17


class Purpose(IntEnum):
    """What random numbers are drawn for. Each purpose has its own stream under the same seed."""

    VALUES = 0
    POSITIONS = 1
    SAMPLE = 2


def generator(seed: int, purpose: Purpose, segment: int = 0) -> np.random.Generator:
    counter = [0, segment, int(purpose), 0]
    return np.random.Generator(np.random.Philox(key=seed % 2**64, counter=counter))


class RandomElements(NamedTuple):
    """An endless stream of random elements."""

    low: float
    high: float
    sparsity: float
    pdf: str
    seed: int
    poisson_mean: float

    def dense(self, rows: range, cols: int) -> Dense:
        first = rows.start * cols
        matrix = np.zeros((len(rows), cols))  # not a view, so that an operator may overwrite it
        elements = matrix.reshape(-1)

        def fill(part: tuple[int, range]) -> None:
            segment, wanted = part
            out = elements[wanted.start - first : wanted.stop - first]
            if self.sparsity < 1:
                positions, values = self._entries(segment, wanted)
                elements[positions - first] = values
            elif skipped := wanted.start % self._segment_length:
                out[:] = self._draw(segment, np.empty(skipped + len(out)))[skipped:]
            else:
                self._draw(segment, out)

        threads = _MOST_THREADS if elements.size >= _FEWEST_ELEMENTS_FOR_THREADS else 1
        share_out(fill, [*self._segments(rows, cols)], most_threads=threads)
        return matrix

    def sparse(self, rows: range, cols: int) -> Matrix:
        # Allocated first, so that a matrix that cannot fit fails at once.
        expected = len(rows) * cols * self.sparsity
        room = int(expected + 12 * math.sqrt(expected)) + 64
        index = index_type(room, cols, len(rows))
        data, indices = np.empty(room), np.empty(room, index)
        row_ends = np.zeros(len(rows) + 1, index)
        count = 0
        for segment, wanted in self._segments(rows, cols):
            positions, values = self._entries(segment, wanted)
            entry_rows, entry_cols = np.divmod(positions, cols)
            end = count + len(values)
            data[count:end], indices[count:end] = values, entry_cols
            np.add.at(row_ends, entry_rows + (1 - rows.start), index(1))
            count = end
        np.cumsum(row_ends, out=row_ends)
        arrays = data[:count], indices[:count], row_ends
        return valid_matrix(sp.csr_array(arrays, shape=(len(rows), cols)))

    @property
    def _segment_length(self) -> int:
        return int(min(ENTRIES_IN_SEGMENT / self.sparsity, _LONGEST_SEGMENT))

    def _segments(self, rows: range, cols: int) -> Iterator[tuple[int, range]]:
        """Each segment that holds elements of these rows, and which elements."""
        first, end = rows.start * cols, rows.stop * cols
        if self.sparsity == 0 or first == end:
            return
        length = self._segment_length
        for segment in range(first // length, (end - 1) // length + 1):
            yield segment, range(max(first, segment * length), min(end, (segment + 1) * length))

    def _draw(self, segment: int, out: Dense) -> Dense:
        """Fill `out` with a segment's first values."""
        source = generator(self.seed, Purpose.VALUES, segment)
        if self.pdf == "normal":
            source.standard_normal(out=out)
        elif self.pdf == "poisson":
            out[:] = source.poisson(self.poisson_mean, len(out))
        elif self.low == self.high:
            out[:] = self.low
        else:
            source.random(out=out)
            if (self.low, self.high) != (0, 1):
                # Halved, as the width of the range may overflow.
                out *= self.high / 2 - self.low / 2
                out += self.low / 2
                out *= 2
        return out

    def _entries(self, segment: int, wanted: range) -> tuple[Any, Dense]:
        """The positions and values of a segment's non-zeros. The gaps between them are
        geometric."""
        source = generator(self.seed, Purpose.POSITIONS, segment)
        length, rate = self._segment_length, -math.log1p(-self.sparsity)
        latest = segment * length - 1
        batches = []
        while latest < wanted.stop:
            expected = (wanted.stop - latest) * self.sparsity
            waits = source.standard_exponential(int(expected + 3 * math.sqrt(expected)) + 4)
            gaps = (np.minimum(waits, (length + 1) * rate) / rate).astype(np.int64) + 1
            batches.append(latest + np.cumsum(gaps))
            latest = int(batches[-1][-1])
        positions = np.concatenate(batches)
        skipped, end = np.searchsorted(positions, [wanted.start, wanted.stop])
        return positions[skipped:end], self._draw(segment, np.empty(end))[skipped:]
