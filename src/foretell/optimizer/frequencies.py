"""Guesses how often each block runs, so that compile time can be weighed against gain."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container
from functools import cache

from foretell.ir.blocks import BasicBlock, Block, Body, Call, For, If, Repetition, While, usage_of
from foretell.ir.info import Kind
from foretell.ir.program import Program
from foretell.optimizer.driver import Pass, PassContext
from foretell.optimizer.effects import functions_that_read_the_clock, reads_the_clock
from foretell.support.recursion import recursive

GUESSED_ITERATIONS = 20
MOST_RUNS = 1e15


def _annotate(program: Program, context: PassContext) -> Program:
    calls: defaultdict[str, float] = defaultdict(float)
    called_in_open_loop: set[str] = set()
    timed = cache(lambda: functions_that_read_the_clock(program))

    @recursive
    def body(blocks: Body, runs: float, guessed: bool, loop: Repetition | None = None) -> Body:
        return tuple([visit(block, runs, guessed, loop) for block in blocks])

    def visit(block: Block, runs: float, guessed: bool, loop: Repetition | None) -> Block:
        if isinstance(block, BasicBlock):
            return block.replace(runs=runs, runs_guessed=guessed, repetition=loop)
        if isinstance(block, Call):
            calls[block.function] += runs
            called_in_open_loop.update([block.function] * guessed)
        elif isinstance(block, If):
            runs /= 2
        elif isinstance(block, For | While):
            guessed |= block.iterations.times is None
            iterations = (
                GUESSED_ITERATIONS if block.iterations.times is None else block.iterations.times
            )
            runs = min(runs * iterations, MOST_RUNS)
        loop = _repetition(block, timed) if isinstance(block, For) else None
        return block.with_bodies(*[body(inner, runs, guessed, loop) for inner in block.bodies])

    main = program.main._replace(body=body(program.main.body, float(context.runs), False))
    functions = {
        key: function._replace(body=body(function.body, calls[key], key in called_in_open_loop))
        for key, function in program.pruned().functions.items()  # callers first
    }
    return Program(main, functions)


def _repetition(loop: For, timed: Callable[[], Container[str]]) -> Repetition | None:
    """None if iterations may not share work. A loop that times them must run each in its turn."""
    blocks = (x for x in loop.body if isinstance(x, BasicBlock))
    infos = (hop.info for block in blocks for hop in block.hops)
    if not any(x.is_matrix or x.kind is Kind.UNKNOWN for x in infos):
        return None  # only kernels on matrices share a pass
    changing = usage_of(loop.body).writes
    if loop.parallel or loop.counter in changing or reads_the_clock(loop, timed()):
        return None
    return Repetition(loop.counter, changing, loop.iterations.times, len(loop.body))


FREQUENCIES = Pass("frequencies", _annotate, optional=False)
