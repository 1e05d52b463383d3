"""Functions and whole programs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from foretell.ir.blocks import BasicBlock, Block, Body, Call, all_blocks, map_blocks
from foretell.ir.spans import Span
from foretell.support.recursion import recursive


class Function(NamedTuple):
    name: str
    """The name as the user wrote it."""
    parameters: tuple[str, ...]
    results: tuple[str, ...]
    body: Body
    span: Span


class Program(NamedTuple):
    main: Function
    """Its parameters are the program's inputs, and its results the outputs."""
    functions: Mapping[str, Function]
    """Keyed as in `Call.function`. A function has one copy for each set of argument sizes."""

    def blocks(self) -> Iterator[Block]:
        for function in (self.main, *self.functions.values()):
            yield from all_blocks(function.body)

    def map_functions(self, change: Callable[[Function], Function]) -> Program:
        return Program(change(self.main), {key: change(f) for key, f in self.functions.items()})

    def map_blocks(self, change: Callable[[Block], Iterable[Block]]) -> Program:
        return self.map_functions(lambda f: f._replace(body=map_blocks(f.body, change)))

    def map_basic_blocks(self, change: Callable[[BasicBlock], Block]) -> Program:
        return self.map_blocks(lambda b: [change(b) if isinstance(b, BasicBlock) else b])

    def pruned(self) -> Program:
        """The program without uncalled functions. Unless they recurse, callers come first."""
        finished: list[str] = []
        seen: set[str] = set()

        @recursive
        def visit(function: Function) -> None:
            for key in reversed(callees(function)):
                if key not in seen:
                    seen.add(key)
                    visit(self.functions[key])
                    finished.append(key)

        visit(self.main)
        return Program(self.main, {key: self.functions[key] for key in reversed(finished)})


def callees(function: Function) -> list[str]:
    calls = (block for block in all_blocks(function.body) if isinstance(block, Call))
    return list(dict.fromkeys(call.function for call in calls))
