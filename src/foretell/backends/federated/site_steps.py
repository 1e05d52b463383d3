"""One step at all the sites of a matrix that is split by rows, under the partition rule."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from foretell.backends.federated.privacy import (
    SENT,
    UNIFORM,
    PrivacyError,
    SiteOperand,
    labels_of,
    require_release,
)
from foretell.backends.federated.wire import Json
from foretell.backends.federated.work import (
    Work,
    constants_of,
    partition_of,
    results_of,
    work_json,
)
from foretell.ir.info import Info, matrix_info
from foretell.ir.sizes import Size
from foretell.ir.spread import Share, Spread
from foretell.ops.partition import STACK, Partition


class NoFormError(Exception):
    """The sites cannot run an operation, so its operands would have to be collected."""


class SiteStep(NamedTuple):
    work: Work
    partition: Partition
    shares: tuple[Share, ...]
    results: tuple[Info, ...]
    """Results that stay at the sites have a spread. The client combines the parts of the others."""


def lead_among(operands: Sequence[Info]) -> int | None:
    """The position of the federated operand that stays put: protected, or else the largest."""
    spread = [
        (not x.spread.is_public, x.elements, -at) for at, x in enumerate(operands) if x.spread
    ]
    return -max(spread)[2] if spread else None


def partition_along(work: Work, operands: Sequence[Info], lead: int) -> Partition:
    """The partition that splits `lead`. An unknown size in a plan is assumed to broadcast."""
    sized = [
        x._replace(rows=Size.of(_height(x)), cols=Size.of(x.cols.exact or 1)) if x.is_matrix else x
        for x in operands
    ]
    is_empty = any(x.is_matrix and 0 in (x.rows.high, x.cols.high) for x in operands)
    partition = None if is_empty else partition_of(work, sized)
    if partition is None or not partition.split[lead]:
        raise NoFormError
    return partition


def _height(matrix: Info) -> int:
    is_by_rows = matrix.spread is not None and not matrix.spread.by_columns
    return matrix.spread.size if matrix.spread and is_by_rows else matrix.rows.exact or 1


@lru_cache(1024)
def site_step_for(work: Work, operands: tuple[Info, ...], partition: Partition) -> SiteStep:
    """How the sites run the work. All federated operands must be split, and in the same way."""
    shares = next(x.spread.shares for x in operands if x.spread)
    labels = []
    for at, share in enumerate(shares):
        pairs = zip(operands, partition.split, strict=True)
        held = [_held(x, at, share.size if is_split else None) for x, is_split in pairs]
        try:
            labels.append(labels_of(work, held))
            for label, combine in zip(labels[-1], partition.combine, strict=True):
                if combine != STACK:
                    require_release(label)
        except PrivacyError as error:
            raise error.at(share.site) from None
    results = []
    for at, info in enumerate(results_of(work, operands)):
        kept = tuple(x._replace(label=y[at]) for x, y in zip(shares, labels, strict=True))
        spread = Spread(kept) if partition.combine[at] == STACK else None
        results.append(info._replace(spread=spread, uniform=False))
    return SiteStep(work, partition, shares, tuple(results))


def _held(operand: Info, position: int, rows: int | None) -> SiteOperand:
    if not operand.is_matrix:
        return SiteOperand(operand)
    piece = matrix_info(operand.rows if rows is None else rows, operand.cols)
    if operand.spread:
        return SiteOperand(piece, operand.spread.shares[position].label)
    return SiteOperand(piece, UNIFORM if operand.uniform else SENT)


def require_collectable(matrix: Info, cause: str | None = None) -> None:
    for share in matrix.spread.shares if matrix.spread else ():
        try:
            require_release(share.label)
        except PrivacyError as error:
            raise PrivacyError(error.label, cause or error.cause, share.site) from None


def run_step(work: Work, operands: list[object], names: list[int | None], strict: bool) -> Json:
    """The JSON of a step that runs `work`. A result without a name is sent back."""
    step: Json = {"run": work_json(work), "in": operands, "as": names}
    if constants := constants_of(work):
        step["constants"] = constants
    return step | {"strict": True} if strict else step
