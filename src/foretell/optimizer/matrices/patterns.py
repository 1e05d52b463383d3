"""Recognizes diagonals, triangles and filled matrices in the array operators that build them."""

from __future__ import annotations

from typing import NamedTuple

from foretell import catalog
from foretell.ir.hops import Hop
from foretell.ops.core import keys
from foretell.ops.core.conversions import AS_ARRAY, LENGTH
from foretell.ops.core.elementwise import WHERE
from foretell.ops.core.family import dims_of
from foretell.ops.roles import Role
from foretell.optimizer.matrices.picker import Form, Picker, rank_of
from foretell.optimizer.roles import role_of

_TRIANGLES: dict[object, tuple[str, bool]] = {
    ("less_equal", 0): ("lower.tri", True),
    ("less_equal", -1): ("lower.tri", False),
    ("greater_equal", 0): ("upper.tri", True),
    ("greater_equal", 1): ("upper.tri", False),
}
"""By how a column compares with its row plus a number: the operator, and if it has the diagonal."""


def constant_of(hop: Hop) -> float | None:
    value: float | None = hop.inputs[0].info.value if hop.op == AS_ARRAY.name else None
    return value


def function_of(hop: Hop) -> str | None:
    return catalog.operator(hop.op).function if role_of(hop) is Role.ELEMENTWISE else None


class _Mask(NamedTuple):
    """A mask that compares each element's column with its row plus a number."""

    comparison: str | None
    shift: float | None
    rows: Hop
    cols: Hop


def _by_diagonal(mask: Hop | None) -> _Mask | None:
    if mask is None or function_of(mask) is None or len(mask.inputs) != 2:
        return None
    if len(mask.info.dims or ()) != 2:
        return None
    cols, column = mask.inputs
    if role_of(cols) is not Role.POSITIONS or role_of(column) is not Role.RESHAPE:
        return None
    rows, shift = column.inputs[0], None
    if function_of(rows) == "add":
        rows, shift = rows.inputs[0], rows.inputs[1]
    if role_of(rows) is not Role.POSITIONS or column.info.cols.exact != 1:
        return None
    return _Mask(function_of(mask), constant_of(shift) if shift else 0, *rows.inputs, *cols.inputs)


def _is_length(length: Hop, array: Hop, axis: int) -> bool:
    if length.op == LENGTH.name and length.inputs[0] is array:
        return bool(length.inputs[1].info.value == axis)
    return length.info.value is not None and length.info.value == dims_of(array.info)[axis].exact


def _masked(hop: Hop) -> Hop | None:
    """The mask of a choice between an array and zeros."""
    return hop.inputs[0] if hop.op == WHERE.name and constant_of(hop.inputs[2]) == 0 else None


def is_diagonal(hop: Hop) -> bool:
    """Whether a hop is a diagonal matrix as `np.eye` and `np.diag` build one."""
    is_cast = role_of(hop) is Role.CAST
    mask = _by_diagonal(hop.inputs[0] if is_cast else _masked(hop))
    if mask is None or mask[:2] != ("equal", 0) or hop.info.dims is None:
        return False
    if is_cast:
        return mask.rows is mask.cols or _is_length(mask.rows, hop, 1)
    vector = hop.inputs[1]
    return rank_of(vector) == 1 and all(_is_length(x, vector, 0) for x in (mask.rows, mask.cols))


def diagonal_matrix(pick: Picker, hop: Hop) -> Hop:
    if role_of(hop) is Role.CAST:
        (side,) = hop.inputs[0].inputs[0].inputs
        return pick("diag", pick("<matrix>", 1.0, pick.plain(side), 1))
    return pick("diag", pick.matrix(hop.inputs[1]))


def is_filled(hop: Hop) -> bool:
    return role_of(hop) is Role.BROADCAST and not hop.inputs[0].info.dims and bool(hop.info.dims)


def structured(pick: Picker, hop: Hop) -> Form | None:
    """A matrix that may be stored as sparse, or that sites can make themselves."""
    if is_diagonal(hop):
        return Form(diagonal_matrix(pick, hop))
    if not is_filled(hop):
        return None
    sides: list[Hop | int] = [*map(pick.plain, hop.inputs[1:]), 1]
    return Form(pick("<matrix>", pick.matrix(hop.inputs[0]), *sides[:2]))


def triangle(pick: Picker, hop: Hop) -> Form | None:
    """Converts a triangle, as `np.tril` and `np.triu` build one."""
    mask, array = _by_diagonal(_masked(hop)), hop.inputs[-2:][0]
    if mask is None or mask[:2] not in _TRIANGLES or rank_of(array) != 2:
        return None
    if not (_is_length(mask.rows, array, 0) and _is_length(mask.cols, array, 1)):
        return None
    op, has_diagonal = _TRIANGLES[mask[:2]]
    return Form(pick(op, pick.matrix(array), has_diagonal, True))


def takes_diagonal(hop: Hop) -> bool:
    if role_of(hop) is not Role.GATHER or rank_of(hop.inputs[0]) != 2:
        return False
    matrix, pattern, *steps = hop.inputs
    if pattern.info.value.lstrip(keys.GAP) != keys.POSITIONS * 2:
        return False
    are_all = all(role_of(x) is Role.POSITIONS and x.info.rows == matrix.info.rows for x in steps)
    return are_all and matrix.info.lengths == (matrix.info.max_rows,) * 2
