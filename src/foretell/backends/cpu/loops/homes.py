"""Where the variables keep their arrays."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

from foretell.backends.cpu.loops.arrays import Array, Shape, given, in_memory_at, packed, pinned
from foretell.backends.cpu.loops.bindings import Binding, Bindings, Home
from foretell.backends.cpu.loops.code import Extent, LoopCode, UnsupportedError, in_whole_lines
from foretell.backends.cpu.loops.overlap import conflicting_loads, overlapping_loads
from foretell.backends.cpu.loops.sweeps import copied, numbers_of, store
from foretell.backends.cpu.loops.updates import without_conflicts
from foretell.backends.cpu.nests import memory
from foretell.backends.cpu.nests.vectors import PART_OF, Vector, from_parts

_SPARE = "<spare>"
_FEWEST_SPARE_BYTES = 2**16


class Homes:
    """Each home has one buffer at a time. Two of the same kind may swap buffers, which is how an
    array passes from one variable to another."""

    def __init__(self, code: LoopCode) -> None:
        self._code = code
        self._shapes: dict[Home, Shape] = {}
        self._first_places: dict[Home, str] = {}
        self._fixed: set[Home] = set()

    def provide(self, home: Home, base: str, shape: Shape, *, may_move: bool) -> None:
        """Gives a home a buffer from the caller."""
        self._shapes[home], self._first_places[home] = shape, base
        self._fixed.update([] if may_move else [home])
        self._code.room = max(self._code.room, home.bytes)

    def place(self, home: Home, places: Mapping[Home, str]) -> str:
        """The register that points to a home's buffer. `places` has those that have moved."""
        if (own := home.memory) not in self._first_places:
            if home.open_axes and home.bytes > self._code.room:
                raise UnsupportedError
            self._shapes[own] = tuple(map(Extent.of, home.shape))
            self._first_places[own] = f"%home{len(self._first_places)}"
        if home.open_axes:
            self._shapes[own] = tuple(map(self._code.pinned, self._shapes[own]))
        return places.get(own) or self._first_places[own]

    def lay_out(self) -> int:
        """Allocates the homes that the code uses, and returns their total bytes."""
        code, size = self._code, 0
        mentioned = {*re.findall(r"%home\d+", code.text())}
        with code.at_entry():
            for home, base in self._first_places.items():
                if base in mentioned:
                    code.do(f"{base} = getelementptr i8, ptr %homes, i64 {size}")
                    size += in_whole_lines(max(1, home.bytes))
        return size

    def spare(self, value: Array) -> Array | None:
        """A copy in a buffer that a variable can take over. None if small enough to copy twice."""
        value = pinned(self._code, value)
        if (copy := self.spare_like(value)) is not None:
            store(self._code, copy, value)
        return copy

    def spare_like(self, value: Array) -> Array | None:
        home = Home(_SPARE, tuple([x.most for x in value.shape]), value.dtype, value.is_matrix)
        if not all(x.is_fixed for x in value.shape) or home.bytes < _FEWEST_SPARE_BYTES:
            return None
        spare = self._memory(home._replace(name=f"{_SPARE}{len(self._code.spares)}"))
        self._code.spares.append(spare.access.base)
        return spare

    def loaded(self, home: Home, pointer: str) -> Binding:
        """Loads a 0-d array into registers."""
        numbers = memory.load(memory.Iteration(self._code), home.dtype, pointer)
        return Binding(home, held=tuple([x.register for x in numbers.parts]))

    def read(self, home: Home, held: tuple[str, ...]) -> Array:
        if not home.shape:
            part = PART_OF.get(home.dtype, home.dtype)
            return given(from_parts([Vector(self._code, part, 1, x) for x in held]))
        array, lengths = self._memory(home), dict(zip(home.open_axes, held, strict=True))
        for axis, length in lengths.items():
            self._code.between(length, 0, home.shape[axis])
        shape = [x._replace(size=lengths.get(at, x.size)) for at, x in enumerate(array.shape)]
        return array._replace(shape=tuple(shape))

    def leave(self, home: Home, held: tuple[str, ...]) -> None:
        """Stores a 0-d array from its registers into its home."""
        store(self._code, self._memory(home), self.read(home, held))

    def _memory(self, home: Home) -> Array:
        code = self._code
        base, shape = self.place(home, code.places), self._shapes[home.memory]
        if home.strides:
            return in_memory_at(base, home.dtype, shape, home.strides)
        array = packed(code, base, home.dtype, shape)._replace(is_matrix=home.is_matrix)
        return pinned(code, array, ())

    def set_together(self, stored: Mapping[str, Array], staying: Collection[Home]) -> Bindings:
        """Assigns all these variables at once. `staying` are the homes of unchanged variables."""
        code, bindings = self._code, Bindings()
        values: dict[Home, Array] = {}
        for name, value in stored.items():
            if not value.shape:
                held = tuple([x.register for x in numbers_of(code, value).parts])
                bindings[name] = Binding(Home(name, (), value.dtype, False), held=held)
                continue
            lengths = {at: x.size for at, x in enumerate(value.shape) if not (x.is_fixed or x.pin)}
            most, held = tuple([x.most for x in value.shape]), tuple(map(str, lengths.values()))
            home = Home(name, most, value.dtype, value.is_matrix, tuple(lengths))
            bindings[name], values[home] = Binding(home, held=held), value
            if (
                value.is_formula
                and home.memory not in self._fixed
                and self._has_conflict(home, value)
            ):
                values[home] = self.spare(value) or value
        kept = {home for home, value in values.items() if self._is_all_of(home, value)}
        for home, value in values.items():
            source = None if home in kept else self._source(home.memory, value)
            if source and source not in {x.memory for x in (*kept, *staying)}:
                self._exchange(home.memory, source)
                kept.add(home)
        pending = [
            (pinned(code, self.read(home, bindings[home.name].held)), pinned(code, value))
            for home, value in values.items()
            if home not in kept
        ]
        for target, value in _in_safe_order(code, pending):  # whose guards come before any write
            store(code, target, value)
        return bindings

    def _has_conflict(self, home: Home, value: Array) -> bool:
        """Whether the value reads other elements of its own target, other than by broadcasting."""
        code = self._code
        loads = conflicting_loads(code, pinned(code, self._memory(home)), pinned(code, value))
        return any(x.access and 0 not in x.access.strides for x in loads)

    def _is_all_of(self, home: Home, value: Array) -> bool:
        if not value.is_in_memory or value.access.base != self.place(home, self._code.places):
            return False
        return pinned(self._code, value, ()).access == self._memory(home).access

    def _source(self, home: Home, value: Array) -> Home | None:
        """Another home whose buffer `home` could take, because the value is all of it."""
        for other in [*self._first_places]:
            if other[1:] == home[1:] and other.name != home.name and self._is_all_of(other, value):
                return other if self._fixed.isdisjoint((home, other)) else None
        return None

    def _exchange(self, *pair: Home) -> None:
        code = self._code
        places = [self.place(home, code.places) for home in pair]
        for home in pair:
            pinned(code, self._memory(home))
        code.places = code.places | dict(zip(pair, places[::-1], strict=True))


def _in_safe_order(code: LoopCode, pending: list[tuple[Array, Array]]) -> list[tuple[Array, Array]]:
    """Orders targets with their values, so that none is written while another value reads it."""

    def is_free(at: int) -> bool:
        others = pending[:at] + pending[at + 1 :]
        return not any(overlapping_loads(code, pending[at][0], value) for _, value in others)

    ordered = []
    while pending:
        free = next(filter(is_free, range(len(pending))), None)
        target, value = pending.pop(free or 0)
        if free is None:
            pending.append((target, copied(code, value)))
        else:
            ordered.append((target, without_conflicts(code, target, value)))
    return ordered
