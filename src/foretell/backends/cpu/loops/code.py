"""The function being written: its guards, its scratch memory and the lengths of axes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from foretell.backends.cpu.assembly import Assembly, Index

if TYPE_CHECKING:
    from foretell.backends.cpu.nests.writer import Target

TRUE, FALSE = "true", "false"
_LIKELY = '!prof !{!"branch_weights", i32 100000, i32 1}'
LINE_BYTES = 64


class UnsupportedError(Exception):
    """Native code cannot do this, or it is certain to fail."""


class Extent(NamedTuple):
    """The length of an axis."""

    size: Index
    most: int
    pin: tuple[str, int] | None = None
    """For a variable's extent that is read at entry: its name and axis. `most` is then the value
    that it had when the loop was compiled, which holds only once `LoopCode.pinned` says so."""

    @staticmethod
    def of(size: int) -> Extent:
        return Extent(size, size)

    @property
    def is_fixed(self) -> bool:
        return isinstance(self.size, int)


ONE = Extent.of(1)


class LoopCode(Assembly):
    def __init__(self, width: int, may_guess: bool) -> None:
        super().__init__()
        self.width = width
        """The doubles in a vector register."""
        self.may_guess = may_guess
        """Whether a slice's size may be taken from samples."""
        self.work = 0.0
        """A rough count of the nanoseconds that the code so far takes, if each part runs once."""
        self.pins: set[tuple[str, int]] = set()
        self.extents: dict[str, Extent] = {}
        """By their registers, those that have been taken as scalars."""
        self.target: Target | None = None
        """Once it has a nest."""
        self.scratch_bytes = 0
        self._temporary_bytes = 0
        self._savings: list[tuple[int, int, str]] = []
        self._ways_out: list[tuple[str, Callable[[], None]]] = []
        self._deepest_taken = 0
        self._offsets = count(1)

    # Arithmetic that folds constants

    def subtract(self, a: Index, b: Index) -> Index:
        """It may wrap around, and then fails the check that follows."""
        if isinstance(a, int) and isinstance(b, int):
            return a - b
        return a if b == 0 else self.value(f"sub i64 {a}, {b}")

    def quotient(self, a: Index, divisor: int) -> Index:
        """Of numbers that are not negative."""
        if isinstance(a, int):
            return a // divisor
        return a if divisor == 1 else self.value(f"udiv i64 {a}, {divisor}")

    def minimum(self, a: Index, b: Index) -> Index:
        return min(a, b) if isinstance(a, int) and isinstance(b, int) else super().minimum(a, b)

    def maximum(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return max(a, b)
        return self.call("i64", "llvm.smax.i64", ("i64", a), ("i64", b))

    def next_index(self, index: str, step: int) -> str:
        """Frozen, so that LLVM skips strength reduction: a third of its time, for no gain here."""
        return self.value(f"freeze i64 {self.add(index, step)}")

    def both(self, a: str, b: str) -> str:
        return b if a == TRUE else a if b == TRUE else self.value(f"and i1 {a}, {b}")

    def select(self, kind: str, test: str, yes: Index, no: Index) -> str:
        return self.value(f"select i1 {test}, {kind} {yes}, {kind} {no}")

    def fresh_offset(self) -> int:
        """Sets the samples of a number that varies apart from those of all others."""
        return next(self._offsets)

    # Extents

    def pinned(self, extent: Extent) -> Extent:
        if extent.pin is None:
            return extent
        self.pins.add(extent.pin)
        return Extent.of(extent.most)

    def agreed(self, a: Extent, b: Extent) -> Extent:
        """The better known of two extents that must be equal."""
        if a.size != b.size:
            if a.is_fixed and b.is_fixed:
                raise UnsupportedError
            self.guard(self.value(f"icmp eq i64 {a.size}, {b.size}"))
        return min(a, b, key=lambda extent: (not extent.is_fixed, extent.most))

    # Memory

    def temporary(self, size: int) -> str:
        """Bytes of scratch that last until the block ends."""
        offset = self._temporary_bytes
        self._temporary_bytes += in_whole_lines(size)
        self.scratch_bytes = max(self.scratch_bytes, self._temporary_bytes)
        return self.value(f"getelementptr i8, ptr %scratch, i64 {offset}")

    @contextmanager
    def at_entry(self) -> Iterator[None]:
        """What is written here runs at the start of the function, and so is known everywhere."""
        first = len(self._lines)
        yield
        self._lines[0] = "\n".join([self._lines[0], *self._lines[first:]])
        del self._lines[first:]

    # Guards

    def begin_step(self, leave: Callable[[], None]) -> None:
        """Until `end_step`, a guard that fails undoes all that was written, and runs `leave`."""
        self._temporary_bytes = self._deepest_taken = 0
        self._savings = []
        self._ways_out = [(self.labels("leave")[0], leave)]

    @contextmanager
    def saving(self) -> Iterator[None]:
        """What is written here serves the next `on_failure`, and is skipped if no guard follows."""
        save, saved = self.labels("save", "saved")
        self._savings.append((len(self._ways_out), len(self._lines), saved))
        self.jump(save)
        self.start_block(save)
        yield
        self.jump(saved)
        self.start_block(saved)

    def on_failure(self, undo: Callable[[], None]) -> None:
        self._ways_out.append((self.labels("undo")[0], undo))

    def guard(self, condition: str, only_if: str = TRUE) -> None:
        if only_if != TRUE:
            condition = self.select("i1", only_if, condition, TRUE)
        if condition != TRUE:
            self._deepest_taken = len(self._ways_out)
            (passed,) = self.labels("ok")
            self.likely_branch(condition, passed, self._ways_out[-1][0])
            self.start_block(passed)

    def end_step(self) -> None:
        for depth, line, saved in self._savings:
            if depth >= self._deepest_taken:
                self._lines[line] = f"  br label %{saved}"
        if not self._deepest_taken:
            return
        (after,) = self.labels("after")
        self.jump(after)
        for depth in reversed(range(self._deepest_taken)):
            label, write = self._ways_out[depth]
            self.start_block(label)
            write()
            if depth:
                self.jump(self._ways_out[depth - 1][0])
        self.start_block(after)

    def likely_branch(self, condition: str, yes: str, no: str) -> None:
        self.do(f"br i1 {condition}, label %{yes}, label %{no}, {_LIKELY}")

    # Going back

    def mark(self) -> tuple[int, str]:
        return len(self._lines), self.block

    def rewind(self, mark: tuple[int, str]) -> None:
        lines, self.block = mark
        del self._lines[lines:]

    def open_phi(self, kind: str, first: str, source: str) -> tuple[str, Callable[[str], None]]:
        """Its register, and a function that adds the value from the block then being written."""
        line = len(self._lines)

        def close(value: str) -> None:
            self._lines[line] += f", [{value}, %{self.block}]"

        return self.value(f"phi {kind} [{first}, %{source}]"), close


def in_whole_lines(size: int) -> int:
    return -(-size // LINE_BYTES) * LINE_BYTES
