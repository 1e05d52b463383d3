"""Samples of the matrices that operators make from numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from foretell.forecast.sketches.sketch import (
    SAMPLE_SIDE,
    Doubt,
    Found,
    Sketch,
    extents,
    nearest,
    positions,
    sample_shape,
)
from foretell.ir.info import Info
from foretell.ops.matrices.generators import step_between
from foretell.support.lazy import np


def whole_numbers(least: int, most: int, shape: tuple[int, int], seed: int) -> Any:
    """Random whole numbers that include both ends of their range."""
    elements = np.floor(least + _uniform(shape, seed) * (most - least + 1))
    elements.flat[0], elements.flat[-1] = least, most
    return elements


def _uniform(shape: tuple[int, int], seed: int) -> Any:
    return np.random.default_rng(seed).random(shape)


def _random(operands: Sequence[Sketch], info: Info, seed: int) -> Found | None:
    low, high, sparsity, pdf, stated, mean = (x.value for x in operands[2:])
    generator = np.random.default_rng(int(stated) if stated and stated > 0 else seed)
    shape = sample_shape(info)
    if pdf == "normal":
        elements = generator.normal(size=shape)
    elif pdf == "poisson":
        elements = generator.poisson(mean, shape).astype(float)
    else:
        shares = generator.random(shape)
        if info.max_rows > shape[0]:  # a long column comes close to both ends of its range
            ends = shares.argmin(axis=0), shares.argmax(axis=0)
            for rows, share in zip(ends, (1 / info.max_rows, 1 - 1 / info.max_rows), strict=True):
                shares[rows, np.arange(shape[1])] = share
        elements = low + shares * (high - low)
    if sparsity < 1:
        elements *= generator.random(shape) < sparsity
    # One draw says nothing of the one that the run will make.
    return elements, Doubt.SAMPLED if info.elements > 1 else Doubt.GUESSED


def _sequence(operands: Sequence[Sketch], info: Info, _: int) -> Found | None:
    first, last, step = (x.value for x in operands)
    if first is None or last is None:
        return None
    elements = first + positions(info.max_rows)[:, None] * float(step_between(first, last, step))
    return elements, Doubt.NONE


def _drawn(operands: Sequence[Sketch], info: Info, seed: int) -> Found | None:
    most = operands[0].number
    if most is None:
        return None
    return whole_numbers(1, int(most), sample_shape(info), seed), Doubt.GUESSED


def _filled(operands: Sequence[Sketch], info: Info, _: int) -> Found | None:
    data = operands[0]
    if type(data.value) in (bool, int, float):
        return np.full(sample_shape(info), float(data.value)), Doubt.NONE
    if data.sample is None or not data.info.is_matrix or data.is_whole:
        return None
    rows, cols = positions(info.max_rows)[:, None], positions(info.max_cols)
    if len(operands) > 3 and operands[3].value is False:
        from_col, from_row = np.divmod(cols * info.max_rows + rows, extents(data)[0])
    else:
        from_row, from_col = np.divmod(rows * info.max_cols + cols, extents(data)[1])
    return data.sample[nearest(data, 0, from_row), nearest(data, 1, from_col)], Doubt.SAMPLED


def counted(operands: Sequence[Sketch], info: Info) -> Found | None:
    """The sample of `table`, if the labels number all rows in order, or the result is small or a
    vector."""
    a, b, weights = operands[:3]
    if weights.value != 1 or (info.max_cols > SAMPLE_SIDE) or a.sample.shape[1] > 1:
        return None
    rows = a.sample.ravel() - 1
    cols = np.broadcast_to((b.value if b.sample is None else b.sample.ravel()) - 1, rows.shape)
    kept = (rows >= 0) & (rows < info.max_rows) & (cols >= 0) & (cols < info.max_cols)
    elements = np.zeros(sample_shape(info))
    if np.array_equal(rows, positions(info.max_rows)):
        elements[kept, cols[kept].astype(int)] = 1
        return elements, Doubt.NONE
    if min(info.max_cols - 1, info.max_rows - SAMPLE_SIDE) > 0:
        return None
    share = len(elements) / info.max_rows
    np.add.at(elements, ((rows[kept] * share).astype(int), cols[kept].astype(int)), 1)
    return np.ceil(elements * share * a.info.elements / len(rows)), Doubt.SAMPLED


RULES: dict[str, Callable[[Sequence[Sketch], Info, int], Found | None]] = {
    "rand": _random,
    "seq": _sequence,
    "sample": _drawn,
    "<matrix>": _filled,
    "matrix": _filled,
}
