"""`federated`: a matrix whose rows or columns lie at several sites. Its back end opens it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple, NoReturn

from foretell.errors import InternalError, ScriptError
from foretell.ir.info import ANY_MATRIX, Info, matrix_info
from foretell.ops.operator import Effect, Operator
from foretell.ops.parameters import LIST, TEXT, Parameter
from foretell.ops.values import ListValue, Value
from foretell.ops.work import no_work

_ADDRESS = re.compile(r"([\w.-]+|\[[0-9a-f:.]+\]):([0-9]{1,5})/(.+)", re.IGNORECASE | re.ASCII)
_HIGHEST_PORT = 65535


class Part(NamedTuple):
    site: str
    path: str
    shape: tuple[int, int] | None = None
    """The shape that the script's ranges give."""


class Federation(NamedTuple):
    parts: tuple[Part, ...]
    """In the order of the rows, or of the columns."""
    by_columns: bool = False


def federation(addresses: Sequence[object], ranges: Sequence[object] | None) -> Federation:
    """`ranges` has two corners for each address: its first element, and the one beyond its last."""
    if not addresses:
        raise ScriptError("federated needs at least one address")
    parts = [_part(x) for x in addresses]
    if ranges is None:
        return Federation(tuple(parts))
    if len(ranges) != 2 * len(parts):
        raise ScriptError(
            f"federated needs two ranges for each address, so {2 * len(parts)}, not {len(ranges)}"
        )
    corners = [_corner(x) for x in ranges]
    boxes = sorted(zip(corners[::2], corners[1::2], parts, strict=True))
    shaped = tuple(x._replace(shape=(b[0] - a[0], b[1] - a[1])) for a, b, x in boxes)
    for axis in (0, 1):
        ends = list(accumulate(b[axis] - a[axis] for a, b, _ in boxes))
        across = boxes[0][1][1 - axis]
        if all(
            b[axis] == end > a[axis] and a[1 - axis] == 0 < b[1 - axis] == across
            for (a, b, _), end in zip(boxes, ends, strict=True)
        ):
            return Federation(shaped, by_columns=bool(axis))
    raise ScriptError(
        "federated needs ranges that split a matrix into whole rows or whole columns, "
        "from list(0, 0) on and without gaps or overlaps"
    )


def _part(address: object) -> Part:
    match = _ADDRESS.fullmatch(address) if isinstance(address, str) else None
    if match is None or not 0 < int(match[2]) <= _HIGHEST_PORT:
        found = f'"{address:.80}"' if isinstance(address, str) else "something else"
        raise ScriptError(f'federated needs addresses such as "host:8001/X.csv", not {found}')
    return Part(f"{match[1].lower()}:{int(match[2])}", match[3])


def _corner(corner: object) -> tuple[int, int]:
    match corner:
        case [int() | float() as row, int() | float() as col] if row % 1 == 0 == col % 1:
            return int(row), int(col)
    raise ScriptError("federated needs each range as list(row, column), in whole numbers from 0")


def given_federation(addresses: Value, ranges: Value, kind: str) -> Federation:
    _require_matrix(kind)
    return federation(_plain(addresses), None if ranges is None else _plain(ranges))


def known_federation(addresses: Info, ranges: Info, kind: Info) -> Federation | None:
    """None unless the operands are constants."""
    try:
        listed = _constant(addresses), None if ranges.is_absent else _constant(ranges)
    except LookupError:
        return None
    _require_matrix(kind.value or "matrix")
    return federation(*listed)


def _require_matrix(kind: str) -> None:
    if kind.lower() != "matrix":
        raise ScriptError(f'only a matrix can be federated, so type cannot be "{kind:.40}"')


def _plain(value: Value) -> Value:
    return [*map(_plain, value.items)] if isinstance(value, ListValue) else value


def _constant(info: Info) -> Value:
    if info.items is None and info.value is None:
        raise LookupError
    return info.value if info.items is None else [*map(_constant, info.items)]


def _rule(addresses: Info, ranges: Info, kind: Info) -> Info:
    known = known_federation(addresses, ranges, kind)
    shapes = [x.shape for x in known.parts if x.shape] if known else []
    if known is None or not shapes:
        return ANY_MATRIX
    rows, cols = zip(*shapes, strict=True)
    return matrix_info(rows[0], sum(cols)) if known.by_columns else matrix_info(sum(rows), cols[0])


def _unreached(*_: Value) -> NoReturn:
    raise InternalError("a federated matrix was not given to its back end")


FEDERATED = Operator(
    name="federated",
    parameters=(
        Parameter("addresses", LIST),
        Parameter("ranges", LIST, None),
        Parameter("type", TEXT, "matrix"),
    ),
    rule=_rule,
    kernel=_unreached,
    cost=no_work,
    effect=Effect.OBSERVES,
    sized_by_data=True,
    is_barrier=True,
    shown_as=("Fed", "fedinit"),
)

COLLECTED = Operator(
    name="<collected>",
    internal=True,
    parameters=(Parameter("x"),),
    rule=lambda value: value,
    kernel=lambda value: value,
    cost=no_work,
    self_checking=True,
    shown_as=("u(collect)", "collect"),
)
"""Returns its operand. No site can run it, so a plan must bring the operand to this process."""
