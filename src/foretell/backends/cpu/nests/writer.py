"""Writes the loops and values of one nest into a function, as LLVM IR."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from foretell.backends.cpu.assembly import Assembly, Index, Variable
from foretell.backends.cpu.nests import memory
from foretell.backends.cpu.nests.elementwise import cast, inlined
from foretell.backends.cpu.nests.memory import Iteration, advanced
from foretell.backends.cpu.nests.numpy_loops import NumpyLoops
from foretell.backends.cpu.nests.reductions import (
    ITERATIONS_IN_A_RUN,
    Join,
    Reduction,
    Scan,
    Sum,
    reduction_for,
)
from foretell.backends.cpu.nests.vectors import Numbers, Vector, constant
from foretell.kernels.loops.functions import is_inlined
from foretell.kernels.loops.nest import Form, Loop, Nest, Statement, Store, Value, statements_in
from foretell.kernels.loops.scheduling import counters_of


class Target(NamedTuple):
    """The function that nests are written into."""

    code: Assembly
    vector_width: int
    """The number of doubles in one of the CPU's vectors."""
    staging: str
    """The stack memory for `Iteration.staging`."""
    loops: NumpyLoops
    check_index: Callable[[str], None]
    """Takes an i1 that says whether all positions lay within their axes."""

    def remainder(self, lanes: int, active: Index) -> Iteration:
        return Iteration(self.code, lanes, active, self.staging, self.vector_width)


class Sizes(NamedTuple):
    """What a nest leaves open, as constants or as registers."""

    extents: Sequence[Index]
    places: Mapping[int, str]
    """The first address of each access, or the first number if it is a position."""
    strides: Mapping[tuple[int, int], Index]
    """The stride in bytes, by access and counter."""
    given: Mapping[int, Numbers]
    """Each GIVEN value."""
    longest: Sequence[int] = ()
    """An upper bound on each extent, if known."""
    has_rare_remainders: bool = False
    """Whether loops of unknown extent end with single elements, which compile quickly."""


class _Scope(NamedTuple):
    values: dict[int, Numbers]
    places: dict[int, str]
    """Each access's address at the current counters, or its number if it is a position."""
    iteration: Iteration
    vector: int | None = None
    """The counter of the enclosing vector loop."""


def write_nest(target: Target, nest: Nest, sizes: Sizes) -> Mapping[int, Numbers]:
    """Writes the nest, and returns the values that it computes outside all loops."""
    scope = _Scope({}, dict(sizes.places), Iteration(target.code))
    _Writer(target, nest, sizes).run(nest.body, scope)
    return scope.values


class _Writer:
    def __init__(self, target: Target, nest: Nest, sizes: Sizes) -> None:
        self._target, self._code, self._loops = target, target.code, target.loops
        self._nest = nest
        self._extents, self._strides, self._given = sizes.extents, sizes.strides, sizes.given
        self._has_rare_remainders = sizes.has_rare_remainders
        self._longest = sizes.longest or sizes.extents
        self._counters = counters_of(nest.values, nest.accesses)
        self._reductions: dict[int, Reduction] = {}
        self._scans: dict[int, Scan] = {}
        self._positions = {x.access for x in nest.values if x.form is Form.POSITION}

    def run(self, body: Sequence[Statement], scope: _Scope) -> None:
        for statement in body:
            if isinstance(statement, Loop):
                self._loop(statement, scope)
            elif isinstance(statement, Store):
                self._store(statement, scope)
            elif (value := self._nest.values[statement]).form is Form.PREFETCH:
                assert value.access is not None
                memory.prefetch(self._code, scope.places[value.access], int(value.number))
            else:
                changes = scope.vector in self._counters[statement]
                iteration = scope.iteration if changes else Iteration(self._code)
                scope.values[statement] = self._value(statement, scope, iteration)

    # Loops

    def _loop(self, loop: Loop, scope: _Scope) -> None:
        code, values = self._code, self._nest.values
        loops = [x for x in statements_in((loop,)) if isinstance(x, Loop)]
        lanes = {
            at: max(x.lanes for x in loops if x.counter in values[at].counters)
            for at in loop.totals
        }
        for at in loop.totals:
            count = scope.iteration.lanes if scope.vector in self._counters[at] else lanes[at]
            dtype = values[values[at].inputs[0]].dtype
            self._reductions[at] = reduction_for(code, values[at], dtype, count, self._joining(at))
        for at in loop.scans:
            count = scope.iteration.lanes if scope.vector in self._counters[at] else 1
            self._scans[at] = Scan(code, values[at].dtype, count, self._joining(at))
        running = [at for x in loops for at in x.adds if loop.counter in values[at].counters]
        carried = [
            variable for at in dict.fromkeys(running) for variable in self._reductions[at].variables
        ]
        carried += [variable for at in loop.scans for variable in self._scans[at].variables]
        extent, run = self._extents[loop.counter], ITERATIONS_IN_A_RUN * loop.lanes
        sums = {
            at: reduction for at in loop.adds if isinstance(reduction := self._reductions[at], Sum)
        }
        longest = self._longest[loop.counter]
        if not sums:
            self._iterations(loop, scope, 0, extent, carried)
        elif isinstance(longest, int) and longest <= run:
            self._iterations(loop, scope, 0, extent, carried)
            for at, reduction in sums.items():
                reduction.end_run(is_only=at in loop.totals)
        else:
            with code.loop("run", 0, code.add(extent, run - 1), run, carried) as start:
                self._iterations(
                    loop, scope, start, code.minimum(code.add(start, run), extent), carried
                )
                for reduction in sums.values():
                    reduction.end_run()
        for at in loop.totals:
            scope.values[at] = self._reductions[at].result(joins_lanes=lanes[at] > 1)

    def _iterations(
        self, loop: Loop, scope: _Scope, start: Index, stop: Index, carried: Sequence[Variable]
    ) -> None:
        lanes = loop.lanes
        if lanes > 1:
            scope = scope._replace(iteration=Iteration(self._code, lanes), vector=loop.counter)
        is_rare = self._has_rare_remainders and isinstance(self._extents[loop.counter], str)
        for index, active in self._steps(start, stop, lanes, carried, by_elements=is_rare):
            iteration = scope.iteration if active is None else self._remainder(lanes, active)
            self._iteration(loop, scope._replace(iteration=iteration), index)

    def _remainder(self, lanes: int, active: Index) -> Iteration:
        """The last, partial iteration. With a constant `active`, it has no needless lanes."""
        if isinstance(active, str):
            return self._target.remainder(lanes, active)
        lanes = 1 << (active - 1).bit_length()
        return (
            Iteration(self._code, lanes)
            if lanes == active
            else self._target.remainder(lanes, active)
        )

    def _steps(
        self,
        start: Index,
        stop: Index,
        lanes: int,
        carried: Sequence[Variable],
        *,
        by_elements: bool,
    ) -> Iterator[tuple[Index, Index | None]]:
        """Opens the vector loop and then the remainder's, and yields index and active lanes."""
        code = self._code
        if isinstance(start, int) and isinstance(stop, int):
            whole, rest = divmod(stop - start, lanes)
            if whole > 1:
                with code.loop("loop", start, stop, lanes, carried) as index:
                    yield index, None
            elif whole:
                yield start, None
            if rest:
                yield stop - rest, rest
            return
        with code.loop("loop", start, stop, lanes, carried) as index:
            yield index, None
        if lanes > 1 and by_elements:
            with code.loop("rest", index, stop, 1, carried) as last:
                yield last, 1
        elif lanes > 1:
            with code.loop("rest", index, code.add(stop, lanes - 1), lanes, carried) as last:
                yield last, code.value(f"sub i64 {stop}, {last}")

    def _iteration(self, loop: Loop, scope: _Scope, index: Index) -> None:
        code, values, places = self._code, self._nest.values, dict(scope.places)
        inside = [x for x in statements_in(loop.body) if not isinstance(x, Loop)]
        used = [x.access if isinstance(x, Store) else values[x].access for x in inside]
        for access in dict.fromkeys(x for x in used if x is not None):
            if (stride := self._strides[access, loop.counter]) == 0:
                continue
            moved = code.multiply(index, stride)
            if access in self._positions:
                places[access] = str(code.add(places[access], moved))
            else:
                places[access] = advanced(code, places[access], moved)
        scope = scope._replace(values=dict(scope.values), places=places)
        self.run(loop.body, scope)
        for at in loop.adds:
            reduction, inputs = self._reductions[at], [scope.values[x] for x in values[at].inputs]
            active = (
                scope.iteration.lanes if scope.iteration.active is None else scope.iteration.active
            )
            is_partial = scope.vector in values[at].counters and active != reduction.lanes
            reduction.add(
                inputs, Iteration(code, reduction.lanes, active).mask() if is_partial else None
            )

    # Values

    def _joining(self, number: int) -> Join:
        value = self._nest.values[number]
        if is_inlined(value.function, [value, value]):
            return lambda *pair: inlined(value.function, pair, self._loops)
        return lambda *pair: self._loops.call(value.function, pair, value.dtype)

    def _value(self, number: int, scope: _Scope, iteration: Iteration) -> Numbers:
        value = self._nest.values[number]
        if value.form is Form.GIVEN:
            return self._given[number]
        if value.form is Form.LITERAL:
            return constant(self._code, value.dtype, 1, value.number)
        if value.form is Form.KEEP and value.access is not None:
            self._store(Store(value.access, value.inputs), scope._replace(iteration=iteration))
            return scope.values[value.inputs[0]]
        if value.access is not None:
            return self._accessed(value, value.access, scope, iteration)
        inputs = [scope.values[at].spread(iteration.lanes) for at in value.inputs]
        if value.form is Form.CAST:
            return cast(inputs[0], value.dtype)
        if value.form is Form.SCAN:
            return self._scans[number].advanced(inputs[0], inputs[1].parts[0])
        if value.form is Form.INDEX:
            return self._checked(iteration, *[x.parts[0] for x in inputs])
        if is_inlined(value.function, [self._nest.values[at] for at in value.inputs]):
            return inlined(value.function, inputs, self._loops)
        fixed = [at for at, x in enumerate(value.inputs) if not self._counters[x]]
        return self._loops.call(value.function, inputs, value.dtype, fixed)

    def _accessed(self, value: Value, access: int, scope: _Scope, iteration: Iteration) -> Numbers:
        code, place, step = self._code, scope.places[access], None
        stride: Index = 0
        if scope.vector is not None:
            step = self._nest.accesses[access][scope.vector]
            stride = self._strides[access, scope.vector]
        if value.form is Form.POSITION:
            first = Vector.of_scalar(code, "int64", place).spread(iteration.lanes)
            return first if iteration.lanes == 1 else first + iteration.multiples(stride)
        picked = []
        for offset in (
            scope.values[at].parts[0] for at in value.inputs * (value.form is Form.LOAD)
        ):
            if offset.count == 1:
                place = advanced(code, place, offset.first())
            else:
                picked.append(offset)
        if picked:
            return memory.gather(
                iteration, value.dtype, place, sum(picked, iteration.multiples(stride))
            )
        if iteration.lanes == 1 or step:
            return memory.load(iteration, value.dtype, place, (iteration.lanes > 1 and step) or 1)
        return memory.strided(iteration, value.dtype, place, stride)

    def _checked(
        self, iteration: Iteration, position: Vector, length: Vector, stride: Vector
    ) -> Numbers:
        position = (position < 0).select(position + length, position)
        is_within = position.viewed("uint64") < length.viewed("uint64")
        self._target.check_index((is_within | ~iteration.mask()).all())
        offset: Vector = is_within.select(position * stride, 0)
        return offset

    def _store(self, store: Store, scope: _Scope) -> None:
        iteration, place = scope.iteration, scope.places[store.access]
        values = [scope.values[at].spread(iteration.lanes) for at in store.values]
        if (
            scope.vector is None
            or iteration.lanes == 1
            or self._nest.accesses[store.access][scope.vector] == len(values)
        ):
            memory.store(iteration, values, place)
        else:
            offsets = iteration.multiples(self._strides[store.access, scope.vector])
            memory.scatter(iteration, values, place, offsets)
