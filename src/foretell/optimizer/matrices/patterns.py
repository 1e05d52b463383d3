"""Recognizes what the core spells with positions and broadcasts, and matrices have words for."""

from __future__ import annotations

from foretell import catalog
from foretell.ir.hops import Hop
from foretell.ops.core import keys
from foretell.ops.core.conversions import AS_ARRAY
from foretell.ops.core.elementwise import WHERE
from foretell.ops.roles import Role
from foretell.optimizer.matrices.picker import Form, Picker, rank_of, role_of

_TRIANGLES = {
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


def _by_diagonal(mask: Hop) -> tuple[str | None, float | None] | None:
    """Of a mask that compares each cell's column with its row plus a number: how, and that."""
    if function_of(mask) is None or len(mask.inputs) != 2 or rank_of(mask) != 2:
        return None
    cols, column = mask.inputs
    if role_of(cols) is not Role.POSITIONS or role_of(column) is not Role.RESHAPE:
        return None
    rows, shift = column.inputs[0], None
    if function_of(rows) == "add":
        rows, shift = rows.inputs[0], rows.inputs[1]
    if role_of(rows) is not Role.POSITIONS or column.info.cols.exact != 1:
        return None
    return function_of(mask), 0 if shift is None else constant_of(shift)


def _masked(hop: Hop) -> Hop | None:
    """The mask of a choice between an array and zeros."""
    return hop.inputs[0] if hop.op == WHERE.name and constant_of(hop.inputs[2]) == 0 else None


def is_diagonal(hop: Hop) -> bool:
    """As `np.eye` and `np.diag` make one."""
    is_cast = role_of(hop) is Role.CAST
    mask = hop.inputs[0] if is_cast else _masked(hop)
    if mask is None or _by_diagonal(mask) != ("equal", 0) or not hop.info.lengths:
        return False
    square = (hop.info.max_rows,) * 2
    is_square = mask.info.lengths == hop.info.lengths == square
    return is_square and (is_cast or hop.inputs[1].info.lengths == square[:1])


def diagonal_matrix(pick: Picker, hop: Hop) -> Hop:
    if role_of(hop) is Role.CAST:
        return pick("diag", pick("<matrix>", 1.0, hop.info.max_rows, 1))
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
    """As `np.tril` and `np.triu` cut one."""
    mask = _masked(hop)
    if mask is None or (found := _by_diagonal(mask)) not in _TRIANGLES:
        return None
    if not (mask.info.lengths and mask.info.lengths == hop.inputs[1].info.lengths):
        return None
    op, has_diagonal = _TRIANGLES[found]  # type: ignore[index]
    return Form(pick(op, pick.matrix(hop.inputs[1]), has_diagonal, True))


def takes_diagonal(hop: Hop) -> bool:
    if role_of(hop) is not Role.GATHER or rank_of(hop.inputs[0]) != 2:
        return False
    matrix, pattern, *steps = hop.inputs
    if pattern.info.value.lstrip(keys.GAP) != keys.POSITIONS * 2:
        return False
    are_all = all(role_of(x) is Role.POSITIONS and x.info.rows == matrix.info.rows for x in steps)
    return are_all and matrix.info.lengths == (matrix.info.max_rows,) * 2
