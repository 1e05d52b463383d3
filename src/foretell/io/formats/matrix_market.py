"""Matrix Market. SciPy's reader can crash the process on a damaged file, so it is not used."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

from foretell.blocked.matrix import Blocked
from foretell.blocked.store import Store
from foretell.blocked.thunks import Call
from foretell.io.blockwise.listing import (
    BYTES_FOR_AN_ELEMENT,
    Listing,
    column_by_column,
    in_full_columns,
)
from foretell.io.blockwise.tasks import run_in_order, task_source
from foretell.io.matrices import Elements, join_elements, matrix_of_elements
from foretell.io.options import LARGEST_COUNT
from foretell.io.rows import Rows
from foretell.io.sink import Entries, Sink
from foretell.io.source import Source, quoted
from foretell.io.text.fields import parse_chunks
from foretell.io.text.lines import Chunk, part_chunks
from foretell.io.text.spans import Span, spans_of
from foretell.io.text.triples import lines_of_numbers, read_triples, write_triples
from foretell.ir.info import Info, matrix_info
from foretell.ir.sizes import Size
from foretell.ops.claims import claim
from foretell.ops.storage import dense
from foretell.ops.values import Dense, Matrix
from foretell.support.lazy import np

_BANNER = re.compile(r"\s*%+\s*Matrix ?Market\b([^%]*)", re.IGNORECASE | re.ASCII)
_STORAGES = ("coordinate", "array")
_FIELDS = ("real", "double", "float", "integer", "unsigned-integer", "pattern")
_BYTES_OF_A_USUAL_HEADER = 2**12
_BYTES_TO_FIND_A_MIRROR = 80
_MIRROR_SIGNS = {"general": 0, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}


class _Header(NamedTuple):
    is_array: bool
    has_values: bool
    mirror_sign: int
    """The factor for an element's mirror image across the diagonal, or 0 if there is none."""
    rows: int
    cols: int
    entries: int
    last_line: int


def _banner_words(line: str) -> tuple[str, str, str] | None:
    """The storage, the field and the symmetry. The last two may be left out."""
    banner = _BANNER.match(line)
    words = re.findall(r"[^\s,;]+", banner[1].lower().replace("_", "-")) if banner else []
    found = [[x for x in words if x in kind] for kind in (_STORAGES, _FIELDS, _MIRROR_SIGNS)]
    is_known = sum(map(len, found)) + words.count("matrix") == len(words)
    if not (is_known and found[0]) or max(map(len, found)) > 1:
        return None
    return found[0][0], (*found[1], "real")[0], (*found[2], "general")[0]


def _header(source: Source) -> _Header:
    part = source.parts[0]
    chunks = part_chunks(part, source.options.encoding, at_once=_BYTES_OF_A_USUAL_HEADER)
    lines = enumerate((line for chunk in chunks for line in chunk.lines()), 1)
    number, first = next(((n, line) for n, line in lines if line.strip()), (1, ""))
    if (words := _banner_words(first)) is None:
        expected = (
            "%%MatrixMarket matrix, coordinate or array, real, integer or pattern, a symmetry"
        )
        raise part.error(f"expected {expected}; found {quoted(first, 80)}", number)
    storage, field, symmetry = words
    is_array, sign = storage == "array", _MIRROR_SIGNS[symmetry]
    content = ((n, line) for n, line in lines if line.strip() and not line.lstrip().startswith("%"))
    number, line = next(content, (number + 1, ""))
    sizes = [int(x) if re.fullmatch("[0-9]{1,18}", x) else -1 for x in line.split()]
    if len(sizes) != 3 - is_array or not all(0 <= size <= LARGEST_COUNT for size in sizes):
        expected = "`rows columns`" if is_array else "`rows columns entries`"
        raise part.error(f"expected the sizes as {expected}, found {quoted(line)}", number)
    rows, cols = sizes[:2]
    if sign and rows != cols:
        raise part.error(f"a {symmetry} matrix must be square, found {rows} x {cols}", number)
    array_elements = rows * (rows + sign) // 2 if sign else rows * cols
    entries = array_elements if is_array else sizes[2]
    return _Header(is_array, field != "pattern", sign, rows, cols, entries, number)


def read_header(source: Source) -> Info:
    header = _header(source)
    # Entries may be zeros, or lie on the diagonal.
    most = header.entries * (2 if header.mirror_sign else 1)
    return matrix_info(header.rows, header.cols, nnz=Size(0, most))


def _body(source: Source, header: _Header) -> Iterator[Chunk]:
    encoding = source.options.encoding
    later = (part_chunks(part, encoding) for part in source.parts[1:])
    return chain(part_chunks(source.parts[0], encoding, header.last_line), *later)


def _check_count(source: Source, header: _Header, found: int) -> None:
    if found != header.entries:
        message = f"the header promises {header.entries:,} entries, found {found:,}"
        raise source.parts[0].error(message, header.last_line)


def read_matrix(source: Source) -> Matrix:
    header = _header(source)
    if header.is_array:
        return _read_array(source, header)
    shape = header.rows, header.cols
    elements = read_triples(source, _body(source, header), shape, has_values=header.has_values)
    _check_count(source, header, len(elements.values))
    if header.mirror_sign:
        elements = _without_marks(source, _with_mirrors(header, elements))
    return matrix_of_elements(source, elements, *shape, add_repeats=True)


def _with_mirrors(header: _Header, elements: Elements) -> Elements:
    """Adds the elements' mirror images, each marked by the complement of its column."""
    if not header.mirror_sign:
        return elements
    rows, cols, values = elements
    claim(2 * sum(x.nbytes for x in elements))
    off = rows != cols
    return join_elements(
        [elements, Elements(cols[off], ~rows[off], header.mirror_sign * values[off])]
    )


def _without_marks(source: Source, elements: Elements) -> Elements:
    """Unmarks the mirror images. One that is also listed would be doubled, so that is an error."""
    claim(sum(x.nbytes for x in elements))
    is_image = elements.cols < 0
    rows, cols = elements.rows, np.where(is_image, ~elements.cols, elements.cols)
    is_lower = rows > cols
    sides = [is_lower & is_image, is_lower & ~is_image]
    if all(x.any() for x in sides):
        claim(_BYTES_TO_FIND_A_MIRROR * len(rows))
        halves = [np.unique(np.column_stack([rows[x], cols[x]]), axis=0) for x in sides]
        if len(np.unique(np.concatenate(halves), axis=0)) < sum(map(len, halves)):
            raise source.error("its header says symmetric, but it lists both (i, j) and (j, i)")
    return elements._replace(cols=cols)


def _array_values(source: Source, chunks: Iterator[Chunk]) -> Dense:
    def parse(chunk: Chunk, with_arrow: bool) -> Dense:
        return lines_of_numbers(chunk, 1, with_arrow)[0].flatten()

    pieces = [np.zeros(0), *parse_chunks(source, chunks, parse)]
    claim(sum(x.nbytes for x in pieces))
    return np.concatenate(pieces)


def _read_array(source: Source, header: _Header) -> Dense:
    values = _array_values(source, _body(source, header))
    _check_count(source, header, len(values))
    # The matrix, and for a triangle the two indices and the negative of each value.
    claim(values.nbytes * (5 if header.mirror_sign else 1))
    if not header.mirror_sign:
        return dense(values.reshape(header.cols, header.rows).T)
    matrix = np.zeros((header.rows, header.cols))
    cols, rows = np.triu_indices(header.rows, header.mirror_sign < 0)
    matrix[cols, rows] = header.mirror_sign * values
    matrix[rows, cols] = values
    return matrix


def read_blocks(source: Source, store: Store) -> Blocked | Matrix:
    header, shared = _header(source), task_source(source, store)
    spans = spans_of(source, store, per_line=BYTES_FOR_AN_ELEMENT * (1 + abs(header.mirror_sign)))
    if header.is_array:
        pieces, _ = run_in_order(store, [Call(_span_values, shared, header, x) for x in spans])
        _check_count(source, header, sum(x.shape[0] for x in pieces))
        if not header.entries:
            return np.zeros((header.rows, header.cols))
        listing = column_by_column(Blocked.of_pieces(store, pieces), partial(_placed, header))
    else:
        listing = Listing(store, [Call(_span_elements, shared, header, x) for x in spans])
        _check_count(source, header, listing.count)
    prepare = _without_marks if header.mirror_sign else None
    return listing.matrix(source, header.rows, header.cols, add_repeats=True, prepare=prepare)


def _span_elements(source: Source, header: _Header, span: Span) -> Elements:
    chunks, shape = span.chunks(header.last_line), (header.rows, header.cols)
    return _with_mirrors(header, read_triples(source, chunks, shape, has_values=header.has_values))


def _span_values(source: Source, header: _Header, span: Span) -> tuple[Dense, None]:
    return _array_values(source, span.chunks(header.last_line)).reshape(-1, 1), None


def _placed(header: _Header, values: Dense, first: int) -> Elements:
    if not header.mirror_sign:
        return in_full_columns(header.rows, values, first)
    # Each column runs from the diagonal, or from just under it, to the last row.
    ends = np.cumsum(np.arange(header.rows - (header.mirror_sign < 0), 0, -1))
    positions = np.arange(first, first + len(values))
    cols = np.searchsorted(ends, positions, side="right")
    rows = header.rows - (ends[cols] - positions)
    return _with_mirrors(header, Elements(rows, cols, values.reshape(-1)))


def write_matrix(matrix: Rows, sink: Sink) -> Entries:
    rows, cols = matrix.shape
    sizes = f"{rows} {cols} {matrix.nnz}"
    sink.stream.write(f"%%MatrixMarket matrix coordinate real general\n{sizes}\n".encode())
    matrix.write(write_rows, sink)
    return {}


write_rows = write_triples
