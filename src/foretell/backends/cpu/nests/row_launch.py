"""Runs an array plan that is one pass over rows."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from foretell.backends.cpu import jit
from foretell.backends.cpu.nests.launch import ArrayLauncher, claim_for
from foretell.backends.cpu.nests.row_codegen import generate
from foretell.backends.cpu.nests.row_kernel import RowKernel
from foretell.kernels.cplan import ArrayPlan
from foretell.kernels.loops.launches import packed_strides, taken_operands
from foretell.kernels.loops.nest import UnfitError
from foretell.kernels.loops.plans import shape_of
from foretell.kernels.loops.rows.planning import expected_row_launch, row_launch
from foretell.support.lazy import np

_MOST_PLANS_CACHED = 256


def row_source(plan: ArrayPlan) -> str:
    """The LLVM IR for row-major operands."""
    width = jit.vector_width()
    return generate(expected_row_launch(plan, width).schedule, width).source.text


@lru_cache(_MOST_PLANS_CACHED)
def _kernel(plan: ArrayPlan, strides: tuple[tuple[int, ...], ...], vector_width: int) -> RowKernel:
    launch = row_launch(plan, [*strides, *map(packed_strides, plan.results)], vector_width)
    return RowKernel(launch, vector_width)


class _Ready(NamedTuple):
    kernel: RowKernel
    rows: int
    results: list[tuple[tuple[int, ...], Any] | None]
    """The shape and the dtype of each result, or None for a total."""


class RowLauncher(ArrayLauncher[_Ready]):
    def _prepared(self, plan: ArrayPlan, strides: tuple[tuple[int, ...], ...]) -> _Ready:
        kernel = _kernel(self._plan, strides, jit.vector_width())
        if plan is not self._plan and not (
            kernel.launch.takes_any_rows and _is_a_block(plan, self._plan)
        ):
            raise UnfitError
        totals = {x.result for x in kernel.launch.schedule.totals}
        results = [
            None if at in totals else (shape_of(x), np.dtype(x.dtype))
            for at, x in enumerate(plan.results)
        ]
        return _Ready(kernel, plan.rows, results)

    def _run(self, ready: _Ready, arrays: list[Any], spent: Collection[int]) -> list[Any] | None:
        launch = ready.kernel.launch
        taken = taken_operands(launch.overwritable, spent) if spent else {}
        results = [
            arrays[taken[at]] if at in taken else layout and _new_result(*layout)
            for at, layout in enumerate(ready.results)
        ]
        claim_for([x for at, x in enumerate(results) if x is not None and at not in taken])
        slots: list[float] = [0 if x is None else self._address(x) for x in (*arrays, *results)]
        for at in launch.schedule.numbers:
            slots[at] = arrays[at].item()
        totals = ready.kernel.run(ready.rows, [slots], (arrays, results), self._threads)
        if totals is None:
            return None
        with np.errstate(all="ignore"):
            for total, found in zip(launch.schedule.totals, totals[0], strict=True):
                dtype = self._plan.nodes[self._plan.outputs[total.result]].info.dtype
                results[total.result] = found.astype(dtype, order="C")
        return results


def _new_result(shape: Sequence[int], dtype: Any) -> Any:
    """Tests replace this, to fence the results' memory."""
    return np.empty(shape, dtype)


def _is_a_block(actual: ArrayPlan, planned: ArrayPlan) -> bool:
    """Whether `actual` differs from `planned` only in the number of rows."""
    return actual.rows > 0 and all(
        shape_of(new.info)
        == tuple([actual.rows if x == planned.rows else x for x in shape_of(old.info)])
        for new, old in zip(actual.nodes, planned.nodes, strict=True)
    )
