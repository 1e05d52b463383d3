"""Puts each value in the outermost loop that can hold it, and picks the loops that get vectors."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby

from foretell.ir.info import DTYPE_BYTES, ELEMENT_BYTES
from foretell.kernels.loops.functions import flops_of
from foretell.kernels.loops.nest import (
    Form,
    Loop,
    Nest,
    Statement,
    Steps,
    Store,
    Value,
    statements_in,
)

NEAR_STEPS = (-1, 1, 2, 3, 4)
"""Elements at these strides are loaded together and then shuffled."""
_VECTOR_BYTES = 128
"""Two registers or more, so that one's work hides the other's latency."""
_MOST_LANES = 64
_FEWEST_LANES = 4
_MOST_SINGLE_MOVES = 128
_MOST_VALUES_IN_A_SMALL_REDUCTION = 8
_FLOPS_OF_AN_INSTRUCTION = 5
_FLOPS_TO_GATHER_AN_ELEMENT = 12
_FLOPS_TO_START_A_LOOP = 40
_FLOPS_TO_JOIN_LANES = 150


def counters_of(values: Sequence[Value], accesses: Sequence[Steps]) -> list[frozenset[int]]:
    """For each value, the counters that it changes with."""
    found: list[frozenset[int]] = []
    for value in values:
        own = () if value.access is None else _moving(accesses[value.access])
        found.append(frozenset(own).union(*[found[x] for x in value.inputs]) - {*value.counters})
    return found


def _moving(steps: Steps) -> list[int]:
    return [counter for counter, step in enumerate(steps) if step != 0]


class _Nesting:
    def __init__(
        self, values: Sequence[Value], accesses: Sequence[Steps], loops: Sequence[int]
    ) -> None:
        self._values = values
        self._accesses = accesses
        self._loops = loops
        self._counters = counters_of(values, accesses)
        self._stages: list[int] = []
        self._sharing = [at for at, x in enumerate(values) if x.counters and x.counters[0] in loops]
        """The reductions that run in the results' loops."""
        self._late = set(self._sharing)
        for at, value in enumerate(values):
            self._stages.append(max([value.stage, *[self._stages[x] for x in value.inputs]]))
            if not self._late.isdisjoint(value.inputs):
                self._late.add(at)

    def around(
        self, stores: Sequence[Store], depth: int, done: frozenset[int]
    ) -> tuple[Statement, ...]:
        """The body of the first `depth` of the results' loops."""
        values, loops, opened = self._values, self._loops, frozenset(self._loops[:depth])
        early = [x for store in stores for x in store.values if x not in self._late]
        early += [x for at in self._sharing for x in values[at].inputs]
        body, done = self._ready(early, opened, done)
        if depth == len(loops):
            return (*body, *stores)
        here = [x for x in stores if depth or x.values[0] in self._late]
        here = [x for x in here if opened.issuperset(_moving(self._accesses[x.access]))]
        if (deeper := [x for x in stores if x not in here]) or self._sharing:
            inner = self.around(deeper, depth + 1, done)
            scans = [x for x in inner if isinstance(x, int) and values[x].form is Form.SCAN]
            totals = tuple([x for x in self._sharing if values[x].counters[0] == loops[depth]])
            adds = tuple(self._sharing) if depth + 1 == len(loops) else ()
            body.append(Loop(loops[depth], inner, 1, totals, adds, tuple(scans)))
            stored = [x for store in here for x in store.values]
            body += self._ready(stored, opened, done.union(totals))[0]
        return (*body, *here)

    def _ready(
        self, wanted: Iterable[int], opened: frozenset[int], done: frozenset[int]
    ) -> tuple[list[Statement], frozenset[int]]:
        """The statements for everything that `wanted` depends on and that needs no further loop."""
        behind, pending = set(), list(wanted)
        while pending:
            if (at := pending.pop()) not in behind and at not in done:
                behind.add(at)
                pending += self._values[at].inputs

        def turn(at: int) -> tuple[int, bool, tuple[int, ...]]:
            return self._stages[at], not self._values[at].counters, self._values[at].counters

        ready = sorted(sorted(x for x in behind if self._counters[x] <= opened), key=turn)
        body: list[Statement] = []
        for (_, _, counters), members in groupby(ready, turn):
            group = tuple(members)
            if counters:
                body.append(self._reducing(group, counters, opened, done)._replace(totals=group))
            else:
                body += group
            done = done.union(group)
        return body, done

    def _reducing(
        self,
        reductions: tuple[int, ...],
        loops: Sequence[int],
        outer: frozenset[int],
        done: frozenset[int],
    ) -> Loop:
        opened = outer | {loops[0]}
        body, done = self._ready(
            [x for at in reductions for x in self._values[at].inputs], opened, done
        )
        if len(loops) == 1:
            return Loop(loops[0], tuple(body), adds=reductions)
        return Loop(loops[0], (*body, self._reducing(reductions, loops[1:], opened, done)))


def nested(
    values: Sequence[Value],
    stores: Sequence[Store],
    accesses: Sequence[Steps],
    loops: Sequence[int],
) -> Nest:
    """`loops` are the counters of the results, outermost first. No loop has vectors yet."""
    body = _Nesting(values, accesses, loops).around(stores, 0, frozenset())
    return Nest(tuple(values), tuple(accesses), body)


class NestPricing:
    """The flops of one nest for some extents, where adding two float64 in a vector is 1."""

    def __init__(self, nest: Nest, extents: Sequence[int]) -> None:
        self._nest = nest
        self._extents = extents
        self._counters = counters_of(nest.values, nest.accesses)

    def vectorized(self, body: tuple[Statement, ...]) -> tuple[Statement, ...]:
        return tuple([self._best(x) if isinstance(x, Loop) else x for x in body])

    def _best(self, loop: Loop) -> Loop:
        options = [loop._replace(body=self.vectorized(loop.body))]
        if not loop.scans and all(x.totals or x.scans for x in loop.body if isinstance(x, Loop)):
            most = self._most_lanes(loop)
            fitting = 1 << (self._extents[loop.counter] - 1).bit_length()
            options.append(loop._replace(lanes=min(most, fitting)))
        return min(options, key=lambda x: self.flops([x]))

    def _most_lanes(self, loop: Loop) -> int:
        values, inside = self._nest.values, [*statements_in((loop,))]
        used = [x for x in inside if isinstance(x, int)]
        used += [at for x in inside if isinstance(x, Loop) for at in x.adds]
        used += [at for x in inside if isinstance(x, Store) for at in x.values]
        changing = [at for at in used if loop.counter in self._counters[at]] or used
        widest = max(min(DTYPE_BYTES[values[at].dtype], ELEMENT_BYTES) for at in changing)
        # A reduction waits for its last step, unless there is other work to do.
        waits = len(used) <= _MOST_VALUES_IN_A_SMALL_REDUCTION and any(
            values[x].counters for x in used
        )
        lanes = min(_MOST_LANES, _VECTOR_BYTES * (1 + waits) // widest)
        while lanes > _FEWEST_LANES and lanes * self._one_by_one(loop) > _MOST_SINGLE_MOVES:
            lanes //= 2
        return lanes

    def _one_by_one(self, loop: Loop) -> int:
        """Counts the elements of an iteration that take an instruction each, and so compile
        slowly."""
        count = 0
        for statement in statements_in(loop.body):
            if isinstance(statement, Store):
                step, width = (
                    self._nest.accesses[statement.access][loop.counter],
                    len(statement.values),
                )
                count += width * (step != width or width > max(NEAR_STEPS))
            elif isinstance(statement, int) and loop.counter in self._counters[statement]:
                value = self._nest.values[statement]
                if value.form is Form.LOAD and value.access is not None:
                    count += self._nest.accesses[value.access][loop.counter] not in NEAR_STEPS
        return count

    def flops(self, body: Collection[Statement], vector: Loop | None = None) -> float:
        return sum(self._statement(x, vector) for x in body)

    def _statement(self, statement: Statement, vector: Loop | None) -> float:
        values = self._nest.values
        if isinstance(statement, Store):
            count, dtype = len(statement.values), values[statement.values[0]].dtype
            return count * self._access(statement.access, dtype, vector, (count,))
        if isinstance(statement, Loop):
            inner = statement if statement.lanes > 1 else vector
            iterations = math.ceil(self._extents[statement.counter] / statement.lanes)
            lanes = inner.lanes if inner else 1
            iteration = self.flops(statement.body, inner) + _FLOPS_OF_AN_INSTRUCTION
            iteration += sum(
                2 * flops_of(values[at], [values[values[at].inputs[0]]], lanes)
                for at in statement.adds
            )
            joining = _FLOPS_TO_JOIN_LANES * len(statement.adds) * (statement.lanes > 1)
            return _FLOPS_TO_START_A_LOOP + iterations * iteration + joining
        value = values[statement]
        if vector and vector.counter not in self._counters[statement]:
            vector = None
        if value.form is not Form.POSITION and value.access is not None:
            offsets = value.inputs if value.form is Form.LOAD else ()
            is_picked = vector and any(vector.counter in self._counters[x] for x in offsets)
            return self._access(value.access, value.dtype, vector, () if is_picked else NEAR_STEPS)
        return flops_of(value, [values[x] for x in value.inputs], vector.lanes if vector else 1)

    def _access(self, access: int, dtype: str, vector: Loop | None, near: Sequence[int]) -> float:
        if vector is None:
            return _FLOPS_OF_AN_INSTRUCTION
        step = self._nest.accesses[access][vector.counter]
        if step is None or step not in near:
            return vector.lanes * _FLOPS_TO_GATHER_AN_ELEMENT
        words = vector.lanes * DTYPE_BYTES[dtype] / ELEMENT_BYTES
        return max(words, _FLOPS_OF_AN_INSTRUCTION) * (1 if step == 1 else 2)


def with_general_strides(nest: Nest) -> Nest:
    """Leaves strides to the task, except along vector loops, where constants make faster code."""
    inside = statements_in(nest.body)
    vectors = {x.counter for x in inside if isinstance(x, Loop) and x.lanes > 1}
    accesses = [
        tuple([step if step == 0 or at in vectors else None for at, step in enumerate(steps)])
        for steps in nest.accesses
    ]
    return nest._replace(accesses=tuple(accesses))
