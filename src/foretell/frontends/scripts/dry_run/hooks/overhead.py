"""Times the hooks, so that their overhead can be subtracted from the script's time."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.source.syntax import PLAIN_LOOP

_ROUNDS, _REPEATS = 3, 12
_ITERATIONS = 6


def time_hooks(run: Run) -> None:
    ledger, hooks = run.ledger, run.hooks
    totals, numbers, array = ledger.totals(), [0], np.zeros(2)
    run.program.loops[0] = PLAIN_LOOP

    def charged(step: Callable[[], object]) -> float:
        times = []
        for _ in range(_ROUNDS):
            ledger.return_to(0)
            before = ledger.seconds[0]
            for _ in range(_REPEATS):
                step()
            ledger.return_to(0)
            times.append(ledger.seconds[0] - before)
        return min(times) / _REPEATS

    def added(hooked: Callable[[], object], plain: Callable[[], object], count: int = 0) -> float:
        return max(0.0, charged(hooked) - charged(plain) - count * ledger.hook_seconds)

    def statement() -> None:
        hooks.start(0)
        hooks.operate("add", (), [1, hooks.indexed(numbers)[0]])

    def loop(count: int) -> None:
        with hooks.loop(0, range(count)) as iterations:
            for _ in iterations:
                pass

    ledger.hook_seconds = added(statement, lambda: 1 + numbers[0]) / 3
    ledger.array_seconds = added(lambda: hooks.indexed(array)[0], lambda: array[0], 1)
    ledger.call_seconds = added(lambda: hooks.callee(np.abs)(array), lambda: np.abs(array), 1)
    ledger.iteration_seconds = added(lambda: loop(_ITERATIONS), lambda: loop(0)) / _ITERATIONS
    ledger.loop_seconds = added(lambda: loop(0), lambda: [*range(0)])
    ledger.seconds[:], ledger.runs[:] = totals
