"""Lets a team of threads share one nest of a native function. Each element is computed by one of
them, in the same way, so results do not depend on their number."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from foretell.backends.cpu.assembly import Assembly, Index
from foretell.backends.cpu.loops.code import Extent, LoopCode, UnsupportedError
from foretell.backends.cpu.nests.memory import STAGE_BYTES, advanced
from foretell.backends.cpu.nests.numpy_loops import NumpyLoops
from foretell.backends.cpu.nests.writer import Target
from foretell.runtime.native_loops import LEAST_SHARED_SECONDS

_SLOT_BYTES = 8

Bring = Callable[[str, Index], Any]
"""From the type and the register of a value in the native function, to the same in a part."""
WritePart = Callable[[Target, Bring, Index, Index], None]
"""It also takes the start and the length of the part."""


def target_of(code: LoopCode) -> Target:
    if code.target is None:
        with code.at_entry():
            stage = code.value(f"alloca [{STAGE_BYTES} x i8], align 64")
            loops = NumpyLoops(code, code.value("load ptr, ptr %frame"))
        code.target = Target(code, code.width, stage, loops, code.guard)
    return code.target


def in_parts(
    code: LoopCode, nanoseconds: float, axes: list[Extent], granule: int, write: WritePart
) -> None:
    """So long for each element of the axes. The first is cut, at multiples of the granule."""
    fewest = int(LEAST_SHARED_SECONDS * 1e9 / nanoseconds)
    elements = code.elements(*axes)
    if not code.team or elements.most < fewest or axes[0].most < 2 * granule:
        write(target_of(code), lambda _, register: register, 0, axes[0].size)
        return
    part = _Part(code)
    whole = part.bring("i64", axes[0].size)
    write(part.target, part.bring, *part.range_in(whole, granule))
    name = f"@part{len(code.functions)}"
    code.functions.append(part.text(name))
    is_large = code.value(f"icmp sge i64 {elements.size}, {fewest}")
    team = code.select("ptr", is_large, code.team, "null")
    code.do(f"call void @share(ptr {team}, ptr {name}, ptr {part.packed()})")


class _Part(Assembly):
    """A function that runs one of several parts of a nest."""

    def __init__(self, outer: LoopCode) -> None:
        super().__init__()
        self._outer, self._brought = outer, dict[tuple[str, str], str]()
        self._declarations, self._libm_functions = outer._declarations, outer._libm_functions
        stage = self.value(f"alloca [{STAGE_BYTES} x i8], align 64")
        loops = NumpyLoops(self, self.bring("ptr", outer.value("load ptr, ptr %frame")))
        loops.signatures = target_of(outer).loops.signatures
        self.target = Target(self, outer.width, stage, loops, _refuse)

    def bring(self, kind: str, register: Index) -> Any:
        """It must be called before any loop."""
        if isinstance(register, int) or register[0] != "%":
            return register
        if (kind, register) not in self._brought:
            slot = advanced(self, "%values", len(self._brought) * _SLOT_BYTES)
            self._brought[kind, register] = self.value(f"load {kind}, ptr {slot}")
        return self._brought[kind, register]

    def range_in(self, whole: Index, granule: int) -> tuple[Index, Index]:
        granules = self.value(f"udiv i64 {self.add(whole, granule - 1)}, {granule}")
        shares = [self.multiply(granules, self.add("%part", after)) for after in (0, 1)]
        start, stop = (self.multiply(self.value(f"udiv i64 {x}, %parts"), granule) for x in shares)
        return start, self.value(f"sub i64 {self.minimum(stop, whole)}, {start}")

    def text(self, name: str) -> str:
        heading = f"define internal void {name}(ptr %values, i64 %part, i64 %parts) nounwind {{"
        return "\n".join([heading, *self._lines, "  ret void", "}\n"])

    def packed(self) -> str:
        outer = self._outer
        with outer.at_entry():
            values = outer.value(f"alloca [{len(self._brought)} x i64], align 64")
        for at, (kind, register) in enumerate(self._brought):
            outer.do(f"store {kind} {register}, ptr {advanced(outer, values, at * _SLOT_BYTES)}")
        return values


def _refuse(_: str) -> None:
    raise UnsupportedError
