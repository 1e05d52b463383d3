"""Reads a matrix in blocks of rows, from a grid of blocks in any order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from foretell.blocked.matrix import Blocked, cut_up
from foretell.blocked.store import Store
from foretell.blocked.thunks import Call
from foretell.io.blockwise.listing import BYTES_FOR_AN_ELEMENT, Listing
from foretell.io.blockwise.tasks import gathered, runs, task_bytes
from foretell.io.formats.binary.matrix import (
    Block,
    Pair,
    content_of,
    corner,
    grid,
    part_blocks,
    placed_elements,
    without_repeats,
)
from foretell.io.formats.binary.sequence_file import Cursor, read_at_most
from foretell.io.matrices import Elements, join_elements
from foretell.io.source import Part, Source
from foretell.ir.info import ELEMENT_BYTES
from foretell.ops.values import Matrix


class _Found(NamedTuple):
    block: Block
    """The block's body holds no bytes, only their offset."""
    size: int


class _Share(NamedTuple):
    """Some rows of a block, as the whole block may be too large for a task."""

    found: _Found
    corner: Pair
    rows: range


def read_blocks(source: Source, store: Store) -> Blocked | Matrix:
    by_part = gathered(store, [Call(_find, part) for part in source.parts])
    blocks = list(without_repeats(x.block for found in by_part for x in found))
    shape, edges = grid(source, blocks)
    growth = BYTES_FOR_AN_ELEMENT / ELEMENT_BYTES
    most = task_bytes(store, sum(x.size for found in by_part for x in found) * growth) / growth
    tasks = []
    for part, found in zip(source.parts, by_part, strict=True):
        shares, sizes = [], []
        for x in found:
            place, height = corner(source, x.block, shape, edges), x.block.shape[0]
            cut = (
                cut_up((0, height), max(1, int(height * most / x.size)))
                if x.size and height
                else []
            )
            shares += [_Share(x, place, rows) for rows in cut]
            sizes += [x.size * len(rows) / height for rows in cut]
        tasks += [Call(_elements, part, shares[run]) for run in runs(sizes, most)]
    return Listing(store, tasks).matrix(source, *shape)


def _find(part: Part) -> list[_Found]:
    found = []
    for block in part_blocks(part):
        body = block.body
        if block.is_empty == bool(body.left):
            content_of(block)  # raises the right error
        place = Cursor(part, body.offset + body.at, b"")
        found.append(_Found(block._replace(body=place), body.left))
    return found


def _elements(part: Part, shares: Sequence[_Share]) -> Elements:
    pieces = []
    with part.open() as stream:
        for (block, size), (top, left), rows in shares:
            stream.seek(block.body.offset)
            body = Cursor(part, block.body.offset, read_at_most(stream, size))
            content = content_of(block._replace(body=body))
            if isinstance(content, Elements):
                chosen = (content.rows >= rows.start) & (content.rows < rows.stop)
                pieces.append(placed_elements(Elements(*[x[chosen] for x in content]), top, left))
            elif content is not None:
                pieces.append(
                    placed_elements(content[rows.start : rows.stop], top + rows.start, left)
                )
    return join_elements(pieces)
