"""Propagates expected sizes through calls and loops, and settles trips and branches by them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import reduce
from types import MappingProxyType

from foretell.errors import ScriptError
from foretell.forecast.assumed_sizes import AT_ITS_BOUND, Sizer, describe_assumption, resized
from foretell.forecast.assumptions import Assumptions
from foretell.ir.blocks import BasicBlock, Block, Body, For, If, Trips, While, all_blocks
from foretell.ir.hops import VARIABLE
from foretell.ir.info import UNKNOWN, Info, constant
from foretell.ir.program import Program
from foretell.ir.sizes import Size
from foretell.ops.language.loops import LoopRange, loop_range
from foretell.optimizer.sizes.files import FileSizes
from foretell.optimizer.sizes.inference import infer_block
from foretell.optimizer.sizes.propagation import Copies, Variables, Walker
from foretell.optimizer.sizes.trips import while_trips

_TRIPS_TRIED = 3
_DEEPEST_TRIAL = 2
_MOST_HOPS_UNROLLED = 12_000


class AssumedFlow(Copies):
    def __init__(
        self,
        program: Program,
        sizer: Sizer,
        given: Assumptions,
        progress: float | None,
        usual_trips: Mapping[Block, int] = MappingProxyType({}),
    ) -> None:
        """`progress` is how far through its loop a growing matrix is taken to be, from 0 to 1;
        with None, it gets a range that is certain to hold all its sizes."""
        super().__init__(program, FileSizes())
        self.sizer = sizer
        self.given = given
        self.progress = progress
        self.usual_trips = usual_trips
        self.has_growth = False
        self.trials = 0
        self.hops_to_unroll = _MOST_HOPS_UNROLLED

    def walker(self, variables: Variables, certain: bool) -> Walker:
        return _AssumingWalker(self, variables)


class _AssumingWalker(Walker):
    def __init__(self, flow: AssumedFlow, variables: Variables) -> None:
        # Never certain, as a wrong assumption is no fault in the script.
        super().__init__(flow, variables, certain=False)
        self._flow = flow

    def _inferred(self, block: BasicBlock) -> BasicBlock:
        assigned = {id(hop.origin) for hop in block.assigned.values()}
        refine = self._flow.sizer.refine
        return infer_block(
            block, self._variables, refine=lambda x, new: refine(x, new, id(x.origin) in assigned)
        )

    def _if(self, branch: If) -> If:
        self._variables.setdefault(branch.condition, UNKNOWN)
        if branch.known is not None:
            self._variables[branch.condition] = constant(branch.known)
        elif taken := self._flow.given.find("taken", branch.span):
            self._flow.sizer.notes[branch.span, describe_assumption(taken)] = None
            is_decided = taken.value in (0, 1)
            self._variables[branch.condition] = (
                constant(bool(taken.value)) if is_decided else UNKNOWN
            )
            return super()._if(branch).replace(taken=taken.value)
        elif branch.is_rare and self._flow.progress is not None:
            self._variables[branch.condition] = constant(False)
        return super()._if(branch)

    def _while(self, loop: While) -> While:
        loop = loop.replace(trips=self._trips(loop, while_trips(loop, self._variables)))
        walked = super()._while(loop)
        return (
            walked if walked.never_runs else walked.replace(trips=self._trips(loop, walked.trips))
        )

    def _for(self, loop: For) -> For:
        counted = self._range(loop)
        # The compiler could not count them, so they follow from a size that was assumed.
        at_a_limit = any(text.endswith(AT_ITS_BOUND) for _, text in self._flow.sizer.notes)
        inferred = Trips(counted.trips, at_a_limit) if counted else Trips()
        if not counted and loop in self._flow.usual_trips:
            inferred = Trips(self._flow.usual_trips[loop], is_average=True)
        loop = loop.replace(trips=self._trips(loop, inferred))
        return super()._for(loop).replace(trips=loop.trips)

    def _range(self, loop: For) -> LoopRange | None:
        bounds = [self._variables.setdefault(name, UNKNOWN).value for name in loop.bounds]
        try:
            return None if None in bounds else loop_range(*bounds)
        except ScriptError:
            return None

    def _trips(self, loop: For | While, inferred: Trips) -> Trips:
        stated = self._flow.given.find("trips", loop.span)
        known = inferred if loop.trips.times is None else loop.trips
        is_certain = known.times is not None and not known.is_limit
        if stated is None or (stated.learned and is_certain):
            return known
        self._flow.sizer.notes[loop.span, describe_assumption(stated)] = None
        return Trips(int(stated.value))

    def _settle(self, loop: Block, bodies: tuple[Body, ...], each_trip: Variables) -> list[Body]:
        assert isinstance(loop, For | While)
        trips, progress = loop.trips.times, self._flow.progress
        if not trips:
            return super()._settle(loop, bodies, each_trip)
        if progress is None:
            # A trip to spare, as a fractional increment may round its way into one more.
            ranges = self._ranges(loop, bodies, each_trip, trips + isinstance(loop, While))
            walked = super()._settle(loop, bodies, each_trip | ranges)
            self._variables.update(ranges)
            return walked
        growing = self._growing(loop, bodies, each_trip)
        done = max(1, round(progress * (trips - 1))) if trips > 1 else 0
        during = {name: _after(done, *sizes) for name, sizes in growing.items()}
        if growing:
            self._loop_heads.pop(loop, None)
        walked = super()._settle(loop, bodies, each_trip | during)
        for name, sizes in growing.items():
            self._variables[name] = last = _after(trips, *sizes)
            if sizes[1].shape != sizes[2].shape:
                self._flow.has_growth = True
                text = f"each trip changes the size of a matrix alike, to {last.outline}"
                self._flow.sizer.notes[loop.span, text] = None
        return walked

    def _growing(
        self, loop: Block, bodies: tuple[Body, ...], each_trip: Variables
    ) -> dict[str, list[Info]]:
        """The matrices whose size each trip changes alike: at entry, and after a few trips."""
        sizes = self._tried(loop, bodies, each_trip, _TRIPS_TRIED)
        return {name: seen for name, seen in sizes.items() if _grows_evenly(seen)}

    def _ranges(
        self, loop: Block, bodies: tuple[Body, ...], each_trip: Variables, trips: int
    ) -> Variables:
        """What holds of each growing matrix in all trips, if they are few enough to walk."""
        blocks = (x for x in all_blocks((loop,)) if isinstance(x, BasicBlock))
        hops = trips * sum(len(block.hops) for block in blocks)
        if hops > self._flow.hops_to_unroll:
            return {}
        self._flow.hops_to_unroll -= hops
        sizes = self._tried(loop, bodies, each_trip, trips)
        self._flow.hops_to_unroll += hops * (not sizes)
        if sizes:
            self._loop_heads.pop(loop, None)
        return {name: reduce(Info.join, seen) for name, seen in sizes.items()}

    def _tried(
        self, loop: Block, bodies: tuple[Body, ...], each_trip: Variables, trips: int
    ) -> dict[str, list[Info]]:
        """The matrices that the compiler could not size, at entry and after each trip."""
        names = set(_unsized_variables(loop)) & loop.usage.reads & loop.usage.writes
        sizes = {x: [self._variables[x]] for x in names if self._variables.get(x, UNKNOWN).shape}
        if not sizes or self._flow.trials >= _DEEPEST_TRIAL:
            return {}
        before, heads = self._save(loop.usage.writes | each_trip.keys()), self._loop_heads
        notes = dict(self._flow.sizer.notes)
        self._forget_scalars(loop.usage.writes)
        self._flow.trials += 1
        for _ in range(trips):
            self._loop_heads = {}
            self._variables.update(each_trip)
            for body in bodies:
                self.body(body)
            self._forget_scalars(loop.usage.writes)
            for name, seen in sizes.items():
                seen.append(self._variables.get(name, UNKNOWN))
        self._flow.trials -= 1
        self._flow.sizer.notes = notes
        self._loop_heads = heads
        self._restore(before)
        return sizes

    def _forget_scalars(self, names: Iterable[str]) -> None:
        """So that the first trips show nothing that the later ones might not do."""
        for name in self._variables.keys() & set(names):
            self._variables[name] = self._variables[name]._replace(value=None)


def _unsized_variables(loop: Block) -> Iterable[str]:
    for block in all_blocks((loop,)):
        for hop in block.hops if isinstance(block, BasicBlock) else ():
            if hop.op == VARIABLE and hop.info.has_cells and not hop.info.is_bounded:
                yield hop.payload


def _grows_evenly(seen: list[Info]) -> bool:
    if not all(x.has_cells and x.shape for x in seen) or len({x.shape for x in seen}) == 1:
        return False
    return _after(_TRIPS_TRIED, *seen).shape == seen[-1].shape


def _after(trips: int, entry: Info, first: Info, second: Info, *_: Info) -> Info:
    if trips == 0:
        return entry
    rows, cols = (
        Size.of(max(0, a + (b - a) * (trips - 1)))
        for a, b in ((first.max_rows, second.max_rows), (first.max_cols, second.max_cols))
    )
    return resized(second._replace(nnz=UNKNOWN.nnz), rows, cols)
