"""Records the arrays that really executed steps return."""

from __future__ import annotations

from typing import Any

import numpy as np

from foretell.forecast.external import Result
from foretell.frontends.scripts.dry_run.operations.simulator import Simulator
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.values.calls import mapped
from foretell.frontends.scripts.dry_run.values.objects import is_table

_LEAST_NOTED_BYTES = 2**16
_RUNS_NOTED = 2


class RealResults:
    def __init__(self, run: Run, simulator: Simulator) -> None:
        self._run, self._simulator = run, simulator

    def noted(self, result: Any) -> Any:
        """Records a result's arrays at the current line, and replaces the large ones by fake
        arrays."""
        if is_table(result):
            self._run.memory.made_at[id(result)] = self._run.place
        arrays = [*filter(_is_new_array, result if type(result) is tuple else [result])]
        if (size := sum(x.nbytes for x in arrays)) < _LEAST_NOTED_BYTES:
            return result
        run, ledger = self._run, self._run.ledger
        entry = ledger.entries[ledger.current]
        run.memory.made_at.update(dict.fromkeys(map(id, arrays), run.place))
        if ledger.runs[entry.index] > _RUNS_NOTED and size <= min(
            entry.result_bytes, run.largest_real
        ):
            return result
        with run.bookkeeping():
            if size >= entry.result_bytes:
                entry.results = tuple(Result(x.shape, x.dtype.name, x.nbytes) for x in arrays)
            run.memory.observe()
            if not any(map(self._is_large, arrays)):
                return result
            ledger.irregular_steps += 1
            return mapped(lambda x: self._simulator.faked(x) if self._is_large(x) else x, result)

    def _is_large(self, value: Any) -> bool:
        is_owner = type(value) is np.ndarray and value.base is None
        return is_owner and value.nbytes > self._run.largest_real


def _is_new_array(value: Any) -> bool:
    if type(value) is not np.ndarray:
        return False
    return value.base is None or (type(value.base) is np.ndarray and value.base.size == value.size)
