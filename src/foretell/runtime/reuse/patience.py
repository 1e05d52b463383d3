"""Work that was too short to cache is looked up only now and then."""

from __future__ import annotations

_RUNS_BETWEEN_TRIES = 32


class Patience:
    _left = 0

    def is_waiting(self) -> bool:
        self._left -= 1
        return self._left >= 0

    def learn(self, was_worth_it: bool) -> None:
        self._left = 0 if was_worth_it else _RUNS_BETWEEN_TRIES
