"""Tracks which module of a network is running, in the forward pass or in the backward pass."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

Scope = tuple[str, ...]

OPTIMIZER = ("optimizer",)
_MOST_CHANGES_KEPT = 200_000


class Scopes:
    def __init__(self) -> None:
        self.running: list[Scope] = []
        self._paths: dict[int, Scope] = {}
        """The path of each module, by the module's id."""
        self._numbers: list[int] = [0]
        self._scopes: list[Scope] = [()]
        """Autograd numbers its nodes as it makes them. Each scope was running from its number
        onwards."""

    def path_of(self, module: Any) -> Scope:
        if id(module) not in self._paths or not self.running:
            # One that the backward pass computes again keeps the path that it had.
            is_again = torch._C._current_autograd_node() is not None and id(module) in self._paths
            if not is_again:
                root = (*(self.running[-1] if self.running else ()), type(module).__name__)
                for name, part in module.named_modules():
                    self._paths[id(part)] = (*root, *filter(None, name.split(".")))
        return self._paths[id(module)]

    def enter(self, scope: Scope) -> None:
        self.running.append(scope)
        self._changed()

    def leave(self) -> None:
        self.running.pop()
        self._changed()

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        self.enter(scope)
        try:
            yield
        finally:
            self.leave()

    def _changed(self) -> None:
        if len(self._numbers) > _MOST_CHANGES_KEPT:
            del (
                self._numbers[1 : _MOST_CHANGES_KEPT // 2],
                self._scopes[1 : _MOST_CHANGES_KEPT // 2],
            )
        self._numbers.append(torch._C._autograd._get_sequence_nr())
        self._scopes.append(self.running[-1] if self.running else ())

    def current(self, node: Any) -> Scope:
        """Returns the running scope. `node` is the backward pass's current node, if any."""
        scope = self.running[-1] if self.running else ()
        if node is None:
            return scope
        if scope and scope != OPTIMIZER:
            return (*scope, "again")
        if type(node).__name__ == "AccumulateGrad":
            return ("backward",)
        return (*self._scopes[bisect_right(self._numbers, node._sequence_nr()) - 1], "backward")
