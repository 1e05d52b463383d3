"""One block of rows of the driver (the CSR matrix that a kernel loops over), in generated code."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from foretell.backends.cpu.assembly import DOUBLE, Assembly, Index
from foretell.backends.cpu.lanes import Lanes, Mask, bits_of

_Result = TypeVar("_Result", Lanes, None)


class Pattern(NamedTuple):
    """The driver's index arrays, from some row and entry on."""

    code: Assembly
    index_type: str
    row_starts: str
    columns: str

    def start_of(self, row: Index) -> str:
        return self._load(self.row_starts, row)

    def column_of(self, entry: Index) -> str:
        return self._load(self.columns, entry)

    def prefetch_column(self, entry: Index) -> None:
        self.code.prefetch(self._address(self.columns, entry))

    def moved(self, rows: Index, entries: Index) -> Pattern:
        return self._replace(
            row_starts=self._address(self.row_starts, rows),
            columns=self._address(self.columns, entries),
        )

    def _address(self, array: str, position: Index) -> str:
        return self.code.value(f"getelementptr {self.index_type}, ptr {array}, i64 {position}")

    def _load(self, array: str, position: Index) -> str:
        index = self.code.value(f"load {self.index_type}, ptr {self._address(array, position)}")
        return index if self.index_type == "i64" else self.code.value(f"zext i32 {index} to i64")


class Row(NamedTuple):
    number: str
    start: str
    stop: str


class Block(NamedTuple):
    """Rows and entries count from the start of the block."""

    pattern: Pattern
    rows: Index
    entries: Index
    first_entry: str
    """Counted from the start of the matrix."""
    last_entry: Index
    """The whole matrix's last entry, which is as far as prefetching may look ahead."""
    zeros: str
    """A pointer to a tile of zeros."""
    pointers: Mapping[int, str]
    """For each step that lives in memory, its first element in this block."""

    @contextmanager
    def each_row(self) -> Iterator[Row]:
        code = self.pattern.code
        with code.loop("rows", 0, self.rows, 1) as row:
            starts = [self.pattern.start_of(at) for at in (row, code.add(row, 1))]
            yield Row(row, *[difference(code, start, self.first_entry) for start in starts])


def difference(code: Assembly, a: Index, b: Index) -> str:
    return code.value(f"sub nsw i64 {a}, {b}")


def lanes_below(code: Assembly, count: int, limit: Index) -> Mask:
    """Masks the lanes below `limit`, as doubles: some CPUs cannot compare vectors of int64."""
    number = code.value(f"sitofp i64 {limit} to {DOUBLE}")
    single = Lanes(
        code, 1, code.value(f"insertelement <1 x {DOUBLE}> poison, {DOUBLE} {number}, i32 0")
    )
    numbers = ", ".join(f"{DOUBLE} 0x{bits_of(lane):016X}" for lane in range(count))
    mask: Mask = Lanes(code, count, f"<{numbers}>") < single.shuffled([0] * count)
    return mask


def either(
    code: Assembly, condition: str, usual: Callable[[], _Result], rare: Callable[[], _Result]
) -> _Result:
    """Writes a branch between two pieces of code, and returns their value if they have one."""
    *labels, end = code.labels("usual", "rare", "joined")
    code.branch(condition, *labels)
    arrivals = []
    for label, write in zip(labels, (usual, rare), strict=True):
        code.start_block(label)
        value = write()
        if value is not None:
            arrivals.append(f"[{value.register}, %{code.block}]")
        code.jump(end)
    code.start_block(end)
    return value if value is None else value.derive(f"phi {value.type} {', '.join(arrivals)}")
