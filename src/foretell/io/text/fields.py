"""The fields of a chunk as two vectors of offsets, so that none becomes a Python object."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from foretell.io.costs import ARROW_FROM_BYTES, BYTES_FOR_A_CHARACTER
from foretell.io.parallel import ordered_map
from foretell.io.source import Source
from foretell.io.text.lines import CHUNK_BYTES, Chunk
from foretell.ops.claims import claim
from foretell.ops.values import Dense
from foretell.support.lazy import np, pa, pc

Parsed = TypeVar("Parsed")


_FIELDS_AT_ONCE = 2**11
"""As a Python object, a field takes about 150 bytes, far more than is claimed for its text."""

NEWLINE = ord("\n")


class Fields(NamedTuple):
    text: bytes
    starts: Any
    ends: Any

    @property
    def codes(self) -> Any:
        return np.frombuffer(self.text, np.uint8)

    def at(self, position: int) -> bytes:
        return self.text[self.starts[position] : self.ends[position]]

    def only(self, chosen: Any) -> Fields:
        return Fields(self.text, self.starts[chosen], self.ends[chosen])

    def per_line(self) -> Any:
        """How many fields each line has."""
        line_ends = np.flatnonzero(self.codes == NEWLINE)
        return np.diff(np.searchsorted(self.starts, line_ends, side="right"), prepend=0)

    def line_of(self, position: int) -> int:
        """The line of a field, counted from 0."""
        return self.text.count(b"\n", 0, self.starts[position])

    def unpadded(self) -> Fields | None:
        """The fields without surrounding blanks and quotes, or None if other quotes remain."""
        codes, starts, ends = self.codes, self.starts.copy(), self.ends.copy()
        for edges, inward, inside in ((starts, 1, 0), (ends, -1, -1)):
            padded = np.arange(len(starts))
            while len(padded):
                blank = codes[edges[padded] + inside] == ord(" ")
                padded = padded[blank & (starts[padded] < ends[padded])]
                edges[padded] += inward
        is_quoted = (codes[starts] == ord('"')) & (codes[ends - 1] == ord('"'))
        is_quoted &= ends - starts >= 2
        if 2 * np.count_nonzero(is_quoted) != np.count_nonzero(codes == ord('"')):
            return None
        return Fields(self.text, starts + is_quoted, ends - is_quoted)

    def among(self, words: Collection[str]) -> Any:
        """Which fields are one of these words."""
        found = np.zeros(len(self.ends), bool)
        if not words:
            return found
        codes, lengths = self.codes, self.ends - self.starts
        for word in map(str.encode, words):
            matching = np.flatnonzero(lengths == len(word))
            for offset, code in enumerate(word):
                matching = matching[codes[self.starts[matching] + offset] == code]
            found[matching] = True
        return found

    def numbers(self, with_arrow: bool) -> Dense | None:
        """The fields as numbers, or None unless every field is a plain number."""
        with_arrow = with_arrow and b"(" not in self.text  # Arrow takes nan(anything)
        with suppress(ValueError):
            return self._by_arrow() if with_arrow and len(self.starts) else self._by_python()
        return None

    def _by_python(self) -> Dense:
        text, numbers = self.text, np.empty(len(self.starts))
        has_underscores = b"_" in text
        for first in range(0, len(numbers), _FIELDS_AT_ONCE):
            some = slice(first, first + _FIELDS_AT_ONCE)
            bounds = zip(self.starts[some].tolist(), self.ends[some].tolist(), strict=True)
            pieces = [text[a:b] for a, b in bounds]
            if has_underscores and any(b"_" in piece for piece in pieces):  # Python takes 1_000
                raise ValueError
            numbers[some] = np.fromiter(map(float, pieces), np.float64, len(pieces))
        return numbers

    def _by_arrow(self) -> Dense:
        # The text itself serves as a string array, in which each gap between fields is a null.
        count = len(self.starts)
        offsets = np.empty(2 * count, np.int64)
        offsets[0::2], offsets[1::2] = self.starts, self.ends
        every_other = np.full(count // 4 + 1, 0b01010101, np.uint8)
        buffers = [pa.py_buffer(x) for x in (every_other, offsets, self.text)]
        strings = pa.Array.from_buffers(pa.large_binary(), 2 * count - 1, buffers, count - 1)
        parsed = pc.cast(strings, pa.float64(), memory_pool=pa.system_memory_pool())
        return np.frombuffer(parsed.buffers()[1], np.float64, 2 * count - 1)[::2]


def split_at(text: bytes, separator: int) -> Fields:
    """Splits text at each separator and each line end. A field may be empty."""
    codes = np.frombuffer(text, np.uint8)
    closes = codes == separator
    closes |= codes == NEWLINE
    ends = np.flatnonzero(closes)
    starts = np.empty_like(ends)
    starts[:1] = 0
    np.add(ends[:-1], 1, out=starts[1:])
    return Fields(text, starts, ends)


def split_words(text: bytes, separators: bytes = b"") -> Fields:
    """Splits text at runs of blanks, line ends and these separators."""
    codes = np.frombuffer(text, np.uint8)
    is_gap = np.ones(len(codes) + 1, bool)
    np.equal(codes, NEWLINE, out=is_gap[1:])
    for separator in b" \t" + separators:
        if separator in text:
            is_gap[1:] |= codes == separator
    edges = np.flatnonzero(is_gap[1:] != is_gap[:-1])
    return Fields(text, edges[0::2], edges[1::2])


def slices_of_line(line: bytes, separator: bytes) -> Iterator[bytes]:
    """Splits a long line at separators into shorter lines."""
    start = 0
    while (stop := line.find(separator, start + CHUNK_BYTES)) >= 0:
        yield line[start:stop] + b"\n"
        start = stop + len(separator)
    yield line[start:]


def parse_chunks(
    source: Source, chunks: Iterable[Chunk], parse: Callable[[Chunk, bool], Parsed]
) -> Iterator[Parsed]:
    """`parse` takes a chunk and whether to use Arrow."""
    is_large = source.expected_bytes >= ARROW_FROM_BYTES

    def claimed(chunk: Chunk) -> Parsed:
        claim(min(len(chunk.text), CHUNK_BYTES) * BYTES_FOR_A_CHARACTER)
        return parse(chunk, is_large)

    return ordered_map(claimed, chunks, source.threads if is_large else 1)
