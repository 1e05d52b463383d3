"""Compiles the kernels of later blocks on a thread of its own, while earlier blocks run.

It only fills the back end's caches, so it never changes which code runs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from foretell.ir.blocks import Body, Call, For, While
from foretell.ir.program import Program
from foretell.kernels.cplan import CPlan
from foretell.runtime.backend import Backend
from foretell.runtime.block_code import Action
from foretell.runtime.instructions import CodeBlock
from foretell.settings import Settings
from foretell.support.forks import new_lock

if TYPE_CHECKING:
    from threading import Thread


def compiles_in_background(settings: Settings) -> bool:
    """Not under a budget, which counts the compiler's memory only between steps."""
    return settings.thread_count > 1 and settings.memory is None and not settings.gpu


class BackgroundCompiler:
    def __init__(self, plan: Program, backend: Backend, settings: Settings) -> None:
        self._plan, self._backend, self._settings = plan, backend, settings
        self._waiting: dict[CodeBlock, list[tuple[CPlan, bool]]] = {}
        self._compiling = new_lock()
        self._has_started = False
        self._thread: Thread | None = None

    def after(self, block: CodeBlock, prepare: Callable[[], Action]) -> Action:
        """Prepares a block that is about to run. The thread starts after the first one that has a
        kernel, which loads LLVM: the run's memory then grows no sooner than it would have."""
        if not _kernels_of(block):
            return prepare()
        self._waiting.pop(block, None)
        with self._compiling:  # the thread may be in the middle of this block
            action = prepare()
            if not self._has_started:
                self._has_started = True
                self._start(block)
        return action

    def stop(self) -> None:
        if self._thread is not None:
            self._waiting.clear()
            self._thread.join()

    def _start(self, prepared: CodeBlock) -> None:
        if not compiles_in_background(self._settings):
            return
        blocks = _certain_blocks(self._plan.main.body, self._plan, set())
        self._waiting = {x: y for x in blocks if x is not prepared and (y := _kernels_of(x))}
        if self._waiting:
            from threading import Thread

            thread = Thread(target=self._compile, name="foretell-compiler")
            with suppress(RuntimeError):  # the system allows no more threads
                thread.start()
                self._thread = thread

    def _compile(self) -> None:
        for block, kernels in self._waiting.copy().items():
            for cplan, batched in kernels:
                # The block reports an error in its own turn.
                with self._compiling, suppress(Exception):
                    if block in self._waiting:
                        self._backend.compile(cplan, batched)


def _kernels_of(block: CodeBlock) -> list[tuple[CPlan, bool]]:
    fusions = (x.fusion for x in block.instructions if x.fusion and x.placement is None)
    return [(x.cplan, x.iterations > 1) for x in fusions if isinstance(x.cplan, CPlan)]


def _certain_blocks(body: Body, plan: Program, called: set[str]) -> Iterator[CodeBlock]:
    """In order, the blocks that no branch skips and that will not be recompiled."""
    for block in body:
        if isinstance(block, CodeBlock) and block.recompile is None:
            yield block
        elif isinstance(block, For | While):
            for inner in block.bodies:
                yield from _certain_blocks(inner, plan, called)
        elif isinstance(block, Call) and block.function not in called:
            called.add(block.function)
            yield from _certain_blocks(plan.functions[block.function].body, plan, called)
