"""Statement blocks: control flow around DAGs of hops.

Blocks pass values only through variables. A condition, a loop bound or an argument is computed by
the block before, into a temporary whose name starts with an underscore.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, Self

from foretell.ir.hops import DEFINED, VARIABLE, Hop, rebuild, walk
from foretell.ir.spans import Span
from foretell.support.lazy import cached_property
from foretell.support.records import Record
from foretell.support.recursion import recursive


class Usage(NamedTuple):
    """The variables that some code touches."""

    reads: frozenset[str] = frozenset()
    """The variables whose earlier values may be read."""
    writes: frozenset[str] = frozenset()
    always_writes: frozenset[str] = frozenset()


class Iterations(NamedTuple):
    """How often a loop's body is expected to run. This guides only costs."""

    times: int | None = None
    is_limit: bool = False
    """The loop may end sooner."""
    is_average: bool = False
    """The count depends on the counter of an enclosing loop, and `times` is its average."""
    most: int | None = None
    """The loop's limit, where a forecast expects it to end well before that."""


UNKNOWN_ITERATIONS = Iterations()


class Native(NamedTuple):
    """Estimates, in seconds, that decide when to compile a loop into one function."""

    gain: float
    """The time saved in each iteration."""
    compiling: float
    due: float
    """The time to lose in uncompiled iterations before compiling; 0 to compile at once."""


class Parallelism(NamedTuple):
    """How a parfor treats the outer variables that it changes."""

    merged: tuple[str, ...]
    """Matrices in which each iteration sets different elements."""
    summed: tuple[str, ...]
    replaced: tuple[str, ...]
    """Variables that each iteration sets before it reads them."""
    checked: bool
    in_order_because: str | None
    most_workers: int | None


class Repetition(NamedTuple):
    """A counting loop that runs a block once in each of its iterations, in order."""

    counter: str
    changing: frozenset[str]
    """The variables that the loop's body may set."""
    iterations: int | None
    blocks: int
    """The number of blocks in the loop's body."""


class Block(Record):
    """A step of a function."""

    span: Span
    dead: frozenset[str] = frozenset()
    """Variables to release after this block."""

    @property
    def bodies(self) -> tuple[Body, ...]:
        return ()

    def with_bodies(self, *bodies: Body) -> Self:
        return self

    @cached_property
    def usage(self) -> Usage:
        raise NotImplementedError


Body = tuple[Block, ...]


class Statement(NamedTuple):
    target: str | None
    """None for a hop that runs only for its side effect."""
    hop: Hop


class BasicBlock(Block):
    """Statements in source order. Their variables change together, when the block ends."""

    statements: tuple[Statement, ...]
    runs: float = 1.0
    """How often the block is expected to run: a guess, only for the optimizer."""
    runs_guessed: bool = False
    """The block is inside a loop with an unknown number of iterations."""
    native: bool = False
    """The block is compiled with the enclosing loop."""
    repetition: Repetition | None = None

    @cached_property
    def hops(self) -> list[Hop]:
        return walk(statement.hop for statement in self.statements)

    @cached_property
    def assigned(self) -> dict[str, Hop]:
        return {target: hop for target, hop in self.statements if target is not None}

    @cached_property
    def usage(self) -> Usage:
        reads = frozenset(hop.payload for hop in self.hops if hop.op in (VARIABLE, DEFINED))
        return Usage(reads, frozenset(self.assigned), frozenset(self.assigned))

    def rewritten(self, change: Callable[[Hop], Hop]) -> BasicBlock:
        """This block with `change` applied to each hop, inputs first."""
        return self.with_hops(rebuild(self.hops, change))

    def with_hops(self, replaced: Mapping[Hop, Hop]) -> BasicBlock:
        statements = tuple([Statement(target, replaced[hop]) for target, hop in self.statements])
        return self if statements == self.statements else self.replace(statements=statements)


class Call(Block):
    """A call of a function written in DML."""

    function: str
    arguments: tuple[str, ...]
    """Temporaries, which the call consumes."""
    results: tuple[str, ...]

    @cached_property
    def usage(self) -> Usage:
        return Usage(frozenset(self.arguments), frozenset(self.results), frozenset(self.results))


class If(Block):
    """A choice between two bodies."""

    condition: str
    then: Body
    otherwise: Body
    known: bool | None = None
    """The condition's value, where it is certain."""
    taken: float | None = None
    """The fraction of runs in which a forecast assumes that the condition holds."""
    is_rare: bool = False
    """Only unusual data take `then`, so estimates leave it out. Bounds do not."""

    @property
    def bodies(self) -> tuple[Body, ...]:
        return self.then, self.otherwise

    def with_bodies(self, *bodies: Body) -> Self:
        return self.replace(then=bodies[0], otherwise=bodies[1])

    @cached_property
    def usage(self) -> Usage:
        a, b = usage_of(self.then), usage_of(self.otherwise)
        reads = a.reads | b.reads | {self.condition}
        return Usage(reads, a.writes | b.writes, a.always_writes & b.always_writes)


class While(Block):
    """A loop on a condition."""

    test: Body
    """Sets `condition` before each iteration."""
    condition: str
    body: Body
    iterations: Iterations = UNKNOWN_ITERATIONS
    never_runs: bool = False
    native: Native | None = None

    @property
    def bodies(self) -> tuple[Body, ...]:
        return self.test, self.body

    def with_bodies(self, *bodies: Body) -> Self:
        return self.replace(test=bodies[0], body=bodies[1])

    @cached_property
    def usage(self) -> Usage:
        return usage_of(self.test + self.body)._replace(always_writes=frozenset())


class For(Block):
    """A counting loop."""

    counter: str
    """The counter has no value after the loop."""
    bounds: tuple[str, ...]
    """The first value, the last, and perhaps the step."""
    body: Body
    parallel: Parallelism | None = None
    counts: range | None = None
    """The counter's values, where they are certain to be consecutive and rising."""
    outputs: frozenset[str] = frozenset()
    """The variables that the loop may set and that are needed after it."""
    native: Native | None = None
    iterations: Iterations = UNKNOWN_ITERATIONS

    @property
    def bodies(self) -> tuple[Body, ...]:
        return (self.body,)

    def with_bodies(self, *bodies: Body) -> Self:
        return self.replace(body=bodies[0])

    @cached_property
    def usage(self) -> Usage:
        body, counter = usage_of(self.body), frozenset({self.counter})
        return Usage((body.reads - counter).union(self.bounds), body.writes | counter, counter)


@recursive
def usage_of(body: Iterable[Block]) -> Usage:
    reads: set[str] = set()
    writes: set[str] = set()
    always_writes: set[str] = set()
    for block in body:
        reads |= block.usage.reads - always_writes
        writes |= block.usage.writes
        always_writes |= block.usage.always_writes
    return Usage(frozenset(reads), frozenset(writes), frozenset(always_writes))


def all_blocks(body: Body) -> Iterator[Block]:
    """Each block in source order, before those inside it."""
    pending = list(reversed(body))
    while pending:
        block = pending.pop()
        yield block
        pending += [inner for body in reversed(block.bodies) for inner in reversed(body)]


@recursive
def map_blocks(body: Body, change: Callable[[Block], Iterable[Block]]) -> Body:
    """Replace each block, innermost first, by what `change` gives for it."""
    changed: list[Block] = []
    for block in body:
        bodies = tuple([map_blocks(inner, change) for inner in block.bodies])
        changed += change(block if bodies == block.bodies else block.with_bodies(*bodies))
    return tuple(changed)
