"""Where the variables keep their arrays."""

from __future__ import annotations

import math
from collections.abc import Mapping

from foretell.backends.cpu.loops.arrays import (
    Array,
    can_overwrite,
    given,
    in_memory_at,
    packed,
    pinned,
    reads,
)
from foretell.backends.cpu.loops.bindings import Binding, Bindings, Home
from foretell.backends.cpu.loops.code import Extent, LoopCode, UnsupportedError, in_whole_lines
from foretell.backends.cpu.loops.sweeps import copied, numbers_of, store
from foretell.backends.cpu.nests import memory
from foretell.backends.cpu.nests.vectors import PART_OF, Vector, from_parts
from foretell.ir.info import DTYPE_BYTES
from foretell.runtime.native_loops import MOST_CELLS


class Homes:
    def __init__(self, code: LoopCode) -> None:
        self._code = code
        self._arrays: dict[Home, Array] = {}
        self.offsets: dict[Home, int] = {}
        """From `%homes`, of all that were not provided."""
        self.bytes = 0

    def provide(self, home: Home, base: str, shape: tuple[Extent, ...]) -> None:
        """With memory from outside."""
        if home.strides:
            array = in_memory_at(base, home.dtype, shape, home.strides)
        else:
            array = packed(self._code, base, home.dtype, shape)
        self._arrays[home] = array._replace(is_matrix=home.is_matrix)

    def loaded(self, home: Home, pointer: str) -> Binding:
        """For one with no dimensions."""
        numbers = memory.load(memory.Trip(self._code), home.dtype, pointer)
        return Binding(home, held=tuple([x.register for x in numbers.parts]))

    def read(self, home: Home, held: tuple[str, ...]) -> Array:
        if not home.shape:
            part = PART_OF.get(home.dtype, home.dtype)
            return given(from_parts([Vector(self._code, part, 1, x) for x in held]))
        array, lengths = self._memory(home), dict(zip(home.open_axes, held, strict=True))
        shape = [x._replace(size=lengths.get(at, x.size)) for at, x in enumerate(array.shape)]
        return array._replace(shape=tuple(shape))

    def leave(self, home: Home, held: tuple[str, ...]) -> None:
        """Puts one with no dimensions into its memory."""
        store(self._code, self._memory(home), self.read(home, held))

    def _memory(self, home: Home) -> Array:
        if home not in self._arrays:
            if math.prod(home.shape) > MOST_CELLS:
                raise UnsupportedError
            self.offsets[home] = self.bytes
            with self._code.at_entry():
                base = self._code.value(f"getelementptr i8, ptr %homes, i64 {self.bytes}")
            self.provide(home, base, tuple(map(Extent.of, home.shape)))
            self.bytes += in_whole_lines(math.prod(home.shape) * DTYPE_BYTES[home.dtype])
        return self._arrays[home]

    def set_together(self, stored: Mapping[str, Array]) -> Bindings:
        """No home is written while another of the values reads it."""
        code, bindings = self._code, Bindings()
        pending: list[tuple[Array, Array]] = []
        for name, value in stored.items():
            if not value.shape:
                held = tuple([x.register for x in numbers_of(code, value).parts])
                bindings[name] = Binding(Home(name, (), value.dtype, False), held=held)
                continue
            lengths = {at: x.size for at, x in enumerate(value.shape) if not (x.is_fixed or x.pin)}
            most, held = tuple([x.most for x in value.shape]), tuple(map(str, lengths.values()))
            home = Home(name, most, value.dtype, value.is_matrix, tuple(lengths))
            bindings[name] = Binding(home, held=held)
            if value.element is not self._memory(home).element:
                pending.append((pinned(code, self.read(home, held)), pinned(code, value)))

        def is_safe(at: int) -> bool:
            target, array = pending[at]
            others = [x for _, x in pending[:at] + pending[at + 1 :]]
            base = target.access.base
            return can_overwrite(target, array) and not any(reads(x, base) for x in others)

        while pending:
            safe = next(filter(is_safe, range(len(pending))), None)
            if safe is None:
                target, array = pending.pop(0)
                pending.append((target, copied(code, array)))
            else:
                store(code, *pending.pop(safe))
        return bindings
