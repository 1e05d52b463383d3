"""The parts of a kernel while it is written, and the steps on values that lanes hold in slots."""

from __future__ import annotations

from foretell.backends.cuda.cell_math import Statements, literal
from foretell.backends.cuda.tiling import WARP, Tiling

Slots = list[str]
"""A value's cells in one lane, as C expressions. Those past its width hold anything."""

_ALWAYS = "true"


class RowCode:
    def __init__(self, tiling: Tiling) -> None:
        self.tiling = tiling
        self.before: list[str] = []
        self.buffers: list[str] = []
        self.loads: list[str] = []
        self.body = Statements()
        self.after: list[str] = []

    def define(self, expression: str) -> str:
        return self.body.define(expression).name

    def column(self, slot: int, width: int) -> str:
        return "0" if width == 1 else f"(column + {slot * self.tiling.lanes})"

    def holds(self, slot: int, width: int) -> str:
        """The condition that a slot has a cell."""
        lanes, tiles, _ = self.tiling
        is_full = width == 1 or (tiles == 1 and (slot + 1) * lanes <= width)
        return _ALWAYS if is_full else f"{self.column(slot, width)} < {width}"

    def owns(self, slot: int, width: int) -> str:
        """The condition that this lane is the one to write it."""
        return "column == 0" if width == 1 else self.holds(slot, width)

    def padded(self, slots: Slots, width: int, filler: float) -> Slots:
        tests = [self.holds(slot, width) for slot in range(len(slots))]
        return [
            cell if test == _ALWAYS else self.define(f"{test} ? {cell} : {literal(filler)}")
            for cell, test in zip(slots, tests, strict=True)
        ]

    def loaded(self, pointer: str, start: str, width: int) -> Slots:
        names = [f"{pointer}_{slot}" for slot in range(self.tiling.slots(width))]
        for slot, name in enumerate(names):
            self.buffers.append(f"double {name}[{self.tiling.rows_at_once}];")
            self.loads.append(f"{name}[u] = {self._read(pointer, start, slot, width)};")
        return [f"{name}[u]" for name in names]

    def shared_row(self, pointer: str, width: int) -> Slots:
        names = [f"{pointer}_{slot}" for slot in range(self.tiling.slots(width))]
        for slot, name in enumerate(names):
            self.before.append(f"const double {name} = {self._read(pointer, '0', slot, width)};")
        return names

    def _read(self, pointer: str, start: str, slot: int, width: int) -> str:
        cell, test = f"{pointer}[{start} + {self.column(slot, width)}]", self.holds(slot, width)
        return cell if test == _ALWAYS else f"{test} ? {cell} : 0.0"

    def across(self, fold: str, value: str, width: int) -> str:
        """Joins the lanes' values, and gives each lane the result."""
        return value if width == 1 else self.define(f"across<{fold}, {self.tiling.lanes}>({value})")

    def everywhere(self, slots: Slots, width: int) -> list[str]:
        """Each column of a value, in every lane."""
        lanes = self.tiling.lanes
        if 1 in (width, lanes):
            return slots
        return [
            self.define(f"__shfl_sync(0xffffffff, {slots[at // lanes]}, {at % lanes}, {lanes})")
            for at in range(width)
        ]

    def accumulator(self, start: float, update: str) -> str:
        """`update` has {} for its value so far."""
        name = f"total{len(self.before)}"
        self.before.append(f"double {name} = {literal(start)};")
        self.body.lines.append(f"if (live) {name} = {update.format(name)};")
        return name

    def give(self, accumulator: str, fold: str, cell: str, condition: str) -> None:
        """Writes an accumulator, joined over the groups of its warp, as a part of a total."""
        self.after += [
            f"{accumulator} = in_warp<{fold}, {self.tiling.lanes}, {WARP}>({accumulator});",
            f"if (leads && {condition}) parts[({cell}) * count] = {accumulator};",
        ]
