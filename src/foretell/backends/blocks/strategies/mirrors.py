"""`t`, and operators that can work on the source of a transpose that was put off."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from foretell import catalog
from foretell.backends.blocks.strategies.strategy import (
    ANY_OPERATOR,
    Job,
    Operation,
    Strategy,
    offers,
    strategies,
)
from foretell.blocked.matrix import Blocked
from foretell.ir.info import Info
from foretell.ops.fusion_roles import Cell
from foretell.ops.matrices.reorg import TRANSPOSE
from foretell.ops.values import Value

_BY_LINE = ("Sums", "Means", "Mins", "Maxs", "Prods", "Vars", "Sds")
_MIRRORS = {
    **{x: x for x in ("sum", "mean", "min", "max", "prod", "var", "sd")},
    **{f"row{x}": f"col{x}" for x in _BY_LINE},
    **{f"col{x}": f"row{x}" for x in _BY_LINE},
}


def _same(_: Job, matrix: Blocked, *__: Value) -> list[Value]:
    return [matrix]


@offers("t")
def transpose(operation: Operation) -> Iterator[Strategy]:
    plain = Strategy("", (True,), (True,), _same, defers=True, is_cheap=True)
    yield plain._replace(by_columns=(0,) if operation.turned else (1,), work=0)


@offers("as.matrix", "compress", "decompress")
def identity(operation: Operation) -> Iterator[Strategy]:
    first, *others = operation.operands
    if first.is_matrix:
        split, both = (True, *[False] * len(others)), (0, len(operation.operands))
        by_columns = both if 0 in operation.turned else ()
        yield Strategy("", split, (True,), _same, True, 0, is_cheap=True, by_columns=by_columns)


def _flipped(infos: Sequence[Info]) -> list[Info]:
    return [TRANSPOSE.rule(x) if x.is_matrix else x for x in infos]


def _run_as(mirror: Operation, strategy: Strategy, job: Job, *operands: Value) -> Sequence[Value]:
    return strategy.run(job._replace(operation=mirror), *operands)


@offers(ANY_OPERATOR)
def mirrored(operation: Operation) -> Iterator[Strategy]:
    if not operation.turned or operation.cplan is not None:
        return
    is_cellwise = isinstance(catalog.operator(operation.opcode).fusion, Cell)
    opcode = operation.opcode if is_cellwise else _MIRRORS.get(operation.opcode)
    if opcode is None:
        return
    mirror = Operation(opcode, _flipped(operation.operands), _flipped(operation.results))
    values = (*operation.operands, *operation.results)
    matrices = tuple(at for at, x in enumerate(values) if x.is_matrix)
    for strategy in strategies(mirror):
        run = partial(_run_as, mirror, strategy)
        yield strategy._replace(name="by-columns", run=run, by_columns=matrices)
