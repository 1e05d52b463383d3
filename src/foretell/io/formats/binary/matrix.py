"""A matrix as a grid of blocks, each of which is empty, ultra-sparse, sparse or dense."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from foretell.errors import ScriptError
from foretell.io.costs import BYTES_TO_REGROUP_AN_ENTRY
from foretell.io.formats.binary.sequence_file import Classes, Cursor, part_records, write_records
from foretell.io.matrices import (
    Elements,
    as_indexes,
    count_non_zeros,
    join_elements,
    matrix_of_elements,
    non_zero_elements,
    zeros,
)
from foretell.io.options import LARGEST_COUNT
from foretell.io.room import require_memory
from foretell.io.rows import Rows
from foretell.io.sink import Entries, Sink
from foretell.io.source import Part, Source
from foretell.ops.claims import claim
from foretell.ops.storage import dense, prefers_sparse
from foretell.ops.values import Dense, Matrix, is_sparse
from foretell.support.lazy import np

_PACKAGE = b"org.apache.sysds.runtime.matrix.data."
_CLASSES = Classes(_PACKAGE + b"MatrixIndexes", _PACKAGE + b"MatrixBlock")
_EMPTY, _ULTRA_SPARSE, _SPARSE, _DENSE = range(4)
_BLOCK_EDGE = 1000
_LARGEST_EDGE = 10_000  # a dense block must stay under 2 GB
_SPARSE_BELOW = 0.4

_ROW_COL_VALUE = [("row", ">i4"), ("col", ">i4"), ("value", ">f8")]
_INDEX_VALUE = [("index", ">i4"), ("value", ">f8")]

Pair = tuple[int, int]


class Block(NamedTuple):
    place: Pair
    """The block's row and column in the grid, from 1."""
    shape: Pair
    kind: int
    body: Cursor

    @property
    def is_empty(self) -> bool:
        return self.kind == _EMPTY


def part_blocks(part: Part) -> Iterator[Block]:
    for record in part_records(part, _CLASSES):
        i, j, rows, cols, kind = record.numbers("qqiiB")
        if min(i, j) < 1 or min(rows, cols) < 0 or kind > _DENSE:
            raise record.error(
                f"expected a matrix block, found one of kind {kind}, {rows} x {cols}, at ({i}, {j})"
            )
        yield Block((i, j), (rows, cols), kind, record)


def without_repeats(blocks: Iterable[Block]) -> Iterator[Block]:
    seen: set[Pair] = set()
    for block in blocks:
        if block.place in seen:
            raise block.body.error(f"block {block.place} is given more than once")
        seen.add(block.place)
        yield block


def _blocks(source: Source) -> Iterator[Block]:
    return without_repeats(block for part in source.parts for block in part_blocks(part))


def grid(source: Source, blocks: Iterable[Block]) -> tuple[Pair, Pair]:
    """The shapes of the matrix and of a full block. Unless stated, they take an extra pass."""
    options = source.options
    edges = options.rows_in_block or _BLOCK_EDGE, options.cols_in_block or _BLOCK_EDGE
    if options.rows is not None and options.cols is not None:
        return (options.rows, options.cols), edges
    shapes = {block.place: block.shape for block in blocks}
    last = max(shapes, default=(1, 1))
    if len(shapes) != last[0] * last[1] or (1, 1) not in shapes:
        raise source.error("some blocks are missing, so its size is unknown; pass rows and cols")
    edges = max(shapes[1, 1][0], 1), max(shapes[1, 1][1], 1)
    rows, cols = [(last[axis] - 1) * edges[axis] + shapes[last][axis] for axis in (0, 1)]
    if max(rows, cols) > LARGEST_COUNT:
        raise source.error(f"its blocks make a matrix of {rows:,} x {cols:,}")
    return (rows, cols), edges


def read_matrix(source: Source) -> Matrix:
    shape, edges = grid(source, _blocks(source))
    # A dense element takes 8 bytes in the file and a sparse one 12, which gives an estimate.
    nnz = source.expected_bytes / 12 if source.options.nnz is None else source.options.nnz
    whole = None if prefers_sparse(*shape, nnz) else zeros(source, *shape)
    pieces = []
    for block in _blocks(source):
        top, left = corner(source, block, shape, edges)
        if (content := content_of(block)) is None:
            continue
        if whole is None:
            pieces.append(placed_elements(content, top, left))
        elif isinstance(content, Elements):
            whole[top:, left:][content.rows, content.cols] = content.values
        else:
            whole[top : top + block.shape[0], left : left + block.shape[1]] = content
    return matrix_of_elements(source, join_elements(pieces), *shape) if whole is None else whole


def content_of(block: Block) -> Dense | Elements | None:
    read = _dense_body if block.kind == _DENSE else _listed_body
    content = None if block.is_empty else read(block)
    block.body.finish()
    return content


def placed_elements(content: Dense | Elements, top: int, left: int) -> Elements:
    rows, cols, values = content if isinstance(content, Elements) else non_zero_elements(content)
    places = [as_indexes(x.astype(np.int64) + at) for x, at in ((rows, top), (cols, left))]
    return Elements(places[0], places[1], values.astype(np.float64))


def corner(source: Source, block: Block, shape: Pair, edges: Pair) -> Pair:
    top, left = [(block.place[axis] - 1) * edges[axis] for axis in (0, 1)]
    expected = min(edges[0], shape[0] - top), min(edges[1], shape[1] - left)
    if block.shape != expected and (0 not in shape or block.kind != _EMPTY):
        stated = (
            f"{source.who_says('rows')} says" if source.options.rows is not None else "expected"
        )
        raise block.body.error(
            f"{stated} {shape[0]:,} x {shape[1]:,} in blocks of {edges[0]} x {edges[1]}, "
            f"found block {block.place} with {block.shape[0]} x {block.shape[1]}"
        )
    return top, left


def _dense_body(block: Block) -> Dense:
    values: Dense = block.body.array(">f8", block.shape[0] * block.shape[1])
    return values.reshape(block.shape)


def _listed_body(block: Block) -> Elements:
    body, (rows, cols) = block.body, block.shape
    (count,) = body.numbers("q" if block.kind == _SPARSE and rows * cols >= 2**31 else "i")
    if block.kind == _SPARSE:
        elements = _sparse_rows(body, rows, count)
    elif cols == 1:
        entries = body.array(_INDEX_VALUE, count)
        elements = Elements(entries["index"], np.zeros(count, np.int32), entries["value"])
    else:
        entries = body.array(_ROW_COL_VALUE, count)
        elements = Elements(entries["row"], entries["col"], entries["value"])
    for indexes, limit in ((elements.rows, rows), (elements.cols, cols)):
        if count and not 0 <= indexes.min() <= indexes.max() < limit:
            raise body.error(f"block {block.place} has an element outside its {rows} x {cols}")
    return elements


def _sparse_rows(body: Cursor, rows: int, count: int) -> Elements:
    """In 4-byte words, each row is its length and then three words for each entry."""
    if count < 0:
        raise body.error(f"expected a count of entries, found {count}")
    words = body.array(">u4", rows + 3 * count)
    length_at, at, native = [], 0, memoryview(words.astype(np.uint32))
    while at < len(words):
        length_at.append(at)
        at += 1 + 3 * native[at]
    if (len(length_at), at) != (rows, len(words)):
        raise body.error(f"the rows of a sparse block do not add up to its {count:,} entries")
    entries = np.delete(words, length_at).view(_INDEX_VALUE)
    return Elements(
        np.repeat(np.arange(rows), words[length_at]), entries["index"], entries["value"]
    )


def write_matrix(matrix: Rows, sink: Sink) -> Entries:
    edge = sink.options.rows_in_block or sink.options.cols_in_block or _BLOCK_EDGE
    if edge > _LARGEST_EDGE or sink.options.cols_in_block not in (None, edge):
        raise ScriptError(
            f"cannot write {sink.path}: blocks must be square, with at most {_LARGEST_EDGE:,} rows"
        )
    write_records(sink.stream, _CLASSES, _records(matrix, edge, sink))
    return {"rows_in_block": edge, "cols_in_block": edge}


def _records(matrix: Rows, edge: int, sink: Sink) -> Iterator[tuple[bytes, bytes]]:
    """Empty blocks are written too, since SystemDS on Spark relies on them."""
    cols = matrix.shape[1]
    what = f"{sink.path}: a band of {edge:,} rows and {cols:,} columns"
    admit = partial(require_memory, room=sink.room, what=what, remedy="lower rows_in_block")
    i = 0
    for band in matrix.bands(edge, admit):
        i += 1  # noqa: SIM113, as enumerate would hold on to the band
        bodies = _sparse_band(band, edge) if is_sparse(band) else _dense_band(band, edge)
        for j, (kind, body) in enumerate(bodies, 1):
            shape = band.shape[0], min(edge, cols - (j - 1) * edge)
            yield struct.pack(">qq", i, j), struct.pack(">iiB", *shape, kind) + body
        del band


def _is_dense_enough(shape: Pair, count: int) -> bool:
    return count > 0 and count >= _SPARSE_BELOW * shape[0] * shape[1]


def _dense_band(band: Dense, edge: int) -> Iterator[tuple[int, bytes]]:
    for left in range(0, max(band.shape[1], 1), edge):
        block = dense(band[:, left : left + edge])
        shape = len(block), block.shape[1]
        if _is_dense_enough(shape, count_non_zeros(block)):
            yield _DENSE, (block + 0.0).astype(">f8").tobytes()
        else:
            yield _listed(non_zero_elements(block), shape)


def _sparse_band(band: Matrix, edge: int) -> Iterator[tuple[int, bytes]]:
    claim(band.nnz * BYTES_TO_REGROUP_AN_ENTRY)
    elements = non_zero_elements(band)
    order = np.argsort(elements.cols // edge, kind="stable")
    rows, cols, values = [vector[order] for vector in elements]
    lefts = range(0, band.shape[1], edge)
    bounds = np.searchsorted(cols // edge, np.arange(len(lefts) + 1)).tolist()
    for left, start, end in zip(lefts, bounds, bounds[1:], strict=False):
        shape = band.shape[0], min(edge, band.shape[1] - left)
        if _is_dense_enough(shape, end - start):
            yield from _dense_band(dense(band[:, left : left + edge]), edge)
        else:
            yield _listed(
                Elements(rows[start:end], cols[start:end] - left, values[start:end]), shape
            )


def _listed(elements: Elements, shape: Pair) -> tuple[int, bytes]:
    """The kind and body of a block, given its elements row by row."""
    count = len(elements.values)
    if count == 0:
        return _EMPTY, b""
    prefix = struct.pack(">i", count)
    if count < shape[0]:
        if shape[1] == 1:
            return _ULTRA_SPARSE, prefix + _packed(
                _INDEX_VALUE, elements.rows, elements.values
            ).tobytes()
        return _ULTRA_SPARSE, prefix + _packed(_ROW_COL_VALUE, *elements).tobytes()
    words = _packed(_INDEX_VALUE, elements.cols, elements.values).view(">u4")
    lengths = np.bincount(elements.rows, minlength=shape[0])
    return _SPARSE, prefix + np.insert(words, 3 * (np.cumsum(lengths) - lengths), lengths).tobytes()


def _packed(layout: list[tuple[str, str]], *vectors: Any) -> Any:
    entries = np.empty(len(vectors[0]), layout)
    for (name, _), vector in zip(layout, vectors, strict=True):
        entries[name] = vector
    return entries
