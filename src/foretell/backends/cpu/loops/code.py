"""The function being written: its guards, its scratch memory and its counted loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

from foretell.backends.cpu.assembly import Assembly, Index, Variable

TRUE, FALSE = "true", "false"
_LIKELY = '!prof !{!"branch_weights", i32 100000, i32 1}'
_CELLS_IN_A_LINE = 8


class UnsupportedError(Exception):
    """Native code cannot do this, or it is certain to fail."""


class Extent(NamedTuple):
    """A number of rows or columns."""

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
        self.scratch_cells = 0
        self._temporary_cells = 0
        self._ways_out: list[tuple[str, Callable[[], None]]] = []
        self._deepest_taken = 0
        self._offsets = count(1)

    # Arithmetic that folds constants

    def multiply(self, a: Index, factor: Index) -> Index:
        return 0 if factor == 0 else super().multiply(a, factor)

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

    def in_steps(
        self,
        extent: Extent,
        step: int,
        body: Callable[[Index, int], None],
        carried: Sequence[Variable] = (),
    ) -> None:
        """Cover an extent. `body` takes a position and a count, which is less at the end."""
        size = extent.size
        if isinstance(size, int):
            whole = size - size % step
            if whole > step:
                self._repeat(whole, step, body, carried)
            elif whole:
                body(0, step)
            if whole < size:
                body(whole, size - whole)
            return
        with self.loop("steps", 0, size, step, carried) as position:
            body(position, step)
        if step > 1:
            with self.loop("rest", position, size, 1, carried) as position:
                body(position, 1)

    def _repeat(
        self, stop: int, step: int, body: Callable[[Index, int], None], carried: Sequence[Variable]
    ) -> None:
        """A loop that is certain to run is tested at its end, which takes LLVM less time."""
        before, (head, end) = self.block, self.labels("steps", "steps.end")
        self.jump(head)
        self.start_block(head)
        index, closers = Variable("i64", "0"), []
        for variable in (index, *carried):
            variable.register, close = self.open_phi(variable.type, variable.register, before)
            closers.append((close, variable))
        body(index.register, step)
        index.register = self.next_index(index.register, step)
        for close, variable in closers:
            close(variable.register)
        self.branch(self.value(f"icmp ne i64 {index.register}, {stop}"), head, end)
        self.start_block(end)

    # Memory

    def temporary(self, cells: int) -> str:
        """Scratch that lasts until the block ends."""
        offset = self._temporary_cells
        self._temporary_cells += in_whole_lines(cells)
        self.scratch_cells = max(self.scratch_cells, self._temporary_cells)
        return self.value(f"getelementptr double, ptr %scratch, i64 {offset}")

    def at_entry(self, instruction: str) -> str:
        """A value that is computed at the start of the function, and so is known everywhere."""
        register = f"%e{next(self._numbers)}"
        self._lines[0] += f"\n  {register} = {instruction}"
        return register

    # Guards

    def begin_step(self, leave: Callable[[], None]) -> None:
        """Until `end_step`, a guard that fails undoes all that was written, and runs `leave`."""
        self._temporary_cells = self._deepest_taken = 0
        self._ways_out = [(self.labels("leave")[0], leave)]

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


def in_whole_lines(cells: int) -> int:
    return -(-cells // _CELLS_IN_A_LINE) * _CELLS_IN_A_LINE
