"""Makes room in this process, by moving live matrices, arrays and frames to disk."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from math import inf
from typing import Any

from foretell.ops.claims import NOTABLE_BYTES, NoRoomError
from foretell.ops.operator import Kernel
from foretell.ops.values import (
    ListValue,
    Matrix,
    Value,
    describe,
    holds_elements,
    is_array,
    is_blocked,
    is_dense,
)
from foretell.runtime.allocations import over_budget
from foretell.runtime.backend import Resources
from foretell.runtime.parfor_plan import held_output
from foretell.runtime.resources import resident_bytes

_SIZED_BY_DATA = "its size depends on the data"

Frames = Sequence[dict[Any, Value]]
"""The variables of each function that is running, outermost first, and then a block's registers."""

Ready = Callable[[Frames, Sequence[str]], Kernel | None]
"""Takes the frames, and the keys of an instruction's operands in the last of them. It gives the
kernel to call in place of the usual one, if any."""

_outer: ContextVar[tuple[Frames, Sequence[Value]]] = ContextVar("outer", default=((), ()))
"""The frames of the blocks whose instructions wait for the running program, and the operands of
those instructions."""


def running_program(frames: Frames, kernel: Kernel, *operands: Value) -> Value:
    """Calls a kernel that runs a program, which may then spill the values of this block too."""
    earlier, in_use = _outer.get()
    # The frames of calling functions are in each program's own.
    token = _outer.set(((*earlier, *frames[-2:]), (*in_use, *operands)))
    try:
        return kernel(*operands)
    finally:
        _outer.reset(token)


class Memory:
    def __init__(
        self,
        resources: Resources,
        to_disk: Callable[[Matrix], Value],
        release_recycled: Callable[[], None],
    ) -> None:
        self._resources = resources
        self._to_disk = to_disk
        self._release_recycled = release_recycled
        self.given: set[int] = set()
        """The ids of the run's inputs, which the caller holds on to."""
        self.release: Callable[[float], None] | None = None
        """Frees this many bytes of values that are only cached."""
        self.others_bytes = 0.0
        """What the process held before the run, and the budget does not count."""
        self._unchecked_bytes = 0.0

    def grant(self, size: float) -> None:
        """Checks a kernel's claim. Small claims are added up, so that few of them cost a check."""
        self._unchecked_bytes += size
        if self._unchecked_bytes < NOTABLE_BYTES:
            return
        self._unchecked_bytes, budget = 0.0, self._resources.budget
        needed = size + NOTABLE_BYTES  # for those until the next look
        if self.held() + needed <= budget or self.release_for(needed):
            return
        self._return_free_memory()
        if (held := self.held()) + needed > budget:
            error = NoRoomError(over_budget(size, held, budget, _SIZED_BY_DATA, at_least=True))
            error.resident_bytes = held + needed
            raise error

    def held(self) -> float:
        return resident_bytes() - self.others_bytes

    def made_room(self, needed: float, frames: Frames, spared: Sequence[Value]) -> bool:
        """Whether there is room after spilling. Spills nothing if that cannot suffice."""
        if self.release_for(needed):
            return True
        self._return_free_memory()
        spillable = sum(describe(x).bytes for x in self._spillable(frames, spared))
        return self._shortfall(needed) <= spillable and self.spill(needed, frames, spared)

    def spilled_to_reach(self, resident: float, frames: Frames, spared: Sequence[Value]) -> bool:
        """Whether spilling made room for a kernel that needed `resident` bytes with its claim."""
        count = len(self._spillable(frames, spared))
        self._return_free_memory()
        has_room = bool(count) and self.made_room(resident - self.held(), frames, spared)
        return has_room and len(self._spillable(frames, spared)) < count

    def release_for(self, needed: float) -> bool:
        """Frees cached values, and returns whether there is room. Those in use free nothing."""
        for factor in (1, 4, inf):
            if (shortfall := self._shortfall(needed)) <= 0 or self.release is None:
                return shortfall <= 0
            self.release(shortfall * factor)
            self._return_free_memory()
        return self._shortfall(needed) <= 0

    def spill(self, needed: float, frames: Frames, spared: Sequence[Value]) -> bool:
        self.release_for(needed)
        waiting = self._spillable(frames, spared)
        while waiting and self._shortfall(needed) > 0:
            replace_everywhere((*_outer.get()[0], *frames), waiting[-1], self._to_disk(waiting[-1]))
            waiting.pop()
            self._return_free_memory()
        return self._shortfall(needed) <= 0

    def _return_free_memory(self) -> None:
        """glibc and Arrow keep what was freed, which would count as resident."""
        import ctypes

        self._release_recycled()
        with suppress(OSError, AttributeError, TypeError):
            ctypes.CDLL(None).malloc_trim(0)
        if arrow := sys.modules.get("pyarrow"):
            arrow.default_memory_pool().release_unused()

    def _shortfall(self, needed: float) -> float:
        return self.held() + needed + self._resources.reserve() - self._resources.budget

    def _spillable(self, frames: Frames, spared: Sequence[Value]) -> list[Matrix]:
        """The values that can be spilled, largest last. In a parfor, values are shared and stay."""
        if held_output.get() is not None:
            return []
        outer, in_use = _outer.get()
        frames, spared = (*outer, *frames), (*in_use, *spared)
        pinned = self.given | {id(owner(x)) for value in spared for x in matrices_in(value)}
        found = {
            id(x): x for frame in frames for value in frame.values() for x in matrices_in(value)
        }
        large = [x for x in found.values() if describe(x).bytes >= NOTABLE_BYTES]
        free = [x for x in large if id(owner(x)) not in pinned and not _is_broadcast(x)]
        # A deferred result lets go of its operands once it is computed.
        waiting = {id(x): x for frame in frames for x in frame.values() if _is_deferred(x)}
        for blocks in (x for x in waiting.values() if not any(x is y for y in spared)):
            own = (x for x in blocks.holds if id(owner(x)) not in pinned)
            free += [blocks] * any(describe(x).bytes >= NOTABLE_BYTES for x in own)
        return sorted(free, key=lambda x: describe(x).bytes)


def owner(matrix: Matrix) -> Any:
    elements = matrix.array if is_array(matrix) else matrix
    return elements.base if is_dense(elements) and elements.base is not None else elements


def _is_deferred(value: Value) -> bool:
    return is_blocked(value) and not value.store.is_remote and bool(value.holds)


def _is_broadcast(value: Value) -> bool:
    """Whether an array takes less memory than it would take on disk."""
    return is_array(value) and getattr(owner(value), "nbytes", 0) < value.nbytes


def matrices_in(value: Value) -> Iterator[Matrix]:
    if type(value) is ListValue:
        for item in value.items:
            yield from matrices_in(item)
    elif value is not None and holds_elements(value):
        yield value


def replace_everywhere(frames: Frames, old: Value, new: Value) -> None:
    for frame in frames:
        frame.update({name: _replaced(value, old, new) for name, value in frame.items()})


def _replaced(value: Value, old: Value, new: Value) -> Value:
    """Not a closure: one that calls itself would keep `old` until the next garbage collection."""
    if type(value) is not ListValue:
        return new if value is old else value
    items = tuple([_replaced(x, old, new) for x in value.items])
    is_same = all(a is b for a, b in zip(items, value.items, strict=True))
    return value if is_same else ListValue(items, value.names)
