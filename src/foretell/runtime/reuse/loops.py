"""Native loops in a run with reuse. They read matrices whole, and overwrite them unseen."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import cast

from foretell.ir.blocks import For, While
from foretell.ops.language.loops import LoopRange
from foretell.ops.values import Value
from foretell.runtime.backend import Backend, NativeLoop, Outcome
from foretell.runtime.native_loops import changed_by, read_by
from foretell.runtime.reuse.keys import Keys

Collect = Callable[[dict[str, Value], list[str]], None]
"""Makes these variables whole, if they lie in parts."""


class WatchedBackend:
    def __init__(self, backend: Backend, keys: Keys, collect: Collect) -> None:
        self._backend = backend
        self._keys = keys
        self._collect = collect
        self.prepare = backend.prepare
        self.compile = backend.compile
        self.share_out = backend.share_out
        self.on_stacks = backend.on_stacks
        self.in_pieces = backend.in_pieces
        self.by_nodes = backend.by_nodes
        self.expect_loop = backend.expect_loop

    def prepare_loop(
        self,
        loop: For | While,
        variables: Mapping[str, Value],
        counted: LoopRange | None,
        may_guess: bool,
    ) -> NativeLoop | None:
        watched = _WatchedLoop(loop, self._keys, self._collect)
        watched.collect(variables)
        native = self._backend.prepare_loop(loop, variables, counted, may_guess)
        if native is None:
            return None
        watched.native = native
        return watched


class _WatchedLoop:
    native: NativeLoop

    def __init__(self, loop: For | While, keys: Keys, collect: Collect) -> None:
        self._changed = changed_by(loop)
        self._touched = sorted(self._changed | read_by(loop).keys())
        self._keys = keys
        self._collect = collect

    def collect(self, variables: Mapping[str, Value]) -> None:
        self._collect(cast("dict[str, Value]", variables), self._touched)

    def accepts(self, variables: Mapping[str, Value], counted: LoopRange | None) -> bool:
        self.collect(variables)
        return self.native.accepts(variables, counted)

    def __call__(
        self, variables: dict[str, Value], counted: LoopRange | None, iteration: int
    ) -> Outcome:
        for name in self._changed:
            self._keys.forget(variables.get(name))
        return self.native(variables, counted, iteration)
