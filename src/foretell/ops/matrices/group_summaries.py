"""Kernels that summarize each column of a matrix, dense or CSR, over groups of its rows."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from foretell.ops.matrices.reductions import GREATEST, LEAST, Reducer
from foretell.ops.storage import dense, prefers_sparse, row_of_each_entry, valid_matrix
from foretell.ops.threads import MOST_THREADS, share_out, slices
from foretell.ops.values import Dense, Matrix, Sparse, is_sparse
from foretell.support.lazy import np, sp

_FEWEST_ELEMENTS_FOR_A_PRODUCT = 2**18
_FEWEST_ELEMENTS_IN_A_PART = 2**20
_ROWS_FOR_A_GROUP = 16
_MADE_OF_SUMS = ("sum", "mean", "variance", "centralmoment")


class Slots(NamedTuple):
    """The stored elements of a matrix, each assigned to a slot. A slot is the element of the result
    for one group and column."""

    values: Any
    """The elements, or whole rows if each slot is a row. `members` and `mass` are then columns."""
    weights: Any
    """The weight of each value, or None if all are 1."""
    slot: Any
    members: Any
    """The number of rows in each slot's group."""
    mass: Any
    """The total weight of those rows."""

    def sums(self, values: Any) -> Any:
        if values.ndim == 2:
            return _sums_by_product(values, self.slot, len(self.mass))
        sums = np.zeros(len(self.mass))
        np.add.at(sums, self.slot, values if self.weights is None else values * self.weights)
        return sums

    def per_mass(self, totals: Any, fewer: float = 0) -> Any:
        divisor = self.mass - fewer
        return np.where(self.mass == 0, 0.0, totals / np.where(divisor == 0, 1.0, divisor))

    def unstored_zeros(self) -> Any:
        stored = np.bincount(self.slot, minlength=len(self.mass))
        return self.members - stored.reshape(self.members.shape)

    def deviation_sums(self, means: Any, order: int) -> Any:
        zeros, deviations = self.unstored_zeros(), self.values - means[self.slot]
        powers = deviations * deviations if order > 1 else deviations
        for _ in range(order - 2):
            powers *= deviations
        return self.sums(powers) + np.where(zeros > 0, zeros * (-means) ** order, 0.0)

    def central_sums(self, order: int) -> Any:
        means = self.per_mass(self.sums(self.values))
        # Taking out the mean's rounding error makes the spread of a constant group exactly zero.
        means += self.per_mass(self.deviation_sums(means, 1))
        return self.deviation_sums(means, order)

    def extremes(self, reducer: Reducer) -> Any:
        meets_zero = (self.unstored_zeros() > 0) | (self.members == 0)
        extremes = np.where(meets_zero, 0.0, reducer.identity)
        getattr(np, reducer.ufunc).at(extremes, self.slot, self.values)
        return extremes


SUMMARIES: dict[str, Callable[[Slots, int], Any]] = {
    "count": lambda slots, _: slots.mass,
    "sum": lambda slots, _: slots.sums(slots.values),
    "mean": lambda slots, _: slots.per_mass(slots.sums(slots.values)),
    "variance": lambda slots, _: slots.per_mass(slots.central_sums(2), fewer=1),
    "centralmoment": lambda slots, order: slots.per_mass(slots.central_sums(order)),
    "min": lambda slots, _: slots.extremes(LEAST),
    "max": lambda slots, _: slots.extremes(GREATEST),
}


def _by_group(target: Matrix, group_of_row: Any, groups: int, weights: Any) -> Slots:
    """Slots whose `members` and `mass` are still per group, not per slot."""
    cols = int(target.shape[1])
    members = np.bincount(group_of_row, minlength=groups).astype(np.float64)
    mass = members
    if weights is not None:
        mass = np.bincount(group_of_row, weights, groups).astype(np.float64)

    if is_sparse(target):
        values, slot = target.data, group_of_row[row_of_each_entry(target)] * cols + target.indices
    else:
        values, slot = target.ravel(), (group_of_row[:, None] * cols + np.arange(cols)).ravel()
    return Slots(values, weights, slot, members, mass)


def dense_slots(target: Matrix, group_of_row: Any, groups: int, weights: Any) -> Slots:
    """One slot for each element of the result."""
    slots, cols = _by_group(target, group_of_row, groups, weights), target.shape[1]
    return slots._replace(members=np.repeat(slots.members, cols), mass=np.repeat(slots.mass, cols))


def is_summed_by_product(summary: str | None, rows: int, cols: int) -> bool:
    """Whether to sum through a product with a sparse membership matrix. That needs no index for
    each element, but does import SciPy."""
    return summary in _MADE_OF_SUMS and cols > 1 and rows * cols >= _FEWEST_ELEMENTS_FOR_A_PRODUCT


def part_count(rows: int, cols: int, groups: int) -> int:
    """The number of parts for threads. Each has its own result, which must be far smaller than
    it."""
    most = min(
        rows * cols // _FEWEST_ELEMENTS_IN_A_PART, rows // (_ROWS_FOR_A_GROUP * max(groups, 1))
    )
    return max(1, min(MOST_THREADS, most))


def _members(group_of_row: Any, groups: int) -> Sparse:
    rows = len(group_of_row)
    entries = np.ones(rows), group_of_row, np.arange(rows + 1)
    return sp.csc_array(entries, shape=(groups, rows))


def _sums_by_product(target: Dense, group_of_row: Any, groups: int) -> Dense:
    rows, cols = target.shape
    parts = slices(rows, math.ceil(rows / part_count(rows, cols, groups)))
    sums: dict[int, Dense] = {}

    def add_up(part: slice) -> None:
        sums[part.start] = _members(group_of_row[part], groups) @ target[part]

    share_out(add_up, parts)
    total = sums[0]
    for part in parts[1:]:
        total += sums[part.start]
    return total


def summarize(
    summary: str, target: Matrix, group_of_row: Any, groups: int, weights: Any, order: int
) -> Matrix:
    """One row for each group, of zeros if the group is empty. Weights need a dense column."""
    cols = int(target.shape[1])
    # Any summary of zeros but their count is zero, so only slots with an entry need exist.
    if is_sparse(target) and summary != "count" and prefers_sparse(groups, cols, target.nnz):
        values, _, slot, members, mass = _by_group(target, group_of_row, groups, weights)
        filled, slot = np.unique(slot, return_inverse=True)
        group, col = np.divmod(filled, cols)
        elements = SUMMARIES[summary](Slots(values, None, slot, members[group], mass[group]), order)
        return valid_matrix(sp.coo_array((elements, (group, col)), shape=(groups, cols)))
    if weights is None and is_summed_by_product(summary, *target.shape):
        if summary == "sum" and is_sparse(target):
            return dense(valid_matrix(_members(group_of_row, groups) @ target))
        if summary == "sum":
            return _sums_by_product(target, group_of_row, groups)
        if not is_sparse(target):
            members = np.bincount(group_of_row, minlength=groups).astype(np.float64)[:, None]
            return SUMMARIES[summary](Slots(target, None, group_of_row, members, members), order)
    slots = dense_slots(target, group_of_row, groups, weights)
    return SUMMARIES[summary](slots, order).reshape(groups, cols)
