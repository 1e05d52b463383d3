"""The primitive steps of routes. A runner executes them on values or, for a plan, on infos."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from foretell.backends.federated.site_steps import (
    NoFormError,
    SiteStep,
    lead_among,
    partition_along,
    site_step_for,
)
from foretell.backends.federated.work import Work, role_of
from foretell.ir.info import Info
from foretell.ir.spread import Spread
from foretell.kernels.cplan import CPlan
from foretell.ops.fusion_roles import Elementwise


class Runner(Protocol):
    expected: Info | None
    """What a plan knows of the result."""

    def info(self, operand: Any) -> Info: ...

    def here(self, name: str, *operands: Any) -> Any:
        """Runs an operator in this process, on operands that are not federated."""

    def transposed(self, matrix: Any) -> Any: ...

    def collected(self, matrix: Any) -> Any: ...

    def mapped(self, site_step: SiteStep, operands: Sequence[Any]) -> list[Any]: ...

    def regrouped(self, info: Info, pieces: Sequence[tuple[Any, int]]) -> Any:
        """A matrix made of other matrices' pieces, each given as a matrix and a position."""


def spread_of(run: Runner, matrix: Any) -> Spread:
    spread = run.info(matrix).spread
    if spread is None:
        raise NoFormError
    return spread


def by_rows(run: Runner, work: Work, operands: Sequence[Any]) -> list[Any]:
    """Runs work on each site's rows. An operand that is split differently is collected and sent."""
    infos = [run.info(x) for x in operands]
    lead = lead_among(infos)
    if lead is None or (spread := spread_of(run, operands[lead])).by_columns:
        raise NoFormError
    partition = partition_along(work, infos, lead)
    given = [
        run.collected(x) if info.spread and not (is_split and info.spread.lies_like(spread)) else x
        for x, info, is_split in zip(operands, infos, partition.split, strict=True)
    ]
    infos = [generalized(work, run.info(x)) for x in given]
    # To the cache, CPlans that differ in the sign of a zero are the same.
    return run.mapped(site_step_for(work, tuple(infos), partition)._replace(work=work), given)


def generalized(work: Work, operand: Info) -> Info:
    """The info without a scalar's value, if that sets no size, so that iterations share caches."""
    is_idle = operand.is_scalar and (
        isinstance(work, CPlan) or isinstance(role_of(work), Elementwise)
    )
    return operand._replace(value=None) if is_idle else operand


def transposed_if(run: Runner, operand: Any, condition: bool = True) -> Any:
    return run.transposed(operand) if condition and run.info(operand).is_matrix else operand
