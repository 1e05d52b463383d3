"""A matrix that lies at its sites, and how one is opened."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from foretell.backends.federated.access import Access
from foretell.backends.federated.link import LostError, Piece, Request, SiteError, piece_at, replies
from foretell.backends.federated.simulation import transposed_info
from foretell.backends.federated.site_steps import require_collectable
from foretell.backends.federated.wire import LARGEST_COUNT, MalformedError, Message
from foretell.errors import ScriptError
from foretell.ir.info import Info, matrix_info
from foretell.ir.spread import Label, Level, Share, Spread
from foretell.ops.matrices.binding import RBIND
from foretell.ops.matrices.reorg import TRANSPOSE
from foretell.ops.planning.federated import Federation, Part
from foretell.ops.storage import dense, stays_sparse
from foretell.ops.values import Elsewhere, Matrix, Value, describe
from foretell.runtime.placement import Home
from foretell.support.lazy import np

_LEVELS = {x.value: x for x in Level}


class Federated(Elsewhere):
    """A matrix that stays at its sites. A program takes it as an input, and so does `asarray`."""

    backend = Home.SITES.value
    ndim = 2

    def __init__(self, info: Info, pieces: Sequence[Piece]) -> None:
        assert info.spread is not None
        assert info.shape is not None
        self.info, self.shape, self.spread = info, info.shape, info.spread
        self.pieces = tuple(pieces)

    def transposed(self) -> Federated:
        return Federated(transposed_info(self.info), self.pieces)

    def collected(self) -> Matrix:
        require_collectable(self.info)
        asked = [x.link.ask(Request({"get": x.name}, [])) for x in self.pieces]
        width = self.shape[0 if self.spread.by_columns else 1]
        parts = [
            values_in(reply, share.site, [matrix_info(share.size, width)])[0]
            for reply, share in zip(replies(asked), self.spread.shares, strict=True)
        ]
        whole = parts[0] if len(parts) == 1 else RBIND.kernel(*parts)
        return TRANSPOSE.kernel(whole) if self.spread.by_columns else whole

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(dense(self.collected()), dtype)

    def __repr__(self) -> str:
        sites = ", ".join(dict.fromkeys(x.site for x in self.spread.shares))
        return f"<federated {self.info} at {sites}>"


def values_in(reply: Message, site: str, expected: Sequence[Info]) -> list[Value]:
    """A reply's values, checked: kernels trust their operands, and a site is another's machine."""
    try:
        values = [reply.value(x) for x in reply.header["values"]]
        for info, value in zip(expected, map(describe, values), strict=True):
            if (info.kind, info.shape) != (value.kind, value.shape):
                raise MalformedError(f"a {value} in place of a {info}")
    except (MalformedError, LookupError, TypeError, ValueError) as error:
        raise SiteError(f"the site {site} sent an answer that is not valid: {error}") from None
    return values


def opened(federation: Federation, access: Access) -> Federated:
    """Opens a federated matrix. Only each data set's shape, level and rough density are sent."""
    for _ in federation.parts:
        with suppress(LostError):  # an old connection, to a site that may be back
            return _opened(federation, access)
    return _opened(federation, access)


def _opened(federation: Federation, access: Access) -> Federated:
    parts, by_columns = federation
    pieces = [piece_at(x.site, access) for x in parts]
    asked = [
        piece.link.ask(Request({"open": part.path, "turned": by_columns, "as": piece.name}, []))
        for part, piece in zip(parts, pieces, strict=True)
    ]
    told = [_described(*x, by_columns) for x in zip(parts, replies(asked), strict=True)]
    infos, shares = zip(*told, strict=True)
    for part, info in zip(parts, infos, strict=True):
        _check_shape(part, info, infos[0], by_columns)
    rows, cols = sum(x.max_rows for x in infos), infos[0].max_cols
    density = sum(x.density * x.max_rows for x in infos) / rows
    is_sparse = any(x.sparse for x in infos) and stays_sparse(density)
    whole = matrix_info(rows, cols, density=density if is_sparse else 1.0, sparse=is_sparse)
    matrix = Federated(whole._replace(spread=Spread(shares)), pieces)
    return matrix.transposed() if by_columns else matrix


def _described(part: Part, reply: Message, transposed: bool) -> tuple[Info, Share]:
    match reply.header.get("values"):
        case [
            {
                "shape": [int(rows), int(cols)],
                "density": float() | None as density,
                "level": str(level),
                "min_rows": int(min_rows),
                "data_set": str(name),
            }
        ] if level in _LEVELS and name.isprintable() and _is_possible(rows, cols, density or 0.0):
            info = matrix_info(rows, cols, density=density, sparse=bool(density))
            return info, Share(
                part.site, rows, Label(_LEVELS[level], min_rows, int(transposed), name)
            )
    raise SiteError(f"the site {part.site} sent an answer that is not valid")


def _is_possible(rows: int, cols: int, density: float) -> bool:
    return all(0 <= x < LARGEST_COUNT for x in (rows, cols)) and 0 <= density <= 1


def _check_shape(part: Part, stored: Info, first: Info, by_columns: bool) -> None:
    found = TRANSPOSE.rule(stored) if by_columns else stored
    where = f"{part.path} at {part.site} is a {found}"
    if part.shape is not None and part.shape != found.shape:
        raise ScriptError(f"{where}, but its range is {part.shape[0]:,} x {part.shape[1]:,}")
    if stored.elements <= 0:
        raise ScriptError(f"{where}, but a site's part must not be empty")
    if stored.cols != first.cols:
        shared = "rows" if by_columns else "columns"
        raise ScriptError(f"{where}, but the first site's part has {first.cols} {shared}")
