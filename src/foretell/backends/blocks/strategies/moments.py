"""Variances and moments. As in memory, the means come first, so that no large sums cancel."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from foretell.backends.blocks.strategies.strategy import Job, Operation, Strategy, offers
from foretell.backends.blocks.strategies.tasks import block_calls, run_each
from foretell.blocked.matrix import Blocked
from foretell.ops.fusion_roles import Axis
from foretell.ops.matrices import reductions
from foretell.ops.matrices.aggregate_family import shaped
from foretell.ops.matrices.statistics import Weighting
from foretell.ops.storage import dense
from foretell.ops.values import Matrix, Value
from foretell.support.lazy import np


def _sums(_: range, block: Matrix, axis: Axis) -> Matrix:
    return reductions.reduce_lines(reductions.SUM, block, axis)[None, :]


def _deviations(_: range, block: Matrix, axis: Axis, means: Matrix) -> Matrix:
    return np.stack(reductions.deviation_sums(block, axis, means[0]))


@offers("var", "sd", "colVars", "colSds")
def spread(operation: Operation) -> Iterator[Strategy]:
    axis = Axis.COLUMNS if operation.results[0].is_matrix else Axis.ALL

    def run(job: Job, matrix: Blocked) -> list[Value]:
        length = reductions.line_length(matrix, axis)
        means = run_each(job.store, block_calls(_sums, matrix, axis), "+") / length
        drift, squares = run_each(job.store, block_calls(_deviations, matrix, axis, means), "+")
        lines = reductions.variances_from(drift, squares, length)
        return [shaped(np.sqrt(lines) if operation.opcode in ("sd", "colSds") else lines, axis)]

    yield Strategy("", (True,), (False,), run, passes=2)


def _centred(vector: Matrix, shifts: Sequence[float]) -> Any:
    elements = dense(vector).ravel()
    for shift in shifts:
        elements = elements - shift
    return elements


def _totals(_: range, shifts: Any, weights: Matrix | None, *vectors: Matrix) -> tuple[float, ...]:
    weighting = Weighting(weights, vectors[0])
    pairs = zip(vectors, shifts, strict=True)
    return (weighting.total, *[weighting.sum(_centred(*x)) for x in pairs])


def _products(_: range, shifts: Any, order: int, weights: Matrix | None, *vectors: Matrix) -> float:
    centred = [_centred(*x) for x in zip(vectors, shifts, strict=True)]
    return Weighting(weights, vectors[0]).sum(math.prod(centred * order))


def _shifts(
    job: Job, rounds: int, weights: Blocked | None, *vectors: Blocked
) -> tuple[float, list[tuple[float, ...]]]:
    """The total weight, and each vector's mean. A second round corrects the mean's rounding."""
    shifts: list[tuple[float, ...]] = [()] * len(vectors)
    for _ in range(rounds):
        tasks = block_calls(_totals, tuple(shifts), weights, *vectors)
        total, *sums = job.store.run(tasks, ["+"] * (1 + len(vectors)))
        shifts = [(*x, y / (total or math.nan)) for x, y in zip(shifts, sums, strict=True)]
    return total, shifts


def _central_sum(
    job: Job, order: int, weights: Blocked | None, *vectors: Blocked
) -> tuple[float, float]:
    total, shifts = _shifts(job, 2, weights, *vectors)
    tasks = block_calls(_products, tuple(shifts), order, weights, *vectors)
    return run_each(job.store, tasks, "+"), total


def _mean(job: Job, x: Blocked, weights: Blocked) -> list[Value]:
    return [_shifts(job, 1, weights, x)[1][0][0] + 0.0]


def _moment(job: Job, x: Blocked, order: int, weights: Blocked | None) -> list[Value]:
    powers, total = _central_sum(job, order, weights, x)
    return [powers / (total or math.nan) + 0.0]


def _covariance(job: Job, x: Blocked, y: Blocked, weights: Blocked | None) -> list[Value]:
    products, total = _central_sum(job, 1, weights, x, y)
    return [products / (total - 1 or 1) + 0.0 if total else math.nan]


_OF_VECTORS: dict[str, tuple[Callable[..., list[Value]], int]] = {
    "<weighted mean>": (_mean, 1),
    "moment": (_moment, 3),
    "cov": (_covariance, 3),
}


@offers(*_OF_VECTORS)
def of_vectors(operation: Operation) -> Iterator[Strategy]:
    run, passes = _OF_VECTORS[operation.opcode]
    split = tuple(x.is_matrix for x in operation.operands)
    rows = tuple(at for at, x in enumerate(operation.operands) if x.max_cols > 1)
    yield Strategy("", split, (False,), run, passes=passes, by_columns=rows)
