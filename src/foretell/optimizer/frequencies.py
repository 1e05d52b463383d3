"""Guesses how often each block runs, so that compile time can be weighed against gain."""

from __future__ import annotations

from collections import defaultdict

from foretell.ir.blocks import BasicBlock, Block, Body, Call, For, If, While
from foretell.ir.program import Program
from foretell.optimizer.driver import Pass, PassContext

GUESSED_TRIPS = 20
_MOST_RUNS = 1e15


def _annotate(program: Program, context: PassContext) -> Program:
    calls: defaultdict[str, float] = defaultdict(float)
    called_in_open_loop: set[str] = set()

    def body(blocks: Body, runs: float, guessed: bool) -> Body:
        return tuple([visit(block, runs, guessed) for block in blocks])

    def visit(block: Block, runs: float, guessed: bool) -> Block:
        if isinstance(block, BasicBlock):
            return block.replace(runs=runs, runs_guessed=guessed)
        if isinstance(block, Call):
            calls[block.function] += runs
            called_in_open_loop.update([block.function] * guessed)
        elif isinstance(block, If):
            runs /= 2
        elif isinstance(block, For | While):
            guessed |= block.trips.times is None
            trips = GUESSED_TRIPS if block.trips.times is None else block.trips.times
            runs = min(runs * trips, _MOST_RUNS)
        return block.with_bodies(*[body(inner, runs, guessed) for inner in block.bodies])

    main = program.main._replace(body=body(program.main.body, float(context.runs), False))
    functions = {
        key: function._replace(body=body(function.body, calls[key], key in called_in_open_loop))
        for key, function in program.pruned().functions.items()  # callers first
    }
    return Program(main, functions)


FREQUENCIES = Pass("frequencies", _annotate, optional=False)
