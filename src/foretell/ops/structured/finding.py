"""Detects the structure of a square matrix. The tests stop early if there is none."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from foretell.ir.info import Info
from foretell.ops.storage import row_of_each_entry
from foretell.ops.structured.routines import PREFIXES
from foretell.ops.values import Dense, Matrix, is_sparse
from foretell.support.lazy import np

SMALLEST_SYSTEM = 128
SMALLEST_FACTOR, FEWEST_COLUMNS = 256, 128
"""Below these sizes, the tests and calls cost most of what the structure would save."""
_SYSTEMS = ("np.linalg.solve", "np.linalg.inv", "<solve>", "<solve transposed>", "<inv>")
_PRODUCTS = ("np.matmul", "%*%", "t%*%", "%*%t")
_ROWS_IN_A_STRIP = 64
_SIDE_OF_A_TILE = 128
_WIDEST_SHARE = 1 / 8
"""The most that a narrow band may extend on either side of the diagonal, relative to the size."""


class Band(NamedTuple):
    """How many diagonals below and above the main one may hold non-zeros."""

    below: int
    above: int

    @property
    def is_triangle(self) -> bool:
        return 0 in self

    def is_narrow(self, side: int) -> bool:
        return max(self) <= side * _WIDEST_SHARE


def may_find_structure(opcode: str, operands: Sequence[Info]) -> bool:
    """Whether a step of NumPy code will test an operand for structure."""
    shapes = [x.lengths or () for x in operands if x.dtype in ("", *PREFIXES) and not x.sparse]
    if len(shapes) != len(operands) or any(len(x) != 2 for x in shapes):
        return False
    if opcode in _SYSTEMS:
        return shapes[0][0] >= SMALLEST_SYSTEM
    has_square = any(x[0] == x[1] >= SMALLEST_FACTOR for x in shapes)
    return opcode in _PRODUCTS and has_square and min(map(min, shapes)) >= FEWEST_COLUMNS


def has_structure(value: Any, opcode: str) -> bool:
    """Whether the value has a structure that `opcode` can use. A broadcast array is not read."""
    if not (isinstance(value, np.ndarray) and is_a_system(value) and all(value.strides)):
        return False
    band = band_of(value)
    has_zeros = band.is_triangle or band.is_narrow(len(value))
    return has_zeros or (opcode in _SYSTEMS and is_symmetric(value))


def is_a_system(matrix: Matrix) -> bool:
    shape = matrix.shape
    is_large = len(shape) == 2 and shape[0] == shape[1] >= SMALLEST_SYSTEM
    return is_large and matrix.dtype.name in PREFIXES


def band_of(matrix: Matrix) -> Band:
    """The bandwidths, which are exact for a narrow band or a triangle. NaN counts as a non-zero."""
    if is_sparse(matrix):
        offsets = matrix.indices - row_of_each_entry(matrix)
        return Band(-int(offsets.min(initial=0)), int(offsets.max(initial=0)))
    if abs(matrix.strides[0]) < abs(matrix.strides[1]):
        return Band(*band_of(matrix.T)[::-1])
    side = len(matrix)
    widest = side * _WIDEST_SHARE
    below, above = (side - 1) * bool(matrix[-1, 0]), (side - 1) * bool(matrix[0, -1])
    for top in range(0, side, _ROWS_IN_A_STRIP):
        if min(below, above) and max(below, above) > widest:
            return Band(side - 1, side - 1)
        strip = matrix[top : top + _ROWS_IN_A_STRIP]
        if below <= widest:
            is_used = strip[:, : top + len(strip)] != 0
            below = max(below, top + _reach(is_used))
        if above <= widest:
            is_used = strip[:, top:] != 0
            above = max(above, side - top - len(strip) + _reach(is_used, backwards=True))
    return Band(*[x if x <= widest else side - 1 for x in (below, above)])


def _reach(is_used: Any, *, backwards: bool = False) -> int:
    """The most by which the row of a true element exceeds its column, counted from either end."""
    columns = is_used.any(axis=0)
    if backwards:
        is_used, columns = is_used[::-1, ::-1], columns[::-1]
    first = int(columns.argmax())
    corner = is_used[:, first : first + len(is_used)]
    reaches = np.arange(len(corner)) - corner.argmax(axis=1) - first
    return int(reaches.max(initial=-len(columns), where=corner.any(axis=1)))


def is_symmetric(matrix: Dense) -> bool:
    """Tests for exact symmetry, in tiles so that the transpose is read within the cache."""
    if matrix[-1, 0] != matrix[0, -1]:
        return False
    tiles = [slice(at, at + _SIDE_OF_A_TILE) for at in range(0, len(matrix), _SIDE_OF_A_TILE)]
    pairs = ((x, y) for at, x in enumerate(tiles) for y in tiles[at:])
    return all((matrix[x, y] == matrix[y, x].T).all() for x, y in pairs)


def in_row_order(triangle: Dense, band: Band, dtype: Any) -> tuple[Dense, str, bool]:
    """A row-major array, the triangle that LAPACK must read, and whether it is the transpose."""
    is_transposed = triangle.flags.f_contiguous
    array = np.require(triangle.T if is_transposed else triangle, dtype, ["C", "A"])
    return array, "U" if bool(band.below) != is_transposed else "L", is_transposed


def mirror_upper_triangle(matrix: Dense) -> None:
    for top in range(0, len(matrix), _SIDE_OF_A_TILE):
        end = top + _SIDE_OF_A_TILE
        tile = matrix[top:end, top:end]
        np.copyto(tile, tile.T, where=np.tri(len(tile), k=-1, dtype=bool))
        matrix[end:, top:end] = matrix[top:end, end:].T
