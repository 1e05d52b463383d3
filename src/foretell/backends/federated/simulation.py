"""Follows a route on infos: where its results lie, and what crosses the network."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from foretell import catalog
from foretell.backends.federated import routes, wire
from foretell.backends.federated.privacy import PrivacyError
from foretell.backends.federated.site_steps import (
    NoFormError,
    SiteStep,
    require_collectable,
    run_step,
)
from foretell.backends.federated.traffic import Meter
from foretell.backends.federated.work import Work
from foretell.errors import ScriptError
from foretell.ir.info import ElementType, Info, matrix_info
from foretell.ir.spread import Share
from foretell.ops.matrices.reorg import TRANSPOSE
from foretell.ops.values import describe
from foretell.runtime.placement import Traffic

_SOME_NAME = 100
_SOME_NUMBERS = {ElementType.INT64: 10, ElementType.BOOLEAN: True}
_SOME_DOUBLE = 1000 / 3
_SHOWING_ELEMENTS = ("print", "toString", "write", "as.scalar", "as.frame", "<collected>")
_NO_FORM = "this operation cannot run at the sites, so its rows would have to leave"


class Outcome(NamedTuple):
    results: tuple[Info, ...] = ()
    traffic: tuple[Traffic, ...] = ()
    largest_share: float = 0.0
    """The largest fraction of the work that one site does."""
    refusal: PrivacyError | None = None
    """If there are no results and no refusal, the sites cannot do it, but collecting is allowed."""


class Simulation:
    """A `Runner` on infos. Its scalars may also be values."""

    def __init__(self, expected: Info | None = None) -> None:
        self.expected = expected
        self.meter = Meter()
        self.largest_share = 0.0

    def info(self, operand: Any) -> Info:
        return operand if isinstance(operand, Info) else describe(operand)

    def here(self, name: str, *operands: Any) -> Info:
        return catalog.operator(name).infer([self.info(x) for x in operands])

    def transposed(self, matrix: Info) -> Info:
        return transposed_info(matrix)

    def regrouped(self, info: Info, pieces: Sequence[tuple[Any, int]]) -> Info:
        return info

    def collected(self, matrix: Info) -> Info:
        if matrix.spread is None:
            return matrix
        require_collectable(matrix)
        stored = transposed_info(matrix) if matrix.spread.by_columns else matrix
        for share in matrix.spread.shares:
            self._ask(share, {"get": _SOME_NAME}, 0.0, [_rows_of(stored, share.size)])
        return matrix._replace(spread=None)

    def mapped(self, site_step: SiteStep, operands: Sequence[Any]) -> list[Info]:
        pairs = list(zip(map(self.info, operands), site_step.partition.split, strict=True))
        names = [_SOME_NAME if x.spread else None for x in site_step.results]
        replies = [x for x in site_step.results if not x.spread]
        for share in site_step.shares:
            sent = [_rows_of(x, share.size) if y and not x.spread else x for x, y in pairs]
            step = run_step(site_step.work, [*map(_entry, sent)], names, strict=False)
            elements = sum(x.bytes for x in sent if not (x.spread or x.uniform))
            elements += (len(names) - len(replies)) * _size_of({"drop": _SOME_NAME})
            self._ask(share, step, elements, replies)
        sizes = [x.size for x in site_step.shares]
        self.largest_share = max(self.largest_share, max(sizes) / sum(sizes))
        return list(site_step.results)

    def _ask(self, share: Share, step: wire.Json, more: float, replies: Sequence[Info]) -> None:
        sent = _size_of(step) + more
        if not replies:
            self.meter.add(share.site, sent, 0.0, requests=0)
            return
        received = _envelope({"values": [*map(_entry, replies)]}) + sum(x.bytes for x in replies)
        self.meter.add(share.site, sent + _envelope({"steps": []}), received)


@lru_cache(4096)
def simulated(work: Work, operands: tuple[Info, ...], expected: Info | None = None) -> Outcome:
    simulation = Simulation(expected)
    try:
        results = routes.results(simulation, work, operands)
    except PrivacyError as error:
        return Outcome(refusal=error.with_traceback(None))
    except NoFormError:
        return Outcome(refusal=refusal_to_collect(operands, work))
    except ScriptError:  # the operator refuses its operands, and says so if it is reached
        return Outcome()
    return Outcome(tuple(results), simulation.meter.totals, simulation.largest_share)


def refusal_to_collect(operands: Sequence[Info], work: Work | None = None) -> PrivacyError | None:
    """Why the operands may not be collected, if so. `work` is what the sites cannot run."""
    shows_elements = work is None or work in _SHOWING_ELEMENTS
    for operand in operands:
        try:
            require_collectable(operand, None if shows_elements else _NO_FORM)
        except PrivacyError as error:
            return error.with_traceback(None)
        if refusal := refusal_to_collect(operand.items or (), work):
            return refusal
    return None


@lru_cache(1024)
def collecting(matrix: Info) -> tuple[Traffic, ...]:
    """The traffic of collecting a matrix, whether or not that is allowed."""
    if matrix.spread is None:
        return ()
    shares = tuple(x._replace(label=type(x.label)()) for x in matrix.spread.shares)
    simulation = Simulation()
    simulation.collected(matrix._replace(spread=matrix.spread._replace(shares=shares)))
    return simulation.meter.totals


def opening(matrix: Info) -> tuple[Traffic, ...]:
    meter = Meter()
    for site, size, label in matrix.spread.shares if matrix.spread else ():
        step = {"open": label.data_set, "turned": False, "as": 1}
        told: wire.Json = {"shape": (size, matrix.max_cols), "density": None}
        told |= {"level": label.level.value, "min_rows": label.min_rows, "data_set": label.data_set}
        reply = {"values": [told], "idle_seconds": 300.0}
        meter.add(site, _envelope({"steps": [step]}), _envelope(reply))
    return meter.totals


def transposed_info(matrix: Info) -> Info:
    return TRANSPOSE.rule(matrix)._replace(spread=matrix.spread and matrix.spread.transposed())


def _rows_of(matrix: Info, rows: int) -> Info:
    part = matrix_info(rows, matrix.cols, density=matrix.density, sparse=matrix.sparse)
    return part._replace(uniform=matrix.uniform)


def _entry(value: Info) -> object:
    """JSON about as long as what will be sent for the value."""
    if value.spread:
        return {"ref": _SOME_NAME}
    if value.is_matrix:
        return {"dense": [value.max_rows, value.max_cols]}
    is_known = value.is_absent or value.value is not None
    return value.value if is_known else _SOME_NUMBERS.get(value.element_type, _SOME_DOUBLE)


def _size_of(step: wire.Json) -> int:
    return len(wire.text_of(step)) + len(",")


def _envelope(header: wire.Json) -> int:
    return wire.size_of(header, [])
