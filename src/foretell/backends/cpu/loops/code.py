"""The function being written: its guards, its scratch memory and the lengths of axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from functools import reduce
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from foretell.backends.cpu.assembly import Index
from foretell.backends.cpu.loops.arithmetic import TRUE, IndexCode, Known
from foretell.backends.cpu.loops.linear import Facts, Linear
from foretell.ir.info import CACHE_LINE_BYTES

if TYPE_CHECKING:
    from foretell.backends.cpu.nests.writer import Target

_LIKELY = '!prof !{!"branch_weights", i32 100000, i32 1}'
_MOST_WORK_UNMEASURED = 2000
_LEAST_ROOM = 2**25


class UnsupportedError(Exception):
    """Native code cannot do this, or it is certain to fail."""


class Extent(NamedTuple):
    """The length of an axis."""

    size: Index
    most: int
    pin: tuple[str, int] | None = None
    """The variable and axis, for a length that is read at entry. `most` is then its value at
    compile time, which can be relied on only after `LoopCode.pinned`."""

    @staticmethod
    def of(size: int) -> Extent:
        return Extent(size, size)

    @property
    def is_fixed(self) -> bool:
        return isinstance(self.size, int)


ONE = Extent.of(1)


class Touch(NamedTuple):
    """An access to memory that outlives its block. All quantities are in bytes."""

    base: str
    offset: Linear
    reaches: tuple[tuple[int, Linear], ...] | None
    """The stride and the last position along each axis, if the strides are known."""
    size: int
    writes: bool
    facts: Facts


class Mark(NamedTuple):
    lines: int
    block: str
    known: Known
    work: tuple[float, float]
    functions: int
    touches: int
    places: dict[Any, str]


class LoopCode(IndexCode):
    def __init__(self, width: int, may_guess: bool, threads: int) -> None:
        super().__init__()
        self.width = width
        """The number of doubles in a vector register."""
        self.may_guess = may_guess
        """Whether a slice's size may be taken from samples."""
        self.work = 0.0
        """A rough bound on the nanoseconds of the code so far, if each part runs once."""
        self.metered_work = 0.0
        """The part of `work` that the code counts as it runs."""
        self.meters: list[Index] = []
        """The nanoseconds that the current step counts as it runs."""
        self.pins: set[tuple[str, int]] = set()
        self.target: Target | None = None
        """What nests are written into, from the first nest on."""
        self.team = ""
        """The register that points to the threads' team, if they may share work."""
        self.threads, self.most_parts = threads, 1
        self.touches: list[Touch] = []
        self.signatures: dict[tuple[str, ...], int] = {}
        """The NumPy loops that it calls, each with its place in the table."""
        self.functions: list[str] = []
        """The IR of the functions that it calls."""
        self.true_positions: dict[Any, list[Any]] = {}
        """The true positions of each mask that the current step has used since its last write."""
        self.spares: list[str] = []
        """The memory of the spare homes that the current step has filled."""
        self.calls: list[Any] = []
        """Its calls of reference kernels."""
        self.layouts: list[Any] = []
        """The layouts of the lineage steps that it records."""
        self.call_python: Callable[[int, str], None] | None = None
        """Writes a call of a reference kernel, given its number and a pointer to its words."""
        self.places: dict[Any, str] = {}
        """The buffers of homes that have swapped theirs. The dict is replaced, never mutated."""
        self.room = _LEAST_ROOM
        """The most bytes for one array whose lengths are known only at run time."""
        self.scratch_bytes = 0
        self._temporaries: dict[str, range] = {}
        self._ways_out: list[tuple[str, Callable[[], None], Mark]] = []
        self._deepest_taken = 0
        self._offsets = count(1)

    def spend(self, nanoseconds: float, *extents: Extent) -> None:
        """Adds `nanoseconds` of work per element. Large, varying extents count at run time."""
        most = nanoseconds * math.prod(x.most for x in extents)
        self.work += most
        if most > _MOST_WORK_UNMEASURED and not all(x.is_fixed for x in extents):
            share = self.quotient(self.elements(*extents).size, max(1, round(1 / nanoseconds)))
            self.meters.append(self.multiply(share, math.ceil(nanoseconds)))
            self.metered_work += most

    def elements(self, *extents: Extent) -> Extent:
        size = reduce(self.multiply, [x.size for x in extents], 1)  # type: ignore[arg-type]
        return Extent(size, math.prod(x.most for x in extents))

    def fresh_offset(self) -> int:
        """A new offset, so that a varying number's samples differ from all others'."""
        return next(self._offsets)

    # Extents

    def pinned(self, extent: Extent) -> Extent:
        if extent.pin is None:
            return extent
        self.pins.add(extent.pin)
        return Extent.of(extent.most)

    def agreed(self, a: Extent, b: Extent) -> Extent:
        """Guards that two extents are equal, and returns the one that is better known."""
        if a.size != b.size:
            if self.is_at_most(a.size, b.size, 1) or self.is_at_most(b.size, a.size, 1):
                raise UnsupportedError
            if not (self.is_at_most(a.size, b.size) and self.is_at_most(b.size, a.size)):
                self.guard(self.once(f"icmp eq i64 {a.size}, {b.size}"))
                self.between(a.size, b.size, b.size)
        return min(a, b, key=lambda extent: (not extent.is_fixed, extent.most))

    # Memory

    def temporary(self, size: int) -> str:
        """Allocates bytes of scratch, which last until the block ends or they are released."""
        offset, size = 0, in_whole_lines(size)
        for taken in sorted(self._temporaries.values(), key=lambda x: x.start):
            offset = offset if offset + size <= taken.start else max(offset, taken.stop)
        self.scratch_bytes = max(self.scratch_bytes, offset + size)
        base = self.value(f"getelementptr i8, ptr %scratch, i64 {offset}")
        self._temporaries[base] = range(offset, offset + size)
        return base

    def release_all_but(self, bases: Container[str]) -> None:
        self._temporaries = {base: x for base, x in self._temporaries.items() if base in bases}

    @property
    def temporary_bytes(self) -> int:
        return sum(map(len, self._temporaries.values()))

    def is_scratch(self, base: str) -> bool:
        return base in self._temporaries

    def is_temporary(self, base: str) -> bool:
        return self.is_scratch(base) or base in self.spares

    def text(self) -> str:
        return "\n".join(self._lines)

    @contextmanager
    def at_entry(self) -> Iterator[None]:
        """Code written here moves to the function's start, so its values are visible everywhere."""
        first = len(self._lines)
        yield
        self._lines[0] = "\n".join([self._lines[0], *self._lines[first:]])
        del self._lines[first:]

    @contextmanager
    def apart(self) -> Iterator[tuple[list[str], list[int]]]:
        """Writes another function's body. Yields lists that get its lines and its scratch size."""
        outer = self._lines, self.block, self.target, self.team, self.scratch_bytes
        self._lines, self.target, self.team, self.scratch_bytes = [""], None, "", 0
        scratch: list[int] = []
        try:
            with self.scope():
                self.jump("body")
                self.start_block("body")
                yield self._lines, scratch
            scratch.append(self.scratch_bytes)
        finally:
            self._lines, self.block, self.target, self.team, self.scratch_bytes = outer

    # Guards

    def begin_step(self, leave: Callable[[], None]) -> None:
        """Until `end_step`, a guard that fails undoes all that was written, and runs `leave`."""
        self._ways_out = [(self.labels("leave")[0], leave, self.mark())]
        self.restart_step()

    def restart_step(self) -> None:
        del self._ways_out[1:]
        self.spares = []
        self._temporaries, self.true_positions, self.meters, self._deepest_taken = {}, {}, [], 0

    def on_failure(self, undo: Callable[[], None]) -> None:
        self._ways_out.append((self.labels("undo")[0], undo, self.mark()))

    @property
    def has_guards(self) -> bool:
        return bool(self._deepest_taken)

    @property
    def writes(self) -> int:
        """The number of calls of `on_failure` in this step."""
        return len(self._ways_out) - 1

    @property
    def guarded_writes(self) -> int:
        """How many of the `writes` are followed by a guard."""
        return max(0, self._deepest_taken - 1)

    def guard(self, condition: str, only_if: str = TRUE) -> None:
        if only_if != TRUE:
            condition = self.select("i1", only_if, condition, TRUE)
        if condition != TRUE:
            self._deepest_taken = len(self._ways_out)
            (passed,) = self.labels("ok")
            self.likely_branch(condition, passed, self._ways_out[-1][0])
            self.start_block(passed)

    def require_below(self, index: Index, limit: Index) -> None:
        """Guards that `0 <= index < limit`. The limit must not be negative."""
        if self.is_at_most(0, index) and self.is_at_most(index, limit, 1):
            return
        if self.is_at_most(index, -1) or self.is_at_most(limit, index):
            raise UnsupportedError
        self.guard(self.value(f"icmp ult i64 {index}, {limit}"))
        self.assume_at_most(0, index)
        self.assume_at_most(index, limit, 1)

    def end_step(self) -> None:
        if not self._deepest_taken:
            return
        (after,), now, meters = self.labels("after"), self.mark(), [*self.meters]
        self.jump(after)
        for depth in reversed(range(self._deepest_taken)):
            label, write, then = self._ways_out[depth]
            self._know(then)
            self.start_block(label)
            write()
            if depth:
                self.jump(self._ways_out[depth - 1][0])
        self._know(now)
        self.meters = meters
        self.start_block(after)

    def likely_branch(self, condition: str, yes: str, no: str) -> None:
        self.do(f"br i1 {condition}, label %{yes}, label %{no}, {_LIKELY}")

    # Going back

    def mark(self) -> Mark:
        work = self.work, self.metered_work
        known, counts = self.known.copy(), (len(self.functions), len(self.touches))
        return Mark(len(self._lines), self.block, known, work, *counts, self.places)

    def rewind(self, mark: Mark) -> None:
        self._know(mark)
        self.block = mark.block
        del (
            self._lines[mark.lines :],
            self.functions[mark.functions :],
            self.touches[mark.touches :],
        )

    def _know(self, mark: Mark) -> None:
        self.known, self.places = mark.known.copy(), mark.places
        self.work, self.metered_work = mark.work

    def open_phi(self, kind: str, first: str, source: str) -> tuple[str, Callable[[str], None]]:
        """A phi's register, and a function that adds a value from the block then being written."""
        line = len(self._lines)

        def close(value: str) -> None:
            self._lines[line] += f", [{value}, %{self.block}]"

        return self.value(f"phi {kind} [{first}, %{source}]"), close


def in_whole_lines(size: int) -> int:
    return -(-size // CACHE_LINE_BYTES) * CACHE_LINE_BYTES
