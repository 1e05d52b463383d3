"""Guesses the conditions and lengths that depend on fake data."""

from __future__ import annotations

from collections import defaultdict
from math import prod
from typing import Any

import numpy as np

from foretell.forecast.external import Place
from foretell.frontends.scripts.dry_run.run import Run
from foretell.frontends.scripts.dry_run.values import elements
from foretell.frontends.scripts.dry_run.values.fake_arrays import FakeArray


class Guesses:
    """Each guess is reported as an assumption, which `--assume` overrides."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._owed: defaultdict[int, float] = defaultdict(lambda: 0.5)
        self._answers: defaultdict[Place, set[bool]] = defaultdict(set)

    def truth(self, value: FakeArray, wanted: bool | None = None) -> bool:
        """Decides a condition. `wanted` is the answer that lets the script continue, if there is
        one."""
        run, ledger = self._run, self._run.ledger
        ledger.pause()
        run.has_made_up_values = True
        share = run.given("taken", ledger.statement) if run.job.assumptions else None
        if share is not None:
            self._owed[ledger.current] += share
            answer = self._owed[ledger.current] >= 1
            self._owed[ledger.current] -= answer
            run.assume("taken", f"the condition is true in {share:.0%} of its runs, as given")
        elif wanted is not None:
            answer = wanted
        else:
            answer = bool(value.sample_value)
            remedy = f"--assume {run.as_typed(run.place)}:taken=SHARE"
            self._answers[run.place].add(answer)
            how = " or ".join(
                str(x).lower() for x in sorted(self._answers[run.place], reverse=True)
            )
            run.assume(
                "taken", f"the condition is {how}, judging by sample values; set it with {remedy}"
            )
        ledger.resume()
        return answer

    def count(self, value: FakeArray) -> int:
        guess = int(value.sample_value)
        return self._length(guess, "a count or an index that depends on the data is {:,}")

    def rows(self, estimate: int) -> int:
        return self._length(estimate, "the result has {:,} rows")

    def kept_by(self, mask: Any) -> int:
        if type(mask) is not FakeArray:
            return int(np.count_nonzero(mask))
        size = prod(mask.shape)
        guess = elements.true_count(mask.elements, size)
        return min(size, self._length(guess, f"the mask selects {{:,}} of {size:,} elements"))

    def _length(self, guess: int, text: str) -> int:
        run = self._run
        run.has_made_up_values = True
        given = run.given("rows", run.ledger.statement) if run.job.assumptions else None
        if given is not None:
            run.assume("rows", f"{text.format(int(given))}, as given")
            return int(given)
        run.has_guessed_sizes = True
        remedy = f"--assume {run.as_typed(run.place)}:rows=N"
        run.assume("rows", f"{text.format(guess)}, judging by sample values; set it with {remedy}")
        return guess
