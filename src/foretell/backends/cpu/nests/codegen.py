"""A loop nest as LLVM IR. Each thread that calls the function claims tasks until none is left."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from foretell.backends.cpu.assembly import Assembly, Index, Source, Variable
from foretell.backends.cpu.nests import memory
from foretell.backends.cpu.nests.elementwise import cast, spelled
from foretell.backends.cpu.nests.folds import TRIPS_IN_A_RUN, Fold, Join, Scan, Sum, fold_for
from foretell.backends.cpu.nests.memory import Trip, advanced
from foretell.backends.cpu.nests.numpy_loops import NumpyLoops, Signature
from foretell.backends.cpu.nests.vectors import Numbers, Vector, constant
from foretell.ir.info import DTYPE_BYTES
from foretell.kernels.loops.functions import is_spelled
from foretell.kernels.loops.nest import Form, Loop, Nest, Statement, Store, Value, statements_in
from foretell.kernels.loops.scheduling import counters_of

KERNEL_NAME = "nest"
_WORD = 8
_HEADING = (
    "%arguments: the number of tasks, their table, that of NumPy's loops, and each array",
    "%shared: the next task, and whether an index was out of bounds",
)
_FIRST_ARRAY = 3


class Generated(NamedTuple):
    source: Source
    signatures: tuple[Signature, ...]
    """Of the loops of NumPy that it expects in its table."""


class _Scope(NamedTuple):
    values: dict[int, Numbers]
    places: dict[int, str]
    """By access, its address for the counters so far. For a position, a number."""
    trip: Trip
    vector: int | None = None
    """The counter of the vector loop that is around."""


def generate(nest: Nest, vector_width: int) -> Generated:
    """`vector_width` is the number of doubles in one of the CPU's vectors."""
    return _Generator(nest, vector_width).generated()


class _Generator:
    def __init__(self, nest: Nest, vector_width: int) -> None:
        self._nest = nest
        self._code = code = Assembly()
        self._vector_width = vector_width
        self._stage = code.value(f"alloca [{memory.STAGE_BYTES} x i8], align 64")
        self._counters = counters_of(nest.values, nest.accesses)
        self._loops = NumpyLoops(code, self._word("ptr", "%arguments", 2))
        self._folds: dict[int, Fold] = {}
        self._scans: dict[int, Scan] = {}
        self._extents: list[str] = []
        self._strides: dict[tuple[int, int], Index] = {}
        self._positions = {x.access for x in nest.values if x.form is Form.POSITION}
        self._dtypes = {x.access: x.dtype for x in nest.values}
        for store in statements_in(nest.body):
            if isinstance(store, Store):
                self._dtypes[store.access] = nest.values[store.values[0]].dtype

    def _word(self, kind: str, table: str, at: Index) -> str:
        place = advanced(self._code, table, self._code.multiply(at, _WORD))
        return self._code.value(f"load {kind}, ptr {place}, align 1")

    def generated(self) -> Generated:
        code = self._code
        count, tasks = self._word("i64", "%arguments", 0), self._word("ptr", "%arguments", 1)
        claim, work, end = code.labels("claim", "task", "end")
        code.jump(claim)
        code.start_block(claim)
        number = code.value("atomicrmw add ptr %shared, i64 1 monotonic")
        code.branch(code.value(f"icmp slt i64 {number}, {count}"), work, end)
        code.start_block(work)
        task = advanced(code, tasks, code.multiply(number, self._nest.task_words * _WORD))
        self._run(self._nest.body, _Scope({}, self._read_task(task), Trip(code)))
        code.jump(claim)
        code.start_block(end)
        source = code.source(KERNEL_NAME, "ptr %arguments, ptr %shared", _HEADING)
        return Generated(source, tuple(self._loops.signatures))

    def _read_task(self, task: str) -> dict[int, str]:
        """Gives the place where each access starts."""
        code, nest, places = self._code, self._nest, {}
        self._extents = [self._word("i64", task, at) for at in range(nest.counters)]
        for access, steps in enumerate(nest.accesses):
            first = nest.access_word(access)
            places[access], size = self._word("i64", task, first + 1), 1
            if access not in self._positions:
                number = code.add(self._word("i64", task, first), _FIRST_ARRAY)
                array = self._word("ptr", "%arguments", number)
                places[access] = advanced(code, array, places[access])
                size = DTYPE_BYTES[self._dtypes[access]]
            for counter, step in enumerate(steps):
                self._strides[access, counter] = (
                    self._word("i64", task, first + 2 + counter) if step is None else step * size
                )
        return places

    def _run(self, body: Sequence[Statement], scope: _Scope) -> None:
        for statement in body:
            if isinstance(statement, Loop):
                self._loop(statement, scope)
            elif isinstance(statement, Store):
                self._store(statement, scope)
            else:
                changes = scope.vector in self._counters[statement]
                trip = scope.trip if changes else Trip(self._code)
                scope.values[statement] = self._value(statement, scope, trip)

    # Loops

    def _loop(self, loop: Loop, scope: _Scope) -> None:
        code, values = self._code, self._nest.values
        lanes = _innermost(loop).lanes if loop.totals else 1
        for at in loop.totals:
            count = scope.trip.lanes if scope.vector in self._counters[at] else lanes
            dtype = values[values[at].inputs[0]].dtype
            self._folds[at] = fold_for(code, values[at].function, dtype, count, self._joining(at))
        for at in loop.scans:
            count = scope.trip.lanes if scope.vector in self._counters[at] else 1
            self._scans[at] = Scan(code, values[at].dtype, count, self._joining(at))
        folds = [self._folds[at] for at in _innermost(loop).adds]
        carried = [variable for fold in folds for variable in fold.variables]
        carried += [variable for at in loop.scans for variable in self._scans[at].variables]
        extent = self._extents[loop.counter]
        if loop.adds and any(isinstance(x, Sum) for x in folds):
            run = TRIPS_IN_A_RUN * loop.lanes
            with code.loop("run", 0, code.add(extent, run - 1), run, carried) as start:
                self._trips(loop, scope, start, code.minimum(code.add(start, run), extent), carried)
                for fold in folds:
                    fold.end_run()
        else:
            self._trips(loop, scope, 0, extent, carried)
        for at in loop.totals:
            scope.values[at] = self._folds[at].result(joins_lanes=lanes > 1)

    def _trips(
        self, loop: Loop, scope: _Scope, start: Index, stop: Index, carried: Sequence[Variable]
    ) -> None:
        code, lanes = self._code, loop.lanes
        if lanes > 1:
            scope = scope._replace(trip=Trip(code, lanes), vector=loop.counter)
        with code.loop("loop", start, stop, lanes, carried) as index:
            self._trip(loop, scope, index)
        if lanes > 1:
            with code.loop("rest", index, code.add(stop, lanes - 1), lanes, carried) as last:
                active = code.value(f"sub i64 {stop}, {last}")
                rest = Trip(code, lanes, active, self._stage, self._vector_width)
                self._trip(loop, scope._replace(trip=rest), last)

    def _trip(self, loop: Loop, scope: _Scope, index: str) -> None:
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
        self._run(loop.body, scope)
        is_partial = loop.lanes > 1 and scope.trip.active is not None
        for at in loop.adds:
            inputs = [scope.values[x] for x in values[at].inputs]
            self._folds[at].add(inputs, scope.trip.mask() if is_partial else None)

    # Values

    def _joining(self, number: int) -> Join:
        value = self._nest.values[number]
        if is_spelled(value.function, [value, value]):
            return lambda *pair: spelled(value.function, pair, self._loops)
        return lambda *pair: self._loops.call(value.function, pair, value.dtype)

    def _value(self, number: int, scope: _Scope, trip: Trip) -> Numbers:
        value = self._nest.values[number]
        if value.form is Form.LITERAL:
            return constant(self._code, value.dtype, 1, value.number)
        if value.form is Form.KEEP and value.access is not None:
            self._store(Store(value.access, value.inputs), scope._replace(trip=trip))
            return scope.values[value.inputs[0]]
        if value.access is not None:
            return self._accessed(value, value.access, scope, trip)
        inputs = [scope.values[at].spread(trip.lanes) for at in value.inputs]
        if value.form is Form.CAST:
            return cast(inputs[0], value.dtype)
        if value.form is Form.SCAN:
            return self._scans[number].advanced(inputs[0], inputs[1].parts[0])
        if value.form is Form.INDEX:
            return self._checked(trip, *[x.parts[0] for x in inputs])
        if is_spelled(value.function, [self._nest.values[at] for at in value.inputs]):
            return spelled(value.function, inputs, self._loops)
        fixed = [at for at, x in enumerate(value.inputs) if not self._counters[x]]
        return self._loops.call(value.function, inputs, value.dtype, fixed)

    def _accessed(self, value: Value, access: int, scope: _Scope, trip: Trip) -> Numbers:
        code, place, step = self._code, scope.places[access], None
        stride: Index = 0
        if scope.vector is not None:
            step = self._nest.accesses[access][scope.vector]
            stride = self._strides[access, scope.vector]
        if value.form is Form.POSITION:
            first = Vector.of_scalar(code, "int64", place).spread(trip.lanes)
            return first if trip.lanes == 1 else first + trip.multiples(stride)
        picked = []
        for offset in (
            scope.values[at].parts[0] for at in value.inputs * (value.form is Form.LOAD)
        ):
            if offset.count == 1:
                place = advanced(code, place, offset.first())
            else:
                picked.append(offset)
        if picked:
            return memory.gather(trip, value.dtype, place, sum(picked, trip.multiples(stride)))
        if trip.lanes == 1 or step:
            return memory.load(trip, value.dtype, place, (trip.lanes > 1 and step) or 1)
        return memory.strided(trip, value.dtype, place, stride)

    def _checked(self, trip: Trip, position: Vector, length: Vector, stride: Vector) -> Numbers:
        code = self._code
        position = (position < 0).select(position + length, position)
        is_within = position.viewed("uint64") < length.viewed("uint64")
        failure, onward = code.labels("outside", "inside")
        code.branch((is_within | ~trip.mask()).all(), onward, failure)
        code.start_block(failure)
        code.do(f"store atomic i64 1, ptr {advanced(code, '%shared', _WORD)} monotonic, align 8")
        code.jump(onward)
        code.start_block(onward)
        offset: Vector = is_within.select(position * stride, 0)
        return offset

    def _store(self, store: Store, scope: _Scope) -> None:
        trip, place = scope.trip, scope.places[store.access]
        values = [scope.values[at].spread(trip.lanes) for at in store.values]
        if (
            scope.vector is None
            or trip.lanes == 1
            or self._nest.accesses[store.access][scope.vector] == len(values)
        ):
            memory.store(trip, values, place)
        else:
            offsets = trip.multiples(self._strides[store.access, scope.vector])
            memory.scatter(trip, values, place, offsets)


def _innermost(loop: Loop) -> Loop:
    """Of the loops of one fold, or of those of the results."""
    inner = [x for x in loop.body if isinstance(x, Loop) and not x.totals]
    return _innermost(inner[0]) if inner else loop
