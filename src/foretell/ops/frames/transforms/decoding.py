"""Decodes the columns of an encoded matrix back to those of the frame."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise

from foretell.errors import ScriptError
from foretell.ops.claims import claim
from foretell.ops.frame_columns import Column, Frame, as_texts, distinct_bytes, make_frame, taken
from foretell.ops.frames.transforms.encoding import books_in_order
from foretell.ops.frames.transforms.metadata import Codebook
from foretell.ops.frames.transforms.spec import Coding, parse_spec, treatments
from foretell.ops.storage import dense
from foretell.ops.values import Dense, Matrix, is_sparse
from foretell.support.lazy import np, pa, pc

# Arithmetic may leave a code just below the whole number that it stands for.
_ROUNDING = 1e-9


def _books(meta: Frame, spec: str) -> list[Codebook]:
    return books_in_order(meta, treatments(parse_spec(spec), meta.column_names))


def column_map(meta: Frame, spec: str) -> Dense:
    """For each column of the frame: its number, and its first and last columns in the matrix."""
    widths = np.array([book.width() for book in _books(meta, spec)], dtype=np.float64)
    ends = np.cumsum(widths)
    return dense(np.column_stack([np.arange(len(ends)) + 1, ends - widths + 1, ends]))


def categorical_mask(meta: Frame, spec: str) -> Dense:
    books = _books(meta, spec)
    flags = np.array([[book.treatment.is_categorical for book in books]], dtype=np.float64)
    return np.repeat(flags, [book.width() for book in books], axis=1)


def _categories(codes: Dense, book: Codebook) -> Column:
    tokens, numbers = book.tokens()
    claim(distinct_bytes(known := pa.array(numbers)))
    return taken(tokens, pc.index_in(pa.array(np.floor(codes + _ROUNDING)), known))


def _bin_centres(codes: Dense, book: Codebook) -> Column:
    """A fractional code is offset from the centre by that fraction of the bin's width."""
    lows, highs = book.bins()
    nearest = np.floor(codes + 0.5)
    valid = (nearest >= 1) & (nearest <= len(lows))
    at = np.where(valid, nearest - 1, 0).astype(np.int64)
    widths = (highs - lows)[at]
    values = lows[at] + widths / 2 + (codes - nearest) * widths
    return as_texts(pa.array(np.where(valid, values, math.nan)))


_VALUES: dict[Coding | None, Callable[[Dense, Codebook], Column]] = {
    None: lambda numbers, _: pa.array(numbers),
    Coding.RECODE: _categories,
    Coding.BIN: _bin_centres,
    Coding.HASH: lambda codes, _: as_texts(pa.array(codes, mask=np.isnan(codes))),
}


def _marked_codes(block: Matrix) -> Dense:
    """The number of each row's first non-zero column, or NaN."""
    rows, cols = block.nonzero()
    marked, first = np.unique(rows, return_index=True)
    codes = np.full(block.shape[0], math.nan)
    codes[marked] = cols[first] + 1
    return codes


def _blocks(matrix: Matrix, widths: list[int]) -> Iterator[Matrix]:
    spans = [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]
    if not is_sparse(matrix):
        return (matrix[:, span] for span in spans)
    # Slicing columns from CSR would read all of it each time.
    by_column = matrix.tocsc()
    return (by_column[:, span].tocsr() for span in spans)


def _column(block: Matrix, book: Codebook) -> Column:
    codes = _marked_codes(block) if book.treatment.is_dummy_coded else dense(block)[:, 0] + 0.0
    return _VALUES[book.treatment.coding](codes, book)


def decode(matrix: Matrix, spec: str, meta: Frame) -> Frame:
    books = _books(meta, spec)
    for name, coding, _ in (book.treatment for book in books):
        if coding is not None and coding not in _VALUES:
            raise ScriptError(f"column {name} is a {coding.value}, which cannot be decoded")
    if not parse_spec(spec).widens:
        books = books[: matrix.shape[1]]
    widths = [book.width() for book in books]
    if sum(widths) != matrix.shape[1]:
        raise ScriptError(
            f"transformdecode needs the {sum(widths):,} columns that this spec and metadata "
            f"encode to, but got {matrix.shape[1]:,}"
        )
    columns = [_column(*pair) for pair in zip(_blocks(matrix, widths), books, strict=True)]
    return make_frame(columns, matrix.shape[0], meta.column_names[: len(columns)])
