"""Keeps the overhead of the dispatch mode out of the script's time."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from time import perf_counter
from typing import Any

import torch

from foretell.frontends.scripts.dry_run.accounts.ledger import Ledger

_STEPS_TIMED = 7
_LONGEST_USUAL_GAP = 6
"""A multiple of the mean gap. The part of a gap beyond this length is the script's own Python."""


class Clock:
    """Times the gaps between operators, where Python, autograd and the dispatcher really run. A gap
    also includes entering and leaving the mode, so only a share of it counts."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._share, self._longest = ledger, 1.0, 0.0
        self._statement = 0
        self._settled: dict[int, float] = {}
        """Each statement's seconds when overhead was last subtracted from them."""
        self._gaps: list[float] | None = None
        self._left_at = 0.0

    def stop(self) -> None:
        ledger = self._ledger
        ledger.pause()
        if self._gaps is not None:
            self._gaps.append(perf_counter() - self._left_at)
        for statement in {self._statement, ledger.current}:
            gap = ledger.seconds[statement] - self._settled.get(statement, 0.0)
            ledger.seconds[statement] -= min(max(gap, 0.0), self._longest) * (1 - self._share)
            self._settled[statement] = ledger.seconds[statement]

    def go_on(self) -> None:
        self._statement = self._ledger.current
        self._ledger.resume()
        self._left_at = self._ledger.since

    def calibrate(self, mode: AbstractContextManager[Any]) -> None:
        """Measures the overhead, by timing a tiny training step with and without the mode."""
        with torch.inference_mode(False), torch.enable_grad(), torch.device("cpu"):
            weights = torch.ones(4, 4, requires_grad=True)

        def step() -> None:
            with torch.inference_mode(False), torch.enable_grad():
                hidden = torch.nn.functional.linear(weights, weights, weights[0]).relu()
                torch.autograd.grad((hidden @ weights + hidden).mul(2).sum(), weights)

        def in_gaps() -> float:
            self._gaps, self._left_at = [], perf_counter()
            step()
            return sum(self._gaps)

        real = min(_timed(step) for _ in range(_STEPS_TIMED))
        with mode:
            followed = min(in_gaps() for _ in range(_STEPS_TIMED))
        gaps, self._gaps = len(self._gaps or ()), None
        self._share, self._longest = real / followed, _LONGEST_USUAL_GAP * followed / gaps


def _timed(call: Callable[[], None]) -> float:
    start = perf_counter()
    call()
    return perf_counter() - start
